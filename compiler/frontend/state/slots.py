"""The places whose contents a program can change, and what such a place may hold.

    y = 2 * x        params["w"] = y        self.h = y        y[0] = 1

Each of these writes one slot. `state` keeps the journal of those writes.
"""

from __future__ import annotations

import itertools
from enum import Enum
from types import CellType, MemberDescriptorType
from typing import Any
from weakref import WeakSet

tick = itertools.count(1).__next__  # orders the births of objects and regions


class Absent(Enum):
    UNBOUND = "a variable with no value"
    UNSET = "a value that nothing will read, such as the result before a `return`"
    UNTOUCHED = "a place outside the function, which still holds what it did before the call"


UNBOUND, UNSET, UNTOUCHED = Absent.UNBOUND, Absent.UNSET, Absent.UNTOUCHED
CELL = object()  # the key of a slot whose holder has `cell_contents`
WHOLE = object()  # and of one that is all the items of a list, however many


class Deferred:
    """A value that takes a step to get: a read from outside, or one that only some paths set."""

    def force(self) -> Any:
        raise NotImplementedError


class Kept(Deferred):
    """One that variables, containers and arguments hold as it is, until its value is needed."""

    __slots__ = ()


class Items(tuple):
    """What a `WHOLE` slot holds."""


class Unlisted:
    """The only item of a list whose own items Python does not hold: see `control/growth`."""

    def stand_in(self, real: list[Any]) -> StandIn:
        raise NotImplementedError


class StandIn:
    """What the user's code gets for such a list."""

    real: list[Any]

    def as_array(self) -> Any:
        raise NotImplementedError

    def as_list(self, use: str) -> list[Any]:
        raise NotImplementedError


class Lost(Unlisted):
    def __init__(self, why: Deferred) -> None:
        self.why = why

    def stand_in(self, real: list[Any]) -> StandIn:
        return self.why.force()


def is_unlisted(x: Any) -> bool:
    return type(x) in (list, Items) and len(x) == 1 and isinstance(x[0], Unlisted)


def real(x: Any) -> Any:
    return x.real if isinstance(x, StandIn) else x


def force(x: Any) -> Any:
    x = x.force() if isinstance(x, Deferred) else x
    return x[0].stand_in(x) if type(x) is list and is_unlisted(x) else x


class Slot:
    """A place that holds a value: a cell, `holder[key]`, or one of an object's `__slots__`."""

    __slots__ = ("born", "holder", "key", "name")

    def __init__(self, holder: Any, key: Any, born: int, name: str | None) -> None:
        self.holder, self.key, self.born, self.name = holder, key, born, name

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Slot) and self.holder is other.holder and self.key == other.key

    def read(self) -> Any:
        if self.key is WHOLE:
            return Items(self.holder)
        if type(self.key) is MemberDescriptorType:
            return getattr(self.holder, self.key.__name__, UNBOUND)
        if self.key is not CELL:
            present = not isinstance(self.holder, dict) or self.key in self.holder
            return self.holder[self.key] if present else UNBOUND
        try:
            return self.holder.cell_contents
        except ValueError:
            return UNBOUND

    def write(self, value: Any) -> None:
        """Without telling the journal. Programs write with `State.store`."""
        if self.key is CELL:
            self.holder.cell_contents = value
            if value is UNBOUND:
                del self.holder.cell_contents
        elif self.key is WHOLE:
            self.holder[:] = value if type(value) is Items else [Lost(value)]
        elif type(self.key) is MemberDescriptorType:
            self.key.__set__(self.holder, value)
            if value is UNBOUND:
                self.key.__delete__(self.holder)
        elif value is UNBOUND:
            self.holder.pop(self.key, None)
        else:
            self.holder[self.key] = value


class Flag(Slot):
    """A truth value of our own, which says whether a `break` or the like has been passed."""

    __slots__ = ()


def new_slot(value: Any, name: str | None = None, kind: type[Slot] = Slot) -> Slot:
    return kind(CellType() if value is UNBOUND else CellType(value), CELL, tick(), name)


class Memory:
    """Something that can be changed, and the others that may or may not be the very same."""

    def __init__(self, born: int, container: Any = None) -> None:
        self.born, self.container = born, container
        self.serial = tick()  # which stays its own
        self.address: tuple[Any, ...] | None = None  # if it may be another: see `control/addresses`
        # Weakly, or a variable that passes many joins would collect every value that it ever had.
        self.aliases: WeakSet[Any] = WeakSet()

    def may_alias(self, others: set[Any]) -> None:
        for other in others - {self}:
            self.aliases.add(other)
            other.aliases.add(self)
