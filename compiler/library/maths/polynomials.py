"""Polynomials: their values by Horner's rule, their derivatives, and fits to data.

np.polyval([a, b, c], x)   is   (a * x + b) * x + c
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from numpy.polynomial import chebyshev, polynomial

from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.structured import repeat
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import as_extent, conform, require

from ..arguments import asarray, common_dtype, count_up, expect_items, expect_ndim, inexact
from ..arrays.creation import zeros

UNROLLED = 16  # up to this many coefficients there is no loop, so that it all fuses into one kernel


def _fold(
    step: Callable[..., Sequence[Value]], coefficients: Value, *start: Value
) -> Sequence[Value]:
    """`carried = step(coefficient, *carried)`, for one coefficient after another."""
    n = coefficients.shape[0]
    if not isinstance(n, int) or n > UNROLLED:
        return repeat(n, start, lambda i, *carried: step(coefficients[i], *carried))
    carried: Sequence[Value] = start
    for coefficient in coefficients:
        carried = step(coefficient, *carried)
    return carried


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Value:
    p, x = expect_ndim(asarray(p), 1), asarray(x)
    if p.shape[0] == 0:
        return np.zeros_like(x)
    if common_dtype(p, x) != x.dtype or p.ndim > 1:  # with none, NumPy gives zeros like `x`
        expect_items(p.shape[0], "the list of coefficients")
    shape = np.broadcast_arrays(x, zeros(p.shape[1:]))[0].shape
    return _fold(lambda c, y: [y * x + c], p, zeros(shape, common_dtype(p, x)))[0]


def _series(x: Any, c: Any) -> tuple[Value, Value]:
    """`np.polynomial` lists the constant first, and takes a Python number for weak."""
    c = expect_ndim(inexact(c), 1, 1)
    expect_items(c.size, "the list of coefficients")
    return asarray(x, common_dtype(x, c)), c


@implements(polynomial.polyval)
def power_series(x: Any, c: Any) -> Value:
    x, c = _series(x, c)
    return polyval(c[::-1], x)


@implements(chebyshev.chebval)
def chebyshev_series(x: Any, c: Any) -> Value:
    twice = 2 * (value(x) if isinstance(x, (Value, int, float)) else asarray(x))  # in its own dtype
    x, c = _series(x, c)
    zero = np.zeros_like(x)
    a, b = _fold(lambda c, a, b: [c + twice * a - b, a], c[:0:-1], zero, zero)  # Clenshaw's rule
    return c[0] + x * a - b


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Value:
    p = expect_ndim(asarray(p), 1, 1)
    for _ in range(operator.index(value(as_extent(m)))):
        p = p[:-1] * (p.size - 1 - count_up(sizes.maximum(p.size - 1, 0)))
    return p


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Value:
    x = expect_ndim(asarray(x), 1, 1)
    dtype = np.promote_types(x.dtype, int)
    powers = cast(count_up(x.size if N is None else as_extent(N)), dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, *, w: Any = None) -> Value:
    x, y = expect_ndim(asarray(x, float), 1, 1), expect_ndim(asarray(y, float), 1, 2)
    terms = operator.index(value(as_extent(deg))) + 1
    problem = f"cannot fit {terms} coefficients to {{}} points"
    require(value(x.size) >= terms, problem, x.size, error="linalg")
    y = conform(y, (x.size, *y.shape[1:]))
    weights = value(np.ones(1)) if w is None else conform(asarray(w), x.shape)
    powers = np.vander(x, terms) * weights[:, None]
    q, r = np.linalg.qr(powers)
    q, r = conform(q, powers.shape, False), conform(r, (terms, terms), False)
    independent = np.all(abs(np.diagonal(r)) > 1e-14 * np.linalg.norm(powers, axis=0))
    require(independent, "too few distinct points for a fit of this degree", error="linalg")
    return np.linalg.solve(r, q.T * weights @ y)
