"""Where to push an input: each entry in turn if there are few, or many at once if there are not.

Along a random direction d, the derivative must be `np.sum(gradient * d)`. One wrong entry anywhere
spoils that sum, so two runs of the function test a million entries.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..ir.types import Tensor
from .differences import Line, Status

Verdict = Literal["pass", "fail", "inconclusive"]

BAND = 2.0**13  # entries that differ in size by more than this are not pushed together
MOST_BANDS = 6


@dataclass(frozen=True)
class Push:
    """Moves the entries `at` of a flattened input by `step * weights`."""

    slot: int  # which input, among the tensors of all the arguments
    at: np.ndarray
    weights: np.ndarray
    scale: float  # how large those entries are


@dataclass(frozen=True)
class Probe:
    """One comparison. `index` is the entry that was pushed, or None for a random direction."""

    index: tuple[int, ...] | None
    autodiff: float
    numeric: float
    status: Status
    pushes: tuple[Push, ...] = field(repr=False, compare=False)
    line: Line = field(repr=False, compare=False)
    at_kink: bool = False  # even if it is wrong

    @property
    def error(self) -> float:
        """The difference, relative to the larger of the two."""
        larger = max(abs(self.autodiff), abs(self.numeric))
        return abs(self.autodiff - self.numeric) / larger if larger else abs(self.numeric)


@dataclass(frozen=True)
class Input:
    """One differentiated array or number, such as `params['w']`, and what was found about it."""

    name: str
    type: Tensor
    probes: tuple[Probe, ...]
    is_read: bool = True  # whether the function reads any of the argument that it is in
    problem: str = ""  # with a hand-written gradient, that leaves nothing to probe
    is_given: bool = True  # whether there is such a gradient

    @property
    def counts(self) -> Counter[Status]:
        return Counter(probe.status for probe in self.probes)

    @property
    def verdict(self) -> Verdict:
        if self.counts["wrong"] or self.problem:
            return "fail"
        return "pass" if self.counts["agrees"] and self.is_read else "inconclusive"


def plan(
    slot: int,
    x: np.ndarray,
    gradient: np.ndarray,
    count: int,
    rng: np.random.Generator,
    entries: np.ndarray | None = None,
) -> list[Push]:
    """About `count` pushes, which between them move these entries: by default all finite ones."""
    x, gradient = x.ravel(), gradient.ravel()
    entries = np.flatnonzero(np.isfinite(x)) if entries is None else entries
    if len(entries) <= max(count, 1):
        return [_entry(slot, x, at) for at in entries]
    # A NaN would spoil a whole direction, so such entries are looked at one by one.
    finite = np.isfinite(gradient[entries])
    sound, broken = entries[finite], entries[~finite]
    repeats = 1 if count < 8 else 2 if count < 32 else 4
    pushes = [_direction(slot, x, band, rng) for band in _bands(x, sound) for _ in range(repeats)]
    chosen = [*rng.permutation(broken)[: max(count // 2, 4)]]
    spare = min(count - len(pushes), 40, len(sound))
    if spare > 0:
        steepest = sound[np.argmax(abs(gradient[sound]).astype(np.float32))]
        chosen += [steepest, *rng.choice(sound, spare - 1, replace=False)]
    return pushes + [_entry(slot, x, at) for at in sorted(set(chosen))]


def _entry(slot: int, x: np.ndarray, at: int) -> Push:
    return Push(slot, np.array([at]), np.ones(1), abs(float(x[at])) or 1.0)


def _direction(slot: int, x: np.ndarray, at: np.ndarray, rng: np.random.Generator) -> Push:
    if len(at) == 1:
        return _entry(slot, x, at[0])
    sizes = abs(x[at])
    scale = float(sizes.max())
    weights = rng.uniform(0.5, 1.0, len(at)) * rng.choice([-1.0, 1.0], len(at))
    return Push(slot, at, weights * sizes / scale, scale) if scale else Push(slot, at, weights, 1.0)


def _bands(x: np.ndarray, at: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of entries of like size. Zeros go apart: that is also where most kinks are."""
    zero = x[at] == 0
    if zero.any():
        yield at[zero]
    at = at[~zero]
    for number in range(MOST_BANDS):
        if len(at):
            sizes = abs(x[at])
            inside = (sizes >= sizes.max() / BAND) | (number == MOST_BANDS - 1)
            yield at[inside]
            at = at[~inside]
