# SPDX-License-Identifier: MIT
"""Runs every model in $NPU_CORPUS through `npu run`, and judges it by the corpus's own rule."""

import csv
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

# The CPU flags that each instruction set needs, as Linux names them.
ISA_FLAGS = {
    "portable": set(),
    "avx2": {"avx2", "fma"},
    "avx-vnni": {"avx2", "fma", "avx_vnni"},
    "avx512-vnni": {"avx512bw", "avx512vl", "avx512vbmi", "avx512_vnni"},
    "neon-dot": {"asimddp"},
}
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
ISAS = [isa for isa, flags in ISA_FLAGS.items() if flags <= CPU_FLAGS]
if os.environ.get("NPU_EMULATOR") == "qemu-aarch64":
    ISAS = ["portable", "neon-dot"]


@dataclass
class Case:
    name: str
    model: Path
    folder: Path
    tolerance: float

    def files(self, stem):
        count = len(list(self.folder.glob(f"{stem}_*.npy")))
        return [self.folder / f"{stem}_{index}.npy" for index in range(count)]

    def arguments(self, destination):
        return ["run", self.model, *self.files("input"), "-o", destination]

    def judge(self, destination):
        expected_files = self.files("expected")
        assert len(list(destination.glob("output_*.npy"))) == len(expected_files) > 0
        for index, path in enumerate(expected_files):
            expected = np.load(path)
            actual = np.load(destination / f"output_{index}.npy")
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            error = np.abs(actual.astype(np.float64) - expected).max()
            allowed = 0.0
            if expected.dtype.kind == "f":
                allowed = self.tolerance * max(1.0, float(np.abs(expected).max()))
            if not error <= allowed:
                pytest.fail(
                    f"output {index} is off by {error:.3g} and may be off by {allowed:.3g}; "
                    f"{np.count_nonzero(actual != expected)} of {expected.size} elements differ"
                )


def read_manifest():
    """The cases that must run, and the manifest rows of the models that must be refused."""
    root = Path(os.environ["NPU_CORPUS"]).resolve()
    cases, refused = [], []
    with open(root / "MANIFEST.tsv", newline="") as manifest:
        for row in csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE):
            folder = root / row["name"]
            model = folder / f"model.{row['format']}"
            if row["outputs"] == "-":
                refused.append(pytest.param(model, row["ops"], id=row["name"]))
                continue
            for number, inputs in enumerate([folder, folder / "case2"], start=1):
                if inputs.is_dir():
                    name = f"{row['name']}-{number}"
                    cases.append(Case(name, model, inputs, float(row["float_tolerance"])))
    assert cases
    return cases, refused


# Without a corpus these lists are empty, and so the tests are skipped.
CASES, REFUSED = read_manifest() if "NPU_CORPUS" in os.environ else ([], [])
pytestmark = pytest.mark.skipif(not CASES, reason="NPU_CORPUS does not name a folder of models")
each_case = pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in CASES])


@pytest.mark.parametrize("isa", ISAS)
@each_case
def test_outputs_are_right(npu, case, isa, tmp_path):
    report = npu.json(*case.arguments(tmp_path), env={"NPU_ISA": isa})
    assert report["isa"] == isa
    case.judge(tmp_path)


@each_case
def test_threads_change_no_output(npu, case, tmp_path):
    for threads in "12":
        npu(*case.arguments(tmp_path / threads), "--threads", threads)
    for alone in (tmp_path / "1").iterdir():
        assert (tmp_path / "2" / alone.name).read_bytes() == alone.read_bytes()
    case.judge(tmp_path / "2")


@pytest.mark.parametrize(("model", "operators"), REFUSED)
def test_refusal_names_the_operator(npu, model, operators):
    message = npu.error("run", model, model.with_name("input_0.npy"))
    assert any(name in message for name in re.findall(r"([^\s:=]+)=", operators))


@pytest.fixture(scope="module", params=["pci", "local"])
def guest_results(request, npu, npu_vm, tmp_path_factory):
    """A folder of outputs and a log for each case, all from one boot."""
    folder = tmp_path_factory.mktemp("guest")
    with open(folder / "run.sh", "w") as script:
        for case in CASES:
            call = [npu.path, *case.arguments(case.name), "--device", "/dev/accel/accel0"]
            # On the local transport, the firmware runs on the guest's emulated CPU.
            call += ["--timeout", "60"]
            print(shlex.join(map(str, call)), f">{case.name}.log 2>&1 || true", file=script)
    npu_vm("--transport", request.param, "--timeout", 1800, "--", "sh", "run.sh", cwd=folder)
    return folder, request.param


@each_case
def test_guest_outputs_are_right(npu, guest_results, case, tmp_path):
    folder, transport = guest_results
    log = (folder / f"{case.name}.log").read_text()
    ran_on = re.search(r"Ran on /dev/accel/accel0 \((.*)\)", log)
    assert ran_on, f"{transport}: {log}"
    case.judge(folder / case.name)

    npu(*case.arguments(tmp_path), env={"NPU_ISA": ran_on[1]})
    for embedded in tmp_path.iterdir():
        assert (folder / case.name / embedded.name).read_bytes() == embedded.read_bytes()
