# SPDX-License-Identifier: MIT
"""`npu compare`, and the layers that `npu run --dump` writes."""

from urllib.parse import quote

import numpy as np
import pytest
import small_models
from small_models import array_file, node


@pytest.mark.parametrize(
    ("dtype", "given", "expected", "wrong"),
    [
        ("float32", [50, 0], [100, 0.009], 0),
        ("float32", [50, 0], [100, 0.011], 1),
        ("float32", [np.nan, np.inf], [np.nan, np.inf], 0),
        ("float32", [np.nan, 1], [1, np.inf], 2),
        ("int32", [50000, 1], [100001, 2], 1),
        ("int64", [2**60, 1], [2**61 + 1, 2], 1),
    ],
)
def test_integers_must_be_equal_and_floats_close(npu, tmp_path, dtype, given, expected, wrong):
    report = npu.json(
        *["compare", small_models.doubling(tmp_path, dtype, [2])],
        *[array_file(tmp_path / "x.npy", given, dtype), "--expected"],
        array_file(tmp_path / "y.npy", expected, dtype),
        status=min(wrong, 1),
    )
    assert (report["matches"], report["tensors"][0]["wrong"]) == (wrong == 0, wrong)


def test_expected_files_go_by_order_name_or_folder(npu, tmp_path):
    ones = array_file(tmp_path / "ones.npy", [1, 1, 1])
    zeros = array_file(tmp_path / "expected_0.npy", [0, 0, 0])
    twos = array_file(tmp_path / "expected_1.npy", [2, 2, 2])
    call = ["compare", small_models.difference_and_sum(tmp_path), ones, ones, "--expected"]
    for expected in [[zeros, twos], [f"sum={twos}"], [tmp_path]]:
        assert "all match" in npu(*call, *expected).stdout
    assert '"sum" is the first' in npu(*call, zeros, ones, status=1).stdout
    npu(*call, zeros, ones, "--tolerance", 1)
    assert "float32[2]" in npu.error(*call, array_file(tmp_path / "short.npy", [0, 0]))


def test_the_first_layer_that_differs_is_named(npu, tmp_path):
    values = np.float32([[0.1, 0.2, 0.3, 0.4]])
    call = [small_models.chain(tmp_path), array_file(tmp_path / "x.npy", values)]
    layers = tmp_path / "layers"
    npu("run", *call, "--dump", layers)
    files = [layers / f"{quote(name, safe='')}.npy" for name in ["block/first", "../second", "y"]]
    assert set(layers.iterdir()) == set(files)
    np.testing.assert_allclose(np.load(files[0]), np.exp(values), rtol=1e-6)
    assert npu.json("compare", *call, "--layers", layers)["first_difference"] is None

    for path in files[1:]:
        np.save(path, np.load(path) + 1)
    report = npu.json("compare", *call, "--layers", layers, status=1)
    assert report["first_difference"] == "../second"
    assert "no file" in npu.error("compare", *call, "--layers", tmp_path / "absent")


def test_a_layer_may_be_given_in_the_source_models_axis_order(npu, tmp_path):
    weights = np.eye(3, dtype=np.float32)[:, :, None, None] * 2
    port = ("float32", [1, 3, 4, 5])
    nodes = [
        node("Conv", ["x", "weights"], ["doubled"]),
        node("MaxPool", ["doubled"], ["y"], kernel_shape=[3, 3], pads=[1] * 4),
    ]
    model = small_models.save(
        tmp_path / "m.onnx", nodes, {"x": port}, {"y": port}, {"weights": weights}
    )
    values = np.arange(60).reshape(port[1])
    array_file(tmp_path / "layers" / "doubled.npy", 2 * values)
    given = array_file(tmp_path / "x.npy", values)
    report = npu.json("compare", model, given, "--layers", tmp_path / "layers")
    assert [tensor["name"] for tensor in report["tensors"]] == ["doubled.rearranged"]


def test_accuracy_counts_the_first_and_the_first_five(npu, tmp_path):
    (tmp_path / "labels.txt").write_text("red fox\ncat, tabby\ndog\ndog\nemu\ngnu\n")
    scores = [[6, 5, 4, 3, 2, 1]]
    for name in ["Red_Fox/a", "cat/a", "4/a", "gnu/a"]:
        array_file(tmp_path / "set" / f"{name}.npy", scores)
    model = small_models.doubling(tmp_path, shape=[1, 6])
    call = ["compare", model, tmp_path / "set", "--labels", tmp_path / "labels.txt"]
    report = npu.json(*call)
    assert (report["examples"], report["top1"], report["top5"]) == (4, 0.25, 0.75)
    assert "Top-5: 75.0% (3/4)" in npu(*call).stdout

    (tmp_path / "set" / "dog").mkdir()
    assert "2 or 3" in npu.error(*call)
    (tmp_path / "set" / "dog").rename(tmp_path / "set" / "yak")
    assert "not named for a class" in npu.error(*call)
