"""Reading and writing parts of an array. The adjoint of each op is written with the others.

    y = index(x, i, key)          y = x[i]
    y = update(x, v, i, key)      y = x.copy(); y[i] = v
    y = add_at(x, v, i, key)      y = x.copy(); np.add.at(y, i, v)

The copies are only the meaning: where `x` is dead afterwards, the write happens in place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import BoundsError, ShapeError
from ..ir.nodes import Binding, size_of_atom, type_of
from ..ir.op import Op, value
from ..ir.polynomials import Size
from ..ir.ranges import hull, signs
from ..ir.sizes import at_most, product
from ..ir.structured import check
from ..ir.types import INT, Shape, Tensor
from ..ir.value import Value
from ..kernels.build import compute, emit_compute, load, load_broadcast, scatter, trace_over
from .batching import Mapped
from .casts import cast, weaken
from .checks import as_size, broadcast_shapes, require
from .elementwise import POSITIVE, SIGNED
from .keys import (
    TAKE,
    Key,
    Span,
    Take,
    layout,
    plain_key,
    resolve_slice,
    show_key,
    taken_axes,
    whole,
)
from .shapes import expand, iota, reshape, zeros_like

OUT_OF_BOUNDS = "index {{}} is out of bounds for axis {axis} with size {{}}"


def along(shape: Shape, axis: int, entry: Take | Span) -> Key:
    """The key that applies `entry` to one axis and keeps the others whole."""
    return tuple(entry if k == axis else whole(n) for k, n in enumerate(shape))


def _numpy_key(x: Any, indices: Sequence[Any], key: Key) -> tuple:
    for i, axis in zip(indices, taken_axes(key)):
        n, i = np.shape(x)[axis], np.asarray(i)
        if i.size and not -n <= i.min() <= i.max() < n:
            worst = i.min() if i.min() < -n else i.max()
            raise BoundsError(OUT_OF_BOUNDS.format(axis=axis).format(worst, n))
    return plain_key(key, indices)


def _may_miss(binding: Binding) -> bool:
    key, shape = binding.attrs["key"], type_of(binding.operands[0]).shape
    indices = binding.operands[len(binding.operands) - key.count(TAKE) :]
    return not all(
        type_of(i) == INT and _is_inside(size_of_atom(i), shape[axis])
        for i, axis in zip(indices, taken_axes(key))
    )


def _is_inside(i: Size, n: Size) -> bool:
    return at_most(i + 1, n) and (at_most(0, i) or at_most(-n, i))


def checked_position(i: Value, n: Size, axis: int) -> Value:
    """An index operand, once it is sure to be in range. A scalar is also made to count from 0."""
    message = OUT_OF_BOUNDS.format(axis=axis)
    if not i.shape:
        i = weaken(i)
        require((i >= -n) & (i < n), message, i, n, error="index")
        return _from_zero(i, n)
    ends = trace_over(i.shape, lambda *k: [cast(load(i, *k), np.int64)] * 2)
    low, high = emit_compute(i.shape, ("min", "max"), ends)
    # An empty index array has the integer limits for its ends, which pass.
    worst = np.where(low < -n, low, high)
    require((low >= -n) & (high < n), message, worst, n, error="index")
    return i


def _require_inside(span: Span, n: Size) -> None:
    """A resolved slice always is, and the prover mostly sees it. One in edited text need not be."""
    start, size, step = span
    last = start + step * (size - 1)
    low, high = (start, last) if at_most(0, step) else (last, start)
    if size == 0 or (at_most(0, low) and at_most(high + 1, n)):
        return
    starts_inside = at_most(0, start) and (at_most(1, step) or at_most(start + 1, n))
    if step != 0 and starts_inside and at_most(size, resolve_slice(start, None, step, n).size):
        return
    inside = (value(size) == 0) | ((value(low) >= 0) & (value(high) < n))
    message = "a slice from {} to {} is out of bounds for an axis of size {}"
    check(inside, start, last, n, error="index", message=message)


def _from_zero(i: Value, n: Size) -> Value:
    is_negative = i < 0
    if is_negative.constant is not None:
        return i + n if is_negative.constant else i
    return weaken(np.where(is_negative, i + n, i))


def addressing(x: Value, indices: Sequence[Value], key: Key) -> tuple[Shape, Callable[..., list]]:
    """The selected shape, and the map from a position in it to the position in `x`."""
    shape, place, rank = layout(x.type, [i.type for i in indices], key)
    for entry, n in zip(filter(None, key), x.shape):
        if isinstance(entry, Span):
            _require_inside(entry, n)
    indices = [
        checked_position(i, x.shape[axis], axis) for i, axis in zip(indices, taken_axes(key))
    ]

    def position(*at: Value) -> list:
        shared, others = at[place : place + rank], iter((*at[:place], *at[place + rank :]))
        operands = iter(indices)
        found: list[Any] = []
        for entry in key:
            if entry is TAKE:
                i = next(operands)
                n = x.shape[len(found)]
                found.append(_from_zero(weaken(load_broadcast(i, shared)), n) if i.shape else i)
            else:
                k = as_size(next(others))
                found += [entry.start + entry.step * k] if isinstance(entry, Span) else []
        return found

    return shape, position


def _lower_index(x: Value, *indices: Value, key: Key) -> Value:
    shape, position = addressing(x, indices, key)
    return compute(shape, lambda *at: cast(load(x, *position(*at)), x.dtype))


def _for_the_batch(x: Mapped, indices: Sequence[Mapped], key: Key) -> tuple[list[Value], Key, list]:
    """Indices and a key that select from every example, and where each axis of that belongs."""
    shape, place, rank = layout(x.type, [i.type for i in indices], key)
    given = [i.aligned(rank) for i in indices]
    taken = list(range(1 + place, 1 + place + rank))
    before, after = list(range(1, 1 + place)), list(range(1 + place + rank, 1 + len(shape)))
    if not x.is_batched:
        return given, key, [*before, 0, *taken, *after]
    if any(i.is_batched for i in indices):  # each example goes with its own indices
        examples = Mapped(iota(size=x.size), INT, x.size).aligned(rank)
        return [examples, *given], (TAKE, *key), [0, *taken, *before, *after]
    key = (whole(x.size), *key)
    is_moved_first = layout(x.value.type, [i.type for i in indices], key).place == 0
    return given, key, [*taken, 0, *after] if is_moved_first else [0, *before, *taken, *after]


def from_each_example(op: Op, x: Mapped, *indices: Mapped, key: Key) -> Value:
    """x[i]  →  x[:, i], or x[np.arange(n), i] if each example has its own i"""
    given, key, axes = _for_the_batch(x, indices, key)
    return op(x.value, *given, key=key).transpose(np.argsort(axes).tolist())


def into_each_example(op: Op, x: Mapped, v: Mapped, *indices: Mapped, key: Key) -> Value:
    """x[i] = v  →  x[:, i] = v, or x[np.arange(n), i] = v if each example has its own i"""
    x = Mapped(x.repeated(), x.type, x.size)
    given, key, axes = _for_the_batch(x, indices, key)
    written = v.aligned(len(axes) - 1)
    if written.ndim and axes != sorted(axes):
        ones = (1,) * (len(axes) - written.ndim)
        written = written.reshape((*ones, *written.shape)).transpose(axes)
    return op(x.value, written, *given, key=key)


index = Op(
    "index",
    infer=lambda x, *indices, key: Tensor(layout(x, indices, key).shape, x.dtype),
    evaluate=lambda x, *indices, key: np.asarray(x)[_numpy_key(x, indices, key)],
    show=lambda show, types, x, *indices, key: (
        f"{x}[{show_key(show, key, types[0].shape, indices)}]"
    ),
    vjp=lambda i, g, z, x, *indices, key: add_at(zeros_like(x), g, *indices, key=key),
    kind="linear",
    pattern="read",
    batch=from_each_example,
    lower=_lower_index,
    effect=_may_miss,
    samples=[(lambda x, i: x[::-1, None, i] * x[-1, 1], SIGNED, np.array([2, -3, 2]))],
)


def _write_op(name: str, combine: str, plain: Callable[..., Any], helper: str, **parts: Any) -> Op:
    def infer(x: Tensor, v: Tensor, *indices: Tensor, key: Key) -> Tensor:
        shape = layout(x, indices, key).shape
        if v.dtype != x.dtype or broadcast_shapes(shape, v.shape) != shape:
            raise ShapeError(f"cannot write {v} into {Tensor(shape, x.dtype)}")
        return Tensor(x.shape, x.dtype)

    def evaluate(x: Any, v: Any, *indices: Any, key: Key) -> np.ndarray:
        y = np.array(x)
        plain(y, _numpy_key(y, indices, key), v)
        return y

    def show(show: Any, types: Sequence[Tensor], x: str, v: str, *indices: str, key: Key) -> str:
        subscript = show_key(show, key, types[0].shape, indices)
        return f"{show.helper(helper)}({x}, np.s_[{subscript}], {v})"

    def lower(x: Value, v: Value, *indices: Value, key: Key) -> Value:
        shape, position = addressing(x, indices, key)
        if not x.shape:  # `x[None] = v`: one element, and no buffer to write into
            element = cast(load_broadcast(v, [0] * v.ndim), x.dtype)
            return element if combine == "set" else x + element
        return scatter(x, shape, lambda *at: [*position(*at), load_broadcast(v, at)], combine)

    parts |= {"kind": "linear", "batch": into_each_example, "effect": _may_miss}
    return Op(name, infer, evaluate, show=show, lower=lower, **parts)


def past_the_write(
    i: int, g: Value, z: Value, x: Value, v: Value, *indices: Value, key: Key
) -> Any:
    """What was overwritten gets no gradient, and what was written gets that of its place."""
    if i == 0:
        return update(g, cast(0, g.dtype), *indices, key=key)
    contribution = index(g, *indices, key=key)
    if all(i.size == 1 for i in indices):
        return contribution
    return np.where(is_last_write(x, indices, key), contribution, 0)


def is_last_write(x: Value, indices: Sequence[Value], key: Key) -> Value:
    """Where an index array names a place twice, only the later write lasts."""
    shape, place, rank = layout(x.type, [i.type for i in indices], key)
    shared = shape[place : place + rank]
    count, extents = product(shared), tuple(x.shape[axis] for axis in taken_axes(key))
    turn = iota(size=count)
    if isinstance(count, int) and count <= 32:  # compare pairs, and leave a large `x` alone
        later = turn > turn[:, None]
        for i, n in zip(indices, extents):
            places = reshape(expand(cast(i, np.int64) % n, shared), shape=(count,))
            later = later & (places == places[:, None])
        last = later.sum(axis=1) == 0
    else:
        turn, takes = reshape(turn, shape=shared), (TAKE,) * len(indices)
        winners = update(expand(np.int64(0), extents), turn, *indices, key=takes)
        last = index(winners, *indices, key=takes) == turn
    return reshape(last, shape=shared + (1,) * (len(shape) - place - rank))


def _sample_update(x: Any, v: Any) -> Any:
    y = x * x
    y[:, [2, 0, 2]] = v
    return y


def _sample_add_at(x: Any, v: Any) -> Any:
    y = x * x
    np.add.at(y, (1, [2, 0, 2]), v)
    return y


update = _write_op(
    "update",
    "set",
    np.ndarray.__setitem__,
    "updated",
    vjp=past_the_write,
    pattern="write",
    samples=[(_sample_update, SIGNED, POSITIVE)],
)
add_at: Op = _write_op(
    "add_at",
    "add",
    np.add.at,
    "added_at",
    vjp=lambda i, g, z, x, v, *indices, key: index(g, *indices, key=key) if i else g,
    pattern="add",
    bounds=lambda x, v, *_: signs(hull(x, v)),
    samples=[(_sample_add_at, SIGNED, POSITIVE)],
)
