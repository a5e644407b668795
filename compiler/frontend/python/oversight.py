"""The user's code, when it is Python or a library that calls it, and not the front end.

    statistics.mean(dataset)        runs `dataset.__iter__`, which the front end never walks

A profile hook sees each such call. It guards all that the function and its arguments can reach,
and holds the calls that the function makes to the list of pure ones.
"""

from __future__ import annotations

import functools
import gc
import pickle
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, NoneType
from typing import Any

import numpy as np

from ..arrays.arrays import Array, Scalar
from ..state.libraries import is_library_module, only_shows
from ..state.purity import draws_numbers, impure, is_listed, require_pure
from ..state.state import capture_state
from . import value_guards

INERT = {int, float, bool, str, bytes, NoneType, slice, range, type, Array, Scalar, np.ndarray}
INERT |= {np.float64, np.float32, np.int64, np.bool_, type(...)}
INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
# What any line may set off: our own stand-ins, an import, or a message.
INCIDENTAL = ("compiler", "importlib", "_frozen_importlib", "logging", "warnings", "pprint")


def is_inert(things: Iterable[Any], depth: int = 3) -> bool:
    """Whether these values can lead to no code of the user's."""
    kinds = set(map(type, things)) - INERT
    if not kinds or not depth or not kinds <= {list, tuple, dict}:
        return not kinds
    inner = (x for x in things if type(x) in kinds)
    return all(is_inert([*x, *x.values()] if type(x) is dict else x, depth - 1) for x in inner)


@contextmanager
def overseen(*things: Any) -> Iterator[None]:
    """For a stretch in which Python works on these values by itself."""
    before: Any = sys.getprofile()
    if isinstance(before, _Hook) or is_inert(things):
        yield
        return
    hook, draws = _Hook(), _global_draws()
    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(before if callable(before) else None)
        if hasattr(before, "enable"):  # cProfile
            before.enable()
    if hook.refusal:  # the code may have caught it
        raise hook.refusal
    # NumPy's generators are written in Cython, whose calls the hook does not see.
    has_drawn = any(pickle.dumps(rng) != state for rng, state in hook.generators.items())
    if has_drawn or draws not in (None, _global_draws()):
        raise impure("numpy.random", "")


def _global_draws() -> Any:
    if "numpy.random" not in sys.modules:
        return None
    _, key, *rest = np.random.get_state()
    return key.tobytes(), rest


class _Hook:
    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}
        self.generators: dict[Any, bytes] = {}  # that the code can reach, with their states
        self.refusal: Exception | None = None

    def __call__(self, frame: FrameType, event: str, callee: Any) -> None:
        try:
            if event == "call":
                self.enter(frame)
            elif event == "c_call" and _is_users(frame) and not only_shows(callee):
                require_pure(callee, (), {})
                self.guard([getattr(callee, "__self__", None)])
        except Exception as error:
            self.refusal = error
            raise

    def enter(self, frame: FrameType) -> None:
        code, module = frame.f_code, frame.f_globals.get("__name__") or ""
        if code.co_name == "<module>" and frame.f_back and not _is_users(frame.f_back):
            return  # a library's own `exec`, by which SciPy writes a distribution's methods
        if _is_users(frame):
            if id(code) not in self.seen and not hasattr(frame.f_globals, "original"):
                self.seen[id(code)] = code
                self.guard(_functions_of(frame))
        elif not frame.f_back or not _is_users(frame.f_back) or module.startswith(INCIDENTAL):
            return
        elif is_library_module(module) and not is_listed(module, code.co_name):
            raise impure(module, code.co_name)
        self.guard([frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]])

    def guard(self, things: Iterable[Any]) -> None:
        for x in things:
            if type(x) not in INERT and id(x) not in self.seen:
                self.seen[id(x)] = x
                found = () if capture_state().is_inside(x) else value_guards.pin(x)
                for generator in filter(draws_numbers, found):
                    self.generators.setdefault(generator, pickle.dumps(generator))


def _is_users(frame: FrameType) -> bool:
    return _is_users_code(frame.f_code, frame.f_globals.get("__name__") or "")


@functools.lru_cache(maxsize=4096)
def _is_users_code(code: CodeType, module: str) -> bool:
    """An installed package counts as a part of the library that calls it."""
    is_installed = code.co_filename.startswith(INSTALLED) or is_library_module(module)
    return not is_installed and code.co_name != "__del__" and not module.startswith("namedtuple_")


def _functions_of(frame: FrameType) -> list[Any]:
    """A frame does not tell its function. A method's is in its class, and any other is sought."""
    code = frame.f_code
    first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    method = getattr(type(first), code.co_name, None)
    if getattr(method, "__code__", None) is code:
        return [method]
    if code.co_name in ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"):
        return []
    return [f for f in gc.get_referrers(code) if isinstance(f, FunctionType)]
