"""Identities of arithmetic that hold in floating point too.

Note [What does not simplify]. `x * 0` is NaN for an infinite `x`, and so are `x - x` and `x / x`.
`log(exp(x))` overflows where `x` does not. Even `x + 0` turns -0.0 into 0.0, which `1 / x` can
see; that one is dropped only inside a gradient, where the sign of a zero means nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ops
from ..ir.nodes import Binding
from ..ir.polynomials import Poly
from ..ir.sizes import is_short
from ..ir.value import Value
from .engine import rule, rule_where


@rule_where(lambda op: op.kind == "elementwise")
def broadcast_last(*operands: Value, binding: Binding) -> Any:
    """f(broadcast_to(a), b)  →  broadcast_to(f(a, b))"""
    sources = [x.definition for x in operands]
    if any(source and source[0] is ops.broadcast_to for source in sources):
        small = [s[1] if s and s[0] is ops.broadcast_to else x for s, x in zip(sources, operands)]
        return binding.op(
            *[ops.cast(a, x.dtype) if x.shape else x for a, x in zip(small, operands)],
            **binding.attrs,
        )


@rule(ops.negative)
def cancel_double_negation(x: Value) -> Any:
    """-(-a)  →  a"""
    match x.definition:
        case (ops.negative, a):
            return a


@rule(ops.multiply)
def multiply_by_one(x: Value, y: Value) -> Any:
    """a * 1  →  a"""
    return x if y.constant == 1 else y if x.constant == 1 else None


@rule(ops.multiply)
def multiply_by_minus_one(x: Value, y: Value, binding: Binding) -> Any:
    """a * -1  →  -a"""
    other = x if y.constant == -1 else y if x.constant == -1 else None
    if other is not None and other.type.is_float and other.dtype == binding.result.type.dtype:
        return -other


@rule(ops.divide)
def divide_by_one(x: Value, y: Value) -> Any:
    """a / 1  →  a"""
    return x if y.constant == 1 else None


@rule(ops.divide)
def divide_by_power_of_two(x: Value, y: Value, binding: Binding) -> Any:
    """a / 8  →  a * 0.125, which rounds the same"""
    if y.constant is not None and x.dtype == binding.result.type.dtype:
        fraction, exponent = np.frexp(float(y.constant))
        if abs(fraction) == 0.5 and abs(exponent) < 100:
            return x * (1 / float(y.constant))


@rule(ops.add)
def add_zero(x: Value, y: Value, binding: Binding) -> Any:
    """a + 0  →  a, for integers and in gradients"""
    if not binding.result.type.is_float or binding.origin.adjoint_of:
        return x if y.constant == 0 else y if x.constant == 0 else None


@rule(ops.subtract)
def subtract_zero(x: Value, y: Value) -> Any:
    """a - 0  →  a"""
    return x if y.constant == 0 and not np.signbit(y.constant) else None


@rule(ops.add, ops.subtract)
def absorb_negation(x: Value, y: Value, binding: Binding) -> Any:
    """a + (-b)  →  a - b,   a - (-b)  →  a + b"""
    match y.definition:
        case (ops.negative, b) if b.type.is_float:
            return x - b if binding.op is ops.add else x + b


@rule(ops.add)
def add_in_place(x: Value, y: Value, binding: Binding) -> Any:
    """a + add_at(zeros, i, v)  →  add_at(a, i, v), in gradients"""
    if binding.origin.adjoint_of and x.type == y.type:
        for total, contribution in ((x, y), (y, x)):
            if (writes := _scattered(contribution)) is not None:
                for operands, attrs in writes:
                    total = ops.add_at(total, *operands, **attrs)
                return total


def _scattered(x: Value) -> list[tuple[list[Value], Any]] | None:
    """The few additions into zeros that made `x`, if that is all there is to it."""
    writes: list[tuple[list[Value], Any]] = []
    while len(writes) < 16 and (made := x.definition) and made[0] is ops.add_at:
        writes.insert(0, (list(made[2:]), x.attrs))
        x = made[1]
    return writes if writes and ops.is_filled_with(x, 0) else None


def _product(x: Value, n: int) -> Value:
    half = _product(x, n // 2) if n > 1 else None
    return x if half is None else half * half * x if n % 2 else half * half


@rule(ops.power)
def expand_small_power(x: Value, y: Value, binding: Binding) -> Any:
    """a ** 3  →  a * a * a,   a ** -2  →  (1 / a) * (1 / a)"""
    type_ = binding.result.type
    if y.constant in (0, 1, 2, 3, 4, -1, -2, -3) and (type_.is_float or y.constant >= 0):
        n, base = int(y.constant), x if x.dtype == type_.dtype else ops.cast(x, type_.dtype)
        return _product(base if n > 0 else 1 / base, abs(n)) if n else 1


@rule(ops.power)
def power_by_square_root(x: Value, y: Value, binding: Binding) -> Any:
    """a ** -1.5  →  sqrt(a) ** -3, but for -0.0 and -inf, where the two differ"""
    # Not 1.5: its derivative at 0 is 0, and that of a square root is not finite.
    if y.constant in (0.5, -0.5, -1.5) and x.shape:
        base = ops.cast(x, binding.result.type.dtype)
        if y.constant == 0.5:  # as NumPy itself computes it for an array
            return np.sqrt(base)
        return np.abs(np.sqrt(np.where(base == -np.inf, np.inf, base))) ** int(2 * y.constant)


@rule(ops.bitwise_and, ops.bitwise_or)
def known_truth(x: Value, y: Value, binding: Binding) -> Any:
    """a & True  →  a,   a & False  →  False,   and likewise for |"""
    for known, other in ((x, y), (y, x)):
        if known.constant is not None and x.dtype == y.dtype == bool:
            return other if known.constant == (binding.op is ops.bitwise_and) else known


@rule(ops.where)
def known_choice(test: Value, x: Value, y: Value) -> Any:
    """where(True, a, b)  →  a"""
    if test.constant is not None:
        return x if test.constant else y


@rule(ops.astype)
def cancel_casts(x: Value, binding: Binding) -> Any:
    """int(np.int64(n))  →  n"""
    match x.definition:
        case (ops.astype, a) if a.type == binding.result.type and a.dtype == x.dtype:
            is_long = isinstance(a.atom, Poly) and not is_short(a.atom)
            return None if is_long else a  # every size that mentions `x` would spell it out
    return x if x.type == binding.result.type else None


RULES = [
    broadcast_last,
    cancel_double_negation,
    multiply_by_one,
    multiply_by_minus_one,
    divide_by_one,
    divide_by_power_of_two,
    add_zero,
    subtract_zero,
    absorb_negation,
    add_in_place,
    expand_small_power,
    power_by_square_root,
    known_truth,
    known_choice,
    cancel_casts,
]
