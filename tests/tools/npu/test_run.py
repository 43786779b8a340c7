# SPDX-License-Identifier: MIT
"""`npu run` on arrays, raw files and folders, and its errors."""

import os
import pty
import subprocess

import numpy as np
import pytest
import small_models
from small_models import array_file

VALUES = np.arange(24).reshape(2, 3, 4)


def result_of(npu, model, *arguments, **options):
    npu("run", model, *arguments, "-o", model.parent / "out", **options)
    return np.load(model.parent / "out" / "output_0.npy")


@pytest.mark.parametrize("dtype", ["f4", "f2", "i4", "i8", "u1"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_ordinary_npy_gives_the_same_result(npu, tmp_path, dtype, version):
    model = small_models.doubling(tmp_path, dtype)
    for byte_order, axis_order in ["<C", ">C", "<F", ">F"]:
        with open(tmp_path / "x.npy", "wb") as file:
            stored = np.asarray(VALUES, byte_order + dtype, order=axis_order)
            np.lib.format.write_array(file, stored, version=(version, 0))
        expected = (2 * VALUES).astype(dtype)
        result = result_of(npu, model, tmp_path / "x.npy")
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("shape", [(), (5,), (1,) * 8])
def test_any_rank_is_read_and_written(npu, tmp_path, shape):
    model = small_models.doubling(tmp_path, shape=shape)
    result = result_of(npu, model, array_file(tmp_path / "x.npy", np.full(shape, 1.5)))
    np.testing.assert_array_equal(result, np.full(shape, 3, np.float32), strict=True)


def test_raw_bytes_come_from_a_file_or_a_pipe(npu, tmp_path):
    model = small_models.doubling(tmp_path, "uint8", [3])
    (tmp_path / "x.bin").write_bytes(b"BM!")
    assert result_of(npu, model, tmp_path / "x.bin").tolist() == [132, 154, 66]
    assert result_of(npu, model, "/dev/stdin", input="BM!").tolist() == [132, 154, 66]
    message = npu.error("run", model, "/dev/stdin", input="four")
    assert "has 4 bytes" in message and "takes 3" in message


def test_inputs_go_by_order_or_by_name(npu, tmp_path):
    model = small_models.difference_and_sum(tmp_path)
    large = array_file(tmp_path / "large.npy", [5, 6, 7])
    small = array_file(tmp_path / "a=1.npy", [1, 1, 1])
    for arguments in [(large, small), (f"b={small}", f"a={large}"), (small, f"a={large}")]:
        assert result_of(npu, model, *arguments).tolist() == [4, 5, 6]
    assert result_of(npu, model, "--select", "sum", large, small).tolist() == [6, 7, 8]
    assert 'none for "b" float32[3]' in npu.error("run", model, large)
    assert "too many" in npu.error("run", model, large, large, large)
    assert "twice" in npu.error("run", model, f"a={large}", f"a={large}")
    assert "nobody" in npu.error("run", model, large, f"nobody={large}")


def test_without_a_destination_it_prints_values_and_the_device(npu, tmp_path):
    model = small_models.doubling(tmp_path, shape=[2])
    printed = npu("run", model, array_file(tmp_path / "x.npy", [0.25, -3]), cwd=tmp_path).stdout
    assert "float32[2]  0.5 -6" in printed and "Ran on embedded" in printed
    assert not list(tmp_path.glob("output*"))


def test_a_type_is_converted_only_when_asked(npu, tmp_path):
    model = small_models.echo(tmp_path, 1, 1, 4, quantization=(0.5, -128))
    reals = array_file(tmp_path / "reals.npy", [[[[0, 0.7, 1.25, 999]]]])
    unsigned = array_file(tmp_path / "unsigned.npy", [[[[0, 127, 128, 255]]]], "uint8")
    wide = array_file(tmp_path / "wide.npy", np.load(reals), "float64")
    for path in [reals, wide, unsigned]:
        assert "--convert" in npu.error("run", model, path)
    for path in [reals, wide]:
        assert result_of(npu, model, path, "--convert").ravel().tolist() == [0, 0.5, 1, 127.5]
    assert result_of(npu, model, unsigned, "--convert").ravel().tolist() == [0, 63.5, 64, 127.5]


def test_symbolic_dimensions_take_values(npu, tmp_path):
    model = small_models.doubling(tmp_path, shape=["N", "length"])
    values = array_file(tmp_path / "x.npy", np.ones((3, 5)))
    assert "length" in npu.error("run", model, values)
    assert "--batch 3" in npu.error("run", model, "--dim", "length=5", values)
    assert result_of(npu, model, "--dim", "length=5", values, "--batch", 3).shape == (3, 5)


@pytest.mark.parametrize(
    ("values", "dtype", "words"),
    [
        (np.zeros((2, 4, 3)), "float32", ["float32[2,4,3]", "float32[2,3,4]", '"x"', "shape"]),
        (VALUES, "float64", ["float64[2,3,4]", "float32[2,3,4]", "--convert\n"]),
        (VALUES, "int8", ["int8[2,3,4]", "that type\n"]),
        (VALUES, "complex64", ["c8"]),
        (VALUES, "object", ["type O"]),
        (VALUES, "f4,f4", ["record"]),
    ],
)
def test_an_input_of_the_wrong_shape_or_type_is_refused(npu, tmp_path, values, dtype, words):
    path = array_file(tmp_path / "wrong.npy", values, dtype)
    message = npu.error("run", small_models.doubling(tmp_path), path, "-o", tmp_path / "out")
    assert all(word in message for word in ["wrong.npy", *words]), message
    assert not (tmp_path / "out").exists()


def test_a_damaged_input_is_refused(npu, tmp_path):
    model = small_models.doubling(tmp_path)
    path = array_file(tmp_path / "x.npy", VALUES)
    whole = path.read_bytes()
    for content, word in [
        (b"", "not a .npy"),
        (whole[:9], "truncated"),
        (whole[:60], "truncated"),
        (whole[:-1], "truncated"),
        (whole + b"!", "too long"),
        (whole.replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
        (whole.replace(b"(2, 3, 4)", b"(2,-3, 4)"), "damaged"),
        (
            whole.replace(b"(2, 3, 4), }".ljust(28), b"(4294967296,4294967296,4), }"),
            "truncated",
        ),
    ]:
        path.write_bytes(content)
        assert word in npu.error("run", model, path)
    assert "No such file" in npu.error("run", model, tmp_path / "absent.npy")


def test_a_missing_device_and_an_unwritable_destination_are_errors(npu, tmp_path):
    call = ["run", small_models.doubling(tmp_path), array_file(tmp_path / "x.npy", VALUES)]
    absent = str(tmp_path / "accel9")
    assert absent in npu.error(*call, "--device", absent)
    assert absent in npu.error(*call, env={"NPU_DEVICE": absent})
    assert "cannot create" in npu.error(*call, "-o", tmp_path / "x.npy")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "walk",
        "run",
        "info m --fast",
        "compile m",
        "bench m --threads 0",
        "bench m --seconds nan",
    ]
    + ["run m --dim 5", "run m --pixels 7", "compare m x", "compare m --layers a --labels b"],
)
def test_a_wrong_call_has_status_2(npu, arguments):
    assert "--help" in npu.error(*arguments.split(), status=2)


def test_each_file_of_a_folder_runs_even_after_a_bad_one(npu, tmp_path):
    model = small_models.difference_and_sum(tmp_path)
    array_file(tmp_path / "in" / "1.npy", [1, 1, 1])
    array_file(tmp_path / "in" / "2.npy", [2, 2])
    array_file(tmp_path / "in" / "3.npy", [3, 3, 3])
    (tmp_path / "in" / ".hidden").touch()
    fixed = array_file(tmp_path / "fixed.npy", [0, 1, 2])
    report = npu.json("run", model, tmp_path / "in", fixed, "-o", tmp_path / "out", status=1)
    assert ["error" in run for run in report["runs"]] == [False, True, False]
    assert np.load(tmp_path / "out/1.npy/output_1.npy").tolist() == [1, 2, 3]
    assert np.load(tmp_path / "out/3.npy/output_1.npy").tolist() == [3, 4, 5]

    array_file(tmp_path / "other" / "1.npy", [1, 1, 1])
    assert "same names" in npu.error("run", model, tmp_path / "in", tmp_path / "other")


def test_a_folder_shows_progress_only_on_a_terminal(npu, tmp_path):
    call = ["run", small_models.doubling(tmp_path), tmp_path / "in", "--device", "embedded"]
    for name in "ab":
        array_file(tmp_path / "in" / f"{name}.npy", VALUES)
    assert npu(*call).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([npu.path, *call], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    assert b"] 0/2" in shown and b"] 1/2" in shown


@pytest.mark.parametrize(
    "text",
    [
        "ant\nbee\ncat",
        "\ufeffant\r\nbee \r\ncat\r\n\r\n",
        "ant\rbee\rcat\r",
        "background\nant\nbee\ncat\n",
    ],
)
def test_labels_name_the_top_classes(npu, tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    model = small_models.doubling(tmp_path, shape=[1, 3])
    scores = array_file(tmp_path / "x.npy", [[2, 3, np.nan]])
    report = npu.json("run", model, scores, "--labels", tmp_path / "labels.txt", "--top", 2)
    assert report["classes"] == [
        {"index": 1, "label": "bee", "score": 6},
        {"index": 0, "label": "ant", "score": 4},
    ]


def test_labels_that_do_not_fit_are_refused(npu, tmp_path):
    labels = tmp_path / "labels.txt"
    model = small_models.doubling(tmp_path, shape=[1, 3])
    call = ["run", model, array_file(tmp_path / "x.npy", [[1, 2, 3]]), "--labels", labels]
    labels.write_text("title\nant\nbee\ncat\n")
    assert "4 lines" in npu.error(*call)
    labels.write_text("ant\nbee\ncat\n", encoding="utf-16")
    assert "UTF-8" in npu.error(*call)
