"""The builder collects the bindings that staged code emits, and records where each came from.

    with Builder() as builder, builder.block() as bindings:
        y = np.tanh(Value(x))            # appends `y = tanh(x)` to `bindings`
    body = Block((x,), tuple(bindings), (y.atom,))

One builder is active at a time in each thread, so rules are plain NumPy and never mention it.
"""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..errors import UnsupportedError
from .names import RESERVED, Namer
from .nodes import Binding, Function, Origin, Var

_active: ContextVar[Builder | None] = ContextVar("builder", default=None)


class Builder:
    def __init__(self, functions: Mapping[str, Function] | None = None) -> None:
        # A function that is still being built stands here with no bindings, and with a variable
        # of the right type as its result, so that it can be called.
        self.functions: dict[str, Function] = dict(functions or {})
        self.bindings: list[Binding] = []  # of the innermost open block
        self.definitions: dict[Var, Binding] = {}
        self.values: dict[Var, Any] = {}  # see `Value.shared`
        self.origin = Origin()
        self.in_kernel = self.in_users_kernel = False
        self.function = ""  # the one that a pass is at
        self.cache: dict[Hashable, Any] = {}  # for whatever is made once per module

    def __enter__(self) -> Builder:
        self._token = _active.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active.reset(self._token)

    def append(self, binding: Binding) -> None:
        self.bindings.append(binding)
        for var in binding.results:
            self.definitions[var] = binding

    @contextmanager
    def block(self) -> Iterator[list[Binding]]:
        """Collects what is emitted inside in a list of its own."""
        outer, self.bindings = self.bindings, []
        try:
            yield self.bindings
        finally:
            self.bindings = outer

    @contextmanager
    def at(self, origin: Origin) -> Iterator[None]:
        outer, self.origin = self.origin, origin
        try:
            yield
        finally:
            self.origin = outer

    def function_name(self, hint: str) -> str:
        return Namer([*RESERVED, *self.functions]).fresh(hint)


active_builder = _active.get  # or None. It is quicker to call than `is_staging`


def is_staging() -> bool:
    return _active.get() is not None


def current() -> Builder:
    builder = _active.get()
    if builder is None:
        raise UnsupportedError(
            "a value from inside a compiled function was used after its compilation",
            "Such a value has a type but no numbers. Return it from the function to get them.",
        )
    return builder


@contextmanager
def not_staging() -> Iterator[None]:
    """Runs plain NumPy, and compiled functions as such, in the middle of a capture."""
    token = _active.set(None)
    try:
        yield
    finally:
        _active.reset(token)


_pausing: set[int] = set()  # the threads that have turned the collector off


@contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes many objects that all stay alive, and searching them for cycles is futile.

    A collection may also run finalizers, in which Python drops a KeyboardInterrupt.
    """
    if not gc.isenabled():
        yield
        return
    try:
        _pausing.add(threading.get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing.discard(threading.get_ident())


def _resume_collector() -> None:
    """In a forked child, the thread that would have turned it on again does not exist."""
    if _pausing:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_collector)


class Hooks:
    """What the front end lends to the layers beneath it."""

    # Runs a user's function (a rule, a kernel's body, the argument of `grad`) in the active
    # builder. Trees of staged values go in and come out.
    invoke: Callable[..., Any] = staticmethod(lambda fn, /, *args, **kwargs: fn(*args, **kwargs))
    # Calls `fn(*args)` under `invoke`, for a result whose type must be the same on every path.
    with_own_type: Callable[..., Any] = staticmethod(lambda fn, /, *a, **k: fn(*a, **k))
    # Says that the capture under way holds only as long as `mapping[key]` stays the same object.
    depend: Callable[[Mapping, Any], None] = staticmethod(lambda mapping, key: None)
