# SPDX-License-Identifier: MIT
"""Puts the installed wheel on the path, for this process and its children."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
WHEEL = Path(os.environ.get("NPU_BUILD", ROOT / "build")).resolve() / "python"
if not (WHEEL / "npu").is_dir():
    raise pytest.UsageError(f"{WHEEL} holds no installed wheel; run `make python`")
sys.path[:0] = [str(WHEEL), str(ROOT / "tests" / "tools" / "npu")]
os.environ.update(PYTHONPATH=str(WHEEL), NPU_DEVICE="embedded")

import npu  # noqa: E402
import numpy as np  # noqa: E402
import small_models  # noqa: E402


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def doubling(tmp_path):
    """float32 [2,3,4] "x" to "y"."""
    return npu.load(small_models.doubling(tmp_path))


@pytest.fixture
def pair(tmp_path):
    """float32 [3] "a" and "b" to "difference" and "sum"."""
    return npu.load(small_models.difference_and_sum(tmp_path))


@pytest.fixture
def echo(tmp_path):
    """int8 NCHW [1,17,3,5] "picture", with scale 0.5 and zero point -128, to its real values."""
    return npu.load(small_models.echo(tmp_path, 17, 3, 5, quantization=(0.5, -128)))


@pytest.fixture(scope="session")
def slow_path(tmp_path_factory):
    """float32 [1,1,1,1] "x" to "y", in seconds on any CPU."""
    node, layers = small_models.node, 64
    nodes = [node("Expand", ["x", "shape"], ["0"])]
    nodes += [node("Conv", [f"{i}", "weights"], [f"{i + 1}"], pads=[7] * 4) for i in range(layers)]
    nodes += [node("ReduceMax", [f"{layers}"], ["y"])]
    constants = {"shape": [1, 16, 512, 512], "weights": np.zeros([16, 16, 15, 15], np.float32)}
    port = ("float32", [1, 1, 1, 1])
    path = tmp_path_factory.mktemp("slow") / "slow.onnx"
    return small_models.save(path, nodes, {"x": port}, {"y": port}, constants)


@pytest.fixture(scope="session")
def python():
    """Runs a program that could hang or abort, and expects it to end well and in silence."""

    def run(program, *arguments):
        preamble = "import os, sys, threading, numpy as np, npu\n"
        command = [sys.executable, "-B", "-c", preamble + textwrap.dedent(program), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, "")

    return run
