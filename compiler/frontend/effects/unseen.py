"""Python that runs in the middle of a call sees the real objects, which change only at its end.

    self.w -= step
    external(self.simulate)(x)        refused, if `simulate` may read `self.w`

So is a read of what is being differentiated, whose gradient would miss it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.effects.calls import share_memory

from ..control import shadows
from ..state.holders import Attribute, entries_of, is_holder
from ..state.libraries import is_library
from ..state.slots import CELL, Slot
from ..state.source import all_codes
from ..state.state import capture_state

# The methods that code runs without naming them, as `x[i]` does, and the ways to any attribute.
IMPLICIT = {"__call__", "__getattr__", *(x for x in dir(np.ndarray) if x[:2] == "__")} - {
    *dir(object)
}
REFLECTION = {"getattr", "vars", "__dict__"}
WRAPPED = ("__func__", "__self__", "__wrapped__", "func", "args", "keywords", "fget", "fn")


def require_unaffected(name: str, roots: Iterable[Any]) -> None:
    """Refuses a call of `name`, which can reach these things, if it might miss a change."""
    state = capture_state()
    arrays = {key for each in state.variations for key in (*each.arrays, *each.found)}
    if not (arrays or state.outer.has_changes() or any(each.places for each in state.variations)):
        return
    written = [
        x.thing for x in state.outer.all_sources() if x.origin and type(x.thing) is np.ndarray
    ]
    for holder, key, x in _Reads(roots):
        is_written = isinstance(x, np.ndarray) and any(share_memory(x, y) for y in written)
        is_assigned = isinstance(key, Attribute) and shadows.holds(holder, key.name)
        is_varied = id(x) in arrays or (
            isinstance(x, float)
            and any(v.is_varied(x, (id(holder), key)) for v in state.variations)
        )
        if is_assigned or is_varied or is_written or id(x) in state.outer.altered:
            what = f"`{key.name}`" if isinstance(key, Attribute) else f"some {type(x).__name__}"
            how = "is differentiated" if is_varied else "this call has changed"
            problem = f"`{name}` may read {what}, which {how}"
            raise UnsupportedError(problem, "Pass that to it as an argument.")


class _Reads:
    """Each holder, key and item that some code may read: of attributes, those that it names."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.pending: list[tuple[Any, Any, Any]] = [(None, None, x) for x in roots]
        self.names = set(IMPLICIT)
        self.unnamed: list[tuple[Any, Any, Any]] = []
        self.seen: dict[int, Any] = {}

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        while self.pending:
            holder, key, x = found = self.pending.pop()
            if isinstance(key, Attribute) and self.names.isdisjoint((key.name, *REFLECTION)):
                self.unnamed.append(found)
                continue
            yield found
            if not isinstance(x, (int, float, str, np.generic)) and id(x) not in self.seen:
                self.seen[id(x)] = x
                self.pending += self.inside(x)

    def inside(self, x: Any) -> list[tuple[Any, Any, Any]]:
        wrappers = MethodType, functools.partial, property, staticmethod, classmethod
        if isinstance(x, wrappers) or hasattr(type(x), "__inline__"):
            return [(None, None, getattr(x, name, None)) for name in WRAPPED]
        if isinstance(x, (FunctionType, ModuleType, type)) and is_library(x):
            return []
        if isinstance(x, FunctionType):
            return self.read_by(x)
        if isinstance(x, (ModuleType, type)):
            entries = {
                Attribute(name): item for name, item in vars(x).items() if name != "__builtins__"
            }
            others = getattr(x, "__bases__", ())
        elif is_holder(x) or isinstance(x, tuple):
            entries, others = entries_of(x), (type(x),)
        else:
            return []
        entries = dict.fromkeys(map(Attribute, shadows.assigned(x))) | entries
        return [
            *((x, key, item) for key, item in entries.items()),
            *((None, None, y) for y in others),
        ]

    def read_by(self, fn: FunctionType) -> list[tuple[Any, Any, Any]]:
        own = {name for code in all_codes(fn.__code__) for name in code.co_names}
        self.names.update(own, fn.__code__.co_freevars)
        found, self.unnamed = self.unnamed, []
        found += [(fn.__globals__, Attribute(name), fn.__globals__.get(name)) for name in own]
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
            found.append((cell, Attribute(name), Slot(cell, CELL, 0, name).read()))
        return [*found, (None, None, (fn.__defaults__, fn.__kwdefaults__))]
