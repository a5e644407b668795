"""The limits of a capture, so that no program can keep the compiler busy for ever.

    for row in rows:              After some trips it is plain that this would pass a limit, and
        for v in row: ...         it is refused then, not when it gets there.

docs/python.md states them.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import CompilerError, UnsupportedError
from ..ir.builder import current
from ..ir.trees import tree_leaves

MAX_VALUES = 100_000  # that one capture may define
MAX_STEPS = 200_000  # the calls and unrolled trips that it may run
MAX_UNROLLED = 2_000  # trips of one loop that emit code
MAX_NESTING = 64  # of tests and loops on data
MAX_DEPTH = 200  # of calls that are inlined
MAX_COPIES = 64  # of one `@function`, for different types and constants
MAX_INPUTS = 10_000  # arrays and numbers in one argument
MAX_READS = 30_000  # values from outside that are guarded one by one
FORECAST_AFTER = 0.05  # the share of a limit that a loop may use before its end is foreseen


class LimitError(UnsupportedError):
    """A limit was reached. No other way of compiling the same code is tried."""


def step() -> None:
    """Counts one call or one trip."""
    cache = current().cache
    cache[step] = cache.get(step, 0) + 1
    _check(*_used())


def steps() -> int:
    return current().cache.get(step, 0)


def _used() -> tuple[int, int]:
    return len(current().definitions), steps()


def _check(values: int, steps: int) -> None:
    if values > MAX_VALUES:
        raise LimitError(
            f"this function unrolls into more than {MAX_VALUES:,} operations",
            "Use whole-array operations, loops over a `range` that fill an array with "
            "`out[i] = ...`, or `@compiler.function` for a helper that is called many times.",
        )
    if steps > MAX_STEPS:
        raise LimitError(
            f"compiling this function runs more than {MAX_STEPS:,} calls and trips of Python",
            "Do that work outside and pass in the result, or use whole-array operations.",
        )


def check_argument(x: Any, name: str) -> None:
    inputs = (leaf for leaf in tree_leaves(x) if not isinstance(leaf, str))
    if any(True for _ in itertools.islice(inputs, MAX_INPUTS, None)):
        raise LimitError(
            f"`{name}` holds more than {MAX_INPUTS:,} separate items",
            f"Each would be an input of its own. Pass one array, as in `np.array({name})`.",
        )


def check_reads(count: int) -> None:
    if count > MAX_READS:
        raise LimitError(
            f"this function reads more than {MAX_READS:,} separate values from outside",
            "Each must be checked on every call. Keep them in one array, made beforehand.",
        )


class Budget:
    """Counts the trips of an unrolled loop, and ends it with an error when they are too many."""

    def __init__(self, length: int = 0, failure: Exception | None = None) -> None:
        self.length = length  # if it is known
        self.failure = failure  # why it is not one loop
        self.trips = self.emitting = 0
        self.first = self.latest = _used()
        self.cheapest = MAX_VALUES, MAX_STEPS

    def spend(self) -> None:
        self.emitting += self.forecast()
        if self.emitting <= MAX_UNROLLED:
            return
        reason = "it walks or builds a Python container"
        if isinstance(self.failure, CompilerError):
            line = f" (line {self.failure.stack[-1].line})" if self.failure.stack else ""
            reason = f"it cannot stay one loop: {self.failure.problem}{line}"
        raise LimitError(
            f"this loop has more than {MAX_UNROLLED:,} trips, the most that can be unrolled",
            f"It is unrolled because {reason}. Loop over a `range` or an array, and collect the "
            "results in an array made beforehand, with `out[i] = ...`.",
        )

    def forecast(self) -> bool:
        """Counts a trip, takes each one to come to cost as little as the cheapest so far, and
        says whether this one emitted code."""
        step()
        self.trips += 1
        (values, steps), self.latest = self.latest, _used()
        now, left = self.latest, max(self.length - self.trips, 0)
        self.cheapest = (
            min(self.cheapest[0], now[0] - values),
            min(self.cheapest[1], now[1] - steps),
        )
        share = max((now[0] - self.first[0]) / MAX_VALUES, (now[1] - self.first[1]) / MAX_STEPS)
        if share > FORECAST_AFTER and self.trips > 2:  # the first trip is often unlike the rest
            _check(now[0] + left * self.cheapest[0], now[1] + left * self.cheapest[1])
        return now[0] > values


def counted(items: Iterable[Any], length: int) -> Iterator[Any]:
    """Items for Python's own code to take, as `list(x)` does."""
    budget = Budget(length)
    for item in items:
        yield item
        budget.forecast()


def too_deep(problem: str) -> LimitError:
    calls = Counter(location.source.function for location in current().origin.stack)
    for name, count in calls.most_common(1):
        if count > 8:
            return LimitError(
                f"`{name}` calls itself, and its recursion does not end when compiling",
                f"Helpers are inlined, and here {problem}. If the depth depends on data, put "
                f"`@compiler.function` above `{name}`.",
            )
    return LimitError(problem, "Move some of them into a helper marked with `@compiler.function`.")
