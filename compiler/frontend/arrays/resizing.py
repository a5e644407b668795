"""Arrays whose size changes in a branch or a loop. They pass the join as a size and a buffer.

    while len(todo) > 0:             size, buffer = len(todo), todo
        todo = todo[todo > 1]        while size > 0:
                                         todo = buffer[:size]; ...; buffer[:len(todo)] = todo

The buffer's capacity is the largest size that can be foreseen. Outgrowing it is an error at run
time. This costs a copy, so it is used only for a variable that is read and fits no plain form.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any

from compiler import ops
from compiler.ir.op import value
from compiler.ir.polynomials import Opaque, Size, leaves_of, size_of, terms_of
from compiler.ir.sizes import at_most, is_static, maximum, minimum
from compiler.ir.types import Shape, Tensor
from compiler.ir.value import Value
from compiler.ops.keys import Span

from ..state.state import capture_state
from .arrays import Array

STEPS = (0, 1, 2, 3, 4, 8, 16, 64, 256, 1024)  # the bounds that are tried on an iteration's growth


def differ_only_in_size(a: Any, b: Any) -> bool:
    if not isinstance(a, Array) or not isinstance(b, Array):
        return False
    return a.ndim == b.ndim and a.dtype == b.dtype and a.sizes != b.sizes


def cover(shapes: Sequence[Shape], local: Collection[Any]) -> tuple[Shape, tuple[int, ...]] | None:
    """A capacity for these shapes, from the sizes known outside, and the axes that vary."""
    capacity, axes = [], []
    for axis, sizes in enumerate(zip(*shapes)):
        outer = [size for size in sizes if not any(leaf in local for leaf in leaves_of(size))]
        if not outer:
            return None
        capacity.append(maximum(*outer))
        axes += [axis] if len(set(sizes)) > 1 else []
    return tuple(capacity), tuple(axes)


def bounded(shapes: Sequence[Shape], local: Collection[Any]) -> list[Shape]:
    """With a bound that is known outside for those that a test inside a branch has decided."""
    if not capture_state().is_in_a_loop():  # which must see how much one iteration adds
        shapes = [*shapes, *(_raised(shape, shapes) for shape in shapes)]
    if (found := cover(shapes, local)) is None:
        return list(shapes)
    inner = (shape for shape in shapes if any(x in local for n in shape for x in leaves_of(n)))
    steps = (map(growth, found[0], shape) for shape in inner)
    return [*shapes, *(tuple(map(operator.add, found[0], step)) for step in steps)]


def _raised(shape: Shape, shapes: Sequence[Shape]) -> Shape:
    return tuple(_ceiling(n) if len(set(all_)) > 1 else n for n, all_ in zip(shape, zip(*shapes)))


def _ceiling(size: Size) -> Size:
    """With its capacity for each size that has passed a join, so that those form no chain."""
    for monomial, count in terms_of(size):
        match monomial:
            case (Opaque("min", args) as least,) if count > 0 and any(map(is_static, args)):
                size += count * (minimum(*filter(is_static, args)) - size_of(least))
    return size


def growth(before: Size, after: Size) -> int:
    """A bound on what one iteration adds to a size, or 0 if none can be shown."""
    if isinstance(step := after - before, int):
        return max(step, 0)
    return next((step for step in STEPS if at_most(after, before + step)), 0)


def pad(x: Value, type_: Tensor) -> Value:
    for size, capacity in zip(x.shape, type_.shape):
        ops.require(
            value(size) <= capacity,
            "an array has grown to {} items, where the compiler foresaw at most {}\n"
            "Make the whole array first, and fill it with `out[i] = ...`.",
            size,
            capacity,
        )
    shape = tuple(map(minimum, x.shape, type_.shape))  # what the prover can see to fit
    spans = tuple(Span(0, size, 1) for size in shape)
    return ops.update(ops.zeros(type_.shape, type_.dtype), ops.reshape(x, shape=shape), key=spans)


def trim(buffer: Value, sizes: dict[int, Value]) -> Value:
    ends = [maximum(ops.as_size(sizes[k]), 0) if k in sizes else None for k in range(buffer.ndim)]
    return buffer[tuple(map(slice, ends))]
