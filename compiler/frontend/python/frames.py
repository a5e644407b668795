"""One call of a user's function: its variables, and its place in the stack of calls.

Variables live in real closure cells. So a `def` inside captured code makes a real function, which
sees later assignments as it would in Python, and can be handed to `grad` or `functools.partial`.
"""

from __future__ import annotations

import ast
import builtins
import copy
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from compiler.ir.builder import current
from compiler.ir.nodes import Origin

from ..arrays.arrays import MemoryOrder, fresh, read_only, suggest_name
from ..arrays.outside import read_entry
from ..control import shadows
from ..control.branches import Exits
from ..control.joins import OptionalValue
from ..state.failures import advised, nearest
from ..state.libraries import is_library
from ..state.slots import CELL, UNBOUND, Slot, new_slot, tick
from ..state.source import Definition
from ..state.state import Poison, capture_state


class Frame:
    def __init__(self, function: FunctionType, definition: Definition) -> None:
        self.function, self.definition = function, definition
        self.state, self.builder = capture_state(), current()
        self.caller, self.born = self.builder.origin, tick()
        self.is_library = is_library(function)
        self.names = None if self.is_library else self.state.names
        self.exits = Exits()
        self.handling: list[BaseException] = []  # what a bare `raise` raises again
        self.slots = {name: new_slot(UNBOUND, name) for name in definition.variables}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            self.slots[name] = Slot(cell, CELL, self.state.birth(cell), name)

    def child(self, names: Iterable[str]) -> Frame:
        """The scope of a comprehension, which has these variables of its own."""
        frame = copy.copy(self)
        frame.slots = self.slots | {name: new_slot(UNBOUND, name) for name in names}
        return frame

    def at(self, node: ast.AST) -> None:
        """Says that what is emitted or raised next comes from this piece of the source."""
        here, caller = self.definition.locate(node), self.caller
        if self.is_library:
            self.builder.origin, self.state.in_library = caller, here
        else:
            self.builder.origin = Origin((*caller.stack, here), None, caller.adjoint_of)
            self.state.in_library = None

    def load(self, name: str) -> Any:
        if name not in self.slots:
            return read_global(self.function.__globals__, name, self.slots)
        slot = self.slots[name]
        x = slot.read() if slot.born else shadows.read_cell(slot.holder, name)
        if x is UNBOUND:
            error = UnboundLocalError(f"`{name}` is used before it is given a value")
            raise advised(error, "This function assigns it, so it is local. Start it earlier.")
        if isinstance(x, Poison):
            x.force()
        return x.unwrap() if isinstance(x, OptionalValue) and x.otherwise is UNBOUND else x

    def store(self, name: str, x: Any) -> None:
        if type(x) is np.ndarray:  # out of a library's container, which is pinned
            x = fresh(read_only(x), MemoryOrder.UNKNOWN, owner=f"the captured array `{name}`")
        if name != "_" and not self.is_library:
            suggest_name(x, name)
        if name not in self.slots:
            shadows.write(_original(self.function.__globals__), name, x)
        elif not self.slots[name].born:
            shadows.write(self.slots[name].holder, name, x)
        else:
            self.state.store(self.slots[name], x)

    def note(self, target: ast.expr, x: Any, in_place: bool = False) -> None:
        """Tells `adjoints` that a variable or an attribute has been given a value."""
        if self.names:
            self.at(target)
            self.names.assign(self.born, ast.unparse(target), x, in_place)

    def make_function(self, node: Any) -> FunctionType:
        """The function for a `def`, a `lambda` or the body of a `class`, without its defaults."""
        definition = self.definition.nested(node, self.slots)
        slots = [self.slots[name] for name in definition.code.co_freevars]
        self.state.births.update({id(s.holder): (s.born, s.holder) for s in slots if s.born})
        cells = tuple(slot.holder for slot in slots)
        made = FunctionType(definition.code, self.function.__globals__, closure=cells)
        self.state.definitions[id(definition.code)] = definition
        return self.state.register(made)


def read_global(namespace: dict[str, Any], name: str, others: Iterable[str] = ()) -> Any:
    namespace = _original(namespace)
    found = shadows.read(namespace, name, lambda: read_entry(namespace, name, name) or UNBOUND)
    if found is UNBOUND and not hasattr(builtins, name):
        advice = nearest(name, [*others, *namespace]) or "Has the cell that defines it been run?"
        if isinstance(vars(np).get(name), np.ufunc) or name == "pi":
            advice = f"Did you mean `np.{name}`?"
        raise advised(NameError(f"the name `{name}` is not defined"), advice)
    return getattr(builtins, name) if found is UNBOUND else found


def _original(namespace: dict[str, Any]) -> dict[str, Any]:
    return getattr(namespace, "original", namespace)
