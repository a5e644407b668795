"""Running a user's code as plain Python, and then taking back whatever it changed.

    with undone(net.loss, x):
        net.loss(x)                 sets `self.x`, appends to `self.losses`, draws a mask
    net                             is as it was, and so is the generator

A copy of the arguments would not do: a method reaches globals and its class without them.
"""

from __future__ import annotations

import contextlib
import functools
import random
from collections import deque
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..frontend.state.holders import ATOMS
from ..frontend.state.libraries import is_library
from ..frontend.state.slots import CELL, UNBOUND, Slot
from ..frontend.state.source import all_codes
from ..ir.effects.statements import refill
from ..ir.pytrees.trees import base_of
from ..ops.externals.draws import set_state, shared_generator, state_of


@contextlib.contextmanager
def undone(*roots: Any) -> Iterator[None]:
    snapshot = Snapshot(list(roots))
    try:
        yield
    finally:
        snapshot.restore()


class Snapshot:
    """The contents of everything changeable that the roots lead to."""

    def __init__(self, roots: list[Any]) -> None:
        self.steps: list[Callable[[], Any]] = []  # each puts one thing back
        self.draws: list[Callable[[], Any]] = []  # and each of these, one generator
        self.names: set[str] = set()  # that the code mentions: the globals that it may reach
        self.modules: dict[int, tuple[dict, set[str]]] = {}  # each with the names seen to so far
        self.pending = [*roots, *map(shared_generator, ("np.random", "random"))]
        self.seen: dict[int, Any] = {}
        while self.pending:
            while self.pending:
                x = self.pending.pop()
                if type(x) not in ATOMS and id(x) not in self.seen:
                    self.seen[id(x)] = x
                    self.visit(x)
            for namespace, done in self.modules.values():
                self.keep_slots([Slot(namespace, name, 0, None) for name in self.names - done])
                done.update(self.names)

    def restore(self) -> None:
        for step in (*self.steps, *self.draws):
            step()

    def visit(self, x: Any) -> None:
        if isinstance(x, np.ndarray):
            self.keep_array(x)
        elif type(x) is random.Random or isinstance(
            x, (np.random.RandomState, np.random.Generator)
        ):
            self.draws.append(functools.partial(set_state, x, state_of(x)))
        elif isinstance(x, (dict, list, deque, set)):
            self.keep_items(x)
        elif isinstance(x, (tuple, frozenset)):
            self.pending += x
        elif isinstance(x, MethodType):
            self.pending += x.__func__, x.__self__
        elif isinstance(x, functools.partial):
            self.pending += x.func, x.args, x.keywords
        elif isinstance(x, (staticmethod, classmethod, property)):
            self.pending += [getattr(x, name, None) for name in ("__func__", "fget", "fset")]
        elif isinstance(x, CellType):
            self.keep_slots([Slot(x, CELL, 0, None)])
        if isinstance(x, (type, ModuleType, FunctionType)):
            if not is_library(x):
                self.keep_code(x)
        elif hasattr(type(x), "__inline__"):  # `jit` and the like: their caches may stay
            self.pending.append(getattr(x, "__wrapped__", None))
        elif not is_library(type(x)) or type(x).__name__ == "SimpleNamespace":
            members = [m for kind in type(x).__mro__[:-1] for m in vars(kind).values()]
            slots = [m for m in members if type(m) is MemberDescriptorType]
            self.keep_slots([Slot(x, m, 0, None) for m in slots if not is_library(m.__objclass__)])
            self.pending += type(x), getattr(x, "__dict__", None)

    def keep_code(self, x: Any) -> None:
        if isinstance(x, type):
            self.steps.append(functools.partial(_reset_class, x, dict(vars(x))))
            self.pending += [*x.__bases__, *(v for k, v in vars(x).items() if k != "__dict__")]
            return
        namespace = vars(x) if isinstance(x, ModuleType) else x.__globals__
        self.modules.setdefault(id(namespace), (namespace, set()))
        if isinstance(x, FunctionType):
            self.names.update(name for code in all_codes(x.__code__) for name in code.co_names)
            self.pending += x.__closure__, x.__defaults__, x.__kwdefaults__, vars(x)

    def keep_array(self, x: np.ndarray) -> None:
        if x.dtype == object:
            self.pending += x.flat
        if x.flags.writeable and not isinstance(x, np.memmap):
            self.steps.append(functools.partial(_reset_array, x, np.array(x)))

    def keep_items(self, x: Any) -> None:
        base: Any = set if isinstance(x, set) else base_of(type(x))
        items: Any = dict(base.items(x)) if isinstance(x, dict) else list(base.__iter__(x))
        self.steps.append(functools.partial(refill, x, items))
        self.pending += items.values() if isinstance(x, dict) else items

    def keep_slots(self, slots: list[Slot]) -> None:
        for slot in slots:
            self.steps.append(functools.partial(_reset_slot, slot, before := slot.read()))
            self.pending += [] if before is UNBOUND else [before]


def _reset_array(x: np.ndarray, before: np.ndarray) -> None:
    if x.shape != before.shape and x.size == before.size:
        x.shape = before.shape
    if x.flags.writeable and x.shape == before.shape:
        np.copyto(x, before)


def _reset_slot(slot: Slot, before: Any) -> None:
    if slot.read() is not before:
        slot.write(before)


def _reset_class(kind: type, before: dict[str, Any]) -> None:
    for name in vars(kind).keys() - before.keys():
        delattr(kind, name)
    for name, x in before.items():
        if vars(kind).get(name, UNBOUND) is not x:
            setattr(kind, name, x)
