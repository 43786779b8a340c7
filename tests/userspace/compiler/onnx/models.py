# SPDX-License-Identifier: MIT
"""Builds ONNX models, and runs them on the device and on ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from support import libnpu

onnxruntime.set_default_logger_severity(4)


class Graph:
    """Any other attribute is an operator: `graph.Conv(x, weights, strides=[2, 2])`.

    An operand that is not a value's name is an initializer, and None is an absent one.
    """

    def __init__(self, seed=0, opset=21):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], []

    def integer(self, lowest, highest):
        return int(self.random.integers(lowest, highest + 1))

    def integers(self, count, lowest, highest):
        return [self.integer(lowest, highest) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def array(self, shape, dtype=np.float32, scale=1.0):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.random.standard_normal(shape) * scale, dtype)
        limits = np.iinfo(dtype)
        lowest, highest = max(limits.min, -1000), min(limits.max, 1000)
        return np.asarray(self.random.integers(lowest, highest + 1, shape), dtype)

    def feed(self, value, declared_shape=None):
        value = np.asarray(value, order="C")
        name = f"input{len(self.inputs)}"
        code = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, code, declared_shape or value.shape))
        self.feeds.append(value)
        return name

    def input(self, *shape, dtype=np.float32):
        return self.feed(self.array(shape, dtype))

    def operand(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        name = f"constant{len(self.initializers)}"
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, operator):
        def add(*operands, outputs=1, **attributes):
            name = f"{operator}{len(self.nodes)}"
            results = [f"{name}_{index}" for index in range(outputs)]
            inputs = [self.operand(operand) for operand in operands]
            domain = "" if onnx.defs.has(operator) else "com.microsoft"
            self.nodes.append(
                helper.make_node(operator, inputs, results, name, domain=domain, **attributes)
            )
            return results[0] if outputs == 1 else results

        return add

    def model(self, outputs):
        names = [outputs] if isinstance(outputs, str) else outputs
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self, outputs, **tolerances):
        compare(self.model(outputs).SerializeToString(), self.feeds, **tolerances)


# Where an operator has its activations' zero point, and its weights with their zero points.
BYTE_PRODUCTS = {
    "QLinearConv": (2, [3, 5]),
    "QLinearMatMul": (2, [3, 5]),
    "QGemm": (2, [3, 5]),
    "MatMulInteger": (2, [1, 3]),
    "DynamicQuantizeLSTM": (0, [1, 9, 2, 11]),
}


def without_mixed_signs(file):
    """Without VNNI, ONNX Runtime's products of uint8 and int8 saturate. Weights that are 128
    higher, as their zero points are, mean the same and do not."""
    model = onnx.load_from_string(file)
    graph = model.graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    types |= {port.name: port.type.tensor_type.elem_type for port in graph.input}
    signed = {name for name, code in types.items() if code == onnx.TensorProto.INT8}
    shifted = set()
    for node in graph.node:
        own, positions = BYTE_PRODUCTS.get(node.op_type, (0, []))
        names = [*node.input, *[""] * 12]
        if names[own] not in signed and all(names[index] in signed for index in positions):
            for index in positions:
                shifted.add(names[index])
                node.input[index] += ".unsigned"
    for name in sorted(shifted):
        graph.initializer.append(numpy_helper.from_array(np.int32(128), f"{name}.shift"))
        steps = [
            helper.make_node("Cast", [name], [f"{name}.wide"], to=onnx.TensorProto.INT32),
            helper.make_node("Add", [f"{name}.wide", f"{name}.shift"], [f"{name}.sum"]),
            helper.make_node(
                "Cast", [f"{name}.sum"], [f"{name}.unsigned"], to=onnx.TensorProto.UINT8
            ),
        ]
        graph.node.extend(steps)
    return model.SerializeToString()


def reference(file, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(without_mixed_signs(file), options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, feeds, strict=True)))


def compare(file, feeds, tolerance=1e-4, steps=0, **options):
    """Floats follow the corpus's rule. With `steps`, a few integers may be off by that much, for
    results that the reference rounds from float arithmetic of its own."""
    expected = reference(file, feeds)
    model = libnpu.Model(file, **options)
    for isa in libnpu.devices():
        for actual, wanted in zip(model.run([feeds], isa)[0], expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            error = np.abs(actual.astype(np.float64) - wanted)
            if wanted.dtype.kind == "f":
                assert error.max(initial=0) <= tolerance * np.abs(wanted).max(initial=1), isa
            else:
                assert error.max(initial=0) <= steps, isa
                assert np.count_nonzero(error) <= 2 + wanted.size // 50, isa
