# SPDX-License-Identifier: MIT
import contextlib
import os
import pty
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
LIMIT = ("--timeout", "600")
AWKWARD_WORDS = ["", "a b", "it's", '"$HOME"', "[a,b]", "--", "x=1", "two\nlines", "é\\"]
INPUT = random.Random(1).randbytes(1 << 20)

# Each line leaves a file for one test, so that they all share a boot.
SURVEY = """
cat
printf '%s\\0' "$@" >arguments
printf %s "$PASSED" >passed
pwd >folder
cat ../outside >seen
touch ../written 2>refusal
echo kept >"$TMPDIR/file" && cat "$TMPDIR/file" >temporary
ls /sys/class/net >network
ls "$NPU_DEVICE" /lib/modules/"$(uname -r)"/build/Makefile >present
npu-vm-control unplug 5 2>control
sleep 1000 &
echo complaint >/dev/stderr
exit 37
"""


@pytest.fixture(scope="module")
def survey(npu_vm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host") / "it's a, folder"
    folder.mkdir()
    (folder.parent / "outside").write_text("from the host")
    done = subprocess.run(
        [npu_vm.path, *LIMIT, "--", "sh", "-c", SURVEY, "sh", *AWKWARD_WORDS],
        input=INPUT,
        capture_output=True,
        cwd=folder,
        env={**os.environ, "PASSED": "a 'b'\n$c"},
    )
    done.folder = folder
    done.read = lambda name: (folder / name).read_text()
    return done


def test_returns_the_status_although_a_background_process_remains(survey):
    assert survey.returncode == 37, survey.stderr


def test_passes_every_byte_of_the_streams_and_keeps_them_apart(survey):
    assert survey.stdout == INPUT
    assert survey.stderr.splitlines()[-1] == b"complaint"


def test_passes_arguments_and_the_environment_unchanged(survey):
    assert survey.read("arguments").split("\0")[:-1] == AWKWARD_WORDS
    assert survey.read("passed") == "a 'b'\n$c"


def test_only_the_current_folder_of_the_host_is_writable(survey):
    assert survey.read("folder") == f"{survey.folder}\n"
    assert survey.read("seen") == "from the host"
    assert "Read-only" in survey.read("refusal")
    assert not (survey.folder.parent / "written").exists()
    assert survey.read("temporary") == "kept\n"


def test_the_guest_has_the_device_and_its_kernels_headers_but_no_network(survey):
    assert len(survey.read("present").splitlines()) == 2
    assert survey.read("network") == "lo\n"


def test_control_refuses_a_device_that_is_not_there(survey):
    assert "no such device" in survey.read("control")


def test_a_terminal_gets_a_shell_in_which_ctrl_c_stays_in_the_guest(npu_vm):
    ours, theirs = pty.openpty()
    with subprocess.Popen([npu_vm.path, *LIMIT], stdin=theirs, stdout=theirs) as guest:
        os.close(theirs)
        seen = b""
        for awaited, typed in [
            (b"# ", b"(echo $((6 * 7)); sleep 1000)\n"),
            (b"42\r\n", b"\x03"),
            (b"# ", b"exit 5\n"),
        ]:
            while awaited not in seen:
                seen += os.read(ours, 4096)
            seen = b""
            os.write(ours, typed)
        assert guest.wait() == 5
    os.close(ours)


def test_a_kernel_warning_fails_a_command_that_succeeded(npu_vm):
    command = "echo '<4>WARNING: CPU: 0 PID: 1 at a test' >/dev/kmsg"
    done = npu_vm(*LIMIT, "--standalone", "--", "sh", "-c", command, status=1)
    assert "kernel complained" in done.stderr
    assert "at a test" in done.stderr.splitlines()[-1]


LEAKING_MODULE = """
#include <linux/module.h>
#include <linux/slab.h>
static int leak(void)
{
    for (int i = 0; i < 100; i++)
        kmalloc(1000, GFP_KERNEL);
    return 0;
}
module_init(leak);
MODULE_LICENSE("GPL");
"""


def test_a_kernel_leak_fails_a_command_that_succeeded(npu_vm, tmp_path):
    kernel = subprocess.check_output([ROOT / "scripts/kernel", "debug"], text=True).strip()
    (tmp_path / "leak.c").write_text(LEAKING_MODULE)
    (tmp_path / "Kbuild").write_text("obj-m := leak.o\nccflags-y := -Wno-unused-result\n")
    subprocess.run(
        ["make", "-s", "-C", f"{kernel}/build", f"M={tmp_path}"],
        env={**os.environ, "MAKEFLAGS": ""},
        check=True,
    )
    options = ["--kernel", "debug", "--no-load", "--module", tmp_path / "leak.ko"]
    done = npu_vm(*LIMIT, *options, "--", "sh", "-c", "insmod $NPU_MODULE", status=1)
    assert "unreferenced object" in done.stderr
    assert done.stderr.endswith("the kernel leaked memory\n")


def is_running(process):
    with contextlib.suppress(OSError):
        return "State:\tZ" not in Path(f"/proc/{process}/status").read_text()
    return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_when_a_signal_ends_it(npu_vm, tmp_path, ending):
    command = [npu_vm.path, *LIMIT, "--", "sh", "-c", "echo up; sleep 1000"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as guest:
        assert guest.stdout.readline() == b"up\n"
        children = Path(f"/proc/{guest.pid}/task/{guest.pid}/children").read_text().split()
        workers = [
            worker
            for child in children
            for worker in Path(f"/proc/{child}/task/{child}/children").read_text().split()
        ]
        assert (len(children), len(workers)) == (2, 1)
        guest.send_signal(ending)
        assert guest.wait() == -ending
    wait_until(lambda: not any(map(is_running, children + workers)))
    assert list(tmp_path.iterdir()) == []


def test_the_time_limit_ends_the_guest(npu_vm):
    done = npu_vm("--timeout", "1", "--", "sleep", "1000", status=1)
    assert "time limit of 1 s" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["true"], 2, "after --"),
        (["--kernel", "newest"], 2, "--kernel"),
        (["--transport", "usb"], 2, "--transport"),
        (["--memory", "1M"], 2, "--memory"),
        (["--kernel", "/"], 1, "has no vmlinuz"),
        (["--kernel", "arm64", "--standalone"], 2, "works with neither"),
        (["--standalone", "--", "no-such-program"], 1, "cannot find the program"),
        (["--qemu-argument=-no-such-option", "--", "true"], 1, "QEMU did not start"),
    ],
)
def test_a_bad_call_names_its_cause(npu_vm, arguments, status, cause):
    assert cause in npu_vm(*LIMIT, *arguments, status=status).stderr
