"""arctan2, and the other inverse trigonometric functions as cases of it.

Mirror the point (x, y) into the first eighth of the circle, and turn it back by π/4 if it is in
the upper half of that. What is left is an angle within π/8, for which a short polynomial will do.
"""

import math

from compiler.backend.llvm.builder import Register, intrinsic, multiply_add, select

from . import coefficients
from .floats import PI, copysign, limits, pieces, polynomial, to_bits


def arctan2(y: Register, x: Register) -> Register:
    steep = abs(y) > abs(x)
    low, high = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    corner = low.eq(math.inf) & high.eq(math.inf)
    low, high = select(corner, 1, low), select(corner | high.eq(0), 1, high)
    turned = low > high * math.tan(math.pi / 8)
    scale = select(high > 1, high.like(0.5), 1)  # or their sum could overflow
    across, along = low * scale - high * scale, low * scale + high * scale
    t = select(turned, across, low) / select(turned, along, high)
    rest = multiply_add(t * t * t, polynomial(t * t, coefficients.ARCTAN), t)

    eighths = select(turned, t.like(1), 0)
    for mirrored, about in ((steep, 2), (to_bits(x) < 0, 4)):
        eighths, rest = select(mirrored, about - eighths, eighths), select(mirrored, -rest, rest)
    digits = limits(x).nmant + 1
    head, tail = pieces(PI / 4, digits - 3, digits)
    return copysign(eighths * head + multiply_add(eighths, tail, rest), y)


def arctan(x: Register) -> Register:
    return arctan2(x, x.like(1))


def _other_side(x: Register) -> Register:
    return intrinsic("sqrt", (1 - x) * (1 + x))


def arcsin(x: Register) -> Register:
    return arctan2(x, _other_side(x))


def arccos(x: Register) -> Register:
    return arctan2(_other_side(x), x)
