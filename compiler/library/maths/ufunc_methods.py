"""`reduce`, `accumulate` and the other methods of every ufunc with two operands, and the scans.

    np.cumprod(x)   is   for i in range(1, n): out[i] = total = total * x[i]

That loop divides by nothing, so the gradient derived from it is exact at zeros.
"""

from __future__ import annotations

import functools
from typing import Any

from compiler.ir import sizes
from compiler.ir.offered import NUMPY, np
from compiler.ir.op import value
from compiler.ir.structured import branch, repeat
from compiler.ir.value import FUNCTIONS, Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import as_axis, require
from compiler.ops.subscripts import accumulate_at, assign

from ..arguments import (
    along,
    asarray,
    common_dtype,
    count_up,
    expect_items,
    expect_ndim,
    flat_if_none,
    key_along,
    merge_last,
    replaced,
)
from ..arrays.creation import full
from ..arrays.indexing import integers
from ..arrays.shapes import ravel
from . import ufuncs  # noqa: F401  (so that BINARY has those too)

BINARY = [
    f
    for f in FUNCTIONS
    if isinstance(f, np.ufunc)
    and (f.nin, f.nout, f.signature) == (2, 1, None)
    and f is not np.ldexp
]
# The reductions that need no loop.
REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.prod,  # these two work on booleans
    np.logical_or: np.sum,
}


def _working(ufunc: np.ufunc, x: Value, dtype: Any) -> Value:
    """`x` in the dtype in which NumPy would combine its items."""
    return asarray(x, ufunc.reduce(np.ones(1, x.dtype), dtype=dtype).dtype)


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Value:
    x = _working(ufunc, asarray(array), dtype)
    axis = None if x.ndim == 0 else axis
    initial = None if initial is None else asarray(initial, x.dtype)
    if ufunc in REDUCTIONS:
        return cast(
            REDUCTIONS[ufunc](x, axis, keepdims=keepdims, initial=initial, where=where), x.dtype
        )
    if initial is None and ufunc.identity is not None:
        initial = cast(ufunc.identity, x.dtype)
    items, kept = merge_last(x, axis)
    mask = None if where is True else merge_last(np.broadcast_to(asarray(where), x.shape), axis)[0]
    n = items.shape[-1]
    if initial is None:
        expect_items(0 if mask is not None else n, f"what np.{ufunc.__name__} reduces")
        skip, start = 1, items[..., 0]
    else:
        skip, start = 0, full(items.shape[:-1], initial)

    def step(i: Value, total: Value) -> list[Value]:
        combined = ufunc(total, items[..., i + skip])
        return [combined if mask is None else np.where(mask[..., i], combined, total)]

    (total,) = repeat(sizes.maximum(n - skip, 0), [start], step)
    return np.reshape(total, kept) if keepdims else total


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Value:
    x = _working(ufunc, expect_ndim(asarray(array), 1), dtype)
    axis = as_axis(axis, x.ndim)
    if ufunc is np.add:
        return cast(np.cumsum(x, axis), x.dtype)

    def step(i: Value, total: Value, out: Value) -> list[Value]:
        item = along(x, axis, i)
        (total,) = branch(i == 0, lambda: [item], lambda: [ufunc(total, item)])
        return [total, assign(out, key_along(axis, i), total)]

    start = full(replaced(x.shape, axis), 0, x.dtype), full(x.shape, 0, x.dtype)
    return repeat(x.shape[axis], start, step)[1]


def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Value:
    x = _working(ufunc, expect_ndim(asarray(array), 1), dtype)
    axis, starts = as_axis(axis, x.ndim), expect_ndim(integers(indices), 1, 1)
    n, count = x.shape[axis], starts.size
    ok = np.all((starts >= 0) & (starts < n))
    require(ok, "an index of reduceat is outside 0 to {}", n - 1, error="index")
    ends = np.append(starts, n)

    def step(i: Value, out: Value) -> list[Value]:
        stretch = along(x, axis, slice(starts[i], np.maximum(ends[i + 1], starts[i] + 1)))
        return [assign(out, key_along(axis, i), reduce(ufunc, stretch, axis, x.dtype))]

    return repeat(count, [full(replaced(x.shape, axis, count), 0, x.dtype)], step)[0]


def outer(ufunc: np.ufunc, A: Any, B: Any, /, **kwargs: Any) -> Value:
    a, b = asarray(A), asarray(B)
    return ufunc(np.reshape(a, a.shape + (1,) * b.ndim), b, **kwargs)


def _adds_as_it_stores(a: Value, b: Value) -> bool:
    """Whether casting `b` first changes no sum. Integers wrap the same before and after."""
    common = common_dtype(a, b)
    if a.dtype.kind == "f" and b.constant is not None:
        return bool(cast(b, a.dtype).constant == b.constant)
    return common == a.dtype or (common.kind in "iu" and a.dtype.kind in "iu")


def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> Value:
    """What `a` holds after `a[i] = ufunc(a[i], b)` for each index in turn, repeated ones too.

    The front end makes the assignment, since only it knows which names share that array.
    """
    is_weak = NUMPY >= (2, 6) and value(b).type.weak
    a, b = asarray(a), asarray(b, common_dtype(a, b) if is_weak else None)
    if ufunc in (np.add, np.subtract) and _adds_as_it_stores(a, b):
        b = cast(b, a.dtype)
        return accumulate_at(a, indices, b if ufunc is np.add else -b)
    places = np.reshape(count_up(a.size), a.shape)[indices]
    operands = ravel(np.broadcast_to(b, places.shape))
    places = ravel(places)

    def step(i: Value, flat: Value) -> list[Value]:
        return [assign(flat, places[i], ufunc(flat[places[i]], operands[i]))]

    return np.reshape(repeat(places.size, [ravel(a)], step)[0], a.shape)


for _ufunc in BINARY:
    for _method in (reduce, accumulate, reduceat, outer, at):
        implements((_ufunc, _method.__name__))(functools.partial(_method, _ufunc))


@implements(np.cumprod, method="cumprod")
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Value:
    return accumulate(np.multiply, *flat_if_none(a, axis), dtype)


def _cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
) -> Value:
    x, axis = flat_if_none(x if axis is not None else expect_ndim(asarray(x), 0, 1), axis)
    out = accumulate(ufunc, x, axis, dtype)
    if not include_initial:
        return out
    return np.concatenate([full(replaced(x.shape, axis, 1), ufunc.identity, out.dtype), out], axis)


implements(np.cumulative_sum)(functools.partial(_cumulative, np.add))
implements(np.cumulative_prod)(functools.partial(_cumulative, np.multiply))
