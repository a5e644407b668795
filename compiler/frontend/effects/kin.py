"""What a call leaves behind, and of which only the run can tell what memory it is.

if x[0] > 0:                 `self.last` is now a view of `x`, or what it was before.
    self.last = x[1:]        Its address says which: see `control/addresses`
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..arrays.arrays import Array, Buffer
from ..control import addresses
from ..control.growth.freezing import all_rows
from ..state.holders import is_holder
from ..state.slots import Memory
from ..state.state import capture_state


@dataclass
class Lasting:
    """The whole arrays and the containers that outlive the call, by their memories."""

    stored: dict[Memory, Any] = field(default_factory=dict)
    returned: dict[Memory, Any] = field(default_factory=dict)
    lists: dict[int, bool] = field(default_factory=dict)  # whose rows do: whether each is stored

    def kin(self) -> dict[Memory, Any]:
        """Those that may share memory with another, where one is stored and one is in doubt."""
        everything = _from_outside() | self.returned | self.stored
        twins, seen, found = _twins(), set[Memory](), dict[Memory, Any]()
        for first in [*self.stored, *all_rows() * any(self.lists.values())]:
            family = [] if first in seen else _reach(first, twins, seen)
            members = {memory: everything[memory] for memory in family if memory in everything}
            rows = [memory for memory in all_rows() if memory in family]
            if self.is_in_doubt(members, bool(rows)):
                found |= members | dict.fromkeys(rows)
        capture_state().start_again(*[addresses.WANTED] * bool(found))
        return found

    def is_in_doubt(self, members: dict[Memory, Any], has_rows: bool) -> bool:
        outer = capture_state().outer
        doubts = sum(memory.address is not None for memory in members)
        others = sum(memory.address is None for memory in members)
        others += any(isinstance(memory, Buffer) and memory.overlaps for memory in members)
        if has_rows:
            doubts += len(self.lists) * (1 + outer.rows_may_share)
            others += any(contents.form.kind == "array" for _, contents in outer.histories.values())
        return doubts > 0 and doubts + others > 1


def _from_outside() -> dict[Memory, Any]:
    state = capture_state()
    given = (source.stand_in for source in state.outer.all_sources())
    return {
        addresses.memory_of(x): x
        for x in given
        if (x.buffer.keeps_writes if isinstance(x, Array) else id(x) in state.memories)
    }


def _twins() -> dict[Memory, list[Memory]]:
    found = defaultdict(list)
    for pair in capture_state().outer.twins.values():
        if isinstance(pair[0], Array) or is_holder(pair[0]):
            a, b = map(addresses.memory_of, pair)
            found[a].append(b)
            found[b].append(a)
    return found


def _reach(first: Memory, twins: dict[Memory, list[Memory]], seen: set[Memory]) -> list[Memory]:
    seen.add(first)
    for memory in (found := [first]):
        found += (new := {*memory.aliases, *twins[memory]} - seen)
        seen |= new
    return sorted(found, key=lambda memory: memory.serial)
