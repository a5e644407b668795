"""Arithmetic, with the derivative of each op. In every rule, `z = op(x, y)`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..ir.op import OnInts, Trait
from ..ir.ranges import Range, at_corners, magnitude
from ..ir.value import Value
from ..kernels.integers import bound_of_power
from .casts import cast
from .elementwise import POLYNOMIAL, POSITIVE, UNIT, Rule, elementwise

__all__ = [
    "absolute",
    "add",
    "ceil",
    "copysign",
    "divide",
    "floor",
    "floor_divide",
    "fmod",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "power",
    "remainder",
    "rint",
    "sign",
    "subtract",
    "trunc",
]

_quotient, _power = at_corners(np.divide), at_corners(np.power)


def _dividing(x: Range, y: Range) -> Trait:
    return Trait.FINITE if y.is_nonzero else Trait.POLE


add = elementwise(
    np.add,
    lambda g, z, x, y: g,
    lambda g, z, x, y: g,
    symbol="+",
    bounds=at_corners(np.add),
    traits=Trait.FORWARDS,
    on_ints=OnInts(operator.add, operator.add, grows=True),
)
subtract = elementwise(
    np.subtract,
    lambda g, z, x, y: g,
    lambda g, z, x, y: -g,
    symbol="-",
    bounds=at_corners(np.subtract),
    traits=Trait.FORWARDS,
    on_ints=OnInts(operator.sub, operator.add, grows=True),
)
multiply = elementwise(
    np.multiply,
    lambda g, z, x, y: g * y,
    lambda g, z, x, y: g * x,
    symbol="*",
    bounds=at_corners(np.multiply),
    linear_in=(0, 1),
    traits=Trait.FINITE,
    on_ints=OnInts(operator.mul, operator.mul, grows=True),
)
divide = elementwise(
    np.divide,
    lambda g, z, x, y: g / y,
    lambda g, z, x, y: -g * z / y,
    symbol="/",
    linear_in=(0,),
    traits=lambda x, y: _dividing(x, y) | Trait.LEVELS_OFF,
    bounds=lambda x, y: _quotient(x, y) if y.is_nonzero else Range(),
    cost=4,
)
negative = elementwise(
    np.negative,
    lambda g, z, x: -g,
    symbol="-",
    traits=Trait.FORWARDS,
    bounds=at_corners(np.negative),
    on_ints=OnInts(operator.neg, lambda a: a),
)


def power_by_base(g: Value, z: Value, x: Value, y: Value) -> Any:
    """y * x ** (y - 1), which is exactly 0 where y is 0"""
    if y.constant is not None:
        n = float(y.constant) if not y.type.weak else y.constant
        if n in (0, 1, 2):
            return None if n == 0 else g if n == 1 else g * (2 * x)
        return g * (n * x ** (n - 1))
    y = cast(y, z.dtype)
    return g * (y * x ** np.where((x == 0) & (y == 0), 1, y - 1))


def power_by_exponent(g: Value, z: Value, x: Value, y: Value) -> Any:
    """z * log(x), which is exactly 0 where x is 0, or z is"""
    x = cast(x, z.dtype)
    return g * (z * np.log(x if x.constant else np.where((x == 0) | (z == 0), 1, x)))


def _traits_of_power(x: Range, y: Range) -> Trait:
    n = y.constant
    if n is None:
        flat = Trait.SATURATES if x.constant is not None else Trait.LEVELS_OFF
        return flat | (Trait.OVERFLOWS if x.is_positive else Trait.UNKNOWN)
    size = Trait.FINITE if abs(n) <= 4 or x.is_bounded else Trait.OVERFLOWS
    if n < 0:
        size |= Trait.SATURATES if n < -1 else Trait.LEVELS_OFF
    if x.is_positive or (float(n).is_integer() and (n >= 0 or x.is_nonzero)):
        return size
    return size | (Trait.POLE if n < 0 else Trait.VERTICAL)  # x ** 2.5 is so at the third order


def _bounds_of_power(x: Range, y: Range) -> Range:
    x = magnitude(x) if y.constant is not None and y.constant % 2 == 0 else x
    return _power(x, y) if x.low >= 0 else Range()


power = elementwise(
    np.power,
    power_by_base,
    power_by_exponent,
    symbol="**",
    sample=(UNIT, POSITIVE),
    traits=_traits_of_power,
    bounds=_bounds_of_power,
    on_ints=OnInts(lambda a, n: a ** min(n, 64 + n % 2), bound_of_power, grows=True),
    cost=POLYNOMIAL,
)

floor_divide = elementwise(
    np.floor_divide,
    symbol="//",
    traits=_dividing,
    on_ints=OnInts(lambda a, b: a // b if b else 0, lambda a, b: a),
    cost=POLYNOMIAL,
)
remainder = elementwise(
    np.remainder,
    lambda g, z, x, y: g,
    lambda g, z, x, y: -g * (x // y),
    symbol="%",
    traits=_dividing,
    on_ints=OnInts(bound=lambda a, b: b),
    cost=POLYNOMIAL,
)
fmod = elementwise(
    np.fmod,
    lambda g, z, x, y: g,
    lambda g, z, x, y: -g * np.rint((x - z) / y),
    traits=_dividing,
    cost=POLYNOMIAL,
)


def to_the_winner(g: Value, wins: Any, ties: Any) -> Any:
    """All of the gradient where this operand was chosen, and half of it at a tie."""
    return np.where(wins, g, np.where(ties, 0.5 * g, 0))


def _to_the_first_if(wins: np.ufunc) -> tuple[Rule, Rule]:
    return (
        lambda g, z, x, y: np.where(wins(x, y), g, 0),
        lambda g, z, x, y: np.where(wins(x, y), 0, g),
    )


maximum = elementwise(
    np.maximum,
    lambda g, z, x, y: to_the_winner(g, x > y, x == y),
    lambda g, z, x, y: to_the_winner(g, x < y, x == y),
    traits=Trait.FORWARDS,
    bounds=at_corners(np.maximum),
    selects=lambda i, z, x, y: (x > y if i else x < y, False),
    one_sided=(_to_the_first_if(np.greater), _to_the_first_if(np.greater_equal)),
)
minimum = elementwise(
    np.minimum,
    lambda g, z, x, y: to_the_winner(g, x < y, x == y),
    lambda g, z, x, y: to_the_winner(g, x > y, x == y),
    traits=Trait.FORWARDS,
    bounds=at_corners(np.minimum),
    selects=lambda i, z, x, y: (x < y if i else x > y, False),
    one_sided=(_to_the_first_if(np.less_equal), _to_the_first_if(np.less)),
)
absolute = elementwise(
    np.absolute,
    lambda g, z, x: g * np.sign(x),
    symbol="abs",
    traits=Trait.FINITE,
    bounds=magnitude,
    one_sided=(
        [lambda g, z, x: np.where(x > 0, g, -g)],
        [lambda g, z, x: np.where(x >= 0, g, -g)],
    ),
    on_ints=OnInts(abs, lambda a: a),
)
copysign = elementwise(
    np.copysign, lambda g, z, x, y: g * np.sign(x) * np.sign(z), None, traits=Trait.FINITE
)

# Steps: flat wherever they have a derivative.
sign = elementwise(np.sign, bounds=lambda x: Range(-1, 1))
floor = elementwise(np.floor)
ceil = elementwise(np.ceil)
rint = elementwise(np.rint)
trunc = elementwise(np.trunc)
