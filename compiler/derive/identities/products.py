"""Arithmetic as a sum of products, in which order and grouping do not count.

    -g * z / y / 2        Product(-1/2, {g: 1, z: 1, y: -1})

A factor may be smaller than the expression that it is in. Whoever needs the whole shape asks `fit`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from compiler import ops
from compiler.ir.polynomials import Size
from compiler.ir.types import INT, Tensor
from compiler.text.expressions import Expr, apply, number, size_leaf
from compiler.text.idioms import MEAN, terms_in

from .counts import count_of

ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.power)
_LARGEST = 10**9  # of a numerator or a denominator


class Product(NamedTuple):
    coefficient: Fraction
    powers: dict[Expr, int]

    def times(self, other: Product, power: int = 1) -> Product:
        powers = dict(self.powers)
        for factor, n in other.powers.items():
            powers[factor] = powers.get(factor, 0) + n * power
        coefficient = self.coefficient * other.coefficient**power
        return Product(coefficient, {factor: n for factor, n in powers.items() if n})

    def scaled(self, by: Fraction | int) -> Product:
        return Product(self.coefficient * by, self.powers)

    def split(self, chosen: Iterable[Expr]) -> tuple[Product, Product]:
        """The coefficient with the chosen factors, and the others."""
        taken = {factor: self.powers[factor] for factor in chosen}
        rest = {factor: n for factor, n in self.powers.items() if factor not in taken}
        return Product(self.coefficient, taken), Product(Fraction(1), rest)


ONE = Product(Fraction(1), {})


def single(factor: Expr, power: int = 1) -> Product:
    return Product(Fraction(1), {factor: power})


def is_float(e: Expr) -> bool:
    return isinstance(e.type, Tensor) and e.type.is_float


def is_sum(e: Expr) -> bool:
    return e.op in (ops.add, ops.subtract) and is_float(e)


def is_zero(e: Expr) -> bool:
    return unbroadcast(e).constant == 0


def is_constant(e: Expr) -> bool:
    """Whether it is a number, or is made of numbers and counts, such as `1 / x.size`."""
    e = unbroadcast(e)
    is_formula = e.op in ARITHMETIC and e.size < 6 and all(map(is_constant, e.operands))
    return e.constant is not None or count_of(e) is not None or is_formula


def unbroadcast(e: Expr) -> Expr:
    return unbroadcast(e.operands[0]) if e.op is ops.broadcast_to else e


def cast(e: Expr, dtype: np.dtype) -> Expr:
    if e.constant is not None:
        return number(dtype.type(e.constant))
    return apply(ops.astype, e, dtype=dtype, weak=False)


def _promoted(x: Expr, parent: Expr) -> Expr:
    """An operand as the float that NumPy makes of it, so that no integer meets another."""
    x = unbroadcast(x)
    is_exact = x.type.weak and x.type.dtype.kind != "b"
    return x if is_exact or x.type.dtype == parent.type.dtype else cast(x, parent.type.dtype)


def factors(e: Expr) -> Product:
    e = unbroadcast(e)
    if (x := e.constant) is not None:
        # A number such as 0.1 stays a factor, so that the reader finds it again.
        is_round = np.isfinite(x) and abs(x) < _LARGEST and float(x) * 4 % 1 == 0
        if is_round or not np.isfinite(x):
            return Product(Fraction(float(x)), {}) if is_round else single(number(float(x)))
        return Product(Fraction(-1 if x < 0 else 1), {number(float(str(abs(x)))): 1})
    if e.op is ops.astype and e.operands[0].type.weak and e.operands[0].type.dtype.kind != "b":
        return factors(e.operands[0]) if is_float(e) else single(e)
    is_count = e.type == INT and e.op in (ops.multiply, ops.negative)
    if e.op not in ARITHMETIC or not (is_float(e) or is_count) or is_sum(e):
        return single(e)
    x, y = factors(_promoted(e.operands[0], e)), e.operands[-1]
    if e.op is ops.negative:
        return x.scaled(-1)
    if e.op is ops.power:
        n = y.constant
        is_small = n is not None and n in range(-6, 7) and (n > 0 or x.coefficient)
        return ONE.times(x, int(n)) if is_small else single(e)
    other = factors(_promoted(y, e))
    if e.op is ops.divide and not other.coefficient:
        return single(e)
    return x.times(other, 1 if e.op is ops.multiply else -1)


def terms(e: Expr) -> list[Product]:
    e = unbroadcast(e)
    if not is_sum(e):
        product = factors(e)
        match list(product.powers.items()):
            case [(inner, 1)] if is_sum(inner) and abs(product.coefficient) == 1:
                return [term.scaled(product.coefficient) for term in terms(inner)]
        return [product]
    x, y = (terms(_promoted(operand, e)) for operand in e.operands)
    return x + (y if e.op is ops.add else [term.scaled(-1) for term in y])


def like_terms_collected(products: Iterable[Product]) -> list[Product]:
    found: dict[Any, Product] = {}
    for product in products:
        key = frozenset(product.powers.items())
        so_far = found.get(key, product.scaled(0))
        found[key] = Product(so_far.coefficient + product.coefficient, so_far.powers)
    return [product for product in found.values() if product.coefficient]


def divisor_for(product: Product, count: Size) -> Expr | None:
    """The factor below the line that is this count."""
    below = (x for x, n in product.powers.items() if n < 0)
    return next((x for x in below if count_of(x) == count or x == size_leaf(count)), None)


def _with_means(product: Product) -> Product:
    """sum(x) / n as one factor, which is written as a mean."""
    for factor, power in product.powers.items():
        is_total = factor.op is ops.sum and power == 1
        if is_total and (count := divisor_for(product, terms_in(factor))):
            mean = Expr(MEAN, factor.operands, factor.attrs, factor.type)
            rest = product.times(single(count)).powers
            return Product(product[0], {mean if x is factor else x: n for x, n in rest.items()})
    return product


def _chain(parts: Sequence[Expr]) -> Expr:
    found = parts[0]
    for part in parts[1:]:
        found = apply(ops.multiply, found, part)
    return found


def _rank(factor: Expr) -> tuple[bool, ...]:
    is_long = is_sum(factor) or factor.op in (ops.sum, MEAN)
    return factor.constant is None, factor.type != INT, is_long


def written(product: Product) -> Expr:
    """A product as an expression: numbers first, and one division at the end."""
    coefficient, powers = _with_means(product)
    if not coefficient:
        return number(0.0)
    top, bottom = abs(coefficient.numerator), coefficient.denominator
    if max(top, bottom) > _LARGEST:
        top, bottom = abs(float(coefficient)), 1  # type: ignore[assignment]
    above, below = ([number(n)] if n != 1 else [] for n in (top, bottom))
    for factor in sorted(powers, key=_rank):
        n = abs(powers[factor])
        power = factor if n == 1 else apply(ops.power, factor, number(n))
        (above if powers[factor] > 0 else below).append(power)
    first, *others = above or [number(1)]
    if coefficient < 0:
        first = apply(ops.negative, first) if first.constant is None else number(-first.constant)
    found = _chain([first, *others])
    return apply(ops.divide, found, _chain(below)) if below else found


def summed(products: Sequence[Product]) -> Expr:
    """A sum as an expression, with a positive term first if it has one."""
    if not products:
        return number(0.0)
    start = next((k for k, product in enumerate(products) if product.coefficient > 0), 0)
    found = written(products[start])
    for product in (*products[:start], *products[start + 1 :]):
        is_positive = product.coefficient > 0
        term = written(product if is_positive else product.scaled(-1))
        found = apply(ops.add if is_positive else ops.subtract, found, term)
    return found
