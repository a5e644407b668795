"""Forward mode through branches and loops: each carries its tangents along, and then masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.structured import carried_through, if_
from ...ir.types import TAPE, derivative_types
from ...ir.value import Value
from ..carried import Carried
from ..leaves import Derivatives, Masked, by_value, mask_of, zero
from ..masks import ALL
from ..masks.slots import Slot, after_branch, defined_by
from .sweep import Forward


class _Carrying(NamedTuple):
    owners: list[Var]  # the results that get tangents
    blocks: list[Block]
    starts: list[Value]
    results: list[Var]  # the new ones
    tangents: Callable[[Sequence[Atom]], Derivatives]  # from those


def _through_branch(sweep: Forward, old: Binding) -> _Carrying:
    varied = [k for k, var in enumerate(old.results) if var in sweep.active]
    owners = [old.results[k] for k in varied]
    each = [(var, type_) for var in owners for type_ in derivative_types(var.type)]
    sides, ends = [], []
    for block in old.blocks:
        with current().block() as emitted:
            sweep.sweep(block.bindings)
        sides.append(emitted)
        ends.append([t for k in varied for t in sweep.of(block.results[k])])
    masks = [
        after_branch(old.operands[0], [*map(mask_of, both)], defined_by(*sides))
        if type_ != TAPE and sweep.masking.wants_onward(var)
        else ALL
        for (var, type_), *both in zip(each, *ends)
    ]
    slots = [(k, mask, each[k][1]) for k, mask in enumerate(masks) if isinstance(mask, Slot)]
    blocks = []
    for block, emitted, leaves in zip(old.blocks, sides, ends):
        with current().block() as tail:
            more = [zero(type_) if t is None else t.value for t, (_, type_) in zip(leaves, each)]
            more += [slot.store(mask_of(leaves[k]), type_) for k, slot, type_ in slots]
        blocks.append(Block((), (*emitted, *tail), (*block.results, *(x.atom for x in more))))

    def tangents(results: Sequence[Atom]) -> Derivatives:
        arrays = iter(results[len(each) :])
        found = (mask.load(next(arrays)) if isinstance(mask, Slot) else mask for mask in masks)
        return [Masked(Value(x), mask) for mask, x in zip(found, results)]

    types = [type_ for _, type_ in each] + [slot.type_for(type_) for _, slot, type_ in slots]
    return _Carrying(owners, blocks, [], list(map(Var, types)), tangents)


def _through_loop(sweep: Forward, old: Binding) -> _Carrying:
    (body,), (params, ends) = old.blocks, carried_through(old)
    varied = [k for k, var in enumerate(params) if var in sweep.active]
    owners, given = [params[k] for k in varied], [sweep.of(old.operands[1 + k]) for k in varied]
    masking = sweep.masking
    carried = Carried(old, owners, given, masking, lambda var, _: masking.wants_onward(var))
    for running in carried.attempts():
        for var, leaves in zip(owners, by_value(running, [var.type for var in owners])):
            sweep.set(var, leaves)
        with current().block() as emitted:
            sweep.sweep(body.bindings)
            more = carried.end_with([sweep.of(ends[k]) for k in varied], emitted)
    block = Block((*body.params, *carried.params), tuple(emitted), (*body.results, *more))
    results = [Var(param.type) for param in carried.params]
    owners = [old.results[k] for k in varied]
    return _Carrying(owners, [block], carried.starts(), results, carried.after)


def alongside(sweep: Forward, old: Binding) -> None:
    """The branch or the loop computes the tangents of its values beside them."""
    place = len(sweep.journal.entries)
    through = _through_branch if old.op is if_ else _through_loop
    owners, blocks, starts, results, tangents = through(sweep, old)
    parts = (*old.results, *results), old.op, (*old.operands, *(t.atom for t in starts))
    new = Binding(*parts, old.attrs, tuple(blocks), old.origin, old.id)
    current().append(new)
    leaves = tangents(results)
    for var, own in zip(owners, by_value(leaves, [var.type for var in owners])):
        sweep.set(var, own)
    step = old, None, starts[: len(leaves)], results[: len(leaves)], [new]
    kind = "branch" if old.op is if_ else "loop"
    sweep.journal.note(kind, alongside, *step, consumed=[old], at=place, owners=owners)
