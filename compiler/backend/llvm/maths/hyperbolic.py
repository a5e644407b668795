"""sinh, cosh and their inverses, from `expm1` and `log1p`, in forms where nothing cancels.

With e = exp(x) - 1, sinh x = (e + e / (e + 1)) / 2. Both terms have the sign of x, whereas
exp(x) - exp(-x) loses every digit near 0.
"""

import math

from compiler.backend.llvm.builder import Register, intrinsic, select

from .exponential import exp, expm1
from .floats import copysign, limits
from .logarithm import log1p

HUGE = 1e15  # beside which 1 is nothing, and whose square is still finite


def _is_near_overflow(x: Register) -> Register:
    """There exp(x) is infinite a little before half of it is."""
    return abs(x) > math.floor(math.log(limits(x).max))


def sinh(x: Register) -> Register:
    large = _is_near_overflow(x)
    e = expm1(select(large, abs(x) * 0.5, abs(x)))
    return copysign(select(large, 0.5 * e * e, 0.5 * (e + e / (e + 1))), x)


def cosh(x: Register) -> Register:
    large = _is_near_overflow(x)
    e = exp(select(large, abs(x) * 0.5, abs(x)))
    return select(large, 0.5 * e * e, 0.5 * e + 0.5 / e)


def _log1p_or_log_of_twice(x: Register, usual: Register) -> Register:
    huge = x > HUGE
    return log1p(select(huge, x, usual)) + select(huge, x.like(math.log(2)), 0)


def arcsinh(x: Register) -> Register:
    size, square = abs(x), x * x
    return copysign(
        _log1p_or_log_of_twice(size, size + square / (1 + intrinsic("sqrt", square + 1))), x
    )


def arccosh(x: Register) -> Register:
    t = x - 1
    return select(t < 0, math.nan, _log1p_or_log_of_twice(x, t + intrinsic("sqrt", t * (x + 1))))


def arctanh(x: Register) -> Register:
    twice = 2 * abs(x)
    ratio = twice / (1 - abs(x))
    return copysign(0.5 * log1p(select(twice < 1, twice + abs(x) * ratio, ratio)), x)
