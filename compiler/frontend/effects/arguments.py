"""Ties the stand-ins of an argument to the caller's own arrays and containers.

    step({"w": w}, x)        a write into the stand-in of `w` becomes `params['w'][...] = ...`

`jit` passes a model by reference, so that only what is read is guarded. A module takes it apart.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable
from enum import Enum
from typing import Any

import numpy as np

from compiler.errors import ArgumentError
from compiler.ir.names import identifier
from compiler.ir.pytrees.arguments import reads_as_array
from compiler.ir.pytrees.packing import Packed
from compiler.ir.pytrees.records import (
    Kept,
    as_object,
    attributes_of,
    has_objects,
    is_matrix,
    link,
    memory_key,
)
from compiler.ir.pytrees.tables import is_pandas
from compiler.ir.pytrees.trees import Container, Record, split
from compiler.ir.types import DTYPE_NAMES, StaticType, Tensor, TupleType, Type

from ..arrays.arrays import Array
from ..arrays.outside import LONG, Outside, is_imported
from ..control import shadows
from ..control.growth.imports import unpacked
from ..state.guards import Path
from ..state.holders import (
    ATOMS,
    Attribute,
    enclosed_by,
    entries_of,
    is_holder,
    is_model,
    is_object,
    put,
    reachable,
)
from ..state.limits import MAX_INPUTS, MAX_TREE_DEPTH, LimitError, too_many_items
from ..state.outer import Source
from ..state.state import capture_state
from .targets import Variable

Where = Callable[[], Path]
SHARED = "it is reached in two ways, and changed"  # a hint, with the id of the real thing
MOST_PARTS = 500  # of one container in a model


class Passed(Enum):
    BY_REFERENCE = "an argument that is read like a global"


def as_tree(x: Any, name: str, fixed: Collection[str] = ()) -> Any:
    """A model with records for its objects. Floats whose names are `fixed` stay constants."""
    first: dict[int, tuple[int, ...]] = {}
    matrices: dict[Any, tuple[int, ...]] = {}  # the same, by where their elements are

    def convert(x: Any, place: tuple[int, ...], key: Any) -> Any:
        if is_matrix(x):
            if (turned := memory_key(x.T)) in matrices:
                return link(place, matrices[turned], transposed=True)
            matrices.setdefault(memory_key(x), place)
        has_identity = isinstance(x, np.ndarray) or is_holder(x)
        if has_identity and (before := first.setdefault(id(x), place)) is not place:
            return link(place, before)
        if len(first) > MAX_INPUTS:
            raise too_many_items(f"`{name}`", MAX_INPUTS)
        if len(place) > MAX_TREE_DEPTH:
            raise LimitError(f"`{name}` is nested more than {MAX_TREE_DEPTH} deep", "Flatten it.")
        parts = split(Record(type(x), _attributes(x, name).items()) if is_object(x) else x)
        if parts is None or is_pandas(x) or _is_long(x, parts[1]):
            is_fixed = type(x) is float and number_name(key) in fixed
            is_data = is_pandas(x) or (is_imported(x) and not _is_input(x))
            return Kept(x) if is_fixed or is_data else x
        container, items = parts
        keys = [key] * len(items) if isinstance(x, tuple) else container.keys or range(len(items))
        return container.build(convert(y, (*place, k), keys[k]) for k, y in enumerate(items))

    return convert(x, (), name)


def float_names(arguments: Iterable[Any]) -> list[str]:
    holders = (x for model in filter(is_model, arguments) for x in reachable(model) if is_holder(x))
    entries = (entry for x in holders for entry in entries_of(x).items())
    held = ((key, x) for key, item in entries for x in (item if type(item) is tuple else [item]))
    return list({number_name(key): None for key, x in held if type(x) is float})


def number_name(key: Any) -> str:
    """What the floats that are fixed together have in common."""
    key = key.name if isinstance(key, Attribute) else key
    return key if isinstance(key, str) else "item"


def _attributes(x: Any, name: str) -> dict[str, Any]:
    found = attributes_of(x)
    for key in (key for key in found if identifier(key) != key):
        problem = f"`{name}` holds a {type(x).__name__} with an attribute {key!r:.70}"
        raise ArgumentError(problem, "A module needs short Python names. Keep it in a dict.")
    return found


def _is_long(x: Any, items: list[Any]) -> bool:
    """Whether it is a log or a data set, and so no part of a module's type."""
    is_plain = len(items) > LONG and ATOMS.issuperset(map(type, items))
    return is_holder(x) and (is_plain or len(items) > MOST_PARTS)


def _is_input(x: Any) -> bool:
    return reads_as_array(x) and np.asarray(x).dtype.newbyteorder("=") in DTYPE_NAMES


def tie(tree: Any, real: Any, type_: Type, where: Where) -> Any:
    """What the user's code gets for the stand-ins `tree` of the argument `real`."""
    state = capture_state()
    if not has_objects(type_):
        return _tie(tree, real, type_, where, False)

    def adopt(part: Any, made: Any) -> None:
        if made is not part and split(part):
            state.arguments.add(id(state.register(made)))

    known = len(state.outer.all_sources())
    made = _tie(as_object(tree, adopt), real, type_, where, True)
    enclosed = {id(y) for x in reachable(real) for y in enclosed_by(x)}  # by the model's functions
    _lead_to(source for source in state.outer.all_sources()[known:] if id(source.thing) in enclosed)
    return made


def _lead_to(sources: Iterable[Source]) -> None:
    """From now on, every other way to these things gives their stand-ins."""
    for source in sources:
        found = source.path(), source.stand_in, source.thing
        capture_state().guards.imported[id(source.thing)] = found


def tie_variable(tree: Any, variable: Variable, name: str, type_: Type) -> None:
    """Makes a parameter stand for a variable from outside, by whatever name the call reaches it."""
    state, real = capture_state(), variable.value(name)
    known = len(state.outer.all_sources())
    made = tie(tree, real, type_, lambda: Path(name, (name,), name, name, True))
    _lead_to(state.outer.all_sources()[known:])
    if not variable.is_bound:
        shadows.preset(variable.holder, name, made)


def _tie(x: Any, real: Any, type_: Type, where: Where, in_model: bool) -> Any:
    state = capture_state()
    guards, is_array = state.guards, isinstance(x, Array)
    if isinstance(type_, StaticType) and isinstance(type_.value, Kept):
        return x if type(x) is float else Outside(x, where())
    if is_array and x.parent is not None:  # a transpose, which is written through its matrix
        return x
    if not is_array and (not isinstance(type_, TupleType) or type_.container.is_table):
        return x
    is_shared = (SHARED, id(real)) in state.hints
    if is_shared and id(real) in guards.imported and guards.history is not None:
        return Outside(real, where()).force()
    if is_shared or (in_model and is_holder(real)):  # every other way to it leads here too
        guards.imported.setdefault(id(real), (where(), x, real))
    if type(x) is Packed:
        x = state.register(unpacked(x, where().name))
        state.arguments.add(id(x))
    elif isinstance(type_, TupleType):
        x = _tie_items(x, real, type_, where, in_model)
    else:
        x.buffer.keeps_writes = isinstance(real, (np.ndarray, Tensor)) or real is None
    state.outer.add(x, real, where, is_argument=True)
    return x


def _tie_items(x: Any, real: Any, type_: TupleType, where: Where, in_model: bool) -> Any:
    container, given = type_.container, _entries(real, type_.container)
    old, new = _entries(x, container), {}
    for position, (key, field) in enumerate(zip(old, type_.fields)):
        step = functools.partial(_step, where, container, position)
        new[key] = _tie(old[key], given.get(key), field, step, in_model)
        if isinstance(new[key], Outside) and container.kind is not Record:
            new[key] = new[key].force()
    changed = [key for key in old if new[key] is not old[key]]
    if isinstance(x, tuple):
        return capture_state().register(container.build(new.values())) if changed else x
    for key in changed:
        put(x, Attribute(key) if container.has_attributes else key, new[key])
    return x


def _entries(x: Any, like: Container) -> dict[Any, Any]:
    if like.kind is Record and type(x) is not Record:
        return attributes_of(x) if type(x) is like.factory else {}
    container, items = split(x) or (like, [])
    return dict(zip(container.keys or range(len(items)), items))


def _step(where: Where, container: Container, position: int) -> Path:
    guards, path = capture_state().guards, where()
    key: Any = container.keys[position] if container.keys else position
    if container.has_attributes:
        made = guards.attribute(path, key)
    else:
        made = guards.item(path, key, key if isinstance(key, str) else f"{path.name}_{key}")
    return made._replace(key=(*path.key, position))  # as `jit` knows the integers of arguments
