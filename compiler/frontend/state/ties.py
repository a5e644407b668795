"""An array from outside that is a view of another, where that matters, is imported as a view.

    self.decoder = self.encoder.T        a write into one changes both, and they are one parameter

It matters once the call writes one and reads the other, or would split a gradient between them.
Then the capture starts again, and takes every view of that memory from its `base`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .state import capture_state

TIED = "the views of this array are imported as views"  # a hint, with its id
Shape = tuple[int, ...]


class Tie(NamedTuple):
    """How a view follows from its base."""

    grid: tuple[slice, Shape] | None  # a stretch of the flat base, and a shape for that
    key: tuple[Any, ...]
    flipped: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def outline(self) -> Tie:
        """The same for every row, or column, of its base."""
        return self._replace(key=tuple(None if type(i) is int else i for i in self.key))

    def __call__(self, base: Any) -> Any:
        """For NumPy's arrays and for ours."""
        x = (base.reshape(-1)[self.grid[0]].reshape(self.grid[1]) if self.grid else base)[self.key]
        x = np.flip(x, self.flipped) if self.flipped else x
        if self.axes == tuple(range(x.ndim)):
            return x
        return x.T if x.ndim == 2 else np.transpose(x, self.axes)


def tie_of(x: Any) -> Tie | None:
    """None for what slices, a reshape, flips and a transpose do not make of a plain base."""
    base: Any = x.base if type(x) is np.ndarray and x.size and x.ndim else None
    if type(base) is not np.ndarray or not (base.flags.c_contiguous and base.dtype == x.dtype):
        return None
    order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
    flipped = tuple(k for k, axis in enumerate(order) if x.strides[axis] < 0)
    plain, axes = np.flip(x.transpose(order), flipped), tuple(map(order.index, range(x.ndim)))
    start = (plain.ctypes.data - base.ctypes.data) // x.itemsize
    ties = (Tie(grid, key, flipped, axes) for grid, key in _guesses(plain, base, start) if key)
    return next((tie for tie in ties if _placed(tie(base)) == _placed(x)), None)


def _guesses(plain: np.ndarray, base: np.ndarray, start: int) -> Iterator[tuple[Any, tuple]]:
    """Slices of the base as it is, a stretch of it, or slices of a stretch."""
    steps = [stride // plain.itemsize for stride in plain.strides]
    yield None, _slices(plain.shape, steps, base.shape, start)
    if plain.flags.c_contiguous:
        yield (slice(start, start + plain.size), plain.shape), (...,)
    elif all(steps) and not any(a % b for a, b in itertools.pairwise(steps)):
        shape = (len(plain), *(a // b for a, b in itertools.pairwise([*steps, 1])))
        if (first := min(start, base.size - math.prod(shape))) >= 0:
            grid = slice(first, first + math.prod(shape)), shape
            yield grid, _slices(plain.shape, steps, shape, start - first)


def _slices(sizes: Shape, steps: list[int], whole: Shape, start: int) -> tuple[Any, ...]:
    left, key = list(zip(sizes, steps)), list[Any]()
    for axis, extent in enumerate(whole):
        i, start = divmod(start, stride := math.prod(whole[axis + 1 :]))
        if left and left[0][1] >= stride:
            (size, step), left = (left[0][0], left[0][1] // stride), left[1:]
            span = slice(i, i + size * step, step if step > 1 else None)
            key.append(slice(None) if size == extent else span)
        else:
            key.append(i)
    return () if left else tuple(key)


def _placed(x: np.ndarray) -> tuple[Any, ...]:
    steps = [stride for stride, size in zip(x.strides, x.shape) if size > 1]
    return x.ctypes.data, x.shape, steps, x.flags.writeable


def is_tied(x: Any) -> bool:
    is_wanted = type(x) is np.ndarray and (TIED, id(x.base)) in capture_state().hints
    return is_wanted and tie_of(x) is not None


def start_again_tied(a: np.ndarray, b: np.ndarray) -> bool:
    """Says whether that is yet to be tried, and may make the two views of one array."""
    state, (base, other) = capture_state(), (x.base if tie_of(x) else x for x in (a, b))
    if is_new := base is other and (TIED, id(base)) not in state.hints:
        state.start_again((TIED, id(base)))
    return is_new
