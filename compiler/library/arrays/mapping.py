"""Applying a user's function to pieces of an array: chosen items, each item, or each line.

np.apply_along_axis(f, 1, x)   is   for i in range(n): out[i] = f(x[i])
"""

from __future__ import annotations

from typing import Any

from compiler.errors import ShapeError, UnsupportedError
from compiler.ir import sizes
from compiler.ir.builder import Hooks
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.structured import repeat
from compiler.ir.value import Value, implements
from compiler.ops.casts import weaken
from compiler.ops.checks import as_axis
from compiler.ops.subscripts import assign

from ..arguments import arrays, asarray, expect_items, expect_ndim, merge_last, stack
from .creation import full, zeros
from .shapes import ravel


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Value:
    x = asarray(x)
    several = isinstance(condlist, (list, tuple)) or value(condlist).ndim > x.ndim
    masks = [ravel(asarray(c, bool)) for c in (condlist if several else [condlist])]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(stack(masks), 0))
    if len(funclist) != len(masks):
        raise ShapeError("np.piecewise needs a function for each condition, and at most one more")
    out = zeros(x.size, x.dtype)
    for mask, piece in zip(masks, funclist):
        at = np.flatnonzero(mask)  # a piece sees only its own items, so no NaN leaks from others
        items = Hooks.invoke(piece, ravel(x)[at], *args, **kw) if callable(piece) else piece
        out = assign(out, at, items)
    return np.reshape(out, x.shape)


@implements(np.vectorize.__call__)
def vectorized(function: np.vectorize, /, *args: Any, **kwargs: Any) -> Value:
    if function.signature or function.excluded or len(function.otypes or "") > 1:
        advice = "Write a `for` loop that fills an array."
        raise UnsupportedError("np.vectorize is supported from numbers to one number only", advice)
    operands = np.broadcast_arrays(*arrays([*args, *kwargs.values()]))
    flat, shape, count = [ravel(x) for x in operands], operands[0].shape, operands[0].size

    def result(numbers: list[Value], *through: Any) -> Value:
        named = dict(zip(kwargs, numbers[len(args) :]))
        out = Hooks.invoke(*through, function.pyfunc, *numbers[: len(args)], **named)
        return expect_ndim(value(out), 0, 0)

    def step(i: Value, out: Value) -> list[Value]:
        return [assign(out, i, result([weaken(x[i]) for x in flat]))]

    # NumPy tries the first items to learn the dtype, and then passes all as Python numbers.
    if function.otypes:
        dtype = function.otypes[0]
    else:
        expect_items(count, "the argument of np.vectorize")
        dtype = result([x[0] for x in flat], Hooks.with_own_type).dtype
    return np.reshape(repeat(count, [zeros(count, dtype)], step)[0], shape)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Value:
    x = asarray(arr)
    axis = as_axis(axis, x.ndim)
    lines = merge_last(x, axis)[0]
    others = lines.shape[:-1]
    count = sizes.product(others)
    lines = np.reshape(lines, (count, x.shape[axis]))
    expect_items(count, "what np.apply_along_axis walks")

    def result(i: Any, *through: Any) -> Value:
        return asarray(Hooks.invoke(*through, func1d, lines[i], *args, **kwargs))

    first = result(0, Hooks.with_own_type)  # as in NumPy, it decides the shape and the dtype
    start, rest = full((count, *first.shape), first), sizes.maximum(count - 1, 0)
    (out,) = repeat(rest, [start], lambda i, out: [assign(out, i + 1, result(i + 1))])
    new = list(range(out.ndim - 1))
    out = np.reshape(out, others + out.shape[1:])
    return np.moveaxis(out, [len(others) + i for i in new], [axis + i for i in new])
