"""Joining, splitting and repeating arrays, and adding or removing items.

np.tile(x, 2)   is   np.broadcast_to(x, (2, n)).reshape(2 * n)
"""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from ...errors import DomainError, ShapeError, UnsupportedError
from ...ir import sizes
from ...ir.op import value
from ...ir.value import Value, implements
from ..checks import as_axis, as_extent, as_items, as_shape, as_size, require
from ..subscripts import assign
from .arguments import (
    along,
    arrays,
    asarray,
    choose_from,
    common_dtype,
    count_up,
    expect_ndim,
    flat_if_none,
    is_plain,
    key_along,
    replaced,
)
from .creation import array, full, range_of, zeros
from .indexing import integers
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


def _copies(x: Value, axis: int, count: Any, inner: bool) -> Value:
    """`count` copies along `axis`: of each item if `inner`, and else of the whole."""
    if count == 1:
        return x
    n, order = x.shape[axis], 1 if inner else -1
    x = np.reshape(x, replaced(x.shape, axis, *(n, 1)[::order]))
    x = np.broadcast_to(x, replaced(x.shape, axis + inner, count))
    return np.reshape(x, (*x.shape[:axis], n * count, *x.shape[axis + 2 :]))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Value:
    counts = as_shape(reps)
    x = array(A, ndmin=len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _copies(x, axis, count, inner=False)
    return x


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Value:
    x, axis = flat_if_none(a, axis)
    counts = expect_ndim(value(repeats), 0, 1)
    if counts.size == 1:
        return _copies(x, axis, as_extent(as_items(repeats)[0]), inner=True)
    counts = np.broadcast_to(counts, (x.shape[axis],))
    require(np.all(counts >= 0), "a count of np.repeat is negative", error="value")
    total = as_extent(np.sum(repeats if is_plain(repeats) else counts))
    return along(x, axis, np.searchsorted(np.cumsum(counts), count_up(total), "right"))


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Value:
    x, shape = ravel(a), as_shape(new_shape)
    with_zero = np.concatenate([x, zeros(1, x.dtype)])  # an empty array is resized to zeros
    return np.reshape(with_zero[count_up(sizes.product(shape)) % sizes.maximum(x.size, 1)], shape)


def _positions(obj: Any, n: Any, limit: Any) -> Value:
    """Indices into an axis of size `n`, counted from its start, and checked to be below `limit`."""
    at = count_up(n)[obj] if isinstance(obj, slice) else asarray(obj)
    at = np.flatnonzero(at) if at.dtype.kind == "b" else integers(at)
    problem = "an index is out of bounds for an axis of size {}"
    require(np.all((at >= -n) & (at < limit)), problem, n, error="index")
    return np.where(at < 0, at + n, at)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Value:
    x, axis = flat_if_none(arr, axis)
    n = x.shape[axis]
    if isinstance(obj, slice) or value(obj).ndim:
        if is_plain(obj) and isinstance(n, int):  # so that the size stays known
            return along(x, axis, np.delete(np.arange(n), obj))
        key = list(obj) if isinstance(obj, tuple) else obj
        return along(x, axis, assign(full(n, True), key, False))
    i = count_up(sizes.maximum(n - 1, 0))
    return along(x, axis, i + (i >= _positions(obj, n, n)))


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Value:
    x, axis = flat_if_none(arr, axis)
    n = x.shape[axis]
    at = expect_ndim(_positions(obj, n, n + 1), 0, 1)
    if at.size == 1:  # any number of new items, all at one place
        values = array(values, x.dtype, ndmin=x.ndim)
        values = values if at.ndim else np.moveaxis(values, 0, axis)
        at = np.broadcast_to(at, (values.shape[axis],))
        new = at + count_up(at.size)
    else:
        new, at = at + np.argsort(np.argsort(at)), np.sort(at)
    old = count_up(n) + np.searchsorted(at, count_up(n), "right")
    out = zeros(replaced(x.shape, axis, n + at.size), x.dtype)
    return assign(assign(out, key_along(axis, old), x), key_along(axis, new), values)


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Value:
    choose_from("trim", trim.lower(), ("fb", "bf", "f", "b"))
    x = expect_ndim(asarray(filt), 1, 1)
    leading, trailing = (as_size(np.sum(np.cumsum(y != 0) == 0)) for y in (x, x[::-1]))
    start = leading if "f" in trim.lower() else 0
    return x[start : x.size - trailing if "b" in trim.lower() else None]
