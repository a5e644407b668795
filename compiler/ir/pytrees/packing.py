"""A list of numbers as arrays, so that it is one input and not thousands.

    [(0, 0.5), (1, 0.7)]     →     Packed(("tuple", "python", "python"), [0, 1], [0.5, 0.7])

The *layout* says what an item is, and each of its leaves takes the next column.

In a module that users see, such a list is a plain array, or a dict of columns if it has several.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..types import DTYPE_NAMES, Tensor, TupleType, Type
from .trees import split, tree_leaves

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


def as_arrays(x: Packed) -> Any:
    """As a module takes it. The columns may be arrays or types."""
    is_one = {"tuple", "mixed"}.isdisjoint(tree_leaves(x.layout))
    return x[0] if is_one else {f"column{k}": column for k, column in x.items()}


def is_taken_as_arrays(x: Any, type_: Type) -> bool:
    """Whether `x` is a list, where a module has an array or columns."""
    has_columns = isinstance(type_, TupleType) and type_.container.kind is dict
    return type(x) is list and (has_columns or isinstance(type_, Tensor))


def with_arrays(tree: Any, *paths: Sequence[Any]) -> Any:
    """A copy, with arrays for the lists that these keys lead to."""
    if any(not path for path in paths):
        return tree if (columns := packed(tree)) is None else as_arrays(columns)
    if not paths or (parts := split(tree)) is None:
        return tree
    keys = parts[0].keys or range(len(parts[1]))
    inner = ([path[1:] for path in paths if path[0] == key] for key in keys)
    return parts[0].build(with_arrays(x, *own) for x, own in zip(parts[1], inner))


def lists_in(x: Any, type_: Type, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """The keys that lead to each list of an argument that a module takes as arrays."""
    if is_taken_as_arrays(x, type_):
        yield path
    elif isinstance(type_, TupleType) and (parts := split(x)):
        for key, item, field in zip(parts[0].keys or itertools.count(), parts[1], type_.fields):
            yield from lists_in(item, field, (*path, key))


def with_lists(tree: Any, like: Any) -> Any:
    """The reverse: a list wherever `like` has one. Types give a `Packed` that stands for one."""
    if tree is like:
        return tree
    if type(tree) is not list and (model := packed(like)) is not None:
        columns = list(tree_leaves(tree))
        if any(isinstance(x, Tensor) for x in columns):
            return Packed.of(model.layout, columns)
        return _items(model.layout, iter(columns))
    ours, theirs = split(tree), split(like)
    if not ours or not theirs or ours[0] != theirs[0] or ours[0].is_table:
        return tree
    return ours[0].build([*map(with_lists, ours[1], theirs[1]), *ours[1][len(theirs[1]) :]])


def _items(layout: Any, columns: Iterator[np.ndarray], axes: int = 1) -> list[Any]:
    """The items along the first `axes` axes, in one flat list."""
    match layout:
        case ("tuple", *parts):
            return list(zip(*[_items(part, columns, axes) for part in parts]))
        case ("list", inner):
            own = [next(columns) for _ in range(width_of(inner))]
            flat, length = _items(inner, iter(own), axes + 1), own[0].shape[axes]
            return [flat[k : k + length] for k in range(0, len(flat), max(length, 1))]
        case "mixed":
            pairs = zip(next(columns).ravel().tolist(), next(columns).ravel().tolist())
            return [int(x) if is_int else x for is_int, x in pairs]
    flat = next(columns).ravel()
    return flat.tolist() if layout == "python" else list(flat)


def width_of(layout: Any) -> int:
    """The number of its columns."""
    return sum(map(width_of, layout[1:])) if type(layout) is tuple else 1 + (layout == "mixed")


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
