"""What is wrong with a step, and on which line.

vanishing     the first layer's gradient is 1,000 times smaller than the last layer's
exploding     it is 1,000 times larger; or a weight's has grown 100-fold, and the loss has doubled
dead          half of a layer's units are 0 for each of 200 examples in a row
not finite    the first step whose loss or gradient holds a NaN or an infinity
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from compiler.errors import Location
from compiler.tooling.calls import is_finite, is_float
from compiler.tooling.training import ABSENT, Measured, Plan, Series

from ..views.adjoints.sizes import STRIKING

GROWTH = 100
EXAMPLES = 200
PAUSE = 100  # steps without a trouble, after which it is marked anew
MOST_MARKS = 3  # of one kind


@dataclass
class Mark:
    kind: str  # "vanishing", "exploding", "dead" or "not finite"
    step: int
    last: int  # the latest step at which it was still so
    name: str
    location: Location | None
    text: str

    @property
    def line(self) -> int | None:
        return self.location.line if self.location else None

    @property
    def code(self) -> str:
        return "".join(self.location.lines[:1]).strip() if self.location else ""

    def __repr__(self) -> str:
        return f"Step {self.step}: {self.text}" + f" ({self.location})" * bool(self.location)


class _Finding(NamedTuple):
    kind: str
    name: str
    location: Location | None
    text: str


class Marks:
    def __init__(self) -> None:
        self.found: list[Mark] = []
        self.steps: set[int] = set()
        self.dead: dict[str, float] = {}  # the fraction of each mortal series' units
        self._latest: dict[str, Mark] = {}
        self._first: dict[str, float] = {}  # the first size of each weight's gradient, if not 0
        self._first_loss: float | None = None
        self._before: tuple[Plan | None, list[float]] = None, []  # the sizes of the last step
        self._alive: dict[tuple, tuple[np.ndarray, int]] = {}  # so far, and over how many examples
        self._dying: _Finding | None = None

    def judge(
        self, step: int, loss: float, gradients: Any, found: Measured, plan: Plan, args: Any
    ) -> None:
        sizes = found.sizes.tolist()
        total = loss + sum(sizes[1 : 2 * len(plan.weights) : 2])  # It may overflow by itself.
        if math.isfinite(total) or is_finite([loss, gradients]):
            findings = [
                _across_layers(plan, sizes) or self._over_steps(plan, sizes, loss),
                self._dead_units(plan, found),
            ]
        elif "not finite" in self._latest:
            self._latest["not finite"].last, findings = step, []
        else:
            before = self._before[1] if self._before[0] is plan else [0.0] * len(sizes)
            findings = [_not_finite(plan, sizes, before, loss, args)]
        self._before = plan, sizes
        for finding in filter(None, findings):
            self._note(step, finding)

    def _note(self, step: int, finding: _Finding) -> None:
        mark = self._latest.get(finding.kind)
        if mark is None or (
            step > mark.last + PAUSE and sum(x.kind == mark.kind for x in self.found) < MOST_MARKS
        ):
            mark = self._latest[finding.kind] = Mark(finding.kind, step, step, *finding[1:])
            self.found.append(mark)
            self.steps.add(step)
        mark.last = step

    def _over_steps(self, plan: Plan, sizes: list[float], loss: float) -> _Finding | None:
        """A gradient may well grow as learning starts, but then the loss falls."""
        if self._first_loss is None:
            self._first_loss = loss
        if len(self._first) < len(plan.weights):
            weights = zip(plan.weights, sizes[1::2])
            self._first = {x.key: size for x, size in weights if size > 0} | self._first
        if loss - self._first_loss <= abs(self._first_loss):
            return None
        pairs = zip(plan.weights, sizes[1::2])
        growths = {x: size / self._first[x.key] for x, size in pairs if x.key in self._first}
        worst = max(growths, key=growths.__getitem__, default=None)
        if worst is None or growths[worst] < GROWTH:
            return None
        text = (
            f"The gradient explodes: that of `{worst.key}` is {_times(growths[worst])} what it was "
            "at the start, and the loss is rising. Try a smaller learning rate."
        )
        return _Finding("exploding", worst.key, worst.made_at, text)

    def _dead_units(self, plan: Plan, found: Measured) -> _Finding | None:
        if not plan.mortal:
            return None
        alive, seen = self._alive.pop(plan.mortal, (False, 0))
        alive, seen = alive | found.alive, seen + int(found.examples)
        if seen < EXAMPLES:
            self._alive[plan.mortal] = alive, seen
            return self._dying
        self._dying, start = None, 0
        for position, units in plan.mortal:
            series, dead = plan.series[position], units - np.count_nonzero(alive[start:][:units])
            self.dead[series.key], start = dead / units, start + units
            if 2 * dead >= units and not self._dying:
                text = (
                    f"{dead} of the {units} units of `{series.key}` are dead: "
                    f"they were 0 for each of the last {seen:,} examples."
                )
                self._dying = _Finding("dead", series.key, series.made_at, text)
        return self._dying


def _times(factor: float) -> str:
    if math.isinf(factor):
        return "infinitely many times"
    if factor < 1e6:
        return f"{float(f'{factor:.1g}'):,.0f} times"
    power = str(round(math.log10(factor))).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"10{power} times"


def _across_layers(plan: Plan, sizes: list[float]) -> _Finding | None:
    course = plan.layers
    if ABSENT in sizes:
        course = [k for k in course if sizes[2 * k + 1] != ABSENT]
    if len(course) < 2:
        return None
    first, last = plan.series[course[0]], plan.series[course[-1]]
    start, end = sizes[2 * course[0] + 1], sizes[2 * course[-1] + 1]
    if not 0 < end < math.inf or not (start * STRIKING <= end or start >= end * STRIKING):
        return None
    if not start:
        first = plan.series[[k for k in course if not sizes[2 * k + 1]][-1]]
        text = f"The gradient vanishes: at `{first.key}` it is 0, though at `{last.key}` it is not."
        return _Finding("vanishing", first.key, first.made_at, text)
    kind, verb, change = (
        ("vanishing", "vanishes", f"{_times(end / start)} smaller")
        if start < end
        else ("exploding", "explodes", f"{_times(start / end)} larger")
    )
    text = f"The gradient {verb}: at `{first.key}` it is about {change} than at `{last.key}`."
    return _Finding(kind, first.key, first.made_at, text)


def _word(size: float) -> str:
    return "a NaN" if math.isnan(size) else "an infinity"


def _spoilt(
    series: Sequence[Series], sizes: Sequence[float], before: Sequence[float]
) -> Iterator[tuple[Series, float]]:
    """A mask of -inf, or a NaN that is discarded, was there before and did no harm."""
    found = [
        (x, now, then) for x, now, then in zip(series, sizes, before) if not math.isfinite(now)
    ]
    return ((x, now) for x, now, then in found if str(now) != str(then) and x.row is None)


def _not_finite(
    plan: Plan, sizes: list[float], before: list[float], loss: float, args: Any
) -> _Finding:
    def finding(name: str, location: Location | None, text: str) -> _Finding:
        return _Finding("not finite", name, location, text)

    values = list(_spoilt(plan.series, sizes[::2], before[::2]))
    if not any(before):  # With nothing to compare, an infinity may be a mask.
        values.sort(key=lambda pair: not (pair[0].is_weight or math.isnan(pair[1])))
    for x, size in values if not math.isfinite(loss) else ():
        if x.is_weight:
            return finding(x.key, x.made_at, f"`{x.key}` already holds {_word(size)}.")
        data = [name for name, leaf in args() if is_float(leaf) and np.isnan(leaf).any()]
        cause = f" The argument `{data[0]}` holds a NaN." if data else ""
        return finding(x.key, x.made_at, f"`{x.key}` is the first to hold {_word(size)}.{cause}")
    if not math.isfinite(loss):
        word = "NaN" if math.isnan(loss) else "infinite"
        return finding("loss", plan.returns_at, f"The loss is {word}.")
    adjoints = list(_spoilt(plan.series, sizes[1::2], before[1::2]))
    x, size = adjoints[-1] if adjoints else (plan.series[0], math.nan)
    text = f"The loss is finite, but going back, the gradient of `{x.key}` gets {_word(size)}."
    return finding(x.key, x.read_at, text)
