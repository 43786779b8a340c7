# SPDX-License-Identifier: MIT
"""Whole runs of the corpus's models, and the way from a file to its first result."""

import csv
import functools
import itertools
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from narrowing import hold_peers_to
from runners import PEERS, RUNTIMES, file_for
from timing import interleave

Result = TypeVar("Result")


@dataclass
class Model:
    name: str
    path: Path
    kind: str
    tolerance: float

    def arrays(self, stem: str) -> list[list[Any]]:
        """The inputs or the expected outputs of each case."""
        folders = [self.path.parent, *self.path.parent.glob("case*")]
        return [
            [np.load(folder / f"{stem}_{index}.npy") for index in range(count)]
            for folder in folders
            if (count := len(list(folder.glob(f"{stem}_*.npy"))))
        ]


def read_corpus(root: Path) -> list[Model]:
    with open(root / "MANIFEST.tsv", newline="") as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [
        Model(
            row["name"],
            root / row["name"] / f"model.{row['format']}",
            row["kind"],
            float(row["float_tolerance"]),
        )
        for row in rows
        if row["outputs"] != "-"
    ]


def _silence_peers() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _silence_peers) as pool:
        return pool.submit(function, *arguments).result()


def _check(model: Model, found: Any, expected: Any) -> None:
    allowed = model.tolerance * max(1, np.abs(expected).max()) if expected.dtype.kind == "f" else 0
    if not np.abs(found.astype(np.float64) - expected).max() <= allowed:
        raise RuntimeError(f"libnpu's result for {model.name} is wrong")


def time_runs(model: Model, threads: int, rounds: int) -> dict[str, float]:
    """Microseconds for libnpu, and for each peer that can run the model."""
    cases = model.arrays("input")
    ours = RUNTIMES["libnpu"]()
    hold_peers_to(os.environ.get("NPU_ISA", "").lower())
    runs = {"libnpu": ours(model.path, threads)}
    for found, expected in zip(runs["libnpu"](cases[0]), model.arrays("expected")[0], strict=True):
        _check(model, found, expected)
    if threads > 1:
        runs["libnpu, one thread"] = ours(model.path, 1)
    for peer in PEERS[model.path.suffix]:
        load = RUNTIMES[peer]()
        try:
            with tempfile.TemporaryDirectory() as folder:
                run = load(file_for(peer, model.path, Path(folder)), threads)
            run(cases[0])
        except (RuntimeError, ValueError):
            continue
        runs[peer] = run
    actions: dict[str, Callable[[], object]] = {
        name: functools.partial(next, map(run, itertools.cycle(cases)))
        for name, run in runs.items()
    }
    return interleave(actions, rounds, pause=0.05 if threads > 1 else 0)


def _status_mebibytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def forget_peak_memory() -> float:
    """Returns the MiB in use, which is the new peak."""
    Path("/proc/self/clear_refs").write_text("5")
    return _status_mebibytes("VmRSS")


def peak_mebibytes() -> float:
    return _status_mebibytes("VmHWM")


def _start(runtime: str, path: Path, model: Model) -> tuple[float, float]:
    inputs = model.arrays("input")[0]
    load = RUNTIMES[runtime]()
    before = forget_peak_memory()
    start = time.perf_counter()
    run = load(path, 1)
    run(inputs)
    return (time.perf_counter() - start) * 1e3, peak_mebibytes() - before


def time_starts(model: Model, rounds: int) -> dict[str, tuple[float, float]]:
    """Milliseconds to the first result and the MiB that it adds, each in a new process."""
    import npu

    peer = PEERS[model.path.suffix][0]
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder) / "model.npu"
        npu.Model(model.path).save(compiled)
        ways = {
            "libnpu": ("libnpu", model.path),
            "libnpu from .npu": ("libnpu", compiled),
            "peer": (peer, file_for(peer, model.path, Path(folder))),
        }
        turns = [
            {name: in_new_process(_start, *way, model) for name, way in ways.items()}
            for _ in range(rounds)
        ]
    return {
        name: (
            statistics.median(turn[name][0] for turn in turns),
            statistics.median(turn[name][1] for turn in turns),
        )
        for name in ways
    }
