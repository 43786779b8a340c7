# SPDX-License-Identifier: MIT
"""ONNX models that are small enough to work out by hand."""

import numpy as np
import onnx
from onnx.helper import make_node as node


def save(path, nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` map a name to a type and a shape."""

    def ports(described):
        return [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )
            for name, (dtype, shape) in described.items()
        ]

    weights = [
        onnx.numpy_helper.from_array(np.asarray(value), name)
        for name, value in (constants or {}).items()
    ]
    graph = onnx.helper.make_graph(nodes, "test", ports(inputs), ports(outputs), weights)
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def doubling(folder, dtype="float32", shape=(2, 3, 4), names=("x", "y")):
    source, result = names
    return save(
        folder / "doubling.onnx",
        [node("Add", [source, source], [result], name=result)],
        {source: (dtype, shape)},
        {result: (dtype, shape)},
    )


def difference_and_sum(folder):
    port = ("float32", [3])
    return save(
        folder / "pair.onnx",
        [node("Sub", ["a", "b"], ["difference"]), node("Add", ["a", "b"], ["sum"])],
        {"a": port, "b": port},
        {"difference": port, "sum": port},
    )


def chain(folder):
    port = ("float32", [1, 4])
    nodes = [
        node("Exp", ["x"], ["block/first"]),
        node("Softmax", ["block/first"], ["../second"]),
        node("Mul", ["../second", "x"], ["y"]),
    ]
    return save(folder / "chain.onnx", nodes, {"x": port}, {"y": port})


def echo(folder, channels=3, height=6, width=8, quantization=None):
    """A convolution that gives back an NCHW picture's real values, from int8 if quantised."""
    shape = [1, channels, height, width]
    constants = {"weights": np.eye(channels, dtype=np.float32)[:, :, None, None]}
    nodes = [node("Conv", ["real" if quantization else "picture", "weights"], ["y"])]
    if quantization:
        constants |= {"scale": np.float32(quantization[0]), "zero": np.int8(quantization[1])}
        nodes.insert(0, node("DequantizeLinear", ["picture", "scale", "zero"], ["real"]))
    inputs = {"picture": ("int8" if quantization else "float32", shape)}
    return save(folder / "echo.onnx", nodes, inputs, {"y": ("float32", shape)}, constants)


def array_file(path, values, dtype="float32"):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.asarray(values, dtype))
    return path
