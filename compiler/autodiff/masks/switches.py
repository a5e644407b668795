"""Finding the kinks, steps and comparisons that switch on the same value.

    np.maximum(a, b)        abs(b - a)        2 * a > 2 * b          all switch on a - b

It is value numbering that sees through sums, constant factors, calls and elementwise kernels.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Const, type_of
from ...ir.structured import call, callees, reachable
from ...ir.types import Tensor
from ...kernels.ops import COMPUTE, LOAD
from ...ops.shapes import alias

MOST_TERMS = 4  # of a sum that is taken apart
MOST_ENTERED = 10_000  # bindings of callees, since calls may double at each level
# For each comparison, whether it treats equal operands as it treats a first one that is larger.
ABOVE = {ops.greater: False, ops.less_equal: False, ops.greater_equal: True, ops.less: True}
SIGNS = (ops.sign, ops.copysign)  # each switches on its last operand
_SAME_VALUE = (ops.astype, ops.broadcast_to, ops.stop_gradient, alias)

Sum = dict[int, float]  # a linear combination: value number → coefficient. Number 0 is a constant.


class Switch(NamedTuple):
    binding: Binding
    rising: bool  # whether its first operand rises with the value that it switches on
    owner: Hashable  # equal for two bindings that compute the same
    calls: tuple[Binding, ...]  # that it is inside, the outermost first


def switches(block: Block) -> Iterable[list[Switch]]:
    """In groups that switch on one value."""
    numbering = _Numbering()
    numbering.visit(block, ())
    return numbering.groups.values()


def bindings_reached(block: Block) -> Iterable[Binding]:
    """Those of the block, and of all that it calls."""
    own, functions = list(block.walk()), current().functions
    called = reachable(functions, [b.attrs["callee"] for b in own if b.op is call])
    return own + [binding for name in called for binding in functions[name].body.walk()]


def _is_switch(binding: Binding) -> bool:
    op = binding.op
    return bool(op.one_sided) or op in ABOVE or op in (ops.equal, *SIGNS)


class _Numbering:
    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.sums: dict[Any, Sum] = {}
        self.groups: dict[Hashable, list[Switch]] = defaultdict(list)
        self.is_entered: dict[str, bool] = {}
        self.entered = 0
        self.indices: tuple[Atom, ...] = ()  # of the elementwise kernel around here

    def visit(self, block: Block, calls: tuple[Binding, ...]) -> None:
        for binding in block.bindings:
            if _is_switch(binding):
                self._note(binding, calls)
            if (found := self._value(binding, calls)) is not None:
                self.sums[binding.result] = found
            else:  # in a callee, it is another value on each call
                self.sums.update({z: self._single((z, calls)) for z in binding.results})

    def _value(self, binding: Binding, calls: tuple[Binding, ...]) -> Sum | None:
        op = binding.op
        if op is call and "rule" not in binding.attrs and self._enters(binding.attrs["callee"]):
            f = current().functions[binding.attrs["callee"]]
            self.entered += len(f.body.bindings)
            self.sums.update(zip(f.params, [self.of(x) for x in binding.operands]))
            self.visit(f.body, (*calls, binding))
            return self.of(f.body.results[0]) if binding.results else None
        if op is COMPUTE and binding.attrs["combine"] == (None,) and not self.indices:
            (body,), self.indices = binding.blocks, binding.blocks[0].params
            self.visit(body, calls)
            self.indices = ()
            return self.of(body.results[0])
        for inner in binding.blocks:
            self.sums.update({x: self._single((x, calls)) for x in inner.params})
            self.visit(inner, calls)
        if op is LOAD and binding.operands[1:] == self.indices:
            return self.of(binding.operands[0])
        if len(binding.results) != 1 or op.evaluate is None:
            return None
        linear = self._linear(binding) if getattr(binding.result.type, "is_float", False) else None
        is_short = linear is not None and len(linear) <= MOST_TERMS
        return linear if is_short else self._single(self._key(binding))

    def _enters(self, name: str) -> bool:
        """Whether a callee has a switch, and does not recurse."""
        if name not in self.is_entered:
            functions = current().functions
            self.is_entered[name] = name not in reachable(
                functions, callees(functions[name])
            ) and any(map(_is_switch, bindings_reached(functions[name].body)))
        return self.is_entered[name] and self.entered < MOST_ENTERED

    def _single(self, key: Hashable) -> Sum:
        return {self.numbers.setdefault(key, len(self.numbers) + 1): 1.0}

    def of(self, atom: Atom) -> Sum:
        is_number = isinstance(atom, Const) and isinstance(type_of(atom), Tensor)
        if is_number and math.isfinite(number := atom.value):  # type: ignore[union-attr]
            return {0: float(number)} if number else {}
        return self.sums[atom] if atom in self.sums else self._single(atom)

    def _key(self, binding: Binding) -> Hashable:
        operands = tuple(tuple(sorted(self.of(x).items())) for x in binding.operands)
        attrs = (x if isinstance(x, Hashable) else id(x) for x in binding.attrs.values())
        return binding.op, operands, *attrs

    def _linear(self, binding: Binding) -> Sum | None:
        op, parts = binding.op, [self.of(x) for x in binding.operands]
        constants = [part.get(0) if len(part) == 1 else None for part in parts]
        if op in _SAME_VALUE or op is ops.negative:
            return _combined((-1.0 if op is ops.negative else 1.0, parts[0]))
        if op in (ops.add, ops.subtract):
            return _combined((1.0, parts[0]), (1.0 if op is ops.add else -1.0, parts[1]))
        if op is ops.constant and not (data := binding.attrs["data"]).external:
            first = data.array.flat[:1]
            is_one_number = np.isfinite(first).any() and (data.array == first).all()
            return _combined((1.0, {0: float(first[0])})) if is_one_number else None
        if op is ops.multiply and not all(parts):
            return {}
        if op is ops.multiply and constants[0]:
            return _combined((constants[0], parts[1]))
        if op in (ops.multiply, ops.divide) and constants[1]:
            return _combined((constants[1] if op is ops.multiply else 1 / constants[1], parts[0]))
        return None

    def _note(self, binding: Binding, calls: tuple[Binding, ...]) -> None:
        operands = binding.operands[-1:] if binding.op in SIGNS else binding.operands
        gap = _combined(*zip((1.0, -1.0), map(self.of, operands)))
        if gap.keys() - {0}:
            scale = gap[min(gap.keys() - {0})]
            value = frozenset((number, float(f"{c / scale:.12g}")) for number, c in gap.items())
            self.groups[value].append(Switch(binding, scale > 0, self._key(binding), calls))


def _combined(*parts: tuple[float, Sum]) -> Sum:
    total: Sum = defaultdict(float)
    for factor, part in parts:
        for number, coefficient in part.items():
            total[number] += factor * coefficient
    return {number: c for number, c in total.items() if c}
