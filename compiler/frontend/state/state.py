"""What one capture knows, and the journal that lets it run both sides of a test.

    with capture_state().region() as region:        if x > 0:
        ...                                   y = 2 * x        one slot is written: `y`
    region.changes                        {y: 2 * x}, and `y` is again what it was before

A region notes the writes to slots that are older than itself, and undoes them when it ends.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from types import CellType
from typing import TYPE_CHECKING, Any, NoReturn

from compiler.errors import Location, Stack, UnsupportedError
from compiler.ir.builder import Builder, current
from compiler.ir.names import Namer
from compiler.ir.nodes import Binding, Origin

from .holders import Attribute
from .limits import MAX_NESTING, too_deep
from .outer import Outer
from .slots import CELL, WHOLE, Deferred, Memory, Slot, is_unlisted, tick

if TYPE_CHECKING:
    from .guards import Guards

WHOLE_LISTS = "a list has an item assigned, and then changes its length"  # a hint


class Poison(Deferred):
    """Stands for a value that the compiler lost track of. It is an error only if it is read."""

    def __init__(self, problem: str, advice: str, hint: Hashable = None) -> None:
        self.problem, self.advice = problem, advice
        # What would keep it, at a price: a loop to unroll, or a join to make dynamically sized. If
        # it turns out to be read, the capture starts again with this among its hints.
        self.hint = hint

    def force(self) -> NoReturn:
        if self.hint is not None:
            capture_state().wanted_hints.add(self.hint)
        raise UnsupportedError(self.problem, self.advice)


def sealed(problem: str, advice: str) -> UnsupportedError:
    """For a change that cannot leave a function of the module, but could if that were inlined."""
    error = UnsupportedError(problem, advice)
    error.is_sealed = True
    return error


class Kind(Enum):
    DATA = "a test or a loop that depends on data"
    SEALED = "a kernel, a gradient rule, an ODE, or a `@function` that recurses or has one"
    DIFFERENTIATED = "a differentiated function"
    TRIAL = "a stretch of plain code that may be taken back"


@dataclass(eq=False)
class Region:
    kind: Kind
    start: int
    bindings: list[Binding] = field(default_factory=list)
    saved: dict[Slot, Any] = field(default_factory=dict)  # the values from before
    changes: dict[Slot, Any] = field(default_factory=dict)  # the values at the end
    assumes: tuple[Any, bool] | None = None  # a test, and its outcome in here
    before_changes: int | None = None  # how many bindings came before the first change
    resized: list[Any] = field(default_factory=list)  # so that it cannot be taken back
    clock: Slot | None = None  # of a loop, if it counts iterations: see `control/addresses`
    iteration: Any = 0  # and the count in here


@dataclass(eq=False)
class Scope:
    """The outermost block of a function, where its constants are defined."""

    builder: Builder
    bindings: list[Binding]
    constants: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    is_inline: bool = False  # whether its bindings will become part of the scope around it


class State:
    def __init__(self, guards: Guards, hints: Collection[Hashable] = ()) -> None:
        self.guards = guards
        self.hints = hints  # that an earlier attempt has found
        self.wanted_hints: set[Hashable] = set()  # and those that this one finds
        self.is_void = False  # whether it must start again with those, even if it succeeds
        self.regions: list[Region] = []
        self.outer = Outer()  # what it has met of the world outside, and has changed there
        self.variations: list[Any] = []  # of the derivatives that are being taken
        self.scopes: list[Scope] = []
        self.births: dict[int, tuple[int, Any]] = {}  # of the Python objects made in this capture
        self.arguments: set[int] = set()  # the ids of the containers that are arguments
        self.argument_names: dict[int, tuple[str, Any]] = {}  # the first of each, and what has it
        self.fleeting: set[int] = set()  # and of the items of a list that is kept as arrays
        self.memories: dict[int, Memory] = {}  # of the containers that have met at a join
        self.scaffolding: set[int] = set()  # bindings of our own, dropped if nothing needs them
        self.handlers: list[Any] = []  # the exception classes of the open `try` statements
        self.traps: dict[int, Exception] = {}  # what Python would raise, by the id of its check
        self.raised: BaseException | None = None  # by the latest `raise` or `assert`
        self.definitions: dict[int, Any] = {}  # of the functions made here, by the id of their code
        self.finished: list[Any] = []  # the copies of each `@function` that still stand
        self.symbols = Namer()  # the names of the symbolic sizes
        self.collected: dict[int, Any] = {}  # the arrays behind the lists of long comprehensions
        self.by_item: set[int] = set()  # the ids of the lists whose items the journal has as slots
        self.whole: dict[int, Slot] = {}  # and the one slot of each list that it has whole
        self.stand_ins: dict[int, Any] = {}  # of the lists that have grown
        self.list_names: dict[int, str] = {}
        self.fallbacks: set[Hashable] = set()  # the hints to try if it fails, and wants no others
        self.made_up_names: dict[Any, Any] = {}  # the variables that are named after a position
        self.names: Any = None  # all that the variables are called, if `adjoints` has asked
        self.long_loops: set[Hashable] = set()  # the `while` loops that have outlasted a trial
        self.carried: dict[Hashable, Any] = {}  # by each inner loop, when it was last staged
        self.overrun: dict[int, Any] = {}  # iterators that may have given more than was used
        self.overrunning: list[Any] | None = None  # those that are being asked for such an item
        self.met_unordered = False  # whether an input is not in C order
        self.no_axes: set[str] = set()  # the names of the inputs that are arrays of no axes
        self.variants: dict[str, Any] = {}  # by name, of the inputs that are narrow integers
        self.writes = 0
        self.returned_at: Stack = ()  # where the latest call ended
        self.depth = 0  # of calls
        self.in_library: Location | None = None  # the line being walked, if it is a library's
        self.warning_filters = list(warnings.filters)  # before the function adds its own
        self.print_options: dict[str, Any] = {}  # of the `np.printoptions` blocks that are open
        self.displaying = False  # whether the text being made is the message of an exception

    def register(self, thing: Any) -> Any:
        if not self.guards.has_met(thing):
            self.births.setdefault(id(thing), (tick(), thing))
        return thing

    def register_part(self, part: Any, whole: Any) -> None:
        """An object's `__dict__`, which may be changed just when the object may."""
        self.births[id(part)] = self.birth(whole), part
        if id(whole) in self.arguments:
            self.arguments.add(id(part))
        self.outer.wholes[id(part)] = whole
        if id(whole) in self.memories:
            self.memories[id(part)] = self.memories[id(whole)]

    def is_inside(self, thing: Any) -> bool:
        """Whether nothing but this capture can change what an object holds."""
        return id(thing) in self.births or id(thing) in self.guards.copies

    def birth(self, thing: Any) -> int:
        """When an object was made, or 0 if it comes from outside."""
        return self.births.get(id(thing), (0,))[0]

    def store(self, slot: Slot, value: Any) -> None:
        regions = self.regions
        if regions and slot.born < regions[-1].start:
            if not self.may_store(slot):
                what = f"`{slot.name}`" if slot.name else "something"
                problem = f"{what} is changed inside {Kind.SEALED.value}, but belongs outside it"
                raise sealed(problem, "Return the new value instead.")
            if not regions[-1].saved:
                regions[-1].before_changes = len(regions[-1].bindings)
            if slot not in regions[-1].saved:
                regions[-1].saved[slot] = slot.read()
        slot.write(value)

    def assign(self, slot: Slot, value: Any, holder: Any, key: Any) -> None:
        """Stores an entry. On a path that does not, the real one stays the very thing it was."""
        outer, is_same = self.outer, slot.read() is value  # as after `self.w *= 2`
        self.store(slot, value)
        if id(holder) in outer.wholes:
            holder, key = outer.wholes[id(holder)], Attribute(key)
        if not is_same and (id(holder) in outer.sources or id(holder) in outer.shadows):
            flag = Slot(CellType(False), CELL, 0, "assigned")
            if (flag := outer.assigned.setdefault((id(holder), key), flag)).read() is not True:
                self.store(flag, True)

    def may_store(self, slot: Slot) -> bool:
        return not any(r.kind is Kind.SEALED and slot.born < r.start for r in self.regions)

    def memory_of(self, container: Any) -> Memory:
        if id(container) not in self.memories:
            self.memories[id(container)] = Memory(self.birth(container), container)
        return self.memories[id(container)]

    def will_change(self, thing: Any, name: str) -> None:
        """Refuses a change that would be lost, and loses whatever else the object may be."""
        self.writes += 1
        others = self.memory_of(thing).aliases if id(thing) in self.memories else ()
        for x in (thing, *(other.container for other in others)):
            is_followed = x is thing and self.outer.note_change(x, current().origin)
            if id(x) in self.arguments and not is_followed:
                problem = (
                    f"cannot change {name}, which {'is' if x is thing else 'may be'} an argument"
                )
                advice = "The caller would not see the change. Change a copy, and return it."
                raise sealed(problem, advice)
            if id(x) in self.fleeting:
                problem = f"cannot change {name}: it is an item of a list that is kept as an array"
                raise UnsupportedError(
                    problem, "Make the array, with `np.array`, and write into that."
                )
            if not self.birth(x) and not is_followed:
                lives = "lives" if x is thing else "may be one that lives"
                raise UnsupportedError(
                    f"cannot change {name}, which {lives} outside the compiled function",
                    "A call can change arrays, lists, dicts and your own objects. Change this one "
                    "outside, and pass in what it gives.",
                )
        for other in sorted(others, key=lambda other: other.born):
            self._lose(other)

    def _lose(self, memory: Memory) -> None:
        x = memory.container
        problem = f"this {type(x).__name__} may have been changed through another name, or may not"
        lost = Poison(problem, "Which one a name means depends on data here. Change a copy.")
        if self.is_whole(x):
            return self.store(self.slot_of(x), lost)
        self.by_item.add(id(x))
        holder = x if isinstance(x, (dict, list)) else getattr(x, "__dict__", None)
        if holder is None:
            lost.force()
        for key in range(len(holder)) if isinstance(holder, list) else list(holder):
            self.store(Slot(holder, key, memory.born, None), lost)

    def is_whole(self, x: Any) -> bool:
        """Whether `x` is a list that the journal has as one slot, so that its length may change."""
        is_known = id(x) in self.whole or WHOLE_LISTS in self.hints or is_unlisted(x)
        return type(x) is list and is_known

    def slot_of(self, items: list[Any]) -> Slot:
        slot = Slot(items, WHOLE, self.birth(items), self.list_names.get(id(items), "items"))
        return self.whole.setdefault(id(items), slot)

    def _take_whole(self, x: Any) -> bool:
        if type(x) is list and id(x) in self.by_item:
            self.wanted_hints.add(WHOLE_LISTS)
        return type(x) is list and id(x) not in self.by_item and bool(self.slot_of(x))

    def check_resizable(self, thing: Any, name: str) -> None:
        """Refuses a change that the journal cannot follow, unless it happens unconditionally."""
        others = self.memory_of(thing).aliases if id(thing) in self.memories else ()
        are_lists = all([self._take_whole(other.container) for other in others])
        self.outer.rearranged.add(id(self.outer.wholes.get(id(thing), thing)))
        self.will_change(thing, name)
        if not are_lists:
            problem = f"cannot resize {name}: which one it is depends on data"
            raise UnsupportedError(problem, "Change a copy.")
        kinds = {region.kind for region in self.regions if self.birth(thing) < region.start}
        is_followed = self.is_whole(thing) or kinds & {Kind.DATA, Kind.TRIAL}
        if is_followed and Kind.SEALED not in kinds and self._take_whole(thing):
            slot = self.slot_of(thing)
            return self.store(slot, slot.read()) if slot not in self.regions[-1].saved else None
        for region in self.regions:
            if self.birth(thing) < region.start:
                if region.kind not in (Kind.TRIAL, Kind.DIFFERENTIATED):
                    raise (sealed if region.kind is Kind.SEALED else UnsupportedError)(
                        f"cannot change {name} inside {region.kind.value}",
                        "Only a list can change its length there. Append to a list, or make an "
                        "array first, with `out = np.zeros(...)`, and fill it with `out[i] = ...`.",
                    )
                region.resized.append(thing)

    @contextmanager
    def region(self, kind: Kind = Kind.DATA, start: int | None = None) -> Iterator[Region]:
        with self.inside(Region(kind, start or tick())) as region:
            yield region

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        """Enters a region, or goes back to the end of one, and undoes its writes afterwards."""
        builder = current()
        outer, builder.bindings = builder.bindings, region.bindings
        self.regions.append(region)
        for slot, value in region.changes.items():
            slot.write(value)
        try:
            if self.nesting() > MAX_NESTING:
                raise too_deep(f"tests and loops on data nest more than {MAX_NESTING} deep")
            yield region
        except Exception as error:  # the program up to it may explain it
            vars(error)["emitted"] = region.bindings + vars(error).get("emitted", [])
            raise
        finally:
            self.regions.pop()
            builder.bindings = outer
            region.changes = {slot: slot.read() for slot in region.saved}
            for slot, value in region.saved.items():
                slot.write(value)

    def nesting(self) -> int:
        """The number of open regions in the innermost function."""
        own = (Kind.DATA, Kind.TRIAL)
        return len(list(itertools.takewhile(lambda r: r.kind in own, reversed(self.regions))))

    def is_in_a_loop(self) -> bool:
        """Whether what runs now may run more than once at run time."""
        return any(region.kind is Kind.DATA and not region.assumes for region in self.regions)

    def start_again(self, *hints: Hashable) -> None:
        self.wanted_hints.update(hints)
        self.is_void |= not all(hint in self.hints for hint in hints)

    def keep(self, region: Region) -> None:
        """Makes a region's bindings and writes part of the code around it."""
        for slot, value in region.changes.items():  # first, since they may precede any binding
            self.store(slot, value)
        current().bindings.extend(region.bindings)

    def assumed(self, test: Any) -> bool | None:
        """The outcome of a test that an enclosing branch has already made."""
        outcomes = (r.assumes[1] for r in self.regions if r.assumes and r.assumes[0] is test)
        return next(outcomes, None)

    def is_open(self, bindings: list[Binding]) -> bool:
        """Whether what was defined in that block can be used here."""
        return any(region.bindings is bindings for region in reversed(self.regions))

    @contextmanager
    def scaffold(self) -> Iterator[None]:
        """Marks what is emitted inside as ours, not the user's."""
        bindings = current().bindings
        first = len(bindings)
        try:
            yield
        finally:
            self.scaffolding.update(binding.id for binding in bindings[first:])

    @contextmanager
    def at_top(self, origin: Origin, scope: Scope | None = None) -> Iterator[None]:
        """Emits scaffolding into the function's outermost block, where all of it can see it."""
        builder = current()
        outer = builder.bindings, builder.in_kernel
        builder.bindings, builder.in_kernel = (scope or self.scopes[-1]).bindings, False
        try:
            with builder.at(origin), self.scaffold():
                yield
        finally:
            builder.bindings, builder.in_kernel = outer


active: ContextVar[State | None] = ContextVar("capture", default=None)


def capture_state() -> State:
    current()  # raises if a staged value has outlived its capture
    state = active.get()
    assert state is not None
    return state
