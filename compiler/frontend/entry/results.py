"""What the result of a `@function` shares with its arguments, its surroundings and itself.

    @function
    def clipped(x):                          y = clipped(x)     `y` may be `x`, so a write into it
        return x if x[0] < 1 else x / 2                         is refused

To store such a thing takes its address. An argument that comes back as it is has the argument's.
For any other the helper is inlined, and where it cannot be, the address is lost.
"""

from __future__ import annotations

from typing import Any

from compiler.ir.pytrees.trees import split

from ..arrays.arrays import Buffer
from ..control import addresses
from ..control.addresses import has_identity, memory_of
from ..state.slots import Memory, force
from ..state.state import capture_state


def parts_in(tree: Any) -> list[Any]:
    """Its containers, each before its items, and its leaves."""
    parts = split(tree := force(tree))
    return [tree, *(part for item in (parts[1] if parts else ()) for part in parts_in(item))]


class ResultSharing:
    def __init__(self) -> None:
        # By their positions, the parts that may be another thing. Each has the position of the
        # part of the arguments that it always is, or None.
        self.shared: dict[int, int | None] = {}
        self.outer: set[Memory] = set()  # those others that are from around the function

    def note(self, result: Any, given: list[Any], start: int) -> None:
        """At the end of the body, which began at `start` with the parts that it was `given`."""
        things = {k: x for k, x in enumerate(parts_in(result)) if has_identity(x)}
        arguments = capture_state().arguments
        for position, x in things.items():
            reach = {memory_of(x), *memory_of(x).aliases}
            older = {memory for memory in reach if memory.born < start}
            is_given = (
                m.owner if isinstance(m, Buffer) else id(m.container) in arguments for m in reach
            )
            twice = (memory_of(y) in reach for k, y in things.items() if k != position)
            if older or any(is_given) or any(twice):
                self.outer |= older
                self.shared[position] = next((k for k, y in enumerate(given) if y is x), None)

    def needs_inlining(self) -> bool:
        return None in self.shared.values() and addresses.are_wanted()

    def link(self, result: Any, arguments: list[Any]) -> None:
        """Marks what a call has given."""
        given, parts = map(parts_in, (arguments, result) if self.shared else (None, None))
        older = (*map(memory_of, filter(has_identity, given)), *self.outer)
        others = {alias for memory in older for alias in (memory, *memory.aliases)}
        for position, x in enumerate(parts):
            if position in self.shared and has_identity(x):
                memory, argument = memory_of(x), self.shared[position]
                memory.may_alias({other for other in others if type(other) is type(memory)})
                others.add(memory)
                address = addresses.if_wanted(x if argument is None else given[argument])
                memory.address = (
                    addresses.lost(address) if address and argument is None else address
                )
