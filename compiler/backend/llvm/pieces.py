"""Cutting a program up. LLVM's time grows much faster than the length of its input, and two pieces
can be compiled at once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import TypeVar

from compiler.backend.machine import available_cores

T = TypeVar("T")

PIECE_LINES = 3000
WORTH_A_THREAD = 100  # lines


@functools.cache
def at_once() -> int:
    """How many pieces LLVM is given together."""
    return min(available_cores(), 4)


def cut(items: Iterable[T], length: Callable[[T], int], enough: int) -> list[list[T]]:
    """The items in runs, each of which ends as soon as it is long enough."""
    runs: list[list[T]] = []
    room = 0
    for item in items:
        if room <= 0:
            runs.append([])
            room = enough
        runs[-1].append(item)
        room -= length(item)
    return runs


def in_pieces(definitions: Iterable[str]) -> list[list[str]]:
    """Pieces of about one length: each function, the longest first, goes to the shortest so far."""
    lines = {text: text.count("\n") for text in definitions}
    total = sum(lines.values())
    count = max(math.ceil(total / PIECE_LINES), min(at_once(), total // WORTH_A_THREAD))
    pieces: list[list[str]] = [[] for _ in range(min(count, len(lines)))]
    lengths = [0] * len(pieces)
    for text in sorted(lines, key=lines.__getitem__, reverse=True):
        shortest = lengths.index(min(lengths))
        pieces[shortest].append(text)
        lengths[shortest] += lines[text]
    return pieces
