# SPDX-License-Identifier: MIT
"""Each runtime behind one call: from arrays in the declared layout to new output arrays."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Run = Callable[[Sequence[Any]], Sequence[Any]]
Loader = Callable[[Path, int], Run]

# OpenVINO reports its use to its makers unless this module is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def libnpu() -> Loader:
    import npu

    def load(path: Path, threads: int) -> Run:
        run = npu.load(path, "embedded", threads=threads).run
        return lambda inputs: run(*inputs)

    return load


def file_for(peer: str, path: Path, folder: Path) -> Path:
    """The model as `peer` takes it. LiteRT insists that a rank-1 tensor's scales name axis 0."""
    if peer != "LiteRT" or path.suffix != ".tflite":
        return path
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    faulty = [
        tensor.quantization
        for tensor in model.subgraphs[0].tensors
        if tensor.quantization and tensor.quantization.quantizedDimension and len(tensor.shape) == 1
    ]
    if not faulty:
        return path
    for quantization in faulty:
        quantization.quantizedDimension = 0
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    repaired = folder / f"{path.parent.name}.tflite"
    repaired.write_bytes(builder.Output())
    return repaired


def litert() -> Loader:
    from ai_edge_litert.interpreter import Interpreter

    def load(path: Path, threads: int) -> Run:
        interpreter = Interpreter(str(path), num_threads=threads)
        interpreter.allocate_tensors()
        sources = [detail["index"] for detail in interpreter.get_input_details()]
        results = [detail["index"] for detail in interpreter.get_output_details()]
        put: Callable[[int, Any], None] = interpreter.set_tensor
        invoke: Callable[[], None] = interpreter.invoke
        get: Callable[[int], Any] = interpreter.get_tensor

        def run_single(inputs: Sequence[Any]) -> Sequence[Any]:
            put(sources[0], inputs[0])
            invoke()
            return [get(results[0])]

        def run(inputs: Sequence[Any]) -> Sequence[Any]:
            for index, array in zip(sources, inputs, strict=True):
                put(index, array)
            invoke()
            return [get(index) for index in results]

        return run_single if len(sources) == len(results) == 1 else run

    return load


def onnxruntime() -> Loader:
    import onnxruntime

    def load(path: Path, threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        names = [port.name for port in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))

    return load


def openvino() -> Loader:
    import openvino

    def load(path: Path, threads: int) -> Run:
        core = openvino.Core()
        model = core.read_model(path)
        model.reshape(
            {
                port: [extent.get_min_length() or 1 for extent in port.get_partial_shape()]
                for port in model.inputs
            }
        )
        # Left alone, it would compute float32 models in bfloat16.
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda inputs: request.infer(list(inputs), share_inputs=True).to_tuple()

    return load


# Calling one imports the runtime, which no measurement counts.
RUNTIMES: dict[str, Callable[[], Loader]] = {
    "libnpu": libnpu,
    "LiteRT": litert,
    "ONNX Runtime": onnxruntime,
    "OpenVINO": openvino,
}
PEERS = {".tflite": ["LiteRT", "OpenVINO"], ".onnx": ["ONNX Runtime", "OpenVINO"]}
