# SPDX-License-Identifier: MIT
"""Ordinary LiteRT and ONNX Runtime code, in which the marked lines are all that the device needs.

As a program, it takes triples of a model, a folder with its inputs, and a file for its outputs.
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert import interpreter as litert

LIBRARIES = Path(os.environ.get("NPU_BUILD", Path(__file__).parents[3] / "build")).resolve() / "lib"
DELEGATE = str(LIBRARIES / "libnpu_litert.so")
PROVIDER = "NPUExecutionProvider"
INFO, WARNING = 1, 2

onnxruntime.register_execution_provider_library(  # for the device
    "npu", str(LIBRARIES / "libnpu_onnxruntime.so")
)


def invoke(interpreter, inputs):
    for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run(session, inputs):
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def open_tflite(model):
    interpreter = litert.Interpreter(
        model,
        experimental_delegates=[litert.load_delegate(DELEGATE)],  # for the device
    )
    interpreter.allocate_tensors()
    return lambda inputs: invoke(interpreter, inputs)


def open_onnx(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = WARNING
    session = onnxruntime.InferenceSession(
        model,
        options,
        providers=[PROVIDER],  # for the device
    )
    return lambda inputs: run(session, inputs)


def inputs_in(folder):
    count = len(list(Path(folder).glob("input_*.npy")))
    return [np.load(Path(folder, f"input_{index}.npy")) for index in range(count)]


def main(arguments):
    onnxruntime.set_default_logger_severity(INFO)
    for model, folder, result in zip(*[iter(arguments)] * 3, strict=True):
        print(f"running {result}", file=sys.stderr, flush=True)
        infer = open_tflite(model) if model.endswith(".tflite") else open_onnx(model)
        np.savez(result, *infer(inputs_in(folder)))


if __name__ == "__main__":
    main(sys.argv[1:])
