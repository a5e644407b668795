"""The storage of a list's items: one array for each leaf of an item, or else a tape.

    rows[count] = x                 if there is a capacity
    tape = pack(x, tape)            if there is none; only `in_arrays` can read this

All of it is scaffolding, so rows that nothing reads leave no trace in the program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.polynomials import Size, size_of
from compiler.ir.sizes import at_most, maximum, minimum
from compiler.ir.structured import pack, repeat, unpack_as
from compiler.ir.types import TAPE, Tensor
from compiler.ir.value import Value
from compiler.ops.keys import TAKE, Span, whole

from ...state.state import capture_state

# What the bindings belong to, as those of `np.var` do to that. The explorer's rows say the same.
STORING, GATHERING = "store the list's new items", "gather the list's items in an array"


@contextmanager
def doing(what: str) -> Iterator[None]:
    with current().at(replace(current().origin, composite=what)):
        yield


def storage_types(leaves: Sequence[Tensor], capacity: Size | None) -> list[Any]:
    if capacity is None:
        return [TAPE] * bool(leaves)
    return [Tensor((capacity, *leaf.shape), leaf.dtype) for leaf in leaves]


@dataclass(frozen=True, eq=False)
class Rows:
    leaves: tuple[Tensor, ...]  # the types of one item's
    count: Size
    capacity: Size | None
    storage: tuple[Value, ...]

    @staticmethod
    def empty(leaves: Sequence[Tensor], capacity: Size | None) -> Rows:
        with capture_state().scaffold():
            types = storage_types(leaves, capacity)
            storage = [pack() if t == TAPE else ops.zeros(t.shape, t.dtype) for t in types]
        return Rows(tuple(leaves), 0, capacity, tuple(storage))

    def get(self, position: Size) -> list[Value]:
        with capture_state().scaffold():
            found = [column[value(position)] for column in self.storage]
            return [ops.weaken(x, t) if t.weak else x for x, t in zip(found, self.leaves)]

    def put(self, position: Size, item: Sequence[Value]) -> Rows:
        with capture_state().scaffold():
            storage = [
                ops.update(column, ops.cast(x, x.dtype), position, key=(TAKE, *map(whole, x.shape)))
                for column, x in zip(self.storage, item, strict=True)
            ]
        return replace(self, storage=tuple(storage))

    def appended(self, item: Sequence[Value]) -> Rows:
        if self.capacity is not None:
            return replace(self.put(self.count, item), count=self.count + 1)
        with capture_state().scaffold():
            storage = tuple(pack(*item, tape) for tape in self.storage)
        return replace(self, count=self.count + 1, storage=storage)

    def extended(self, count: Size, item: Callable[[Size], Sequence[Value]]) -> Rows:
        def iteration(i: Value, *storage: Value) -> Sequence[Value]:
            before = replace(self, count=self.count + size_of(i.atom), storage=storage)
            with capture_state().scaffold():
                return before.appended(item(size_of(i.atom))).storage

        with capture_state().scaffold():
            storage = repeat(count, self.storage, iteration) if self.storage else ()
        return replace(self, count=self.count + count, storage=tuple(storage))

    def followed_by(self, other: Rows) -> Rows:
        """With the rows of another, whose items have the same leaves."""
        assert other.capacity is not None
        if self.capacity is None:
            return self.extended(other.count, other.get)
        size, room = other.capacity, maximum(self.capacity - self.count, 0)
        if not at_most(size, room):  # the items do fit, and in this form the prover sees it
            size = minimum(maximum(other.count, 0), size, room)
        span = Span(self.count, size, 1)
        with capture_state().scaffold():
            storage = [
                ops.update(ours, theirs[Span(0, size, 1)], key=(span, *map(whole, ours.shape[1:])))
                for ours, theirs in zip(self.storage, other.storage)
            ]
        return replace(self, count=self.count + other.count, storage=tuple(storage))

    def in_arrays(self, capacity: Size) -> Rows:
        """Takes the items off the tape, the last one first."""
        made = replace(Rows.empty(self.leaves, capacity), count=self.count)

        def iteration(i: Value, tape: Value, *storage: Value) -> list[Value]:
            with capture_state().scaffold():
                *item, earlier = unpack_as(tape, [*self.leaves, TAPE])
            return [earlier, *replace(made, storage=storage).put(size_of(i.atom), item).storage]

        if not self.storage:
            return made
        with capture_state().scaffold():
            _, *storage = repeat(self.count, [*self.storage, *made.storage], iteration, True)
        return replace(made, storage=tuple(storage))

    def moved(self, source: Callable[[Value], Value], count: Size) -> Rows:
        """Each position gets the row from `source(position)`."""
        assert self.capacity is not None
        with capture_state().scaffold():
            positions = np.clip(source(ops.iota(size=self.capacity)), 0, value(self.capacity - 1))
            return replace(self, count=count, storage=tuple(x[positions] for x in self.storage))

    def within(self, span: Span) -> Rows:
        """Those at these positions, with no room to spare."""
        with capture_state().scaffold():
            return Rows(self.leaves, span.size, span.size, tuple(x[span] for x in self.storage))

    def trimmed(self) -> Rows:
        return self.within(Span(0, maximum(self.count, 0), 1))

    def columns(self) -> list[Value]:
        """Without the room that is not used."""
        with capture_state().scaffold():
            is_full = self.count == self.capacity
            return [x if is_full else x[: value(self.count)] for x in self.storage]
