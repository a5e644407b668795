"""Joining and splitting arrays, all by `np.concatenate` and by slices.

np.vstack([u, v])   is   np.concatenate([u[None], v[None]])
"""

from __future__ import annotations

import itertools
import operator
from typing import Any

from compiler.errors import DomainError, ShapeError, UnsupportedError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.checks import as_axis

from ..arguments import along, arrays, asarray, common_dtype, expect_ndim
from .creation import array, range_of
from .shapes import atleast_1d, atleast_2d, atleast_3d, ravel


def _join(parts: list[Value], axis: int, dtype: Any = None) -> Value:
    if not parts:
        raise ShapeError("need at least one array to concatenate")
    return np.concatenate(parts, axis, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Value:
    return _join([atleast_2d(x) for x in tup], 0, dtype)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Value:
    parts = [atleast_1d(x) for x in tup]
    return _join(parts, 0 if parts and parts[0].ndim == 1 else 1, dtype)


@implements(np.dstack)
def dstack(tup: Any) -> Value:
    return _join([atleast_3d(x) for x in tup], 2)


def _as_columns(x: Value) -> Value:
    return x if x.ndim >= 2 else np.reshape(x, (x.size, 1))


@implements(np.column_stack)
def column_stack(tup: Any) -> Value:
    return _join([_as_columns(x) for x in arrays(tup)], 1)


@implements(np.block)
def block(arrays: Any) -> Value:
    def measure(item: Any) -> tuple[int, int]:
        """How deep the lists are nested, and the largest rank in them."""
        if not isinstance(item, list):
            return 0, value(item).ndim
        depths, ranks = zip(*map(measure, item)) if item else ((), ())
        if len(set(depths)) != 1:
            raise ShapeError("the lists of np.block must be equally deep, and not empty")
        return depths[0] + 1, max(ranks)

    def join(item: Any, depth: int) -> Value:
        if depth == 0:
            return array(item, ndmin=rank)
        return _join([join(part, depth - 1) for part in item], -depth)

    rank = max(measure(arrays))
    return join(arrays, measure(arrays)[0])


@implements(type(np.r_).__getitem__)
def join_key(kind: Any, key: Any) -> Value:
    """`np.r_[...]` and `np.c_[...]`, to which Python numbers are weak."""
    key = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in key):
        raise UnsupportedError("a string in np.r_ or np.c_ is not supported", "Use np.concatenate.")
    parts = [range_of(item) if isinstance(item, slice) else value(item) for item in key]
    parts = [asarray(part, common_dtype(*parts)) for part in parts]
    if kind is np.c_:
        return _join([_as_columns(part) for part in parts], -1)
    return _join([atleast_1d(part) for part in parts], 0)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Value:
    if axis is None:
        return _join([ravel(arr), ravel(values)], 0)
    return _join(arrays([arr, values]), axis)


@implements(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Value, ...]:
    return tuple(np.moveaxis(asarray(x), axis, 0))


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Value]:
    x = asarray(ary)
    if value(indices_or_sections).ndim:
        return np.split(x, indices_or_sections, axis)
    n, count = x.shape[as_axis(axis, x.ndim)], operator.index(indices_or_sections)
    if count <= 0:
        raise DomainError("the number of sections must be larger than 0")
    each, extra = sizes.floordiv(n, count), sizes.mod(n, count)
    cuts = [i * each + sizes.minimum(i, extra) for i in range(count)]
    return [along(x, axis, slice(a, b)) for a, b in itertools.pairwise([*cuts, None])]


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    return np.split(expect_ndim(asarray(ary), 2), indices_or_sections, 0)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    x = expect_ndim(asarray(ary), 1)
    return np.split(x, indices_or_sections, min(x.ndim - 1, 1))


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    return np.split(expect_ndim(asarray(ary), 3), indices_or_sections, 2)
