"""Identities of `where`."""

from __future__ import annotations

from fractions import Fraction

from .. import ops
from ..text.expressions import Expr, apply, number
from .algebra import Scope, identity
from .products import factors, is_float, is_zero


@identity(ops.where)
def step_function(e: Expr, scope: Scope) -> Expr | None:
    """where(x > y, g, where(x == y, g / 2, 0))  →  g * heaviside(x - y, 0.5), for a finite g"""
    wins, g, rest = e.operands
    if wins.op not in (ops.greater, ops.less) or rest.op is not ops.where:
        return None
    ties, half, zero = rest.operands
    is_half = is_float(g) and factors(half) == factors(g).scaled(Fraction(1, 2))
    if ties.definition != (ops.equal, *wins.operands) or not is_half or not is_zero(zero):
        return None
    x, y = wins.operands if wins.op is ops.greater else wins.operands[::-1]
    gap = x if is_zero(y) and x.shape == wins.shape else apply(ops.subtract, x, y)
    if not is_float(gap) or not all(map(scope.context.finiteness.is_finite, (g, x, y))):
        return None
    return apply(ops.multiply, g, Expr("np.heaviside", (gap, number(0.5)), {}, gap.type))


@identity(ops.where)
def nothing_to_choose(e: Expr, scope: Scope) -> Expr | None:
    """where(c, x, x)  →  x,   where(c, where(c, x, 0), 0)  →  where(c, x, 0)"""
    test, x, y = e.operands
    if x == y or (is_zero(x) and is_zero(y)) or test.constant is not None:
        return y if test.constant is not None and not test.constant else x
    if x.op is ops.where and x.operands[0] == test and x.operands[1].type.dtype == x.type.dtype:
        return apply(ops.where, test, x.operands[1], y)
    return None
