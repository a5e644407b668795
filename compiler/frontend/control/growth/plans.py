"""The room that a loop reserves for a list, which its passes over the body find out.

    a counted loop adds the same number of items each time      arrays of the final length
    any other, if it reads no more than the last few items      a tape, made into arrays afterwards
    any other, if what an iteration adds has a bound            arrays that double when full
    any other                                                   elastic ones, which may at any time

An inner loop uses what the outer one has reserved. If that is elastic, it reserves for itself.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from compiler.ir.nodes import Var
from compiler.ir.polynomials import Size, leaves_of, size_of
from compiler.ir.sizes import at_most, is_short, maximum, substitute_size
from compiler.ir.types import INT
from compiler.ir.value import Value

from ...arrays.resizing import STEPS
from ..joins import VARIES, AbstractValue
from .forms import Outline
from .rows import Rows

MAX_RECENT = 8  # items that a loop carries as variables of their own
MAX_FORESEEN = 2**16  # iterations of a loop that may stop early; more count as no bound at all


class Replan(BaseException):
    """The body needs what its loop has not reserved, so this pass over it is given up."""


@dataclass(eq=False)
class Reservation:
    longest: Size | None = None  # the length that there is room for; None on a tape
    depth: int = 0  # how many of the last items are carried
    is_read: bool = False
    is_replaced: bool = False  # on some paths, by a list that may need another capacity
    is_boxed: bool = False  # whether the rows may have another capacity, and `longest` is a guess

    def room(self, head: int) -> Size | None:
        return None if self.longest is None else self.longest - head

    def will_read(self) -> None:
        self.is_read = True
        if self.longest is None:
            raise Replan(self)

    def will_look_back(self, depth: int) -> None:
        if self.depth < depth <= MAX_RECENT and not self.is_boxed:
            self.depth = depth
            raise Replan(self)


class Mark(Var):
    """Stands for a list's length as an iteration begins, in bounds that are never emitted."""

    __slots__ = ()


class Entry(NamedTuple):
    """A list as an iteration begins."""

    head: int
    counts: list[Value]
    storage: list[Value]
    rows: Rows


class Plan:
    """How one list grows in one loop."""

    def __init__(self, loop: Plans, outline: Outline, head: int) -> None:
        self.loop, self.head = loop, head
        start, end = (outline.sides[0], outline.sides[1]) if outline.sides else (None, outline)
        if start:
            start = replace(start, length=start.outside(start.length))
        self.start: Any = start  # the outline before the loop, if the list is there by then
        inherited = start.reserved if start else None
        self.outer = inherited if inherited and inherited.is_boxed else None
        self.is_owner = inherited is self.outer
        self.reserved: Any = Reservation(is_read=bool(self.outer)) if self.is_owner else inherited
        self.mark, self.capacity = Mark(INT, low=0), Var(INT, "capacity")
        self.end: Outline | None = None  # as the latest pass has left it
        # The first pass saw the first iteration. That the others are like it is for now a guess.
        self.step: Size | None = None  # what each iteration adds, if that is always the same
        self.rise: Size | None = loop.bound(end.most)  # and a bound on that
        if start and start.length is not None and end.length is not None:
            self.step = loop.exact(end.length - start.length)
        if start and start.most is not None and end.most is not None:
            self.rise = loop.bound(end.most - start.most)
        if self.step is not None and self.rise is None:
            self.rise = self.step
        self.entry: Entry

    @property
    def length(self) -> Size | None:
        return None if self.step is None else self.start.length + self.step * self.loop.done

    @property
    def most(self) -> Size | None:
        if not self.loop.is_over:
            return size_of(self.mark)
        start = self.start and self.start.outside(self.start.most)
        iterations = self.loop.most_iterations()
        if start is None or self.rise is None or (iterations is None and self.rise != 0):
            return None
        return start + self.rise * (iterations or 0)

    @property
    def could_be_pythons(self) -> bool:
        """Whether Python might hold the new items, if the loop were unrolled."""
        return not self.start or isinstance(self.start.length, int) or self.step is not None

    @property
    def is_exact(self) -> bool:
        return self.step is not None and self.rise is not None and at_most(self.rise, self.step)

    @property
    def doubles(self) -> bool:
        return self.is_owner and self.reserved.is_read and (bool(self.outer) or not self.is_exact)

    @property
    def is_elastic(self) -> bool:
        return self.doubles and (self.rise is None or self.reserved.is_replaced)

    @property
    def headroom(self) -> Size:
        """What an iteration needs, of a list that doubles."""
        return self.rise or 0

    def reserve(self) -> None:
        if not self.is_owner:
            return
        self.reserved.longest, self.reserved.is_boxed = None, self.is_elastic
        if self.doubles:
            self.reserved.longest = maximum(size_of(self.capacity), 0) + self.head
        elif self.is_exact:
            assert self.step is not None and self.loop.iterations is not None
            self.reserved.longest = self.start.length + self.step * self.loop.iterations

    def begin(self, head: int, counts: list[Value], storage: list[Value], rows: Rows) -> None:
        self.entry = Entry(head, counts, storage, rows)

    def box(self) -> None:
        """Before and after a loop that doubles it, the list is in a box."""
        self.reserved.longest, self.reserved.is_boxed = self.outer and self.outer.longest, True

    @property
    def in_force(self) -> Reservation | None:
        """What the list has reserved, as an iteration begins or after the last."""
        return self.outer if self.loop.is_over and self.is_owner else self.reserved

    def review(self) -> bool:
        """One fixed-point step over the growth. Returns whether it has converged."""
        was_elastic = self.is_owner and self.reserved.is_boxed
        before, length = (self.step, self.is_exact, self.doubles, was_elastic), self.length
        end = self.end or Outline(None, length, self.most, None)  # type: ignore[arg-type]
        expected = None if length is None or self.step is None else length + self.step
        if self.loop.may_stop or end.length != expected:
            self.step = None
        self.rise = None if end.most is None else self.loop.bound(end.most - size_of(self.mark))
        return before == (self.step, self.is_exact, self.doubles, self.is_elastic)


class Plans:
    """Those of one loop."""

    def __init__(self, iterations: Size | None) -> None:
        self.iterations = iterations  # of a `for`
        self.may_stop, self.is_over = iterations is None, False
        self.index: Var | None = None
        self.local: Collection[Any] = ()

    @property
    def done(self) -> Any:
        return self.iterations if self.is_over else size_of(self.index)

    def most_iterations(self) -> Size | None:
        is_vast = isinstance(self.iterations, int) and self.iterations > MAX_FORESEEN
        return None if self.may_stop and is_vast else self.iterations

    def within(self, forms: Iterable[AbstractValue]) -> Iterator[AbstractValue]:
        """The forms of the lists that have a plan."""
        for form in forms:
            if form.value is VARIES:
                yield from [form] * bool(form.kind == "grown" and form.detail.plan)
                yield from self.within(form.parts)

    def adopt(self, form: AbstractValue) -> AbstractValue:
        """`form`, with a plan for each list whose length varies."""
        if form.value is not VARIES:
            return form
        parts, detail = tuple(self.adopt(part) for part in form.parts), form.detail
        if form.kind == "grown" and not detail.plan:
            plan = Plan(self, detail, len(parts))
            plan.reserve()
            detail = Outline(detail.item, None, None, None, plan.reserved, plan=plan)
        is_same = detail is form.detail and all(a is b for a, b in zip(parts, form.parts))
        return form if is_same else replace(form, detail=detail, parts=parts)

    def is_outside(self, size: Size) -> bool:
        return not any(isinstance(x, Mark) or x in self.local for x in leaves_of(size))

    def exact(self, step: Size) -> Size | None:
        return step if not self.may_stop and self.is_outside(step) and at_most(0, step) else None

    def bound(self, size: Size | None) -> Size | None:
        """One that holds in every iteration."""
        if size is None:
            return None
        marks = {x: 0 for x in leaves_of(size) if isinstance(x, Mark)}
        local: list[Any] = [x for x in leaves_of(size) if x in self.local]
        inner = [x for x in local if x.high is not None]
        ends = ({x: x.high for x in inner}, {x: x.low or 0 for x in inner})
        guesses = (substitute_size(size, marks | end) for end in ends)
        usable = (g for g in (*guesses, *STEPS) if self.is_outside(g) and is_short(g))
        fitting = (g for g in usable if at_most(size, g))
        return next((maximum(guess, 0) for guess in fitting), None)
