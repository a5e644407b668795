"""Linear systems, determinants and Cholesky factors."""

from __future__ import annotations

import operator
from typing import Any

from compiler.errors import LinAlgError
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.matrices import cholesky_op, det_op, slogdet_op, solve_op
from compiler.ops.checks import conform, require

from ..arguments import asarray, expect_ndim, inexact, promoted
from ..arrays.creation import zeros
from ..arrays.diagonals import eye

SlogdetResult = type(np.linalg.slogdet(np.eye(1)))


def square(a: Value) -> Value:
    if a.ndim < 2:
        raise LinAlgError(f"expected a matrix or a stack of them, not {a.type}")
    n, m = a.shape[-2:]
    require(value(n) == m, "expected a square matrix, not {} by {}", n, m, error="linalg")
    return conform(a, (*a.shape[:-1], n))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Value:
    a, b = promoted(square(inexact(a)), expect_ndim(inexact(b), 1))
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    n, m = a.shape[-1], b.shape[-2]
    require(value(n) == m, "cannot solve {} equations for {} right-hand sides", n, m, error="shape")
    b, batch = conform(b, (*b.shape[:-2], n, b.shape[-1])), a.shape[:-2]
    if batch != b.shape[:-2]:
        batch = np.broadcast_arrays(zeros(batch), zeros(b.shape[:-2]))[0].shape
    return solve_op(np.broadcast_to(a, (*batch, n, n)), np.broadcast_to(b, batch + b.shape[-2:]))


@implements(np.linalg.inv)
def inv(a: Any) -> Value:
    a = square(inexact(a))
    return solve_op(a, np.broadcast_to(eye(a.shape[-1], dtype=a.dtype), a.shape))


@implements(np.linalg.det)
def det(a: Any) -> Value:
    return det_op(square(inexact(a)))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return SlogdetResult(*slogdet_op(square(inexact(a))))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Value:
    a = square(inexact(a))
    return cholesky_op(a.mT).mT if upper else cholesky_op(a)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Value:
    a, n = square(asarray(a)), operator.index(n)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else np.broadcast_to(eye(a.shape[-1], dtype=a.dtype), a.shape)
    rest = matrix_power(a @ a, n // 2)
    return rest @ a if n % 2 else rest
