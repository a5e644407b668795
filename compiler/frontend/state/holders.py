"""The things that hold others and can be changed: lists, dicts, sets and the user's objects.

entries_of(layer)  →  {Attribute("w"): w}          entries_of([a, b])  →  {0: a, 1: b}
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from compiler.ir.pytrees.arguments import reads_as_array
from compiler.ir.pytrees.records import attributes_of
from compiler.ir.pytrees.tables import is_pandas
from compiler.ir.pytrees.trees import Leaf, base_of, split

from .libraries import is_library
from .slots import CELL, Slot

RECORDS = (SimpleNamespace, argparse.Namespace)
CONTAINERS = (list, dict, set, deque)
CHANGES = frozenset(  # the methods by which containers change
    """append appendleft extend extendleft insert pop popleft popitem remove clear sort reverse
    rotate update setdefault add discard move_to_end subtract difference_update intersection_update
    symmetric_difference_update __setitem__ __delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__
    __ixor__""".split()  # noqa: SIM905
)
ATOMS = frozenset({int, float, bool, str, bytes, type(None), np.float64, np.float32, np.int64})


@dataclasses.dataclass(frozen=True)
class Attribute:
    """A key that is no item's."""

    name: str


@functools.lru_cache(maxsize=512)
def _is_plain_class(kind: type) -> bool:
    if not isinstance(kind.__module__, str):  # one of Cython's own
        return False
    if kind in RECORDS or is_library(kind):
        return kind in RECORDS
    if issubclass(kind, Enum) or hasattr(kind, "__inline__"):
        return False
    bases = filter(is_library, kind.__mro__)  # such as `object` and `ABC`
    return all(base in (object, *RECORDS) or "__new__" not in vars(base) for base in bases)


def is_object(x: Any) -> bool:
    """Whether `x` is an instance that keeps its state in attributes, and is no tree or array."""
    kind: Any = type(x)
    if kind in ATOMS or not _is_plain_class(kind):
        return False
    return not (dataclasses.is_dataclass(x) or reads_as_array(x) or is_pandas(x))


def _is_dataclass(x: Any) -> bool:
    return hasattr(type(x), "__dataclass_fields__") and not isinstance(x, Leaf)


def is_holder(x: Any) -> bool:
    is_ours = str(type(x).__module__).startswith("compiler.")
    return not is_ours and (isinstance(x, CONTAINERS) or _is_dataclass(x) or is_object(x))


def items_of(x: Any) -> dict[Any, Any]:
    """As they are stored. Those of a set are its keys too."""
    if isinstance(x, (set, frozenset)):
        return {item: item for item in x}
    if isinstance(x, dict):
        return dict(base_of(type(x)).items(x))
    is_sequence = isinstance(x, (list, tuple, deque))
    return dict(enumerate(base_of(type(x)).__iter__(x))) if is_sequence else {}


def entries_of(x: Any) -> dict[Any, Any]:
    return items_of(x) | {Attribute(name): item for name, item in attributes_of(x).items()}


def put(x: Any, key: Any, item: Any) -> None:
    """Sets an entry, or adds the next one, past the user's methods and past the journal."""
    if isinstance(key, Attribute):
        object.__setattr__(x, key.name, item)
    elif isinstance(x, dict) or key < len(x):
        base_of(type(x)).__setitem__(x, key, item)
    else:
        base_of(type(x)).append(x, item)


def parts_of(x: Any) -> list[Any]:
    """What it holds beside numbers and strings. A long log of those is passed over quickly."""
    if type(x) in (list, tuple, deque) and ATOMS.issuperset(map(type, x)):
        return []
    return [part for part in entries_of(x).values() if type(part) not in ATOMS]


def reachable(x: Any, parts: Callable[[Any], list[Any]] = parts_of) -> Iterator[Any]:
    """`x` and all that it leads to, once for each way to it. No holder is entered twice."""
    pending, seen = [x], {}
    while pending:
        yield (x := pending.pop())
        if id(x) not in seen and (isinstance(x, tuple) or is_holder(x)):
            seen[id(x)] = x
            pending += parts(x)


def is_model(x: Any, array: type | tuple[type, ...] = np.ndarray) -> bool:
    """Whether it matters which of its parts are the same: it holds an object, or a dataclass and
    something twice. Anything else is a tree, in which each place counts for itself."""
    seen, has_dataclass, has_twice = set(), False, False
    for part in reachable(x, lambda x: parts_of(x) if split(x) else []):
        if is_object(part) or (is_holder(part) and not split(part) and not is_library(type(part))):
            return True
        has_dataclass |= _is_dataclass(part)
        if isinstance(part, array) or is_holder(part):
            has_twice |= id(part) in seen
            seen.add(id(part))
    return has_dataclass and has_twice


def bound_in(x: Any) -> list[Any]:
    """What a function that a model holds has been given: a cell for each variable, and itself for
    its defaults or a partial's arguments."""
    if type(x) is functools.partial:
        return [x, x.keywords]
    return [x, *(x.__closure__ or ())] if isinstance(x, FunctionType) else []


def enclosed_by(x: Any) -> list[Any]:
    """The values of those."""
    if type(x) is functools.partial:
        return [*x.args, *x.keywords.values()]
    if not isinstance(x, FunctionType):
        return []
    cells = (Slot(cell, CELL, 0, None).read() for cell in x.__closure__ or ())
    return [*cells, *(x.__defaults__ or ())]


def objects_in(x: Any) -> Iterator[Any]:
    """The objects that a constant of the guards is, is bound to, or has as items or keys."""
    if is_object(x):
        yield x
    elif isinstance(x, MethodType):
        yield from objects_in(x.__self__)
    elif type(x) is functools.partial:
        yield from objects_in((x.func, x.args, tuple(x.keywords.values())))
    elif hasattr(type(x), "__inline__"):
        yield from objects_in(getattr(x, "__wrapped__", None))
    elif type(x) in (list, tuple, set, frozenset) and not ATOMS.issuperset(map(type, x)):
        yield from (found for item in x if type(item) is not list for found in objects_in(item))


def has_attributes_of_users(x: Any) -> bool:
    """Whether it is one of the user's objects, classes, functions or modules."""
    return is_object(x) or (isinstance(x, (type, FunctionType, ModuleType)) and not is_library(x))
