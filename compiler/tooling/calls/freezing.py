"""A copy of a function that later cells cannot change: of its globals, its closure and its helpers.

    scale = 2;  f = lambda x: scale * x;  g = frozen(f);  scale = 100;  g(3)  →  6

An explorer captures its function again when an axis becomes symbolic or the text is edited, and
must then meet the same program. Classes and modules are shared, not copied.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import re
from collections import deque
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from compiler.frontend.entry.functions import Marked
from compiler.frontend.state.holders import is_holder
from compiler.frontend.state.libraries import is_library
from compiler.frontend.state.ties import tie_of
from compiler.ir.pytrees.records import attributes_of
from compiler.ir.pytrees.trees import blank
from compiler.jit import Jitted

T = TypeVar("T")

# What a module's globals say about the module itself.
ABOUT = ("__name__", "__file__", "__package__", "__spec__", "__loader__", "__builtins__")
SMALL_BASE = 1 << 22  # elements that are copied beside those of a view


def frozen(thing: T) -> T:
    try:
        return Copier()(thing)
    except RecursionError:  # A second capture shows if what stays shared changes the program.
        return thing


class Copier:
    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}
        self.originals: list[Any] = []  # kept alive, so that no id is used twice
        self.namespaces: list[dict[str, Any]] = []  # the globals of the copied functions

    def __call__(self, x: Any) -> Any:
        if id(x) not in self.copies:
            self.note(x, self.copy(x))
        return self.copies[id(x)]

    def note(self, x: Any, made: Any) -> Any:
        self.originals.append(x)
        return self.copies.setdefault(id(x), made)

    def copy(self, x: Any) -> Any:
        if isinstance(x, (type, ModuleType, enum.Enum)):
            return x
        if isinstance(x, FunctionType):
            return x if is_library(x) else self.function(x)
        if isinstance(x, (Marked, Jitted)):
            make, *args = x.recipe
            return make(*map(self, args))
        if isinstance(x, MethodType):
            return MethodType(self(x.__func__), self(x.__self__))
        if isinstance(x, functools.partial):
            return functools.partial(self(x.func), *self(x.args), **self(x.keywords))
        if isinstance(x, tuple):
            return getattr(x, "_make", tuple)(map(self, x))
        if isinstance(x, (list, dict)):
            made = self.note(x, copy.copy(x))
            for key in list(x) if isinstance(x, dict) else range(len(x)):
                made[key] = self(x[key])
            return made
        if (tie := tie_of(x)) and x.base.size <= x.size + SMALL_BASE:
            return tie(self(x.base))  # so that `w` and `w.T` stay one parameter
        if hasattr(type(x), "__array__") or isinstance(x, set):
            return copy.copy(x)
        if isinstance(x, deque):
            return type(x)(map(self, x), x.maxlen) if type(x) is deque else x
        if is_holder(x) and not hasattr(type(x), "__del__"):
            made = self.note(x, blank(type(x)))
            for name, item in attributes_of(x).items():
                object.__setattr__(made, name, self(item))
            return made
        return x

    def function(self, fn: FunctionType) -> FunctionType:
        old = fn.__globals__
        if id(old) not in self.copies:
            self.namespaces.append(self.note(old, {k: old[k] for k in ABOUT if k in old}))
        names = self(old)
        fresh = [cell for cell in fn.__closure__ or () if id(cell) not in self.copies]
        cells = tuple(self.note(cell, CellType()) for cell in fn.__closure__ or ())
        made = self.note(fn, FunctionType(fn.__code__, names, fn.__name__, None, cells))
        for cell in fresh:
            with contextlib.suppress(ValueError):  # It is not yet filled.
                self(cell).cell_contents = self(cell.cell_contents)
        annotated = re.findall(r"\w+", str(fn.__annotations__))  # They may be kept as text.
        names.update({k: self(old[k]) for k in (*_names_in(fn.__code__), *annotated) if k in old})
        made.__defaults__, made.__kwdefaults__ = self(fn.__defaults__), self(fn.__kwdefaults__)
        made.__annotations__, made.__qualname__ = fn.__annotations__, fn.__qualname__
        made.__doc__ = fn.__doc__
        vars(made).update(self(vars(fn)))
        return made


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
