"""exp, and the functions made from it.

Write x = n·ln 2 + r with a whole n and |r| ≤ 0.35. Then exp(x) = 2**n · exp(r): the first factor
is built from bits, and a short polynomial gives the second. For x = 10, n is 14 and r is 0.296.
"""

import math

from compiler.backend.llvm.builder import Operand, Register, maximum, minimum, multiply_add, select

from . import coefficients
from .floats import (
    LN2,
    bias,
    copysign,
    exact_sum,
    from_bits,
    limits,
    nearest_integer,
    pieces,
    polynomial,
    power_of_two,
    sign_bit,
    to_bits,
)

# (exp(2r) - 1) / 2 = r + r² P(r)
_HALF_EXP = {
    bits: [each * 2 ** (k + 1) for k, each in enumerate(row)]
    for bits, row in coefficients.EXP.items()
}


def ln2_pieces(x: Register) -> list[float]:
    """ln 2 in two floats, the first so short that its product with any exponent is exact."""
    digits = limits(x).nmant + 1
    return pieces(LN2, digits - limits(x).nexp - 1, digits)


def _reduce(x: Register, offset: int) -> tuple[Register, Register]:
    """r, and n + offset in the low bits of an integer."""
    n, exponent = nearest_integer(x, 1 / math.log(2), offset)
    high, low = ln2_pieces(x)
    return multiply_add(n, -low, multiply_add(n, -high, x)), exponent


def _small_expm1(r: Register) -> Register:
    return multiply_add(r * r, polynomial(r, coefficients.EXP), r)


def _scale(head: Operand, tail: Register, exponent: Register) -> Register:
    """(head + tail) · 2**n, given n + 2·bias. It takes two factors to reach the denormals."""
    half = exponent >> 1
    first, second = power_of_two(half), power_of_two(exponent - half)
    return multiply_add(tail, first, first * head) * second


def _clamp(x: Register, doubling: float) -> tuple[Register, Register]:
    """Bring x into range, and say where the result is zero. It doubles as x grows by `doubling`.

    Those lanes go on with x = 0. Arithmetic that underflows is ten times slower on many
    processors, and half of a masked softmax underflows.
    """
    vanishes = x < (limits(x).minexp - limits(x).nmant - 1) * doubling
    return select(vanishes, 0, minimum(x, (limits(x).maxexp + 1) * doubling)), vanishes


def exp(x: Register) -> Register:
    x, vanishes = _clamp(x, math.log(2))
    r, exponent = _reduce(x, 2 * bias(x))
    return select(vanishes, 0, _scale(1, _small_expm1(r), exponent))


def exp2(x: Register) -> Register:
    x, vanishes = _clamp(x, 1)
    n, exponent = nearest_integer(x, 1, 2 * bias(x))
    return select(vanishes, 0, _scale(1, _small_expm1((x - n) * math.log(2)), exponent))


def long_exp(x: Register, rest: Register) -> Register:
    """exp(x + rest), for a tiny `rest`, with only one rounding that matters."""
    rest = select(abs(x) < 1000, rest, 0)
    x, vanishes = _clamp(x, math.log(2))
    n, exponent = nearest_integer(x, 1 / math.log(2), 2 * bias(x))
    high, low = ln2_pieces(x)
    r, rest = exact_sum(multiply_add(n, -high, x), multiply_add(n, -low, rest))
    head, lost = exact_sum(r.like(1), r)
    tail = multiply_add(r * r, polynomial(r, coefficients.EXP), multiply_add(rest, head, lost))
    return select(vanishes, 0, _scale(head, tail, exponent))


def expm1(x: Register) -> Register:
    # 2**n · (p + 1) - 1, computed at half size because 2**n alone may overflow.
    r, exponent = _reduce(
        minimum(maximum(x, -40), limits(x).maxexp * math.log(2) + 0.1), bias(x) - 1
    )
    half = power_of_two(exponent)
    result = multiply_add(half, _small_expm1(r), half - 0.5) * 2
    return select(abs(x) < float(limits(x).eps) / 4, x, result)


def tanh(x: Register) -> Register:
    # With e = exp(2x) - 1, tanh x = e / (e + 2), and nothing cancels. By 20 it has rounded to 1.
    # r and e are kept at half their size, which saves doubling x.
    size = minimum(abs(x), 20)
    n, exponent = nearest_integer(size, 2 / math.log(2), bias(x))
    high, low = ln2_pieces(x)
    if x.function.has_fma and x.type.bits == 32:  # ln 2 happens to be very near a float32
        r = multiply_add(n, -math.log(2) / 2, size)
    else:
        r = multiply_add(n, -low / 2, multiply_add(n, -high / 2, size))
    scale, small = power_of_two(exponent), multiply_add(r * r, polynomial(r, _HALF_EXP), r)
    e = multiply_add(scale, small, multiply_add(scale, 0.5, -0.5))
    return from_bits(to_bits(e / (e + 1)) | sign_bit(x))


def erf(x: Register) -> Register:
    size = minimum(abs(x), 4 if x.type.bits == 32 else 6)  # from here on it rounds to 1
    near = multiply_add(size, polynomial(size * size, coefficients.ERF), size)
    far = 1 - exp(polynomial(size - 1, coefficients.ERF_TAIL))
    return copysign(select(size < 1, near, far), x)
