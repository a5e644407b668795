"""Arrays with items repeated, removed or put in.

np.tile(x, 2)   is   np.broadcast_to(x, (2, n)).reshape(2 * n)
"""

from __future__ import annotations

from typing import Any

from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.checks import as_extent, as_items, as_shape, as_size, require
from compiler.ops.subscripts import accumulate_at, assign

from ..arguments import (
    along,
    asarray,
    choose_from,
    count_up,
    expect_ndim,
    flat_if_none,
    is_plain,
    key_along,
    replaced,
)
from .creation import array, full, zeros
from .indexing import integers
from .shapes import ravel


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
    fits = np.sum(counts, dtype=np.float64) < 2.0**63  # or their sum would wrap round
    require(fits, "the counts of np.repeat add up to more than any array holds", error="value")
    total = as_extent(np.sum(repeats if is_plain(repeats) else counts))
    # A place takes the item whose number is that of the runs which have ended by there.
    ends = accumulate_at(zeros(total + 1, np.int64), integers(np.cumsum(counts)), 1)
    return along(x, axis, np.cumsum(ends[:total]))


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Value:
    x, shape = ravel(a), as_shape(new_shape)
    if isinstance(x.size, int) and x.size:
        total = sizes.product(shape)
        return np.reshape(tile(x, sizes.floordiv(total + x.size - 1, x.size))[:total], shape)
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
