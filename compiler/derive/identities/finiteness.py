"""Which values are finite, given that nothing overflows or underflows.

`sqrt(x)` may be NaN, and `sqrt(x * x + 1)` is not. A mask that guards only finite factors does
nothing, so a derivation leaves it out.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compiler import ops
from compiler.ir.module import Module
from compiler.ir.nodes import Atom, Binding, Block, Const, Var
from compiler.ir.polynomials import Poly
from compiler.ir.sizes import at_most
from compiler.ir.structured import barrier, call, carried_through, field, make_tuple, pack, unpack
from compiler.kernels.ops import LOAD
from compiler.text.expressions import SIZE, Expr

UNKNOWN, OR_MINUS_INFINITY, FINITE = range(3)
ANY_SIGN, NOT_NEGATIVE, POSITIVE = range(3)


class Fact(NamedTuple):
    """Each part says less as it gets smaller."""

    finite: int = FINITE
    sign: int = ANY_SIGN


NO_FACT = Fact(UNKNOWN)
_MOVES = {
    *(ops.alias, ops.stop_gradient, ops.reshape, ops.transpose, ops.broadcast_to, ops.astype),
    *(ops.concatenate, ops.split, ops.min, ops.minimum, make_tuple, field, pack, barrier),
}
_TOTAL = {  # finite for all finite operands
    *(ops.negative, ops.subtract, ops.sin, ops.cos, ops.tanh, ops.sinh, ops.arctan, ops.arcsinh),
    *(ops.erf, ops.cbrt, ops.expm1, ops.sign, ops.floor, ops.ceil, ops.rint, ops.trunc),
    *(ops.logaddexp, ops.arctan2, ops.copysign, ops.matmul, ops.cumsum, ops.prod, ops.add_at),
    *("np.heaviside", ops.hypot),
}


def meet(facts: Sequence[Fact]) -> Fact:
    """What holds of all of them."""
    return Fact(*map(min, zip(Fact(FINITE, POSITIVE), *facts))) if facts else Fact()


def _of_numbers(x: Any) -> Fact:
    x = np.asarray(x)
    if np.isfinite(x).all():
        return Fact(FINITE, POSITIVE if (x > 0).all() else int((x >= 0).all()))
    return Fact(OR_MINUS_INFINITY) if (x < np.inf).all() else NO_FACT


def _transfer(op: Any, facts: Sequence[Fact], operands: Sequence[Any], adds_up: bool) -> Fact:
    """What follows for an op's result. `adds_up`: a sum of its first operand is positive."""
    both = meet(facts)
    x, y = (*facts, NO_FACT, NO_FACT)[:2]
    match op:
        case _ if op in _MOVES:
            return both
        case _ if op in (ops.index, LOAD):
            return x
        case ops.where:
            return meet(facts[1:])
        case ops.update:
            return meet(facts[:2])
        case ops.max if x.finite:  # were all of them -inf, the value itself would be lost
            return Fact(FINITE, x.sign)
        case ops.maximum if both.finite:
            return Fact(max(x.finite, y.finite), max(x.sign, y.sign))
        case ops.exp | ops.exp2 if x.finite:
            return Fact(FINITE, POSITIVE if x.finite == FINITE else NOT_NEGATIVE)
        case ops.add | ops.subtract if both.finite == OR_MINUS_INFINITY:
            return Fact(OR_MINUS_INFINITY) if op is ops.add or y.finite == FINITE else NO_FACT
        case _ if both.finite < FINITE:
            return NO_FACT
        case ops.add:
            return Fact(FINITE, max(x.sign, y.sign) if both.sign else ANY_SIGN)
        case ops.sum | "np.mean":
            return Fact(FINITE, POSITIVE if adds_up else x.sign)
        case ops.multiply:
            return Fact(FINITE, max(both.sign, operands[0] == operands[1]))
        case ops.absolute:
            return Fact(FINITE, max(x.sign, NOT_NEGATIVE))
        case ops.cosh:
            return Fact(FINITE, POSITIVE)
        case ops.divide if y.sign == POSITIVE or getattr(operands[1], "value", False):
            return both
        case ops.sqrt | ops.log1p if x.sign:
            return x
        case ops.log | ops.log2 | ops.log10 if x.sign == POSITIVE:
            return Fact()
        case ops.power:
            n: Any = getattr(operands[1], "value", -1)
            if x.sign == POSITIVE or (n >= 0 and x.sign):
                return x
            return Fact(FINITE, int(n % 2 == 0)) if n >= 0 and n % 1 == 0 else NO_FACT
    return Fact() if op in _TOTAL else NO_FACT


class Finiteness:
    """A fixed point over the whole module. A fact starts at its first value, and only weakens."""

    def __init__(
        self, module: Module, originals: Mapping[Any, Any], not_finite: Collection[Var]
    ) -> None:
        self.module, self.originals = module, originals
        self.definitions = {
            var: b for f in module.functions.values() for b in f.body.walk() for var in b.results
        }
        self.facts = {
            x: _result(x.type, NO_FACT) if x in not_finite else Fact() for x in module.main.params
        }
        self._changed = True
        while self._changed:
            self._changed, self._entered = False, {module.entry}
            self._block(module.main.body)

    def of(self, atom: Atom, unseen: Fact = NO_FACT) -> Fact:
        atom = self.originals.get(atom, atom)
        if isinstance(atom, Poly):  # a size. The mean of nothing has no finite value to keep
            return Fact(FINITE, POSITIVE if at_most(0, atom) else ANY_SIGN)
        if isinstance(atom, Const):
            return _of_numbers(atom.value) if hasattr(atom.type, "dtype") else Fact()
        return self.facts.get(atom, unseen)

    def _of_expression(self, e: Expr) -> Fact:
        if e.op is None:
            return self.of(e.atom)
        if e.op == SIZE:
            return Fact(FINITE, POSITIVE)
        if e.op is ops.constant:
            return _of_numbers(e.attrs["data"].array)
        atoms, facts = [x.atom or x for x in e.operands], list(map(self._of_expression, e.operands))
        first = e.operands[0] if e.operands else e
        of_exp = ops.exp in (first.op, getattr(self.definitions.get(first.atom), "op", None))
        return _result(e.type, _transfer(e.op, facts, atoms, of_exp))

    def is_finite(self, e: Expr) -> bool:
        return self._of_expression(e).finite == FINITE

    def learn(self, var: Var, e: Expr) -> None:
        """`var = e`, where a factor that may be non-finite may have cancelled."""
        self.facts[var] = max(self.of(var), self._of_expression(e))

    def after(self, binding: Binding, facts: list[Fact]) -> Fact:
        """What holds of a binding's results, given this of its operands."""
        if binding.op is ops.constant:
            return _of_numbers(binding.attrs["data"].array)
        first = self.definitions.get(next(iter(binding.operands), None))  # type: ignore[arg-type]
        of_exp = first is not None and first.op is ops.exp
        is_of_ties = getattr(binding.origin.adjoint_of, "op", None) in (ops.max, ops.min)
        is_count = is_of_ties and first is not None and first.op is ops.astype
        return _transfer(binding.op, facts, binding.operands, of_exp or is_count)

    def _learn(self, targets: Sequence[Var], facts: Sequence[Fact]) -> None:
        for var, fact in zip(targets, facts):
            old, fact = self.facts.get(var), _result(var.type, fact)
            self.facts[var] = new = fact if old is None else meet([old, fact])
            self._changed |= old is not None and new != old

    def _block(self, block: Block) -> None:
        for binding in block.bindings:
            facts = [self.of(x) for x in binding.operands]
            if binding.op is call:
                self._call(binding, facts)
            elif binding.op in (ops.for_loop, ops.while_loop):
                params, ends = carried_through(binding)
                self._learn(params, facts[1:])
                self._learn(binding.blocks[0].params[: binding.op is ops.for_loop], [Fact()])
                self._block(binding.blocks[0])
                self._learn(params, [self.of(x) for x in ends])
                self._learn(binding.results, [self.of(x) for x in params])
            elif binding.blocks:  # a branch or a kernel
                for inner in binding.blocks:
                    self._learn(inner.params, [Fact()] * len(inner.params))
                    self._block(inner)
                    ends = inner.results[-len(binding.results) :]
                    finite = (min(self.of(x).finite, meet(facts).finite) for x in ends)
                    self._learn(binding.results, [Fact(x) for x in finite])
            else:
                fact = facts[0] if binding.op is unpack else self.after(binding, facts)
                self._learn(binding.results, [fact] * len(binding.results))

    def _call(self, binding: Binding, facts: list[Fact]) -> None:
        callee = self.module.functions[binding.attrs["callee"]]
        is_first = callee.body.results[0] not in self.facts
        self._learn(callee.params, facts)
        if callee.name not in self._entered:
            self._entered.add(callee.name)
            self._block(callee.body)
            self._changed |= is_first and callee.body.results[0] in self.facts
        self._learn(binding.results, [self.of(x, Fact()) for x in callee.body.results])


def _result(type_: Any, fact: Fact) -> Fact:
    """Integers and booleans are finite, whatever made them."""
    kind = getattr(getattr(type_, "dtype", None), "kind", "f")
    return fact if kind == "f" else Fact(FINITE, NOT_NEGATIVE if kind in "bu" else ANY_SIGN)
