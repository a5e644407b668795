"""sin, cos and tan, for arguments up to `reach`.

Write |x| = n·π/2 + r with |r| ≤ π/4. Two polynomials give sin r and cos r, and the last two bits
of n say which of them is the answer, and with which sign. For x = 2, n is 1, so sin x = cos 0.43.
"""

import math
from collections.abc import Callable

from compiler.backend.llvm.builder import Register, multiply_add, select

from . import coefficients
from .floats import PI, from_bits, limits, nearest_integer, pieces, polynomial, sign_bit, to_bits

Reduction = Callable[[Register], tuple[Register, Register, Register]]


def _turn_bits(x: Register) -> int:
    """How many bits n may have."""
    return 22 if x.type.bits == 64 else 16 if x.function.has_fma else 10


def reach(x: Register) -> float:
    """Beyond this, a few floats no longer hold enough digits of π."""
    return 2.0 ** _turn_bits(x)


def _reduce(x: Register) -> tuple[Register, Register, Register]:
    """r, r², and an integer that ends in the bits of n, for an x that is not negative."""
    digits = limits(x).nmant + 1
    # Without a fused multiply-add, n times a piece of π is exact only if the piece is short.
    widths = [digits] * 2 if x.function.has_fma else [digits - _turn_bits(x)] * 3
    r = x
    n, turns = nearest_integer(r, 2 / math.pi)
    for piece in pieces(PI / 2, *widths, digits):
        nearly, r = r, multiply_add(n, -piece, r)
    return r, nearly * nearly, turns  # the last piece is too small for the square to wait for it


def _quarter_turns(x: Register, reduce: Reduction) -> tuple[Register, Register, Register]:
    """sin r, cos r, and the bits of n."""
    r, square, turns = reduce(abs(x))
    sine = multiply_add(r * square, polynomial(square, coefficients.SIN), r)
    return sine, multiply_add(square, polynomial(square, coefficients.COS), 1), turns


def _is_odd(turns: Register) -> Register:
    return (turns & 1).ne(0)


def _turned_sine(sine: Register, cosine: Register, turns: Register) -> Register:
    """The bits of sin(r + turns·π/2)."""
    half_turns = turns >> 1 << (turns.type.bits - 1)
    return to_bits(select(_is_odd(turns), cosine, sine)) ^ half_turns


def sin(x: Register, reduce: Reduction = _reduce) -> Register:
    return from_bits(_turned_sine(*_quarter_turns(x, reduce)) ^ sign_bit(x))


def cos(x: Register, reduce: Reduction = _reduce) -> Register:
    sine, cosine, turns = _quarter_turns(x, reduce)
    return from_bits(_turned_sine(sine, cosine, turns + 1))


def tan(x: Register, reduce: Reduction = _reduce) -> Register:
    sine, cosine, turns = _quarter_turns(x, reduce)
    odd = _is_odd(turns)
    return from_bits(to_bits(select(odd, -cosine, sine) / select(odd, sine, cosine)) ^ sign_bit(x))
