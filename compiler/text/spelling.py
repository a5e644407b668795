"""How numbers, arrays, types and attributes are written, and what the text must import for them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import printed
from ..ir.cached import cached
from ..ir.names import RESERVED, Namer
from ..ir.nodes import Data
from ..ir.polynomials import Poly, Size
from ..ir.pytrees.records import Same
from ..ir.structured import make_tuple
from ..ir.types import DTYPE_NAMES, StaticType, Tensor, TupleType, Type

MAX_INLINE = 16  # elements of an array that is written out in the text
_ONLY_IN_MODULES = ("barrier", "check", "checkpoint", "effect", "kernel", "updated")


def show_number(x: Any) -> str:
    """The shortest text that reads back as the same number in the same dtype."""
    if not isinstance(x, (float, np.floating)):
        return repr(x.item() if isinstance(x, np.generic) else x)
    if not np.isfinite(x):
        return "np.nan" if np.isnan(x) else "np.inf" if x > 0 else "-np.inf"
    short = float(str(x))
    return repr(short if type(x)(short) == x else float(x))


@functools.lru_cache(maxsize=32)
def _helper_names(functions: tuple[str, ...]) -> tuple[dict[str, str], frozenset[str]]:
    """What each helper is imported as, and all the names that a variable may not have."""
    namer = Namer([*RESERVED, *functions])
    return {name: namer.fresh(name) for name in printed.__all__}, frozenset(namer.taken)


class Operand(str):
    """An operand's text. `tight` is safe beside any operator."""

    tight: str
    is_literal: bool

    def __new__(cls, text: str, is_literal: bool = False, is_loose: bool = False) -> Operand:
        made = super().__new__(cls, text)
        made.tight, made.is_literal = f"({text})" if is_loose else text, is_literal
        return made


class Globals:
    """The names that a module's text takes from outside its functions."""

    def __init__(self, functions: Iterable[str], variables: Iterable[str] = ()) -> None:
        self.helpers, self.reserved = _helper_names(tuple(functions))
        self.imported: set[str] = set()
        self.constants: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._variables = tuple(variables)

    @cached
    def _namer(self) -> Namer:
        return Namer([*self.reserved, *self._variables])

    @property
    def needed(self) -> frozenset[str]:
        """What a variable may not be called, in text that nobody parses."""
        return self.reserved - {self.helpers[name] for name in _ONLY_IN_MODULES}

    def helper(self, name: str) -> str:
        self.imported.add(name)
        return self.helpers[name]

    def constant(self, thing: Any, hint: str) -> str:
        if id(thing) not in self._names:
            self._names[id(thing)] = name = self._namer.fresh(hint)
            self.constants[name] = thing
        return self._names[id(thing)]

    def imports(self) -> list[str]:
        names = [
            name if self.helpers[name] == name else f"{name} as {self.helpers[name]}"
            for name in sorted(self.imported)
        ]
        ours = [f"from compiler.printed import {', '.join(names)}"] if names else []
        return ["import numpy as np", *ours]


class Speller:
    """Called with an attribute, it gives its text. This is the `show` that ops are handed."""

    counts_from_the_end = False  # `x[:-1]`, although `x[:5]` is shorter

    def __init__(self, globals_: Globals, size: Callable[[Size], str]) -> None:
        self.globals, self.size, self.helper = globals_, size, globals_.helper

    def __call__(self, thing: Any) -> str:
        kind = type(thing)
        if kind is Poly:
            return self.size(thing)
        if kind is float:
            return show_number(thing)
        if thing is None or kind in (str, int, bool):
            return repr(thing)
        if kind is tuple:
            return f"({', '.join(map(self, thing))}{',' * (len(thing) == 1)})"
        if kind is list:
            return f"[{', '.join(map(self, thing))}]"
        if isinstance(thing, np.dtype):
            return "np.bool_" if thing.kind == "b" else f"np.{thing}"
        if isinstance(thing, np.generic) and thing.dtype in DTYPE_NAMES:
            return f"{self(thing.dtype)}({show_number(thing)})"
        if kind is Same:
            parts = thing.up, thing.down, *[True] * thing.transposed
            return f"{self.helper('same')}({', '.join(map(self, parts))})"
        if isinstance(thing, Data):
            return self._array(thing)
        name = getattr(thing, "__name__", None)
        return self.globals.constant(
            thing, name if isinstance(name, str) else kind.__name__.upper()
        )

    def _array(self, data: Data) -> str:
        def rows(x: np.ndarray) -> str:
            return f"[{', '.join(map(rows, x))}]" if x.ndim else show_number(x)

        x = data.array
        # The text of a NaN loses its sign, and that of an empty array its shape.
        if not 0 < x.size <= MAX_INLINE or not x.ndim or np.signbit(x[x != x]).any():
            return self.globals.constant(x, (data.name or "array").upper())
        dtype = "" if x.dtype == np.float64 else f", {self(np.dtype(x.dtype.name))}"
        return f"np.array({rows(x)}{dtype})"

    def static(self, value: Any) -> str:
        return f"{self.helper('static')}({self(value)})"

    def type(self, type_: Type, size: Callable[[Size], str]) -> str:
        if isinstance(type_, Tensor):
            if type_.weak:
                return repr(type_)
            sizes = ", ".join(map(size, type_.shape)) or "()"
            return f"{self.helper(DTYPE_NAMES[type_.dtype])}[{sizes}]"
        if isinstance(type_, TupleType):
            fields = [self.type(field, size) for field in type_.fields]
            assert make_tuple.show
            return make_tuple.show(self, (), *fields, container=type_.container)
        return self.static(type_.value) if isinstance(type_, StaticType) else self.helper("Tape")
