"""log, and the functions made from it, power among them.

A float's bits give x = 2**n · (1 + f) with 1 + f between √½ and √2, so log x = n·ln 2 + log(1 + f).
For x = 10, n is 3 and f is 0.25. With s = f / (2 + f), the last term is 2s + 2s³/3 + 2s⁵/5 + ...,
and as |s| < 0.18, a few terms are enough.
"""

import math
from fractions import Fraction

from compiler.backend.llvm.builder import (
    F32,
    F64,
    Register,
    intrinsic,
    maximum,
    multiply_add,
    select,
)

from . import coefficients
from .exponential import exp, ln2_pieces, long_exp
from .floats import (
    LN2,
    LN10,
    bias,
    copysign,
    exact_product,
    exact_sum,
    from_bits,
    limits,
    pieces,
    polynomial,
    power_of_two,
    to_bits,
)


def _exponent(x: Register) -> tuple[Register, Register]:
    """n as a float, and n + bias as an integer, for a positive normal x."""
    biased = (to_bits(x) + (to_bits(x.like(1)) - to_bits(x.like(0.5**0.5)))) >> limits(x).nmant
    # Most processors cannot convert a vector of int64, so lay the integer into a float's fraction.
    unit = 2.0 ** limits(x).nmant
    return from_bits(biased | to_bits(x.like(unit))) - (unit + bias(x)), biased


def _split(x: Register) -> tuple[Register, Register]:
    """n and f."""
    digits = limits(x).nmant
    denormal = x < float(limits(x).tiny)
    x = select(denormal, x * 2.0**digits, x)
    n, biased = _exponent(x)
    fraction = from_bits(to_bits(x) - ((biased - bias(x)) << digits))
    return n - select(denormal, x.like(digits), 0), fraction - 1


def _join(n: Register, f: Register) -> Register:
    """n·ln 2 + log(1 + f). As 2s = f - s·f, the exact f leads and only small terms are rounded."""
    s = f / (f + 2)
    square = s * s
    high, low = ln2_pieces(f)
    small = multiply_add(s, multiply_add(square, polynomial(square, coefficients.LOG), -f), n * low)
    return multiply_add(n, high, f + small)


def _at_the_edges(x: Register, result: Register) -> Register:
    """A logarithm of x, put right for zero, negative numbers, infinity and NaN."""
    result = select(x < math.inf, result, x)
    return select(x > 0, result, select(x.eq(0), x.like(-math.inf), math.nan))


def log(x: Register) -> Register:
    return _at_the_edges(x, _join(*_split(x)))


def log1p(x: Register) -> Register:
    # 1 + x has lost digits of x, so it gives only n. Then f = x / 2**n + (1 / 2**n - 1).
    n, biased = _exponent(x + 1)
    scale = power_of_two(2 * bias(x) + 2 - biased) * 0.25  # 1 / 2**n may be denormal
    result = _join(n, multiply_add(x, scale, scale - 1))
    return select(x.eq(0), x, _at_the_edges(x + 1, result))


def _long_log(x: Register) -> tuple[Register, Register]:
    """log x to about 64 bits, as the sum of two float64."""
    n, f = _split(x)
    divisor, divisor_rest = exact_sum(f.like(2), f)
    s = f / divisor
    back, back_rest = exact_product(s, divisor)
    s_rest = (f - back - back_rest - s * divisor_rest) / divisor

    square, square_rest = exact_product(s, s)
    cube, cube_rest = exact_product(square, s)
    ratio, ratio_rest = pieces(Fraction(2, 3), 53, 53)
    second, rest = exact_product(cube, ratio)
    rest += multiply_add(square_rest, s, cube_rest) * ratio + cube * ratio_rest
    rest += 2 * s_rest * multiply_add(square, square + 1, 1)  # times the series' derivative
    rest += cube * square * polynomial(square, coefficients.LONG_LOG)

    high, low = ln2_pieces(x)
    total, first_lost = exact_sum(n * high, 2 * s)
    total, second_lost = exact_sum(total, second)
    return exact_sum(total, multiply_add(n, low, first_lost + second_lost + rest))


def _log_to_base(x: Register, log_of_base: Fraction) -> Register:
    """With digits to spare, so that log10(1000) is exactly 3."""
    if x.type.bits == 32:
        return (log(x.cast("fpext", F64)) * float(1 / log_of_base)).cast("fptrunc", F32)
    high, low = pieces(1 / log_of_base, 53, 53)
    head, tail = _long_log(x)
    product, rest = exact_product(head, high)
    return _at_the_edges(x, product + (rest + head * low + tail * high))


def log2(x: Register) -> Register:
    return _log_to_base(x, LN2)


def log10(x: Register) -> Register:
    return _log_to_base(x, LN10)


def _positive_power(x: Register, y: Register) -> Register:
    """exp(y · log x). exp magnifies the product's error up to 700 times, so it needs more bits."""
    if x.type.bits == 32:
        return exp(y.cast("fpext", F64) * log(x.cast("fpext", F64))).cast("fptrunc", F32)
    head, tail = _long_log(x)
    product, rest = exact_product(_at_the_edges(x, head), y)
    return long_exp(product, multiply_add(tail, y, rest))


def power(x: Register, y: Register) -> Register:
    result = select(abs(x).eq(1) & y.eq(y), 1, _positive_power(abs(x), y))
    whole = intrinsic("rint", y).eq(y)
    odd = whole & intrinsic("rint", y * 0.5).ne(y * 0.5)
    result = select(odd, copysign(result, x), result)
    result = select((x < 0) & (x > -math.inf) & ~whole, math.nan, result)
    return select(x.eq(1) | y.eq(0), 1, result)


def logaddexp(x: Register, y: Register) -> Register:
    result = log1p(exp(-abs(x - y))) + maximum(x, y)
    return select(x.eq(y), x + math.log(2), result)  # inf - inf is NaN
