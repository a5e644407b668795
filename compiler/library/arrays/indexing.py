"""Picking items: by index or by condition.

np.take_along_axis(x, i, 1)   is   x[np.arange(n)[:, None], i]
"""

from __future__ import annotations

from typing import Any

from compiler.errors import DTypeError, ShapeError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.polynomials import Size
from compiler.ir.value import Value, implements
from compiler.ops.checks import as_axis, as_items, as_shape, require

from ..arguments import (
    along,
    arrays,
    asarray,
    choose_from,
    common_dtype,
    count_up,
    expect_ndim,
    flat_if_none,
    stack,
)
from .creation import meshgrid
from .shapes import ravel


def integers(x: Any) -> Value:
    """`x` as int64 indices. An empty list has no dtype of its own, so it may be any."""
    x = asarray(x)
    if x.dtype.kind == "f" and x.size != 0:
        raise DTypeError(f"indices must be integers, and {x.describe()} is {x.type}")
    return asarray(x, np.int64)


def positions(indices: Any, n: Size, mode: str) -> Value:
    choose_from("mode", mode, ("raise", "wrap", "clip"))
    at = integers(indices)
    return at if mode == "raise" else at % n if mode == "wrap" else np.clip(at, 0, n - 1)


def _within(indices: Any, n: Size, mode: str = "raise") -> Value:
    """Positions of which, unlike those of an index, none may count from the end."""
    at = positions(indices, n, mode)
    require(np.all((at >= 0) & (at < n)), "an index is outside 0 to {}", n - 1, error="value")
    return at


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Value:
    x, axis = flat_if_none(a, axis)
    return along(x, axis, positions(indices, x.shape[axis], mode))


def key_for_each(x: Value, indices: Value, axis: Any) -> tuple[Value, ...]:
    """The key that reads `indices` along `axis`, and stays in place along the other axes."""
    axis = as_axis(axis, expect_ndim(indices, x.ndim, x.ndim).ndim)
    return tuple(
        integers(indices) if i == axis else count_up(size, x.ndim - 1 - i)
        for i, size in enumerate(x.shape)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Value:
    x, axis = flat_if_none(arr, axis)
    return x[key_for_each(x, asarray(indices), axis)]


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Value:
    if isinstance(choices, (list, tuple)):
        dtype = common_dtype(*choices)
        choices = stack(np.broadcast_arrays(*[asarray(x, dtype) for x in choices]))
    choices = expect_ndim(asarray(choices), 1)
    others = [count_up(size, choices.ndim - 2 - i) for i, size in enumerate(choices.shape[1:])]
    return choices[(_within(a, choices.shape[0], mode), *others)]


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Value:
    return take(a, np.flatnonzero(expect_ndim(asarray(condition), 1, 1)), axis)


@implements(method="compress")
def compress_method(a: Value, condition: Any, axis: Any = None) -> Value:
    return compress(condition, a, axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Value:
    return compress(ravel(condition), arr)


@implements(np.argwhere)
def argwhere(a: Any) -> Value:
    x = asarray(a)
    return stack(np.nonzero(x), 1) if x.ndim else argwhere(x[None])[:, :0]


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Value:
    conditions, choices = arrays(condlist), list(choicelist)
    if len(conditions) != len(choices) or not choices:
        raise ShapeError("np.select needs one choice for each condition, and at least one")
    if any(condition.dtype != bool for condition in conditions):
        raise DTypeError("the conditions of np.select must be booleans")
    out = asarray(default, common_dtype(*choices, default))
    for condition, choice in reversed(list(zip(conditions, choices))):
        out = np.where(condition, choice, out)
    return out


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Value, ...]:
    lines = [expect_ndim(x, 1, 1) for x in arrays(args)]
    lines = [np.flatnonzero(x) if x.dtype == bool else x if x.size else integers(x) for x in lines]
    return meshgrid(*lines, sparse=True, indexing="ij")


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Value, ...]:
    choose_from("order", order, ("C", "F"))
    shape = as_shape(shape)
    if order == "F":
        return unravel_index(indices, shape[::-1])[::-1]
    flat = _within(indices, sizes.product(shape))
    return tuple(flat // sizes.product(shape[i + 1 :]) % size for i, size in enumerate(shape))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Value:
    choose_from("order", order, ("C", "F"))
    parts, shape = list(multi_index), as_shape(dims)
    if len(parts) != len(shape):
        raise ShapeError(f"cannot place {len(parts)} indices in {len(shape)} axes")
    flat, axes = asarray(0), list(zip(parts, shape, as_items(mode) * len(shape)))
    for part, size, how in axes if order == "C" else reversed(axes):
        flat = flat * size + _within(part, size, how)
    return flat
