"""Aliases across a join. What comes out of it is a new object that may be one of the old ones.

    y = a if test else b        `y` may be `a`, and may be `b`
    y[0] = 1                    so reading either of those is refused from here on

The same holds for lists, dicts and other objects, and between the things that come out together.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..arrays.arrays import Array, MemoryOrder
from ..state.slots import Absent, Memory, Slot
from .addresses import memory_of
from .collecting import CollectedList
from .growth import forms as grown
from .growth.freezing import freeze
from .joins import VARIES, AbstractValue, OptionalValue, parts_of, split_object

Place = tuple[Any, ...]  # a slot, and the positions that lead from its value to a part of it


class Sharing:
    def __init__(self, horizon: int) -> None:
        self.horizon = horizon  # what is younger cannot be reached after the join
        self.outer: set[tuple[Place, Memory]] = set()
        self.pairs: set[tuple[Place, Place]] = set()
        self.layouts: set[tuple[Place, MemoryOrder]] = set()  # those that are not contiguous

    def note(self, forms: dict[Slot, AbstractValue], values: dict[Slot, Any]) -> bool:
        """Takes in the values on one path, and says whether that added anything."""
        before = len(self.outer), len(self.pairs), len(self.layouts)
        found = changeable(forms, values)
        holders: dict[Memory, list[Place]] = {}
        for place, x in found.items():
            holders.setdefault(memory_of(x), []).append(place)
        for place, x in found.items():
            reach = {memory_of(x), *memory_of(x).aliases}
            self.outer.update((place, m) for m in reach if m.born < self.horizon)
            self.pairs.update((place, other) for m in reach for other in holders.get(m, ()))
            if isinstance(x, Array) and x.layout is not MemoryOrder.CONTIGUOUS:
                self.layouts.add((place, x.layout))
        self.pairs -= {(place, place) for place in found}
        return before != (len(self.outer), len(self.pairs), len(self.layouts))

    def link(self, forms: dict[Slot, AbstractValue], values: dict[Slot, Any]) -> None:
        """Marks what `rebuild` has made."""
        found = changeable(forms, values)
        pairs = ((a, memory_of(found[b])) for a, b in self.pairs if b in found)
        for place, other in (*self.outer, *pairs):
            if place in found and type(other) is type(memory := memory_of(found[place])):
                memory.may_alias({other})
        for place, layout in self.layouts:
            if isinstance(x := found.get(place), Array):
                x.layout = min(x.layout, layout)


def changeable(forms: dict[Slot, AbstractValue], values: dict[Slot, Any]) -> dict[Place, Any]:
    """The arrays and the containers that vary."""
    return dict(
        part for slot, form in forms.items() for part in _parts(form, values[slot], (slot,))
    )


def _parts(form: AbstractValue, x: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    if form.value is not VARIES or x is None or isinstance(x, Absent):
        return
    if form.kind == "maybe":
        is_own = isinstance(x, OptionalValue) and x.otherwise is form.detail
        yield from _parts(form.parts[0], x.value if is_own else x, place)
    elif form.kind == "grown" or (form.kind == "node" and split_object(x)):
        if form.kind == "grown":
            freeze(grown.to_store(form, x))
        elif isinstance(x, CollectedList):
            freeze(x)
        elif not isinstance(x, tuple):
            yield place, x
        items = x.head if form.kind == "grown" else parts_of(form, x)
        for position, (part, item) in enumerate(zip(form.parts, items)):
            yield from _parts(part, item, (*place, position))
    elif form.kind == "array" and isinstance(x, Array):
        yield place, x
