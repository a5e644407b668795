"""A list of numbers as arrays, so that it is one input and not thousands.

    [(0, 0.5), (1, 0.7)]     →     Packed(("tuple", "python", "python"), [0, 1], [0.5, 0.7])

The *layout* says what an item is, and each of its leaves takes the next column.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..types import DTYPE_NAMES

MAX_FIELDS = 16  # of an item that is a tuple
MAX_DEPTH = 4
MAX_NUMBERS = 2**26  # A few shared lists can stand for more than any memory holds.


class Packed(defaultdict):
    """The columns, by position. It is a tree, whose container has the layout as its factory."""

    @staticmethod
    def of(layout: Any, columns: Iterable[Any]) -> Packed:
        made = Packed(None, enumerate(columns))
        made.default_factory = layout
        return made

    @property
    def layout(self) -> Any:
        return self.default_factory


def packed(x: Any) -> Packed | None:
    """None unless it is a list of numbers, or of like tuples or lists of them."""
    if type(x) is not list:
        return x if type(x) is Packed else None
    found = _columns(x, MAX_DEPTH)
    return found and Packed.of(*found)


def _columns(items: Sequence[Any], depth: int) -> tuple[Any, list[np.ndarray]] | None:
    kinds = set(map(type, items))
    if kinds == {int, float}:
        are_ints, numbers = np.array([type(x) is int for x in items]), _numbers(items, float)
        is_exact = numbers is not None and abs(numbers[are_ints]).max() < 2**53
        return ("mixed", [are_ints, numbers]) if is_exact else None
    kind = kinds.pop() if len(kinds) == 1 else object
    if kind in (bool, int, float) or (
        issubclass(kind, np.generic) and np.dtype(kind) in DTYPE_NAMES
    ):
        numbers = _numbers(items, np.int64 if kind is int else kind)
        layout = "numpy" if issubclass(kind, np.generic) else "python"
        return None if numbers is None else (layout, [numbers])
    if kind not in (list, tuple) or not depth or len(set(map(len, items))) > 1:
        return None
    width = len(items[0])
    if not 0 < width <= (MAX_NUMBERS // len(items) if kind is list else MAX_FIELDS):
        return None
    if kind is list:
        inner = _columns(list(itertools.chain.from_iterable(items)), depth - 1)
        shape = len(items), width
        return inner and (("list", inner[0]), [x.reshape(shape + x.shape[1:]) for x in inner[1]])
    fields = [_columns([item[k] for item in items], depth - 1) for k in range(width)]
    if None in fields:
        return None
    layouts, columns = zip(*fields)
    return ("tuple", *layouts), list(itertools.chain(*columns))


def _numbers(items: Sequence[Any], dtype: Any) -> np.ndarray | None:
    try:
        return np.fromiter(items, dtype, len(items))
    except OverflowError:
        return None
