# SPDX-License-Identifier: MIT
"""The small calls of the Python interface, each against its counterpart."""

from collections.abc import Callable, Iterator
from pathlib import Path

import npu
import numpy as np
from timing import interleave

Action = Callable[[], object]


def _rivals(model_path: Path) -> Iterator[tuple[str, Action, Action]]:
    import tvm_ffi
    from ai_edge_litert.interpreter import Interpreter

    name, kind = "float32x4", np.dtype(np.int8)
    yield (
        "Data type from a string; apache-tvm-ffi",
        lambda: npu.DataType(name),
        lambda: tvm_ffi.dtype(name),
    )
    yield (
        "Data type from a NumPy dtype; apache-tvm-ffi",
        lambda: npu.DataType(kind),
        lambda: tvm_ffi.convert(kind),
    )

    model = npu.Model(model_path)
    interpreter = Interpreter(str(model_path))
    yield "Input details; LiteRT", model.input_info, interpreter.get_input_details

    tensor = model.inputs[0]
    reals = np.random.default_rng(0).random(tensor.shape, np.float32)
    source = npu.Format("float32")
    scale, zero_point, limits = tensor.scale, tensor.zero_point, np.iinfo(tensor.dtype.dtype)
    assert isinstance(scale, float) and isinstance(zero_point, int)
    yield (
        f"Quantising {reals.nbytes // 1024} KiB; NumPy",
        lambda: tensor.convert(reals, source),
        lambda: np.clip(np.rint(reals / scale) + zero_point, limits.min, limits.max).astype(
            limits.dtype
        ),
    )


def _frame_rivals() -> tuple[str, Action, Action]:
    """Our side is a whole run of a model that only hands its input on."""
    import cv2
    from onnx import TensorProto, helper

    size, mean, std = 224, 127.5, 127.5 / 128
    shape = [1, size, size, 3]
    graph = helper.make_graph(
        [helper.make_node("Identity", ["image"], ["same"])],
        "frame",
        [helper.make_tensor_value_info("image", TensorProto.INT8, shape)],
        [helper.make_tensor_value_info("same", TensorProto.INT8, shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    session = npu.load(model.SerializeToString(), "embedded", threads=1)
    frame = np.random.default_rng(0).integers(0, 256, (1080 * 3 // 2, 1920), np.uint8)
    image = npu.Image(frame, "nv12", mean=mean, std=std, axes="NHWC")

    # OpenCV's fastest way: memory that is kept, and a table to quantise with.
    cv2.setNumThreads(1)
    steps = np.rint((np.arange(256) - mean) / std)
    table = np.clip(steps, -128, 127).astype(np.int8)
    whole, small = np.empty((1080, 1920, 3), np.uint8), np.empty(shape[1:], np.uint8)

    def with_opencv() -> object:
        cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, whole)
        return cv2.LUT(cv2.resize(whole, (size, size), small), table)

    return "1080p NV12 to 224x224 int8; OpenCV", lambda: session.run(image), with_opencv


def time_calls(model_path: Path, rounds: int) -> dict[str, dict[str, float]]:
    """For a .tflite model with a quantised input: microseconds for us and for the peer."""
    return {
        what: interleave({"libnpu": ours, "peer": theirs}, rounds)
        for what, ours, theirs in [*_rivals(model_path), _frame_rivals()]
    }
