# SPDX-License-Identifier: MIT
"""Each digits_vN.npu was saved by a release that wrote format N. Add files here; change none."""

from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
EXAMPLE = HERE.parent.parent / "examples" / "digits"


def version_of(path):
    return int.from_bytes(path.read_bytes()[8:12], "little")


def test_every_version_has_a_file(npu, tmp_path):
    npu("compile", EXAMPLE / "digits.tflite", "-o", tmp_path / "new.npu")
    kept = sorted(version_of(path) for path in HERE.glob("*.npu"))
    assert kept == list(range(1, version_of(tmp_path / "new.npu") + 1))


@pytest.mark.parametrize("saved", sorted(HERE.glob("*.npu")), ids=lambda path: path.name)
def test_released_file_opens_whole(npu, saved, tmp_path):
    source = EXAMPLE / "digits.tflite"
    described, expected = npu.json("info", saved), npu.json("info", source)
    assert described["inputs"] == expected["inputs"]
    assert described["outputs"] == expected["outputs"]

    for digit, *ink in np.loadtxt(EXAMPLE / "digits.txt", np.float32):
        np.save(tmp_path / "ink.npy", np.reshape(ink, (1, 8, 8, 1)) / 16)
        scores = []
        for model in (saved, source):
            npu("run", model, tmp_path / "ink.npy", "--convert", "-o", tmp_path)
            scores.append(np.load(tmp_path / "output_0.npy"))
        assert np.array_equal(*scores)
        assert scores[0].argmax() == digit
