"""Where the elements of an array lie, if it is not in C order: a transpose, a slice or a column.

    table: f64[n, 4]      table[:, 1]  has the step 4, so its element i is  memory[4 * i]

A build that knows the steps reads such an array in place. A small one is copied on each call
instead, which is not worth another build.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..types import Shape, StaticType, Tensor, TupleType, Type
from .trees import split

MIN_IN_PLACE = 512  # elements; to copy fewer takes less time than the call itself


class Strided(NamedTuple):
    shape: tuple[int, ...]
    steps: tuple[int, ...]  # from one element to the next along each axis

    @property
    def axes(self) -> list[int]:
        """From the longest step to the shortest."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.steps[axis]))

    @property
    def start(self) -> int:
        """How far the first element lies from the lowest."""
        return sum((n - 1) * -step for n, step in zip(*self) if step < 0)

    @property
    def span(self) -> int:
        return 1 + sum((n - 1) * abs(step) for n, step in zip(*self))

    @property
    def is_transpose(self) -> bool:
        """Whether its memory is an array in C order, with the `axes` in that order."""
        return self.span == math.prod(self.shape) and not self.start

    @property
    def memory_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes) if self.is_transpose else (self.span,)

    @property
    def lowest(self) -> tuple[slice, ...]:
        """The key of the element at the lowest address."""
        return tuple(slice(-1, None) if step < 0 else slice(1) for step in self.steps)

    def strides(self, dtype: np.dtype) -> tuple[int, ...]:
        return tuple(step * dtype.itemsize for step in self.steps)

    def arranged(self, x: np.ndarray) -> np.ndarray:
        """`x` if it lies so, and else a copy that does."""
        if x.strides == self.strides(x.dtype) and x.flags.aligned:
            return x
        memory = np.empty(self.span, x.dtype)
        copy = as_strided(memory[self.start :], self.shape, self.strides(x.dtype))
        copy[...] = x
        return copy


def is_large(shape: Shape) -> bool:
    return isinstance(size := math.prod(shape), int) and size >= MIN_IN_PLACE


def strided(x: Any) -> Strided | None:
    """How `x` lies, if it is to be read in place and is not in C order."""
    if type(x) is not np.ndarray or x.flags.c_contiguous or x.size < MIN_IN_PLACE:
        return None
    if not (x.flags.aligned and x.dtype.isnative) or any(s % x.itemsize for s in x.strides):
        return None
    found, reach = Strided(x.shape, tuple(s // x.itemsize for s in x.strides)), 0
    for axis in reversed(found.axes):
        if x.shape[axis] > 1 and abs(found.steps[axis]) <= reach:
            return None  # elements may share memory, so no other array could be arranged so
        reach += (x.shape[axis] - 1) * abs(found.steps[axis])
    return found


def strided_among(values: Sequence[Any], types: Sequence[Type]) -> dict[int, Strided]:
    """By their places among the tensors of these trees. A symbolic shape has no fixed steps."""

    def leaves(x: Any, type_: Type) -> Iterator[Strided | None]:
        if isinstance(type_, TupleType):
            items = parts[1] if (parts := split(x)) else ()
            for position, field in enumerate(type_.fields):
                yield from leaves(items[position] if position < len(items) else None, field)
        elif not isinstance(type_, StaticType):
            found = strided(x)
            yield found if found and type_ == Tensor(found.shape, x.dtype) else None

    every = (found for pair in zip(values, types) for found in leaves(*pair))
    return {place: found for place, found in enumerate(every) if found}
