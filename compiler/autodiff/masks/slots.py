"""How a mask leaves a branch, a loop or a function.

    if t: y_adjoint = g            y_adjoint has the mask `t`, and nothing more is computed
    for i in range(n): y[i]        y_adjoint has the mask of y[:n]

If it cannot be put in terms of what is outside, it goes beside its derivative as an array of
booleans, in a *slot*. A loop or a function is first differentiated in the hope that it needs no
slot, and again if it does.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...ir.nodes import Atom, Binding, Var, size_of_atom
from ...ir.polynomials import leaves_of, size_of
from ...ir.sizes import at_most, is_static, maximum
from ...ir.structured import for_loop
from ...ir.types import Tensor
from ...ir.value import Value
from ...ops.shapes import expand
from .boxes import Box, box
from .formulas import ALL, NONE, Condition, Mask, where


class Slot(NamedTuple):
    is_scalar: bool
    strict: bool

    def type_for(self, derivative: Any) -> Tensor:
        return Tensor(() if self.is_scalar else derivative.shape, np.dtype(bool))

    def store(self, mask: Mask, derivative: Any) -> Value:
        return expand(ops.cast(mask.as_array(), bool), self.type_for(derivative).shape)

    def load(self, array: Atom) -> Mask:
        return where(Value(array)).as_strict(self.strict)


def slot_for(masks: Iterable[Mask], at_least: Slot | None = None) -> Slot:
    """The simplest slot that holds each of these."""
    slots = [Slot(mask.is_scalar, mask.strict) for mask in masks] + [at_least or Slot(True, False)]
    return Slot(all(slot.is_scalar for slot in slots), any(slot.strict for slot in slots))


def defined_by(*groups: Iterable[Binding]) -> set[Var]:
    return {var for bindings in groups for binding in bindings for var in binding.results}


def after_branch(test: Atom, sides: Sequence[Mask], local: Collection[Var]) -> Mask | Slot:
    then, otherwise = sides
    if then.mentions(local) or otherwise.mentions(local):
        return slot_for(sides)._replace(strict=True)
    if then == otherwise:
        return then.as_strict(then.strict or otherwise.strict)
    return ((where(Value(test)) & then) | (where(Value(test), False) & otherwise)).as_strict()


def has_run(loop: Binding) -> Mask:
    first = loop.operands[0]
    if loop.op is not for_loop:
        return where(Value(first)).as_strict()
    count = size_of_atom(first)
    return ALL if at_most(1, count) else where(Value(first) > 0).as_strict(not is_static(count))


def over_iterations(mask: Mask, loop: Binding, local: Collection[Var]) -> Mask | None:
    """The union of one iteration's mask over all iterations, if it has a closed form."""
    (body,), found = loop.blocks, NONE
    for term in mask.terms:
        fixed = tuple(c for c in term if not Mask(((c,),)).mentions(local))
        varying = [c for c in term if c not in fixed]
        if not varying:
            found |= Mask((term,)) & has_run(loop)
        elif len(varying) == 1 and loop.op is for_loop:
            swept = _swept(varying[0], body.params[0], loop.operands[0])
            if swept is None or swept.mentions(local):
                return None
            found |= Mask((fixed,)) & swept
        else:
            return None
    return found.as_strict(mask.strict or found.strict)


def _swept(condition: Condition, index: Var, count: Atom) -> Mask | None:
    """All the places of a box that moves along one axis by its own width, or by less."""
    if not isinstance(condition.on, Box) or not condition.holds:
        return None
    cuts, i, n = list(condition.on.cuts), size_of(index), maximum(size_of_atom(count), 0)
    moves = [k for k, cut in enumerate(cuts) if index in leaves_of(cut.start)]
    if len(moves) != 1:
        return None
    cut = cuts[moves[0]]
    width = cut.stop - cut.start
    for step in dict.fromkeys([width, 1, -1]):
        first = cut.start - step * i
        if index not in leaves_of(first) and index not in leaves_of(width) and at_most(0, width):
            last = first + step * (n - 1)
            low, high = (last, first) if step == -1 else (first, last)
            cuts[moves[0]] = cut._replace(start=low, stop=high + width)
            return where(box(cuts))
    return None
