# SPDX-License-Identifier: MIT
"""The CPU time of a device that has nothing to do."""

import time

import npu
from models import Model

SECONDS = 2


def idle_microseconds(model: Model, threads: int) -> float:
    """What the process's other threads use in each second after a job has ended."""
    session = npu.load(model.path, "embedded", threads=threads)
    session.submit(*model.arrays("input")[0]).result()
    start = time.process_time() - time.thread_time()
    time.sleep(SECONDS)
    return (time.process_time() - time.thread_time() - start) / SECONDS * 1e6
