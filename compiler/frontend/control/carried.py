"""One `for` or `while` of the IR from a loop of Python: finding out what it has to carry.

total = 0.0                      The body is run with a variable in place of each slot that it
for row in x:                    is known to change. That may show more changes, or a wider
    total += row @ w             type, so it is run again until nothing new turns up.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.builder import current
from compiler.ir.nodes import Block, Var, index_var
from compiler.ir.op import emit, value
from compiler.ir.polynomials import leaves_of, size_of
from compiler.ir.sizes import at_most, substitute_size
from compiler.ir.structured import for_loop, while_loop
from compiler.ir.types import BOOL, INT
from compiler.ir.value import Value

from ..arrays import resizing
from ..arrays.arrays import Scalar, wrap
from ..arrays.weak_paths import NEVER
from ..state.known import is_constant
from ..state.limits import MAX_STEPS, step
from ..state.overflow import try_integers
from ..state.slots import UNBOUND, UNSET, Flag, Slot, tick
from ..state.state import Kind, Poison, Region, capture_state
from . import addresses, joins
from .branches import Predicate, same_test
from .growth import forms as grown
from .growth.doubling import with_doubling
from .growth.freezing import count_frozen
from .growth.plans import Plan, Plans, Replan
from .joins import (
    AbstractValue,
    OptionalValue,
    convert,
    describe,
    join_values,
    label,
    leaves,
    rebuild,
)
from .sharing import Sharing

if TYPE_CHECKING:
    from .loops import Loop

MAX_PASSES = 50
UNROLL = "something fails if this loop keeps its lists as arrays"  # a hint, with the loop's key


class Staging:
    """The passes over one loop's body, and then the binding."""

    def __init__(self, loop: Loop, go: Predicate) -> None:
        self.clock = addresses.new_clock()
        self.loop, self.go, self.state, self.start = loop, go, capture_state(), tick()
        self.sharing = Sharing(self.start)
        self.origin = current().origin
        self.resized: dict[Slot, Poison] = {}  # the arrays that could be dynamically sized
        self.breaks = False  # a `for` that may stop early is a `while` with a counter
        self.lists = Plans(None if loop.walk is None else loop.walk.length)
        # A number that the body assigns is a variable from the first pass, so that a counter which
        # starts at zero is not taken for a constant.
        assigned = [*loop.assigned, *filter(None, [self.clock])]
        seeds = {slot: describe(slot.read(), label(slot)) for slot in assigned}
        self.forms = {s: joins.vary(form) for s, form in seeds.items() if form.kind == "number"}
        self.forms |= self.recall()
        self.sharing.note(self.forms, {slot: self.first(slot) for slot in self.forms})

    def first(self, slot: Slot) -> Any:
        return UNBOUND if slot in self.loop.retyped else slot.read()

    def run(self) -> None:
        for _ in range(MAX_PASSES):
            try:
                self.reserve()
                region = self.trace()
                current().origin = self.origin
                if self.has_converged(region):
                    self.remember()
                    return self.emit(region)
            except Replan as replan:
                if not any(p.is_owner and p.reserved is replan.args[0] for p in self.plans()):
                    raise
                current().origin = self.origin
        raise UnsupportedError(
            "the types in this loop change with every iteration", joins.SAME_TYPE
        )

    def plans(self) -> list[Plan]:
        return [form.detail.plan for form in self.lists.within(self.forms.values())]

    def reserve(self) -> None:
        """Room for the lists that grow, by what the passes so far have shown."""
        for slot, whole in self.forms.items():
            for form in self.lists.within([whole]):
                form.detail.plan.end = None
                form.detail.plan.reserve()
                last = grown.depth_of(form) and grown.recent_form(form, label(slot))
                if last and last.kind == "lost":
                    self.loop.retyped[slot] = last.detail
                    last.detail.force()
        if (
            self.loop.walk is not None
            and not self.breaks
            and any(plan.doubles for plan in self.plans())
        ):
            self.breaks = self.lists.may_stop = True
            for plan in self.plans():
                plan.step = None
            self.reserve()

    def remember(self) -> None:
        """A loop inside another is staged on each pass over that one. To start from what it
        carried the last time saves a pass at each level, and so a factor of two."""
        starts = [region.start for region in self.state.regions if region.kind is Kind.DATA]
        forms = self.forms if starts else {}
        # Each call of a helper has slots of its own, so variables count by name.
        named = {s.name: form for s, form in forms.items() if s in self.loop.assigned}
        lasting = {
            s: f for s, f in forms.items() if s.born < starts[0] and not isinstance(s.holder, list)
        }
        self.state.carried[self.loop.key, self.origin.stack] = named, lasting

    def recall(self) -> dict[Slot, AbstractValue]:
        named, lasting = self.state.carried.get((self.loop.key, self.origin.stack), ({}, {}))
        before = {s: named[s.name] for s in self.loop.assigned if s.name in named} | lasting
        slots = filter(self.state.may_store, before)
        forms = {s: joins.vary_like(describe(s.read(), ""), before[s]) for s in slots}
        return {
            slot: form
            for slot, form in forms.items()
            if form.value is joins.VARIES and form.kind != "lost"
        }

    def trace(self) -> Region:
        state, loop = self.state, self.loop
        step()
        self.params = {slot: _variables(form) for slot, form in self.forms.items()}
        self.index = [] if loop.walk is None else [index_var(loop.walk.count, loop.index_name)]
        if self.breaks:
            self.index = [Var(INT, loop.index_name)]
        if self.index and self.index[0].name == "_" and self.plans():  # it is the place of a row
            self.index[0].name = "i"
        self.lists.index = next(iter(self.index), None)
        writes, self.frozen = state.writes, count_frozen(self.start)
        with state.region(Kind.DATA, self.start) as region:
            self.entry = self.rebuild(self.params, self.sharing)
            for slot, x in (self.entry | loop.retyped).items():
                state.store(slot, x)
            if self.clock:
                addresses.begin_iteration(region, self.clock)
            loop.exits.resume()
            self.again = loop.iteration(
                None if loop.walk is None else loop.walk.item(self.position)
            )
        self.writes = state.writes > writes
        return region

    @property
    def position(self) -> Any:
        return size_of(self.index[0])

    def rebuild(self, variables: dict[Slot, list[Var]], sharing: Sharing) -> dict[Slot, Any]:
        forms = self.forms
        values = {s: rebuild(forms[s], map(Value, variables[s]), s.name) for s in forms}
        sharing.link(forms, values)
        return values

    def has_converged(self, region: Region) -> bool:
        """One fixed-point step over the loop-carried types. Returns whether they have converged."""
        local = {*self.index, *itertools.chain(*self.params.values())}
        local.update(var for binding in region.bindings for var in binding.results)
        plans = self.plans()
        self.lists.local = local = local | {plan.capacity for plan in plans}
        with self.state.inside(region):
            self.ends = {
                s: describe(x, label(s), local, self.start) for s, x in region.changes.items()
            }
        stands = self.breaks or self.loop.walk is None or self.again is True
        self.breaks = self.breaks or not stands
        self.lists.may_stop |= self.breaks
        for slot, end in self.ends.items():
            if (wide := self.as_dynamically_sized(slot, region.changes[slot], local)) is not None:
                old = self.forms.get(slot)
                outline = operator.attrgetter("detail", "axes", "address")
                if old is None or outline(old) != outline(wide):
                    self.forms[slot], stands = wide, False
                continue
            old = self.forms.get(slot) or describe(self.first(slot), label(slot))
            new = join_values(old, end, label(slot))
            if new.kind == "lost" and _is_resized(slot.read(), region.changes[slot], end):
                self.resized[slot] = _retyped(slot, old, describe(region.changes[slot], ""), new)
            if new.kind == "lost" and "lost" not in (old.kind, end.kind):
                if slot not in self.loop.retyped:  # the value from before may never be read
                    self.loop.retyped[slot] = _retyped(slot, old, end, new)
                    new = join_values(describe(UNBOUND, ""), end, label(slot))
                stands = False
            new = self.lists.adopt(new)
            if new is not old:
                # The body cannot have read what had no value, unless it may leave it so.
                unread = old.value is UNBOUND and end.kind != "maybe"
                if (
                    old.value is UNSET
                ):  # an array is better passed on than made anew on each iteration
                    unread = not any(getattr(type_, "shape", ()) for type_, _ in leaves(new))
                stands = stands and (unread or isinstance(slot, Flag))
                self.forms[slot], self.params[slot] = new, _variables(new)
        stands &= all([plan.review() for plan in plans])
        if self.loop.is_for_lists and any(plan.could_be_pythons for plan in self.plans()):
            raise UnsupportedError("it makes a list whose items Python needs")
        if self.plans() and self.loop.can_unroll:
            self.state.fallbacks.add((UNROLL, self.loop.key))
        grew = self.sharing.note(self.forms, {slot: self.first(slot) for slot in self.forms})
        with self.state.inside(region):
            grew |= self.sharing.note(self.forms, {slot: slot.read() for slot in self.forms})
        grew |= count_frozen(self.start) > self.frozen
        return stands and not (grew and self.writes)

    def as_dynamically_sized(self, slot: Slot, end: Any, local: set[Var]) -> AbstractValue | None:
        """The form of an array whose size changes, with room for all that the loop may add."""
        first, walk = slot.read(), self.loop.walk
        entry = self.entry.get(slot, first)
        if slot not in self.loop.resized or not resizing.differ_only_in_size(first, end):
            return None
        steps = list(map(resizing.growth, entry.sizes, end.sizes))
        grows = any(at_most(a + 1, b) for a, b in zip(entry.sizes, end.sizes))
        if grows and walk is None and slot in self.entry:
            self.loop.resized[slot].force()
        iterations = 0 if walk is None or slot not in self.entry else walk.length
        last = tuple(size + step * iterations for size, step in zip(first.sizes, steps))
        before = self.forms[slot].detail.shape if slot in self.forms else first.sizes
        return joins.dynamically_sized((first, end), [first.sizes, end.sizes, last, before], local)

    def operands(self, read: Callable[[Slot], Any]) -> list[Value]:
        found = [leaf for slot, form in self.forms.items() for leaf in leaves(form, read(slot))]
        with self.state.scaffold():
            return [convert(x, type_) for type_, x in found]

    def emit(self, region: Region) -> None:
        state, loop, walk = self.state, self.loop, self.loop.walk
        runs = self.go is True if walk is None else at_most(1, walk.count)
        sharing = Sharing(self.start) if runs else self.sharing
        counted = walk is not None and not self.breaks
        with state.inside(region):
            sharing.note(self.forms, {slot: slot.read() for slot in self.forms})
            results = self.operands(Slot.read)
            only_returns = same_test(loop.exits.stop.read(), loop.exits.returned.read())
            if not counted:
                results = self.continuation() + results
        params = (*self.index, *itertools.chain(*(self.params[slot] for slot in self.forms)))
        block = Block(params, tuple(region.bindings), tuple(result.atom for result in results))
        doubling, inner = [plan for plan in self.plans() if plan.doubles], block
        if any(plan.entry.storage for plan in doubling):
            block = with_doubling(block, doubling)
        for plan in doubling:
            plan.box()
        start = self.operands(self.first)
        self.lists.is_over = True
        if self.plans() and self.is_pythons_work(inner, start):
            raise UnsupportedError("Python can make this list by itself")
        outs = {slot: _variables(form) for slot, form in self.forms.items()}
        carried = list(itertools.chain(*outs.values()))
        if walk is None:
            head = [value(self.go)]
        else:
            head = [value(walk.count)] if counted else [value(walk.count) > 0, value(0)]
        can_unroll = counted and loop.can_unroll
        if can_unroll and walk is not None and isinstance(walk.count, int):
            try_integers(walk.count, [x.atom for x in start], block)
        with state.scaffold():
            if counted:
                emit(for_loop, carried, [*head, *start], [block], reverse=False)
            else:
                counter = [Var(INT, loop.index_name) for _ in self.index]
                emit(while_loop, [*counter, *carried], [*head, *start], [block])
        for slot, x in self.rebuild(outs, sharing).items():
            end = self.ends[slot]
            while runs and isinstance(x, OptionalValue) and not joins.may_be(end, x.otherwise):
                x = x.value
            if isinstance(x, Poison) and can_unroll and x.hint is None:
                x = Poison(x.problem, x.advice, loop.key)
            if runs and isinstance(x, Scalar) and end.kind == "number" and end.weak is NEVER:
                x.weak_path = None
            if counted and isinstance(x, Scalar) and x.value.type == INT:
                x = self.counted_up(slot, region.changes[slot], runs, x)
            state.store(slot, x)
        if loop.endless and only_returns and loop.exits.returned.read() is not False:
            loop.exits.leave(loop.exits.returned)

    def is_pythons_work(self, body: Block, start: list[Value]) -> bool:
        """Whether the loop needs no data. Python may need to know the items that it makes."""
        count = 0 if self.loop.walk is None else self.loop.walk.count
        if not self.loop.is_countable or count >= MAX_STEPS // 4:  # type: ignore[operator]
            return False
        return is_constant(body, [x.atom for x in start])

    def counted_up(self, slot: Slot, end: Any, runs: bool, result: Scalar) -> Any:
        """An integer after the loop, worked out if it is a counter or follows from the index."""
        if not isinstance(end, (int, Scalar)) or value(end).type != INT:
            return result
        assert self.loop.walk is not None
        size, first, (index,) = ops.as_size(value(end)), self.first(slot), self.index
        if runs and set(leaves_of(size)) <= {index}:
            return wrap(substitute_size(size, {index: self.loop.walk.count - 1}))
        step = size - size_of(self.params[slot][-1])
        if isinstance(step, int) and isinstance(first, (int, Scalar)):
            return wrap(ops.as_size(value(first)) + step * self.loop.walk.length)
        return result

    def continuation(self) -> list[Value]:
        """What a `while` hands on in front of the carried values: its test, and any counter."""
        if self.loop.walk is None:
            return [value(self.again)]
        following = value(self.position + 1)
        return [value(self.again) & (following < self.loop.walk.count), following]


def _is_resized(first: Any, end: Any, form: AbstractValue) -> bool:
    """An axis of size 1 that has been broadcast is better served by peeling the first iteration."""
    if not resizing.differ_only_in_size(first, end):
        return False
    return form.kind == "lost" or not all(a in (1, b) for a, b in zip(first.sizes, end.sizes))


def _variables(form: AbstractValue) -> list[Var]:
    return [Var(type_ or BOOL) for type_, _ in leaves(form)]


def _retyped(slot: Slot, old: AbstractValue, end: AbstractValue, lost: AbstractValue) -> Poison:
    if lost.detail.advice == grown.ONE_TYPE:
        return lost.detail
    problem = (
        f"{label(slot)} is {joins.show(old)} before an iteration and {joins.show(end)} after it"
    )
    if joins.show(old) == joins.show(end):
        problem = lost.detail.problem
    advice = (
        "A loop whose length is not a constant needs each variable to keep its shape and dtype. "
        "Make the whole array first, and fill it with `out[i] = ...`."
    )
    return Poison(problem, advice)
