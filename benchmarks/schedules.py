"""Time the matrix product of lesson 12 after each of its exercises, beside its three plain loops.

    python -m benchmarks.schedules [SIZE]

The schedules take turns, and each figure is the best of all its calls.
"""

import math
import sys
import time
from collections.abc import Callable

import numpy as np

import compiler as C
from explorer.workshop.lessons import products

from .machine import describe

TURNS = 40


def seconds_for(call: Callable[..., object], *args: np.ndarray) -> float:
    """A call on one thread cannot need longer than the processor gave it, however busy that is."""
    used, start = time.process_time(), time.perf_counter()
    call(*args)
    return min(time.perf_counter() - start, time.process_time() - used or math.inf)


def main(size: int = products.N) -> None:
    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    module = C.capture(products.product, a, b)
    exercises = products.rows, products.vectors, products.tile, products.cores
    schedules = {"Three loops": [], **{x.title: x.solution for x in exercises}, "Automatic": [...]}
    calls = {name: C.build(module, steps=x) for name, x in schedules.items()}
    turns = [{name: seconds_for(call, a, b) for name, call in calls.items()} for _ in range(TURNS)]
    best = {name: min(times[name] for times in turns) for name in calls}
    print(describe())
    for name, seconds in best.items():
        print(f"{name:26} {1000 * seconds:8.2f} ms {best['Three loops'] / seconds:6.1f}×")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
