"""An object as a tree, which is how a module takes one.

    net.layer = Dense()                Record(Net, layer=Record(Dense, w=array),
    net.params = [net.layer.w]    →           params=[Same(2, (0, 0))])

An array or an object that is met again is a `Same`: so many levels up, and then down by these
positions. That makes it one parameter, and cuts every cycle. So is the transpose of a matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any

import numpy as np

from compiler.errors import ArgumentError

from ..types import StaticType, TupleType, Type, leaf_types
from .trees import Leaf, Record, blank, split

AGAIN = "Capture again, or use `jit`."


@dataclass(frozen=True)
class Same(Leaf):
    up: int
    down: tuple[int, ...]
    transposed: bool = False

    def __repr__(self) -> str:
        return "..."

    def place(self, own: tuple[int, ...]) -> tuple[int, ...]:
        """The positions that lead from the root to its target, given those that lead to it."""
        return (*own[: len(own) - self.up], *self.down)

    def of(self, target: Any) -> Any:
        """What stands in its place. The gradients of a batch have more axes in front."""
        if not self.transposed or target is None:
            return target
        return target.T if target.ndim == 2 else target.mT

    def holds(self, x: Any, target: Any) -> bool:
        if not self.transposed:
            return x is target
        return is_matrix(x) and is_matrix(target) and memory_key(x.T) == memory_key(target)


def is_matrix(x: Any) -> bool:
    return type(x) is np.ndarray and x.ndim == 2 and x.size > 1 and x.dtype.kind == "f"


def memory_key(x: np.ndarray) -> tuple[Any, ...]:
    """Equal for arrays that have every element in the same place."""
    return x.ctypes.data, x.shape, x.strides, x.dtype


def link(place: tuple[int, ...], target: tuple[int, ...], transposed: bool = False) -> Same:
    common = next((k for k, (a, b) in enumerate(zip(place, target)) if a != b), len(target))
    return Same(len(place) - common, target[common:], transposed)


@dataclass(frozen=True, eq=False)
class Kept(Leaf):
    """What an object holds that a module does not take apart or vary, such as a long log."""

    thing: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kept):
            return False
        return self.thing is other.thing or (
            type(self.thing) is float and self.thing == other.thing
        )

    def __hash__(self) -> int:
        return hash(type(self.thing))

    def __repr__(self) -> str:
        return repr(self.thing) if type(self.thing) is float else f"<{type(self.thing).__name__}>"


def attributes_of(x: Any) -> dict[str, Any]:
    """What is stored in its `__dict__` and its `__slots__`. None of its class's code runs."""
    found = dict(object.__getattribute__(x, "__dict__")) if type(x).__dictoffset__ else {}
    for kind in reversed(type(x).__mro__):
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            try:
                if type(member) is MemberDescriptorType:
                    found[name] = member.__get__(x)
            except AttributeError:  # it has no value
                continue
    return {name: item for name, item in found.items() if not name.startswith("__")}


def has_objects(type_: Type) -> bool:
    """Whether a tree of this type stands for something else than itself."""
    if isinstance(type_, TupleType):
        return type_.container.kind is Record or any(map(has_objects, type_.fields))
    return isinstance(type_, StaticType) and isinstance(type_.value, (Same, Kept))


def has_links(type_: Type) -> bool:
    return any(isinstance(getattr(leaf, "value", None), Same) for leaf in leaf_types(type_))


def links_in(tree: Any, name: str) -> dict[str, str]:
    """By the path of each link, the path of what it stands for."""
    paths, links = {}, {}

    def visit(x: Any, place: tuple[int, ...], path: str) -> None:
        paths[place] = path
        if isinstance(x, Same):
            links[path] = paths[x.place(place)] + ".T" * x.transposed
        elif parts := split(x):
            for k, item in enumerate(parts[1]):
                visit(item, (*place, k), path + parts[0].show_key(k))

    visit(tree, (), name)
    return links


def is_tree_like(x: Any, type_: Type) -> bool:
    """Whether `x` has its records and links already."""
    if isinstance(type_, TupleType):
        parts = split(x)
        return parts is not None and all(map(is_tree_like, parts[1], type_.fields))
    return not has_objects(type_) or isinstance(x, (Same, Kept))


def as_tree_like(x: Any, type_: Type, name: str = "") -> Any:
    """An argument, with a record wherever this type has one. What does not fit is left as it is."""
    if not has_objects(type_):
        return x
    found: dict[tuple[int, ...], Any] = {}

    def convert(x: Any, type_: Type, place: tuple[int, ...], path: str) -> Any:
        found[place] = x
        if isinstance(type_, StaticType) and not isinstance(x, (Same, Kept)):
            link = type_.value
            if isinstance(link, Same) and not link.holds(x, found.get(link.place(place))):
                problem = f"`{path}` was shared with another place when the module was made"
                raise ArgumentError(f"{problem}, and is not now", AGAIN)
            return link if isinstance(link, Same) else Kept(x) if isinstance(link, Kept) else x
        if not isinstance(type_, TupleType):
            return x
        container = type_.container
        if container.kind is Record and type(x) is container.factory:
            stored = attributes_of(x)
            for key in sorted(stored.keys() ^ set(container.keys or ())):
                change = "gained" if key in stored else "lost"
                raise ArgumentError(f"`{path}` has {change} `{key}` since the capture", AGAIN)
            items = [stored[key] for key in container.keys or ()]
        elif (parts := split(x)) and parts[0] == container and len(parts[1]) == len(type_.fields):
            items = parts[1]
        else:
            return x
        return container.build(
            convert(item, field, (*place, k), path + container.show_key(k))
            for k, (item, field) in enumerate(zip(items, type_.fields))
        )

    return convert(x, type_, (), name)


def as_object(tree: Any, made_one: Callable[[Any, Any], None] = lambda part, made: None) -> Any:
    """The reverse, with new objects. `made_one` sees each part of the tree with what it became."""
    found: dict[tuple[int, ...], Any] = {}

    def convert(x: Any, place: tuple[int, ...]) -> Any:
        if isinstance(x, (Same, Kept)):
            return x.thing if isinstance(x, Kept) else x.of(found.get(x.place(place)))
        container, items = split(x) or (None, [])
        parts = (convert(item, (*place, k)) for k, item in enumerate(items))
        if container is None or container.is_table:
            made = x
        elif issubclass(container.kind, tuple):
            made = container.build(parts)
        else:  # it is there before its items, which may lead back to it
            is_record = container.kind is Record
            made = found[place] = blank(container.factory) if is_record else container.build([])
            container.fill(made, parts)
        found[place] = made
        made_one(x, made)
        return made

    return convert(tree, ())
