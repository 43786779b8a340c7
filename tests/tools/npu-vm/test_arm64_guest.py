# SPDX-License-Identifier: MIT
"""An arm64 guest, with the programs that `make arm64` builds. `make test-arm64-guest` runs this."""

import json

import pytest

MODELS = ["mobilenet_v2_int8", "hello_world_int8"]

SCRIPT = """
npu=$1 corpus=$2
shift 2
uname -m >machine
run() { "$npu" run "$corpus/$1/model.tflite" "$corpus/$1/input_0.npy" -o "$2" --json >"$2.json"; }
for model; do run $model $model; done
npu-vm-control KILL worker
# The job that finds the worker dead is lost to the reset.
run $1 lost || true
run $1 recovered
exit 37
"""


@pytest.fixture(scope="module")
def guest(npu, npu_vm, corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    program = npu.path.parents[1] / "arm64/bin/npu"
    options = ["--kernel", "arm64", "--timeout", 900, "--cpus", 2, "--memory", "4G"]
    command = ["sh", "-ec", SCRIPT, "sh", program, corpus, *MODELS]
    npu_vm(*options, "--", *command, cwd=folder, status=37)
    return folder


def test_the_guest_is_arm64(guest):
    assert (guest / "machine").read_text() == "aarch64\n"


@pytest.mark.parametrize("model", MODELS)
def test_a_model_runs_on_the_hosts_kernels_and_gives_the_hosts_bytes(
    npu, guest, corpus, model, tmp_path
):
    files = [corpus / model / name for name in ["model.tflite", "input_0.npy"]]
    on_host = npu.json("run", *files, "-o", tmp_path)
    report = json.loads((guest / f"{model}.json").read_text())
    assert (report["device"], report["isa"]) == ("/dev/accel/accel0", on_host["isa"])
    assert (guest / model / "output_0.npy").read_bytes() == (tmp_path / "output_0.npy").read_bytes()


def test_the_driver_recovers_from_a_dead_worker(guest):
    before, after = (guest / name / "output_0.npy" for name in [MODELS[0], "recovered"])
    assert after.read_bytes() == before.read_bytes()
