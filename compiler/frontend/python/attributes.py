"""`x.name`, read and assigned.

    model.w           of an object from outside: a read that is guarded
    self.h = h        a slot, which a branch or a loop can carry: see `shadows` for one from outside

A property or a `__getattr__` of the user's is walked like any helper.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from types import FunctionType, MemberDescriptorType, MethodDescriptorType, ModuleType
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.pytrees.records import attributes_of
from compiler.ir.pytrees.tables import is_pandas
from compiler.ir.pytrees.trees import split

from ..arrays import operations, writes
from ..arrays.arrays import Array, Staged, staged_in, suggest_name, wrap
from ..arrays.outside import PLAIN, Outside, is_frame, reference
from ..arrays.sparse import is_sparse
from ..arrays.tables import Labelled, cannot_change, example
from ..control import shadows
from ..control.branches import array_truth, choose
from ..control.growth import methods
from ..control.growth.lists import GrownList
from ..control.joins import OptionalValue, held
from ..control.picks import Picked
from ..state.holders import Attribute, has_attributes_of_users, is_object
from ..state.libraries import is_library, is_users
from ..state.slots import UNBOUND, UNTOUCHED, Deferred, Slot, force
from ..state.state import capture_state
from . import calls, objects, texts
from .oversight import overseen
from .value_guards import unwatched

RAW = ("__setattr__", "__delattr__")
METHODS = (FunctionType, MethodDescriptorType)


def get_attribute(x: Any, name: str) -> Any:
    """`x.name`, which may be `Deferred`."""
    if isinstance(x, Outside) and _is_record(x.thing, name) and x.is_as_it_was():
        guards = capture_state().guards
        guards.expect(f"type({x.path.variable}) is {guards.constant(type(x.thing))}")
        guards.passed[x.path.variable] = id(x.thing)
        return x.attribute(name)
    if isinstance(x, Picked) and all(_is_at_hand(item, name) for item in x.items):
        return replace(x, items=tuple(get_attribute(item, name) for item in x.items))
    if isinstance(x, texts.Text) and name in texts.METHODS:
        return texts.Inlined(texts.call_method, x, name)
    if isinstance(x, Outside) and name in ("append", "extend"):
        capture_state().outer.appended.add(id(x.thing))
    x = force(x)
    if isinstance(x, GrownList):
        return methods.attribute(x, name)
    if name == "state" and type(x).__module__.startswith("numpy.random"):
        raise UnsupportedError("reading the state of a random generator is not supported")
    if isinstance(x, super) and name in RAW and not is_users(found := getattr(x, name)):
        return lambda key, new=UNBOUND: store_attribute(found.__self__, key, new)
    if name == "T" and is_sparse(x):  # a new object each time, which no guard could hold to
        return capture_state().register(unwatched(x).T)
    if isinstance(x, Labelled):
        return type(example(x)) if name == "__class__" else getattr(x, name)
    if is_pandas(x) and not is_users(getattr(objects.class_member(type(x), name), "fget", None)):
        found = getattr(unwatched(x), name)
        return (
            found if callable(found) and not hasattr(found, "__getitem__") else calls.adopt(found)
        )
    if isinstance(x, Staged):
        return type(operations.example(x)) if name == "__class__" else getattr(x, name)
    owner = x.__self_class__ if isinstance(x, super) else x if isinstance(x, type) else type(x)  # type: ignore[attr-defined]
    if is_library(x if isinstance(x, ModuleType) else owner) and not _holds_data(x):
        found = getattr(x, name)
        if capture_state().is_inside(x) or not _may_change(x, found):
            return _held_by(x, found)
        return reference(x).attribute(name)
    member = objects.class_member(type(x), name)
    if name == "__dict__" and is_object(x) and not capture_state().is_inside(x):
        return as_dict(x)
    stored = name in getattr(x, "__dict__", ())
    getter = not isinstance(member, property) and objects.special(member, "__get__")
    is_hidden = hasattr(type(member), "__inline__") or (stored and not hasattr(member, "__set__"))
    if getter and not is_hidden:
        return getter(x, type(x))
    if isinstance(member, functools.cached_property):
        return _read_cached(x, name)
    if not isinstance(member, property) and shadows.holds(x, name):
        return _read_attribute(x, name, owner, True)
    if isinstance(member, property) and is_users(member.fget):
        return calls.call(objects.watched_member(x, name).fget, (x,), {})
    if member is UNBOUND and not stored and (method := objects.special(x, "__getattr__")):
        _expect_unset(x, name)
        return method(name)
    return _read_attribute(x, name, owner, stored or isinstance(member, MemberDescriptorType))


def _read_cached(x: Any, name: str) -> Any:
    """A `cached_property` is computed and stored on the paths that have no such attribute yet."""

    def compute() -> Any:
        found = held(calls.call(objects.watched_member(x, name).func, (x,), {}))
        store_attribute(x, name, found)
        return found

    def read(now: Any) -> Any:
        if isinstance(now, OptionalValue) and now.otherwise is not None:
            test = array_truth(now.present)
            return choose(test, lambda: read(now.value), lambda: read(now.otherwise))
        if now is UNTOUCHED and name in vars(x):
            guards = capture_state().guards
            guards.expect(f"{name!r} in vars({guards.root(x).variable})")
            return held(shadows.read_attribute(x, name))
        if now is UNTOUCHED:
            _expect_unset(x, name)
        return compute() if now is UNTOUCHED or now is UNBOUND else now

    if capture_state().is_inside(x):
        return read(vars(x).get(name, UNBOUND))
    return read(shadows.assigned(x).get(name, UNTOUCHED))


def _is_at_hand(x: Any, name: str) -> bool:
    """Whether an attribute is stored or is a method, so that reading it runs nothing."""
    if isinstance(x, (Staged, Deferred)) or objects.special(x, "__getattribute__"):
        return False
    member = objects.class_member(type(x), name)
    return isinstance(member, METHODS) or (member is UNBOUND and name in getattr(x, "__dict__", ()))


def _expect_unset(x: Any, name: str) -> None:
    if not capture_state().is_inside(x) and type(x).__dictoffset__:
        guards = capture_state().guards
        guards.expect(f"{name!r} not in vars({guards.root(x).variable})")


def _read_attribute(x: Any, name: str, owner: type, stored: bool) -> Any:
    state = capture_state()
    if not state.is_inside(x) and not isinstance(x, (super, tuple)):
        if (found := shadows.read_attribute(x, name)) is UNBOUND:
            what = f"{type(x).__name__!r} object has no attribute {name!r}"
            raise AttributeError(what, name=name, obj=x)
        return found
    member = objects.class_member(type(x), name)
    is_hooked = not is_library(type(member)) or objects.special(x, "__getattribute__")
    if not stored and any(shadows.holds(kind, name) for kind in owner.__mro__):
        return shadows.read_attribute(owner, name)
    with overseen(*[x] if is_hooked else ()):
        found = getattr(x, name)
    if name == "__dict__" and state.is_inside(x):
        state.register_part(found, x)
    if isinstance(x, super):
        for base in (base for base in owner.__mro__ if name in vars(base) and not is_library(base)):
            reference(base).attribute(name).force()
    elif not stored and not state.birth(owner) and hasattr(owner, name):
        shared = reference(owner).attribute(name)
        if shared.thing is found:
            return shadows.read_attribute(owner, name)
        shared.force()  # a method: guard the class's function
    return _held_by(x, found) if isinstance(found, np.ndarray) else found


def _held_by(x: Any, found: Any) -> Any:
    """An attribute that Python has stored. Its arrays are ours only to read."""
    made = wrap(found)
    for array in staged_in(made):
        if isinstance(array, Array) and not any(array is y for y in staged_in(found)):
            array.buffer.owner = f"an array of this {type(x).__name__}"
    return made


def _may_change(x: Any, found: Any) -> bool:
    """Whether an attribute of a library's module or object may be another on the next call."""
    if isinstance(x, (ModuleType, type)):
        is_number = isinstance(x, ModuleType) and type(found) in (int, float)
        return is_number or isinstance(found, (list, dict, set))
    is_data = isinstance(found, (*PLAIN, np.ndarray))
    return is_data and not isinstance(
        x, (*PLAIN, tuple, range, slice, np.generic, np.dtype, np.ufunc)
    )


def stored(x: Any) -> dict[str, Any]:
    """All the attributes that an object has."""
    state = capture_state()
    if state.is_inside(x):
        return {name: force(get_attribute(x, name)) for name in attributes_of(x)}
    names = list(vars(x) if isinstance(x, (type, ModuleType)) else attributes_of(x))
    if type(x).__dictoffset__:
        known = state.guards.constant(list(vars(x)))
        state.guards.expect(f"list(vars({state.guards.root(x).variable})) == {known}")
    names += [name for name in shadows.assigned(x) if name not in names]
    found = {name: shadows.read_attribute(x, name) for name in names}
    return {name: force(item) for name, item in found.items() if item is not UNBOUND}


def as_dict(x: Any) -> dict[str, Any]:
    """`vars(x)`, for an object from outside. An assignment to an item goes to the attribute."""
    state, made = capture_state(), stored(x)
    state.outer.attribute_dicts[id(made)] = x, made
    state.guards.copies.add(id(made))
    return made


def _is_record(thing: Any, name: str) -> bool:
    """Whether one field can be read without importing the whole of `thing`."""
    if is_pandas(thing):
        return is_frame(thing) and name in thing.columns and not hasattr(type(thing), name)
    parts = None if isinstance(thing, (dict, list)) else split(thing)
    return parts is not None and name in (parts[0].keys or ())


def _holds_data(x: Any) -> bool:
    """Whether an object of a library's class may hold what the user has put there."""
    return hasattr(x, "__dict__") and not isinstance(x, (ModuleType, type, np.ufunc))


def set_attribute(x: Any, name: str, new: Any) -> None:
    if isinstance(x, Labelled) or is_pandas(x):
        raise cannot_change()
    if isinstance(x, Staged):
        if name == "flat":
            return writes.set_item(x.flat, ..., new)
        raise UnsupportedError(f"cannot set `.{name}` of an array", "Use `x = x.reshape(...)`.")
    member = objects.class_member(type(x), name)
    if isinstance(member, property) and is_users(member.fset):
        calls.call(objects.watched_member(x, name).fset, (x, new), {})
    elif new is not UNBOUND and (method := objects.special(x, "__setattr__")):
        method(name, new)
    elif new is not UNBOUND and (method := objects.special(member, "__set__")):
        method(x, new)
    else:
        store_attribute(x, name, new)


def store_attribute(x: Any, name: str, new: Any) -> None:
    state, what = capture_state(), f"the attribute `{name}` of this {type(x).__name__}"
    suggest_name(new, name)
    member = objects.class_member(type(x), name)
    is_stored = isinstance(member, MemberDescriptorType) or not hasattr(member, "__set__")
    if is_stored and has_attributes_of_users(x) and not state.is_inside(x):
        if not type(x).__dictoffset__ and not isinstance(member, MemberDescriptorType):
            raise AttributeError(f"{type(x).__name__!r} object has no attribute {name!r}")
        if new is UNBOUND:
            _read_attribute(x, name, type(x), True)  # which raises if there is none
        return shadows.write(x, name, new)
    state.will_change(x, what)
    if isinstance(member, MemberDescriptorType) and not is_library(type(x)):
        return state.assign(Slot(x, member, state.birth(x), name), new, x, Attribute(name))
    if isinstance(x, type) or hasattr(member, "__set__"):
        state.check_resizable(x, what)
        with overseen(member):
            return delattr(x, name) if new is UNBOUND else setattr(x, name, new)
    state.assign(Slot(vars(x), name, state.birth(x), name), new, x, Attribute(name))
