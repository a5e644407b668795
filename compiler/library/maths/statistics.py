"""Means, variances and covariances.

np.mean(x, 0)   is   np.sum(x, 0) / n,   where n may be symbolic
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from compiler.errors import ArgumentError, DTypeError, ShapeError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.types import INT
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast, weaken
from compiler.ops.checks import as_axes, as_size, conform, require

from ..arguments import asarray, common_dtype, expect_ndim, inexact, known
from ..arrays.shapes import atleast_2d, squeeze
from ..linalg.norms import root


def _total(x: Value, axis: Any, keepdims: Any, where: Any) -> tuple[Value, Value]:
    """The sum of the chosen items, and their number."""
    if where is True:
        count = value(sizes.product(x.shape[a] for a in as_axes(axis, x.ndim)))
        return np.sum(x, axis, keepdims=keepdims), count
    mask = np.broadcast_to(asarray(where), x.shape)
    count = cast(np.sum(mask, axis, keepdims=keepdims), x.dtype)
    return np.sum(np.where(mask, x, 0), axis, keepdims=keepdims), count


def _at_least_zero(count: Value, dtype: np.dtype) -> Value:
    """The degrees of freedom, in a type that does not widen `dtype`."""
    if count.type == INT:
        return value(sizes.maximum(as_size(count), 0))
    return cast(np.maximum(count, 0), dtype)


@implements(np.mean, method="mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Value:
    x = inexact(a) if dtype is None else asarray(a, dtype)
    total, count = _total(x, axis, keepdims, where)
    return cast(cast(total, x.dtype) / count, x.dtype)


@implements(np.var, method="var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    correction: Any = None,
) -> Value:
    if correction is not None and known(ddof) != 0:
        raise ArgumentError("`ddof` and `correction` are two names for one thing; give one")
    ddof = known(ddof if correction is None else correction)
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise DTypeError(f"cannot take a variance in {np.dtype(dtype)}", "Give a float dtype.")
    centre = mean(a, axis, dtype, keepdims=True, where=where)
    centred = asarray(a) - centre
    if where is not True:  # before the square, whose derivative would be NaN at a NaN
        centred = np.where(where, centred, 0)
    total, count = _total(cast(centred * centred, centre.dtype), axis, keepdims, where)
    if isinstance(ddof, Value) or ddof != 0:
        count = _at_least_zero(count - weaken(ddof), centre.dtype)
    return cast(total / count, centre.dtype)


def root_of(variance: Callable[..., Value]) -> Callable[..., Value]:
    return functools.wraps(variance)(lambda *args, **kwargs: root(variance(*args, **kwargs)))


implements(np.std, method="std")(root_of(var))


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    x = asarray(a)
    if weights is None:
        out = mean(x, axis, keepdims=keepdims)
        total = asarray(sizes.product(x.shape[a] for a in as_axes(axis, x.ndim)), out.dtype)
    else:
        w = asarray(weights)
        w = cast(w, common_dtype(inexact(x), w))
        if w.ndim != x.ndim:
            if axis is None:
                raise ShapeError("np.average needs an axis when the weights have another shape")
            axes = as_axes(axis, x.ndim)
            w = np.transpose(conform(w, tuple(x.shape[a] for a in axes)), np.argsort(axes).tolist())
            w = np.reshape(w, [size if a in axes else 1 for a, size in enumerate(x.shape)])
        else:
            w = conform(w, x.shape)
        total = np.sum(w, axis, keepdims=keepdims)
        require(np.all(total != 0), "the weights of np.average sum to zero", error="value")
        out = np.sum(x * w, axis, keepdims=keepdims) / total
    return (out, np.broadcast_to(total, out.shape)) if returned else out


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Value:
    x = asarray(a)
    return np.max(x, axis, keepdims=keepdims) - np.min(x, axis, keepdims=keepdims)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Value:
    def variables(data: Any) -> Value:
        data = expect_ndim(asarray(data, float if dtype is None else dtype), 0, 2)
        return atleast_2d(data) if rowvar or data.ndim < 2 else data.T

    x = variables(m) if y is None else np.concatenate([variables(m), variables(y)])
    ddof = (0 if bias else 1) if ddof is None else ddof
    if fweights is None and aweights is None:
        weighted = centred = x - mean(x, 1, keepdims=True)
        freedom = value(x.shape[1]) - weaken(ddof)
    else:
        f, a = (asarray(1 if w is None else w, x.dtype) for w in (fweights, aweights))
        require(np.all((f >= 0) & (a >= 0)), "a weight of np.cov is negative", error="value")
        w = conform(f * a, x.shape[1:])
        centred = x - average(x, 1, w, keepdims=True)
        weighted, freedom = centred * w, np.sum(w) - ddof * np.sum(w * a) / np.sum(w)
    return squeeze(centred @ weighted.T / _at_least_zero(freedom, x.dtype))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Value:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.diagonal(c))
    return np.clip(c / spread[:, None] / spread, -1, 1)
