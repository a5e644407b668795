"""The twins of what a model holds. They take the place of its floats while `grad` runs it.

    net.params["W"] is net.layer.W        both places get one twin, and so one gradient

A model is too large to read whole: it may hold logs, data and the caches of earlier calls. So a
twin is made only when the call reads that attribute, or imports that container.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from types import CellType
from typing import Any

import numpy as np

from ..arrays.arrays import Array
from ..arrays.outside import Outside
from ..arrays.views import likewise, whole_of
from ..control import shadows
from ..control.joins import OptionalValue
from ..state.holders import Attribute, bound_in, entries_of, is_holder, parts_of, put, reachable
from ..state.slots import CELL, UNBOUND, Slot, force, is_unlisted
from ..state.ties import is_tied
from . import overlaps
from .arguments import number_name
from .twins import Twin, Twins, is_float, is_int

FIXED = "Python needs this float, so it has no gradient"  # a hint, with its name
Place = tuple[Any, ...]  # a holder's identity, its key, and then positions in tuples


class Variation:
    def __init__(self, twins: Twins) -> None:
        self.twins, self.state, self.identity = twins, twins.state, twins.state.outer.identity
        self.members: dict[int, Any] = {}  # the holders whose arrays may vary
        self.arrays: set[int] = set()  # the arrays that do
        self.roots: list[Any] = []
        self.real: dict[int, np.ndarray] = {}  # by its identity, each float array from outside
        self.whole: set[int] = set()  # the holders whose numbers do
        self.places: set[Place] = set()  # and what `wrt` names itself
        self.found: dict[int | Place, Twin | None] = {}  # None for a number that is fixed
        self.views: dict[int, Array] = {}  # of twins, by the id of the same view of the original
        self.before: dict[int, dict[Any, Any]] = {}  # the entries of holders when it began
        self.swapped: list[Any] = []  # the stand-ins that hold twins
        self.is_pristine = True  # whether the real model was then what the capture saw

    def now(self, x: Any) -> Any:
        """The stand-in if there is one, and otherwise the real thing."""
        x = x.thing if isinstance(x, Outside) else x.value if isinstance(x, OptionalValue) else x
        return self.state.guards.imported.get(id(x), (x, x))[1]

    def untied(self, x: Any) -> Any:
        """The same, but for a view that is tied it is the array which that is of."""
        if is_tied(x := self.now(x)):
            return self.now(x.base)
        return whole_of(x) if id(self.state.outer.original(x)) in self.state.outer.views else x

    def around(self, x: Any) -> Array | None:
        """The largest varied array that `x` is a view of. Then it is no parameter of its own."""
        found = None
        while isinstance(x, Array) and (x := x.parent) is not None:
            found = x if (key := self.identity(x)) in self.arrays or key in self.found else found
        return found

    def entries(self, x: Any) -> dict[Any, Any]:
        assigned = {Attribute(name): item for name, item in shadows.assigned(x).items()}
        return {k: item for k, item in (entries_of(x) | assigned).items() if item is not UNBOUND}

    def reach(self, x: Any) -> Iterator[Any]:
        def parts(x: Any) -> list[Any]:
            return list(
                map(self.untied, self.entries(x).values() if shadows.assigned(x) else parts_of(x))
            )

        return reachable(self.untied(x), parts)

    def add(self, root: Any, target: Any, place: Place | None, by_any_name: bool) -> bool:
        """Varies `target`, wherever `root` holds its arrays. Says whether it holds a float."""
        self.roots.append(root)
        for x in self.reach(root):
            self.note_array(x)
            self.members.update(
                (self.identity(y), y) for y in ([x] if is_holder(x) else bound_in(x))
            )
        self.places.update([place] if place else [])
        has_floats = is_float(target) or is_int(target)
        for x in self.reach(target):
            if isinstance(x, Array) and is_float(x) and by_any_name and x.parent is None:
                self.found[self.identity(x)] = self.twins.in_place(x)
            elif isinstance(x, (Array, np.ndarray)) and is_float(x):
                self.arrays.add(self.identity(x))
            elif is_holder(x):
                self.whole.add(self.identity(x))
            is_flat = not has_floats and (is_holder(x) or isinstance(x, tuple))
            has_floats |= is_float(x) or (is_flat and any(map(is_float, entries_of(x).values())))
        return has_floats

    def note_array(self, x: Any) -> None:
        source = self.state.outer.sources.get(id(self.state.outer.original(x)))
        if isinstance(thing := source.thing if source else x, np.ndarray) and is_float(thing):
            self.real[self.identity(x)] = thing

    def keep_untied(self) -> None:
        """At the end of the call, when it is known what that has read and what it has replaced.

        An array that it has read, but not through the model, is only an input that a layer keeps.
        """
        if any(twin.made is twin.original for twin in self.own_twins().values()):  # by any name
            for source in self.state.outer.all_sources():
                if not source.is_argument:
                    self.note_array(source.stand_in)
        if len(self.real) < 2:
            return
        varied = {id(x) for key, x in self.real.items() if key in self.arrays or key in self.found}
        idle = {id(self.real[key]) for key in (self.arrays & self.real.keys()) - self.found.keys()}
        idle -= {id(self.real[key]) for key in self.found if key in self.real}
        inputs = idle & {id(source.thing) for source in self.state.outer.all_sources()}
        held = list({id(x): x for x in self.real.values() if id(x) not in inputs}.values())
        now = (self.identity(x) for root in self.roots for x in self.reach(root))
        lasting = {id(self.real[key]) for key in now if key in self.real}
        overlaps.keep_untied(held, lasting, varied)

    def begin(self, variables: list[tuple[Any, str]]) -> None:
        """Swaps in the twins of all that the capture has in hand already."""
        outer = self.state.outer
        for key, x in self.members.items():
            self.is_pristine &= key not in outer.altered and not shadows.assigned(x)
            if self.state.is_inside(x) and is_holder(x):
                self.swap(key, x)
            elif shadows.assigned(x):
                self.before[key] = self.entries(x) if is_holder(x) else {}
                variables += [(x, name) for name in shadows.assigned(x)]
        for holder, name in variables:
            if self.state.birth(holder):
                slot = Slot(holder, CELL, 0, name)
            elif name in shadows.assigned(holder):
                slot = Slot(outer.shadows[id(holder)].values, name, 0, name)
            else:
                continue
            self.swapped.append(slot)
            slot.write(self.vary_entry(holder, name, slot.read()))

    def take_in(self, thing: Any, made: Any) -> None:
        """The call has just imported this."""
        if id(thing) in self.members and is_holder(made):
            self.swap(id(thing), made)

    def swap(self, key: int, x: Any) -> None:
        if is_unlisted(x):
            raise force(x).refusal("the gradient of an object")
        self.before[key] = entries = entries_of(x)
        self.swapped.append(x)
        for step, item in entries.items() if not isinstance(x, set) else ():
            if (varied := self.vary(item, (key, step))) is not item:
                put(x, step, varied)

    def vary_entry(self, holder: Any, name: str, x: Any) -> Any:
        """What the call finds in an attribute or a variable that holds `x`."""
        place = id(holder), Attribute(name)
        is_named = any(named[:2] == place for named in self.places)
        return self.vary(x, place) if is_named or id(holder) in self.members else x

    def vary(self, x: Any, place: Place) -> Any:
        if isinstance(x, Outside):
            is_number = is_float(x.thing) or (is_int(x.thing) and place in self.places)
            return self.vary(x.force(), place) if is_number or isinstance(x.thing, tuple) else x
        if isinstance(x, OptionalValue):
            inner = self.vary(x.value, place)
            return x if inner is x.value else dataclasses.replace(x, value=inner)
        if isinstance(x, tuple):
            items = [self.vary(item, (*place, k)) for k, item in enumerate(x)]
            if all(a is b for a, b in zip(items, x)):
                return x
            self.twins.stands_for(made := tuple.__new__(type(x), items), x)
            return made
        if (whole := self.around(x)) is not None:
            if id(x) not in self.views and (varied := self.vary(whole, place)) is not whole:
                self.views[id(x)] = likewise(x, whole, varied)
                self.twins.stands_for(self.views[id(x)], x)
            return self.views.get(id(x), x)
        key = self.identity(x) if isinstance(x, Array) else place
        if key not in self.found:
            if not (key in self.arrays if isinstance(x, Array) else self.is_varied(x, place)):
                return x
            self.found[key] = self.twins.of(x, number_name(place[1]))
        return twin.made if (twin := self.found[key]) and twin.made is not twin.original else x

    def is_varied(self, number: Any, place: Place) -> bool:
        if any(place[:end] in self.places for end in range(2, len(place) + 1)):
            return is_float(number) or is_int(number)
        if place[0] not in self.whole or not is_float(number):
            return False
        if (FIXED, name := number_name(place[1])) in self.state.hints:
            self.found[place] = None
            return False
        self.state.outer.varied_numbers[name] = None
        return True

    def varies(self, holder: Any, name: str | None) -> bool:
        """Whether code that reads the real thing would miss a twin."""
        if name and (id(holder), Attribute(name)) in self.places:
            return True
        if id(holder) not in self.members:
            return False
        held = self.reach(holder.cell_contents if type(holder) is CellType else holder)
        numbers = entries_of(holder).items() if id(holder) in self.whole else ()
        is_varied = any(
            self.is_varied(x, (id(holder), key)) for key, x in numbers if type(x) is float
        )
        return is_varied or any(self.identity(x) in self.arrays for x in held)

    def holds_any(self) -> bool:
        """Whether anything is varied that a helper could reach without being passed it."""
        return bool(self.members or self.places)

    def own_twins(self) -> dict[int | Place, Twin]:
        return {key: twin for key, twin in self.found.items() if twin}
