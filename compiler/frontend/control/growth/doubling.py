"""A `while` that reads all over a list which it is still making longer.

    while go:                                           an array has one size for a whole loop, so
        capacity = 2 * count + 32                       there is a second loop around it
        rows = the tape's items, in that much room
        while go and there is room for an iteration:
            ...
        tape = the rows

Each round is twice as long as the one before, so the copies cost a constant for each item.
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
from compiler.ir.types import TAPE
from compiler.ir.value import Value

from ...state.state import capture_state
from .plans import Plan
from .rows import Rows

FIRST_CAPACITY = 32


def with_doubling(body: Block, plans: Sequence[Plan]) -> Block:
    """The body of the outer loop. It carries what `body` does, with a tape in place of arrays."""
    state = capture_state()
    plans = [plan for plan in plans if plan.entry[1].storage]
    tapes = {plan.entry[1].storage[0].atom for plan in plans}
    dropped = {x.atom for plan in plans for x in plan.entry[1].storage[1:]}
    kept = [param for param in body.params if param not in dropped]

    def count(plan: Plan, values: dict) -> Size:
        return maximum(ops.as_size(values[plan.entry[0][0].atom]), 0)

    def one_round(*carried: Value) -> list[Value]:
        values: dict[Any, Value] = dict(zip(kept, carried))
        with state.scaffold():
            for plan in plans:
                rows, held = plan.entry[1], count(plan, values)
                emit(ops.add, [plan.capacity], [2 * held + plan.headroom, FIRST_CAPACITY])
                on_tape = Rows(rows.leaves, held, None, (values[rows.storage[0].atom],))
                arrays = on_tape.in_arrays(maximum(size_of(plan.capacity), 0)).storage
                values.update(zip((x.atom for x in rows.storage), arrays))
            go, values = inner_loop(values)
            for plan in plans:
                rows = plan.entry[1]
                storage = tuple(values[x.atom] for x in rows.storage)
                full = replace(rows, count=count(plan, values), storage=storage)
                (tape,) = Rows.empty(rows.leaves, None).followed_by(full).storage
                values[rows.storage[0].atom] = tape
        return [go, *map(values.__getitem__, kept)]

    def inner_loop(start: dict) -> tuple[Value, dict]:
        go, *ends = map(Value, body.results)
        with current().block() as bindings, state.scaffold():
            again = go
            for plan in plans:
                needed = count(plan, dict(zip(body.params, ends))) + plan.headroom
                again = again & (value(needed) <= value(plan.entry[1].capacity))
        params = (Var(type_of(go.atom), "go"), *body.params)
        block = Block(params, (*body.bindings, *bindings), (again.atom, *body.results))
        true = value(True if go.type.weak else go.dtype.type(True))
        types, operands = [p.type for p in params], [True, true, *map(start.get, body.params)]
        go, *results = emit(while_loop, types, operands, [block])
        return go, dict(zip(body.params, results))

    return trace([Var(TAPE if p in tapes else p.type, p.name) for p in kept], one_round)
