# SPDX-License-Identifier: MIT
"""The manual's C and C++. A scaffold names a block as {{PAGE LANGUAGE NUMBER}}, gives it its
variables, and checks what it did."""

import re
from pathlib import Path

import numpy as np
import small_models
from support.manual import PAGES, ROOT, blocks, run

SCAFFOLDS = Path(__file__).with_name("scaffolds")
MARKER = re.compile(r"\{\{(\S+) (\S+) (\d+)\}\}")


def compile_scaffold(name, *flags):
    text = (SCAFFOLDS / f"{name}.in").read_text()
    Path(name).write_text(MARKER.sub(lambda at: blocks(at[1], at[2])[int(at[3])], text))
    compiler = ["cc", "-std=gnu11"]
    if name.endswith(".cpp"):
        compiler = ["c++", "-std=c++20", "-static-libstdc++"]
    run(*compiler, "-Wall", "-Werror", name, "-o", "program", *flags)


def libnpu(build):
    return f"-I{ROOT}/userspace/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lnpu"


def test_every_block_has_a_scaffold():
    named = {found for file in SCAFFOLDS.iterdir() for found in MARKER.findall(file.read_text())}
    assert named == {
        (page, language, str(number))
        for page in PAGES
        for language in ["c", "cpp"]
        for number in range(len(blocks(page, language)))
    }


def test_the_c_runs(reader, build):
    compile_scaffold("api.c", *libnpu(build))
    assert run("./program") == ""


def test_the_cpp_runs(reader, build):
    small_models.save(
        reader / "head.onnx",
        [small_models.node("DequantizeLinear", ["features", "scale"], ["scores"])],
        {"features": ("int8", [1, 10])},
        {"scores": ("float32", [1, 10])},
        {"scale": np.float32(1)},
    )
    compile_scaffold("api.cpp", *libnpu(build))
    run("./program")


def test_the_ioctls_run_in_a_guest(reader, npu_vm):
    libdrm = run("pkg-config", "--cflags", "--libs", "libdrm").split()
    compile_scaffold("ioctls.c", f"-I{ROOT}/uapi", *libdrm)
    npu_vm("--timeout", 600, "--", "./program")
