"""Every name that the user's code gives to each variable, kept while `adjoints` captures it.

    h = x @ w            the product is called `h`
    h[h < 0] = 0         and so is what that array holds in the end

The table is beside the program, not in it. So the program stays the one that `grad` would see, and
the names in a trace that is thrown away go with its variables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from compiler.errors import Stack
from compiler.ir.builder import current
from compiler.ir.nodes import Var
from compiler.ir.value import Value

from ..state.state import capture_state
from .arrays import Array, Scalar

MAX_ITEMS = 256  # of a list or a dict whose items are named


class Name(NamedTuple):
    text: str  # "h", "self.h" or "cache['h']"
    stack: Stack  # of the assignment
    is_assigned: bool = True  # and not only a helper's parameter, or an item of a list

    @property
    def qualified(self) -> str:
        """With its function or class in front: "layer.h", "Linear.out"."""
        source = self.stack[-1].source
        if source.owner and self.text.startswith("self."):
            return source.owner + self.text.removeprefix("self")
        return ".".join(filter(None, (source.owner, source.function, self.text)))


def _variable(x: Any) -> Var | None:
    if isinstance(x, Array):
        held = x.buffer.cell_contents if x.parent is None else x.last_read[2]
    else:
        held = x.value if isinstance(x, Scalar) else None
    return held.atom if isinstance(held, Value) and isinstance(held.atom, Var) else None


class Names:
    def __init__(self) -> None:
        self.of: dict[Var, list[Name]] = defaultdict(list)
        self.views: dict[int, Array] = {}  # those with a name: their elements are read through them
        # For each call that is open, the array that each name was last given.
        self._held: dict[Hashable, dict[str, tuple[Array, Name]]] = defaultdict(dict)

    def assign(self, call: Hashable, text: str, x: Any, in_place: bool = False) -> None:
        """`text = x`, or `text += ...`, which has made `x`."""
        name, before = Name(text, current().origin.stack), self._held[call].pop(text, None)
        if before and not in_place:
            self._add(*before)
        if text != "_":
            self._add(x, name)
            if isinstance(x, Array) and not in_place:
                self._held[call][text] = x, name

    def offer(self, text: str, x: Any) -> None:
        """A name for a value that may get no other."""
        self._add(x, Name(text, current().origin.stack, is_assigned=False))

    def leave(self, call: int, variables: Mapping[str, Any]) -> None:
        """A call ends. Its arrays may have been written into, and its lists filled."""
        state = capture_state()
        for held in self._held.pop(call, {}).values():
            self._add(*held)
        for text, x in variables.items():
            is_own = state.birth(x) > call and id(x) not in state.collected
            if is_own and type(x) in (list, dict) and len(x) <= MAX_ITEMS:
                for key, item in x.items() if isinstance(x, dict) else enumerate(x):
                    is_view = isinstance(item, Array) and item.parent is not None
                    if type(key) in (int, str) and not is_view:
                        self.offer(f"{text}[{key!r}]", item)

    def _add(self, x: Any, name: Name) -> None:
        if (var := _variable(x)) is not None:
            self.of[var].append(name)
            if isinstance(x, Array) and x.parent is not None:
                self.views[id(x)] = x


@contextmanager
def keeping_names() -> Iterator[None]:
    state = capture_state()
    outer, state.names = state.names, state.names or Names()
    try:
        yield
    finally:
        state.names = outer
