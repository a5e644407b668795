"""Reverse mode through a branch. Its adjoint is a branch on the same test.

    if t:                          if t:
        y = np.sin(x)                  x_adjoint = y_adjoint * np.cos(x)
    else:                          else:
        y = 0.0                        x_adjoint = 0.0

Each adjoint that either side changes is a result of the backward branch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.op import emit
from ...ir.structured import if_
from ...ir.substitute import Substitution
from ...ir.types import TAPE, derivative_types
from ...ir.value import Value
from ..leaves import Derivatives, Masked, mask_of, zero
from ..masks import ALL, Mask
from ..masks.formulas import where
from ..masks.slots import Slot, after_branch, defined_by
from .residuals import (
    inside,
    packing,
    pruned,
    reading_tape,
    save_on_tape,
    split_residuals,
    with_parts,
)
from .sweep import Reverse


class _Side(NamedTuple):
    forward: Sequence[Binding]
    emitted: Sequence[Binding]
    totals: dict[Var, Derivatives]  # the adjoints at its end


class _Total(NamedTuple):
    var: Var
    leaf: int
    type: Any
    mask: Mask | Slot


def the_same_side(sweep: Reverse, old: Binding, incoming: list[Derivatives]) -> list[Binding]:
    """The gradient goes back through the side that was taken, and through that one alone."""
    journal, place = sweep.journal, len(sweep.journal.entries)
    (test,) = old.operands
    before = {var: sweep.of(var) for var in sweep.active_among(old.uses)}
    sides = []
    for block, holds in zip(old.blocks, (True, False)):
        with inside(sweep, block) as emitted:
            sweep.adjoints.update(before)
            fact = where(Value(test), holds)
            for result, leaves in zip(block.results, incoming):
                sweep.give(old, result, [g and Masked(g.value, g.mask.given(fact)) for g in leaves])
            forward = sweep.sweep(block.bindings)
            sides.append(_Side(forward, emitted, {var: sweep.of(var) for var in before}))
    changed = _changed(sweep, test, before, sides)

    tape, forwards, backwards, saved = Var(TAPE, "tape"), [], [], []
    for block, side in zip(old.blocks, sides):
        backward = pruned(_backward_block(side, changed))
        fields, again = split_residuals(side.forward, (), backward, sweep.taped)
        backwards.append(reading_tape(backward, tape, fields, again, renaming := Substitution()))
        journal.rename(place, renaming)
        forwards.append(Block((), tuple(side.forward), block.results))
        saved.append(packing(fields, old))
    new = old.with_blocks(tuple(forwards))
    if any(binding.operands for binding in saved):
        taping = [
            Block((), (*f.bindings, p), (*f.results, p.result)) for f, p in zip(forwards, saved)
        ]
        new = with_parts(old, [tape], [], taping)
        journal.note("save", save_on_tape, old, produced=[new, *saved], consumed=[old])

    slots = [t.mask.type_for(t.type) for t in changed if isinstance(t.mask, Slot)]
    results = emit(if_, [*(total.type for total in changed), *slots], [test], backwards)
    step = old, None, incoming, results[: len(changed)], current().bindings[-1:]
    journal.note("branch", the_same_side, *step, at=place)
    arrays = iter(results[len(changed) :])
    sweep.adjoints.update({total.var: list(before[total.var]) for total in changed})
    for (var, k, _, mask), g in zip(changed, results):
        mask = mask.load(next(arrays).atom) if isinstance(mask, Slot) else mask
        sweep.adjoints[var][k] = Masked(g, mask)
    return [new]


def _changed(
    sweep: Reverse, test: Atom, before: dict[Var, Derivatives], sides: Sequence[_Side]
) -> list[_Total]:
    local = defined_by(*(bindings for side in sides for bindings in side[:2]))
    found = []
    for var, leaves in before.items():
        for k, type_ in enumerate(derivative_types(var.type)):
            ends = [side.totals[var][k] for side in sides]
            if any(end is not leaves[k] for end in ends):
                wanted = type_ != TAPE and sweep.masking.wants_back(var)
                mask = after_branch(test, [*map(mask_of, ends)], local) if wanted else ALL
                found.append(_Total(var, k, type_, mask))
    return found


def _backward_block(side: _Side, changed: Sequence[_Total]) -> Block:
    """It gives the totals, and then the masks that have slots."""
    ends = [(total, side.totals[total.var][total.leaf]) for total in changed]
    with current().block() as tail:
        results = [zero(total.type) if g is None else g.value for total, g in ends]
        results += [t.mask.store(mask_of(g), t.type) for t, g in ends if isinstance(t.mask, Slot)]
    return Block((), (*side.emitted, *tail), tuple(x.atom for x in results))
