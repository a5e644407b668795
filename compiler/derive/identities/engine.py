'''The engine that rewrites a derivation's expressions, and what it knows in each block.

    @identity(ops.transpose)
    def transposes_cancel(e, scope):
        """x.T.T  →  x"""

These identities hold for real numbers, not for floats, so the compiler never applies them to code
that it runs. A rule may return a smaller shape or another dtype: the engine fits it.
'''

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from compiler import ops
from compiler.ir.nodes import Var
from compiler.ir.structured import field as field_op
from compiler.ir.types import Tensor
from compiler.ops.algorithms.matrices import cholesky_op, solve_op
from compiler.ops.algorithms.sorting import sort_op, stable_order
from compiler.text.expressions import SIZE, Expr, apply, leaf, number

from .finiteness import Finiteness
from .products import Product, cast

Rule = Callable[[Expr, "Scope"], Expr | None]
IDENTITIES: dict[Any, list[Rule]] = defaultdict(list)
ELEMENTWISE = "elementwise"  # in place of an op: every op of that kind
_WEIGHTS: dict[Any, float] = {
    **dict.fromkeys((solve_op, cholesky_op, stable_order, sort_op), 4),
    ops.matmul: 4,
    ops.negative: 0.5,
    ops.transpose: 0.1,
    ops.broadcast_to: 0.1,
}
_WEIGHTS |= {ops.astype: 0.1, ops.reshape: 0.5, ops.iota: 0.1, SIZE: 0, field_op: 0}


def identity(*heads: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for head in heads:
            IDENTITIES[head].append(rule)
        return rule

    return register


def weight(e: Expr) -> float:
    """What one node costs a reader."""
    if e.op is ops.index and not any(i.ndim for i in e.operands[1:]):
        return 0.4
    return 0 if e.op is None else _WEIGHTS.get(e.op, 1)


@dataclass
class Context:
    """What all the blocks of one derivation share."""

    finiteness: Finiteness
    is_all_float64: bool  # then a Python float can stand wherever a NumPy one did
    used: list[Callable[..., Any]] = field(default_factory=list)  # each rule, as it is applied


class Scope:
    """The forward values of one block and of those around it."""

    def __init__(self, context: Context, outer: Scope | None = None) -> None:
        def inside(name: str) -> ChainMap:
            return getattr(outer, name).new_child() if outer else ChainMap()

        self.context = context
        self.named: ChainMap[Expr, Var] = inside("named")  # by what they compute
        self.temporaries: ChainMap[Expr, Var] = inside("temporaries")
        # By one of its factors: a product, and a shorter one that equals it.
        self.shorter: ChainMap[Expr, tuple[tuple[Product, Product], ...]] = inside("shorter")
        self._simplest: dict[Expr, Expr] = {}

    def cost(self, e: Expr) -> float:
        """How long it is to read. A long forward value will get a name."""
        if e.op is None:
            return 0
        found = weight(e) + sum([self.cost(x) for x in e.operands])
        return min(found, 1.25) if e in self.temporaries else found

    def fit(self, e: Expr, type_: Any) -> Expr:
        """`e` with this dtype and shape."""
        if not isinstance(type_, Tensor) or e.type == type_:
            return e
        if e.op is ops.broadcast_to:
            return self.fit(e.operands[0], type_)
        is_free = type_.weak or (self.context.is_all_float64 and type_.is_float)
        if e.type.dtype != type_.dtype or (e.type.weak and not is_free):
            is_number = is_free and e.constant is not None and type_.is_float
            e = number(float(e.constant)) if is_number else cast(e, type_.dtype)
        return e if e.shape == type_.shape else apply(ops.broadcast_to, e, shape=type_.shape)

    def simplify(self, e: Expr) -> Expr:
        if e.op is None or e in self.temporaries:
            return leaf(self.named[e]) if e in self.named else e
        if e not in self._simplest:
            found = self._rewritten(e.over(tuple([self.simplify(x) for x in e.operands])))
            self._simplest[e] = self._simplest[found] = found
        return self._simplest[e]

    def final(self, e: Expr) -> Expr:
        """Marks a rule's result as one that needs no more rewriting."""
        return self._simplest.setdefault(e, e)

    def _rewritten(self, e: Expr) -> Expr:
        if e in self.named:
            return leaf(self.named[e])
        if e in self.temporaries or e in self._simplest or not isinstance(e.type, Tensor):
            return self._simplest.get(e, e)
        for rule in (*IDENTITIES[e.op], *IDENTITIES[getattr(e.op, "kind", None)]):
            found = rule(e, self)
            if found is not None and self.fit(found, e.type) != e:
                self.context.used.append(rule)
                return self.fit(self.simplify(found), e.type)
        return e
