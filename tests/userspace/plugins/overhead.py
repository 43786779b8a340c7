# SPDX-License-Identifier: MIT
"""Times each model of $NPU_CORPUS through libnpu and through its framework, run by run in turn.

The framework's time is that of `invoke()` or `run()`. The last column adds what a script does
around it, which for LiteRT is to copy the inputs in and the outputs out.
"""

import functools
import os
import sys
import time
from ctypes import c_size_t
from pathlib import Path

import application
import onnxruntime
from ai_edge_litert import interpreter as litert

sys.path.insert(0, str(Path(__file__).parents[2]))
from support import libnpu

ROUNDS = 60


def best_times(actions):
    """In microseconds. Each follows a run of its own, as another's would leave the caches cold."""
    best = [float("inf")] * len(actions)
    for _ in range(ROUNDS):
        for index, action in enumerate(actions):
            action()
            start = time.perf_counter_ns()
            action()
            best[index] = min(best[index], (time.perf_counter_ns() - start) / 1000)
    return best


def framework_actions(path, inputs):
    if path.suffix == ".tflite":
        delegates = [litert.load_delegate(application.DELEGATE, {"log": "fallbacks"})]
        interpreter = litert.Interpreter(str(path), experimental_delegates=delegates)
        interpreter.allocate_tensors()
        application.invoke(interpreter, inputs)
        return interpreter.invoke, lambda: application.invoke(interpreter, inputs)
    session = onnxruntime.InferenceSession(path, providers=[application.PROVIDER])
    feeds = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feeds), lambda: application.run(session, inputs)


def measure(path):
    inputs = application.inputs_in(path.parent)
    actions = framework_actions(path, inputs)
    model = libnpu.Model(path.read_bytes())
    outputs = [libnpu.filled_with_noise(tensor) for tensor in model.outputs]
    session = libnpu.make("npu_session_create", None, model.handle, None)
    run = functools.partial(libnpu.call, "npu_session_run", session)
    for arrays in (inputs, outputs):
        run = functools.partial(run, libnpu.bindings(arrays), c_size_t(len(arrays)))
    try:
        return best_times([run, *actions])
    finally:
        libnpu.library.npu_session_destroy(session)


print(f"{'model':36}{'libnpu, us':>11}{'framework':>11}{'ratio':>7}{'script':>8}")
for path in sorted(Path(os.environ["NPU_CORPUS"]).glob("*/model.*")):
    try:
        own, call, script = measure(path)
        print(f"{path.parent.name:36}{own:11.0f}{call:11.0f}{call / own:7.2f}{script / own:8.2f}")
    except (RuntimeError, ValueError) as error:
        print(f"{path.parent.name:36}LiteRT refuses it: {str(error)[:40]}")
