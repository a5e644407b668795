"""Masks through subscripts.

    part_of(mask, place)        the mask of x[key], from that of x
    put_at(mask, place)         the mask of x, from that of x[key]
    cleared(mask, place)        the mask of x, without x[key]

A plain slice moves boxes, when compiling. Any other subscript is applied to the mask as an array,
and in a loop that write happens in place, as the write to the adjoint does.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ... import ops
from ...ir.cached import cached
from ...ir.nodes import Atom, Var, size_of_atom
from ...ir.op import value
from ...ir.polynomials import Size
from ...ir.sizes import at_most
from ...ir.types import INT, Shape, Tensor
from ...ir.value import Value
from ...kernels.build import load_broadcast
from ...ops.keys import TAKE, Key, Span, layout, taken_axes, whole
from ...ops.shapes import expand
from .boxes import Box, Cut, box
from .formulas import ALL, NONE, Condition, Mask, where


@dataclass(frozen=True, eq=False)
class Place:
    """`x[key]`, for an `x` of this shape."""

    shape: Shape
    key: Key
    indices: Sequence[Value] = ()
    aranges: Collection[Atom] = ()  # the operands that are known to be `np.arange(n)`

    @cached
    def selected(self) -> Shape:
        return layout(Tensor(self.shape, bool), [i.type for i in self.indices], self.key).shape

    @cached
    def cuts(self) -> dict[Cut, int | None] | None:
        """If it is a box: its cut of each axis, and the axis of `x[key]` which that becomes."""
        found: dict[Cut, int | None] = {}
        indices, kept = iter(self.indices), -len(self.selected)
        for entry in self.key:
            if entry is not None:
                axis = len(found) - len(self.shape)
                span = _as_span(next(indices), self.shape[axis]) if entry is TAKE else entry
                if span is None or span.step != 1:
                    return None
                cut = Cut(axis, self.shape[axis], span.start, span.start + span.size)
                found[cut] = None if entry is TAKE else kept
            kept += entry is not TAKE
        return found

    @cached
    def free_axes(self) -> frozenset[int]:
        """The axes on which it chooses. On the others it takes every position once."""
        indices = dict(zip(taken_axes(self.key), self.indices))
        # Of two index arrays, one may count the rows in which the other chooses.
        rows = [k for k, i in indices.items() if i.atom in self.aranges and len(indices) == 2][:1]

        def takes_all(axis: int, entry: object) -> bool:
            n = self.shape[axis]
            if entry is TAKE:
                return axis in rows and indices[axis].shape == (n,)
            return entry in (whole(n), Span(n - 1, n, -1))

        entries = enumerate(entry for entry in self.key if entry is not None)
        return frozenset(k - len(self.shape) for k, entry in entries if not takes_all(k, entry))

    @property
    def is_one_of_each_row(self) -> bool:
        """As `z[np.arange(n), labels]` is, which chooses as `np.max` does and leaves no row out."""
        return len(self.free_axes) == 1 and len(self.indices) == 2 and self.cuts is None


def _as_span(index: Value, extent: Size) -> Span | None:
    if index.type != INT:
        return None
    at = size_of_atom(index.atom)
    return (
        Span(at, 1, 1) if at_most(0, at) else Span(at + extent, 1, 1) if at_most(at, -1) else None
    )


def _is_boxes(mask: Mask) -> bool:
    """Whether it is made of scalars, and of boxes that no broadcast may have stretched."""
    return all(
        all(cut.extent != 1 for cut in c.on.cuts) if isinstance(c.on, Box) else not c.shape
        for c in mask.conditions
    )


def _whole_array(mask: Mask, shape: Shape) -> Var | None:
    match mask.terms:
        case ((Condition(on=Var() as on, holds=True),),) if on.type.shape == shape:
            return on
    return None


def part_of(mask: Mask, place: Place) -> Mask:
    def moved(condition: Condition) -> Mask:
        if not isinstance(condition.on, Box):
            return Mask(((condition,),))
        assert place.cuts is not None
        taken = {cut.axis: (cut, axis) for cut, axis in place.cuts.items()}
        cuts, inside = [], []
        for cut in condition.on.cuts:
            (_, _, first, last), axis = taken[cut.axis]
            if axis is not None:
                cuts.append(Cut(axis, last - first, cut.start - first, cut.stop - first))
            elif not cut.contains(taken[cut.axis][0]):
                inside.append((value(first) >= cut.start) & (value(first) < cut.stop))
        parts = [where(test, condition.holds) for test in (box(cuts), *inside)]
        for part in parts[1:]:
            parts[0] = parts[0] & part if condition.holds else parts[0] | part
        return parts[0]

    if mask.is_scalar:
        return mask
    if place.cuts is not None and _is_boxes(mask):
        return mask.mapped(moved)
    array = expand(mask.as_array(), place.shape)
    return where(ops.index(array, *place.indices, key=place.key)).as_strict(mask.strict)


def put_at(mask: Mask, place: Place, so_far: Mask = NONE) -> Mask:
    """It may hold `so_far` too, the mask that `x` has already."""

    def moved(condition: Condition) -> Mask:
        if not isinstance(condition.on, Box):
            return Mask(((condition,),))
        assert place.cuts is not None
        sources = {axis: cut for cut, axis in place.cuts.items()}
        cuts = []
        for axis, _, start, stop in condition.on.cuts:
            if (source := sources.get(axis)) is None:  # a new axis, of size 1
                return ALL
            cuts.append(source._replace(start=source.start + start, stop=source.start + stop))
        return where(box(cuts), condition.holds)

    if mask == NONE or (mask.is_scalar and not place.free_axes):
        return mask
    base = _whole_array(so_far, place.shape)
    strict = mask.strict or (bool(place.free_axes) and not place.is_one_of_each_row)
    if place.cuts is not None and _is_boxes(mask) and base is None:
        return (where(box(place.cuts)) & mask.mapped(moved)).as_strict(strict)
    array, indices, key = mask.as_array(), place.indices, place.key
    start = expand(np.False_, place.shape) if base is None else Value(base)
    if mask == ALL:
        done = ops.update(start, array, *indices, key=key)
    elif any(i.shape for i in indices):  # a place may be named twice, so count
        counts = ops.zeros_like(Tensor(place.shape, np.float32))
        done = ops.add_at(counts, ops.cast(array, np.float32), *indices, key=key) > 0
        base = None
    else:
        array = array if base is None else ops.index(start, *indices, key=key) | array
        done = ops.update(start, ops.cast(array, bool), *indices, key=key)
    covers = place.free_axes if mask == ALL else frozenset()
    return where(done, covers=covers, includes=base).as_strict(strict)


def cleared(mask: Mask, place: Place) -> Mask:
    if mask == NONE:
        return mask
    if place.cuts is not None and _whole_array(mask, place.shape) is None:
        return (mask & where(box(place.cuts), False)).as_strict()
    array = expand(mask.as_array(), place.shape)
    return where(ops.update(array, np.False_, *place.indices, key=place.key)).as_strict()


def outside_kernel(mask: Mask) -> Mask:
    """The same mask as one array at most, which is all that a kernel can read."""
    return mask if not any(mask.terms) else where(*mask.as_test()).as_strict(mask.strict)


def loaded(mask: Mask, indices: Sequence[Value]) -> Mask:
    """One entry of a mask that was made by `outside_kernel`."""
    return mask.mapped(lambda c: where(load_broadcast(c.subject(), indices), c.holds))
