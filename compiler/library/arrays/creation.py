"""New arrays: from data, filled with one value, and ranges and grids.

np.eye(n)   is   arange(n)[:, None] == arange(n),   so its size may be symbolic
"""

from __future__ import annotations

import functools
from typing import Any

from compiler.errors import ArgumentError, DTypeError
from compiler.ir import sizes
from compiler.ir.builder import Hooks
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.types import as_dtype
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import as_extent, as_shape, as_size, require

from ..arguments import (
    arrays,
    asarray,
    choose_from,
    common_dtype,
    count_up,
    expect_ndim,
    inexact,
    known,
    stack,
)

# An order says how an array lies in memory, which changes none of its values.
ORDERS = ("C", "F", "A", "K", None)


@implements(np.array, np.asarray, np.asanyarray)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: Any = 0
) -> Value:
    choose_from("order", order, ORDERS)
    x = asarray(object, dtype)
    return np.reshape(x, (1,) * (int(np.asarray(ndmin)) - x.ndim) + x.shape)


@implements(np.ascontiguousarray, np.asfortranarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Value:
    return array(a, dtype, ndmin=1)


@implements(np.asarray_chkfinite)
def finite(a: Any, dtype: Any = None) -> Value:
    x = asarray(a, dtype)
    require(np.all(np.isfinite(x)), "an array holds an infinity or a NaN", error="value")
    return x


def _scalar_type(kind: type, x: Any, /) -> Value:
    return asarray(x, kind)


for _code in "?bhilqBHILQfd":  # np.float32(x) and the like
    implements(np.dtype(_code).type)(functools.partial(_scalar_type, np.dtype(_code).type))


@implements(np.copy, method="copy")
def copy(a: Any, order: Any = "K") -> Value:
    return array(a, order=order)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Value:
    choose_from("order", order, ORDERS)
    return np.broadcast_to(asarray(known(fill_value), dtype), as_shape(shape))


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Value:
    return full(shape, 0, as_dtype(dtype), order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Value:
    return full(shape, 1, as_dtype(dtype), order)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Value:
    a = value(a)
    dtype = a.dtype if dtype is None else dtype
    return full(a.shape if shape is None else shape, fill_value, dtype, order)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Value:
    return full_like(a, 0, dtype, order, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Value:
    return full_like(a, 1, dtype, order, shape=shape)


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Value:
    if stop is None:
        start, stop = 0, start
    if stop is None:
        raise ArgumentError("np.arange needs a stop")
    given = 0 if start is None else start, stop, 1 if step is None else step
    bounds = [expect_ndim(value(x), 0, 0) for x in given]
    natural = np.result_type(np.int64, *[x.dtype for x in bounds])
    dtype = natural if dtype is None else as_dtype(dtype)
    if dtype.kind == "b":
        raise DTypeError("np.arange cannot count in booleans")
    require(bounds[2] != 0, "the step of np.arange is zero", error="value")
    if all(x.dtype.kind != "f" for x in bounds):
        start, stop, step = (value(as_size(x)) for x in bounds)
        if step.constant is None:
            count = -((start - stop) // step)
        else:  # in the form that slices have, so that equal sizes look equal
            sign = 1 if step.constant > 0 else -1
            count = (sign * (stop - start) + abs(step) - 1) // abs(step)
        _refuse_wrapping(bounds[0], bounds[1], bounds[2], count)
        steps = count_up(sizes.maximum(as_size(count), 0))
        steps = steps if step.constant == 1 else steps * step
        return cast(steps if start.constant == 0 else start + steps, dtype)
    start, stop, step = map(known, bounds)
    # A step that dwarfs the range still gives the start.
    count = np.maximum(np.ceil((stop - start) / step), (stop - start) * np.sign(step) > 0)
    require(np.isfinite(count), "np.arange cannot count to this stop", error="value")
    steps = count_up(sizes.maximum(as_size(count.astype(np.int64)), 0))
    # NumPy rounds the first two items to the dtype, and goes on by their difference.
    first, second = asarray(start, dtype), asarray(start + step, dtype)
    return np.where(steps == 0, first, first + cast(steps, dtype) * (second - first))


def _refuse_wrapping(start: Value, stop: Value, step: Value, count: Value) -> None:
    """NumPy finds the length and the second item in the dtype of the bounds."""
    for function, a, b, unused in (
        (np.subtract, stop, start, False),
        (np.add, start, step, count < 2),
    ):
        dtype = common_dtype(a, b)
        if dtype.kind in "iu" and dtype != np.int64 and 0 not in (a.constant, b.constant):
            exact, limits = function(cast(a, float), cast(b, float)), np.iinfo(dtype)
            fits = (exact >= float(limits.min)) & (exact <= float(limits.max))
            problem = f"np.arange would wrap around in {dtype}\nConvert its bounds with `int(...)`."
            require(fits | unused, problem, error="value")


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    num, working = as_extent(num), common_dtype(start, stop, 1.0)
    start, stop = asarray(start, working), asarray(stop, working)
    gaps = num - 1 if endpoint else num
    step = (stop - start) / sizes.maximum(gaps, 1)
    i = count_up(num, step.ndim)
    y = cast(i, working) * step + start
    if endpoint:  # exactly `stop`, whatever the rounding
        y = np.where(i == sizes.maximum(gaps, 1), stop, y)
    y = np.moveaxis(y, 0, axis)
    if dtype is not None:
        y = asarray(np.floor(y) if as_dtype(dtype).kind in "iu" else y, dtype)
    if not retstep:
        return y
    return y, value(np.nan) if sizes.at_most(gaps, 0) else np.where(value(gaps) > 0, step, np.nan)


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Value:
    base = expect_ndim(value(base), 0, 0)
    return asarray(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None, axis: Any = 0
) -> Value:
    start, stop, num = inexact(start), inexact(stop), as_extent(num)
    ok = np.all((start != 0) & (stop != 0))
    require(ok, "a geometric sequence cannot include zero", error="value")
    working = np.result_type(start.dtype, stop.dtype, float if dtype is None else dtype)
    start, stop = asarray(start, working), asarray(stop, working)
    sign = np.sign(start)
    y = sign * logspace(np.log10(start * sign), np.log10(stop * sign), num, endpoint)
    i = count_up(num, y.ndim - 1)
    y = np.where(i == 0, start, np.where(i == num - 1, stop, y) if endpoint else y)
    return asarray(np.moveaxis(y, 0, axis), dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: str = "xy") -> tuple:
    choose_from("indexing", indexing, ("xy", "ij"))
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    lines = [
        np.reshape(x, [x.size if a == axis else 1 for a in range(len(xi))])
        for x, axis in zip(arrays(xi), axes)
    ]
    return tuple(lines if sparse else np.broadcast_arrays(*lines))


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    lines = [asarray(count_up(size), dtype) for size in as_shape(dimensions)]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids)


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return Hooks.invoke(function, *np.broadcast_arrays(*indices(shape, dtype, True)), **kwargs)


def range_of(key: slice) -> Value:
    """What a slice means to `np.r_` and `np.mgrid`: `0:1:5j` is five points from 0 to 1."""
    if isinstance(key.step, complex):
        return linspace(0 if key.start is None else key.start, key.stop, int(abs(key.step)))
    return arange(key.start, key.stop, key.step)


@implements(type(np.mgrid).__getitem__)
def grid(kind: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return range_of(key)
    ends = [x for part in key for x in (part.start, part.stop, part.step) if x is not None]
    dtype = common_dtype(0, *[abs(x) if isinstance(x, complex) else x for x in ends])
    lines = [cast(range_of(part), dtype) for part in key]
    grids = meshgrid(*lines, sparse=kind.sparse, indexing="ij")
    return grids if kind.sparse else stack(grids)
