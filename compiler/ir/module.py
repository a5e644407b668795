"""A module: functions by name, one of them the entry, and how Python calls that one."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from .cached import cached
from .equality import function_key
from .nodes import Function, type_of
from .pytrees.strides import Strided
from .pytrees.trees import Leaf
from .types import Type

# Filled by the packages that can print and draw, which this one may not import.
DISPLAYS: dict[str, Callable[[Any], Any]] = {}


def rich_display(kind: str, thing: Any) -> Any:
    """The explorer's HTML for a thing. Only Jupyter asks, so the compiler still stands alone."""
    importlib.import_module("explorer.displays")
    return DISPLAYS[kind](thing)


class Effect(NamedTuple):
    statement: str
    types: tuple[Type, ...]  # of its values
    is_applied: bool = True


@dataclass(frozen=True)
class Interface:
    """The arguments and the result as Python sees them: trees, with static values in them.

    From `Legalize` on, the entry takes and returns only the tensors of these trees, in order. The
    values of the effects then follow those of the result.
    """

    names: tuple[str, ...]
    types: tuple[Type, ...]
    result: Type
    defaults: Mapping[str, Any] = field(default_factory=dict)
    effects: tuple[Effect, ...] = ()  # from `Legalize` on; until then they are bindings
    # By their places among those tensors: the arguments whose memory the entry takes in their
    # place, and the results whose transposes it returns.
    strided: Mapping[int, Strided] = field(default_factory=dict)
    transposed: frozenset[int] = frozenset()


def interface_of(
    entry: Function, names: tuple[str, ...] | None = None, defaults: Mapping[str, Any] | None = None
) -> Interface:
    """The interface of a function that has not been legalized."""
    names = tuple(str(param.name) for param in entry.params) if names is None else names
    types = tuple(param.type for param in entry.params)
    return Interface(names, types, type_of(entry.body.results[0]), defaults or {})


@dataclass(frozen=True, eq=False, repr=False)
class Module(Leaf):
    """An immutable program. `==` is structural: it ignores variables' names and provenance."""

    functions: Mapping[str, Function]
    entry: str
    interface: Interface
    level: str = "graph"  # "kernels" after Legalize, "loops" after Schedule, then "buffers"

    def __post_init__(self) -> None:
        object.__setattr__(self, "functions", MappingProxyType(dict(self.functions)))

    @property
    def main(self) -> Function:
        return self.functions[self.entry]

    @property
    def symbols(self) -> frozenset[str]:
        """The names of the entry's symbolic sizes."""
        return frozenset(symbol.name for symbol in self.main.symbols)

    @property
    def constants(self) -> dict[str, Any]:
        """The large arrays and the classes that the text refers to by name."""
        return dict(self.listing.constants)

    @cached
    def listing(self) -> Any:
        """The text, with the place of each binding and variable in it."""
        return DISPLAYS["listing"](self)

    def replace(self, **changes: Any) -> Module:
        return dataclasses.replace(self, **changes)

    @cached
    def _key(self) -> tuple:
        functions = frozenset((name, function_key(f)) for name, f in self.functions.items())
        return (self.entry, self.level, functions)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Module) and self._key == other._key)

    def __hash__(self) -> int:
        return hash((self.entry, self.level, frozenset(self.functions)))

    def __copy__(self) -> Module:
        return self

    def __deepcopy__(self, memo: dict) -> Module:
        return self

    def __str__(self) -> str:
        return self.listing.text

    __repr__ = __str__

    def _repr_html_(self) -> str | None:
        return rich_display("module", self)
