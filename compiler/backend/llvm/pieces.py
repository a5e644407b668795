"""Cutting a long program up, since LLVM's time grows much faster than the length of its input."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

PIECE_LINES = 3000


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
    return cut(definitions, lambda text: text.count("\n"), PIECE_LINES)
