"""A list from outside that the call only adds to. Its old items are neither read nor guarded.

    self.losses.append(loss)        one build serves the list at every length

It can tell its length and its last items, and `growth/histories` lets NumPy and loops read all of
it. Any other use starts the capture again, with the whole list imported.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from types import CellType
from typing import TYPE_CHECKING, Any, NoReturn

from compiler.errors import UnsupportedError
from compiler.ir.builder import current
from compiler.ir.pytrees.trees import Leaf
from compiler.ir.sizes import at_most

from ..state.slots import CELL, UNTOUCHED, Deferred, Slot, force, is_unlisted
from ..state.state import capture_state
from .callbacks import Callbacks

if TYPE_CHECKING:
    from .outside import Outside

GROWS, IS_READ = "the list only grows", "the list is read"  # hints, each with the list's id
IN_RUNS = "the list is read after an append that only some paths make"
MAX_BACK = 4  # items from the end, of which it is known only at run time whether they are new


def is_log(thing: Any) -> bool:
    state = capture_state()
    grows = id(thing) in state.outer.appended or (GROWS, id(thing)) in state.hints
    return type(thing) in (list, deque) and grows and (IS_READ, id(thing)) not in state.hints


@dataclass(eq=False)
class Run(Leaf):
    """The entry for all that a loop adds. It is a list, which grows like any other."""

    items: list[Any]


class Log:
    __slots__ = ("copies", "entries", "outside")

    def __init__(self, outside: Outside) -> None:
        guards = capture_state().guards
        guards.expect(f"type({outside.path.variable}) is {guards.constant(type(outside.thing))}")
        self.outside = outside
        self.entries: list[Slot] = []  # one for each `append`, UNTOUCHED on a path without it
        self.copies: list[list[Any]] = []  # that something may still be walking

    def __example__(self) -> Any:
        return type(self.outside.thing)()

    def append(self, item: Any) -> None:
        state = capture_state()
        for copy in self.copies:
            Callbacks.call(copy.append, (item,), {})
        if state.is_in_a_loop() or (IN_RUNS, id(self.outside.thing)) in state.hints:
            return Callbacks.call(self._run().append, (item,), {})
        state.outer.note_change(self, current().origin)
        self.entries.append(Slot(CellType(UNTOUCHED), CELL, 0, self.outside.path.name))
        state.store(self.entries[-1], item)

    def _run(self) -> list[Any]:
        state, name = capture_state(), self.outside.path.name
        state.outer.note_change(self, current().origin)
        if not self.entries or not isinstance(self.entries[-1].read(), Run):
            run = Run([])
            state.births[id(run.items)] = 1, run.items  # it has been empty since the call began
            state.list_names[id(run.items)] = name
            self.entries.append(Slot(CellType(run), CELL, 0, name))
        return self.entries[-1].read().items

    def extend(self, items: Any) -> None:
        if isinstance(items := force(Callbacks.call(list, (items,), {})), list):
            for item in items:
                self.append(item)
        elif self.copies:
            self.read_whole()
        else:
            Callbacks.call(self._run().extend, (items,), {})

    def __iadd__(self, items: Any) -> Log:  # type: ignore[misc]
        self.extend(items)
        return self

    def added(self) -> list[Any]:
        """The new items, of which those that only some paths add are optional."""
        found: list[Any] = []
        for x in map(Slot.read, self.entries):
            found += x.items if isinstance(x, Run) and not is_unlisted(x.items) else [x]
        return [x for x in found if x is not UNTOUCHED]

    def surely_added(self) -> list[Any]:
        if getattr(self.outside.thing, "maxlen", None) is not None:
            self.read_whole()
        if any(isinstance(x, Deferred) for x in self.added()):
            if (hint := (IN_RUNS, id(self.outside.thing))) in capture_state().hints:
                self.read_whole()
            self._start_again(hint)
        return self.added()

    def _read(self, code: str, found: Any) -> Outside:
        path = self.outside.path
        return type(self.outside)(found, capture_state().guards.follow(path, code, path.name))

    def variations(self) -> list[Any]:
        """The derivatives that are being taken by what it holds."""
        return [x for x in capture_state().variations if id(self.outside.thing) in x.members]

    def _old_item(self, place: int) -> Any:
        found = self._read(f"{{}}[{place}]", self.outside.thing[place])
        for variation in self.variations():
            if place >= 0:  # It may be the same as one that is counted from the end.
                self.read_whole()
            found = variation.vary(found, (id(self.outside.thing), place))
        return found

    def length(self) -> Any:
        added, old = self.surely_added(), self._read("len({})", len(self.outside.thing))
        if history := capture_state().guards.history:
            history.written.add(old.path.key)
        runs = [Callbacks.call(len, (x.items,), {}) for x in added if isinstance(x, Run)]
        return old.force() + sum(runs, len(added) - len(runs))

    def __getitem__(self, key: Any) -> Any:
        added, old = self.surely_added(), self.outside.thing
        if runs := [k for k, x in enumerate(added) if isinstance(x, Run)]:
            before, run = added[: runs[-1]], force(added[runs[-1]].items)
            added = added[runs[-1] + 1 :]
            if type(key) is not int or key >= 0:
                self.read_whole()
            if at_most(-key, run.count + len(added)):
                return added[key] if -key <= len(added) else run[key + len(added)]
            if runs[1:] or -key > MAX_BACK:
                self.read_whole()
            return self._from_the_end(before, run, -key - len(added))
        match key:
            case int() if -len(added) <= key < 0:
                return added[key]
            case int() if -len(old) <= (place := key + len(added) * (key < 0)) < len(old):
                return self._old_item(place)
            case slice(start=int(start), stop=None, step=None) if start < 0 and type(old) is list:
                more = start + len(added)
                before = force(self._read(f"{{}}[{more}:]", old[more:])) if more < 0 else []
                if self.variations():
                    before = [force(self._old_item(k)) for k in range(-len(before), 0)]
                return capture_state().register([*before, *added[start:]])
        self.read_whole()

    def _from_the_end(self, before: list[Any], run: Any, back: int) -> Any:
        """`[*old, *before, *run][-back]`, where the run may be too short to hold it."""
        old, guards = self.outside.thing, capture_state().guards
        wanted = max(back - len(before), 0)
        count = self._read(f"min(len({{}}), {wanted})", min(len(old), wanted))
        guards.expect(f"{count.path.variable} == {count.thing}")
        last = [self._old_item(k) for k in range(-count.thing, 0)]
        if guards.history:
            guards.history.written.update(x.path.key for x in last if isinstance(x, type(count)))
        try:
            return run.preceded_by([*map(force, last), *before[-back:]])[-back]
        except UnsupportedError:
            self.read_whole()

    def read_whole(self, *_: Any) -> NoReturn:
        self._start_again((IS_READ, id(self.outside.thing)))

    def _start_again(self, hint: tuple[str, int]) -> NoReturn:
        capture_state().start_again(hint)
        raise UnsupportedError(f"all of `{self.outside.path.text}` is needed here")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.outside.thing, name):
            raise AttributeError(name)
        self.read_whole()

    __iter__ = __len__ = __eq__ = __repr__ = __setitem__ = __delitem__ = read_whole
    __add__ = __radd__ = __mul__ = __reduce_ex__ = read_whole
    __hash__ = None  # type: ignore[assignment]
