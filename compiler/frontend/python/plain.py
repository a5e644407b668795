"""Pure Python that reads no input, which Python runs far faster than the front end can walk it.

    x * fibonacci(25)        a quarter of a million calls, and one constant

Such a function is walked like any other until that has become costly. It then runs as a twin whose
globals are what the guards have seen.
"""

from __future__ import annotations

import builtins
import dis
import functools
from collections.abc import Iterable, Mapping, Sequence
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from compiler.ir.builder import current, not_staging

from ..arrays.arrays import Staged
from ..arrays.outside import PLAIN, reference
from ..control.shadows import read_cell
from ..state.known import UNKNOWN, find
from ..state.libraries import is_library, is_users
from ..state.purity import is_pure
from ..state.slots import force
from ..state.source import all_codes
from ..state.state import capture_state
from . import calls, library_calls
from .frames import read_global

PATIENCE = 2_000  # the calls and iterations that are walked before Python takes over
IMPURE_STEPS = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "LOAD_BUILD_CLASS", "STORE_ATTR"}
REFLECTIVE = {
    "print",
    "eval",
    "exec",
    "globals",
    "locals",
    "vars",
    "getattr",
    "setattr",
    "breakpoint",
}


class _NotPlain(Exception):
    pass


def is_constant(x: Any) -> bool:
    if type(x) in (tuple, frozenset):
        return all(map(is_constant, x))
    return type(x) in (*PLAIN, range, complex) or isinstance(x, np.number)


def run(fn: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of the call, or UNKNOWN if it must be walked."""
    failed = current().cache.setdefault(run, set())
    if fn in failed or not is_constant((*args, *kwargs.values())) or not _is_closed(fn.__code__):
        return UNKNOWN
    with library_calls.watching() as watch:
        try:
            twin = _Twins(watch).of(fn)
            with not_staging():
                result = twin(*args, **kwargs)
        except Exception:  # the walk will meet it too, and quote the line
            failed.add(fn)
            return UNKNOWN
    return UNKNOWN if callable(result) else calls.adopt(result)


@functools.lru_cache(maxsize=256)
def _is_closed(code: CodeType) -> bool:
    """Whether the code changes no variable outside itself."""
    steps = [step for part in all_codes(code) for step in dis.get_instructions(part)]
    stores = (step.argval for step in steps if step.opname == "STORE_DEREF")
    return IMPURE_STEPS.isdisjoint(s.opname for s in steps) and set(code.co_freevars).isdisjoint(
        stores
    )


class _Twins:
    def __init__(self, watch: Any) -> None:
        self.watch = watch
        self.made: dict[int, Any] = {}

    def of(self, x: Any, names: Iterable[str] = ()) -> Any:
        """What the twin sees in the place of `x`. It may read these attributes of it."""
        x = force(x)
        if is_constant(x):
            return x
        if isinstance(x, Staged) and (found := find(x)) is not UNKNOWN:
            return found
        if isinstance(x, (list, tuple, dict, set)):
            self.watch(x)
            items = [*x, *x.values()] if isinstance(x, dict) else x
            if is_library(type(x)) and all(self.of(item) is item for item in items):
                return x
        elif id(x) in self.made:
            return self.made[id(x)]
        elif isinstance(x, FunctionType) and is_users(x):
            return self.function(x)
        elif isinstance(x, ModuleType) and is_library(x):
            self.made[id(x)] = x
            for name in (name for name in names if name in dir(x)):
                self.of(getattr(x, name), names)
            return self.made.pop(id(x))
        elif callable(x) and is_library(x) and is_pure(x) and not hasattr(x, "cache_info"):
            owner = getattr(x, "__self__", None)
            if owner is None or isinstance(owner, ModuleType):
                return x
        raise _NotPlain

    def function(self, fn: FunctionType) -> FunctionType:
        code, state = fn.__code__, capture_state()
        if not _is_closed(code):
            raise _NotPlain
        namespace: dict[str, Any] = {"__builtins__": builtins}
        cells = tuple(CellType() for _ in code.co_freevars)
        twin = self.made[id(fn)] = FunctionType(code, namespace, closure=cells)
        steps = [step for part in all_codes(code) for step in dis.get_instructions(part)]
        names = {name for part in all_codes(code) for name in part.co_names}
        for name in dict.fromkeys(s.argval for s in steps if s.opname == "LOAD_GLOBAL"):
            if name in REFLECTIVE:
                raise _NotPlain
            namespace[name] = self.of(read_global(fn.__globals__, name), names)
        for name, old, new in zip(code.co_freevars, fn.__closure__ or (), cells):
            held = old.cell_contents if state.birth(old) else read_cell(old, name)
            new.cell_contents = self.of(held, names)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            held = getattr(fn, name) if state.birth(fn) else reference(fn).attribute(name).force()
            setattr(twin, name, held if held is code else self.of(held))
        return twin
