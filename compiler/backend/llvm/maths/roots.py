"""cbrt and hypot. Both are exact where the result is a float, as for 27 and for (3, 4)."""

import math

from compiler.backend.llvm.builder import Register, intrinsic, multiply_add, select

from .exponential import exp
from .floats import copysign, exact_product, in_float64
from .logarithm import log


@in_float64
def cbrt(x: Register) -> Register:
    """exp(log(x) / 3) has 13 digits at worst, and one step of Newton's method doubles them."""
    root = exp(log(abs(x)) * (1 / 3))
    square, lost = exact_product(root, root)
    quotient = abs(x) / square
    better = multiply_add(quotient - root - quotient * (lost / square), 1 / 3, root)
    return select(x.ne(0) & (abs(x) < math.inf), copysign(better, x), x)


@in_float64
def hypot(x: Register, y: Register) -> Register:
    """A power of two brings the squares into range, and changes no digit."""
    size = abs(x) + abs(y)
    scale = select(size > 1e150, 2.0**-600, select(size < 1e-140, x.like(2.0**600), 1))
    a, b = x * scale, y * scale
    length = intrinsic("sqrt", multiply_add(a, a, b * b)) / scale
    return select(abs(x).eq(math.inf) | abs(y).eq(math.inf), math.inf, length)
