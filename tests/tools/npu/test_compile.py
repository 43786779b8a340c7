# SPDX-License-Identifier: MIT
"""What is left when `npu compile` cannot finish writing."""

import resource
import signal

import pytest
import small_models
from support.limits import within

# Part of the way through the file. A write past it raises SIGXFSZ, or fails as on a full disk.
ROOM = 200


@pytest.fixture
def old(npu, tmp_path):
    path = tmp_path / "out" / "model.npu"
    path.parent.mkdir()
    npu("compile", small_models.doubling(tmp_path), "-o", path)
    return path


def test_running_out_of_room_leaves_the_old_file_and_nothing_else(npu, tmp_path, old):
    contents = old.read_bytes()
    # Python ignores the signal, and so then does its child.
    options = {"restore_signals": False, **within(resource.RLIMIT_FSIZE, ROOM)}
    message = npu.error("compile", small_models.chain(tmp_path), "-o", old, **options)
    assert f"cannot write {old}" in message
    assert old.read_bytes() == contents
    assert list(old.parent.iterdir()) == [old]


def test_a_kill_in_the_middle_of_writing_leaves_the_old_file(npu, tmp_path, old):
    contents = old.read_bytes()
    options = {"status": -signal.SIGXFSZ, **within(resource.RLIMIT_FSIZE, ROOM)}
    npu("compile", small_models.chain(tmp_path), "-o", old, **options)
    assert old.read_bytes() == contents
    assert [draft.stat().st_size for draft in old.parent.glob(".npu-*")] == [ROOM]
