"""Cutting a program up. LLVM's time grows much faster than the length of its input, and two pieces
can be compiled at once."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from compiler.backend.machine import available_cores

T = TypeVar("T")

PIECE_LINES = 3000
WORTH_A_THREAD = 100  # lines
FUNCTION_LINES = 20  # an empty function takes LLVM as long as so many lines
INLINED_WEIGHT = 2  # a line of a polynomial on vectors, against the average line

_NAME = re.compile(r"@[\w.]+")
_EXPORT = re.compile(r"^(?:define (?!internal)[^@]*)?@([\w.]+)(?:\(| = global)", re.MULTILINE)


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


def names_in(text: str) -> list[str]:
    """Of functions and globals, as often as they occur."""
    return _NAME.findall(text)


def exported(text: str) -> list[str]:
    """The functions and globals that it defines for others to use."""
    return _EXPORT.findall(text)


def declaration(definition: str) -> str:
    """What another piece needs to call that function."""
    return definition[: definition.index(" {\n")].replace("define", "declare", 1)


def in_pieces(definitions: Iterable[str], inlined: Mapping[str, int] = {}) -> list[list[str]]:
    """Pieces of about one cost: each function, the dearest first, goes to the cheapest so far.

    `inlined` has the lines that a call will become, by the name of what is called.
    """
    costs = {text: _cost(text, inlined) for text in definitions}
    short_enough = math.ceil(sum(text.count("\n") for text in costs) / PIECE_LINES)
    count = max(short_enough, min(at_once(), sum(costs.values()) // WORTH_A_THREAD), 1)
    pieces: list[list[str]] = [[] for _ in range(min(count, len(costs)))]
    totals = [0] * len(pieces)
    for text in sorted(costs, key=costs.__getitem__, reverse=True):
        cheapest = totals.index(min(totals))
        pieces[cheapest].append(text)
        totals[cheapest] += costs[text]
    return pieces


def in_batches(texts: Iterable[str], width: int) -> list[list[str]]:
    """What so many threads are given together: a long text each, or several short ones.

    The dearest come first, so that the threads end at about the same time.
    """
    costs = {text: sum(_cost(part, {}) for part in text.split("\ndefine ")) for text in texts}
    long, in_order = PIECE_LINES // 2, sorted(costs, key=costs.__getitem__, reverse=True)
    return cut(in_order, lambda text: min(text.count("\n"), long), width * long)


def _cost(text: str, inlined: Mapping[str, int]) -> int:
    """About how long LLVM takes over a function, in lines."""
    called = [inlined[name] for name in names_in(text) if name in inlined] if inlined else []
    lines = text.count("\n") + INLINED_WEIGHT * sum(called)
    return FUNCTION_LINES + (lines // 5 if " optnone {" in text else lines)
