"""Least squares, for a matrix whose columns, or else whose rows, are independent.

    a = q @ r      pinv(a) = solve(r, q.T)      lstsq(a, b) = pinv(a) @ b

The normal equations would be shorter, but lose half of the digits. As in NumPy, the work is done
in float64.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.ir import sizes
from compiler.ir.op import value
from compiler.ir.structured import branch, repeat, repeat_while
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast, stop_gradient
from compiler.ops.checks import conform, require
from compiler.ops.subscripts import assign

from ..arguments import asarray, count_up, expect_ndim, inexact, promoted
from ..arrays.creation import zeros

DEPENDENT = (
    "the matrix does not have full rank\nDrop the columns that depend on others, or add a ridge: "
    "`np.linalg.solve(a.T @ a + 1e-8 * np.eye(n), a.T @ b)`."
)
MAX_SWEEPS = 60  # about ten are usual


def factor(a: Value) -> tuple[Value, Value]:
    """`q` with orthonormal columns and a triangular `r`, by Gram-Schmidt."""

    def add_column(k: Value, q: Value) -> list[Value]:
        v = a[:, k]
        for _ in range(2):  # the second time removes what rounding left of the first
            v = v - q @ (v @ q)
        return [assign(q, (slice(None), k), v / np.linalg.norm(v))]

    (q,) = repeat(a.shape[1], [zeros(a.shape)], add_column) if a.shape[1] != 0 else [a]
    return q, np.triu(q.T @ a)


def _rotate_pairs(_: Value, a: Value, moved: Value) -> list[Value]:
    """Turns each column and its mirror image until they are orthogonal, then changes partners."""
    square, overlap = np.sum(a * a, 0), np.sum(a * a[:, ::-1], 0)
    gap, place = square - square[::-1], count_up(a.shape[1])
    side = np.sign(np.where(gap == 0, place - place[::-1], stop_gradient(gap)))
    overlap = overlap * side
    is_tie = abs(overlap) + abs(gap) <= 1e-15 * square + 1e-15 * square[::-1]
    angle = np.arctan2(2 * overlap, np.where(is_tie, 1, gap * side)) / 2 * ~is_tie
    turned = np.cos(angle) * a + np.sin(angle) * a[:, ::-1]
    moved = moved | np.any(overlap**2 > 1e-24 * square * square[::-1])
    return [conform(np.roll(turned, 1, 1), a.shape), moved]


def _singular_values(r: Value) -> Value:
    """Jacobi's method: they are the lengths of the columns, once those are orthogonal."""
    n = r.shape[1]
    odd = np.pad(r, ((0, 0), (0, 1 - sizes.mod(n, 2))))  # so that each two columns meet in a sweep

    def sweep(count: Value, a: Value) -> list[Value]:
        a, moved = repeat(a.shape[1], [a, np.False_], _rotate_pairs)
        return [moved & (count < MAX_SWEEPS), count + 1, a]

    _, a = repeat_while(value(n) > 1, [1, odd], sweep)
    return np.sqrt(conform(np.sort(np.sum(a * a, 0))[::-1][:n], (n,)))


def _pseudoinverse(a: Value, cutoff: Any) -> list[Value]:
    """It comes with the singular values, none of which may be under `cutoff` times the largest."""
    m, n = a.shape
    scale = np.max(abs(stop_gradient(a)), initial=1e-300)  # squares must not overflow

    def of_tall(a: Value) -> list[Value]:
        q, r = factor(a / scale)
        s = conform(_singular_values(r), (sizes.minimum(m, n),))
        require(np.all(s > cutoff * np.max(s, initial=0)), DEPENDENT, error="linalg")
        return [np.linalg.solve(r, q.T) / scale, s * scale]

    def of_wide() -> list[Value]:
        inverse, s = of_tall(a.T)
        return [inverse.T, s]

    if sizes.at_most(n, m):
        return of_tall(a)
    return of_wide() if sizes.at_most(m, n) else branch(value(m) >= n, lambda: of_tall(a), of_wide)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None) -> Value:
    a = expect_ndim(inexact(a), 2, 2)
    return cast(_pseudoinverse(cast(a, float), 1e-15 if rcond is None else rcond)[0], a.dtype)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Value, ...]:
    a, b = promoted(expect_ndim(inexact(a), 2, 2), expect_ndim(inexact(b), 1, 2))
    (m, n), rows, eps = a.shape, b.shape[0], np.finfo(float).eps
    require(value(m) == rows, "cannot fit {} equations to {} values", m, rows, error="shape")
    b = conform(b, (m, *b.shape[1:]))
    rcond = asarray(eps * value(sizes.maximum(m, n)) if rcond is None else rcond)
    inverse, s = _pseudoinverse(cast(a, float), np.where((rcond > 0) & (rcond < 1), rcond, eps / 2))
    x = inverse @ b
    misfit = np.atleast_1d(np.sum((b - a @ x) ** 2, 0))
    misfit = misfit[: misfit.size * sizes.minimum(sizes.maximum(m - n, 0), 1)]  # only if m > n
    rank = asarray(value(s.size), np.int32)
    return cast(x, a.dtype), cast(misfit, a.dtype), rank, cast(s, a.dtype)
