"""Rule 3: kinks that switch on the same value take the same side.

    np.maximum(z, 0) + np.log1p(np.exp(-abs(z)))        is smooth, although each term has a kink

Each term's own convention at 0 would get the curvature wrong. So both are differentiated as if `z`
were just above 0, or on the side that a comparison such as `z > 0` puts it. The one-sided rules are
written with such comparisons, so the next order takes the same side again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Const, Var
from ...ir.sweep import inherit
from ...ir.types import Tensor
from ...ir.value import Value
from ...ops.shapes import alias
from ..activity import downstream

MOST_TERMS = 4  # of a switching value that is taken apart
# For each comparison, whether it treats equal operands as it treats a first one that is larger.
_ABOVE = {ops.greater: False, ops.less_equal: False, ops.greater_equal: True, ops.less: True}
_SAME_VALUE = (ops.astype, ops.broadcast_to, ops.stop_gradient, alias)

Sum = dict[
    int, float
]  # a linear combination: value number → coefficient. Number 0 is the constant.
Sides = Mapping[Var, bool]  # by a kink's result: whether it takes its first operand to be above


class Switch(NamedTuple):
    """A binding that changes its ways where `value` is 0."""

    value: Hashable
    rising: bool  # whether its first operand rises with `value`
    binding: Binding
    owner: Hashable  # equal for two bindings that compute the same


class _Values:
    """Value numbering, which sees through sums and constant factors."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.sums: dict[Any, Sum] = {}

    def _single(self, key: Hashable) -> Sum:
        return {self.numbers.setdefault(key, len(self.numbers) + 1): 1.0}

    def of(self, atom: Atom) -> Sum:
        if (
            isinstance(atom, Const)
            and isinstance(atom.type, Tensor)
            and np.isfinite(atom.value * 1.0)
        ):
            return {0: float(atom.value)} if atom.value else {}
        return self.sums[atom] if atom in self.sums else self._single(atom)

    def key(self, binding: Binding) -> Hashable:
        operands = tuple(tuple(sorted(self.of(x).items())) for x in binding.operands)
        attrs = (
            item if isinstance(item, Hashable) else id(item) for item in binding.attrs.values()
        )
        return binding.op, operands, *attrs

    def define(self, binding: Binding) -> None:
        if len(binding.results) != 1 or binding.blocks or binding.op.evaluate is None:
            return
        linear = self._linear(binding) if getattr(binding.result.type, "is_float", False) else None
        is_short = linear is not None and len(linear) <= MOST_TERMS
        self.sums[binding.result] = linear if is_short else self._single(self.key(binding))  # type: ignore[assignment]

    def _linear(self, binding: Binding) -> Sum | None:
        op, parts = binding.op, [self.of(x) for x in binding.operands]
        constants = [part.get(0) if len(part) == 1 else None for part in parts]
        if op in _SAME_VALUE or op is ops.negative:
            return _combined((-1.0 if op is ops.negative else 1.0, parts[0]))
        if op in (ops.add, ops.subtract):
            return _combined((1.0, parts[0]), (1.0 if op is ops.add else -1.0, parts[1]))
        if op is ops.multiply and constants[0]:
            return _combined((constants[0], parts[1]))
        if op in (ops.multiply, ops.divide) and constants[1]:
            return _combined((constants[1] if op is ops.multiply else 1 / constants[1], parts[0]))
        return None

    def switch(self, binding: Binding) -> Switch | None:
        gap = _combined(*zip((1.0, -1.0), map(self.of, binding.operands)))
        if not gap.keys() - {0}:
            return None
        scale = gap[min(gap.keys() - {0})]
        value = tuple(sorted((number, float(f"{c / scale:.12g}")) for number, c in gap.items()))
        return Switch(value, scale > 0, binding, self.key(binding))


def _combined(*parts: tuple[float, Sum]) -> Sum:
    total: Sum = defaultdict(float)
    for factor, part in parts:
        for number, coefficient in part.items():
            total[number] += factor * coefficient
    return {number: c for number, c in total.items() if c}


def _switches(block: Block) -> Iterable[list[Switch]]:
    """The kinks, steps and comparisons in a block, grouped by the value that they switch on."""
    values, groups = _Values(), defaultdict(list)
    for binding in block.walk():
        op = binding.op
        is_switch = op.one_sided or op in _ABOVE or op in (ops.equal, ops.sign)
        if is_switch and (switch := values.switch(binding)):
            groups[switch.value].append(switch)
        values.define(binding)
    return groups.values()


def _side(group: Sequence[Switch]) -> bool | None:
    """Whether the group takes its value to be above 0. None leaves a kink to its convention."""
    tests = [s for s in group if s.binding.op in _ABOVE]
    if any(s.binding.op is ops.equal and s.binding.origin.adjoint_of for s in group):
        tests = [s for s in tests if not s.binding.origin.adjoint_of]  # that convention's own
    if tests:
        return _ABOVE[tests[0].binding.op] == tests[0].rising
    owners = {s.owner for s in group if s.binding.op.one_sided or s.binding.op is ops.sign}
    return True if len(owners) > 1 else None


def with_kinks_agreed(block: Block) -> tuple[Block, Sides]:
    """The side of each kink that has company, and the block without the kinks that cancel."""
    if not any(binding.op.one_sided or binding.op.squared for binding in block.walk()):
        return block, {}
    sides: dict[Var, bool] = {}
    signs: dict[Any, tuple[bool, set[Var]]] = {}
    for group in _switches(block):
        kinks = [s for s in group if s.binding.op.one_sided]
        if kinks and (above := _side(group)) is not None:
            sides |= {s.binding.result: above == s.rising for s in kinks}
            for s in group:
                if s.binding.op is ops.sign:
                    bent = downstream(block, [kink.binding.result for kink in kinks])
                    signs[s.binding.result] = above == s.rising, bent
    cones = {b.result: b for b in block.walk() if b.op.squared}

    def smoothed(binding: Binding) -> Value | None:
        square = _squared_cone(binding, cones)
        return _times_a_sign(binding, signs) if square is None else square

    return (_rewritten(block, smoothed) if signs or cones else block), sides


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


def _times_a_sign(binding: Binding, signs: Mapping[Any, tuple[bool, set[Var]]]) -> Value | None:
    """In `abs(x) * sign(x)` the sign takes its side too, where that leaves the product at 0."""
    if binding.op is ops.multiply:
        for sign, other in (binding.operands, binding.operands[::-1]):
            if sign in signs and other in signs[sign][1]:
                s, y = Value(sign), Value(other)
                side = ops.cast(1 if signs[sign][0] else -1, s.dtype)
                product = y * np.where((s == 0) & (y == 0), side, s)
                weak = binding.result.type.weak
                return ops.weaken(product) if weak else ops.cast(product, binding.result.type.dtype)
    return None


def _rewritten(block: Block, change: Callable[[Binding], Value | None]) -> Block:
    bindings: list[Binding] = []
    for old in block.bindings:
        with current().at(old.origin), current().block() as made:
            new = change(old)
        if new is None:
            bindings.append(old.with_blocks(tuple(_rewritten(b, change) for b in old.blocks)))
        else:
            bindings += inherit(old.results, [new.atom], made)[0]
    same = tuple(bindings) == block.bindings
    return block if same else Block(block.params, tuple(bindings), block.results)
