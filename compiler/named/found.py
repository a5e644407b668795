"""What `adjoints` gives: a dict, which does not care whether a loop was unrolled.

h (1), h (2), h (3)        "h" stacks the three
h, with a row for each     "h (2)" is the second row
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

MOST_LISTED = 30


class Pair(NamedTuple):
    value: Any
    adjoint: Any


class Rows(Pair):
    """Of a name in a loop: each has a row for each time that the line ran."""

    __slots__ = ()


def numbered(name: str, number: int) -> str:
    return f"{name} ({number})"


def unnumbered(key: str) -> tuple[str, int | None]:
    parts = re.fullmatch(r"(.*) \(([1-9]\d*)\)", key)
    return (parts[1], int(parts[2])) if parts else (key, None)


class Found(dict[str, Pair]):
    def __missing__(self, key: str) -> Pair:
        name, number = unnumbered(str(key))
        if number and isinstance(rows := self.get(name), Rows) and number <= len(rows.value):
            return Pair(rows.value[number - 1], rows.adjoint[number - 1])
        own = [pair for other, pair in self.items() if unnumbered(other)[0] == name]
        if own and not number:
            times = [x for pair in own for x in (zip(*pair) if isinstance(pair, Rows) else [pair])]
            return Rows(*map(_stacked, zip(*times))) if times else own[0]
        listed = ", ".join([*self][:MOST_LISTED]) + ", ..." * (len(self) > MOST_LISTED)
        raise KeyError(f"`{key}` names no float that depends on `wrt`. These do: {listed}")


def _stacked(parts: tuple[Any, ...]) -> Any:
    return np.stack(parts) if len(set(map(np.shape, parts))) == 1 else list(parts)
