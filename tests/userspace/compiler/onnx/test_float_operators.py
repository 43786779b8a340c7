# SPDX-License-Identifier: MIT
"""Seeded random shapes and attributes, against ONNX Runtime."""

import numpy as np
import pytest
from models import Graph
from onnx import TensorProto

pytestmark = pytest.mark.parametrize("seed", range(12))

UNARY = "Abs Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu Round"
UNARY += " Selu Sigmoid Sign Sin Softplus Softsign Tanh ThresholdedRelu IsNaN"
BINARY = "Add Sub Mul Max Min Equal Less LessOrEqual Greater GreaterOrEqual"
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"


def random_shape(graph, least_rank=1):
    return graph.integers(graph.integer(least_rank, 5), 1, 5)


def broadcastable(graph, shape):
    return [graph.pick(1, extent) for extent in shape[graph.integer(0, len(shape)) :]]


def padding(graph, window):
    if graph.integer(0, 2) == 0:
        return {"auto_pad": graph.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return {"pads": [graph.integer(0, extent - 1) for extent in window * 2]}


def test_functions(seed):
    graph = Graph(seed)
    x = graph.input(*random_shape(graph))
    positive = graph.Add(graph.Abs(x), 0.25)
    outputs = [getattr(graph, name)(x) for name in UNARY.split()]
    outputs += [getattr(graph, name)(positive) for name in ("Log", "Sqrt", "Reciprocal")]
    outputs += [graph.Clip(x, -0.5, graph.pick(None, 0.7)), graph.Pow(x, 2.0)]
    graph.check([*outputs, graph.Pow(positive, x), graph.Div(x, positive)])


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_broadcasting(seed, dtype):
    graph = Graph(seed)
    shape = random_shape(graph)
    left = graph.input(*broadcastable(graph, shape), dtype=dtype)
    right = graph.array(broadcastable(graph, shape), dtype)
    right = np.where(right == 0, dtype(1), right)
    right = graph.feed(right) if seed % 2 else right
    outputs = [getattr(graph, name)(left, right) for name in BINARY.split()]
    outputs += [graph.Div(left, right), graph.Mod(left, right, fmod=1)]
    graph.check([*outputs, graph.Where(graph.Less(left, right), left, right)])


def test_reductions(seed):
    graph = Graph(seed)
    shape = random_shape(graph)
    x = graph.input(*shape)
    axes = graph.random.permutation(len(shape))[: graph.integer(1, len(shape))] - len(shape)
    axis, keepdims = int(axes[0]), seed % 2
    outputs = [getattr(graph, f"Reduce{n}")(x, axes, keepdims=keepdims) for n in REDUCTIONS.split()]
    outputs += [graph.ArgMax(x, axis=axis, keepdims=keepdims), graph.ArgMin(x, axis=axis)]
    outputs += graph.TopK(x, [graph.integer(1, shape[axis])], axis=axis, outputs=2)
    graph.check(outputs)


@pytest.mark.parametrize("opset", [7, 11, 13])
def test_softmax_means_what_its_opset_says(seed, opset):
    graph = Graph(seed, opset)
    shape = random_shape(graph, 2)
    x = graph.input(*shape)
    axis = graph.integer(0, len(shape) - 1)
    graph.check([graph.Softmax(x), graph.Softmax(x, axis=axis), graph.LogSoftmax(x, axis=axis)])


def test_normalisations(seed):
    graph = Graph(seed)
    shape = [graph.integer(1, 2), 6, *graph.integers(graph.integer(1, 2), 2, 6)]
    x = graph.input(*shape)
    scale, offset, mean = (graph.array(6) for _ in range(3))
    axis = graph.integer(1, len(shape) - 1)
    outputs = [
        graph.BatchNormalization(x, scale, offset, mean, np.abs(graph.array(6)) + 0.1),
        graph.InstanceNormalization(x, scale, offset, epsilon=1e-2),
        graph.GroupNormalization(x, scale, offset, num_groups=graph.pick(1, 2, 3)),
        graph.LayerNormalization(
            x, graph.array(shape[axis:]), graph.array(shape[axis:]), axis=axis, epsilon=1e-3
        ),
        graph.LpNormalization(x, axis=axis, p=graph.pick(1, 2)),
    ]
    graph.check(outputs + [graph.LRN(x, size=3, alpha=0.3)] if len(shape) == 4 else outputs)


@pytest.mark.parametrize("axes", [1, 2])
def test_convolution(seed, axes):
    graph = Graph(seed)
    groups, window = graph.pick(1, 1, 2, 5), graph.integers(axes, 1, 4)
    inputs, outputs = graph.pick(1, 3, 17), graph.pick(1, 2, 19)
    attributes = {"strides": graph.integers(axes, 1, 3), **padding(graph, window)}
    if "pads" in attributes:
        attributes["dilations"] = graph.integers(axes, 1, 2)
    x = graph.input(graph.integer(1, 2), groups * inputs, *graph.integers(axes, 7, 12))
    weights = graph.array([groups * outputs, inputs, *window])
    bias = graph.pick(None, graph.array(groups * outputs))
    weights = graph.feed(weights) if seed % 4 == 0 else weights
    graph.check(graph.Conv(x, weights, bias, group=groups, **attributes))


@pytest.mark.parametrize("axes", [1, 2])
def test_transposed_convolution(seed, axes):
    graph = Graph(seed)
    groups, window = graph.pick(1, 1, 3), graph.integers(axes, 1, 5)
    inputs, outputs, strides = graph.pick(1, 4), graph.pick(1, 5, 32), graph.integers(axes, 1, 3)
    x = graph.input(graph.integer(1, 2), groups * inputs, *graph.integers(axes, 5, 8))
    weights = graph.array([groups * inputs, outputs, *window])
    result = graph.ConvTranspose(
        x,
        graph.feed(weights) if seed % 4 == 0 else weights,
        graph.array(groups * outputs),
        group=groups,
        strides=strides,
        dilations=graph.integers(axes, 1, 2),
        pads=graph.integers(2 * axes, 0, 2),
        output_padding=[graph.integer(0, stride - 1) for stride in strides],
    )
    graph.check(result)


@pytest.mark.parametrize("axes", [1, 2])
def test_pools(seed, axes):
    graph = Graph(seed, 22)
    window = graph.integers(axes, 2, 4)
    attributes = {"kernel_shape": window, "strides": graph.integers(axes, 1, 2)}
    attributes |= padding(graph, window)
    if "pads" in attributes:
        attributes |= {"ceil_mode": graph.integer(0, 1), "dilations": graph.integers(axes, 1, 2)}
    x = graph.input(graph.integer(1, 2), graph.pick(1, 3, 20), *graph.integers(axes, 8, 13))
    outputs = [graph.AveragePool(x, count_include_pad=seed % 2, **attributes)]
    outputs += graph.MaxPool(x, storage_order=seed % 2, outputs=2, **attributes)
    graph.check([*outputs, graph.GlobalAveragePool(x), graph.GlobalMaxPool(x)])


def test_matrix_products(seed):
    graph = Graph(seed)
    rows, depth, columns = graph.integers(3, 1, 40)
    batch = graph.integers(graph.integer(0, 2), 1, 3)
    left = graph.input(*batch, rows, depth)
    matrix = graph.array([depth, columns])
    flip_left, flip_right = graph.integers(2, 0, 1)
    gemm = graph.Gemm(
        graph.input(*[rows, depth][:: 1 - 2 * flip_left]),
        matrix.T.copy() if flip_right else matrix,
        graph.array(broadcastable(graph, [rows, columns])),
        transA=flip_left,
        transB=flip_right,
        alpha=graph.pick(1.0, 0.5),
        beta=graph.pick(1.0, -2.0),
    )
    others = [matrix, graph.input(*broadcastable(graph, batch), depth, columns), graph.input(depth)]
    graph.check([gemm, *[graph.MatMul(left, right) for right in others]])


def test_movement(seed):
    graph = Graph(seed)
    shape = [extent + 2 for extent in graph.integers(graph.integer(2, 4), 1, 4)]
    rank, axis = len(shape), graph.integer(-2, 1)
    x = graph.input(*shape, dtype=graph.pick(np.float32, np.int64, np.uint8))
    starts, ends = graph.integers(2, -9, 9), [graph.pick(-(2**63), 2**63 - 2, -2, 3), 4]
    indices = graph.random.integers(-shape[axis], shape[axis], graph.integers(seed % 3, 1, 3))
    outputs = [
        graph.Transpose(x, perm=graph.random.permutation(rank).tolist()),
        graph.Slice(x, starts, ends, [-1, 0], [graph.pick(-2, -1, 1, 3), 1]),
        graph.Pad(x, graph.integers(2 * rank, 0, 2), mode=graph.pick("reflect", "edge", "wrap")),
        graph.Pad(x, graph.integers(2 * rank, -1, 2)),
        graph.Gather(x, indices, axis=axis),
        graph.Gather(x, graph.feed(indices), axis=axis),
        graph.GatherElements(x, graph.random.integers(-3, 3, [3] * rank), axis=axis),
        graph.Tile(x, graph.integers(rank, 1, 2)),
        graph.Expand(graph.Unsqueeze(x, [1]), [2, 1, 3] + [1] * (rank - 1)),
        graph.Concat(*graph.Split(x, [1, shape[axis] - 1], axis=axis, outputs=2)[::-1], axis=axis),
        graph.Flatten(x, axis=axis),
    ]
    graph.check(outputs)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_running_sums(seed, dtype):
    graph = Graph(seed)
    shape = [*random_shape(graph), 37]
    x, axis = graph.input(*shape, dtype=dtype), graph.pick(-1, graph.integer(0, len(shape) - 1))
    graph.check(graph.CumSum(x, axis, exclusive=seed % 2, reverse=seed // 2 % 2))


def test_einsum(seed):
    graph = Graph(seed)
    extents = dict(zip("bhijkd", graph.integers(6, 1, 7), strict=True))
    equations = ["bhid,bhjd->bhij", "bid,dj", "ij,jk,kd->di", "bii->ib", "bhi,j->hj", "bd,bd->"]
    outputs = [
        graph.Einsum(graph.input(2, 1, 3, 4), graph.input(1, 5, 4, 6), equation="...ij,...jk")
    ]
    for equation in equations:
        terms = equation.split("->")[0].split(",")
        operands = [graph.input(*[extents[letter] for letter in term]) for term in terms]
        outputs.append(graph.Einsum(*operands, equation=equation))
    graph.check(outputs)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatter(seed, reduction):
    graph = Graph(seed)
    shape = random_shape(graph)
    depth = graph.integer(1, len(shape))
    tuples = graph.random.permutation(list(np.ndindex(*shape[:depth])))[: graph.integer(1, 9)]
    tuples = tuples - shape[:depth] if seed % 3 == 0 else tuples
    updates = graph.input(len(tuples), *shape[depth:])
    indices = graph.feed(tuples) if seed % 2 else tuples
    graph.check(graph.ScatterND(graph.input(*shape), indices, updates, reduction=reduction))


def test_runs_of_elementwise_operators(seed):
    """The device does such a run a piece at a time, in the layout that the pool leaves."""
    graph = Graph(seed)
    shape = [graph.integer(1, 2), graph.pick(1, 3, 16, 21), *graph.integers(2, 5, 30)]
    start = graph.input(*shape)
    x = start = graph.MaxPool(start, kernel_shape=[1, 1]) if seed % 3 else start
    for _ in range(12):
        other = graph.pick(graph.array, lambda extents: graph.input(*extents))
        other = graph.pick(start, other(broadcastable(graph, shape)))
        choices = [getattr(graph, name)(x, other) for name in ("Add", "Mul", "Max")]
        choices += [
            graph.Sub(other, x),
            graph.Tanh(x),
            graph.Where(graph.Less(x, 0.0), other, start),
        ]
        words = graph.Mul(graph.Cast(start, to=TensorProto.INT32), np.int32(3))
        x = graph.pick(*choices, graph.Add(graph.Cast(words, to=TensorProto.FLOAT), x))
    graph.check(x)


def test_depth_and_space(seed):
    graph = Graph(seed)
    block = graph.integer(1, 3)
    x = graph.input(2, graph.integer(1, 3) * block**2, 2 * block, 3 * block)
    mode = graph.pick("DCR", "CRD")
    graph.check(
        [graph.DepthToSpace(x, blocksize=block, mode=mode), graph.SpaceToDepth(x, blocksize=block)]
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(seed, mode):
    graph = Graph(seed)
    shape = [graph.integer(1, 2), graph.pick(1, 3, 18), *graph.integers(2, 4, 9)]
    x = graph.input(*shape)
    mappings = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": mappings[seed % 4],
        "nearest_mode": graph.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    sizes = shape[:2] + graph.integers(2, 2, 16)
    scales = [1.0, 1.0, graph.pick(2.0, 4.0), graph.pick(1.0, 2.0, 3.0)]
    graph.check(
        [
            graph.Resize(x, None, None, sizes, **attributes),
            graph.Resize(x, None, scales, **attributes),
        ]
    )


@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_resize_of_old_opsets(seed, operator, opset):
    graph = Graph(seed, opset)
    scales = [1.0, 1.0, graph.pick(1.0, 1.5, 2.0), graph.pick(1.25, 3.0)]
    x = graph.input(1, 3, *graph.integers(2, 2, 8))
    graph.check(getattr(graph, operator)(x, scales, mode=graph.pick("nearest", "linear")))


@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers(seed, operator, gates):
    graph = Graph(seed)
    time, batch, depth = graph.integers(3, 1, 6)
    units = graph.pick(1, 5, 16, 37)
    direction = graph.pick("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    operands = [
        graph.input(time, batch, depth),
        graph.array([count, gates * units, depth]),
        graph.array([count, gates * units, units], scale=0.3),
        graph.pick(None, graph.array([count, 2 * gates * units])),
        graph.feed(np.int32(graph.integers(batch, 1, time))) if seed % 2 else None,
        *[graph.input(count, batch, units) if seed % 3 else None for _ in range(gates - 2)],
    ]
    attributes = {"direction": direction, "hidden_size": units}
    if operator == "LSTM":
        operands.append(graph.pick(None, graph.array([count, 3 * units])))
        attributes["input_forget"] = int(seed % 4 == 1)
    else:
        attributes["linear_before_reset"] = graph.integer(0, 1)
    if seed % 4 == 0:
        attributes["activations"] = (["HardSigmoid", "Softsign", "Tanh"][: gates - 1]) * count
        attributes |= {"activation_alpha": [0.3] * count, "activation_beta": [0.4] * count}
    if seed % 4 == 2:
        attributes["clip"] = 1.5
    graph.check(getattr(graph, operator)(*operands, outputs=gates - 1, **attributes))


def test_long_sequence_carries_its_state_between_steps(seed):
    graph = Graph(seed)
    x = graph.input(150 + seed, 1, 4)
    weights = graph.array([1, 512, 4]), graph.array([1, 512, 128], scale=0.05)
    graph.check(graph.LSTM(x, *weights, hidden_size=128, outputs=3))
