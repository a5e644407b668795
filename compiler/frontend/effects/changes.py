"""The end of a capture: all that differs from how it began becomes the effects of the module.

    self.running *= 0.9              effect("self.running[...] = {}", running_1)
    self.calls += 1           →      effect("self.calls = {}", calls_1)
    self.losses.append(loss)         effect("self.losses.append({})", loss)

Arrays are written first, then new things are made, and then those are stored.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from compiler.errors import CompilerError, UnsupportedError
from compiler.ir.builder import current
from compiler.ir.effects import WHOLE
from compiler.ir.nodes import Origin
from compiler.ir.pytrees.records import attributes_of
from compiler.ir.pytrees.trees import split
from compiler.ir.sizes import at_most

from ..arrays import patches
from ..arrays.arrays import Array, Scalar, stage, staged_in
from ..arrays.lengths import length_key
from ..arrays.logs import GROWS, IS_READ, Log, Run
from ..arrays.views import whole_of
from ..control.addresses import has_identity
from ..control.collecting import StagedList
from ..control.growth.contents import contents_of
from ..control.growth.exports import exported
from ..control.joins import OptionalValue
from ..state.failures import located
from ..state.guards import Path, Recapture
from ..state.holders import Attribute, entries_of, is_holder, items_of
from ..state.limits import MAX_ITEMS, check_tree
from ..state.outer import Shadow, Source
from ..state.slots import CELL, UNBOUND, UNTOUCHED, Deferred, Slot, force, is_unlisted, real
from ..state.state import capture_state
from .gradients import Later
from .overlaps import keep_apart
from .spelling import ORDINARY, Speller, attribute_target
from .twins import is_float


def conclude(result: Any) -> Any:
    """Emits the effects. Gives the result, with None for the parts that those put in."""
    state = capture_state()
    sources = [source for source in state.outer.all_sources() if _is_changed(source)]
    shadows = [shadow for shadow in state.outer.shadows.values() if _assigned(shadow)]
    if any(is_holder(x.stand_in) and is_unlisted(list(x.before.values())) for x in sources):
        raise UnsupportedError("a list that is passed as arrays cannot be changed")
    _foresee_later_calls(sources, shadows)
    keep_apart(sources)
    if state.is_void:
        return None
    writer = _Writer(sources)
    writer.write(result, shadows)
    if state.guards.stores and not state.is_void:
        writer.kin = writer.lasting.kin()
    if state.is_void:
        return None
    if writer.returns_what_it_stores() or writer.kin:
        writer.write(result, shadows)
    writer.is_counting = False
    kept = writer.write(result, shadows)
    if state.is_void:
        return None
    writer.emit([*writer.writing, *writer.making, *writer.changing])
    return kept


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (int, str) and a == b)


def _is_changed(source: Source) -> bool:
    x = source.stand_in
    if source.origin is None or isinstance(x, Array):
        return isinstance(x, Array) and x.buffer.cell_contents is not source.before
    if isinstance(x, Log):
        return bool(x.added())
    now = entries_of(x)
    return list(now) != list(source.before) or bool(_differences(source.before, now))


def _entries(x: Any) -> dict[Any, Any]:
    """Of a list that has grown in a loop, all after its head counts as one more item."""
    return dict(enumerate((*contents_of(x).head, x[0]))) if is_unlisted(x) else entries_of(x)


def _differences(before: dict[Any, Any], now: dict[Any, Any]) -> dict[Any, Any]:
    gone = {key: UNBOUND for key in before if key not in now}
    return gone | {key: x for key, x in now.items() if not _is_same(before.get(key, UNBOUND), x)}


def _assigned(shadow: Shadow) -> dict[str, Any]:
    now = {name: shadow.values.get(name, UNBOUND) for name in shadow.origins}
    return {
        name: x for name, x in now.items() if not _is_same(shadow.before.get(name, UNTOUCHED), x)
    }


def _foresee_later_calls(sources: list[Source], shadows: list[Shadow]) -> None:
    """A number that the call changes, or a list or array that it adds to, differs next time."""
    state, numbers = capture_state(), set()
    guards, history = state.guards, state.guards.history
    if history is None or not history.learns:
        return
    for shadow in shadows:
        for name, x in _assigned(shadow).items():
            if name in shadow.keys:
                numbers.update(_what_changes(shadow.keys[name], shadow.before.get(name), x))
    for source in (s for s in sources if is_holder(s.stand_in)):
        changes = _differences(source.before, _entries(source.stand_in))
        keys = list(source.before)
        for key, x in changes.items():
            if _what_changes((), before := source.before.get(key), x):
                numbers.update(_what_changes(_key_of(source, keys, key), before, x))
        real_entries = entries_of(source.thing) if source.is_argument else {}
        counts = (key for key in changes if type(real_entries.get(key)) is int)
        if any(is_float(source.before[key]) for key in counts):  # `grad` has made it a float
            history.by_reference.add(source.path().key[0])
            raise Recapture
        only_grows = type(source.stand_in) in ORDINARY and not isinstance(source.stand_in, dict)
        if only_grows and changes.keys().isdisjoint(keys):
            if source.is_argument and source.path().key[0] not in history.by_reference:
                history.by_reference.add(source.path().key[0])
                raise Recapture
            if not source.is_argument and (IS_READ, id(source.thing)) not in state.hints:
                state.start_again((GROWS, id(source.thing)))
    if new := numbers - history.written - history.fixed - guards.fixed:
        history.written |= new
        raise Recapture


def _what_changes(key: tuple, before: Any, after: Any) -> list[tuple]:
    """The keys of the numbers that will be others: an entry itself, or the length of an axis."""
    if type(before) in (int, float) or isinstance(before, np.generic):
        return [key]
    if not (isinstance(before, Array) and isinstance(after, Array) and before.ndim == after.ndim):
        return []
    axes = [k for k, (a, b) in enumerate(zip(before.sizes, after.sizes)) if a != b]
    grows = len(axes) == 1 and at_most(before.sizes[axes[0]] + 1, after.sizes[axes[0]])
    return [length_key(key, axes[0])] if grows and isinstance(before.sizes[axes[0]], int) else []


def _key_of(source: Source, keys: list[Any], key: Any) -> Any:
    guards, path = capture_state().guards, source.path()
    if source.is_argument:
        return *path.key, keys.index(key)
    is_attribute = isinstance(key, Attribute)
    return (guards.attribute(path, key.name) if is_attribute else guards.item(path, key, "")).key


class _Writer(Speller):
    def __init__(self, changed: list[Source]) -> None:
        super().__init__()
        self.changed = dict.fromkeys(changed)
        self.also_stored: set[int] = set()  # the ids of the results that statements have to make

    def returns_what_it_stores(self) -> bool:
        """A statement can name a part of the result, unless that is a view or a second place."""
        named = set[int]()
        for x, has_name in self.results:
            is_stored = x.buffer in self.lasting.stored if type(x) is Array else self.uses[id(x)]
            if is_stored and (id(x) in named or not has_name):
                self.also_stored.add(id(x))
            named.add(id(x))
        return bool(self.also_stored)

    def write(self, result: Any, shadows: list[Shadow]) -> Any:
        self.restart()
        self.results: list[tuple[Any, bool]] = []  # the new things in it, and which have names
        self.writing: list[tuple[str, Origin, bool]] = []
        self.targets: dict[tuple[int, bool], tuple[Any, Origin, list[str]]] = {}
        returned = Origin(self.state.returned_at)
        self.at(returned, None, lambda: check_tree(result, "the result", MAX_ITEMS))
        kept, text = self.at(returned, None, lambda: self.result(result, "_result"))
        for source in self.changed:
            self.at(source.origin, source.path(), functools.partial(self.source, source))
        for shadow in shadows:
            path = self.state.guards.root(shadow.holder)
            for name, x in _assigned(shadow).items():
                x = self.if_assigned(shadow.holder, Attribute(name), x)
                store = functools.partial(self.variable, shadow.holder, path, name, x)
                self.at(shadow.origins[name], path, store)
        for (_, is_outside), (x, origin, targets) in self.targets.items():
            self.is_outside = is_outside
            with current().at(origin):
                self.say(self.changing, " = ".join([*targets, self(x)]))
        if text:
            self.at(returned, None, lambda: self.say(self.changing, f"return {text()}"))
        return kept

    def at(self, origin: Origin | None, path: Path | None, action: Callable[[], Any]) -> Any:
        self.is_outside = self.state.guards.history is None and bool(path and not path.is_given)
        with current().at(origin or current().origin):
            try:
                return action()
            except (CompilerError, RecursionError) as error:
                raise located(error) from None

    def result(self, x: Any, path: str) -> tuple[Any, Callable[[], str] | None]:
        """The part that the module returns, and the expression for all of it if that is more."""
        if is_unlisted(x := real(x)) and self.state.guards.history is None and force(x).is_listable:
            x[:] = force(x).as_list("a result")  # so the module's own result is that list
        if self.is_beyond_a_tree(x):
            is_computed = isinstance(x, (Array, StagedList)) or (
                split(x) and not isinstance(x, tuple)
            )
            is_shown = is_computed and self.state.guards.history is None  # and differentiated
            return self.plain_part(x) if is_shown else None, lambda: self.returned(x)
        container, items = split(x) or (None, [])
        paths = [path + container.show_key(k) for k in range(len(items))] if container else []
        found = [] if container and container.is_table else list(map(self.result, items, paths))
        is_made = bool(container) and any(text for _, text in found)
        whole = x.buffer if isinstance(x, Array) else x
        if has_identity(x) and id(whole) not in self.state.outer.sources:
            is_view = isinstance(x, Array) and x.parent is not None
            self.results.append((x, has_name := _is_literal(path) and not (is_made or is_view)))
            if has_name:
                self.names.setdefault((id(x), False), (x, path))
            if memory := x.buffer if is_view else self.memory_of(x):
                self.lasting.returned[memory] = whole_of(x)
        if container and is_made:
            parts = lambda: (text() if text else at for (_, text), at in zip(found, paths))  # noqa: E731
            return container.build(kept for kept, _ in found), lambda: self.tree(container, parts())
        return x, None

    def returned(self, x: Any) -> str:
        """Results share no memory with each other, so the rows of this do not count as stored."""
        is_stored = self.lasting.lists.get(id(x), False)
        text = self(x)
        if id(x) in self.lasting.lists:
            self.lasting.lists[id(x)] = is_stored
        return text

    def plain_part(self, x: Any) -> Any:
        if is_unlisted(x) or isinstance(x, StagedList):  # its rows stay arrays
            head, _, count, columns, tail = exported(force(x))
            with self.state.scaffold():
                rows = [column[:count] for column in columns if column.ndim]
            return [*map(self.plain_part, head), *rows, *map(self.plain_part, tail)]
        if parts := split(x):
            return parts[0].build(map(self.plain_part, parts[1]))
        return x if not isinstance(x, Deferred) and staged_in(x) else None

    def tree(self, container: Any, parts: Any) -> str:
        items = ", ".join(parts)
        return (
            f"({items},)"
            if container.kind is tuple
            else f"{self.constant(container.build)}([{items}])"
        )

    def is_beyond_a_tree(self, x: Any) -> bool:
        """An object, or the caller's own thing after a change: a copy would part from it."""
        source = self.state.outer.sources.get(id(x.buffer if isinstance(x, Array) else x))
        if source in self.changed:
            return self.can_reach(source.path())
        if self.is_in_doubt(x) or id(x) in self.also_stored:
            return True
        return (
            isinstance(x, (Later, Log, StagedList))
            or is_unlisted(x)
            or (is_holder(x) and not split(x))
        )

    def source(self, source: Source) -> None:
        x, place = source.stand_in, self.place(source.path())
        if isinstance(x, Array):
            x.contents()  # it may be lost
            found = patches.patches_of(source)
            if found is None or any(isinstance(_inner(each), Deferred) for each in found):
                return self.all_of(source, place)
            for each in found:
                statement, *values = _inner(each)
                text = statement.format(*map(self.operand, values)).replace("@", place)
                self.say(self.writing, self.condition(each) + text)
        elif isinstance(x, Log):
            for each in x.added():
                if isinstance(each, Run):
                    self.say(self.changing, f"{place}.extend({self.items(each.items)})")
                else:
                    text = f"{self.condition(each)}{place}.append({self(_inner(each))})"
                    self.say(self.changing, text)
        elif is_unlisted(x):
            only_grows = _differences(source.before, _entries(x)).keys().isdisjoint(source.before)
            items = self.staged_list(force(x), len(source.before) * only_grows)
            self.say(
                self.changing,
                f"{place}.extend({items})" if only_grows else f"_fill({place}, {items})",
            )
        else:
            self.items_in(x, place, source.before)

    def all_of(self, source: Source, place: str) -> None:
        self.say(self.writing, text := place + WHOLE.format(self.operand(source.stand_in)))
        if source.has_more_patches and self.state.guards.stores and not self.is_counting:
            self.was[text] = stage(source.before, source.stand_in.buffer)

    def if_assigned(self, holder: Any, key: Any, x: Any) -> Any:
        """What an entry holds, as something optional if only some paths assign it."""
        outer = self.state.outer
        flag = None if id(holder) in outer.rearranged else outer.assigned.get((id(holder), key))
        if flag is None or not isinstance(flag.read(), Scalar) or _inner(x) is not x:
            return x
        return OptionalValue(flag.read(), x, UNTOUCHED, "")

    def condition(self, x: Any) -> str:
        return "" if _inner(x) is x else f"if {self.operand(x.present)}: "

    def items_in(self, x: Any, place: str, before: dict[Any, Any]) -> None:
        changes = _differences(before, entries_of(x))
        for key in changes.keys() & before.keys():
            changes[key] = self.if_assigned(x, key, changes[key])
        for key in [key for key in changes if isinstance(key, Attribute)]:
            self.attribute(x, place, key.name, changes.pop(key))
        old, now = [key for key in before if not isinstance(key, Attribute)], items_of(x)
        in_order = [key for key in old if key in now] + [key for key in now if key not in before]
        if not changes and old == list(now):
            return
        shrinks = len(now) < len(old) and not isinstance(x, dict)
        if type(x) not in ORDINARY or shrinks or in_order != list(now):
            return self.say(self.changing, f"_fill({place}, {self.items(x)})")
        for key, item in changes.items():
            if item is UNBOUND:
                self.say(self.changing, f"del {place}[{self(key)}]")
            elif key in before or isinstance(x, dict):
                self.say(
                    self.changing,
                    f"{self.condition(item)}{place}[{self(key)}] = {self(_inner(item))}",
                )
            else:
                self.say(self.changing, f"{place}.append({self(item)})")

    def variable(self, holder: Any, path: Path, name: str, x: Any) -> None:
        if x is UNBOUND and not self.had(holder, path, name):
            return
        if type(holder) not in (dict, CellType):
            return self.attribute(holder, self.place(path), name, x)
        step = f"[{name!r}]" if type(holder) is dict else ".cell_contents"
        target = name if self.is_outside else self.place(path) + step
        text = f"del {target}" if x is UNBOUND else f"{target} = {self(_inner(x))}"
        self.say(self.changing, self.condition(x) + text)

    def had(self, holder: Any, path: Path, name: str) -> bool:
        guards, found = self.state.guards, _has(holder, name)
        guards.expect(f"{guards.constant(_has)}({path.variable}, {name!r}) is {found}")
        return found

    def attribute(self, holder: Any, place: str, name: str, x: Any) -> None:
        target = attribute_target(holder, place, name)
        if target and isinstance(x, Array):  # one statement gives it to all its places
            x.contents()
            entry = self.targets.setdefault((id(x), self.is_outside), (x, current().origin, []))
            entry[2].append(target)
        else:
            text = self.assignment(holder, place, name, _inner(x))
            self.say(self.changing, self.condition(x) + text)


def _has(holder: Any, name: str) -> bool:
    if type(holder) is CellType:
        return Slot(holder, CELL, 0, name).read() is not UNBOUND
    own = holder if type(holder) is dict else vars(holder) if isinstance(holder, type) else None
    return name in (attributes_of(holder) if own is None else own)


def _inner(x: Any) -> Any:
    """What is stored, on the paths where anything is."""
    return x.value if isinstance(x, OptionalValue) and x.otherwise is UNTOUCHED else x


def _is_literal(path: str) -> bool:
    return not any(mark in path for mark in "<(")
