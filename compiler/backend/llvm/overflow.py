"""Telling when 64 bits are not enough, for sizes and for Python's integers, which never wrap.

Most sizes need no check: `64 * n + 3` cannot overflow, since no axis is longer than 2**48. An
operation on a Python integer is done again in floating point, and the two results compared.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from compiler import ops
from compiler.ir.op import Op
from compiler.ir.polynomials import MAX_SYMBOL, Factor, Opaque, Size, Symbol, terms_of

from .builder import F64, Register, intrinsic, select


def magnitude(size: Size) -> int:
    """A bound on the absolute value of a size, and of every step in computing it."""
    total = 0
    for monomial, coefficient in terms_of(size):
        term = abs(coefficient)
        for factor in monomial:
            term *= max(_magnitude_of(factor), 1)
        total += term
    return total


def _magnitude_of(factor: Factor) -> int:
    if isinstance(factor, Symbol):
        return MAX_SYMBOL
    if isinstance(factor, Opaque):
        return max(map(magnitude, factor.args))
    if factor.low is None:
        return 1 << 63  # the least integer, which has no negative
    if factor.high is None:
        return (1 << 63) - 1
    return min(max(magnitude(factor.low), magnitude(factor.high)), (1 << 63) - 1)


def may_overflow(size: Size) -> bool:
    return magnitude(size) >= 1 << 63


# The ops on Python integers that may overflow, in floating point.
ESTIMATES: dict[Op, Callable[..., Register]] = {
    ops.add: lambda x, y: x + y,
    ops.subtract: lambda x, y: x - y,
    ops.multiply: lambda x, y: x * y,
    ops.floor_divide: lambda x, y: select(y.eq(0), 0, x / y),
    ops.negative: lambda x: -x,
    ops.absolute: abs,
    ops.power: lambda x, y: intrinsic("pow", x, y),
    ops.left_shift: lambda x, y: x * intrinsic("exp2", y),
}


def has_wrapped(op: Op, result: Register, as_floats: Sequence[Register]) -> Register:
    estimate = ESTIMATES[op](*as_floats)
    return (abs(estimate - result.cast("sitofp", F64)) > 2.0**32) | (abs(estimate) > 2.0**63)
