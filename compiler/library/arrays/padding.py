"""`np.pad`, one axis at a time. Each border is made, or read from inside the array, and joined on.

np.pad(x, (0, 2), "wrap")   is   np.concatenate([x, x[np.arange(n, n + 2) % n]])
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from compiler.errors import ShapeError, UnsupportedError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import as_axis, as_extent, as_items, require

from ..arguments import along, asarray, choose_from, count_up, replaced
from .creation import full, linspace


def _mirrored(i: Value, period: Size, turn: int) -> Value:
    i = i % sizes.maximum(period, 1)
    return np.minimum(i, period - turn - i)


# For a position `i` that may lie outside an axis of size `n`, the position to read.
SOURCES: dict[str, Callable[[Value, Size], Value]] = {
    "edge": lambda i, n: np.minimum(np.maximum(i, 0), value(n - 1)),
    "wrap": lambda i, n: i % sizes.maximum(n, 1),
    "reflect": lambda i, n: _mirrored(i, 2 * n - 2, 0),
    "symmetric": lambda i, n: _mirrored(i, 2 * n, 1),
}
STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
# The one keyword that each mode takes, and its default.
OPTIONS: dict[str, tuple[str, Any]] = {
    "constant": ("constant_values", 0),
    "empty": ("", 0),
    "linear_ramp": ("end_values", 0),
    "edge": ("", None),
    "wrap": ("", None),
    "reflect": ("reflect_type", "even"),
    "symmetric": ("reflect_type", "even"),
} | dict.fromkeys(STATISTICS, ("stat_length", None))


def _pairs(given: Any, ndim: int) -> list[list[Any]]:
    """A (before, after) for each axis, from whatever broadcasts to that."""
    rows = as_items(given)
    if not rows or as_items(rows[0])[0] is rows[0]:
        rows = [rows]
    rows = [as_items(row) for row in rows]
    if len(rows) not in (1, ndim) or any(len(row) not in (1, 2) for row in rows):
        advice = "Give one number, one (before, after), or one such pair for each axis."
        raise ShapeError(f"cannot read {given!r} as a pair for each of {ndim} axes", advice)
    return [[row[0], row[-1]] for row in rows * ndim][:ndim]


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Value:
    x = asarray(array)
    choose_from("mode", mode, OPTIONS)
    keyword, default = OPTIONS[mode]
    option = kwargs.pop(keyword, default)
    if kwargs:
        raise UnsupportedError(f"np.pad with mode={mode!r} does not take `{next(iter(kwargs))}=`")
    if keyword == "reflect_type":
        choose_from(keyword, option, ("even",))
    if isinstance(pad_width, dict):
        by_axis = {as_axis(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [as_items(by_axis.get(axis, 0)) for axis in range(x.ndim)]
    for axis, (widths, options) in enumerate(
        zip(_pairs(pad_width, x.ndim), _pairs(option, x.ndim))
    ):
        (before, after), n = map(as_extent, widths), x.shape[axis]
        if before == after == 0:
            continue
        if mode not in ("constant", "empty"):
            ok = (value(n) > 0) | (value(before + after) == 0)
            require(ok, f"cannot extend the empty axis {axis} with mode={mode!r}", error="value")
        first = [_border(x, axis, before, mode, options[0], False)] if before != 0 else []
        last = [_border(x, axis, after, mode, options[1], True)] if after != 0 else []
        x = np.concatenate([*first, x, *last], axis)
    return x


def _border(x: Value, axis: int, width: Size, mode: str, option: Any, at_end: bool) -> Value:
    shape = replaced(x.shape, axis, width)
    if mode in ("constant", "empty"):
        return full(shape, option, x.dtype)
    if mode in SOURCES:
        n = x.shape[axis]
        return along(x, axis, SOURCES[mode](count_up(width) + (n if at_end else -width), n))
    inwards = np.flip(x, axis) if at_end else x
    if mode == "linear_ramp":
        ramp = linspace(option, along(inwards, axis, 0), width, False, dtype=x.dtype, axis=axis)
        return np.flip(ramp, axis) if at_end else ramp
    fill = STATISTICS[mode](along(inwards, axis, slice(option)), axis, keepdims=True)
    return np.broadcast_to(cast(fill if fill.dtype == x.dtype else np.rint(fill), x.dtype), shape)
