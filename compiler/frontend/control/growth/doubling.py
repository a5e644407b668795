"""A `while` that reads all over a list which it is still making longer.

    while go:                                           an array has one size for a whole loop, so
        capacity = 2 * count + 32                       there is a second loop around it
        rows = those in the box, in that much room
        while go and there is room for an iteration:
            ...
        box = the rows

Each round is twice as long as the one before, so the copies cost a constant for each item.

If an iteration may add any number of items, no room is sure to be enough. The list is *elastic*
then: it is made longer wherever it is full, and the round ends with that iteration. A loop inside
has rounds of its own, and starts with the arrays that it finds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from compiler import ops
from compiler.ir.builder import current
from compiler.ir.nodes import Block, Var, type_of
from compiler.ir.op import emit, value
from compiler.ir.polynomials import Size, size_of
from compiler.ir.sizes import maximum
from compiler.ir.structured import trace, while_loop
from compiler.ir.value import Value

from ...state.state import capture_state
from .boxes import FIRST_CAPACITY, box_types, boxed, next_capacity, resized, unboxed
from .plans import Plan
from .rows import Rows

Values = dict[Any, Value]  # of the variables that a loop carries


def with_doubling(body: Block, plans: Sequence[Plan]) -> Block:
    """The body of the outer loop. It carries what `body` does, with a box in place of arrays."""
    lists = [_Doubled(plan) for plan in plans if plan.entry.rows.leaves]
    replaced: dict[Any, list[Var]] = {x: [] for each in lists for x in each.inside}
    replaced |= {each.inside[0]: each.box for each in lists}
    params = [new for old in body.params for new in replaced.get(old, [old])]
    own = {x: Var(x.type, x.name) for x in params}

    def one_round(*carried: Value) -> list[Value]:
        values: Values = dict(zip(params, carried))
        with capture_state().scaffold():
            for each in lists:
                each.take_out(values)
            go, values = _inner_loop(body, lists, values)
            for each in lists:
                each.put_back(values)
        return [go, *map(values.__getitem__, params)]

    return trace(own.values(), one_round)


def _inner_loop(body: Block, lists: Sequence[_Doubled], start: Values) -> tuple[Value, Values]:
    go, *ends = map(Value, body.results)
    with current().block() as bindings, capture_state().scaffold():
        again = go
        for each in lists:
            again = again & each.still_fits(dict(zip(body.params, ends)))
    params = (Var(type_of(go.atom), "go"), *body.params)
    block = Block(params, (*body.bindings, *bindings), (again.atom, *body.results))
    true = value(True if go.type.weak else go.dtype.type(True))
    types, operands = [p.type for p in params], [True, true, *map(start.get, body.params)]
    go, *results = emit(while_loop, types, operands, [block])
    return go, dict(zip(body.params, results))


class _Doubled:
    """One list, at the start and at the end of a round."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.rows = plan, plan.entry.rows
        self.capacity = maximum(size_of(plan.capacity), 0)
        self.expected = plan.outer.room(plan.entry.head) if plan.outer else None
        self.inside = [x.atom for x in plan.entry.storage]
        self.box = list(map(Var, box_types(self.rows.leaves, self.expected)))
        self.box[0].name, self.box[1].name = "room", "tape"

    def count(self, values: Values) -> Size:
        return maximum(ops.as_size(values[self.plan.entry.counts[0].atom]), 0)

    def take_out(self, values: Values) -> None:
        plan, count = self.plan, self.count(values)
        rows = unboxed(self.rows.leaves, count, self.expected, [values[x] for x in self.box])
        if plan.outer:
            emit(ops.add, [plan.capacity], [next_capacity(rows, plan.headroom), 0])
            rows = resized(rows, self.capacity)
        else:
            emit(ops.add, [plan.capacity], [2 * count + plan.headroom, FIRST_CAPACITY])
            rows = Rows.empty(rows.leaves, self.capacity).followed_by(rows)
        storage = boxed(rows, self.capacity) if plan.is_elastic else rows.storage
        values.update(zip(self.inside, storage, strict=True))

    def still_fits(self, values: Values) -> Value:
        if self.plan.is_elastic:
            return values[self.inside[0]] == value(self.capacity)
        return value(self.count(values) + self.plan.headroom) <= value(self.capacity)

    def put_back(self, values: Values) -> None:
        count, storage = self.count(values), tuple(values[x] for x in self.inside)
        rows = replace(self.rows, count=count, storage=storage)
        if self.plan.is_elastic:
            rows = unboxed(rows.leaves, count, self.capacity, storage)
        values.update(zip(self.box, boxed(rows, self.expected), strict=True))
