"""The limits of a capture, so that no program can keep the compiler busy for ever.

    for row in rows:         After some iterations it is plain that this would pass a limit, and
        for v in row: ...    it is refused then, not when it gets there.

docs/python.md states them.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import numpy as np

from compiler.errors import CompilerError, UnsupportedError
from compiler.ir.builder import current
from compiler.ir.pytrees.trees import split

MAX_VALUES = 100_000  # that one capture may define
MAX_STEPS = 200_000  # the calls and unrolled iterations that it may run
MAX_UNROLLED = 2_000  # iterations of one loop that emit code
MAX_NESTING = 64  # of tests and loops on data
MAX_DEPTH = 200  # of calls that are inlined
MAX_COPIES = 64  # of one `@function`, for different types and constants
MAX_INPUTS = 10_000  # arrays and numbers in one argument
MAX_ITEMS = 200_000  # of any kind, at all depths of one argument or result
MAX_TREE_DEPTH = 100
MAX_READS = 30_000  # values from outside that are guarded one by one
MAX_SUSPECTS = 8  # numbers that are tried one by one, to see which may stay inputs
FORECAST_AFTER = 0.05  # the fraction of a limit that a loop may use before its end is foreseen
GROWTH_LEVELS, MIN_GROWTH = 5, 1.4  # what shows a recursion's cost to be exponential


class LimitError(UnsupportedError):
    """A limit was reached. No other way of compiling the same code is tried."""


def step() -> None:
    """Counts one call or one iteration."""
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
            f"compiling this function runs more than {MAX_STEPS:,} calls and iterations of Python",
            "Do that work outside and pass in the result, or use whole-array operations.",
        )


def check_tree(tree: Any, what: str, max_inputs: float, max_items: float = MAX_ITEMS) -> None:
    """Refuses a tree that has too many arrays and numbers, or that no walk could finish."""
    pending: list[tuple[Any, tuple[int, ...]]] = [(tree, ())]
    items = inputs = 0
    while pending:
        x, above = pending.pop()
        if (parts := split(x)) is None:
            inputs += not isinstance(x, str)
        elif id(x) in above:
            advice = "A compiled function takes and gives trees of arrays, and this one has no end."
            raise LimitError(f"there is a {type(x).__name__} in {what} that holds itself", advice)
        elif len(above) >= MAX_TREE_DEPTH:
            raise LimitError(f"{what} is nested more than {MAX_TREE_DEPTH} deep", "Flatten it.")
        elif (items := items + len(parts[1])) > max_items:
            inputs += sum(isinstance(y, (int, float, np.generic)) for y in parts[1][:MAX_ITEMS])
        elif {int, float}.issuperset(map(type, parts[1])):
            inputs += len(parts[1])
        else:
            pending += zip(parts[1], itertools.repeat((*above, id(x))))
        if inputs > max_inputs or items > max_items:
            raise too_many_items(what, max_inputs if inputs > max_inputs else max_items)


def too_many_items(what: str, limit: float) -> LimitError:
    advice = "Each would be handled on its own. Make one array of them, with `np.array`."
    return LimitError(f"{what} holds more than {limit:,} separate items", advice)


def check_reads(count: int) -> None:
    if count > MAX_READS:
        raise LimitError(
            f"this function reads more than {MAX_READS:,} separate values from outside",
            "Each must be checked on every call. Keep them in one array, made beforehand.",
        )


class Budget:
    """Counts an unrolled loop's iterations, and raises once it is sure that they are too many."""

    def __init__(self, length: int = 0, failure: Exception | None = None) -> None:
        self.length = length  # if it is known
        self.failure = failure  # why it is not one loop
        self.iterations = self.emitting = 0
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
            f"this loop has more than {MAX_UNROLLED:,} iterations, the most that can be unrolled",
            f"It is unrolled because {reason}. Loop over a `range` or an array, and collect the "
            "results in an array made beforehand, with `out[i] = ...`.",
        )

    def forecast(self) -> bool:
        """Counts an iteration, takes each one to come to cost as little as the cheapest so far, and
        says whether this one emitted code."""
        step()
        self.iterations += 1
        (values, steps), self.latest = self.latest, _used()
        now, left = self.latest, max(self.length - self.iterations, 0)
        self.cheapest = (
            min(self.cheapest[0], now[0] - values),
            min(self.cheapest[1], now[1] - steps),
        )
        fraction = max((now[0] - self.first[0]) / MAX_VALUES, (now[1] - self.first[1]) / MAX_STEPS)
        if (
            fraction > FORECAST_AFTER and self.iterations > 2
        ):  # the first iteration is often unlike the rest
            _check(now[0] + left * self.cheapest[0], now[1] + left * self.cheapest[1])
        return now[0] > values


class Recursion:
    """Foresees the cost of a recursion that branches, from the calls that have returned.

    In `f(n - 1) + f(n - 2)` the first finished call at each depth costs a steady multiple of the
    one beneath it. The calls that are still open above them will carry that growth on.
    """

    def __init__(self) -> None:
        self.starts: list[tuple[int, int]] = []  # of the calls that are open
        self.costs: list[tuple[int, int]] = []  # of a finished call, and of its callers since
        self.depth = 0  # of the latest of those

    def enter(self) -> None:
        self.starts.append(_used())
        if len(self.starts) == 1:
            self.depth = 0

    def leave(self) -> None:
        start, depth = self.starts.pop(), len(self.starts)
        if self.depth and depth >= self.depth:
            return
        cost = _used()[0] - start[0], _used()[1] - start[1]
        self.costs = [*self.costs[-GROWTH_LEVELS:], cost] if self.depth else [cost]
        self.depth = depth

    def forecast(self) -> None:
        if len(self.starts) != self.depth or len(self.costs) <= GROWTH_LEVELS:
            return
        ends = [0, 0]
        for k, limit in enumerate((MAX_VALUES, MAX_STEPS)):
            costs = [cost[k] for cost in self.costs]
            growth = min(b / a if a else 0 for a, b in itertools.pairwise(costs))
            if growth >= MIN_GROWTH and costs[-1] > limit // 100:
                ends[k] = int(costs[-1] * growth ** min(self.depth, 50))
        _check(*ends)


@contextmanager
def calling(code: CodeType) -> Iterator[None]:
    """Counts one call of a user's function."""
    recursion = current().cache.setdefault((Recursion, id(code)), Recursion())
    step()
    recursion.enter()
    try:
        yield
    finally:
        recursion.leave()
    recursion.forecast()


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
