"""Interval arithmetic, to prove that a value stays clear of a pole or of overflow.

    x * x + 1e-6        lies in Range(1e-6, inf), so its square root is never vertical

A range bounds every entry that is not NaN.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TINY = 1e-30  # a bound below this may underflow in float32


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @property
    def constant(self) -> float | None:
        return self.low if self.low == self.high else None

    @property
    def is_positive(self) -> bool:
        return self.low > TINY

    @property
    def is_nonzero(self) -> bool:
        return self.low > TINY or self.high < -TINY

    @property
    def is_bounded(self) -> bool:
        return -1 / TINY < self.low <= self.high < 1 / TINY


def hull(*ranges: Range) -> Range:
    return Range(min(r.low for r in ranges), max(r.high for r in ranges))


def signs(x: Range) -> Range:
    """Only the sign of `x`: what is still known of a sum of any number of such terms."""
    return Range(0.0 if x.low >= 0 else -math.inf, 0.0 if x.high <= 0 else math.inf)


def magnitude(x: Range) -> Range:
    return Range(max(x.low, -x.high, 0.0), max(-x.low, x.high))


def at_corners(function: Callable[..., float]) -> Callable[..., Range]:
    """The bounds of a function of one or two numbers that is monotonic in each."""

    def bounds(x: Range, y: Range | None = None) -> Range:
        with np.errstate(all="ignore"):
            corners = function(np.array(x)) if y is None else function(np.array(x)[:, None], y)
        found = np.ravel(corners).tolist()
        if y is not None:  # 0 * inf and inf - inf lie between the other corners
            found = [z for z in found if not math.isnan(z)]
        return Range(min(found), max(found)) if found and not np.isnan(found).any() else Range()

    return functools.lru_cache(maxsize=256)(bounds)
