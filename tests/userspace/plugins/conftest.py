# SPDX-License-Identifier: MIT
import re
from dataclasses import dataclass

import pytest

SUMMARY = re.compile(r"npu: (\d+) of (\d+) nodes run on \S+ \(\S+\), in (\d+) partition")


@dataclass
class Report:
    placed: int
    nodes: int
    partitions: int
    text: str

    def counts(self):
        return self.placed, self.nodes, self.partitions


@pytest.fixture(autouse=True)
def embedded_device(monkeypatch):
    monkeypatch.setenv("NPU_DEVICE", "embedded")


@pytest.fixture
def report(capfd):
    """Calling it gives the last placement that a plug-in has logged."""

    def read():
        text = capfd.readouterr().err
        return Report(*map(int, SUMMARY.findall(text)[-1]), text)

    return read
