"""Reverse mode through branches and loops. The adjoint of each is a branch or a loop again.

    for i in range(n):                       for i in reversed(range(n)):
        y = np.sin(x)                            x, tape = unpack(tape, ...)
        tape = pack(x, tape)                     x_adjoint = x_adjoint * np.cos(x)
        x = y

The adjoints of outer variables go in and come out as running totals, so that adding to one
element of a large one stays a write to one element.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from .. import ops
from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Var, const, index_var, size_of_atom
from ..ir.op import emit
from ..ir.structured import carried_through, for_loop, if_, pack, while_loop
from ..ir.substitute import Substitution
from ..ir.types import BOOL, INT, TAPE
from ..ir.value import Value
from .doubt import always_runs, used_on_every_trip
from .joins import Join, Side
from .leaves import Leaves, shared_out, written_out
from .reverse import HANDLERS, Reverse
from .tapes import pruned, reading_tape, save_on_tape, split_residuals
from .unreached import Test, as_flag, under_flags


@contextmanager
def inside(sweep: Reverse, block: Block, *known: Test) -> Iterator[list[Binding]]:
    """Collects the adjoint of a nested block, which leaves the outer adjoints as they were."""
    outer = sweep.adjoints, sweep.taped, sweep.known
    sweep.adjoints = {var: sweep.of(var) for var in sweep.active_among(block.reads)}
    sweep.taped, sweep.known = {*sweep.taped, *block.defined()}, (*sweep.known, *known)
    try:
        with current().block() as bindings:
            yield bindings
    finally:
        sweep.adjoints, sweep.taped, sweep.known = outer


def packing(fields: Sequence[Atom], owner: Binding | None) -> Binding:
    origin = owner.origin if owner else current().origin
    return Binding((Var(TAPE, "tape"),), pack, tuple(fields), {}, (), origin)


def _with_parts(
    old: Binding, results: Sequence[Var], operands: Sequence[Atom], blocks: Sequence[Block]
) -> Binding:
    """`old` with more results and operands, and other blocks."""
    more = (*old.results, *results), old.op, (*old.operands, *operands)
    return Binding(*more, old.attrs, tuple(blocks), old.origin, old.id)


def the_same_side(sweep: Reverse, old: Binding, incoming: list[Leaves]) -> list[Binding]:
    """The gradient goes back through the side that was taken, and through that one alone."""
    journal, place = sweep.journal, len(sweep.journal.entries)
    (test,) = old.operands
    before = {var: sweep.of(var) for var in sweep.active_among(old.uses)}
    sides, rewritten = [], []
    for block, holds in zip(old.blocks, (True, False)):
        with inside(sweep, block, Test(test, holds)) as emitted:
            sweep.adjoints.update(before)
            for result, g in zip(block.results, incoming):
                sweep.give(old, result, g)
            rewritten.append(sweep.sweep(block.bindings))
            sides.append(Side(emitted, {var: sweep.of(var) for var in before}, sweep.known))
    join = Join(test, before, sides, sweep.doubtful)
    tape, forwards, backwards, saved = Var(TAPE, "tape"), [], [], []
    for block, forward, side in zip(old.blocks, rewritten, sides):
        backward = pruned(join.block(side))
        fields, again = split_residuals(forward, (), backward, sweep.taped)
        backwards.append(reading_tape(backward, tape, fields, again, renaming := Substitution()))
        journal.rename(place, renaming)
        forwards.append(Block((), forward, block.results))
        saved.append(packing(fields, old))
    new = old.with_blocks(tuple(forwards))
    if any(binding.operands for binding in saved):
        taping = [
            Block((), (*f.bindings, p), (*f.results, p.result)) for f, p in zip(forwards, saved)
        ]
        new = _with_parts(old, [tape], [], taping)
        journal.note("save", save_on_tape, old, produced=[new, *saved], consumed=[old])
    results, after = join.emit(backwards)
    made = current().bindings[-1:]
    journal.note("branch", the_same_side, old, None, incoming, results, made, at=place)
    sweep.adjoints.update(after)
    return [new]


class _Totals:
    """What a backward loop carries, in this order: the adjoints of the values that the forward
    loop carried, those of the outer variables that it read, and flags for those of either kind
    that some trip may not reach.
    """

    def __init__(self, sweep: Reverse, loop: Binding, incoming: list[Leaves]) -> None:
        params = carried_through(loop)[0]
        self.carried = [k for k, param in enumerate(params) if param in sweep.active]
        self.outer = sweep.active_among(loop.blocks[0].reads)
        self.owners = [*(params[k] for k in self.carried), *self.outer]
        self.given = [*(incoming[k] for k in self.carried), *map(sweep.of, self.outer)]

        def is_sure(leaves: Leaves) -> bool:
            return all(sweep.reached(g) is True for g in leaves)

        sure = used_on_every_trip(loop, [k for k in self.carried if is_sure(incoming[k])])
        unsure = {params[k] for k in self.carried if k not in sure}
        each = [(var, g) for var, leaves in zip(self.owners, self.given) for g in leaves]
        # By the position of the total: the flag inside the loop, and how it starts.
        self.flags = {
            k: (Var(BOOL, f"{var.name or 'value'}_reached"), sweep.reached(g))
            for k, (var, g) in enumerate(each)
            if var in sweep.doubtful and (var in unsure or not is_sure([g]))
        }

    def written(self, adjoints: Iterable[Leaves]) -> list[Value]:
        return [g for own, var in zip(adjoints, self.owners) for g in written_out(own, var.type)]

    def hand_over(
        self, sweep: Reverse, loop: Binding, totals: Sequence[Value], targets: Sequence[Atom]
    ) -> None:
        """Makes `totals` the outer adjoints, and gives the carried ones to their `targets`."""
        runs = shared_out(totals, [var.type for var in self.owners])
        sweep.adjoints.update(zip(self.outer, runs[len(self.carried) :]))
        for k, leaves in zip(self.carried, runs):
            sweep.give(loop, targets[k], leaves)


def the_trips_in_reverse(sweep: Reverse, old: Binding, incoming: list[Leaves]) -> list[Binding]:
    """The gradient goes back through the trips, the last one first."""
    journal, place = sweep.journal, len(sweep.journal.entries)
    (body,), (params, ends) = old.blocks, carried_through(old)
    totals = _Totals(sweep, old, incoming)
    start = totals.written(totals.given)
    running = [Var(g.type) for g in start]
    flags = {k: flag for k, (flag, _) in totals.flags.items()}
    start += [as_flag(at_first) for _, at_first in totals.flags.values()]

    with inside(sweep, body) as emitted:
        totals.hand_over(sweep, old, under_flags(flags, map(Value, running)), ends)
        forward = sweep.sweep(body.bindings)
        reached = [sweep.reached(g) for var in totals.owners for g in sweep.of(var)]
        after = totals.written(map(sweep.of, totals.owners)) + [as_flag(reached[k]) for k in flags]
    trip = pruned(Block((*running, *flags.values()), tuple(emitted), tuple(x.atom for x in after)))
    fields, again = split_residuals(forward, params, trip, sweep.taped)
    replacement, count, tape = _taping_loop(old, forward, fields)
    journal.note("save", save_on_tape, old, produced=replacement, consumed=[old])

    backward, renaming = _backward_body(old, count, trip, fields, again)
    journal.rename(place, renaming)
    types = [var.type for var in backward.params[1:]]
    reverse = not old.attrs.get("reverse", False)
    results = emit(for_loop, types, [count, *start, *tape], [backward], reverse=reverse)
    made = current().bindings[-1:]
    step = old, None, incoming, results[: len(running)], made
    journal.note("loop", the_trips_in_reverse, *step, at=place, owners=totals.owners)

    for var, leaves in zip(totals.owners, shared_out(results, [v.type for v in totals.owners])):
        if len(leaves) == 1 and var.name and leaves[0].type != TAPE:
            leaves[0].named(f"{var.name}_adjoint{'_so_far' * (var in totals.outer)}")
    still_open = {
        k: flag.atom
        for (k, (_, at_first)), flag in zip(totals.flags.items(), results[len(running) :])
        if not (reached[k] is True and (at_first is True or always_runs(old)))
    }
    totals.hand_over(sweep, old, under_flags(still_open, results), old.operands[1:])
    return replacement


def _backward_body(
    old: Binding, count: Atom, trip: Block, fields: Sequence[Var], again: Sequence[Binding]
) -> tuple[Block, Substitution]:
    """`trip` as the body of a loop: with an index of its own, and reading one tape on each trip."""
    indices = old.blocks[0].params[:1] if old.op is for_loop else ()
    index = index_var(size_of_atom(count), indices[0].name if indices else "trip")
    renaming = Substitution(dict.fromkeys(indices, index))
    this, earlier = Var(TAPE, "tape"), Var(TAPE, "tape")
    tapes, links = ([this], [earlier]) if fields else ([], [])
    trip = Block(trip.params, trip.bindings, (*trip.results, *links))
    trip = reading_tape(trip, this, [*fields, *links], again, renaming)
    return Block((index, *trip.params, *tapes), trip.bindings, trip.results), renaming


def _taping_loop(
    old: Binding, forward: Sequence[Binding], fields: Sequence[Var]
) -> tuple[list[Binding], Atom, list[Var]]:
    """The forward loop, which now saves `fields` and counts its trips; its count; and its tape."""
    (body,), count = old.blocks, old.operands[0]
    before, tape = [], []
    extras: list[tuple[Var, Atom, Binding]] = []  # a parameter, its start, and what gives its next
    if old.op is while_loop:
        trips = Var(INT, "trips")
        more = Binding((Var(INT),), ops.add, (trips, const(1)), {}, (), old.origin)
        extras.append((trips, const(0), more))
    if fields:
        earlier = Var(TAPE, "tape")
        before.append(packing((), old))
        extras.append((earlier, before[0].result, packing([*fields, earlier], old)))
    params, starts, steps = zip(*extras) if extras else ((), (), ())
    nexts = [step.result for step in steps]
    block = Block((*body.params, *params), (*forward, *steps), (*body.results, *nexts))
    results = [Var(param.type, param.name) for param in params]
    if fields:
        tape.append(results[-1])
    new = _with_parts(old, results, starts, [block])
    return [*before, new], results[0] if old.op is while_loop else count, tape


HANDLERS.update(
    {if_: the_same_side, for_loop: the_trips_in_reverse, while_loop: the_trips_in_reverse}
)
