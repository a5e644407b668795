"""Mathematical routines: rounding, differences, integrals and interpolation.

np.diff(x)   is   x[1:] - x[:-1]
"""

from __future__ import annotations

import operator
from typing import Any

from compiler.errors import ArgumentError, DomainError, DTypeError
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import as_axes, as_axis, conform, require

from ..arguments import (
    along,
    asarray,
    choose_from,
    common_dtype,
    expect_items,
    expect_ndim,
    inexact,
    known,
    replaced,
)
from ..arrays.creation import full
from ..arrays.shapes import ravel

TAIL, HEAD = slice(1, None), slice(None, -1)


@implements(np.clip, method="clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = asarray(a)
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ArgumentError("a bound of clip is given twice")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":  # a Python int beyond the dtype's range bounds nothing
        limits = np.iinfo(x.dtype)
        low = None if type(known(low)) is int and known(low) <= limits.min else low
        high = None if type(known(high)) is int and known(high) >= limits.max else high
    x = x if low is None else np.maximum(x, value(low))
    return x if high is None else np.minimum(x, value(high))


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0) -> Value:
    x, decimals = asarray(a), operator.index(decimals)
    if x.dtype == bool:
        raise DTypeError("cannot round booleans")
    if decimals < 0:
        return cast(np.rint(x / 10.0**-decimals) * 10.0**-decimals, x.dtype)
    if x.dtype.kind != "f":
        return x
    return np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x)


@implements(np.fix)
def fix(x: Any) -> Value:
    return np.trunc(asarray(x))


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Value:
    choose_from("copy", copy, (True,))
    x = asarray(x)
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    out = np.where(np.isnan(x), asarray(nan, x.dtype), x)
    out = np.where(x == np.inf, asarray(largest if posinf is None else posinf, x.dtype), out)
    return np.where(x == -np.inf, asarray(-largest if neginf is None else neginf, x.dtype), out)


@implements(np.sinc)
def sinc(x: Any) -> Value:
    y = np.pi * inexact(x)
    # Near 0 the quotient's derivatives cancel to nothing, and the series takes over.
    small = abs(y) < 0.03
    near, far = np.where(small, y, 0) ** 2, np.where(small, 1, y)
    return np.where(small, 1 - near / 6 * (1 - near / 20 * (1 - near / 42)), np.sin(far) / far)


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Value:
    x, n = expect_ndim(asarray(a), 1), operator.index(n)
    axis = as_axis(axis, x.ndim)
    if n < 0:
        raise DomainError(f"the order of np.diff cannot be {n}")
    parts = [asarray(part) for part in (prepend, x, append) if part is not None]
    if n and len(parts) > 1:
        edge = replaced(x.shape, axis, 1)
        x = np.concatenate([part if part.ndim else full(edge, part) for part in parts], axis)
    for _ in range(n):
        x = (operator.ne if x.dtype == bool else operator.sub)(*_neighbours(x, axis))
    return x


def _neighbours(x: Value, axis: int) -> tuple[Value, Value]:
    return along(x, axis, TAIL), along(x, axis, HEAD)


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Value:
    steps = np.subtract(*_neighbours(ravel(ary), 0))
    parts = [part for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate([ravel(asarray(part, steps.dtype)) for part in parts])


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    choose_from("edge_order", edge_order, (1, 2))
    y = inexact(f)
    axes = as_axes(axis, y.ndim)
    spacings = [value(h) for h in varargs or (1.0,)]
    if len(spacings) == 1 and spacings[0].ndim == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ArgumentError("np.gradient takes one spacing, or one for each axis")
    derivatives = [
        np.moveaxis(cast(_derivative(np.moveaxis(y, axis, -1), h, edge_order), y.dtype), -1, axis)
        for axis, h in zip(axes, spacings)
    ]
    return derivatives[0] if len(derivatives) == 1 else tuple(derivatives)


def _derivative(y: Value, spacing: Value, edge_order: int) -> Value:
    """The derivative along the last axis: that of the parabola through each three points."""
    n = y.shape[-1]
    problem = f"np.gradient needs at least {edge_order + 1} points along an axis, and has {{}}"
    require(value(n) > edge_order, problem, n, error="value")
    if spacing.ndim:
        h = diff(conform(inexact(spacing), (n,)))
        before, after, chords = h[HEAD], h[TAIL], diff(y) / h
        inner = (after * chords[..., HEAD] + before * chords[..., TAIL]) / (before + after)
        # With even steps NumPy never reads the middle point, so a NaN there does no harm.
        unread = np.all(h[TAIL] == h[HEAD]) & ~np.isfinite(conform(y[..., 1:-1], inner.shape))
        inner = np.where(unread, (y[..., 2:] - y[..., :-2]) / (before + after), inner)
    else:
        chords, inner = diff(y) / spacing, (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:  # a chord has the mean of the parabola's derivatives at its two ends
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return conform(np.concatenate([first, inner, last], -1), y.shape)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Value:
    y = expect_ndim(asarray(y), 1)
    axis = as_axis(axis, y.ndim)
    if x is not None:
        x = asarray(x)
        dx = diff(x, 1, axis) if x.ndim > 1 else diff(x)[(..., *[None] * (y.ndim - 1 - axis))]
    return np.sum(dx * np.add(*_neighbours(y, axis)) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Value:
    p = asarray(p)
    if common_dtype(p, period).kind != "f":
        raise DTypeError("np.unwrap takes floats", "Give the period as a float.")
    steps, half = diff(p, 1, axis), period / 2
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    rest = along(p, axis, TAIL) + np.cumsum(jumps, axis)
    return conform(np.concatenate([along(p, axis, slice(1)), rest], axis), p.shape)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Value:
    x, xp = asarray(x, float), expect_ndim(asarray(xp, float), 1, 1)
    fp = conform(asarray(fp, float), xp.shape)
    expect_items(xp.size, "the table of np.interp")
    if period is not None:
        require(value(period) != 0, "the period of np.interp is zero", error="value")
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp % period)
        xp, fp = xp[order] % period, fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    below, above, last = x < xp[0], x > xp[-1], xp.size - 1
    inside = np.where(below, xp[0], np.where(above, xp[-1], x))
    j = clip(np.searchsorted(xp, inside, "right"), 1, last)
    i = np.maximum(j - 1, 0)
    x0, x1, y0, y1 = xp[i], xp[j], fp[i], fp[j]
    derivative = (y1 - y0) / np.where(x1 == x0, 1, x1 - x0)
    # From the right end at that end, so that the table's own points come out exactly.
    from_right = (inside == x1) | np.isinf(x0)
    y = np.where(from_right, y1, y0) + derivative * (inside - np.where(from_right, x1, x0))
    # An infinity in the table spoils the derivative, but not the points beside it.
    spare = np.where(inside == x1, y1, np.where((inside == x0) | (y0 == y1), y0, y0 + y1))
    y = np.where(np.isfinite(derivative) & np.isfinite(inside) | np.isnan(x), y, spare)
    y = np.where(value(last) == 0, fp[0], y)  # one point is a constant, even at a NaN
    y = np.where(below, fp[0] if left is None else left, y)
    return np.where(above, fp[-1] if right is None else right, y)
