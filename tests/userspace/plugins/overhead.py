# SPDX-License-Identifier: MIT
"""Times each model of $NPU_CORPUS through its framework and through libnpu, run by run in turn."""

import os
import statistics
import sys
import time
from ctypes import c_size_t
from pathlib import Path

import application

sys.path.insert(0, str(Path(__file__).parents[2]))
from support import libnpu

ROUNDS = 200


def medians(*actions):
    """In microseconds."""
    times = [[] for _ in actions]
    for _ in range(ROUNDS):
        for action, samples in zip(actions, times, strict=True):
            start = time.perf_counter_ns()
            action()
            samples.append(time.perf_counter_ns() - start)
    return [statistics.median(samples) / 1000 for samples in times]


def measure(path):
    inputs = application.inputs_in(path.parent)
    infer = (application.open_tflite if path.suffix == ".tflite" else application.open_onnx)(
        str(path)
    )
    model = libnpu.Model(path.read_bytes())
    outputs = [libnpu.filled_with_noise(tensor) for tensor in model.outputs]
    session = libnpu.make("npu_session_create", None, model.handle, None)
    arguments = [session]
    for arrays in (inputs, outputs):
        arguments += [libnpu.bindings(arrays), c_size_t(len(arrays))]
    try:
        return medians(lambda: libnpu.call("npu_session_run", *arguments), lambda: infer(inputs))
    finally:
        libnpu.library.npu_session_destroy(session)


print(f"{'model':36}{'libnpu, us':>12}{'plug-in, us':>13}{'ratio':>7}")
for path in sorted(Path(os.environ["NPU_CORPUS"]).glob("*/model.*")):
    try:
        own, through = measure(path)
        print(f"{path.parent.name:36}{own:12.0f}{through:13.0f}{through / own:7.2f}", flush=True)
    except (RuntimeError, ValueError) as error:
        print(f"{path.parent.name:36}does not open: {str(error)[:40]}")
