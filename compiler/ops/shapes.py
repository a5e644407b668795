"""Ops that move elements without changing them. Each is linear, and its adjoint moves them back."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import ShapeError, UnsupportedError
from ..ir.nodes import Var, size_of_atom
from ..ir.op import Op, value
from ..ir.polynomials import Size
from ..ir.sizes import at_most, floordiv, is_static, maximum, mod, product
from ..ir.structured import check
from ..ir.types import Shape, Tensor
from ..ir.value import Value, implements
from ..kernels.build import compute, load, load_broadcast
from .batching import Mapped
from .casts import cast
from .checks import as_axes, as_extent, as_items, as_shape, as_size, conform, require
from .elementwise import POSITIVE, SIGNED

NO_QUOTIENT = "cannot work out the size that -1 stands for\nThe other sizes must all be positive."


def strong(x: Any) -> Value:
    """`np.asarray(x)`: a Python number becomes a NumPy scalar."""
    x = value(x)
    return cast(x, x.dtype)


def _lower_reshape(x: Value, shape: Shape) -> Value:
    _require_same_size(x, shape)  # again, since a module's text may have been edited

    def element(*indices: Value) -> Value:
        found: list[Size] = []
        for old, new in _matching_runs(x.shape, shape):
            flat: Size = 0
            for axis in new:
                flat = flat * shape[axis] + (
                    size_of_atom(indices[axis].atom) if shape[axis] != 1 else 0
                )
            digits = []
            for axis in reversed(old[1:]):
                digits.append(mod(flat, x.shape[axis]))
                flat = floordiv(flat, x.shape[axis])
            found += [flat, *reversed(digits)][: len(old)]
        return load(x, *found)

    return compute(shape, element)


def _require_same_size(x: Value, shape: Shape) -> None:
    total = product(shape)
    if total != x.size:
        message = "cannot reshape {} elements into {}"
        check(value(x.size) == total, x.size, total, error="shape", message=message)


def _matching_runs(old: Shape, new: Shape) -> list[tuple[range, range]]:
    """Cuts both shapes wherever they have the same size so far, so that indices stay simple."""
    if len(old) == len(new) and sum(a != b for a, b in zip(old, new)) <= 1:
        return [(range(k, k + 1), range(k, k + 1)) for k in range(len(old))]
    runs, i, j = [], 0, 0
    for end in range(1, len(old)):
        size = product(old[i:end])
        stops = (k for k in range(j, len(new) + 1) if product(new[j:k]) == size)
        if size != 0 and (stop := next(stops, None)) is not None:
            runs.append((range(i, end), range(j, stop)))
            i, j = end, stop
    return [*runs, (range(i, len(old)), range(j, len(new)))]


def reshape_each(op: Op, x: Mapped, shape: Shape) -> Value:
    """Each example gets the new shape, and the batch stays in front."""
    return x.reshaped(shape)


# Its type rule does not compare sizes: `np.reshape` has, or has put a check in front.
reshape: Op = Op(
    "reshape",
    infer=lambda x, shape: Tensor(shape, x.dtype),
    evaluate=lambda x, shape: np.reshape(x, shape),
    show=lambda show, types, x, shape: f"np.reshape({x}, {show(shape)})",
    read={"reshape": lambda x, shape: _read_reshape(x, shape)},
    vjp=[lambda g, z, x, shape: reshape(g, shape=x.shape)],
    kind="linear",
    pattern="move",
    batch=reshape_each,
    lower=_lower_reshape,
    samples=[(lambda x: x.reshape(3, 1, -1), SIGNED)],
)


def _read_reshape(x: Value, shape: Any) -> Value:
    sizes = tuple(map(as_size, as_items(shape)))
    return np.reshape(x, sizes) if -1 in sizes else reshape(x, shape=sizes)


def _fill_in_at_run_time(total: Size, sizes: list[Size]) -> list[Size]:
    """An integer from the data may turn out to be the -1. Then it is what the others leave."""
    filled = list(sizes)
    for axis, size in enumerate(sizes):
        given = value(size)
        if isinstance(given.atom, Var) and not at_most(0, size):
            others = value(product(sizes[:axis] + sizes[axis + 1 :]))
            require((given >= 0) | (others > 0), NO_QUOTIENT)
            left = value(total) // np.maximum(others, 1)
            filled[axis] = maximum(as_size(np.where(given < 0, left, given)), 0)
    return filled


@implements(np.reshape)
def _reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Value:
    x, sizes = strong(a), [as_size(size) for size in as_items(shape)]
    if order == "F":
        return _reshape(x.T, sizes[::-1]).T
    if order != "C":
        raise UnsupportedError(
            f"order={order!r} depends on the layout in memory", 'Use "C" or "F".'
        )
    problem = f"cannot reshape {x.type} into {tuple(sizes)}"
    unknown = [axis for axis, size in enumerate(sizes) if isinstance(size, int) and size < 0]
    if len(unknown) > 1:
        raise ShapeError(problem, "Only one size may be -1.")
    if not unknown:
        sizes = _fill_in_at_run_time(x.size, sizes)
    sizes = [1 if axis in unknown else as_extent(size) for axis, size in enumerate(sizes)]
    for axis in unknown:
        require(value(product(sizes)) > 0, NO_QUOTIENT)
        sizes[axis] = floordiv(x.size, product(sizes))
    total = product(sizes)
    if total != x.size:
        if isinstance(total - x.size, int):
            raise ShapeError(problem, f"It has {x.size} elements, which do not fill that shape.")
        _require_same_size(x, tuple(sizes))
    return x if tuple(sizes) == x.shape else reshape(x, shape=tuple(sizes))


@implements(method="reshape")
def _reshape_method(x: Value, *shape: Any, order: str = "C") -> Value:
    return _reshape(x, shape[0] if len(shape) == 1 else shape, order)


def _infer_transpose(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    if sorted(axes) != list(range(x.ndim)):
        raise ShapeError(f"the axes {axes} are not an order of those of {x}")
    return Tensor([x.shape[axis] for axis in axes], x.dtype)


def _undo(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def transpose_each(op: Op, x: Mapped, axes: tuple[int, ...]) -> Value:
    """The axes of each example change places, and the batch stays in front."""
    return op(x.value, axes=(0, *(axis + 1 for axis in axes)))


transpose: Op = Op(
    "transpose",
    infer=_infer_transpose,
    evaluate=lambda x, axes: np.transpose(x, axes),
    show=lambda show, types, x, axes: f"{x}.T" if axes == (1, 0) else f"np.transpose({x}, {axes})",
    read={"transpose": lambda x, axes: transpose(x, axes=axes)},
    vjp=[lambda g, z, x, axes: transpose(g, axes=_undo(axes))],
    kind="linear",
    pattern="move",
    batch=transpose_each,
    lower=lambda x, axes: compute(
        _infer_transpose(x.type, axes).shape, lambda *i: load(x, *[i[k] for k in _undo(axes)])
    ),
    samples=[(lambda x: (x[:, None] * x).transpose(2, 0, 1), SIGNED)],
)


@implements(np.transpose, attribute="T")
def _transpose(a: Any, axes: Any = None) -> Value:
    x = strong(a)
    order = as_axes(axes, x.ndim)[:: -1 if axes is None else 1]
    return x if order == tuple(range(x.ndim)) else transpose(x, axes=order)


@implements(method="transpose")
def _transpose_method(x: Value, *axes: Any) -> Value:
    return _transpose(x, axes[0] if len(axes) == 1 else axes or None)


def _infer_broadcast(x: Tensor, shape: Shape) -> Tensor:
    if x.ndim > len(shape) or any(a not in (1, b) for a, b in zip(x.shape[::-1], shape[::-1])):
        raise ShapeError(f"cannot broadcast {x} to the shape {shape}")
    return Tensor(shape, x.dtype)


def _show_broadcast(show: Any, types: Sequence[Tensor], x: Any, shape: Shape) -> str:
    dtype = types[0].dtype
    for name, fill in (("zeros", 0), ("ones", 1)):
        if x == show(dtype.type(fill)):
            return f"np.{name}({show(shape)}{'' if dtype == np.float64 else ', ' + show(dtype)})"
    return f"np.broadcast_to({x}, {show(shape)})"


def _read_fill(number: int, shape: Any, dtype: Any = float) -> Value:
    return broadcast_to(cast(number, dtype), shape=_sizes(shape))


def broadcast_each(op: Op, x: Mapped, shape: Shape) -> Value:
    """The new axes go after the batch."""
    return op(x.aligned(len(shape)), shape=(x.size, *shape))


broadcast_to: Op = Op(
    "broadcast_to",
    infer=_infer_broadcast,
    evaluate=lambda x, shape: np.broadcast_to(x, shape),
    show=_show_broadcast,
    read={
        "broadcast_to": lambda x, shape: broadcast_to(x, shape=_sizes(shape)),
        "zeros": functools.partial(_read_fill, 0),
        "ones": functools.partial(_read_fill, 1),
    },
    vjp=[lambda g, z, x, shape: g],  # the driver sums it back, as for every broadcast
    kind="linear",
    pattern="elementwise",
    batch=broadcast_each,
    lower=lambda x, shape: compute(shape, lambda *i: strong(load_broadcast(x, i))),
    samples=[(lambda x: np.broadcast_to(x[:, None], (2, 3, 2)), POSITIVE)],
)


def _sizes(shape: Any) -> Shape:
    return tuple(map(as_size, as_items(shape)))


def _stretches(has: Size, wants: Size) -> bool:
    return has == 1 or (not is_static(has) and at_most(has, 1) and not at_most(wants, 1))


def fit_to(x: Value, shape: Shape) -> Value:
    """`x`, with a shape that broadcasts to `shape` as it stands."""
    if x.ndim > len(shape):
        raise ShapeError(f"cannot broadcast {x.describe()}, a {x.type}, to the shape {shape}")
    wanted = shape[len(shape) - x.ndim :]
    return conform(x, tuple(1 if _stretches(*pair) else pair[1] for pair in zip(x.shape, wanted)))


def expand(x: Any, shape: Shape) -> Value:
    """`np.broadcast_to` for a shape whose sizes are known not to be negative."""
    x = fit_to(strong(x), shape)
    return x if x.shape == shape else broadcast_to(x, shape=shape)


@implements(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any, subok: bool = False) -> Value:
    return expand(array, as_shape(shape))


def full(shape: Any, fill: Any, dtype: Any = None) -> Value:
    return expand(fill if dtype is None else cast(fill, dtype), as_shape(shape))


def zeros(shape: Any, dtype: Any = np.float64) -> Value:
    return full(shape, 0, dtype)


def zeros_like(x: Value | Tensor) -> Value:
    return expand(cast(0, x.dtype), x.shape)


def ones_like(x: Value | Tensor) -> Value:
    return expand(cast(1, x.dtype), x.shape)


def is_filled_with(x: Value, number: float) -> bool:
    """Whether every element of `x` is known to be this number."""
    match x.definition:
        case (op, fill) if op is broadcast_to:
            return is_filled_with(fill, number)
    return x.constant is not None and bool(x.constant == number)


def name_the_batch(op: Op, x: Mapped) -> Value:
    """A second name for each example is a second name for the batch."""
    return op(x.value)


# A second name for a value, so that each adjoint can be shown under its own.
alias = Op(
    "alias",
    infer=lambda x: Tensor(x.shape, x.dtype),
    evaluate=np.asarray,
    show=lambda show, types, x: x,
    vjp=[lambda g, z, x: g],
    kind="linear",
    pattern="elementwise",
    batch=name_the_batch,
    lower=strong,
)

iota: Op = Op(
    "iota",
    infer=lambda size: Tensor((size,), np.int64),
    evaluate=lambda size: np.arange(size, dtype=np.int64),
    show=lambda show, types, size: f"np.arange({show(size)})",
    read={"arange": lambda size: iota(size=as_size(size))},
    vjp=(),
    lower=lambda size: compute((size,), strong),
    samples=[(lambda x: x * np.arange(len(x)), POSITIVE)],
)
