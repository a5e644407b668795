"""Putting vectors together and taking them apart. In whole registers, that costs nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from compiler.backend.llvm.builder import Register


def join(parts: Sequence[Register]) -> Register:
    """One vector of them all. Their number is a power of two."""
    while len(parts) > 1:
        both = range(2 * parts[0].type.lanes)
        parts = [low.shuffle(high, both) for low, high in zip(parts[::2], parts[1::2])]
    return parts[0]


def split(vector: Register, count: int) -> list[Register]:
    width = vector.type.lanes // count
    return [vector.shuffle(vector, range(k * width, (k + 1) * width)) for k in range(count)]


def across_lanes(
    vector: Register, combine: Callable[[Register, Register], Register], rows: int = 1
) -> Register:
    """Combines the halves of each of `rows` equal parts, until each is one lane."""
    while vector.type.lanes > max(rows, 2):
        half = vector.type.lanes // rows // 2
        lows = [lane for lane in range(vector.type.lanes) if lane // half % 2 == 0]
        highs = [lane + half for lane in lows]
        vector = combine(vector.shuffle(vector, lows), vector.shuffle(vector, highs))
    if rows > 1:
        return vector
    f, scalar = vector.function, vector.type.times(1)
    return combine(*(f.emit(scalar, f"extractelement {vector}, i32 {lane}") for lane in (0, 1)))
