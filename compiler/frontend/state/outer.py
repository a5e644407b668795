"""What a capture has met of the world outside it, and what it has changed there.

    w -= rate * g         the stand-in of an array gets new contents
    params["b"] = b       that of a container gets a new item
    self.calls += 1       an object has no stand-in, but a shadow that holds what is assigned

Nothing real changes during a capture. At its end, `effects/changes` compares each stand-in with how
it began, and reads the shadows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from compiler.ir.nodes import Origin

from .holders import entries_of, is_holder
from .slots import Memory, Slot, tick

if TYPE_CHECKING:
    from .guards import Path


@dataclass(eq=False)
class Source:
    """The array or container that a stand-in stands for."""

    stand_in: Any
    thing: Any
    path: Callable[[], Path]  # which the guards follow only if it is asked for
    before: Any  # the stand-in's entries, or its contents
    is_argument: bool = False
    origin: Origin | None = None  # of the latest change
    patches: list[Slot] = field(default_factory=list)  # see `arrays/patches`
    is_rewritten: Slot | None = None  # a flag: whether the patches are not all that has changed
    has_more_patches: bool = False  # whether a write into a part of it is not among them


@dataclass(eq=False)
class Shadow:
    """What the call has assigned to the attributes of an object, to globals, or to a cell."""

    holder: Any
    values: dict[str, Any] = field(default_factory=dict)
    read: dict[str, Any] = field(default_factory=dict)  # what was found there before that
    before: dict[str, Any] = field(default_factory=dict)  # the same, as the first value of a slot
    keys: dict[str, Any] = field(default_factory=dict)  # by which the history knows that
    origins: dict[str, Origin] = field(default_factory=dict)


class Outer:
    def __init__(self) -> None:
        self.sources: dict[int, Source] = {}  # by the id of the stand-in, and of an array's buffer
        self.views: dict[int, Source] = {}  # by the same, of those that are tied: see `ties`
        self.shadows: dict[int, Shadow] = {}  # by the id of the holder
        self.altered: set[int] = set()  # the ids of the real containers that are changed
        self.appended: set[int] = set()  # and of the lists that were first met in an `append`
        # By a holder's id and a key: whether that entry has been assigned, on the path so far.
        self.assigned: dict[tuple[int, Any], Slot] = {}
        self.rearranged: set[int] = set()  # the holders of which that does not tell everything
        self.histories: dict[int, tuple[Any, Any]] = {}  # the logs that are read whole, with rows
        self.wholes: dict[int, Any] = {}  # the object of each `__dict__`, by its id
        self.attribute_dicts: dict[int, tuple[Any, dict]] = {}  # see `attributes.as_dict`
        self.twins: dict[int, tuple[Any, Any]] = {}  # each with its original: see `effects/twins`
        self.varied_numbers: dict[str, None] = {}  # the attributes that are floats, under `grad`
        self.stale: dict[tuple[int, str], str] = {}  # each with the external that may change it
        self.start = tick()
        # Of views, each with its number and the shape that it starts from: see `control/addresses`.
        self.steps: dict[Any, tuple[int, Any]] = {}
        self.has_lost_steps = False  # whether those of some view did not fit in its address
        self.in_rows: set[Memory] = set()  # what the lists that grow have been given
        self.rows_may_share = False  # whether two of their rows may be one memory

    def add(self, stand_in: Any, thing: Any, path: Callable[[], Path], **about: Any) -> None:
        buffer = None if is_holder(stand_in) else vars_of(stand_in).get("buffer")
        before = entries_of(stand_in) if is_holder(stand_in) else buffer and buffer.cell_contents
        source = self.sources[id(stand_in)] = Source(stand_in, thing, path, before, **about)
        if buffer:
            self.sources[id(buffer)] = source

    def all_sources(self) -> list[Source]:
        return list(dict.fromkeys(self.sources.values()))

    def source_of(self, x: Any) -> Source | None:
        return self.sources.get(id(x)) or self.views.get(id(x))

    def note_change(self, stand_in: Any, origin: Origin) -> bool:
        """Says whether the change will get through to what it stands for."""
        source = self.sources.get(id(self.wholes.get(id(stand_in), stand_in)))
        if source:
            source.origin = origin
            self.altered.add(id(source.thing))
        return source is not None

    def changed_contents(self) -> list[Any]:
        """What all that the call has changed holds now."""
        found = [x for shadow in self.shadows.values() for x in shadow.values.values()]
        for x in (source.stand_in for source in self.sources.values() if source.origin):
            if is_holder(x):
                found += entries_of(x).values()
            else:  # an array, or a log
                found += map(Slot.read, [x.buffer.slot] if vars_of(x) else x.entries)
        return found

    def original(self, x: Any) -> Any:
        """What `x` is outside every `grad`."""
        while id(x) in self.twins:
            x = self.twins[id(x)][1]
        return x

    def identity(self, x: Any) -> int:
        """The same for a real thing, for its stand-in, and for the twins of that."""
        source = self.sources.get(id(x := self.original(x)))
        return id(source.thing if source and not source.is_argument else x)


def vars_of(x: Any) -> dict[str, Any]:
    return vars(x) if type(x).__dictoffset__ else {}
