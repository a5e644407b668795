"""The matrix product, for operands of any rank, as NumPy's `@` takes them.

z = x @ y        x_adjoint = g @ y.T        y_adjoint = x.T @ g
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..errors import ShapeError
from ..ir.op import Op, Trait, value
from ..ir.types import Tensor
from ..ir.value import Value, implements
from ..kernels.build import compute, load_broadcast, reduce
from .batching import Mapped
from .casts import cast
from .checks import (
    broadcast_shapes,
    broadcast_together,
    conform,
    plainly_differ,
    simplest,
    size_advice,
)
from .elementwise import POSITIVE, SIGNED, UNIT
from .shapes import reshape, transpose


def _infer_matmul(x: Tensor, y: Tensor) -> Tensor:
    if not x.shape or not y.shape or x.shape[-1] != y.shape[-min(y.ndim, 2)]:
        raise ShapeError(f"cannot multiply the matrices {x} and {y}")
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    columns = y.shape[-1:] if y.ndim > 1 else ()
    return Tensor(batch + x.shape[-2:-1] + columns, np.result_type(x.dtype, y.dtype))


def _lower_matmul(x: Value, y: Value) -> Value:
    z = _infer_matmul(x.type, y.type)
    x, y = cast(x, z.dtype), cast(y, z.dtype)
    rank = z.ndim - (x.ndim > 1) - (y.ndim > 1)

    def element(*at: Value) -> Value:
        batch, row, column = at[:rank], at[rank:][: x.ndim > 1], at[rank + (x.ndim > 1) :]

        def term(k: Value) -> Value:
            a, b = load_broadcast(x, (*batch, *row, k)), load_broadcast(y, (*batch, k, *column))
            return a * b

        return reduce("sum", x.shape[-1:], term)

    return compute(z.shape, element)


def _swapped(x: Value) -> Value:
    return transpose(x, axes=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _as_rows(x: Value) -> Value:
    """A stack of matrices as one tall matrix."""
    return x.reshape((Tensor(x.shape[:-1], x.dtype).size, x.shape[-1]))


def by_the_right_factor(g: Value, z: Value, x: Value, y: Value) -> Value:
    """g @ y.T"""
    if y.ndim == 1:
        return (g[..., None] if g.ndim else g) * y
    if x.ndim == 1:
        return y @ g if y.ndim == 2 else (y @ g[..., None])[..., 0]
    return g @ _swapped(y)


def by_the_left_factor(g: Value, z: Value, x: Value, y: Value) -> Value:
    """x.T @ g"""
    if x.ndim == 1:
        return g * x if y.ndim == 1 else x[:, None] * (g if y.ndim == 2 else g[..., None, :])
    if y.ndim == 1:
        return g @ x if x.ndim == 2 else reshape(g, shape=(g.size,)) @ _as_rows(x)
    if y.ndim == 2:  # one matrix for the whole stack: sum over it within the product
        return _swapped(_as_rows(x)) @ _as_rows(g)
    return _swapped(x) @ g


def one_larger_product(op: Op, x: Mapped, y: Mapped) -> Value:
    """x[i] @ w, for every i  →  x @ w; with no shared matrix, a stack of products"""
    if not y.is_batched and y.type.ndim <= 2:
        return op(x.value, y.value)
    if not x.is_batched and x.type.ndim <= 2 and y.type.ndim == 1:
        return op(y.value, x.value.T)
    # A vector stands for a row on the left, and for a column on the right.
    left = x.type.shape if x.type.ndim > 1 else (1, *x.type.shape)
    right = y.type.shape if y.type.ndim > 1 else (*y.type.shape, 1)
    ndim = max(len(left), len(right))
    z = op(*[a.reshaped((1,) * (ndim - len(s)) + s) for a, s in ((x, left), (y, right))])
    shape = (x.size, *_infer_matmul(x.type, y.type).shape)
    return z if z.shape == shape else reshape(z, shape=shape)


matmul = Op(
    "matmul",
    infer=_infer_matmul,
    evaluate=np.matmul,
    show=lambda show, types, x, y: f"{x} @ {y}",
    vjp=(by_the_right_factor, by_the_left_factor),
    kind="multilinear",
    linear_in=(0, 1),
    traits=Trait.FINITE,
    pattern="product",
    batch=one_larger_product,
    lower=_lower_matmul,
    samples=[
        (lambda x, y: x @ y.T, SIGNED, UNIT),
        (lambda x, v: (x @ v) @ x @ v, SIGNED, POSITIVE),
        (lambda x, v: v @ (x[:, :, None] * v) @ x.T, SIGNED, POSITIVE),
        (lambda x, v: (x[:, None] * x) @ (x[:, :, None] * v) @ v, SIGNED, POSITIVE),
    ],
)


@implements(np.matmul, operator.matmul)
def _matmul(a: Any, b: Any) -> Value:
    x, y = value(a), value(b)
    problem = f"cannot multiply the matrices {x.type} and {y.type}"
    if not x.shape or not y.shape:
        raise ShapeError(problem, "`@` needs arrays. Multiply by a scalar with `*`.")
    inner = y.ndim - min(y.ndim, 2)
    m, n = x.shape[-1], y.shape[inner]
    if plainly_differ(m, n):
        advice = (
            f"The columns of the left must match the rows of the right: {x.describe()} has `{m}` "
            f"and {y.describe()} has `{n}`."
        )
        raise ShapeError(problem, advice + (size_advice(m, n) or "\nIs a `.T` missing?"))
    shared = simplest([m, n])
    x = conform(x, (*x.shape[:-1], shared))
    y = conform(y, (*y.shape[:inner], shared, *y.shape[inner + 1 :]))
    x, y = broadcast_together(x, y, verb="multiply the matrices", skip=2)
    if x.dtype == y.dtype == bool:
        return matmul(cast(x, np.int64), cast(y, np.int64)) != 0
    return matmul(x, y)
