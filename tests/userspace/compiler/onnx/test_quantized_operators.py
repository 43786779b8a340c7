# SPDX-License-Identifier: MIT
"""Quantised operators with seeded random parameters, against ONNX Runtime."""

import numpy as np
import pytest
from models import Graph

pytestmark = pytest.mark.parametrize("seed", range(8))
each_type = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
MIDDLE = {np.uint8: 128, np.int8: 0}


def scaling(graph, dtype, size):
    return [
        np.float32(size * graph.random.uniform(0.7, 1.4)),
        dtype(MIDDLE[dtype] + graph.integer(-20, 20)),
    ]


def operand(graph, dtype, *shape):
    return [graph.input(*shape, dtype=dtype), *scaling(graph, dtype, 0.03)]


def weights(graph, shape, channels):
    count = graph.pick([], [channels])
    scales = np.asarray(graph.random.uniform(0.002, 0.004, count), np.float32)
    return [graph.array(shape, np.int8), scales, np.zeros(count, np.int8)]


@each_type
def test_linear_convolution(seed, dtype):
    graph = Graph(seed)
    groups, inputs, outputs = graph.pick((1, 7, 20), (18, 1, 1), (2, 4, 3))
    kernel = [groups * outputs, inputs, *graph.integers(2, 1, 3)]
    result = graph.QLinearConv(
        *operand(graph, dtype, 2, groups * inputs, 9, 8),
        *weights(graph, kernel, kernel[0]),
        *scaling(graph, dtype, 0.04),
        graph.array(kernel[0], np.int32),
        group=groups,
        strides=graph.integers(2, 1, 2),
        pads=graph.integers(4, 0, 1),
    )
    graph.check(result)


@each_type
def test_linear_products(seed, dtype):
    graph = Graph(seed)
    rows, depth, columns = graph.integers(3, 2, 40)
    left, output = operand(graph, dtype, rows, depth), scaling(graph, dtype, 0.05)
    matrix = weights(graph, [depth, columns], columns)
    other = operand(graph, dtype, 3, depth, columns)
    outputs = [
        graph.QLinearMatMul(*left, *matrix, *output),
        graph.QLinearMatMul(*left, *other, *scaling(graph, dtype, 0.5)),
        graph.QGemm(*left, *matrix, graph.array(columns, np.int32), *output),
        graph.QGemm(*left, *matrix, graph.array(columns, np.int32), alpha=0.5),
    ]
    graph.check(outputs)


@each_type
def test_extensions_of_onnx_runtime(seed, dtype):
    graph = Graph(seed)
    x = operand(graph, dtype, 2, 19, 6, 7)
    y = operand(graph, dtype, *graph.pick([2, 19, 6, 7], [19, 1, 1], []))
    output = scaling(graph, dtype, 0.05)
    unit = [np.float32(1 / 256), dtype(MIDDLE[dtype] - 128)]
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": seed % 2}
    outputs = [
        graph.QLinearAdd(*x, *y, *output),
        graph.QLinearMul(*x, *y, *output),
        graph.QLinearSigmoid(*x, *unit),
        graph.QLinearSoftmax(*x, *unit, axis=graph.pick(1, -1), opset=graph.pick(11, 13)),
        graph.QLinearLeakyRelu(*x, *output, alpha=0.1),
        graph.QLinearAveragePool(*x, *output, channels_last=seed // 4, **pool),
        graph.QLinearGlobalAveragePool(*x, *output, channels_last=seed // 4),
        graph.QLinearConcat(*output, *x, *operand(graph, dtype, 2, 5, 6, 7), axis=1),
        graph.QLinearWhere(graph.array(7) > 0, *x, *y, *output),
    ]
    graph.check(outputs, steps=1)


@each_type
def test_operators_between_quantize_and_dequantize(seed, dtype):
    graph = Graph(seed)
    x = graph.DequantizeLinear(*operand(graph, dtype, 2, 6, 8, 9))

    def kernel(shape, axis):
        return graph.DequantizeLinear(*weights(graph, shape, shape[axis]), axis=axis)

    def bias(count):
        return graph.DequantizeLinear(graph.array(count, np.int32), np.float32(1e-3))

    statistics = [graph.array(6) for _ in range(3)] + [np.abs(graph.array(6)) + 0.5]
    results = [
        graph.Relu(graph.Conv(x, kernel([5, 6, 3, 3], 0), bias(5), pads=[1, 1, 1, 1])),
        graph.Conv(graph.Pad(x, [0, 0, 1, 0, 0, 0, 0, 2]), kernel([6, 1, 3, 3], 0), group=6),
        graph.ConvTranspose(x, kernel([6, 4, 3, 3], 1), bias(8), strides=[2, 2], group=2),
        graph.Gemm(graph.Flatten(x, axis=3), kernel([7, 9], 0), bias(7), transB=1),
        graph.BatchNormalization(x, *statistics),
        graph.Mul(x, graph.Sigmoid(x)),
        graph.MaxPool(graph.Clip(x, -1.0, 2.0), kernel_shape=[2, 2]),
        graph.ReduceMean(x, [2, 3]),
        graph.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode=graph.pick("nearest", "linear")),
        graph.Concat(x, graph.Tanh(x), axis=1),
    ]
    graph.check([graph.QuantizeLinear(y, *scaling(graph, dtype, 0.04)) for y in results], steps=1)


@each_type
def test_layers_whose_results_are_not_quantised(seed, dtype):
    graph = Graph(seed)
    x = graph.DequantizeLinear(*operand(graph, dtype, 2, 6, 8, 9))

    def kernel(shape, axis):
        return graph.DequantizeLinear(*weights(graph, shape, shape[axis]), axis=axis)

    results = [
        graph.Relu(graph.Conv(x, kernel([20, 3, 3, 3], 0), graph.array(20), group=2, pads=[1] * 4)),
        graph.Conv(x, kernel([6, 1, 3, 3], 0), group=6),
        graph.ConvTranspose(x, kernel([6, 16, 3, 3], 1), graph.array(32), strides=[2, 2], group=2),
        graph.MatMul(x, kernel([9, 7], 1)),
    ]
    graph.check(results)


@each_type
def test_split_and_shuffle_between_scales(seed, dtype):
    graph = Graph(seed)
    halves = [graph.input(1, 10, 4, 5, dtype=dtype) for _ in range(2)]
    pooled = [graph.MaxPool(half, kernel_shape=[1, 1]) for half in halves]
    reals = [graph.DequantizeLinear(half, *scaling(graph, dtype, 0.03)) for half in pooled]
    pairs = graph.Reshape(graph.Concat(*reals, axis=1), [1, 2, 10, 4, 5])
    shuffled = graph.Reshape(graph.Transpose(pairs, perm=[0, 2, 1, 3, 4]), [1, 20, 4, 5])
    parts = graph.Split(shuffled, [10, 10], axis=1, outputs=2)
    graph.check(
        [graph.QuantizeLinear(part, *scaling(graph, dtype, 0.04)) for part in parts], steps=1
    )


def test_dynamic_quantisation(seed):
    graph = Graph(seed)
    x, scale, zero_point = graph.DynamicQuantizeLinear(graph.input(2, 5, 7, 9), outputs=3)
    dtype = graph.pick(np.uint8, np.int8)
    outputs = [
        graph.MatMulInteger(x, graph.array([9, 21], dtype), zero_point, graph.array(21, dtype)),
        graph.MatMulInteger(
            x, graph.input(9, 4, dtype=dtype), zero_point, graph.input(dtype=dtype)
        ),
        graph.ConvInteger(
            x,
            graph.array([6, 5, 3, 2], np.uint8),
            zero_point,
            graph.array([], np.uint8),
            pads=graph.integers(4, 0, 2),
            strides=graph.integers(2, 1, 2),
        ),
    ]
    graph.check([x, scale, zero_point, *outputs])


def test_dynamically_quantised_lstm(seed):
    graph = Graph(seed)
    count, units = graph.integer(1, 2), graph.integer(3, 20)
    each = graph.pick([count], [count, 4 * units])
    matrices = [graph.array([count, depth, 4 * units], np.int8) for depth in (9, units)]
    scalings = [np.float32(graph.random.uniform(0.001, 0.003, each)), np.zeros(each, np.int8)]
    results = graph.DynamicQuantizeLSTM(
        *[graph.input(5, 2, 9), *matrices, graph.array([count, 8 * units]), *[None] * 4],
        *scalings * 2,
        hidden_size=units,
        direction=["forward", "bidirectional"][count - 1],
        outputs=3,
    )
    # The corpus's tolerance for int8 weights: the reference also rounds the activations.
    graph.check(results, tolerance=0.02)
