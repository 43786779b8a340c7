# SPDX-License-Identifier: MIT
"""The script of docs/own-machine.md, with a guest that npu-vm has no part in running."""

import os
from pathlib import Path

import pytest
from support.manual import DIGITS, ROOT, block_with, run, shell

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
for module in /modules/*.ko /npu.ko; do insmod $module; done
chroot /host {example} /digits
poweroff -f
"""


def write_initramfs(kernel, example):
    """npu-vm's has the modules, the example and its libraries. A second archive adds our init."""
    module = run(ROOT / "scripts/kernel", "module", kernel).strip()
    settings = [f"kernel={kernel}", f"module={module}", "programs=/bin", "transport=pci"]
    settings += ["standalone=true", "arm64=false"]
    shell('"$@" >initramfs', ROOT / "tools/npu-vm/guest/make-initramfs", *settings, "--", example)
    Path("added/host").mkdir(parents=True)
    Path("added/init").write_text(INIT.format(example=example))
    Path("added/init").chmod(0o755)
    shell(
        'cd added; cp -r "$1" host; find . | cpio --quiet -o -H newc -R 0:0 >>../initramfs', DIGITS
    )


def test_the_script_gives_a_guest_the_device(reader, build):
    kernel = run(ROOT / "scripts/kernel", "stock").strip()
    write_initramfs(kernel, build / "bin/npu-example-digits")
    # A container's /dev/shm may be too small for any guest.
    script = block_with("docs/own-machine.md", "bash", "mapfile").replace("/dev/shm", str(reader))
    Path("with-npu").write_text(script)
    output = run(
        *["timeout", 600, "bash", "with-npu", "-nodefaults", "-display", "none", "-cpu", "max"],
        *["-serial", "stdio", "-kernel", f"{kernel}/vmlinuz", "-initrd", "initramfs"],
        *["-append", "console=ttyS0 quiet panic=-1 no_timer_check"],
        env={**os.environ, "TMPDIR": "."},
        input="",
    )
    assert "10 of 10 right, on device /dev/accel/accel0" in output
    assert not list(reader.glob("npu.*"))


@pytest.mark.parametrize(("machine", "start"), [("q35", "0x0"), ("virt", "0x40000000")])
def test_the_arguments_and_the_ram_table_follow_the_machine(build, machine, start):
    device = [build / "bin/npu-device", "--socket", "s", "--ram-file", "r", "--ram-size", "1G"]
    device += ["--machine", machine]
    assert f"{machine},memory-backend=ram" in run(*device, "--print-qemu-arguments").split()
    assert run(*device, "--print-ram-table") == f"{start}:0x0:0x40000000\n"
