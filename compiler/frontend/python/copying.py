"""`copy.copy` and `copy.deepcopy`. The copy is the capture's own, so the program may change it.

m = copy.deepcopy(layer)        a new object, with a new array for each of the old one's
m.w[:] = x                      so this is a write like any other
"""

from __future__ import annotations

import copy
import functools
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from types import MethodType
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.pytrees.trees import base_of

from ..arrays import operations
from ..arrays.arrays import Array, Scalar
from ..arrays.outside import PLAIN, as_stored
from ..arrays.tables import Labelled
from ..control import addresses
from ..control.addresses import memory_of
from ..control.collecting import CollectedList
from ..control.growth import methods
from ..control.growth.contents import contents_of
from ..control.growth.lists import GrownList
from ..control.sequences import Indexable
from ..state.holders import RECORDS
from ..state.libraries import is_library, replaces
from ..state.slots import force, real
from ..state.state import capture_state
from . import attributes, calls, library_calls, objects
from .run_time import generators

CONTAINERS = (list, tuple, dict, set, frozenset, deque)
Part = Callable[[Any], Any]  # makes the copy of an item or an attribute


@replaces(copy.copy)
def _shallow(x: Any) -> Any:
    method = objects.special(x, "__copy__")
    return method() if method else _copy(x, lambda part: part, {}, copy.copy)


@replaces(copy.deepcopy)
def _deep(x: Any, memo: dict[int, Any] | None = None) -> Any:
    x, memo = force(x), capture_state().register({}) if memo is None else memo
    if id(x) not in memo:
        method, part = objects.special(x, "__deepcopy__"), functools.partial(_deep, memo=memo)
        memo[id(x)] = method(memo) if method else _copy(x, part, memo, copy.deepcopy)
        memo.setdefault(id(memo), []).append(x)  # so that no other object gets its id
        _copy_aliases(x, memo[id(x)], memo)
    return memo[id(x)]


def _copy_aliases(x: Any, made: Any, memo: dict[Any, Any]) -> None:
    """If two objects may be one, depending on the data, then so may their copies."""
    if made is not x and type(made) is type(x) and not isinstance(x, tuple):
        old, new = memory_of(x), memory_of(made)
        others = [*old.aliases, *[old] * (isinstance(x, Array) and x.buffer.overlaps)]
        earlier = [
            pair for other in sorted(others, key=lambda m: m.serial) for pair in memo.get(other, ())
        ]
        new.may_alias({memory_of(copied) for _, copied in earlier})
        if earlier:
            addresses.copy_likewise(x, made, earlier)
        if isinstance(x, Array):
            made.buffer.hint = x.buffer.hint
        memo.setdefault(old, []).append((x, made))


def _copy(x: Any, part: Part, memo: dict[int, Any], original: Any) -> Any:
    if isinstance(x, Array):
        return operations.apply(np.copy, (x,))
    if isinstance(x, CollectedList):
        columns = list(map(part, x.columns))
        for old, new in zip(x.columns, columns):
            new.buffer.overlaps = old.buffer.overlaps
        return CollectedList(x.count, x.like, columns)
    if isinstance(x, GrownList) and original is copy.deepcopy and addresses.are_wanted():
        return methods.added([], Indexable(x.count, lambda i: part(x.item(i))))
    if isinstance(x, GrownList):  # its rows never change
        made = methods.copy(x)
        head, tail = (tuple(map(part, items)) for items in (x.contents.head, x.contents.tail))
        real(made)[:] = replace(contents_of(real(made)), head=head, tail=tail).as_items()
        return made
    if isinstance(x, Labelled):
        return x.copy()
    if isinstance(x, MethodType):
        return MethodType(x.__func__, part(calls.brought_in(x.__self__, "self")))
    if generators.is_generator(x):
        return generators.copied(x, deep=original is copy.deepcopy)
    is_shared = hasattr(type(x), "__inline__")  # no copy could tell
    if is_shared or isinstance(x, (*PLAIN, Scalar, Enum, type, np.generic)):
        return x
    if type(x) is functools.partial:
        names = ("func", "args", "keywords")
        fn, args, keywords = (part(force(attributes.get_attribute(x, name))) for name in names)
        return capture_state().register(functools.partial(fn, *args, **keywords))
    if is_library(type(x)) and not isinstance(x, (*CONTAINERS, *RECORDS)):
        return (
            x if callable(x) and original(x) is x else library_calls.call_python(original, [x], {})
        )
    for name in ("__reduce__", "__reduce_ex__", "__getnewargs__", "__new__"):
        if objects.special(x, name) and not isinstance(x, tuple):
            problem = f"cannot copy a {type(x).__name__}, which has its own `{name}`"
            raise UnsupportedError(
                problem, f"Give it `__{original.__name__}__`, or make a new one."
            )
    made = _copy_items(x, part, memo) if isinstance(x, CONTAINERS) else _empty(x, memo)
    _copy_attributes(x, made, part)
    return made


def _empty(x: Any, memo: dict[int, Any]) -> Any:
    base: Any = next(kind for kind in type(x).__mro__ if is_library(kind))
    made = memo[id(x)] = capture_state().register(base.__new__(type(x)))
    return made


def _copy_items(x: Any, part: Part, memo: dict[int, Any]) -> Any:
    if isinstance(x, (tuple, frozenset)):
        base: Any = tuple if isinstance(x, tuple) else frozenset
        return capture_state().register(
            base.__new__(type(x), [part(item) for item in base.__iter__(x)])
        )
    made = _empty(x, memo)
    if isinstance(x, set):
        set.update(made, [part(item) for item in set.__iter__(x)])
    elif isinstance(x, dict):
        for key, item in as_stored(x).items():
            base_of(type(x)).__setitem__(made, key, part(item))
        if isinstance(x, defaultdict):
            made.default_factory = x.default_factory
    else:
        limit = [x.maxlen] if isinstance(x, deque) else []
        base_of(type(x)).__init__(made, [part(item) for item in as_stored(x)], *limit)
    return made


def _copy_attributes(x: Any, made: Any, part: Part) -> None:
    if get_state := objects.special(x, "__getstate__"):
        state = get_state()
    else:
        state = capture_state().register(attributes.stored(x))
    if set_state := objects.special(made, "__setstate__"):
        set_state(part(state))
    else:
        for name, item in (state or {}).items():
            attributes.store_attribute(made, name, part(item))
