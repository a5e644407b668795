"""compute_at: an array is computed inside a loop of its reader, a piece at a time.

    for i in range(n):                      for i1_outer in range(n // 8):
        t[i] = f(x[i])                          t = np.empty(9)
    for i1_outer in range(n // 8):      →       for i in range(9):
        for i1_inner in range(8):                   t[i] = f(x[8 * i1_outer + i])
            ... t[i1] + t[i1 + 1]               for i1_inner in range(8): ...

Each iteration computes the box of elements that it reads, which then stays in the cache. Boxes may
overlap, and what they share is computed again. `Fuse` makes the two extreme choices: one element
where it is read, or the whole array first.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import ScheduleError
from ...ir.nodes import Atom, Binding, Block, Var, atom_of_size, index_var
from ...ir.polynomials import Size, leaves_of, size_of
from ...ir.sizes import maximum, minimum
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ...kernels.ops import COMPUTE, LOAD
from ..access import indices_of, split_offset, walk
from ..loops import EMPTY, LOOP, PREFETCH, STORE, empty, with_bodies, with_body
from .flattening import normalized
from .names import name_of
from .step import Kernel, Producer, extent_of, index_of, loops_in, path_to, rewritten, step


class Stretch(NamedTuple):
    """The part of an axis that one iteration needs."""

    first: Size
    length: Size
    room: Size  # the most that `length` can be, which is often a plain number


@step
def compute_at(kernel: Kernel, array: str, loop: str) -> list[Binding]:
    """t = f(x);  for i: g(t[i], t[i + 1])  →  for i: the two elements of t, and then g"""
    kernel.require(gpu=False)
    kernel = normalized(kernel, map(name_of, loops_in(kernel.root)))
    old = kernel.find(loop)
    producer = _producer(kernel, old, array)
    formula = producer.formula
    reads = [x for x in walk(old) if x.op is LOAD and x.operands[0] in formula.results]
    box = {
        axis: stretch
        for axis, size in enumerate(formula.attrs["position"])
        if size in map(size_of, formula.blocks[0].params)
        and (stretch := _stretch(old, reads, axis))
    }
    pieces: dict[Atom, Var] = {}
    for var in formula.results:
        shape = tuple(box[k].room if k in box else n for k, n in enumerate(var.type.shape))
        pieces[var] = Var(Tensor(shape, var.type.dtype), var.name)

    def in_the_piece(each: Binding) -> list[Binding] | None:
        if each.op is EMPTY and each.result in pieces:
            return [empty(pieces[each.result], each.origin)]
        if each.op not in (LOAD, STORE, PREFETCH) or each.operands[0] not in pieces:
            return None
        indices = (x - box[k].first if k in box else x for k, x in enumerate(indices_of(each)))
        item = each.operands[1:2] if each.op is STORE else ()
        operands = (pieces[each.operands[0]], *item, *map(atom_of_size, indices))
        attrs = {**each.attrs, "checked": each.op is LOAD and each.has_effect}
        return [dataclasses.replace(each, operands=operands, attrs=attrs)]

    stretches = {formula.attrs["position"][axis]: stretch for axis, stretch in box.items()}
    body = [*(_narrowed(each, stretches) for each in producer.loops), *old.blocks[0].bindings]
    new = with_body(old, [new for each in body for new in rewritten(each, in_the_piece)])
    (made,) = kernel.replace(old, [new])
    for var in (var for var in formula.results if var in made.reads):
        problem = f"`{var.name}` is also read outside `{loop}`"
        raise ScheduleError(problem, "Choose a loop that holds all the reads.")
    return [made]


def _producer(kernel: Kernel, loop: Binding, array: str) -> Producer:
    names = [str(x.operands[0].name) for x in walk(loop) if x.op is LOAD]  # type: ignore[union-attr]
    if array not in names:
        names = sorted(set(names))
        advice = f"It reads {', '.join(names) or 'no array'}. `Fuse` may have inlined that one."
        raise ScheduleError(f"`{name_of(loop)}` does not read {array!r}", advice)
    if array not in kernel.producers:
        raise ScheduleError(f"`{array}` is not made by an earlier kernel that is free to move")
    producer = kernel.producers[array]
    formula, stack = producer.formula, producer.formula.origin.stack
    if formula.op is not COMPUTE:
        raise ScheduleError(f"any write of `{array}` may land on any element", stack=stack)
    if any(formula.attrs["combine"]):
        problem = f"the kernel of `{array}` makes a total, which needs all its iterations"
        raise ScheduleError(problem, stack=stack)
    if formula.has_effect:
        raise ScheduleError(f"`{array}` checks its indices, so it must run in full", stack=stack)
    return producer


def _stretch(loop: Binding, reads: Sequence[Binding], axis: int) -> Stretch | None:
    """What the reads span along the axis in one iteration, or None if it may be all of it."""
    spans = [_span(loop, read, indices_of(read)[axis]) for read in reads]
    if any(read.has_effect for read in reads) or not all(spans):
        return None
    lows, highs = zip(*filter(None, spans))
    low, high, extent = minimum(*lows), maximum(*highs), reads[0].operands[0].type.shape[axis]  # type: ignore[union-attr]
    first = maximum(low, 0)
    count, room = maximum(minimum(high + 1, extent) - first, 0), maximum(high + 1 - low, 0)
    return Stretch(first, count, minimum(room, extent) if isinstance(extent, int) else room)


def _span(loop: Binding, read: Binding, index: Size) -> tuple[Size, Size] | None:
    """The least and the greatest value of an index, over the loops inside this one."""
    ends = [index, index]
    for inner in (each for each in path_to(read, loop)[:0:-1] if each.op is LOOP):
        for side, end in enumerate(ends):
            stride, rest = split_offset(end, index_of(inner)) or (None, 0)
            if not isinstance(stride, int):
                return None
            is_last = (stride > 0) == bool(side)
            ends[side] = rest + stride * (extent_of(inner) - 1 if is_last else 0)
    known = {*loop.reads, index_of(loop)}
    return (ends[0], ends[1]) if all(known.issuperset(leaves_of(x)) for x in ends) else None


def _narrowed(binding: Binding, stretches: dict[Size, Stretch]) -> Binding:
    """The producer's loops, each over its stretch only."""
    if binding.op is LOOP and (stretch := stretches.get(size_of(index_of(binding)))):
        (block,), index = binding.blocks, index_var(stretch.length, name_of(binding))
        renaming = Substitution({index_of(binding): atom_of_size(stretch.first + size_of(index))})
        block = renaming.block(Block((index,), block.bindings, block.results))
        attrs = {**binding.attrs, "shape": (stretch.length,)}
        binding = dataclasses.replace(binding, attrs=attrs, blocks=(block,))
    bodies = ([_narrowed(x, stretches) for x in block.bindings] for block in binding.blocks)
    return with_bodies(binding, bodies)
