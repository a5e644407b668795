"""Rectangular parts of an array, which can be compared and joined when compiling.

x[:, :4] and x[:, 4:]        together are all of x, so reading both discards nothing
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ... import ops
from ...ir.op import value
from ...ir.polynomials import Size
from ...ir.sizes import at_most
from ...ir.types import Shape
from ...ir.value import Value


class Cut(NamedTuple):
    """The positions from `start` up to `stop` on one axis, which is counted from the end."""

    axis: int
    extent: Size
    start: Size
    stop: Size

    def contains(self, other: Cut) -> bool:
        stops_later = at_most(other.stop, self.stop) or at_most(self.extent, self.stop)
        return self.extent == other.extent and at_most(self.start, other.start) and stops_later

    def touches(self, other: Cut) -> bool:
        """Whether `other` starts inside it, or where it ends."""
        return at_most(self.start, other.start) and at_most(other.start, self.stop)


@dataclass(frozen=True)
class Box:
    """An axis that has no cut is whole."""

    cuts: tuple[Cut, ...]

    @property
    def shape(self) -> Shape:
        extents = {cut.axis: cut.extent for cut in self.cuts}
        return tuple(extents.get(axis, 1) for axis in range(min(extents), 0))

    def contains(self, other: Box) -> bool:
        theirs = {cut.axis: cut for cut in other.cuts}
        return all(cut.axis in theirs and cut.contains(theirs[cut.axis]) for cut in self.cuts)

    def joined(self, other: Box) -> Box | bool | None:
        """Their union, if that is a box too."""
        mine, theirs = set(self.cuts) - set(other.cuts), set(other.cuts) - set(self.cuts)
        if len(mine) != 1 or len(theirs) != 1:
            return None
        rest = [cut for cut in self.cuts if cut not in mine]
        for a, b in ((*mine, *theirs), (*theirs, *mine)):
            if a[:2] == b[:2] and a.touches(b) and at_most(a.stop, b.stop):
                return box([*rest, a._replace(stop=b.stop)])
        return None

    def as_array(self) -> Value:
        tests = []
        for axis, extent, start, stop in self.cuts:
            at = ops.iota(size=extent)
            at = at if axis == -1 else ops.reshape(at, shape=(extent, *[1] * (-1 - axis)))
            if stop - start == 1:
                tests.append(at == value(start))
            else:
                tests += [] if at_most(start, 0) else [at >= value(start)]
                tests += [] if at_most(extent, stop) else [at < value(stop)]
        return functools.reduce(operator.and_, tests)


def box(cuts: Iterable[Cut]) -> Box | bool:
    """True if it is the whole array, and False if it is empty."""
    real = [cut for cut in cuts if not (at_most(cut.start, 0) and at_most(cut.extent, cut.stop))]
    for _, extent, start, stop in real:
        if at_most(stop, start) or at_most(stop, 0) or at_most(extent, start):
            return False
    return Box(tuple(sorted(real, key=lambda cut: cut.axis))) if real else True
