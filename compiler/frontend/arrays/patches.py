"""Writes into part of an array from outside, kept one by one, so that a row costs a row.

    self.keys[position] = k         effect("self.keys[{}] = {}", position, k)

Each is a slot, which is UNTOUCHED on a path without it. After a write in a loop, or into the whole
array, the effect is on all of it, and `lowering/legalize/paging` finds the rows that have changed.
"""

from __future__ import annotations

from types import CellType
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.builder import current
from compiler.ir.nodes import Binding, Data
from compiler.ir.op import value
from compiler.ir.value import Value
from compiler.ops.keys import TAKE, whole

from ..state.outer import Source
from ..state.slots import CELL, UNTOUCHED, Flag, Slot
from ..state.state import capture_state
from . import arrays

MAX_PATCHES = 64


def note(x: arrays.Array, contents: Any) -> None:
    """`x`, a whole buffer, is about to get these contents."""
    state = capture_state()
    if not state.outer.note_change(x.buffer, current().origin):
        return
    source = state.outer.sources[id(x.buffer)]
    source.is_rewritten = source.is_rewritten or Flag(CellType(False), CELL, 0, x.buffer.name)
    write = _write_that_gives(contents, x.buffer.cell_contents)
    if write is None or state.is_in_a_loop() or len(source.patches) >= MAX_PATCHES:
        state.store(source.is_rewritten, True)
        source.has_more_patches |= write is not None
    else:
        source.patches.append(Slot(CellType(UNTOUCHED), CELL, 0, None))
        state.store(source.patches[-1], _patch(write, x))


def _write_that_gives(new: Any, old: Any) -> Binding | None:
    is_staged = isinstance(new, Value) and isinstance(old, (Value, Data))
    binding = current().definitions.get(new.atom) if is_staged else None
    if binding is None or binding.op not in (ops.update, ops.add_at):
        return None
    return binding if binding.operands[0] is arrays.stage(old).atom else None


def _patch(write: Binding, x: arrays.Array) -> tuple[Any, ...]:
    """A statement, in which `@` stands for the array, and then its values."""
    indices, items, values = iter(write.operands[2:]), [], list[Any]()
    extents = iter(x.sizes)
    for entry in write.attrs["key"]:
        if entry is None or entry == whole(next(extents)):
            items.append("None" if entry is None else ":")
        else:
            items.append("{}" if entry is TAKE else "_span({}, {}, {})")
            values += [next(indices)] if entry is TAKE else entry
    while items[-1:] == [":"]:
        items.pop()
    key = ", ".join(items) or "..."
    if write.op is ops.add_at:
        key = "".join(f"{'_span(None)' if item == ':' else item}, " for item in items)
    statement = f"@[{key}] = {{}}" if write.op is ops.update else f"_add_at(@, ({key}), {{}})"
    return statement, *(arrays.wrap(value(v)) for v in (*values, write.operands[1]))


def patches_of(source: Source) -> list[Any] | None:
    """None, unless they are all that has changed."""
    found = [x for x in map(Slot.read, source.patches) if x is not UNTOUCHED]
    return found if source.is_rewritten and source.is_rewritten.read() is False else None


def require_writeable(buffer: arrays.Buffer) -> None:
    state = capture_state()
    source = state.outer.sources.get(id(buffer))
    if source and isinstance(source.thing, np.ndarray) and not source.thing.flags.writeable:
        state.guards.expect(f"not {source.path().variable}.flags.writeable")
        state.raised = ValueError("assignment destination is read-only")
        raise state.raised
