"""Diagonals and triangles, all from comparing the number of the row with that of the column.

np.tril(x)   is   np.where(arange(n)[:, None] >= arange(m), x, 0)
"""

from __future__ import annotations

from typing import Any

from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.value import Value, implements
from compiler.ops.checks import as_extent, as_size, conform
from compiler.ops.subscripts import assign

from ..arguments import asarray, count_up, expect_ndim, is_plain, known
from .creation import zeros
from .shapes import ravel


def _rows_and_columns(n: Any, m: Any, k: Any) -> tuple[Value, Value]:
    """Numbers that are equal on the diagonal `k` of an n by m matrix."""
    rows, k = count_up(as_extent(n), 1), as_size(k)
    return rows if k == 0 else rows + k, count_up(as_extent(n if m is None else m))


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Value:
    return asarray(np.equal(*_rows_and_columns(N, M, k)), np.dtype(dtype))


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Value:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Value:
    return asarray(np.greater_equal(*_rows_and_columns(N, M, k)), np.dtype(dtype))


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Value:
    m = expect_ndim(asarray(m), 1)
    return np.where(tri(m.shape[-2:][0], m.shape[-1], k, bool), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Value:
    m = expect_ndim(asarray(m), 1)
    return np.where(tri(m.shape[-2:][0], m.shape[-1], as_size(k) - 1, bool), m.dtype.type(0), m)


def _diagonal_key(n: Any, m: Any, k: Any) -> tuple[Value, Value]:
    row, column = sizes.maximum(-k, 0), sizes.maximum(k, 0)
    i = count_up(sizes.maximum(sizes.minimum(n - row, m - column), 0))
    return i if row == 0 else i + row, i if column == 0 else i + column


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Value:
    a = np.moveaxis(expect_ndim(asarray(a), 2), (axis1, axis2), (-2, -1))
    return a[(..., *_diagonal_key(a.shape[-2], a.shape[-1], as_size(offset)))]


@implements(np.trace, method="trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Value:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.diagonal)
def last_diagonal(x: Any, /, *, offset: Any = 0) -> Value:
    return diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def last_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Value:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Value:
    v, k = expect_ndim(asarray(v), 1, 2), as_size(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if k == 0:
        return np.where(eye(v.size, dtype=bool), v, v.dtype.type(0))
    n = v.size + sizes.maximum(k, -k)
    return assign(zeros((n, n), v.dtype), _diagonal_key(n, n, k), v)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Value:
    return diag(ravel(v), k)


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Value, ...]:
    return (count_up(as_extent(n)),) * ndim


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Value, ...]:
    x = expect_ndim(asarray(arr), 2)
    conform(x, (x.shape[0],) * x.ndim)
    return diag_indices(x.shape[0], x.ndim)


@implements(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Value, ...]:
    if is_plain([known(n), known(k), known(m)]):  # so that the size stays known
        return tuple(map(asarray, np.tril_indices(known(n), known(k), known(m))))
    return np.nonzero(tri(n, m, k, bool))


@implements(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Value, ...]:
    if is_plain([known(n), known(k), known(m)]):
        return tuple(map(asarray, np.triu_indices(known(n), known(k), known(m))))
    return np.nonzero(~tri(n, m, as_size(k) - 1, bool))


@implements(np.tril_indices_from)
def tril_indices_from(arr: Any, k: Any = 0) -> tuple[Value, ...]:
    n, m = expect_ndim(asarray(arr), 2, 2).shape
    return tril_indices(n, k, m)


@implements(np.triu_indices_from)
def triu_indices_from(arr: Any, k: Any = 0) -> tuple[Value, ...]:
    n, m = expect_ndim(asarray(arr), 2, 2).shape
    return triu_indices(n, k, m)
