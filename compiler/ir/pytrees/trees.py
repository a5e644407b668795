"""Trees of values: tuples, lists, dicts, named tuples and dataclasses, nested to any depth.

split({"w": a, "b": c})   →   Container(dict, ("w", "b")), [a, c]
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType
from typing import Any

from .tables import Table, as_table, assemble


class Record(dict):
    """The attributes of an object of the class `kind`. See `records`."""

    def __init__(self, kind: type, attributes: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__(attributes)
        self.kind = kind

    def __reduce__(self) -> Any:
        return Record, (self.kind, tuple(self.items()))

    def __repr__(self) -> str:
        return f"{self.kind.__name__}({', '.join(f'{key}={x!r}' for key, x in self.items())})"


@dataclasses.dataclass(frozen=True, slots=True)
class Container:
    """One level of a tree without its items. Tuples and lists have no keys."""

    kind: type
    keys: tuple[Any, ...] | None = None
    factory: Any = None  # of a `defaultdict`; the labels of a `Table`; the class of a `Record`

    @property
    def has_attributes(self) -> bool:
        """Whether items are read as `x.key`: a named tuple, a dataclass or a record."""
        return self.keys is not None and (self.kind is Record or not issubclass(self.kind, dict))

    @property
    def python_class(self) -> type:
        return self.factory if self.kind is Record else self.kind

    @property
    def is_table(self) -> bool:
        return self.kind is Table

    def build(self, items: Iterable[Any]) -> Any:
        if self.keys is None:
            return self.kind(items)
        if self.kind is dict:
            return dict(zip(self.keys, items))
        if self.kind is Table:
            return assemble(Table(self.factory, **dict(zip(self.keys, items))))
        if self.kind is Record:
            return Record(self.factory, zip(self.keys, items))
        if issubclass(self.kind, tuple):
            return tuple.__new__(self.kind, items)
        made = blank(self.kind)  # not through __init__, which has had its effect on these items
        if self.factory is not None:
            made.default_factory = self.factory
        self.fill(made, items)
        return made

    def fill(self, made: Any, items: Iterable[Any]) -> None:
        """Puts the items into an empty one, past any method of the user's."""
        if self.keys is None:
            return made.extend(items)
        put = object.__setattr__ if self.has_attributes else base_of(self.kind).__setitem__
        for key, item in zip(self.keys, items):
            put(made, key, item)

    def show_key(self, position: int) -> str:
        """How Python reads one item: `[0]`, `['w']` or `.w`."""
        if self.keys is None:
            return f"[{position}]"
        key = self.keys[position]
        return f".{key}" if self.has_attributes else f"[{key!r}]"


TUPLE, LIST = Container(tuple), Container(list)
TABLES = {"Series", "DataFrame", "Table", "Labelled"}  # a quick first test, by the class's name


class Leaf:
    """Base of our own dataclasses, such as types, which are leaves and not containers."""

    __slots__ = ()


def split(tree: Any) -> tuple[Container, list[Any]] | None:
    """The top level of a tree and its items, or None for a leaf."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return (TUPLE if kind is tuple else LIST), list(tree)
    if kind.__name__ in TABLES and (table := as_table(tree)) is not None:
        return Container(Table, tuple(table), table.labels), list(table.values())
    if kind is Record:
        return Container(Record, tuple(tree), tree.kind), list(tree.values())
    if kind is dict or (issubclass(kind, dict) and _is_only_items(tree)):
        factory = tree.default_factory if issubclass(kind, defaultdict) else None
        return Container(kind, tuple(tree), factory), list(tree.values())
    if isinstance(tree, tuple) and hasattr(kind, "_fields"):
        return Container(kind, kind._fields), list(tree)
    if hasattr(kind, "__dataclass_fields__") and not isinstance(tree, Leaf):
        fields = [field.name for field in dataclasses.fields(tree) if hasattr(tree, field.name)]
        keys = tuple(dict.fromkeys([*fields, *getattr(tree, "__dict__", ())]))
        return Container(kind, keys), [getattr(tree, key) for key in keys]
    return None


def split_derivative(tree: Any, like: Container) -> tuple[Container, list[Any]] | None:
    """As `split`, for the derivative of such a container. A table's may be its bare array."""
    if like.kind is Table and split(tree) is None:
        return like, [tree, None][: len(like.keys or ())]
    if like.kind is Record and type(tree) is like.factory:
        return like, [getattr(tree, key, None) for key in like.keys or ()]
    return split(tree)


def base_of(kind: type) -> Any:
    """The built-in container that a class is or extends, whose methods reach the stored items."""
    return next(base for base in (OrderedDict, dict, list, tuple, deque) if issubclass(kind, base))


def blank(kind: type) -> Any:
    """An instance on which none of the user's code has run."""
    base: Any = next(k for k in kind.__mro__ if type(vars(k).get("__new__")) is BuiltinFunctionType)
    return base.__new__(kind)


def _is_only_items(tree: dict) -> bool:
    """Whether a subclass of `dict` keeps nothing else, and gives its items as they are stored."""
    kind, base = type(tree), base_of(type(tree))
    readers = ("__getitem__", "__iter__", "keys", "values")
    is_plain = all(getattr(kind, name) is getattr(base, name) for name in readers)
    return is_plain and not (kind.__dictoffset__ and vars(tree))


def tree_leaves(tree: Any) -> Iterator[Any]:
    parts = split(tree)
    if parts is None:
        yield tree
    else:
        for item in parts[1]:
            yield from tree_leaves(item)


def tree_paths(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each leaf with the Python that reads it, such as `params['w']`."""
    parts = split(tree)
    if parts is None:
        yield path, tree
    else:
        for position, item in enumerate(parts[1]):
            yield from tree_paths(item, path + parts[0].show_key(position))


def tree_map(fn: Callable[[Any], Any], tree: Any) -> Any:
    parts = split(tree)
    return fn(tree) if parts is None else parts[0].build([tree_map(fn, x) for x in parts[1]])


def tree_refill(tree: Any, leaves: Iterable[Any]) -> Any:
    """A tree like `tree` that holds `leaves`, in order."""
    remaining = iter(leaves)
    return tree_map(lambda _: next(remaining), tree)
