"""`x[key]`, read and assigned. Arrays go by NumPy's rules, and this file has the containers.

params["w"] = w        an item that exists is a slot, which a branch or a loop can carry
layers[k]              for a `k` that depends on data, a choice among the items
"""

from __future__ import annotations

import functools
import gc
import operator
from collections import ChainMap, UserDict, UserList, defaultdict
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.pytrees.tables import is_pandas
from compiler.ir.types import BOOL
from compiler.ir.value import FUNCTIONS

from ..arrays import operations, tables, writes
from ..arrays.arrays import Array, Scalar, Staged, suggest_name, wrap
from ..arrays.outside import Outside, name_of_container, reference
from ..control import shadows
from ..control.branches import branch
from ..control.collecting import StagedList, as_arrays
from ..control.growth import methods
from ..control.growth.lists import GrownList
from ..control.loops import SHORT
from ..control.picks import Picked
from ..control.sequences import Range, ranges_as_arrays
from ..state.failures import NO_LABELS, advised, better_peeled
from ..state.known import UNKNOWN, find, follows_from_integers
from ..state.libraries import is_numeric
from ..state.slots import UNBOUND, Slot, force
from ..state.state import capture_state
from . import attributes, calls, objects, texts
from .oversight import is_inert, overseen
from .value_guards import unwatched


def get_item(x: Any, key: Any) -> Any:
    """`x[key]`, which may be `Deferred`."""
    if isinstance(x, Outside) and (item := x.item(key)) is not None:
        return item
    x = force(x)
    if isinstance(x, (Staged, list, tuple)) and (position := objects.special(key, "__index__")):
        key = position()
    if isinstance(x, Array) and isinstance(key, str) and not x.dtype.names:
        raise advised(IndexError(f"{x.describe()} is an array, and has no item {key!r}"), NO_LABELS)
    if isinstance(x, (Staged, StagedList, Range, tables.Labelled, tables.Positions)):
        return x[as_arrays(ranges_as_arrays(key))]
    if type(x) is list and type(key) is slice and any(map(_varies, (key.start, key.stop))):
        return methods.sliced(GrownList.of(x), key)
    if method := objects.special(x, "__getitem__"):
        return method(key)
    getter = objects.class_member(type(x), "__getitem__")
    if getter is UNBOUND and not isinstance(x, type):
        operations.check_operand(x)
        what = f"`{x.__name__}` is a function" if hasattr(x, "__name__") else f"this is {x!r:.40}"
        advice = "Call it with `(...)`." if callable(x) else ""
        raise advised(TypeError(f"{what}, which cannot be indexed"), advice)
    if isinstance(x, (UserDict, UserList)) and type(key) is not slice:
        data = force(attributes.get_attribute(x, "data"))
        if isinstance(x, UserList) or key in data:
            return get_item(data, key)
    if is_numeric(type(x)) and not isinstance(x, tuple):  # np.r_[...]
        return operations.apply(
            getter if getter in FUNCTIONS else operator.getitem, (unwatched(x), key)
        )
    if isinstance(x, (list, tuple)) and _varies(key):
        return pick(x, calls.call(int, (key,), {}))
    if isinstance(x, dict) and not is_inert([key]):
        with overseen(key):
            key in x  # noqa: B015  (its `__hash__` and `__eq__` are guarded)
    if isinstance(x, defaultdict) and key not in x and x.default_factory:
        try:
            set_item(x, key, calls.call(x.default_factory, (), {}))
        except UnsupportedError as error:  # in a loop, later iterations may find the key
            raise better_peeled(error) from None
    if not isinstance(x, (list, tuple, str, dict, range, type)) and not capture_state().is_inside(
        x
    ):
        shadows.require_untouched(x)
        beneath = x.maps if isinstance(x, ChainMap) else gc.get_referents(x)
        if not capture_state().outer.altered.isdisjoint(map(id, beneath)):
            problem = f"this {type(x).__name__} shows a container that the call has changed"
            raise UnsupportedError(problem, "Read that container itself.")
        return Outside(x[key], capture_state().guards.item(reference(x).path, key, str(key)))
    if isinstance(x, dict) and key not in x and (missing := objects.special(x, "__missing__")):
        return missing(key)
    if isinstance(x, dict) and key not in x and not hasattr(x, "__missing__"):
        raise advised(KeyError(key), f"The keys are {', '.join(map(repr, x)):.200}.")
    found = x[key]
    return capture_state().register(found) if type(key) is slice else found


def _varies(key: Any) -> bool:
    is_index = objects.is_integer(key) or (isinstance(key, Scalar) and key.value.type == BOOL)
    return is_index and find(key) is UNKNOWN


def _position(index: Any, count: int) -> Any:
    inside = (value(index) >= -count) & (value(index) < count)
    ops.require(inside, "the index {} is out of range for this list", index, error="index")
    return index % max(count, 1)


def pick(items: Any, index: Any) -> Any:
    """An item of a list of numbers, by an index that is known only at run time."""
    kinds = {value(item).type if objects.is_number(item) else None for item in items}
    if len(kinds) == 1 and None not in kinds:
        picked = operations.apply(np.array, (items,))[index]
        return wrap(ops.weaken(value(picked))) if value(items[0]).type.weak else picked
    return _among(items, index).force()


def _among(items: Any, index: Any) -> Picked:
    if not items:
        raise better_peeled(IndexError(f"this {type(items).__name__} is empty"))
    refusal = UnsupportedError(
        f"{index.describe()} is known only at run time, but picks from a {type(items).__name__}",
        "Make one array of the items, with `np.stack` or `np.array`, and index that, or choose "
        "with `if`.",
    )
    if len(items) > SHORT:
        raise refusal
    return Picked(tuple(items), _position(index, len(items)), refusal)


def get_lazily(x: Any, key: Any) -> Any:
    """As `get_item`. By an integer from data, it can also give a word, or a `Picked` object."""
    is_table = objects.is_integer(key) and type(x := force(x)) in (list, tuple, str, dict)
    if not (is_table and x and _varies(key)) or _only_counts(key):
        return get_item(x, key)
    items = list(x.values()) if type(x) is dict else x
    are_words = all(type(item) is str for item in items)
    if type(x) is dict:
        is_caught = any(issubclass(KeyError, kind) for kind in capture_state().handlers)
        if is_caught or any(type(name) is not int for name in x):
            return get_item(x, key)
        key = _position_of_key(list(x), key)
    index = calls.call(int, (key,), {})
    if are_words:
        return texts.Text("item", tuple(items), _position(index, len(items)))
    if all(objects.is_number(item) or isinstance(item, Array) for item in items):
        return pick(items, index)
    return _among(items, index)


def _only_counts(key: Any) -> bool:
    """Whether it may follow from a loop's counters, so that unrolling would make it a constant."""
    return capture_state().is_in_a_loop() and follows_from_integers(value(key).atom)


def _position_of_key(keys: list[int], key: Any) -> Any:
    matches = value(np.array(keys)) == value(key)
    ops.require(np.any(matches), "the key {} is not in this dict", key, error="index")
    return wrap(np.argmax(matches))


def set_item(x: Any, key: Any, new: Any) -> None:
    """`x[key] = new`, or `del x[key]` for UNBOUND."""
    if isinstance(x, Staged) and new is not UNBOUND:
        return writes.set_item(x, *as_arrays((ranges_as_arrays(key), force(new))))
    name, args = ("__delitem__", (key,)) if new is UNBOUND else ("__setitem__", (key, new))
    if method := objects.special(x, name):
        return method(*args)
    if isinstance(x, (tables.Labelled, tables.Positions)) or is_pandas(x):
        raise tables.cannot_change()
    if isinstance(x, GrownList):
        return methods.set_item(x, key, new)
    if isinstance(x, StagedList):
        raise x.refusal("an assignment")
    if (owner := capture_state().outer.attribute_dicts.get(id(x))) is not None:
        attributes.store_attribute(owner[0], key, new)
        return Slot(x, key, 0, None).write(new)
    if not hasattr(type(x), name):
        raise TypeError(f"the items of a {type(x).__name__} cannot be changed")
    state, what = (
        capture_state(),
        name_of_container(x) if not capture_state().birth(x) else f"this {type(x).__name__}",
    )
    if isinstance(key, str):
        suggest_name(new, key)
    if isinstance(x, list) and _varies(key) and new is not UNBOUND:
        return _place(x, calls.call(int, (key,), {}), new)
    if isinstance(x, list) and not isinstance(key, slice):
        if not -len(x) <= operator.index(key) < len(x):
            advice = "Add to a list with `.append(...)`, or make an array first, with `np.zeros`."
            raise advised(IndexError(f"this list of {len(x)} items has no place {key}"), advice)
        key = operator.index(key) % len(x)
    exists = key in x if isinstance(x, dict) else isinstance(x, list) and type(key) is int
    if exists and new is not UNBOUND and not state.is_whole(x):
        state.will_change(x, what)
        if state.birth(x) < state.regions[-1].start:
            state.by_item.add(id(x))
        slot = Slot(x, key, state.birth(x), key if isinstance(key, str) else "item")
        if isinstance(x, dict):  # the items of a list may move
            return state.assign(slot, new, x, key)
        state.store(slot, new)
    else:
        state.check_resizable(x, what)
        getattr(x, name)(*args)


def _place(items: list[Any], index: Any, new: Any) -> None:
    """`items[index] = new`, as a test for each place."""
    if len(items) > SHORT or not all(map(objects.is_number, (*items, new))):
        raise UnsupportedError(
            f"{index.describe()} is known only at run time, but says which item of a list changes",
            f"That takes a list of at most {SHORT} numbers. Use an array, as from `np.zeros`.",
        )
    position = _position(index, len(items))
    for k in range(len(items)):
        store = functools.partial(set_item, items, k, new)
        branch(objects.truth(position == k), store, lambda: None)
