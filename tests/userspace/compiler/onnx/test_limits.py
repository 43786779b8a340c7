# SPDX-License-Identifier: MIT
"""Small files that ask for much memory or time."""

import resource

import numpy as np
import pytest
from models import Graph
from onnx import TensorProto
from support.limits import refusal_in_a_gibibyte, within

LONG = 1 << 22


def ones(graph, *shape, dtype=np.float32):
    return graph.Expand(dtype(1), list(shape))


def huge_input(graph):
    return graph.Relu(graph.feed(np.float32(0), [1 << 20, 1 << 20]))


def huge_initializer(graph):
    result = graph.Neg([1])
    claim = TensorProto(name="constant0", data_type=TensorProto.INT64, dims=[1 << 27])
    graph.initializers[0].CopyFrom(claim)
    return result


def huge_constant(graph):
    return ones(graph, 1 << 14, 1 << 14)


def doubling(graph):
    value = graph.Identity(np.ones(4, np.float32))
    for _ in range(40):
        value = graph.Concat(value, value, axis=0)
    return value


def huge_constant_after_a_table(graph):
    return [graph.Range(0, LONG, 1), ones(graph, 400 << 20)]


def many_tables(graph):
    return [graph.Range(start, LONG, 1) for start in range(200)]


def many_tables_of_refused_nodes(graph):
    long = ones(graph, LONG, dtype=np.int64)
    return [graph.Reshape(graph.input(1), long) for _ in range(200)]


def many_scales(graph):
    stored = graph.feed(np.int8(0), [LONG])
    scales = ones(graph, LONG)
    return [graph.DequantizeLinear(stored, scales, axis=0) for _ in range(200)]


def long_zero_point(graph):
    zero_points = ones(graph, 1 << 26, dtype=np.int8)
    return graph.MatMulInteger(
        np.ones((1, 1), np.int8), np.ones((1, 1), np.int8), None, zero_points
    )


def many_output_channels(graph):
    weights = graph.feed(np.float32(0), [1, 1 << 28, 1, 1])
    return graph.ConvTranspose(graph.input(1, 1, 1, 1), weights)


CASES = {
    huge_input: "past the limit of 2147483647 bytes",
    huge_initializer: "takes 1073741824 bytes, but it has 0",
    huge_constant: "constants computed from",
    doubling: "limit",
    huge_constant_after_a_table: "constants computed from",
    many_tables: "tables, scales and names",
    many_tables_of_refused_nodes: "tables, scales and names",
    many_scales: "tables, scales and names",
    long_zero_point: "a table of positions or weights may have",
    many_output_channels: "a table of positions or weights may have",
}


@pytest.mark.parametrize("build", CASES)
def test_is_refused_in_a_gibibyte(npu, tmp_path, build):
    graph = Graph()
    file = graph.model(build(graph)).SerializeToString()
    assert CASES[build] in refusal_in_a_gibibyte(npu, tmp_path, file)


def wide_pool(graph):
    image = ones(graph, 1, 1, 1024, 1024)
    return graph.AveragePool(image, kernel_shape=[512, 512], pads=[256] * 4), "Pool"


def long_resize(graph):
    return graph.Resize(np.ones((1, 1, 1, 1), np.uint8), None, None, [1, 1, 1, 1 << 27]), "Resize"


@pytest.mark.parametrize("build", [wide_pool, long_resize])
def test_long_work_on_constants_is_left_to_the_device(npu, tmp_path, build):
    graph = Graph()
    result, operator = build(graph)
    path = tmp_path / "model.onnx"
    path.write_bytes(graph.model(result).SerializeToString())
    npu("compile", path, "-o", tmp_path / "model.npu", **within(resource.RLIMIT_AS, 1 << 30))
    assert operator in npu("info", tmp_path / "model.npu").stdout


def test_one_constant_is_not_scaled_for_each_of_its_views(npu, tmp_path):
    graph = Graph()
    weights = ones(graph, 1 << 24)
    image = graph.feed(np.float32(0), [1, 4096, 1, 1])
    layers = [graph.Conv(image, graph.Reshape(weights, [4096, 4096, 1, 1])) for _ in range(40)]
    path = tmp_path / "model.onnx"
    path.write_bytes(graph.model([graph.Mul(layer, 2.0) for layer in layers]).SerializeToString())
    assert "cannot" not in npu("info", path, **within(resource.RLIMIT_AS, 1 << 30)).stdout
