"""Identities of sums and products. Of several ways to write one value, the shortest is kept."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from compiler import ops
from compiler.text.expressions import Expr, apply, leaf, number

from .engine import Scope, identity
from .products import (
    ARITHMETIC,
    ONE,
    Product,
    factors,
    is_float,
    is_sum,
    is_zero,
    like_terms_collected,
    single,
    summed,
    terms,
    written,
)

MOST_TERMS = 12  # in a sum that is expanded or factored


def _note(scope: Scope, long: Product, short: Product) -> None:
    keys = [x for x in long.powers if x.constant is None]
    if long.coefficient and len(keys) > 1:
        scope.shorter[keys[0]] = (*scope.shorter.get(keys[0], ()), (long, short))


def learn(scope: Scope, name: Expr, e: Expr) -> None:
    """Notes the products that are shorter with the forward value `e`, written as `name`."""
    if not is_float(e) or e.op not in ARITHMETIC:
        return
    match e.definition:
        case (ops.subtract, x, logarithm) if logarithm.op is ops.log and is_float(x):
            power = scope.simplify(apply(ops.exp, x))  # a log-softmax
            ratio = single(power).times(single(logarithm.operands[0], -1))
            _note(scope, ratio, single(apply(ops.exp, name)))
    # Only a quotient: a reader who sees `h * (1 - o)` for `o * t * (1 - o)` has lost the rule.
    product, *others = terms(e)
    if others or name is e or all(n > 0 for n in product.powers.values()):
        return
    match list(product.powers.items()):
        case [(below, -1)] if product.coefficient == 1 and len(both := terms(below)) == 2:
            if ONE in both:  # a sigmoid: with p = 1 / (1 + e), e / (1 + e) is 1 - p
                term, rest = both[both[0] == ONE], single(apply(ops.subtract, number(1), name))
                _note(scope, term.times(product), rest)
                _note(scope, term.times(single(name)), rest)
    _note(scope, product, single(name))


def reuse_forward_values(product: Product, scope: Scope) -> Product | None:
    """e / sum(e)  →  p, where the forward pass has computed that"""
    for factor in product.powers:
        for long, short in scope.shorter.get(factor, ()):
            if all(product.powers.get(x, 0) * n >= n * n for x, n in long.powers.items()):
                return product.times(short).times(long, -1)
    return None


def _is_scatter(e: Expr) -> bool:
    return e.op is ops.add_at and is_zero(e.operands[0])


def scale_what_is_scattered(product: Product, scope: Scope) -> Product | None:
    """p * add_at(c, g / p[i], i)  →  add_at(c * p, g, i)"""
    for scatter, power in product.powers.items():
        if scatter.op is not ops.add_at or power != 1 or scatter.operands[0].op is None:
            continue
        base, items, *indices = scatter.operands
        inner = factors(items)
        for other, n in product.powers.items():
            if other is not scatter and other.type == scatter.type and n > 0:
                picked = scope.simplify(apply(ops.index, other, *indices, **scatter.attrs))
                if inner.powers.get(picked, 0) < 0:
                    items = scope.fit(written(inner.times(single(picked))), items.type)
                    base = scope.fit(written(factors(base).times(single(other))), base.type)
                    new = scope.simplify(scatter.over((base, items, *indices)))
                    both = Product(ONE.coefficient, {scatter: 1, other: 1})
                    return product.times(single(new)).times(both, -1)
    return None


def _shortened(product: Product, scope: Scope, used: list[Any]) -> Product:
    for _ in range(8):
        for rule in (reuse_forward_values, scale_what_is_scattered):
            if (found := rule(product, scope)) is not None:
                used.append(rule)
                product = found
                break
        else:
            break
    return product


def multiply_out(product: Product, scope: Scope, used: list[Any], fully: bool) -> list[Product]:
    """(a / p + b) * p  →  a + b * p"""
    sums = [x for x, n in product.powers.items() if n == 1 and is_sum(x)]

    def spread(total: Expr) -> list[Product]:
        rest = product.times(single(total), -1)
        return [_shortened(rest.times(term), scope, used) for term in terms(total)]

    def cancels(total: Expr) -> bool:
        below = {x for term in terms(total) for x, n in term.powers.items() if n < 0}
        return any(product.powers.get(x, 0) > 0 for x in below)

    chosen = next(filter(cancels, sums), sums[0] if fully and sums else None)
    if chosen is None or math.prod(len(terms(x)) for x in sums) > MOST_TERMS:
        return [product]
    used.append(multiply_out)
    return [term for part in spread(chosen) for term in multiply_out(part, scope, used, fully)]


def take_outcommon_factors(parts: list[Product], scope: Scope, used: list[Any]) -> list[Product]:
    """a * c + b * c  →  (a + b) * c"""
    if not 1 < len(parts) <= MOST_TERMS:
        return parts
    counts = Counter((x, n > 0) for part in parts for x, n in part.powers.items())
    groups = [parts] + [
        [part for part in parts if part.powers.get(x, 0) * (1 if is_above else -1) > 0]
        for (x, is_above), count in counts.most_common(3)
        if 1 < count < len(parts)
    ]
    for group in groups:
        common = common_factor(group)
        if common == ONE:
            continue
        inner = take_outcommon_factors([x.times(common, -1) for x in group], scope, used)
        numbers, others = common.split(x for x in common.powers if x.constant is not None)
        one = _shortened(numbers.times(factors(summed(inner))).times(others), scope, used)
        trial = [one if x is group[0] else x for x in parts if x is group[0] or x not in group]
        if scope.cost(summed(trial)) < scope.cost(summed(parts)):
            used.append(take_outcommon_factors)
            return take_outcommon_factors(trial, scope, used)
    return parts


def common_factor(parts: list[Product]) -> Product:
    powers = {}
    for x, n in parts[0].powers.items():
        each = [part.powers.get(x, 0) for part in parts]
        if all(m * n > 0 for m in each):
            powers[x] = min(each, key=abs)
    top = math.gcd(*(part.coefficient.numerator for part in parts))
    bottom = math.gcd(*(part.coefficient.denominator for part in parts))
    sign = -1 if all(part.coefficient < 0 for part in parts) else 1
    return Product(Fraction(sign * top, bottom), powers)


def _assembled(parts: list[Product], e: Expr, scope: Scope, used: list[Any]) -> Expr:
    """The sum, in which what was scattered into zeros is added to the other terms instead."""
    scatters = []
    for part in parts:
        match [x for x in part.powers if x.ndim]:
            case [x] if _is_scatter(x) and part.powers[x] == 1 and x.type == e.type:
                scatters.append((part, x))
    others = [part for part in parts if all(part is not other for other, _ in scatters)]
    found = summed(take_outcommon_factors(others, scope, used))
    for part, scatter in scatters:
        _, items, *indices = scatter.operands
        scaled = written(part.times(single(scatter), -1).times(factors(items)))
        items = scope.fit(scaled, type(e.type)(scaled.shape, e.type.dtype))
        found = scatter.over((scope.fit(scope.final(found), e.type), items, *indices))
    return found


@identity(*ARITHMETIC)
def collect_factors_and_terms(e: Expr, scope: Scope) -> Expr | None:
    """1 * x  →  x,   x * y / x  →  y,   x + x  →  2 * x"""
    if not is_float(e) or factors(e) == single(e) and not is_sum(e):
        return None
    noted: list[Callable[..., Any]] = []
    plain = [_shortened(term, scope, noted) for term in terms(e)]
    ways = [(plain, noted)]
    for fully in (False, True):
        used = list(noted)
        parts = [term for part in plain for term in multiply_out(part, scope, used, fully)]
        if parts != ways[-1][0]:
            ways.append((parts, used))
    found = [
        (_assembled(like_terms_collected(parts), e, scope, used), used) for parts, used in ways
    ]
    best, used = min(found, key=lambda way: scope.cost(way[0]))
    scope.context.used += used
    return scope.final(leaf(scope.named[best]) if best in scope.named else best)
