"""Python that runs in the middle of a call sees the real objects, which change only at its end.

    self.w -= step
    external(self.simulate)(x)        refused, if `simulate` may read `self.w`

So is a read of what is being differentiated, whose gradient would miss it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError

from ..control import shadows
from ..state.holders import Attribute, entries_of, is_holder
from ..state.libraries import is_library
from ..state.slots import CELL, Slot
from ..state.source import all_codes
from ..state.state import capture_state


def require_unaffected(name: str, roots: Iterable[Any]) -> None:
    """Refuses a call of `name`, which can reach these things, if it might miss a change."""
    state = capture_state()
    arrays = {key for each in state.variations for key in (*each.arrays, *each.found)}
    if not (arrays or state.outer.has_changes() or any(each.places for each in state.variations)):
        return
    for holder, key, x in _Reads(roots):
        is_assigned = isinstance(key, Attribute) and shadows.holds(holder, key.name)
        is_varied = id(x) in arrays or (
            isinstance(x, float)
            and any(v.is_varied(x, (id(holder), key)) for v in state.variations)
        )
        if is_assigned or is_varied or id(x) in state.outer.altered:
            what = f"`{key.name}`" if isinstance(key, Attribute) else f"a {type(x).__name__}"
            how = "is differentiated" if is_varied else "this call has changed"
            problem = f"`{name}` may read {what}, which {how}"
            raise UnsupportedError(problem, "Pass that to it as an argument.")


class _Reads:
    """Each holder, key and item that some code may read: of attributes, those that it names."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.pending: list[tuple[Any, Any, Any]] = [(None, None, x) for x in roots]
        self.names: set[str] = {"__call__"}
        self.unnamed: list[tuple[Any, Any, Any]] = []
        self.seen: dict[int, Any] = {}

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        while self.pending:
            holder, key, x = found = self.pending.pop()
            if isinstance(key, Attribute) and key.name not in self.names:
                self.unnamed.append(found)
                continue
            yield found
            if not isinstance(x, (int, float, str, np.generic)) and id(x) not in self.seen:
                self.seen[id(x)] = x
                self.pending += self.inside(x)

    def inside(self, x: Any) -> list[tuple[Any, Any, Any]]:
        if isinstance(x, (MethodType, functools.partial, property)):
            names = ("__func__", "__self__", "func", "args", "keywords", "fget")
            return [(None, None, getattr(x, name, None)) for name in names]
        if isinstance(x, FunctionType):
            return [] if is_library(x) or capture_state().birth(x) else self.read_by(x)
        if not (is_holder(x) or isinstance(x, tuple)):
            return []
        entries = dict.fromkeys(map(Attribute, shadows.assigned(x))) | entries_of(x)
        kinds = (kind for kind in type(x).__mro__ if not is_library(kind))
        members = [(kind, Attribute(k), y) for kind in kinds for k, y in vars(kind).items()]
        return [*((x, key, item) for key, item in entries.items()), *members]

    def read_by(self, fn: FunctionType) -> list[tuple[Any, Any, Any]]:
        own = {name for code in all_codes(fn.__code__) for name in code.co_names}
        self.names.update(own, fn.__code__.co_freevars)
        found, self.unnamed = self.unnamed, []
        found += [(fn.__globals__, Attribute(name), fn.__globals__.get(name)) for name in own]
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
            found.append((cell, Attribute(name), Slot(cell, CELL, 0, name).read()))
        return [*found, (None, None, fn.__defaults__)]
