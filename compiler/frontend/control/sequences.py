"""Sequences that a loop can walk without being unrolled: a count, and the item at each position.

enumerate(zip(x, range(1, n)))        min(len(x), n - 1) items:  i → (i, (x[i], 1 + i))
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import ArgumentError, UnsupportedError
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.sizes import floordiv, maximum, minimum, mod, product

from ..arrays import operations, tables
from ..arrays.arrays import Array, Staged, wrap
from ..state import limits
from ..state.known import need
from ..state.state import capture_state


class Indexable:
    """`item(0), ..., item(count - 1)`. A negative count means none."""

    def __init__(self, count: Size, item: Callable[[Size], Any]) -> None:
        self.count, self.item = count, item

    def after(self, skipped: Size) -> Indexable:
        return Indexable(self.count - skipped, lambda i: self.item(i + skipped))

    def walk(self) -> Indexable:
        """The items as they are now."""
        return self

    @property
    def length(self) -> Size:
        return maximum(self.count, 0)

    def __len__(self) -> int:
        try:
            return need(wrap(self.length), "a length")
        except UnsupportedError:
            raise UnsupportedError(
                f"cannot list the items: their number, `{self.length}`, is known only at run time",
                "Walk them with a `for` statement, and fill an array with `out[i] = ...`.",
            ) from None

    def __iter__(self) -> Iterator[Any]:
        return limits.counted(map(self.item, range(len(self))), len(self))


class Range(Indexable):
    """A `range` whose bounds are known only at run time."""

    def __init__(self, *bounds: Any) -> None:
        for bound in bounds:
            if isinstance(bound, Staged) and (bound.dtype.kind == "f" or bound.ndim):
                raise ArgumentError(
                    f"`range` needs integers, and {bound.describe()} is a {value(bound).type}",
                    "For its positions, write `range(len(x))`."
                    if bound.ndim
                    else "Divide with `//`, or convert with `int(...)`.",
                )
        range(*[1 if isinstance(bound, Staged) else bound for bound in bounds])  # Python's checks
        sizes = [ops.as_size(value(bound)) for bound in bounds]
        start, stop, step = (0, *sizes, 1) if len(sizes) == 1 else (*sizes, 1)[:3]
        self.start, self.stop, self.step = map(wrap, (start, stop, step))
        if isinstance(step, int):
            count = floordiv(
                (stop - start if step > 0 else start - stop) + abs(step) - 1, abs(step)
            )
        else:
            ops.require(value(step) != 0, "the step of `range` is zero", error="value")
            count = ops.as_size(-(value(start - stop) // value(step)))
        super().__init__(count, lambda i: wrap(start + i * step))

    def __getitem__(self, key: Any) -> Any:
        return ranges_as_arrays(self)[key].tolist()


def ranges_as_arrays(x: Any) -> Any:
    """An index or an argument as NumPy reads it: `x[range(n), y]` is `x[np.arange(n), y]`."""
    if type(x) is tuple and any(isinstance(part, Range) for part in x):
        return tuple(map(ranges_as_arrays, x))
    return operations.apply(np.arange, (x.start, x.stop, x.step)) if isinstance(x, Range) else x


class Cursor:
    """An iterator over a Walk, as `zip`, `enumerate` and `reversed` give."""

    def __init__(self, walk: Indexable) -> None:
        self._walk: Indexable | None = walk
        self._position = 0
        capture_state().register(self)

    def __iter__(self) -> Cursor:
        return self

    def __next__(self) -> Any:
        if self._position >= len(self._check()):
            raise StopIteration
        limits.step()
        self._position += 1
        return self._check().item(self._position - 1)

    def _check(self) -> Indexable:
        if self._walk is None:
            problem = "this iterator was already used by a loop"
            raise UnsupportedError(problem, "Call `zip` or `enumerate` again.")
        return self._walk

    def rest(self) -> Indexable:
        return self._check().after(self._position) if self._position else self._check()

    def take(self) -> Indexable:
        capture_state().check_resizable(self, "an iterator")
        rest, self._walk = self.rest(), None
        return rest


def is_walkable(x: Any) -> bool:
    if isinstance(x, tables.Labelled):
        return tables.ndim(x) == 1
    return isinstance(x, (Indexable, Cursor, range)) or (isinstance(x, Array) and x.ndim > 0)


def as_walk(x: Any) -> Indexable:
    """Takes over an iterator, which cannot be used again."""
    if isinstance(x, range):
        count = -((x.start - x.stop) // x.step)
        return Indexable(count, lambda i: wrap(x.start + i * x.step))
    if isinstance(x, tables.Labelled):  # a Series gives Python's numbers
        entries = as_walk(tables.values_of(x))
        return Indexable(entries.count, lambda i: entries.item(i).item())
    if isinstance(x, Array):
        origin = current().origin

        def row(i: Size) -> Any:
            with current().at(origin):
                return x[wrap(i)]

        return Indexable(x.sizes[0], row)
    return x.take() if isinstance(x, Cursor) else x.walk()


def count_of(x: Any) -> Size:
    return (x.rest() if isinstance(x, Cursor) else as_walk(x)).count


def make_range(*bounds: Any) -> Any:
    return Range(*bounds) if any(isinstance(b, Staged) for b in bounds) else range(*bounds)


def zipped(sequences: tuple[Any, ...], strict: bool) -> Cursor:
    walks = [as_walk(sequence) for sequence in sequences]
    for walk in walks[1:] if strict else ():
        lengths = value(walks[0].length), value(walk.length)
        ops.require(lengths[0] == lengths[1], "`zip` got {} items and {} items", *lengths)
    count = minimum(*(walk.count for walk in walks))
    return Cursor(Indexable(count, lambda i: tuple([walk.item(i) for walk in walks])))


def enumerated(sequence: Any, start: Any) -> Cursor:
    walk, first = as_walk(sequence), ops.as_size(value(start))
    return Cursor(Indexable(walk.count, lambda i: (wrap(first + i), walk.item(i))))


def backwards(sequence: Any) -> Cursor:
    walk = as_walk(sequence)
    return Cursor(Indexable(walk.count, lambda i: walk.item(walk.count - 1 - i)))


def grid(sequences: Sequence[Any]) -> Cursor:
    """Every combination of one item from each, the last changing fastest."""
    walks = [as_walk(sequence) for sequence in sequences]

    def item(i: Size) -> tuple[Any, ...]:
        positions = []
        for walk in reversed(walks[1:]):
            positions.append(mod(i, walk.length))
            i = floordiv(i, walk.length)
        return tuple([walk.item(k) for walk, k in zip(walks, [i, *reversed(positions)])])

    return Cursor(Indexable(product(walk.length for walk in walks), item))
