"""Which iterations of a loop may run at once: in a vector's lanes, jammed, or on threads.

    for i in range(n):
        total[j] += x[i, j]          two iterations of `i` write one element, so they may not

These tests know nothing of cost. `vectors` and `choices` choose among what they allow.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from ...ir.nodes import Binding, Block, Const, leaves_in, type_of
from ...ir.polynomials import Size, leaves_of
from ...ir.types import INT
from ...kernels.ops import LOAD
from ..access import indices_of, offset_of, remembered, stride_of, walk
from ..loops import EMPTY, LOOP, STORE, is_array
from .scatters import keeps_apart


@remembered
def lane_dtype(loop: Binding) -> np.dtype:
    """The dtype that fills a register: the widest float, or else the widest in memory."""
    scalars = [var.type for each in walk(loop) for var in each.results if not var.type.weak]
    arrays = [var.type for var in loop.uses if is_array(var)]
    dtypes = {type_.dtype: None for type_ in scalars + arrays}
    widest = max(dtypes, key=lambda d: (d.kind == "f", d.itemsize), default=np.dtype("int64"))
    return widest if widest.itemsize >= 4 else np.dtype("int32")


class Varying:
    """What differs from lane to lane, if a loop runs on vectors."""

    def __init__(self, loop: Binding) -> None:
        self.index = loop.blocks[0].params[-1]
        self.values: set = {self.index}
        for binding in loop.blocks[0].walk():
            if binding.blocks or binding.op is EMPTY or not self.values.isdisjoint(binding.reads):
                self.values.update(binding.results)

    def leaves_of(self, access: Binding) -> list:
        return [leaf for leaf in leaves_of(offset_of(access)) if leaf in self.values]

    def stride_of(self, access: Binding) -> Size | None:
        """From one lane's element to the next's, or None if there is no such thing."""
        is_regular = self.leaves_of(access) in ([], [self.index])
        return stride_of(offset_of(access), self.index) if is_regular else None


def can_vectorize(loop: Binding, per_lane: Collection[Binding] = ()) -> bool:
    return not any(obstacles_to_vectors(loop, per_lane))


def obstacles_to_vectors(loop: Binding, per_lane: Collection[Binding]) -> Iterator[Binding]:
    """The inner loops that are `per_lane` run for one lane at a time, and the others for all."""
    varying = Varying(loop)

    def is_allowed(binding: Binding) -> bool:
        if binding.op is EMPTY:  # each lane gets its own, so all must be of one size
            return varying.values.isdisjoint(binding.reads)
        if binding.op is STORE and binding.operands[0] not in varying.values:
            stride = varying.stride_of(binding)
            return bool(stride) and (isinstance(stride, int) or not binding.attrs["scattered"])
        if binding.op is LOOP:
            bounds = leaves_in((binding.attrs["shape"], binding.attrs["start"]))
            ordered = any(each.attrs.get("scattered") for each in walk(binding))
            return not per_lane and not ordered and varying.values.isdisjoint(bounds)
        return True

    apart = {each for inner in per_lane for each in walk(inner)}
    return (each for each in loop.blocks[0].walk() if each not in apart and not is_allowed(each))


def can_jam(inner: Binding, rows: Block) -> bool:
    """Whether several rows can go through an inner vector loop as one wider vector.

    They may differ only in their addresses and in plain numbers.
    """
    along, of_the_row = inner.blocks[0].params[-1], set(rows.defined())
    indices = {index for each in walk(inner) for block in each.blocks for index in block.params}
    for each in walk(inner):
        if each.op in (LOAD, STORE):
            offset = offset_of(each)
            known = all(leaf in inner.reads or leaf in indices for leaf in leaves_of(offset))
            if not known or each.attrs["checked"] or stride_of(offset, along) not in (0, 1):
                return False
            same = of_the_row.isdisjoint((each.operands[0], *leaves_of(offset)))
            if each.op is STORE and (
                each.attrs["scattered"] or same != bool(each.attrs["combine"])
            ):
                return False
            values = each.operands[1:2] if each.op is STORE else ()
        elif each.op is LOOP:
            if not of_the_row.isdisjoint(leaves_in((each.attrs["shape"], each.attrs["start"]))):
                return False
            values = each.blocks[0].results
        elif each.blocks or each.op is EMPTY or each.op.cost > 1:
            return False
        else:
            values = each.operands
        if any(type_of(atom) == INT and not isinstance(atom, Const) for atom in values):
            return False
    return True


def can_use_threads(kernel: Binding) -> bool:
    """Whether the iterations of the outermost loop write different elements."""
    indices = kernel.blocks[0].params

    def is_apart(store: Binding) -> bool:
        if store.attrs["scattered"]:
            return all(keeps_apart(i, indices_of(store), kernel.reads) for i in indices)
        return not store.attrs["combine"] or stride_of(offset_of(store), indices[-1]) != 0

    stores = (each for each in walk(kernel) if each.op is STORE)
    return all(is_apart(each) for each in stores if each.operands[0] in kernel.reads)
