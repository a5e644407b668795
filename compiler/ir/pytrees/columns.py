"""A Python list from the arrays in which compiled code has kept its items.

    as_list([x0], ((None, None), "python", "numpy"), 2, (steps, losses), [])
    →  [x0, (0, np.float64(0.9)), (1, np.float64(0.5))]

The *layout* says what an item is, and each of its leaves takes the next column.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .trees import split


def as_list(
    head: Sequence[Any], layout: Any, count: int, columns: Sequence[Any], tail: Sequence[Any]
) -> list[Any]:
    return [*head, *_items(layout, count, iter(columns)), *tail]


def _items(layout: Any, count: int, columns: Iterator[Any]) -> list[Any]:
    def each(*layouts: Any) -> Iterator[tuple[Any, ...]]:
        return zip(range(count), *[_items(part, count, columns) for part in layouts])

    match layout:
        case "numpy":
            return list(next(columns)[:count])
        case "python":
            return next(columns)[:count].tolist()
        case "either":
            return [x.item() if is_pythons else x for _, is_pythons, x in each("python", "numpy")]
        case ("integer", dtype, inner):  # some of the numbers are, and None stands for Python's
            kind = np.dtype(dtype).type if dtype else int
            return [kind(x) if is_one else x for _, is_one, x in each("python", inner)]
        case ("same", x):
            return [x] * count
        case ("optional", inner):
            return [x if is_present else None for _, is_present, x in each("python", inner)]
        case ("list", inner, width, *head):  # a length, which all may share, and `width` columns
            starts, lengths = list(each(*head)), next(columns)
            own = [next(columns) for _ in range(width)]
            row = lambda x, k: x[k] if np.ndim(x) else x  # noqa: E731
            return [
                as_list(start, inner, row(lengths, k), [row(x, k) for x in own], ())
                for k, *start in starts
            ]
    like, *parts = layout  # a container with the right keys, or a function that makes one
    build = like if callable(like) else split(like)[0].build  # type: ignore[index]
    return [build(items) for _, *items in each(*parts)]
