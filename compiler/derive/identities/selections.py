"""Identities of `where`."""

from __future__ import annotations

from fractions import Fraction

from compiler import ops
from compiler.ir.types import Tensor
from compiler.text.expressions import Expr, apply, number

from .arithmetic import common_factor
from .engine import Scope, identity
from .products import (
    ONE,
    Product,
    factors,
    is_constant,
    is_float,
    is_zero,
    like_terms_collected,
    single,
    summed,
    terms,
    written,
)


@identity(ops.where)
def step_function(e: Expr, scope: Scope) -> Expr | None:
    """where(x > y, g, where(x == y, g / 2, 0))  →  g * heaviside(x - y, 0.5), for a finite g"""
    wins, g, rest = e.operands
    if wins.op not in (ops.greater, ops.less) or not is_float(g) or not is_float(rest):
        return None
    choice = next((x for x in factors(rest).powers if x.op is ops.where), None)
    if choice is None or not is_zero(choice.operands[2]):
        return None
    ties, share, _ = choice.operands
    half = factors(rest).times(single(choice), -1).times(factors(share))
    if ties.definition != (ops.equal, *wins.operands) or half != factors(g).scaled(Fraction(1, 2)):
        return None
    x, y = wins.operands if wins.op is ops.greater else wins.operands[::-1]
    gap = x if is_zero(y) and x.shape == wins.shape else apply(ops.subtract, x, y)
    if not is_float(gap) or not all(map(scope.context.finiteness.is_finite, (g, x, y))):
        return None
    return apply(ops.multiply, g, Expr("np.heaviside", (gap, number(0.5)), {}, gap.type))


@identity(ops.where)
def nothing_to_choose(e: Expr, scope: Scope) -> Expr | None:
    """where(c, x, x)  →  x,   where(True, x, y)  →  x"""
    test, x, y = e.operands
    if x == y or (is_zero(x) and is_zero(y)) or test.constant is not None:
        return y if test.constant is not None and not test.constant else x
    return None


def _given(e: Expr, test: Expr, holds: bool) -> Expr:
    """`e` at the entries where the test has that outcome."""
    if e.op is ops.where and e.operands[0] == test:
        chosen = _given(e.operands[1 if holds else 2], test, holds)
        return e.over((number(holds), chosen, chosen))
    is_root_of_zero = e.op is ops.power and (e.operands[1].constant or 0) > 0
    if holds and is_root_of_zero and test.definition == (ops.equal, e.operands[0], number(0)):
        return e.over((number(0.0), e.operands[1]))
    if getattr(e.op, "kind", "") != "elementwise" or not is_float(e):
        return e
    return e.over(tuple([_given(x, test, holds) for x in e.operands]))


@identity(ops.where)
def each_side_knows_its_test(e: Expr, scope: Scope) -> Expr | None:
    """where(c, where(c, g, 0) / x, 0)  →  where(c, g / x, 0)"""
    test, x, y = e.operands
    return e.over((test, _given(x, test, True), _given(y, test, False)))


@identity(ops.power)
def root_of_zero(e: Expr, scope: Scope) -> Expr | None:
    """0 ** 0.5  →  0"""
    x, n = e.operands
    return number(0.0) if is_zero(x) and (n.constant or 0) > 0 else None


def _selection(test: Expr, x: Expr, y: Expr, like: Expr, scope: Scope) -> Expr:
    if y.type != Tensor(y.shape, like.type.dtype):
        x = scope.fit(x, Tensor(x.shape, like.type.dtype))
    found = apply(ops.where, test, x, y)
    return scope.fit(found, Tensor(found.shape, like.type.dtype))


@identity(ops.where)
def scalars_leave_a_selection(e: Expr, scope: Scope) -> Expr | None:
    """where(c, x / n, y / n)  →  where(c, x, y) / n"""
    test, *sides = e.operands
    if not is_float(e) or not all(is_float(x) or is_zero(x) for x in sides):
        return None
    products = [factors(x) for x in sides if not is_zero(x)]
    common = common_factor(products)
    scale, _ = common.split(x for x in common.powers if is_constant(x))
    if scale == ONE or scale == ONE.scaled(-1) or all(map(is_constant, sides)):
        return None
    x, y = (x if is_zero(x) else scope.final(written(factors(x).times(scale, -1))) for x in sides)
    inner = scope.final(_selection(test, x, y, e, scope))
    return scope.final(written(scale.times(single(inner))))


@identity(ops.add, ops.subtract, ops.multiply, ops.divide)
def selections_combine(e: Expr, scope: Scope) -> Expr | None:
    """where(c, g, 0) * x + where(c, 0, g) * y  →  where(c, g * x, g * y), for finite x and y"""
    parts = terms(e) if is_float(e) else []
    choices = [x for part in parts for x, n in part.powers.items() if x.op is ops.where and n == 1]
    for test in list(dict.fromkeys(x.operands[0] for x in choices))[:3]:
        sides: tuple[list[Product], list[Product]] = [], []
        others = []
        for part in parts:
            own = (x for x in choices if x.operands[0] == test and part.powers.get(x) == 1)
            choice = next(own, None)
            rest = part.times(single(choice), -1) if choice else part
            if choice is None or not scope.context.finiteness.is_finite(written(rest)):
                others.append(part)
                continue
            for side, x in zip(sides, choice.operands[1:]):
                side += [rest.times(factors(scope.fit(x, Tensor(x.shape, e.type.dtype))))]
        if sides[0]:
            x, y = (summed(like_terms_collected(side)) for side in sides)
            one = scope.simplify(_selection(test, x, y, e, scope))
            found = summed(like_terms_collected([*others, *terms(one)]))
            if scope.cost(found) < scope.cost(e) - 0.75:
                return found
    return None


@identity(ops.bitwise_or, ops.bitwise_and)
def a_mask_twice(e: Expr, scope: Scope) -> Expr | None:
    """m | m  →  m"""
    x, y = e.operands
    return x if x == y or (x.op is e.op and y in x.operands) else None
