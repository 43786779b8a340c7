# SPDX-License-Identifier: MIT
"""The corpus through both frameworks, on both backends, against the bytes of `npu run`."""

import os
import re
import subprocess
import sys

import application
import numpy as np
import pytest
from benchmarks.peers.runners import file_for
from corpus.test_corpus import CASES, REFUSED

pytestmark = pytest.mark.skipif(not CASES, reason="NPU_CORPUS does not name a folder of models")
FIRST_CASES = [case for case in CASES if case.folder == case.model.parent]


def command_for(cases, folder):
    command = [sys.executable, "-B", application.__file__]
    for case in cases:
        command += [file_for("LiteRT", case.model, folder), case.folder, case.name]
    return command


def logs_by_case(text):
    return dict(part.split("\n", 1) for part in re.split(r"^running ", text, flags=re.M)[1:])


def check(npu, case, folder, log, device):
    assert re.search(rf"npu: (\d+) of \1 nodes run on {device} \(\S+\), in 1 partition", log), log
    own = folder / case.name
    npu(*case.arguments(own))
    outputs = list(np.load(folder / f"{case.name}.npz").values())
    assert len(outputs) == len(list(own.iterdir()))
    for index, actual in enumerate(outputs):
        expected = np.load(own / f"output_{index}.npy")
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()


def each(cases):
    return pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in cases])


@pytest.fixture(scope="module")
def on_host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    done = subprocess.run(
        command_for(CASES, folder),
        cwd=folder,
        env={**os.environ, "NPU_DEVICE": "embedded"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return folder, logs_by_case(done.stderr)


@each(CASES)
def test_a_model_is_one_partition_with_libnpus_bytes(npu, on_host, case):
    folder, logs = on_host
    check(npu, case, folder, logs[case.name], "embedded")


@pytest.fixture(scope="module")
def in_guest(npu_vm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    build = f"NPU_BUILD={application.LIBRARIES.parent}"
    command = command_for(FIRST_CASES, folder)
    done = npu_vm("--timeout", 1800, "--", "env", build, *command, cwd=folder)
    return folder, logs_by_case(done.stderr)


@each(FIRST_CASES)
def test_a_guest_gets_the_same_through_the_driver(npu, in_guest, case):
    folder, logs = in_guest
    check(npu, case, folder, logs[case.name], "/dev/accel/accel0")


@pytest.mark.parametrize(("model", "operators"), REFUSED)
def test_an_operator_that_nobody_has_is_left_for_litert_to_refuse(model, operators, report):
    with pytest.raises(RuntimeError, match="unresolved custom op"):
        application.open_tflite(str(model))(application.inputs_in(model.parent))
    text = report().text
    assert any(f"({name})" in text for name in re.findall(r"([^\s:=]+)=", operators))
