# SPDX-License-Identifier: MIT
"""Clauses of ONNX's definitions that neither its own cases nor ordinary models reach."""

import numpy as np
import pytest
from models import Graph, reference
from onnx import helper
from support import libnpu


def result_of(graph, output):
    return libnpu.Model(graph.model(output).SerializeToString()).run([graph.feeds])[0][0]


def test_the_highest_opset_of_a_domain_counts():
    graph = Graph(opset=13)
    model = graph.model(graph.Softmax(graph.input(2, 3, 4)))
    expected = reference(model.SerializeToString(), graph.feeds)[0]
    model.opset_import.append(helper.make_opsetid("ai.onnx", 11))
    actual = libnpu.Model(model.SerializeToString()).run([graph.feeds])[0][0]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("constant", [False, True])
def test_an_absent_bound_of_clip_is_finite(dtype, constant):
    graph = Graph()
    values = graph.feed(dtype([-np.inf, 1, np.inf]))
    lowest = dtype(0) if constant else graph.feed(dtype(0))
    assert result_of(graph, graph.Clip(values, lowest)).tolist() == [0, 1, np.finfo(dtype).max]


def test_an_integer_to_a_whole_float_power_is_exact():
    graph = Graph()
    power = graph.Pow(graph.feed(np.int64([7, 3, 16])), graph.feed(np.float32([9, 30, 0.5])))
    assert result_of(graph, power).tolist() == [7**9, 3**30, 4]


def test_a_zero_modulo_has_the_sign_of_the_divisor():
    graph = Graph(opset=28)
    left, right = np.float32([0, -0.0, 4, -4]), np.float32([-2, 2, -2, 2])
    actual = result_of(graph, graph.Mod(graph.feed(left), graph.feed(right)))
    assert actual.tobytes() == np.float32([-0.0, 0, -0.0, 0]).tobytes()


def test_rms_normalization_has_the_type_of_its_scale():
    graph = Graph(opset=23)
    result = graph.RMSNormalization(graph.feed(np.float16([2, -2])), np.float32([1e6, 1]))
    np.testing.assert_allclose(result_of(graph, result), np.float32([1e6, -1]), 1e-5, strict=True)


@pytest.mark.parametrize("scales", [[1, 1, 2, 0.6], [1, 1, 0.6, 3], [1, 2, 0.6, 1]])
def test_the_first_resize_rounds_each_axis_its_own_way(scales):
    graph = Graph(opset=10)
    graph.check(graph.Resize(graph.input(1, 3, 7, 9), np.float32(scales)))
