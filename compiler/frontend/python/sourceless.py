"""Functions whose source is gone, as after `exec`. Python runs them itself, on staged arrays.

Their tests cannot depend on data. They get globals of their own, which guard each name that is
read and hand calls back to the front end, so a changed helper or constant is still seen.
"""

from __future__ import annotations

import builtins
import contextlib
import dis
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CellType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir.pytrees.records import attributes_of

from ..arrays.arrays import Staged
from ..control.shadows import read_cell
from ..state.holders import is_object, parts_of, reachable
from ..state.slots import UNBOUND, force
from ..state.source import all_codes
from ..state.state import capture_state
from . import attributes, calls, library_calls, subscripts
from .frames import read_global
from .oversight import overseen
from .value_guards import pin

Watch = Callable[[Any], None]
NO_SOURCE = "Define it in a file or a notebook cell, or import it again."
STAGED_BUILTINS = (len, min, max, sum, abs, round, print, isinstance, any, all, next)


def call(
    fn: FunctionType, defaults: Any, keywords: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    state, code = capture_state(), fn.__code__
    outer = {n: c for n, c in zip(code.co_freevars, fn.__closure__ or ()) if not state.birth(c)}
    for name in _assigned(code) & {None, *outer}:
        problem = f"`{fn.__name__}` assigns to {f'`{name}`' if name else 'a global'}"
        raise UnsupportedError(f"{problem}, and its source cannot be found", NO_SOURCE)
    with library_calls.watching() as watch_changes, _objects_kept(fn) as keep:

        def watch(x: Any) -> None:
            watch_changes(x)
            keep(x)

        cells = tuple(
            CellType(_watched(force(read_cell(cell, name)), watch)) if name in outer else cell
            for name, cell in zip(code.co_freevars, fn.__closure__ or ())
        )
        twin = FunctionType(code, _Globals(fn.__globals__, watch), fn.__name__, defaults, cells)
        twin.__kwdefaults__ = keywords
        args, kwargs = list(map(force, args)), {name: force(x) for name, x in kwargs.items()}
        _watch_contents((args, kwargs), watch)
        try:
            with overseen(twin):
                return calls.adopt(twin(*args, **kwargs))
        except UnsupportedError as error:
            if "only at run time" in error.problem and "source" not in error.advice:
                error.advice = (
                    f"The source of `{fn.__name__}` cannot be found, or has changed since it was "
                    "imported, and only source can be compiled with tests and loops on data. "
                    + NO_SOURCE
                )
            raise


@contextlib.contextmanager
def _objects_kept(fn: FunctionType) -> Iterator[Watch]:
    """Python works on the user's real objects. What it assigns there is taken back, and refused."""
    kept: dict[int, tuple[Any, dict[str, Any]]] = {}

    def keep(x: Any) -> None:
        if is_object(x) and not capture_state().is_inside(x):
            kept.setdefault(id(x), (x, attributes_of(x)))

    try:
        yield keep
    finally:
        changed = [name for x, before in kept.values() for name in _restore(x, before)]
    if changed:
        problem = f"`{fn.__name__}` assigns to `.{changed[0]}`, and its source cannot be found"
        raise UnsupportedError(problem, NO_SOURCE)


def _restore(x: Any, before: dict[str, Any]) -> list[str]:
    now = attributes_of(x)
    changed = [k for k in before | now if before.get(k, UNBOUND) is not now.get(k, UNBOUND)]
    for name in changed:
        if name in before:
            object.__setattr__(x, name, before[name])
        else:
            object.__delattr__(x, name)
    return changed


class _Globals(dict):
    def __init__(self, original: dict[str, Any], watch: Watch) -> None:
        self.original, self.watch = getattr(original, "original", original), watch
        super().__init__(__name__=self.original.get("__name__"), __builtins__=builtins)

    def __missing__(self, name: str) -> Any:
        found = force(read_global(self.original, name))
        if found is getattr(builtins, name, None) and found not in STAGED_BUILTINS:
            return found
        self[name] = _watched(found, self.watch)
        return self[name]


class _Watched:
    """Stands for a module or a function, and passes each use of it through the front end."""

    def __init__(self, thing: Any, watch: Watch) -> None:
        self.__wrapped__, self._watch = thing, watch

    def __getattr__(self, name: str) -> Any:
        return _watched(force(attributes.get_attribute(self.__wrapped__, name)), self._watch)

    def __getitem__(self, key: Any) -> Any:
        return force(subscripts.get_item(self.__wrapped__, key))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = tuple(x.__wrapped__ if isinstance(x, _Watched) else x for x in args)
        for x in args:  # A generator that runs on our globals was made by this call.
            if type(x) is GeneratorType and x.gi_frame and type(x.gi_frame.f_globals) is _Globals:
                capture_state().register(x)
        return force(calls.call(self.__wrapped__, args, kwargs))

    __inline__ = __call__


def _watched(thing: Any, watch: Watch) -> Any:
    if isinstance(thing, ModuleType) or (callable(thing) and not isinstance(thing, type)):
        return _Watched(thing, watch)
    _watch_contents(thing, watch)
    return thing


def _watch_contents(thing: Any, watch: Watch) -> None:
    """Guards the functions and objects in a container, which Python will use unwatched."""
    state = capture_state()

    def parts(x: Any) -> list[Any]:
        return parts_of(x) if state.is_inside(x) or not is_object(x) else []

    for x in reachable(thing, parts):
        is_open = isinstance(x, (list, tuple, dict, Staged)) or state.is_inside(x)
        for part in [x] if is_open else pin(x):
            watch(part)


@functools.lru_cache(maxsize=256)
def _assigned(code: CodeType) -> set[str | None]:
    """The closure variables that some code assigns, and None if it assigns a global."""
    steps = [step for part in all_codes(code) for step in dis.get_instructions(part)]
    cells = {step.argval for step in steps if step.opname == "STORE_DEREF"}
    return cells | {None for step in steps if step.opname == "STORE_GLOBAL"}
