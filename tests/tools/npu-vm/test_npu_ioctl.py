# SPDX-License-Identifier: MIT
import pytest

CALLS = {
    "default": "",
    "copy": "bo-create 5000 bo-create 8K bo-info queue-create high"
    " submit copy --read 1 --write 2 wait bo-close query usage",
    "cancel": "queue-create submit nop --busy-us 9000000 cancel wait queue-state queue-destroy",
    "program": "queue-create low program-load /etc/passwd wait submit run wait program-unload"
    " query usage",
    "times": "ping round-trip --count 20 query limits",
    "refused": "bo-create 1 --read-only queue-create submit nop --write 1 ping",
    "wrong": "ping bo-create",
    "foreign": "--device /dev/null",
    "missing": "--device /dev/accel/accel7",
}


@pytest.fixture(scope="module")
def printed(npu_vm, tmp_path_factory):
    """Each call's lines, ending with its exit status. They share one boot."""
    folder = tmp_path_factory.mktemp("npu-ioctl")
    script = "\n".join(
        f"npu-ioctl {steps} >{name} 2>&1; echo exit $? >>{name}" for name, steps in CALLS.items()
    )
    npu_vm("--timeout", "600", "--", "sh", "-c", script, cwd=folder)
    return {name: (folder / name).read_text().splitlines() for name in CALLS}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("default", ["contract: 1.0", "transport: pci", "exit 0"]),
        ("copy", ["buffer: 2", "size: 8192", "status: ok", "buffers: 1", "exit 0"]),
        ("cancel", ["status: cancelled", "failure: none", "completed: 1", "exit 0"]),
        ("program", ["status: bad program", "sequence: 2", "programs: 0", "exit 0"]),
        ("refused", ["npu-ioctl: error: SUBMIT failed with EACCES: Permission denied", "exit 1"]),
        ("foreign", ["npu-ioctl: error: /dev/null is not a device of npu.ko", "exit 1"]),
    ],
)
def test_steps_print_the_drivers_answers(printed, name, lines):
    assert set(lines) <= set(printed[name])


def test_round_trips_are_timed(printed):
    values = dict(line.split(": ") for line in printed["times"][:-1])
    for kind in ("ping", "job"):
        times = [float(values[f"{kind}_{which}_us"]) for which in ("min", "median", "p99")]
        assert 0 < times[0] <= times[1] <= times[2]
    assert int(values["round_trip_ns"]) > 0
    assert int(values["queues"]) > 0


def test_no_step_runs_after_a_failure_or_in_a_wrong_call(printed):
    assert printed["wrong"][-1] == "exit 2"
    assert "round_trip_ns" not in "".join(printed["wrong"] + printed["refused"])


def test_a_missing_device_names_the_remedy(printed):
    assert "npu-vm" in printed["missing"][0]
    assert printed["missing"][-1] == "exit 1"
