# SPDX-License-Identifier: MIT
"""The graph passes: what they leave of a model, and that its results stay right."""

import numpy as np
import pytest
from models import Graph, compare, reference
from support import libnpu


@pytest.fixture
def describe(npu, tmp_path):
    """Checks a graph's results, and gives what `npu info` says of it."""

    def check_and_describe(graph, outputs, **tolerances):
        graph.check(outputs, **tolerances)
        path = tmp_path / "model.onnx"
        path.write_bytes(graph.model(outputs).SerializeToString())
        info = npu.json("info", path)
        info["types"] = " ".join(operator["type"] for operator in info["operators"])
        return info

    return check_and_describe


def convolve(graph, x, inputs, outputs, window=(3, 3), **attributes):
    return graph.Conv(x, graph.array([outputs, inputs, *window], scale=0.2), **attributes)


def batch_norm(graph, x, channels):
    statistics = [graph.array(channels) for _ in range(3)]
    return graph.BatchNormalization(x, *statistics, np.abs(graph.array(channels)) + 0.5)


def test_residual_block_is_convolutions_and_an_add(describe):
    graph = Graph()
    x = graph.Pad(graph.input(1, 3, 9, 8), [0, 0, 1, 0, 0, 0, 2, 1])
    x = graph.Clip(batch_norm(graph, convolve(graph, x, 3, 8), 8), 0.0, 6.0)
    y = graph.Add(convolve(graph, x, 8, 8, pads=[1] * 4), graph.array([8, 1, 1]))
    y = graph.Pad(graph.Relu(graph.Add(x, y)), [0, 0, 1, 1] * 2)
    y = graph.Flatten(graph.GlobalAveragePool(graph.MaxPool(y, kernel_shape=[3, 3])))
    info = describe(
        graph, graph.Relu(graph.Add(graph.MatMul(y, graph.array([8, 5])), graph.array(5)))
    )
    assert (
        info["types"]
        == "Transpose Convolution Convolution Binary Pool Reduce Reshape FullyConnected"
    )
    assert [info[side][0]["layout"] for side in ("inputs", "outputs")] == ["NCHW", "NC"]


def test_result_with_two_readers_is_not_changed_for_one(describe):
    graph = Graph()
    x = convolve(graph, graph.input(1, 3, 5, 5), 3, 4)
    padded = graph.Pad(x, [0, 0, 1, 1] * 2)
    outputs = [graph.Relu(x), batch_norm(graph, x, 4), graph.MaxPool(padded, kernel_shape=[2, 2])]
    assert "Pad" in describe(graph, outputs)["types"]


def test_channel_shuffle_is_one_gather(describe):
    graph = Graph()
    x = graph.Reshape(convolve(graph, graph.input(2, 3, 6, 7), 3, 12), [2, 3, 4, 4, 5])
    x = graph.Reshape(graph.Transpose(x, perm=[0, 2, 1, 3, 4]), [2, 12, 4, 5])
    info = describe(graph, graph.Transpose(convolve(graph, x, 12, 2), perm=[0, 2, 3, 1]))
    assert info["types"] == "Transpose Convolution Gather Convolution"
    assert info["outputs"][0]["layout"] == "NHWC"


def test_one_spatial_axis_needs_no_transposes_between_layers(describe):
    graph = Graph()
    x = graph.Relu(batch_norm(graph, convolve(graph, graph.input(1, 4, 30), 4, 6, [3]), 6))
    info = describe(graph, convolve(graph, x, 6, 5, [3]))
    assert "Convolution Convolution" in info["types"]
    assert [info[side][0]["layout"] for side in ("inputs", "outputs")] == ["NCW", "NCW"]


@pytest.mark.parametrize(
    ("shape", "layout"), [([1, 20, 6], "none"), ([1, 4, 5, 6], "NHWC"), ([1, 120], "NC")]
)
def test_axes_are_named_only_where_they_are_known(describe, shape, layout):
    graph = Graph()
    x = graph.Transpose(graph.Mul(graph.input(1, 6, 7, 3), 0.5), perm=[0, 3, 1, 2])
    y = graph.Transpose(convolve(graph, x, 3, 6), perm=[0, 2, 3, 1])
    info = describe(graph, graph.Sigmoid(graph.Reshape(y, shape)))
    assert [info[side][0]["layout"] for side in ("inputs", "outputs")] == ["NHWC", layout]


def test_quantised_layers_stay_in_integers(describe):
    graph = Graph()

    def requantized(x, scale):
        scaling = [scale, np.uint8(100)]
        return graph.DequantizeLinear(graph.QuantizeLinear(x, *scaling), *scaling)

    def layer(x):
        weights = graph.DequantizeLinear(graph.array([4, 4, 1, 1], np.int8), 0.01)
        return graph.Conv(x, weights)

    x = graph.DequantizeLinear(graph.input(1, 4, 5, 5, dtype=np.uint8), 0.02, np.uint8(128))
    x = requantized(layer(requantized(graph.Relu(layer(x)), 0.031)), 0.053)
    x = requantized(graph.Mul(x, requantized(graph.Sigmoid(x), 0.0071)), 0.043)
    info = describe(graph, graph.QuantizeLinear(layer(x), 0.11, np.uint8(128)), steps=1)
    assert info["types"] == "Transpose Convolution Convolution Lookup Convolution Transpose"
    assert info["inputs"][0]["quantization"]["zero_points"] == [128]


def test_bias_at_the_limit_of_int32_stays_on_the_integer_kernels(describe):
    graph = Graph()
    x = [graph.input(1, 2, 3, 3, dtype=np.uint8), 0.01, np.uint8(0)]
    weights = [graph.array([2, 2, 1, 1], np.int8), [4e-15, 0.01], np.int8([0, 0])]
    y = graph.QLinearConv(*x, *weights, 0.05, np.uint8(0), np.int32([-(2**31), 7]))
    assert "Convert" not in describe(graph, y)["types"]


def test_shared_weights_are_held_once(describe):
    graph = Graph()
    x, weights = graph.input(1, 50), graph.operand(graph.array([50, 50], scale=0.1))
    for _ in range(10):
        x = graph.Tanh(graph.MatMul(x, weights))
    assert describe(graph, x)["weight_bytes"] == 50 * 50 * 4


def test_intermediate_tensor_in_another_order_does_not_pass_for_the_models_own(npu, tmp_path):
    graph = Graph()
    x = graph.Relu(convolve(graph, graph.input(1, 3, 5, 6), 3, 4))
    model, image = tmp_path / "model.onnx", tmp_path / "input.npy"
    model.write_bytes(graph.model(graph.MaxPool(x, kernel_shape=[2, 2])).SerializeToString())
    np.save(image, graph.feeds[0])
    npu("run", model, image, "--select", f"{x}.rearranged", "-o", tmp_path)
    expected = reference(graph.model(x).SerializeToString(), graph.feeds)[0].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), expected, atol=1e-5)


def test_spelled_out_functions_become_single_operators(describe):
    graph = Graph()
    x = graph.input(2, 5, 24)
    centred = graph.Sub(x, graph.ReduceMean(x, [-1]))
    deviation = graph.Sqrt(graph.Add(graph.ReduceMean(graph.Pow(centred, 2.0), [-1]), 1e-3))
    x = graph.Add(graph.Mul(graph.Div(centred, deviation), graph.array(24)), graph.array(24))
    x = graph.Mul(graph.Mul(x, graph.Add(graph.Erf(graph.Div(x, 2**0.5)), 1.0)), 0.5)
    x = graph.Mul(graph.Mul(x, 0.5), graph.Add(1.0, graph.Erf(graph.Mul(x, 0.5**0.5))))
    x = graph.Mul(graph.HardSigmoid(x, alpha=0.3), x)
    assert describe(graph, x)["types"] == "Normalize Unary Unary Unary"


def test_near_miss_of_a_function_is_left_alone(describe):
    graph = Graph()
    x = graph.input(2, 5, 24)
    gelu = graph.Mul(graph.Mul(x, graph.Add(graph.Erf(graph.Div(x, 1.5)), 1.0)), 0.5)
    centred = graph.Sub(x, graph.ReduceMean(x, [1]))
    deviation = graph.Sqrt(graph.Add(graph.ReduceMean(graph.Pow(centred, 2.0), [-1]), 1e-3))
    assert "Normalize" not in describe(graph, [gelu, graph.Div(centred, deviation)])["types"]


def random_step(graph, x, array):
    """Applies one operator to a value, and to an array of its shape."""
    axis = graph.integer(0, array.ndim - 1)
    kind = graph.integer(0, 8)
    if kind < 2:
        order = graph.random.permutation(array.ndim).tolist()
        return graph.Transpose(x, perm=order), array.transpose(order)
    if kind < 4:
        shape = list(array.shape)
        if shape[axis] % 2 == 0 and array.ndim < 6:
            shape[axis : axis + 1] = [2, shape[axis] // 2]
        elif axis > 0:
            shape[axis - 1 : axis + 1] = [shape[axis - 1] * shape[axis]]
        return graph.Reshape(x, shape), array.reshape(shape)
    if kind == 4:
        shape = [graph.pick(1, extent) for extent in array.shape[axis:]]
        return graph.Sub(graph.pick(graph.array(shape), graph.input(*shape)), graph.Tanh(x)), array
    if kind == 5:
        return graph.Concat(x, graph.Neg(x), axis=axis), np.concatenate([array, array], axis)
    if kind == 6:
        return graph.Add(x, graph.ReduceMax(x, [axis])), array
    if kind == 7:
        return graph.Softmax(x, axis=axis), array
    return graph.Slice(x, [-1], [-1000], [axis], [-1]), array


@pytest.mark.parametrize("seed", range(150))
def test_any_chain_of_transposes_and_reshapes_keeps_its_result(seed):
    graph = Graph(seed)
    array = np.empty([graph.pick(1, 2, 3, 4, 6) for _ in range(4)])
    x = graph.input(*array.shape)
    for _ in range(10):
        x, array = random_step(graph, x, array)
    graph.check(x)


def test_fixed_batch_can_be_changed():
    graph = Graph()
    x = graph.Relu(convolve(graph, graph.input(1, 3, 6, 6), 3, 4))
    tokens = graph.Transpose(graph.Reshape(x, [1, 4, 16]), perm=[0, 2, 1])
    tokens = graph.Concat(graph.array([1, 1, 4]), tokens, axis=1)
    scores = graph.Softmax(graph.MatMul(tokens, graph.Transpose(tokens, perm=[0, 2, 1])))
    file = graph.model(graph.MatMul(graph.Reshape(scores, [1, -1]), graph.array([289, 3])))
    batch = graph.array([3, 3, 6, 6])
    expected = [reference(file.SerializeToString(), [item[None]])[0] for item in batch]
    actual = libnpu.Model(file.SerializeToString(), batch=3).run([[batch]])[0][0]
    np.testing.assert_allclose(actual, np.concatenate(expected), atol=1e-4)


@pytest.mark.parametrize("mixer", ["ReduceSum", "Softmax"])
def test_batch_is_not_changed_where_items_would_mix(mixer):
    graph = Graph()
    x = graph.input(2, 5)
    file = graph.model(
        graph.ReduceSum(x, [0]) if mixer == "ReduceSum" else graph.Softmax(x, axis=0)
    )
    compare(file.SerializeToString(), graph.feeds, batch=2)
    with pytest.raises(libnpu.Error, match=f"from 2 to 4 at '{mixer}0'"):
        libnpu.Model(file.SerializeToString(), batch=4)
