"""Rows whose capacity changes, on their way through a loop or a branch, which need fixed types.

    room, tape = capacity, pack(rows)              rows = unpack(tape, f64[room])

To write into what is on a tape takes a copy. So a box may also have *slots*: arrays of the capacity
that is expected. Rows of just that capacity pass through those, and cost nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.sizes import maximum
from compiler.ir.structured import branch, pack, unpack_as
from compiler.ir.types import INT, TAPE, Tensor
from compiler.ir.value import Value

from ...state.state import capture_state
from .rows import Rows, storage_types

FIRST_CAPACITY = 32

Side = Callable[[], Sequence[Value]]


def box_types(leaves: Sequence[Tensor], expected: Size | None) -> list[Any]:
    slots = [] if expected is None else storage_types(leaves, expected)
    return [INT, TAPE, *slots] if leaves else []


def boxed(rows: Rows, expected: Size | None) -> list[Value]:
    assert rows.capacity is not None
    if not rows.leaves:
        return []

    def in_slots() -> list[Value]:
        return [pack(), *_retyped(rows.storage, expected)]

    def on_tape() -> list[Value]:
        slots = () if expected is None else Rows.empty(rows.leaves, expected).storage
        return [pack(*rows.storage), *slots]

    return [value(rows.capacity), *_if_equal(rows.capacity, expected, in_slots, on_tape)]


def unboxed(
    leaves: tuple[Tensor, ...], count: Size, expected: Size | None, box: Sequence[Value]
) -> Rows:
    if not leaves:
        return Rows(leaves, count, count, ())
    room, tape, *slots = box
    capacity = maximum(ops.as_size(room), 0)
    storage = _if_equal(
        capacity,
        expected,
        lambda: _retyped(slots, capacity),
        lambda: unpack_as(tape, storage_types(leaves, capacity)),
    )
    return Rows(leaves, count, capacity, tuple(storage))


def next_capacity(rows: Rows, more: Size) -> Value:
    """The same one if there is room for `more`, and otherwise about twice what is needed."""
    with capture_state().scaffold():
        needed, now = value(rows.count + more), value(rows.capacity)
        return ops.weaken(np.where(needed <= now, now, 2 * needed + FIRST_CAPACITY))


def resized(rows: Rows, capacity: Size) -> Rows:
    """It copies nothing if that turns out to be the capacity they have."""
    storage = _if_equal(
        capacity,
        rows.capacity,
        lambda: _retyped(rows.storage, capacity),
        lambda: Rows.empty(rows.leaves, capacity).followed_by(rows).storage,
    )
    return replace(rows, capacity=capacity, storage=tuple(storage))


def with_room(rows: Rows, more: int) -> Rows:
    if not more or not rows.leaves:
        return rows
    return resized(rows, maximum(ops.as_size(next_capacity(rows, more)), 0))


def _retyped(arrays: Sequence[Value], length: Size | None) -> list[Value]:
    return [ops.reshape(x, shape=(length, *x.shape[1:])) for x in arrays]


def _if_equal(a: Size, b: Size | None, then: Side, otherwise: Side) -> Sequence[Value]:
    def ours(side: Side) -> Sequence[Value]:
        with capture_state().scaffold():
            return side()

    if b is None or isinstance(a - b, int):
        return ours(then if a == b else otherwise)
    return ours(lambda: branch(value(a) == value(b), lambda: ours(then), lambda: ours(otherwise)))
