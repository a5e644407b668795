"""What captured code reads from outside itself: globals, closure cells, and what they lead to.

    config["rate"]        guards that one item
    sum(layers)           guards the whole list, and works on a copy that holds staged arrays

A chain of attributes and items is followed lazily, as an `Outside`. Whatever is then used as a
whole is imported, so no plain array or container from outside ever reaches the captured code.
An object stays itself, and `control/shadows` keeps what the call assigns to it.
"""

from __future__ import annotations

import copy
import itertools
import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from types import BuiltinMethodType, MethodType
from typing import Any, cast

import numpy as np

from compiler import ops
from compiler.ir.builder import not_staging
from compiler.ir.op import constant
from compiler.ir.pytrees.arguments import reads_as_array, require_plain
from compiler.ir.pytrees.packing import Packed, packed
from compiler.ir.pytrees.records import attributes_of
from compiler.ir.pytrees.tables import Table, as_table, assemble, is_pandas
from compiler.ir.pytrees.trees import Container, base_of, split
from compiler.ir.types import DTYPE_NAMES
from compiler.ir.value import Value

from ..state.guards import Path
from ..state.holders import is_object
from ..state.known import find
from ..state.libraries import is_library
from ..state.limits import MAX_UNROLLED
from ..state.outer import Source
from ..state.slots import Deferred, force
from ..state.state import Kind, capture_state
from ..state.ties import Tie, is_tied, tie_of
from . import lengths, logs
from .arrays import Array, MemoryOrder, Scalar, Staged, fresh, read_only, staged_in
from .callbacks import Callbacks

PLAIN = (int, float, str, bool, bytes, type(None))
LONG = 64  # a longer container of plain items, or of rows of them, is guarded as a whole
MAX_TABLE_DEPTH = 4
CONSTANTS = "Python needs the items of this long list"  # a hint, with its id


class Outside(Deferred):
    def __init__(self, thing: Any, path: Path) -> None:
        self.thing, self.path = thing, path

    def force(self) -> Any:
        guards = capture_state().guards
        if self.path.variable not in guards.imported:
            guards.imported[self.path.variable] = _import(self.thing, self.path)
        found = guards.imported[self.path.variable]
        return found.force() if isinstance(found, _Number) else found

    def is_as_it_was(self) -> bool:
        """Whether a part can be read from the container itself, and not from a stand-in."""
        state, key = capture_state(), id(self.thing)
        is_varied = any(key in variation.members for variation in state.variations)
        return not (is_varied or state.is_inside(self.thing) or key in state.outer.altered)

    def item(self, key: Any) -> Outside | None:
        """`thing[key]`, if that is a plain read of one item."""
        thing, guards = self.thing, capture_state().guards
        is_table = is_frame(thing) and not capture_state().is_inside(thing)
        if is_table and type(key) is list and all(type(column) is str for column in key):
            return Outside(thing[key], guards.item(self.path, list(key), self.path.name))
        if type(key) not in (str, int) or not self.is_as_it_was():
            return None
        if type(thing) in (list, tuple):
            present = type(key) is int and -len(thing) <= key < len(thing)
        else:
            present = (type(thing) is dict or is_table) and key in thing
        if not present:
            return None
        name = key if isinstance(key, str) else f"{self.path.name}_{key}"
        guards.passed[self.path.variable] = id(thing)
        return Outside(thing[key], guards.item(self.path, key, name))

    def attribute(self, name: str) -> Outside:
        """`thing.name`, which the caller knows to be stored and not computed."""
        return Outside(getattr(self.thing, name), capture_state().guards.attribute(self.path, name))

    def result(self, args: tuple[Any, ...], name: str, **kwargs: Any) -> Any:
        """`thing(*args)`, for a call that only looks something up, so the guards can repeat it."""
        guards = capture_state().guards
        with not_staging():
            found = self.thing(*args, **kwargs)
        code = f"{{}}(*{guards.constant(args)}, **{guards.constant(kwargs)})"
        key = (*self.path.key, repr((args, kwargs)))
        return Outside(found, guards.follow(self.path, code, name)._replace(key=key)).force()


class _Number(Deferred):
    """A number that is a hidden input. Each function that uses it reads it afresh."""

    def __init__(self, number: Any, path: Path) -> None:
        self.data = capture_state().guards.hidden_input(path, number)
        self.weak = not isinstance(number, np.generic)

    def force(self) -> Scalar:
        state = capture_state()
        scope = next(scope for scope in reversed(state.scopes) if not scope.is_inline)
        if id(self) not in scope.constants:
            with state.at_top(scope.builder.origin, scope):
                staged = constant(data=self.data).named(self.data.name)
                staged = ops.weaken(staged).named(self.data.name) if self.weak else staged
            scope.constants[id(self)] = self, staged
        return Scalar(scope.constants[id(self)][1])


def reference(thing: Any, name: str = "") -> Outside:
    """An object that the captured code already holds, and that this capture did not make."""
    return Outside(thing, capture_state().guards.root(thing, name))


def read_entry(mapping: Mapping, key: Any, name: str) -> Outside | None:
    """An entry of a mapping that lives outside, or None after guarding that it stays absent."""
    guards = capture_state().guards
    root = guards.root(mapping, name)
    if key in mapping:
        return Outside(mapping[key], guards.item(root, key, name)._replace(text=name))
    guards.expect(f"{guards.constant(key)} not in {root.variable}")
    return None


def is_frame(thing: Any) -> bool:
    return type(thing).__name__ == "DataFrame" and is_library(type(thing)) and is_pandas(thing)


def is_array_like(thing: Any) -> bool:
    kind = type(thing)
    return reads_as_array(thing) and not issubclass(kind, (np.generic, Staged, Value))


def _import(thing: Any, path: Path) -> Any:
    state = capture_state()
    guards, x = state.guards, path.variable
    if isinstance(thing, (Staged, Value, Table.staged)) or state.is_inside(thing):  # type: ignore[arg-type]
        return thing
    if type(thing) in (int, float) or isinstance(thing, (np.floating, np.integer)):
        supported = not isinstance(thing, np.generic) or thing.dtype in DTYPE_NAMES
        if supported and guards.varies(path.key, thing):
            return _Number(thing, path)
    if isinstance(thing, MethodType):  # made afresh by each read
        method = Outside(thing, path)
        guards.expect(f"type({x}) is {guards.constant(MethodType)}")
        guards.expect_same(method.attribute("__func__").path, thing.__func__)
        owner = guards.follow(path, "{}.__self__", "self")
        is_followed = is_imported(thing.__self__) or is_object(thing.__self__)
        if is_followed and not is_library(thing.__func__):
            Outside(thing.__self__, owner).force()
        else:
            guards.expect_same(owner, thing.__self__)
        return thing
    if isinstance(thing, BuiltinMethodType) and is_imported(thing.__self__):
        owner = Outside(thing, path).attribute("__self__").force()
        guards.expect(f"{x}.__name__ == {thing.__name__!r}")
        return getattr(owner, thing.__name__)
    if id(thing) in guards.imported:  # reached before, by another path
        first, made, _ = guards.imported[id(thing)]
        if first.variable != x:
            guards.expect(f"{x} is {first.variable}")
        return made
    if not is_imported(thing):
        (guards.locate if is_object(thing) else guards.expect_same)(path, thing)
        return thing
    if is_tied(thing):
        return _import_view(thing, path)
    guards.imported[id(thing)] = path, thing, thing  # a container may hold itself
    if is_array_like(thing) and not split(thing):
        made = _import_array(thing, path)
    elif logs.is_log(thing):
        made = logs.Log(Outside(thing, path))
    else:
        made = _import_numbers(thing, path) or _import_container(thing, path)
    guards.imported[id(thing)] = path, made, thing
    guards.copies.add(id(made))
    if not is_pandas(thing):
        state.outer.add(made, thing, lambda: path)
    if isinstance(made, Array):
        made.buffer.keeps_writes = isinstance(thing, np.ndarray) and thing.dtype in DTYPE_NAMES
    for variation in state.variations:
        variation.take_in(thing, made)
    return made


def is_imported(thing: Any) -> bool:
    """Whether the captured code gets a stand-in for this, and not the object itself."""
    is_container = isinstance(thing, (list, dict, set, deque)) or bool(split(thing))
    is_users_tuple = isinstance(thing, tuple) and not is_library(type(thing))
    return is_container or is_users_tuple or is_array_like(thing)


def _import_array(thing: Any, path: Path) -> Any:
    require_plain(thing, f"`{path.name}`")
    guards = capture_state().guards
    if type(thing) is np.ndarray and (axes := lengths.varying_axes(thing, path)):
        return _stand_in(lengths.import_varying(thing, path, axes), thing, path)
    data = guards.hidden_input(path, thing)
    contents: Any = data
    if data.array.dtype.newbyteorder("=") not in DTYPE_NAMES:  # only NumPy itself can use it
        guards.pin(data)
        contents = read_only(data.array.copy())
        for item in data.array.flat if data.array.dtype == object else ():
            for inner in () if isinstance(item, PLAIN) else staged_in(reference(item)):
                find(inner)  # which pins it
    return _stand_in(contents, thing, path)


def _import_view(thing: np.ndarray, path: Path) -> Array:
    """Which row it is may become an input, like any number, unless a helper is the first to ask."""
    state, tie = capture_state(), cast(Tie, tie_of(thing))
    guards = state.guards
    at = guards.follow(path, f"{guards.constant(tie_of)}({{}})", path.name)
    if all(scope.is_inline for scope in state.scopes[1:]):
        guards.expect(f"{at.variable}.outline == {guards.constant(tie.outline)}")
        key = Outside(tie, at).attribute("key")
        items = (force(key.item(k)) if type(i) is int else i for k, i in enumerate(tie.key))
        tie = tie._replace(key=tuple(items))
    else:
        guards.expect(f"{at.variable} == {guards.constant(tie)}")
    base = Outside(thing.base, guards.attribute(path, "base")._replace(name=path.name)).force()
    with state.region(Kind.TRIAL):  # it is read where it is used
        made = tie(base)
    made.born = 0
    guards.imported[id(thing)] = path, made, thing
    state.outer.views[id(made)] = Source(made, thing, lambda: path, None)
    return made


def _stand_in(contents: Any, thing: Any, path: Path) -> Array:
    layout = MemoryOrder.CONTIGUOUS if np.asarray(thing).flags.c_contiguous else MemoryOrder.UNKNOWN
    made = fresh(contents, layout, name=path.name, owner=f"the captured array `{path.name}`")
    made.born = made.buffer.born = 0
    return made


def _import_numbers(thing: Any, path: Path) -> list[Any] | None:
    """A list that is too long to unroll is data, unless the capture fails for that."""
    state, hint = capture_state(), (CONSTANTS, id(thing))
    is_long = type(thing) is list and len(thing) > MAX_UNROLLED and hint not in state.hints
    if not is_long or (columns := packed(thing)) is None:
        return None
    state.fallbacks.add(hint)
    guards = state.guards
    at = guards.follow(path, f"{guards.constant(packed)}({{}})", path.name)
    guards.expect(f"{at.variable}.layout == {columns.layout!r}")
    arrays = [_import_array(x, guards.item(at, k, path.name)) for k, x in columns.items()]
    return Callbacks.unpacked(Packed.of(columns.layout, arrays), path.name)


def _import_container(thing: Any, path: Path) -> Any:
    guards, x = capture_state().guards, path.variable
    guards.expect(f"type({x}) is {guards.constant(type(thing))}")
    if (table := as_table(thing)) is not None:
        return _import_table(table, path)
    if isinstance(thing, set):
        guards.expect(f"{x} == {guards.constant(set(thing))}")
        made = copy.copy(thing)
    elif isinstance(thing, (tuple, list, deque, dict)):
        made = _import_items(thing, path)
    else:  # a dataclass
        made = object.__new__(type(thing))
    if type(thing).__dictoffset__:
        guards.expect(f"len(vars({x})) == {len(vars(thing))}")
    names = stored_attributes(thing) + ["default_factory"] * isinstance(thing, defaultdict)
    for name in names:
        object.__setattr__(made, name, Outside(thing, path).attribute(name).force())
    return made


def _import_table(table: Table, path: Path) -> Any:
    guards = capture_state().guards
    path = guards.follow(path, f"{guards.constant(as_table)}({{}})", path.name)
    guards.expect(f"{path.variable}.labels == {guards.constant(table.labels)}")
    names = {"values": path.name, "rows": f"{path.name}_rows"}
    made = {k: _import_array(x, guards.item(path, k, names[k])) for k, x in table.items()}
    return assemble(Table(table.labels, **made))


def _import_items(thing: Any, path: Path) -> Any:
    """A copy that holds imported items. The methods of a subclass have no part in it."""
    guards, base = capture_state().guards, base_of(type(thing))
    is_dict = isinstance(thing, dict)
    if type(thing) is not base:
        code = f"{guards.constant(as_stored)}({{}})"
        path = guards.follow(path, code, path.name)._replace(text=path.text)
    stored, x = as_stored(thing), path.variable
    keys = list(stored) if is_dict else list(range(len(stored)))
    guards.expect(
        f"list({x}) == {guards.constant(keys)}" if is_dict else f"len({x}) == {len(keys)}"
    )
    if is_dict and any(isinstance(key, (int, float)) for key in keys):  # 1 equals 1.0 and True
        guards.expect(f"list(map(type, {x})) == {guards.constant(list(map(type, keys)))}")
    items = list(stored.values() if is_dict else stored)
    if len(items) > LONG and (found := _plain_table(items)):
        held = f"{x}.values()" if is_dict else x
        guards.expect(f"{guards.constant(_is_unchanged)}({held}, *{guards.constant(found)})")
        items = list(map(_own_rows, items))
    else:
        names = (key if isinstance(key, str) else f"{path.name}_{key}" for key in keys)
        paths = [guards.item(path, key, name) for key, name in zip(keys, names)]
        items = [Outside(item, at).force() for item, at in zip(items, paths)]
    if is_dict:
        return Container(type(thing), tuple(keys)).build(items)
    if base is tuple:
        return tuple.__new__(type(thing), items)
    made = base.__new__(type(thing))
    base.__init__(made, items, *[thing.maxlen] if base is deque else ())
    return made


def _plain_table(items: Iterable[Any]) -> tuple[list[Any], list[Any]] | None:
    """The kinds and lengths of the rows and then the entries, if those are all plain."""
    outline: list[Any] = []
    level = list(items)
    for _ in range(MAX_TABLE_DEPTH):
        kinds = set(map(type, level))
        if all(issubclass(kind, (*PLAIN, np.number, np.bool_)) for kind in kinds):
            return outline, level
        if not kinds <= {list, tuple}:
            break
        outline += [*map(type, level), *map(len, level)]
        level = list(itertools.chain.from_iterable(level))
    return None


def _is_unchanged(items: Iterable[Any], outline: list[Any], entries: list[Any]) -> bool:
    found = _plain_table(items) if outline else (outline, items)
    return found is not None and found[0] == outline and all(map(operator.is_, found[1], entries))


def _own_rows(row: Any) -> Any:
    if type(row) not in (list, tuple):
        return row
    made = type(row)(map(_own_rows, row))
    capture_state().guards.copies.add(id(made))
    return made


def as_stored(thing: Any) -> Any:
    base = base_of(type(thing))
    return dict(base.items(thing)) if isinstance(thing, dict) else list(base.__iter__(thing))


def stored_attributes(thing: Any) -> list[str]:
    return list(attributes_of(thing))


def name_of_container(thing: Any) -> str:
    """For an error message: by the user's name, if it is our copy of one from outside."""
    entries = (entry for entry in capture_state().guards.imported.values() if type(entry) is tuple)
    names = (e[0].name for e in entries if e and isinstance(e[0], Path) and e[1] is thing)
    name = next(names, "")
    return f"the {type(thing).__name__} `{name}`" if name else f"this {type(thing).__name__}"
