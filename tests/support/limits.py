# SPDX-License-Identifier: MIT
"""Runs the npu command within a resource limit."""

import resource


def within(limit, value):
    """An option for the `npu` fixture."""

    def restrict():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(limit, (value, value))

    return {"preexec_fn": restrict}


def refusal_in_a_gibibyte(npu, folder, file):
    """The error for a small model, which must be about a stated limit and not about memory."""
    assert len(file) < 64 << 10
    path = folder / "model"
    path.write_bytes(file)
    cap = within(resource.RLIMIT_AS, 1 << 30)
    message = npu.error("compile", path, "-o", folder / "model.npu", **cap)
    assert "memory" not in message.replace(str(folder), "")
    return message
