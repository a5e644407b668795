"""Values as the page draws them: a number, a few bars or a small heat map, however large they are.

    summarise(np.ones((1797, 64)), 256)   →   {"kind": "map", "grid": [1, 16, 16], ...}

A cell that stands for a block of entries shows the one of greatest size, and not their mean, in
which a gradient's signs would cancel and a single NaN or spike would be lost. Slices are pooled in
the same way, so every entry has its say in the picture, and the picture's extremes are the array's.
"""

from __future__ import annotations

import base64
import math
from typing import Any

import numpy as np

MOST_BARS, MOST_SLICES, MOST_CHANNELS = 96, 36, 4
MOST_CELLS, CLOSE_UP_CELLS = 1024, 16_384
MOST_EXACT = 100  # entries that are sent as numbers too
LEVELS, NOT_FINITE = 127, -128  # a cell is a signed byte: its share of the largest size


class Shelf:
    """Numbers the values that a page shows, so that each is summarised and sent only once."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.numbers: dict[int, int] = {}

    def put(self, value: Any) -> int | None:
        if value is None:
            return None
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.values)
            self.values.append(value)
        return self.numbers[id(value)]

    def summaries(self, cells_in_all: int = 200_000) -> list[dict[str, Any]]:
        arrays = sum(getattr(x, "size", 1) > 16 for x in self.values)
        cells = min(max(cells_in_all // max(arrays, 1), 16), MOST_CELLS)
        return [summarise(value, cells) for value in self.values]


def summarise(value: Any, cells: int, only_slice: int | None = None) -> dict[str, Any]:
    """In about that many cells. One slice alone is still shaded on the whole array's scale."""
    array = np.asarray(value)
    if array.size == 0:
        return {"kind": "empty", "shape": array.shape}
    if array.size == 1:
        number = array.item()
        broken = isinstance(number, float) and not math.isfinite(number)
        number = str(number) if isinstance(number, bool) else number
        return {"kind": "number", "value": number, "shape": array.shape, "broken": broken}
    array = array.astype(float, copy=False)
    found, axes = _extremes(array), _drawn_axes(array.shape)
    slices = np.moveaxis(array, axes, range(-len(axes), 0))
    slices = slices.reshape(-1, *(1, *slices.shape[-len(axes) :])[-2:])
    if only_slice is not None:
        slices = slices[only_slice : only_slice + 1]
    small = slices
    for axis, most in enumerate(_grid(slices.shape, cells)):
        small = _pool(small, axis, most)
    found |= {
        "kind": "map" if len(axes) == 2 else "bars",
        "shape": array.shape,
        "axes": axes,
        "full": slices.shape,
        "grid": small.shape,
        "levels": _levels(small, max(abs(found["low"] or 0), abs(found["high"] or 0))),
    }
    if slices.size == small.size <= MOST_EXACT:
        found["entries"] = [float(f"{x:.5g}") for x in small.flat]
    return found


def _extremes(array: np.ndarray) -> dict[str, Any]:
    low, high = float(array.min()), float(array.max())
    if math.isfinite(low) and math.isfinite(high):
        return {"low": low, "high": high, "broken": ""}
    finite = array[np.isfinite(array)]
    counts = {"NaN": int(np.isnan(array).sum()), "infinite": int(np.isinf(array).sum())}
    return {
        "low": float(finite.min()) if finite.size else None,
        "high": float(finite.max()) if finite.size else None,
        "broken": ", ".join(f"{count} {name}" for name, count in counts.items() if count),
    }


def _drawn_axes(shape: tuple[int, ...]) -> list[int]:
    """The one or two axes of a slice: the last, unless that holds the channels of an image."""
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    if len(axes) > 2 and shape[axes[-1]] <= MOST_CHANNELS < min(shape[k] for k in axes[-3:-1]):
        axes.pop()
    return axes[-2:]


def _grid(full: tuple[int, ...], cells: int) -> tuple[int, int, int]:
    """How many slices, rows and columns to draw."""
    slices, rows, columns = full
    if rows == 1:
        return 1, 1, min(cells, MOST_BARS)
    slices = min(slices, MOST_SLICES, max(cells // min(rows * columns, 16), 1))
    each = cells // slices
    side = max(math.isqrt(each), 2)
    # A narrow matrix may spend on its long side what it saves on the other.
    return slices, max(side, min(each // columns, 104)), max(side, min(each // rows, 104))


def _pool(array: np.ndarray, axis: int, most: int) -> np.ndarray:
    """At most `most` entries along an axis: of each block, the furthest from zero, or a NaN."""
    length = array.shape[axis]
    if length <= most:
        return array
    starts = np.arange(most) * length // most
    low, high = (pick.reduceat(array, starts, axis) for pick in (np.minimum, np.maximum))
    return np.where(-low > high, low, high)


def _levels(cells: np.ndarray, largest: float) -> str:
    """Rounded away from zero, so that only a true zero is blank."""
    levels = np.sign(cells) * np.maximum(np.ceil(abs(cells) / (largest or 1) * LEVELS), 1)
    levels = np.where(np.isfinite(cells), levels, NOT_FINITE)
    return base64.b64encode(levels.astype(np.int8).tobytes()).decode()
