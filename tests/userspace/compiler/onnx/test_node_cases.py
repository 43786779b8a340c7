# SPDX-License-Identifier: MIT
"""The onnx package's own cases, for every operator that docs/operators.md claims."""

import collections
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import reference
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support import libnpu

PAGE = (Path(__file__).parents[4] / "docs" / "operators.md").read_text()
CLAIMED = set(re.findall(r"`([\w.]+)`", PAGE.split("## ONNX")[1].split("\n\n")[1]))

ALLOWED_REFUSALS = {
    "data type": "the data type must be",
    "rank": "has rank .*the limit is 8",
    "spatial axes": "must be 1 or 2 spatial axes",
    "training mode": "training mode must be",
    "shape from data": "must be a constant, or the shape depends on the data",
}

# These spell LogSoftmax out as x - log(sum(exp(x))), and then expect a result that those nodes do
# not have in float32, where 1 + 3e-8 is 1. What the nodes do give is ONNX Runtime's result.
BEYOND_FLOAT32 = r"test_logsoftmax_small_log_probability_float32_axis_-?\d_expanded(_ver18)?"


def operators_of(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def is_claimed(case):
    versions = [opset.version for opset in case.model.opset_import if opset.domain == ""]
    return min(versions, default=0) >= 7 and CLAIMED.issuperset(operators_of(case.model.graph))


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = [case for case in collect_testcases(None) if is_claimed(case)]


@pytest.fixture(scope="module")
def counts(request):
    counter = collections.Counter()
    yield counter
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print("", *[f"{count:5} {outcome}" for outcome, count in sorted(counter.items())], sep="\n")


def as_array(value):
    is_encoded = isinstance(value, onnx.TensorProto)
    return np.asarray(numpy_helper.to_array(value) if is_encoded else value, order="C")


def attempt(case, constants):
    """Gives the reason for a refusal, or checks the outputs. `constants` are input positions."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = case.data_sets[0]
    for index in constants:
        name = model.graph.input[index].name
        model.graph.initializer.append(numpy_helper.from_array(as_array(inputs[index]), name))
    if re.fullmatch(BEYOND_FLOAT32, case.name):
        outputs = reference(model.SerializeToString(), inputs)
    try:
        loaded = libnpu.Model(model.SerializeToString())
    except libnpu.Error as error:
        lines = [line for line in str(error).splitlines() if not line.endswith("cannot run:")]
        reasons = [
            next((name for name, text in ALLOWED_REFUSALS.items() if re.search(text, line)), None)
            for line in lines
        ]
        assert all(reasons), str(error)
        return reasons[0]
    feeds = [as_array(value) for index, value in enumerate(inputs) if index not in constants]
    for isa in libnpu.devices():
        for actual, expected in zip(loaded.run([feeds], isa)[0], outputs, strict=True):
            expected = as_array(expected)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(actual, expected)
    return None


def test_every_claimed_operator_has_a_case():
    covered = {node.op_type for case in CASES for node in case.model.graph.node}
    assert {name for name in CLAIMED if "." not in name} == covered


@pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in CASES])
def test_case_passes_or_is_refused_for_an_allowed_reason(case, counts):
    reason = attempt(case, [])
    outcome = f"refused: {reason}" if reason else "passed"
    if re.fullmatch(BEYOND_FLOAT32, case.name):
        outcome = "equal to ONNX Runtime, as the expected result is beyond float32"
    if reason == "shape from data":
        # Exporters make such operands constant. The first is the data, unless it is the only one.
        count = len(case.model.graph.input)
        has_data = case.model.graph.node[0].op_type not in ("ConstantOfShape", "Range")
        reason = attempt(case, range(int(has_data and count > 1), count))
        assert reason != "shape from data"
        outcome += f"; with constant operands {f'refused: {reason}' if reason else 'passed'}"
    counts[outcome] += 1
