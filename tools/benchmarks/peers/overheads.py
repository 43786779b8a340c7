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


def time_calls(model_path: Path, rounds: int) -> dict[str, dict[str, float]]:
    """For a .tflite model with a quantised input: microseconds for us and for the peer."""
    return {
        what: interleave({"libnpu": ours, "peer": theirs}, rounds)
        for what, ours, theirs in _rivals(model_path)
    }
