# SPDX-License-Identifier: MIT
"""A model's file is mapped, and may be overwritten while the model is loaded."""

import os

import numpy as np
import onnx
import pytest
from models import Graph
from support import libnpu

OFFSETS = np.arange(1 << 14, dtype=np.float32)
ZEROS = np.zeros_like(OFFSETS)


@pytest.fixture(params=["onnx", "external", "npu"])
def files(request, npu, tmp_path):
    """The model's path, and that of the file with its weights."""
    graph = Graph()
    model = graph.model(graph.Add(graph.feed(ZEROS), OFFSETS))
    path = tmp_path / "model.onnx"
    if request.param == "external":
        onnx.save(model, path, save_as_external_data=True, location="weights")
        return path, tmp_path / "weights"
    # Weights that are not aligned in the file are copied, and then need it no longer.
    while model.SerializeToString().index(OFFSETS.tobytes()) % 4 != 0:
        model.producer_name += "x"
    onnx.save(model, path)
    if request.param == "npu":
        npu("compile", path, "-o", path := path.with_suffix(".npu"))
    return path, path


def truncate(path):
    os.truncate(path, 100)


def rewrite(path):
    written = path.stat().st_mtime_ns
    path.write_bytes(bytes(path.stat().st_size))
    # The file system's clock may not have moved on yet.
    os.utime(path, ns=(written + 10**9,) * 2)


@pytest.mark.parametrize("change", [truncate, rewrite])
def test_writing_to_it_gives_an_error(files, change):
    path, weights = files
    model = libnpu.Model(path)
    change(weights)
    with pytest.raises(
        libnpu.Error, match=f"{weights.name} has changed since the model was loaded"
    ):
        model.run([[ZEROS]])


def test_renaming_another_over_it_changes_nothing(files, tmp_path):
    path, weights = files
    model = libnpu.Model(path)
    (tmp_path / "new").write_bytes(b"other")
    (tmp_path / "new").rename(weights)
    np.testing.assert_array_equal(model.run([[ZEROS]])[0][0], OFFSETS)
