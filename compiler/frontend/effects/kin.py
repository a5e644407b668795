"""The arrays that a call leaves behind, and of which only the run can tell what memory they are.

if x[0] > 0:                 `self.last` is now a view of `x`, or what it was before.
    self.last = x[1:]        Its address says which: see `control/addresses`
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from compiler.errors import UnsupportedError

from ..arrays.arrays import Array, Buffer
from ..control import addresses
from ..control.growth.freezing import rows_buffer
from ..state.state import capture_state


def families(stored: dict[Buffer, Array], returned: dict[Buffer, Array]) -> Iterator[list[Array]]:
    """Those that outlive the call and may share memory, where one is stored and one is joined."""
    state, seen = capture_state(), set[Buffer]()
    lasting = {x.buffer: x for x in outside_arrays()} | returned | stored
    twins = _twins()
    for first in (buffer for buffer in stored if buffer not in seen):
        family = [lasting[b] for b in _reach(first, twins, seen) if b in lasting]
        for column in (x.buffer for x in family if x.buffer.hint and x.buffer in stored):
            if any(x.buffer.hint != column.hint for x in family):
                _unroll(column)
        if family[1:] and any(x.buffer.address is not None for x in family):
            state.start_again(addresses.WANTED)
            yield family


def in_rows() -> list[Array]:
    """The arrays from outside that the rows of a list may be, or be views of."""
    buffers = set(_reach(rows_buffer(), _twins(), set()))
    found = [x for x in outside_arrays() if x.buffer in buffers]
    capture_state().start_again(*[addresses.WANTED] * bool(found))
    return found


def outside_arrays() -> list[Array]:
    given = (source.stand_in for source in capture_state().outer.all_sources())
    return [x for x in given if isinstance(x, Array) and x.buffer.keeps_writes]


def _twins() -> dict[Buffer, list[Buffer]]:
    found = defaultdict(list)
    for a, b in capture_state().outer.twins.values():
        if isinstance(a, Array):
            found[a.buffer].append(b.buffer)
            found[b.buffer].append(a.buffer)
    return found


def _reach(first: Buffer, twins: dict[Buffer, list[Buffer]], seen: set[Buffer]) -> list[Buffer]:
    seen.update((first, rows_buffer()))  # Two rows need have nothing in common.
    for buffer in (found := [first]):
        found += (new := {*buffer.aliases, *twins[buffer]} - seen)
        seen |= new
    return sorted(found, key=lambda buffer: buffer.serial)


def _unroll(column: Buffer) -> None:
    """The items of a long comprehension are the rows of one array, and have no addresses."""
    if column.hint in capture_state().hints:
        raise UnsupportedError(
            "cannot store this list: its items share memory with an array that outlives the call",
            "Take a `.copy()` of each item, or append them in a `for` statement.",
            column.origin.stack,
        )
    capture_state().start_again(column.hint)
