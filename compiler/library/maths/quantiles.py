"""Medians and quantiles: sort, then read between two neighbours.

np.quantile(x, 0.3)   lies at position 0.3 * (n - 1) of np.sort(x)
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import require

from ..arguments import (
    asarray,
    choose_from,
    common_dtype,
    expect_items,
    inexact,
    is_plain,
    merge_last,
)
from ..arrays.creation import full

# How each method moves the position before the two items beside it are blended.
METHODS: dict[str, Callable[[Value], Value]] = {
    "linear": lambda position: position,
    "midpoint": lambda position: (np.floor(position) + np.ceil(position)) / 2,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
}


def _beside(x: Value, q: Value, method: str, skip_nans: bool) -> tuple[Value, Value, Value]:
    """The items below and above each quantile of the last axis, and how far it lies between."""
    rows, n, ordered = x.shape[:-1], x.shape[-1], np.sort(x)
    count = full((*rows, 1), n)
    if x.dtype.kind == "f":  # a NaN after the last item is the answer where there is none
        ordered = np.concatenate([ordered, full((*rows, 1), np.nan, x.dtype)], -1)
        count = np.sum(~np.isnan(x), -1, keepdims=True)
    levels, last = np.ravel(inexact(q)), np.maximum(count - 1, 0)
    position = METHODS[method](cast(last, levels.dtype) * levels)
    low = np.minimum(cast(np.floor(position), int), last)
    # At a whole position the upper item has no weight, but it gives the derivative in `q`.
    high = np.minimum(low + 1, last)
    ends = [i if skip_nans else np.where(count < n, n, i) for i in (low, high)]
    below, above = (np.take_along_axis(ordered, i, -1) for i in ends)
    return below, above, position - low


def _quantile(
    skip_nans: bool,
    scale: int,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: Any = False,
) -> Value:
    choose_from("method", method, METHODS)
    levels = np.asarray(q) if is_plain(q) else asarray(q)
    ok = np.all((levels >= 0) & (levels <= scale))
    require(ok, f"a quantile is outside 0 to {scale}", error="value")
    q = value(q) if scale == 1 else value(q) / scale
    blends = method == "midpoint" or (method == "linear" and q.dtype.kind == "f")
    x, kept = merge_last(asarray(a, common_dtype(asarray(a), q, 1.0) if blends else None), axis)
    if not skip_nans:
        expect_items(x.shape[-1], "the sample of a quantile")
    elif q.ndim:  # NumPy drops the axis of `q` then
        expect_items(x.size, "the sample of several quantiles")
    out, above, t = _beside(x, q, method, skip_nans)
    if blends:  # from the nearer end, as NumPy does
        t, gap = cast(t, x.dtype), above - out
        if (dtype := asarray(a).dtype).kind == "i":  # NumPy subtracts the two in that dtype
            problem = f"this quantile would wrap around in {dtype}\nUse `.astype(float)` first."
            require(np.all((gap <= float(np.iinfo(dtype).max)) | (t == 0)), problem, error="value")
        out = np.where(t >= 0.5, above - gap * (1 - t), out + gap * t)
    return np.reshape(np.moveaxis(out, -1, 0), q.shape + (kept if keepdims else x.shape[:-1]))


def _median(skip_nans: bool, a: Any, axis: Any = None, *, keepdims: Any = False) -> Value:
    x, kept = merge_last(inexact(a), axis)
    below, above, t = _beside(x, value(0.5), "linear", skip_nans)
    middle = np.where(t == 0, below, (below + above) / 2)
    return np.reshape(middle, kept if keepdims else x.shape[:-1])


implements(np.quantile)(functools.partial(_quantile, False, 1))
implements(np.percentile)(functools.partial(_quantile, False, 100))
implements(np.nanquantile)(functools.partial(_quantile, True, 1))
implements(np.nanpercentile)(functools.partial(_quantile, True, 100))
implements(np.median)(functools.partial(_median, False))
implements(np.nanmedian)(functools.partial(_median, True))
