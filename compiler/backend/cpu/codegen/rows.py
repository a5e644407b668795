"""The inner loops of a vectorized outer loop: for one lane at a time, or unrolled and jammed.

    for i in range(n):  # vectors, inner loops for each lane
        for k in range(m):  total += w[i, k] * x[k]

Four jammed rows load `x[k]` once and not four times. They are written as one vector that is four
times as long, so that only loads and stores know of it:

    w[i, k]   →   w[i, k:k + 8], w[i + 1, k:k + 8], w[i + 2, k:k + 8], w[i + 3, k:k + 8]
    x[k]      →   x[k:k + 8] four times

LLVM cuts that into registers again. The rows that are left over go one by one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from compiler.backend.llvm.arithmetic import from_memory, memory_type, number, to_memory
from compiler.backend.llvm.builder import Register
from compiler.ir.nodes import Binding, Var
from compiler.ir.polynomials import leaves_of
from compiler.lowering.access import offset_of

from . import accesses
from .emitter import Emitter
from .lanes import JammedRows, Lanes
from .vectors import join, split


def row_by_row(
    e: Emitter, loop: Binding, width: int, write: Callable[[Binding], list[Register]]
) -> list[Register]:
    """Has `write` emit a loop of `width` lanes. Vectors go in and out of it through the stack."""
    f, lanes, per_lane = e.f, e.lanes, e.per_lane
    assert lanes.first is not None and lanes.rows is not None
    first, rows, jammed = lanes.first, lanes.rows, min(loop.attrs["rows"], lanes.count)
    outer: dict[Any, Register] = {leaf: e.values[leaf] for leaf in loop.reads}
    spilled = {leaf: _spill(value) for leaf, value in outer.items() if value.type.lanes > 1}
    dtypes = [result.type.dtype for result in loop.results]
    totals = [_spill(number(f, 0, dtype, lanes.count)) for dtype in dtypes]

    def values_of(lane: Register) -> dict[Any, Register]:
        found = {leaf: from_memory(x[lane], leaf.type.dtype) for leaf, x in spilled.items()}
        for array in outer:
            if isinstance(array, Var) and array in per_lane:
                start = outer[array].to(memory_type(array.type.dtype))
                found[array] = start.at(lane * e.size(array.type.size))
        return found | {lanes.index: first + lane}

    def run(start: Register | int, stop: Register | int, step: int) -> None:
        with f.loop(start, stop, step) as lane, e.scope(Lanes(), lanes.count):
            e.known = {size: x for size, x in e.known.items() if x.type.lanes == 1}
            each = [values_of(lane + k) for k in range(step)]
            if step == 1:
                e.values.update(each[0])
            else:
                e.lanes = Lanes(jammed=JammedRows(each))
                e.values.update(
                    (leaf, join([x[leaf].splat(width) for x in each])) for leaf in spilled
                )
            for slot, total in zip(totals, write(loop)):
                slot[lane] = to_memory(total)

    e.per_lane = set()
    whole = rows & -jammed
    run(0, whole, jammed)
    if jammed > 1 and isinstance(rows, Register):
        run(whole, rows, 1)
    e.values.update(outer)
    e.per_lane = per_lane
    return [from_memory(x.load(lanes.count), d) for x, d in zip(totals, dtypes)]


def _spill(vector: Register) -> Register:
    """The address of a copy of its lanes."""
    vector = to_memory(vector)
    return vector.function.variable(vector).to(vector.type.times(1))


@contextmanager
def _one_row(e: Emitter, rows: JammedRows, position: int) -> Iterator[None]:
    wide = {leaf: e.values[leaf] for leaf in rows.values[position]}
    e.values.update(rows.values[position])
    with e.scope(rows.lanes):
        yield
    e.values.update(wide)


def _positions(rows: JammedRows, access: Binding) -> Sequence[int]:
    """The rows whose addresses differ."""
    address = (access.operands[0], *leaves_of(offset_of(access)))
    return range(len(rows.values)) if any(leaf in rows.values[0] for leaf in address) else [0]


def load(e: Emitter, rows: JammedRows, binding: Binding) -> Register:
    parts = []
    for position in _positions(rows, binding):
        with _one_row(e, rows, position):
            parts.append(e.splat(accesses.load(e, binding)))
    return join(parts * (len(rows.values) // len(parts)))


def prefetch(e: Emitter, rows: JammedRows, binding: Binding) -> None:
    for position in _positions(rows, binding):
        with _one_row(e, rows, position):
            accesses.prefetch(e, binding)


def store(e: Emitter, rows: JammedRows, binding: Binding) -> None:
    """Each row to its own place, or all rows added to one."""
    item, count, how = binding.operands[1], len(rows.values), binding.attrs["combine"]
    parts = split(e.splat(e.operand(item)), count)
    if how is None:
        for position, part in enumerate(parts):
            with _one_row(e, rows, position):
                accesses.Access(e, binding).write(part)
        return
    factors = [split(e.splat(x), count) for x in e.factors.get(item, ())]
    with _one_row(e, rows, 0):
        access = accesses.Access(e, binding)
        total = access.read()
        for position, part in enumerate(parts):
            total = e.add_to(how, total, part, [x[position] for x in factors], access.dtype)
        access.write(total)
