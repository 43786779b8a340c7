# SPDX-License-Identifier: MIT
"""`npu devices`, `info`, `compile`, `bench`, `profile` and `top`."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import small_models
from small_models import array_file, node

DIGITS = Path(__file__).parents[3] / "examples" / "digits" / "digits.tflite"


def test_devices_end_with_the_embedded_one(npu):
    device = npu.json("devices", env={"NPU_ISA": "portable"})["devices"][-1]
    assert (device["name"], device["isa"], device["preferred_block"]) == ("embedded", "portable", 4)
    assert device["int8_macs_per_second"] > 0
    assert "embedded" in npu("devices").stdout


def test_info_gives_the_declared_and_the_device_layout(npu, tmp_path):
    model = small_models.echo(tmp_path, 17, 7, 7, quantization=(0.5, -128))
    report = npu.json("info", model, "--block", 16, env={"NPU_DEVICE": "absent"})
    expected = {
        "name": "picture",
        "dtype": "int8",
        "shape": [1, 17, 7, 7],
        "layout": "NCHW",
        "strides": [833, 49, 7, 1],
        "size": 833,
        "quantization": {"scales": [0.5], "zero_points": [-128], "axis": None},
        "device": {"layout": "NC16HW16", "strides": [1568, 784, 112, 16, 1], "size": 1568},
    }
    assert {key: report["inputs"][0][key] for key in expected} == expected
    assert report["outputs"][0]["quantization"] is None
    assert report["macs"] == 17 * 17 * 49

    rows = [line.split() for line in npu("info", model).stdout.splitlines()]
    assert ["NHWC", "833", "[833,119,17,1]"] in rows
    assert ["NC64HW64", "3136", "[3136,3136,448,64,1]"] in rows
    assert any("Convolution" in row for row in rows)


def test_info_shows_a_model_that_cannot_run_and_says_why(npu, tmp_path):
    done = npu("info", small_models.doubling(tmp_path, shape=["N", "length"]), status=1)
    assert "length]" in done.stdout and "length" in done.stderr


def test_the_graph_has_an_edge_for_each_use(npu, tmp_path):
    dot = npu("info", small_models.difference_and_sum(tmp_path), "--dot").stdout
    edges = {tuple(line.split()[0:3:2]) for line in dot.splitlines() if "->" in line}
    assert dot.startswith("digraph")
    assert edges == {(f"input{i}", f"operator{j}") for i in "01" for j in "01"} | {
        ("operator0", "output0"),
        ("operator1", "output1"),
    }


def test_names_stay_text(npu, tmp_path):
    name = 'a"\\N&amp;\x1b[2J\n\u202eé'
    model = small_models.doubling(tmp_path, names=(name, name + "!"))
    assert npu.json("info", model)["inputs"][0]["name"] == name
    for text in [npu("info", model).stdout, npu.error("run", model)]:
        assert "\x1b" not in text and "\u202e" not in text and "é" in text
    assert 'label="a\\"\\\\N&amp;amp;\\\\u{1b}[2J' in npu("info", model, "--dot").stdout


def test_a_compiled_model_gives_the_same_metadata_and_results(npu, tmp_path):
    compiled = tmp_path / "digits.npu"
    npu("compile", DIGITS, "-o", compiled)
    report = npu.json("info", compiled)
    assert report == npu.json("info", DIGITS)
    (tmp_path / "x.raw").write_bytes(np.random.default_rng(1).bytes(report["inputs"][0]["size"]))
    npu("run", DIGITS, tmp_path / "x.raw", "-o", tmp_path / "out")
    npu("compare", compiled, tmp_path / "x.raw", "--expected", tmp_path / "out")
    assert "the model itself" in npu.error("compile", compiled, "-o", compiled)
    assert "with .npu" in npu.error("compile", DIGITS, "-o", tmp_path / "another.onnx")


@pytest.mark.parametrize("command", ["info", "run", "bench"])
def test_a_missing_truncated_or_foreign_model_gives_one_error(npu, tmp_path, command):
    npu("compile", DIGITS, "-o", tmp_path / "whole.npu")
    for whole in [DIGITS, tmp_path / "whole.npu", small_models.echo(tmp_path)]:
        cut = tmp_path / f"cut{whole.suffix}"
        cut.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
        assert cut.name in npu.error(command, cut)
    (tmp_path / "empty.onnx").touch()
    foreign = array_file(tmp_path / "array.npy", [1])
    for path in [tmp_path / "absent.tflite", tmp_path / "empty.onnx", foreign, tmp_path]:
        assert path.name in npu.error(command, path)


@pytest.mark.parametrize("command", ["info", "run", "bench"])
def test_an_unsupported_operator_is_named(npu, tmp_path, command):
    port = ("float32", [2])
    nodes = [node("Teleport", ["x"], ["y"], domain="example")]
    model = small_models.save(tmp_path / "m.onnx", nodes, {"x": port}, {"y": port})
    assert "Teleport" in npu.error(command, model)


def test_a_report_that_cannot_be_written_is_an_error(npu):
    with open("/dev/full", "w") as full:
        done = subprocess.run([npu.path, "info", DIGITS], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"cannot write" in done.stderr


def test_bench_reports_consistent_times(npu):
    report = npu.json("bench", DIGITS, "--threads", 1, "--runs", 200, env={"NPU_ISA": "portable"})
    assert [report[key] for key in ["device", "isa", "threads", "runs"]] == [
        "embedded",
        "portable",
        1,
        200,
    ]
    times = [report[f"{key}_us"] for key in ["min", "median", "p90", "p99", "max"]]
    assert times == sorted(times) and times[0] > 0
    assert report["runs_per_second"] == pytest.approx(1e6 / report["mean_us"])
    assert min(report[key] for key in ["load_us", "first_run_us", "compute_us"]) > 0
    assert report["share_of_peak"] > 0
    assert "of peak" in npu("bench", DIGITS, "--seconds", 0.01).stdout


def test_profile_times_each_operator_and_writes_a_trace(npu, tmp_path):
    types = [operator["type"] for operator in npu.json("info", DIGITS)["operators"]]
    report = npu.json("profile", DIGITS, "--runs", 5, "--trace", tmp_path / "trace.json")
    assert [operator["type"] for operator in report["operators"]] == types
    assert all(operator["time_us"] > 0 for operator in report["operators"] if operator["macs"])

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == ["Queue", "Transfer", *types]
    for event, following in zip(events, events[1:], strict=False):
        assert event["ph"] == "X" and following["ts"] == pytest.approx(event["ts"] + event["dur"])
    assert types[0] in npu("profile", DIGITS, "--runs", 1).stdout


def test_top_in_a_guest_tells_a_busy_process_from_an_idle_one(npu, npu_vm, tmp_path):
    small_models.echo(tmp_path, 64, 64, 64)
    script = """
        set -e
        sleep 600 <>"$NPU_DEVICE" & idle=$!
        "$0" bench echo.onnx --seconds 600 & busy=$!
        until "$0" top -n 1 --interval 0.2 --json | grep -q '"busy_ns":[1-9]'; do
            kill -0 $busy
        done
        echo $idle $busy
        "$0" top -n 2 --interval 0.5 --json
        "$0" top -n 1 --interval 0.2 >table.txt
        kill $idle $busy
        wait
        "$0" top -n 1 --interval 0.1 --json
    """
    lines = npu_vm("--timeout", 300, "--", "sh", "-c", script, npu.path, cwd=tmp_path).stdout
    identifiers, *reports = lines.splitlines()
    idle, busy = map(int, identifiers.split())
    first, second, after = (json.loads(report) for report in reports)
    before, now = ({row["pid"]: row for row in report["processes"]} for report in [first, second])

    assert set(now) == {idle, busy}
    assert (now[idle]["command"], now[idle]["busy_ns"], now[idle]["busy"]) == ("sleep", 0, 0)
    assert now[busy]["busy_ns"] > before[busy]["busy_ns"]
    assert second["devices"][0]["busy"] == now[busy]["busy"] > 0
    assert now[busy]["memory_bytes"] > 2 * 4 * 64**3
    assert f"{busy}  /dev/accel/accel0" in (tmp_path / "table.txt").read_text()
    assert after["processes"] == []
