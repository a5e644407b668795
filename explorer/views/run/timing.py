"""Timing some calls against each other, on a machine that may be busy with other things.

Other work only ever adds time, so the best time of each is the one to trust. The calls take turns,
so that a busy spell falls on all of them, and the race is run twice: if the two heats disagree,
the view gives a range and no single figure.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

TURNS = 4  # for each call, in each heat
TURN_SECONDS = 0.01
HEAT_SECONDS = 1  # Slow calls get fewer turns.
CPU_TICK = 0.016  # Some systems count processor time no more finely.
AGREEMENT = 1.25  # Ratios that differ by less are one figure.

Times = dict[str, float]


def heat(calls: Mapping[str, Callable[[], Any]], check: Callable[[], None]) -> Times:
    """The best time of each call. `check` raises to end it early."""
    best = dict.fromkeys(calls, float("inf"))
    end = time.perf_counter() + HEAT_SECONDS
    for _ in range(TURNS):
        for name, call in calls.items():
            check()
            best[name] = min(best[name], _turn(call))
        if time.perf_counter() > end:
            break
    return best


def _turn(call: Callable[[], Any]) -> float:
    times: list[float] = []
    used, now = time.process_time(), time.perf_counter()
    end = now + TURN_SECONDS
    while now < end:
        start = time.perf_counter()
        call()
        now = time.perf_counter()
        times.append(now - start)
    # A long call never runs undisturbed, but it cannot need more time than the processor gave it.
    return min(*times, time.process_time() - used + CPU_TICK)


def comparison(heats: list[Times], ours: str = "native", rival: str = "numpy") -> dict[str, Any]:
    """The best times, and the least and the most by which our call beat its rival."""
    best = {name: min(times[name] for times in heats) for name in heats[0]}
    if rival not in best:
        return {"times": best}
    ratio = best[rival] / best[ours]
    ratios = [ratio, *(times[rival] / times[ours] for times in heats)]
    is_steady = max(ratios) < AGREEMENT * min(ratios)
    return {"times": best, "speedup": [ratio] if is_steady else [min(ratios), max(ratios)]}
