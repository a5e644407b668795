"""The tools that the functions share: a float's bits, polynomials, and arithmetic with no rounding.

A float32 is a sign, 8 bits of exponent and 23 of fraction, so shifting the integer n + 127 left
by 23 makes the float 2**n. And a sum can be had exactly, as two floats: `exact_sum(1, 1e-30)` is
`(1, 1e-30)`, the rounded sum and what the rounding lost.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import numpy as np

from compiler.backend.llvm.builder import (
    F32,
    F64,
    I32,
    I64,
    Operand,
    Register,
    intrinsic,
    multiply_add,
)

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068001")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603332790")


def limits(x: Register) -> np.finfo:
    return np.finfo(np.float32 if x.type.bits == 32 else np.float64)


def in_float64(function: Callable[..., Register]) -> Callable[..., Register]:
    """For float32, the function computes in float64, and rounds once at the end."""

    @functools.wraps(function)
    def widened(*operands: Register) -> Register:
        if operands[0].type.bits == 64:
            return function(*operands)
        return function(*(each.cast("fpext", F64) for each in operands)).cast("fptrunc", F32)

    return widened


def bias(x: Register) -> int:
    """What the exponent field holds for 2**0."""
    return limits(x).maxexp - 1


def to_bits(x: Register) -> Register:
    return x.cast("bitcast", I32 if x.type.bits == 32 else I64)


def from_bits(bits: Register) -> Register:
    return bits.cast("bitcast", F32 if bits.type.bits == 32 else F64)


def sign_bit(x: Register) -> Register:
    return to_bits(x) & to_bits(x.like(-0.0))


def copysign(x: Register, sign: Register) -> Register:
    return intrinsic("copysign", x, sign)


def power_of_two(biased: Register) -> Register:
    """The float whose exponent field is the low bits of this integer."""
    return from_bits(biased << limits(biased).nmant)


def nearest_integer(x: Register, scale: float, offset: int = 0) -> tuple[Register, Register]:
    """n = rint(x * scale) as a float, and an integer whose low bits are n + offset.

    Floats near 1.5 * 2**23 are one apart, so adding that number rounds, and leaves n in the bits.
    """
    shift = 1.5 * 2.0 ** limits(x).nmant + offset
    shifted = multiply_add(x, scale, shift)
    return shifted - shift, to_bits(shifted)


def pieces(number: Fraction, *widths: int) -> list[float]:
    """Floats that add up to `number`, each with so many significant bits.

    A short piece times a small integer is exact, which is how x - n·π keeps its digits.
    """
    found = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(number)[1] - width)
        found.append(float(round(number / unit) * unit))
        number -= Fraction(found[-1])
    return found


def polynomial(x: Register, table: Mapping[int, Sequence[float]]) -> Register:
    coefficients = table[x.type.bits]
    if len(coefficients) < 4:
        return _horner(x, coefficients)
    if len(coefficients) == 4:  # Estrin's scheme: two steps in a row, where Horner's has three
        return multiply_add(_horner(x, coefficients[2:]), x * x, _horner(x, coefficients[:2]))
    # The even and the odd terms do not wait for each other, which halves the delay.
    square = x * x
    return multiply_add(_horner(square, coefficients[1::2]), x, _horner(square, coefficients[::2]))


def _horner(x: Register, coefficients: Sequence[float]) -> Register:
    total = x.like(coefficients[-1])
    for each in reversed(coefficients[:-1]):
        total = multiply_add(total, x, each)
    return total


def exact_sum(larger: Register, smaller: Register) -> tuple[Register, Register]:
    """The rounded sum and its error. `larger` must be zero or have the larger exponent."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_product(x: Register, y: Operand) -> tuple[Register, Register]:
    """The rounded product and its error."""
    product = x * y
    if x.function.has_fma:
        return product, multiply_add(x, y, -product)
    (a, b), (c, d) = _halves(x), _halves(x.like(y))  # Dekker: halves multiply exactly
    return product, a * c - product + a * d + b * c + b * d


def _halves(x: Register) -> tuple[Register, Register]:
    spread = x * (2.0 ** (limits(x).nmant // 2 + 1) + 1)
    high = spread - (spread - x)
    return high, x - high
