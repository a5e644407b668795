"""Guards for code that reads the user's objects where the front end cannot watch.

    scipy.interpolate.interp1d(xs, ys)(0.5)        a library's object, which holds arrays
    exec("def f(x): return model.scale * x")       a function with no source

All that such code could reach is guarded, arrays by their contents. That is never stale, and at
worst compiles more often than it had to.
"""

from __future__ import annotations

import functools
import gc
import operator
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.pytrees.tables import is_pandas
from compiler.ir.pytrees.trees import split

from ..arrays.arrays import Staged
from ..arrays.outside import (
    PLAIN,
    Outside,
    is_array_like,
    is_imported,
    read_entry,
    reference,
    stored_attributes,
)
from ..control import shadows
from ..state.known import find
from ..state.libraries import is_library, is_numeric
from ..state.purity import is_transparent
from ..state.slots import force
from ..state.source import all_codes
from ..state.state import capture_state

ONLY_SHOW = ("logging", "tqdm")


def unwatched(x: Any) -> Any:
    """`x`, which Python is about to iterate over, measure or compute with."""
    if isinstance(x, (*PLAIN, tuple, range, type, np.generic, Staged)) or capture_state().is_inside(
        x
    ):
        return x
    if type(x).__module__.startswith("compiler."):  # a stand-in of our own
        return x
    if isinstance(x, (Iterable, Sized)) or (is_numeric(type(x)) and not callable(x)):
        if not is_transparent(type(x)):
            raise UnsupportedError(
                f"cannot see whether this {type(x).__name__} changes from call to call",
                "Read it outside, and pass in the result.",
            )
        pin(x)
    return x


def pin(thing: Any) -> Iterable[Any]:
    """Guards all that can be reached from `thing`, and gives it."""
    seen, pending = {}, [(thing, "")]  # each with the name of what leads to it outside, if any
    while pending:
        x, name = pending.pop()
        if name:
            _require_as_it_is_outside(x, name)
        if not isinstance(x, PLAIN) and id(x) not in seen:
            seen[id(x)] = x
            for part in _reachable(x):
                pending.append((force(part), part.path.name if isinstance(part, Outside) else name))
    return seen.values()


def _require_as_it_is_outside(stand_in: Any, name: str) -> None:
    """Python will read the real array or container, which changes only at the end of the call."""
    state = capture_state()
    key = state.outer.identity(stand_in)
    is_differentiated = any(key in each.arrays or key in each.found for each in state.variations)
    if is_differentiated or key in state.outer.altered:
        raise shadows.unseen_change(f"`{name}`")


def _reachable(x: Any) -> Iterator[Any]:
    if isinstance(x, Staged):
        find(x)
    elif isinstance(x, FunctionType):
        yield from _read_by(x)
    elif isinstance(x, MethodType):
        yield from (x.__func__, reference(x.__self__))
    elif isinstance(x, (property, staticmethod, classmethod, functools.partial)):
        names = ("fget", "__func__", "func", "args", "keywords")
        yield from (reference(x).attribute(name) for name in names if hasattr(x, name))
    elif type(x) is weakref.ref:
        yield reference(x).result((), "referent")
    elif isinstance(x, operator.methodcaller):
        yield from (reference(held) for held in gc.get_referents(x) if not isinstance(held, type))
    elif isinstance(x, type):
        for base in (base for base in x.__mro__ if not is_library(base)):
            guards = capture_state().guards
            guards.expect(f"len(vars({guards.constant(base)})) == {len(vars(base))}")
            for name, member in list(vars(base).items()):
                if callable(member) or not name.startswith(("__", "_abc")):
                    yield from (member, reference(base).attribute(name))
    elif is_pandas(x) and hasattr(x, "equals"):
        yield type(x)
        if not capture_state().is_inside(x):
            guards = capture_state().guards
            guards.expect("{}({}, {})".format(*map(guards.constant, (_equals, x, x.copy()))))
    elif not isinstance(x, ModuleType):
        yield type(x)
        if parts := split(x):
            yield from parts[1]
        elif is_imported(x) and not is_array_like(x):  # a container that is not a tree
            x = reference(x).force()
            yield from x.values() if isinstance(x, dict) else x
            yield from (getattr(x, name) for name in stored_attributes(x))
        elif capture_state().is_inside(x):
            yield from (getattr(x, name) for name in stored_attributes(x))
        elif hasattr(x, "__dict__") or not is_library(type(x)):
            yield from _attributes(x)
        elif isinstance(x, Collection) and not isinstance(x, (range, frozenset, np.generic)):
            is_mapping = isinstance(x, Mapping)  # a view of a dict, or the like
            items = list(x.values() if is_mapping else x)  # type: ignore[attr-defined]
            code = "[*{0}.values()]" if is_mapping else "[*{0}]"
            yield Outside(items, capture_state().guards.follow(reference(x).path, code, "item"))
            if is_mapping:
                yield Outside(
                    list(x), capture_state().guards.follow(reference(x).path, "[*{0}]", "key")
                )


def _equals(x: Any, old: Any) -> bool:
    """Whether a pandas object still has these contents and labels."""
    axes = zip(getattr(x, "axes", ()), getattr(old, "axes", ()))
    names = [repr(y.name) for y in (x, old) if y.ndim == 1 and hasattr(y, "name")]
    return x.equals(old) and all(a.identical(b) for a, b in axes) and len(set(names)) < 2


def _attributes(x: Any) -> Iterator[Any]:
    if not is_transparent(type(x)) or type(x).__module__.startswith(ONLY_SHOW):
        return  # any use of it is refused, or gives nothing back
    shadows.require_untouched(x)
    if hasattr(x, "__dict__"):
        guards = capture_state().guards
        guards.expect(f"len(vars({guards.root(x).variable})) == {len(vars(x))}")
    yield from map(reference(x).attribute, stored_attributes(x))
    yield getattr(x, "__wrapped__", None)


def _read_by(fn: FunctionType) -> Iterator[Any]:
    if is_library(fn):
        yield getattr(fn, "__wrapped__", None)
        return
    if not capture_state().birth(fn):
        yield from map(reference(fn).attribute, ("__code__", "__defaults__", "__kwdefaults__"))
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
        if not capture_state().birth(cell):
            shadows.require_untouched(cell, name)
            yield shadows.read_cell(cell, name)
    names = sorted({name for code in all_codes(fn.__code__) for name in code.co_names})
    namespaces = [getattr(fn.__globals__, "original", fn.__globals__)]
    for namespace in namespaces:  # a module of the user's is searched for the same names
        for entry in filter(None, (read_entry(namespace, name, name) for name in names)):
            shadows.require_untouched(namespace, entry.path.text)
            yield entry
            if isinstance(entry.thing, ModuleType) and not is_library(entry.thing):
                inner = vars(entry.thing)
                namespaces += [] if any(inner is other for other in namespaces) else [inner]
