# SPDX-License-Identifier: MIT
"""Times libnpu beside LiteRT, ONNX Runtime and OpenVINO on the models in $NPU_CORPUS."""

import argparse
import os
from importlib.metadata import version
from pathlib import Path

import npu
from idling import idle_microseconds
from models import Model, in_new_process, read_corpus, time_runs, time_starts
from narrowing import NARROW_ISAS, hold_peers_to
from overheads import time_calls
from report import PEER_NAMES, Row, chart, figure, heading, line, summary


def report_runs(models: list[Model], threads: int, rounds: int) -> list[Row]:
    columns = ["libnpu", *(["libnpu, one thread"] if threads > 1 else []), *PEER_NAMES]
    print(heading("Microseconds a run", *columns, "Ratio"))
    rows = []
    for model in models:
        row = Row(model.name, model.kind, in_new_process(time_runs, model, threads, rounds))
        cells = [figure(row.times[name]) if name in row.times else "" for name in columns]
        print(line(row.name, *cells, f"{row.ratio:.2f}x"), flush=True)
        rows.append(row)
    print("\n" + summary(rows))
    return rows


def report_starts(models: list[Model]) -> None:
    print(heading("File to first result", "libnpu", "From .npu", "LiteRT or ONNX Runtime"))
    for model in models:
        starts = time_starts(model, rounds=3).values()
        cells = [f"{figure(time)} ms, {memory:.1f} MiB" for time, memory in starts]
        print(line(model.name, *cells), flush=True)


def report_calls(models: list[Model], rounds: int) -> None:
    quantised = [
        model.path
        for model in models
        if model.path.suffix == ".tflite" and npu.Model(model.path).inputs[0].scale
    ]
    if not quantised:
        return
    print(heading("Microseconds a call; peer", "libnpu", "Peer", "Ratio"))
    path = max(quantised, key=lambda path: npu.Model(path).inputs[0].elements)
    for what, times in in_new_process(time_calls, path, rounds).items():
        ours, theirs = times.values()
        print(line(what, figure(ours), figure(theirs), f"{theirs / ours:.2f}x"))


def report_scaling() -> None:
    # Not imported by the processes that time the peers.
    from scaling import BASE, TENFOLD, Workload, time_workload

    def best_of_three(work: Workload) -> tuple[float, float]:
        return min(in_new_process(time_workload, work) for _ in range(3))

    time, memory = best_of_three(BASE)
    print(heading("Ten times the", "Time", "Memory"))
    for what, work in TENFOLD.items():
        longer, larger = best_of_three(work)
        print(line(what, f"{longer / time:.1f}x", f"{larger / memory:.1f}x"), flush=True)


def report_idling(models: list[Model], threads: int) -> None:
    largest = max(models, key=lambda model: model.path.stat().st_size)
    used = in_new_process(idle_microseconds, largest, threads)
    print(f"An idle embedded device uses {figure(used)} us of CPU time a second")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the models whose names hold one of these")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", choices=["runs", "starts", "calls", "scaling"])
    parser.add_argument("--chart", type=Path, help="the folder for a chart of the runs")
    options = parser.parse_args()
    if "NPU_CORPUS" not in os.environ:
        parser.error("set NPU_CORPUS to a folder of models; docs/performance.md describes it")
    models = [
        model
        for model in read_corpus(Path(os.environ["NPU_CORPUS"]))
        if any(name in model.name for name in options.names or [""])
    ]
    if not models:
        parser.error("no model has such a name")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    isa = npu.Device("embedded").info()["isa"]
    if isa in NARROW_ISAS and not in_new_process(hold_peers_to, isa):
        print("This machine cannot trap CPUID, so of the peers only OpenVINO is held to", isa)
    peers = [f"{name} {version(name)}" for name in ("ai-edge-litert", "onnxruntime", "openvino")]
    print(f"libnpu {npu.__version__} on {isa}, threads: {options.threads}; {', '.join(peers)}\n")

    if options.only in (None, "runs"):
        rows = report_runs(models, options.threads, options.rounds)
        if options.chart:
            (options.chart / f"speed-{isa}.svg").write_text(chart(rows))
        print()
        report_idling(models, options.threads)
    if options.only in (None, "starts"):
        print()
        report_starts(models)
    if options.only in (None, "calls"):
        print()
        report_calls(models, options.rounds)
    if options.only in (None, "scaling"):
        print()
        report_scaling()


if __name__ == "__main__":
    main()
