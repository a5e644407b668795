"""The key of an indexing op: a subscript with every axis spelled out and every slice resolved.

    x[i, 1:, None]   on f64[4, "n"]   →   (TAKE, Span(1, max(n - 1, 0), 1), None), with operand i

`TAKE` consumes the op's next operand, an integer or an array of them. A `Span` is always in range.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import DTypeError, ShapeError
from ..ir.polynomials import Opaque, Poly, Size
from ..ir.sizes import at_most, floordiv, is_short, maximum, minimum
from ..ir.types import Shape, Tensor
from .checks import broadcast_shapes


class Take(enum.Enum):
    TAKE = "TAKE"


TAKE = Take.TAKE


class Span(NamedTuple):
    """The positions `start + step * k` for k below `size`."""

    start: Size
    size: Size
    step: Size

    def as_slice(self) -> slice:
        stop: Any = self.start + self.step * self.size
        return slice(self.start, stop if stop >= 0 else None, self.step) if self.size else slice(0)


Key = tuple[Take | Span | None, ...]


def whole(extent: Size) -> Span:
    return Span(0, extent, 1)


def resolve_slice(start: Size | None, stop: Size | None, step: Size, n: Size) -> Span:
    """What Python's `slice.indices(n)` does, on sizes. A step that is symbolic is positive."""

    def wrapped(
        at: Size, clamp_up: Callable[[Size], Size], clamp_down: Callable[[Size], Size]
    ) -> Size:
        if at_most(0, at):
            return clamp_down(at)
        if at_most(at, -1):
            return clamp_up(at + n)
        is_negative = minimum(maximum(-at, 0), 1)
        return clamp_down(clamp_up(at + n * is_negative))

    def keep(at: Size) -> Size:
        return at  # this end needs no clamp: past it, the size comes out as 0

    if isinstance(step, Poly) or step > 0:
        first = 0 if start is None else wrapped(start, lambda at: maximum(at, 0), keep)
        end = n if stop is None else wrapped(stop, keep, lambda at: minimum(at, n))
        distance, stride = end - first, step
    else:
        first = n - 1 if start is None else wrapped(start, keep, lambda at: minimum(at, n - 1))
        end = -1 if stop is None else wrapped(stop, lambda at: maximum(at, -1), keep)
        distance, stride = first - end, -step
    size = floordiv((n if distance == n else maximum(distance, 0)) + stride - 1, stride)
    return Span(0, 0, 1) if size == 0 else Span(first, size, step)


def show_span(show: Any, span: Span, n: Size) -> str:
    """The shortest slice that reads back as this span, or else a call that spells it out."""
    start, size, step = span
    if span == whole(n):
        return ":"
    is_worth_a_search = step != 0 and all(map(is_short, (start, size, n)))
    sizes = [size]
    if isinstance(size, Poly) and isinstance(size.factor, Opaque):
        sizes = [*size.factor.args, size]
    starts = [None, start, start - n]
    stops = [None, *(start + step * s - shift for s in sizes for shift in (0, n))]
    left = n - start - size
    if show.counts_from_the_end and step == 1 and left in (1, 2) and at_most(4 * left, n):
        stops = [-left]
    texts = [
        ":".join("" if part is None else show(part) for part in (a, b, step)[: 2 + (step != 1)])
        for a in starts
        for b in stops
        if is_worth_a_search and resolve_slice(a, b, step, n) == span
    ]
    spelled = (show(part) for part in span)
    return min(texts, key=len) if texts else f"{show.helper('span')}({', '.join(spelled)})"


def show_key(show: Any, key: Key, shape: Shape, indices: Sequence[str]) -> str:
    operands, extents = iter(indices), iter(shape)
    parts = []
    for entry in key:
        extent = None if entry is None else next(extents)
        if isinstance(entry, Span):
            parts.append(show_span(show, entry, extent))  # type: ignore[arg-type]
        else:
            parts.append("None" if entry is None else next(operands))
    while len(parts) > 1 and parts[-1] == ":":
        parts.pop()
    return ", ".join(parts) or "()"


def plain_key(key: Key, indices: Sequence[Any]) -> tuple:
    """The subscript for NumPy, once the key's sizes are numbers."""
    operands = iter(indices)
    return tuple(next(operands) if entry is TAKE else entry and entry.as_slice() for entry in key)


class KeyLayout(NamedTuple):
    """The shape that a key selects. The index arrays' own axes start at `place`."""

    shape: Shape
    place: int
    rank: int


def layout(x: Tensor, indices: Sequence[Tensor], key: Key) -> KeyLayout:
    if sum(entry is not None for entry in key) != x.ndim or key.count(TAKE) != len(indices):
        raise ShapeError(f"the subscript does not have one entry for each axis of {x}")
    if any(type_.dtype.kind not in "iu" for type_ in indices):
        raise DTypeError(f"an index must be an integer, not {indices}")
    shared = broadcast_shapes(*[type_.shape for type_ in indices])
    taken = [position for position, entry in enumerate(key) if entry is TAKE]
    # NumPy's rule: index arrays that stand together keep their place, and others go first.
    place = taken[0] if taken and taken[-1] - taken[0] == len(taken) - 1 else 0
    rest = [1 if entry is None else entry.size for entry in key if not isinstance(entry, Take)]
    return KeyLayout((*rest[:place], *shared, *rest[place:]), place, len(shared))


def taken_axes(key: Key) -> Iterator[int]:
    """The axis of the array that each index operand applies to."""
    entries = [entry for entry in key if entry is not None]
    return (axis for axis, entry in enumerate(entries) if entry is TAKE)
