"""Python that runs in the middle of a call sees the real objects, which change only at its end.

    self.w -= step
    external(self.simulate)(x)        refused, if `simulate` may read `self.w`

So is a read of what is being differentiated, whose gradient would miss it. And what such
code may change, the compiled code must not read afterwards: it took its inputs when the call began.
An array that it may write into must not be read before either, since a read may be put off.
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
from ..state.holders import ATOMS, Attribute, entries_of, is_holder, items_of, reachable
from ..state.libraries import is_library
from ..state.slots import CELL, Slot
from ..state.source import all_codes
from ..state.state import capture_state
from .stores import Store, is_in_place, may_change, stores_of

# The methods that code runs without naming them, as `x[i]` does, and the ways to any attribute.
IMPLICIT = {x for x in ("__call__", "__getattr__", *dir(np.ndarray)) if x.startswith("__")}
IMPLICIT -= set(dir(object))
REFLECTION = {"getattr", "vars", "__dict__"}
WRAPPED = ("__func__", "__self__", "__wrapped__", "func", "args", "keywords", "fget", "fn")


def require_unaffected(name: str, roots: Iterable[Any]) -> None:
    """Refuses a call of `name`, which can reach these things, if it might miss a change."""
    state = capture_state()
    arrays = {key for each in state.variations for key in (*each.arrays, *each.found)}
    changed = (source.thing for source in state.outer.all_sources() if source.origin)
    written = [x for x in changed if type(x) is np.ndarray]
    inputs = [s.thing for s in state.outer.all_sources() if type(s.thing) is np.ndarray]
    reads = _Reads(roots, with_data=bool(written or state.variations))
    for holder, key, x in list(reads):
        if isinstance(key, Attribute) and may_change(reads.stores, key.name, x):
            inside = reachable(x) if is_in_place(reads.stores, key.name) else ()
            targets = [y for y in inside if isinstance(y, np.ndarray)]
            if any(share_memory(a, b) for a in targets for b in inputs):
                raise shadows.changed_by(name, key.name)
            shadows.forbid_reads(holder, key.name, name)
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

    def __init__(self, roots: Iterable[Any], with_data: bool) -> None:
        self.skipped = () if with_data else {*ATOMS, np.ndarray}  # among the items of a data set
        self.pending: list[tuple[Any, Any, Any]] = [(None, None, x) for x in roots]
        self.names, self.stores = set(IMPLICIT), set[Store]()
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
        if type(x) in (list, tuple, dict):
            return [(x, k, y) for k, y in items_of(x).items() if type(y) not in self.skipped]
        if isinstance(x, (ModuleType, type)):
            entries = {Attribute(k): item for k, item in vars(x).items() if k != "__builtins__"}
        elif is_holder(x) or isinstance(x, tuple):
            entries = entries_of(x)
        else:
            return []
        entries = dict.fromkeys(map(Attribute, shadows.assigned(x))) | entries
        kinds = x.__bases__ if isinstance(x, type) else [type(x)]
        return [*((x, *entry) for entry in entries.items()), *((None, None, y) for y in kinds)]

    def read_by(self, fn: FunctionType) -> list[tuple[Any, Any, Any]]:
        own = {name for code in all_codes(fn.__code__) for name in code.co_names}
        self.names.update(own, fn.__code__.co_freevars)
        self.stores |= stores_of(fn)
        found, self.unnamed = self.unnamed, []
        found += [(fn.__globals__, Attribute(name), fn.__globals__.get(name)) for name in own]
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
            found.append((cell, Attribute(name), Slot(cell, CELL, 0, name).read()))
        return [*found, (None, None, (fn.__defaults__, fn.__kwdefaults__))]
