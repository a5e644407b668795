"""Rule 3: kinks that switch on the same value take the same side.

    np.maximum(z, 0) + np.log1p(np.exp(-abs(z)))        is smooth, although each term has a kink

Each term's own convention at 0 would get the curvature wrong. So both are differentiated as if `z`
were just above 0, or on the side that a comparison such as `z > 0` puts it. The one-sided rules are
written with such comparisons, so the next order takes the same side again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from compiler.ir.rewriting import inherit

from ... import ops
from ...ir.builder import current
from ...ir.names import is_temporary
from ...ir.nodes import Binding, Block, Var
from ...ir.structured import bind_call
from ...ir.substitute import splice
from ...ir.value import Value
from ...ops.shapes import alias
from ..activity import downstream
from .choices import choices_in, with_the_tie_turned
from .pairs import as_pairwise, is_of_a_pair
from .repeats import repeated_kinks
from .switches import ABOVE, SIGNS, Switch, bindings_reached, switches

Sides = Mapping[Var, bool]  # by a kink's result: whether it takes its first operand to be above


class Sign(NamedTuple):
    binding: Binding
    above: bool
    followers: set[Var]  # of the kinks that switch with it

    @property
    def subject(self) -> Value:
        return Value(self.binding.operands[-1])

    @property
    def is_a_step(self) -> bool:
        """`sign(x)` or `copysign(1, x)`"""
        return all(Value(x).constant in (1, -1) for x in self.binding.operands[:-1])

    def sided(self, step: Value, factor: Value) -> Value:
        side = ops.cast(1 if self.above else -1, step.dtype)
        return np.where((self.subject == 0) & (factor == 0), side, step)


def _side(group: Sequence[Switch]) -> bool | None:
    """Whether the group takes its value to be above 0. None leaves a kink to its convention."""
    tests = [s for s in group if s.binding.op in ABOVE]
    if any(s.binding.op is ops.equal and s.binding.origin.adjoint_of for s in group):
        tests = [s for s in tests if not s.binding.origin.adjoint_of]  # that convention's own
    if tests:
        return ABOVE[tests[0].binding.op] == tests[0].rising
    owners = {s.owner for s in group if s.binding.op.one_sided or s.binding.op in SIGNS}
    return True if len(owners) > 1 else None


def with_kinks_agreed(block: Block, keep_named: bool, wanted: Set[Any]) -> tuple[Block, Sides]:
    """The side of each kink that has company, and the block without the kinks that cancel.

    With `keep_named`, a norm that the user has named stays, so that its adjoint can be shown. So
    does each variable whose adjoint is `wanted`.
    """

    def may_go(var: Var) -> bool:
        return var not in wanted and (not keep_named or is_temporary(var.name))

    block = _with_pairs_as_kinks(_with_choices_agreed(block, wanted), may_go)
    if not any(binding.op.one_sided or binding.op.squared for binding in bindings_reached(block)):
        return block, {}
    repeats = repeated_kinks(block, may_go)
    block = _rewritten(block, lambda b: _like(b, alias(repeats[b])) if b in repeats else None)
    negatives = {b.result: b.operands[0] for b in block.walk() if b.op is ops.negative}
    negatives = {y: x for y, x in negatives.items() if y not in wanted}
    block = _rewritten(block, lambda binding: _as_abs(binding, negatives))
    while True:
        groups = [g for g in switches(block) if any(s.binding.op.one_sided for s in g)]
        agreed = [(group, above) for group in groups if (above := _side(group)) is not None]
        # A callee is differentiated once for all its calls, so it cannot take a side from one.
        calls = {
            s.calls[0]
            for group, _ in agreed
            if len({s.calls[:1] for s in group}) > 1
            for s in group
            if s.calls and s.binding.op.one_sided
        }
        before, block = block, _rewritten(block, functools.partial(_inlined, calls))
        if block is before:
            break
    sides: dict[Var, bool] = {}
    signs: dict[Any, Sign] = {}
    for group, above in agreed:
        own = [s for s in group if not s.calls]
        kinks = {s.binding.result: above == s.rising for s in own if s.binding.op.one_sided}
        sides |= kinks
        for s in own:
            if s.binding.op in SIGNS:
                signs[s.binding.result] = Sign(
                    s.binding, above == s.rising, downstream(block, kinks)
                )
    cones = {b.result: b for b in block.walk() if b.op.squared and may_go(b.result)}
    block = _rewritten(block, lambda binding: _squared_cone(binding, cones))
    return _rewritten(block, lambda binding: _times_a_sign(binding, signs)), sides


def _with_choices_agreed(block: Block, wanted: Set[Any]) -> Block:
    choices = {b: test for b, test in choices_in(block).items() if b.result not in wanted}
    if not choices:
        return block
    contrary = {
        s.binding
        for group in switches(block)
        for above in [_side(group)]
        for s in group
        if s.binding.op in ABOVE and above not in (None, ABOVE[s.binding.op] == s.rising)
    }
    return _rewritten(
        block, lambda b: with_the_tie_turned(b, choices[b]) if choices.get(b) in contrary else None
    )


def _with_pairs_as_kinks(block: Block, may_go: Callable[[Var], bool]) -> Block:
    """Only those that turn out to have company, so a lone `np.max` keeps its own rule."""
    pairs = {binding.result for binding in block.walk() if is_of_a_pair(binding)}
    if not pairs:
        return block
    definitions = {var: b for b in block.walk() for var in b.results if may_go(var)}

    def change(binding: Binding) -> Value | None:
        return None if pairs.isdisjoint(binding.results) else as_pairwise(binding, definitions)

    groups = [group for group in switches(_rewritten(block, change)) if _side(group) is not None]
    pairs &= {switch.binding.result for group in groups for switch in group}
    return _rewritten(block, change)


def _inlined(calls: set[Binding], binding: Binding) -> Value | None:
    if binding not in calls or not binding.results:
        return None
    callee = current().functions[binding.attrs["callee"]]
    return splice(callee.body, binding.operands, bind_call(callee, binding.operands).mapping)[0]


def _as_abs(binding: Binding, negatives: Mapping[Any, Any]) -> Value | None:
    """maximum(x, -x)  →  abs(x), whose square has the right curvature"""
    if binding.op is ops.maximum:
        for x, y in (binding.operands, binding.operands[::-1]):
            if negatives.get(y) is x and Value(x).type == binding.result.type:
                return ops.absolute(x)
    return None


def _squared_cone(binding: Binding, cones: Mapping[Any, Binding]) -> Value | None:
    """norm(v) ** 2  →  sum(v * v), which has no tip"""
    if binding.op not in (ops.multiply, ops.power) or binding.operands[0] not in cones:
        return None
    (x, y), cone = binding.operands, cones[binding.operands[0]]
    exponent = (2 if x is y else None) if binding.op is ops.multiply else Value(y).constant
    if exponent is None or exponent < 2 or exponent % 2 or cone.result.type != binding.result.type:
        return None
    assert cone.op.squared is not None
    square = cone.op.squared(*map(Value, cone.operands), **cone.attrs)
    square = square if exponent == 2 else square ** (int(exponent) // 2)
    return square if square.type == binding.result.type else None


def _times_a_sign(binding: Binding, signs: Mapping[Any, Sign]) -> Value | None:
    """In `abs(x) * sign(x)` the sign takes its side too, where that leaves the product at 0."""
    if binding.op is ops.copysign and (sign := signs.get(binding.result)):
        y = ops.cast(Value(binding.operands[0]), binding.result.type.dtype)
        copied = sign.sided(np.copysign(y.dtype.type(1), sign.subject), y)
        made = ops.cast(y * ops.stop_gradient(np.copysign(1, y) * copied), y.dtype)
        return made if binding.operands[0] in sign.followers else None
    if binding.op is not ops.multiply:
        return None
    for first, other in (binding.operands, binding.operands[::-1]):
        if (sign := signs.get(first)) and other in sign.followers and sign.is_a_step:
            return _like(binding, Value(other) * sign.sided(Value(first), Value(other)))
    return None


def _like(binding: Binding, x: Value) -> Value:
    type_ = binding.result.type
    return ops.weaken(x) if type_.weak else ops.cast(x, type_.dtype)


def _rewritten(block: Block, change: Callable[[Binding], Value | None]) -> Block:
    bindings: list[Binding] = []
    for old in block.bindings:
        with current().at(old.origin), current().block() as made:
            new = change(old)
        if new is None:
            bindings.append(old.with_blocks(tuple(_rewritten(b, change) for b in old.blocks)))
        else:
            made, (atom,) = inherit(old.results, [new.atom], made)
            if atom is not old.result:  # a callee that only gives back its argument
                made = [old]
            bindings += made
    same = tuple(bindings) == block.bindings
    return block if same else Block(block.params, tuple(bindings), block.results)
