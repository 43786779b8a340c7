# SPDX-License-Identifier: MIT
"""Times rivals in turn, so that a slow moment of the machine falls on all of them."""

import statistics
import time
from collections.abc import Callable

TURN_SECONDS = 0.02


def _time(action: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        action()
    return (time.perf_counter() - start) / calls


def interleave(
    actions: dict[str, Callable[[], object]], rounds: int, pause: float = 0
) -> dict[str, float]:
    """Each action's median, over the rounds, of its mean microseconds in a turn.

    A turn starts with a call that is not timed, to warm the caches. `pause` lets the threads of
    the action before stop spinning.
    """
    calls = {}
    for name, action in actions.items():
        action()
        first_guess = int(TURN_SECONDS / 10 / _time(action, 1)) + 1
        calls[name] = int(TURN_SECONDS / _time(action, first_guess)) + 1
    turns: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            time.sleep(pause)
            action()
            turns[name].append(_time(action, calls[name]))
    return {name: statistics.median(times) * 1e6 for name, times in turns.items()}
