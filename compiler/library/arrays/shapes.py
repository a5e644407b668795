"""The same items in another arrangement: axes added, dropped, moved, reversed and rolled.

np.moveaxis(x, 0, -1)   is   np.transpose(x, (1, 2, 0))
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from compiler.errors import ShapeError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.polynomials import Poly
from compiler.ir.value import Value, implements
from compiler.ops.checks import (
    as_axes,
    as_axis,
    as_items,
    as_shape,
    as_size,
    broadcast_shapes,
    broadcast_together,
    conform,
    require,
)

from ..arguments import along, arrays, asarray, choose_from, count_up, expect_ndim


def _for_the_user(size: Any) -> Any:
    return value(size) if isinstance(size, Poly) else size


@implements(np.shape)
def shape(a: Any) -> tuple:
    return tuple(map(_for_the_user, value(a).shape))


@implements(np.ndim)
def ndim(a: Any) -> int:
    return value(a).ndim


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    a = value(a)
    axes = as_axes(axis, a.ndim)
    return _for_the_user(sizes.product(a.shape[axis] for axis in axes))


@implements(np.ravel, method="ravel")
@implements(method="flatten")
def ravel(a: Any, order: str = "C") -> Value:
    choose_from("order", order, ("C", "F"))
    a = asarray(a)
    return np.reshape(a if order == "C" else a.T, (a.size,))


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> Value:
    a = asarray(a)
    if axis is None:
        axis = [i for i, size in enumerate(a.shape) if size == 1]
        for size in a.shape:
            if isinstance(size, Poly):  # the rank of the result cannot wait for run time
                problem = "squeeze met a symbolic size that is 1\nSay which axes to drop: `axis=`."
                require(value(size) != 1, problem, error="shape")
    axes = as_axes(axis, a.ndim)
    for i in axes:
        problem = f"cannot squeeze axis {i}, whose size is {{}}\nOnly an axis of size 1 can go."
        require(value(a.shape[i]) == 1, problem, a.shape[i], error="shape")
    a = conform(a, tuple(1 if i in axes else size for i, size in enumerate(a.shape)))
    return np.reshape(a, [size for i, size in enumerate(a.shape) if i not in axes])


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Value:
    a = asarray(a)
    rank, old = a.ndim + len(as_items(axis)), iter(a.shape)
    axes = as_axes(axis, rank)
    return np.reshape(a, [1 if i in axes else next(old) for i in range(rank)])


def _at_least(*new_axes: tuple[int, ...]) -> Callable[..., Any]:
    """`new_axes[r]` are the axes that an array of rank r gets."""

    def at_least(*arys: Any) -> Any:
        found = [
            expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in arrays(arys)
        ]
        return found[0] if len(found) == 1 else tuple(found)

    return at_least


atleast_1d = implements(np.atleast_1d)(_at_least((0,)))
atleast_2d = implements(np.atleast_2d)(_at_least((0, 1), (0,)))
atleast_3d = implements(np.atleast_3d)(_at_least((0, 1, 2), (0, 2), (2,)))


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Value:
    a = asarray(a)
    source, destination = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(source) != len(destination):
        raise ShapeError("`source` and `destination` must name the same number of axes")
    order = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source)):
        order.insert(place, axis)
    return np.transpose(a, order)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Value:
    a, start = asarray(a), operator.index(start)
    axis, start = as_axis(axis, a.ndim), start if start == a.ndim else as_axis(start, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Value:
    a = asarray(a)
    i, j = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim)
    return np.transpose(a, [{i: j, j: i}.get(axis, axis) for axis in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")
def matrix_transpose(x: Any) -> Value:
    return swapaxes(expect_ndim(asarray(x), 2), -1, -2)


@implements(np.broadcast_shapes)
def common_shape(*args: Any) -> tuple:
    return tuple(map(_for_the_user, broadcast_shapes(*map(as_shape, args))))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Value, ...]:
    found = broadcast_together(*arrays(args))
    shape = broadcast_shapes(*[x.shape for x in found])
    return tuple(np.broadcast_to(x, shape) for x in found)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Value:
    m = asarray(m)
    axes = as_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


@implements(np.flipud)
def flipud(m: Any) -> Value:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Value:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Value:
    m, turns = asarray(m), operator.index(k) % 4
    i, j = as_axes(axes, m.ndim)
    m = flip(m, [(), j, (i, j), i][turns])
    return swapaxes(m, i, j) if turns % 2 else m


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Value:
    a = asarray(a)
    if axis is None:
        return np.reshape(roll(ravel(a), shift, 0), a.shape)
    shifts, axes = as_items(shift), as_items(axis)
    count = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, count}:
        raise ShapeError(f"cannot pair {len(shifts)} shifts with {len(axes)} axes")
    for by, axis in zip(shifts * count, (axes * count)[:count]):
        n = a.shape[as_axis(axis, a.ndim)]
        cut = sizes.mod(-as_size(by), sizes.maximum(n, 1))
        if isinstance(cut, int) and isinstance(n, int):
            halves = along(a, axis, slice(cut, None)), along(a, axis, slice(cut))
            a = np.concatenate(halves, axis) if cut else a
        else:
            i = count_up(n) + cut
            a = along(a, axis, i - n)  # a negative index counts from the end
    return a


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Value:
    return _roll_by_half(asarray(x), axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Value:
    return _roll_by_half(asarray(x), axes, -1)


def _roll_by_half(x: Value, axes: Any, sign: int) -> Value:
    for axis in range(x.ndim) if axes is None else as_items(axes):
        x = roll(x, sign * sizes.floordiv(x.shape[as_axis(axis, x.ndim)], 2), axis)
    return x
