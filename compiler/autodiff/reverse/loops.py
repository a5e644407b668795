"""Reverse mode through a loop. Its adjoint is a loop over the same iterations, the last one first.

    for i in range(n):                       for i in reversed(range(n)):
        y = np.sin(x)                            x, tape = unpack(tape, ...)
        tape = pack(x, tape)                     x_adjoint = x_adjoint * np.cos(x)
        x = y

The adjoints of outer variables go in and come out as running totals, so that adding to one
element of a large one stays a write to one element.
"""

from __future__ import annotations

from collections.abc import Sequence

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Var, const, index_var, size_of_atom
from ...ir.op import emit
from ...ir.structured import carried_through, for_loop, while_loop
from ...ir.substitute import Substitution
from ...ir.types import INT, TAPE
from ..carried import Carried
from ..leaves import Derivatives, by_value
from .residuals import (
    inside,
    packing,
    pruned,
    reading_tape,
    save_on_tape,
    split_residuals,
    with_parts,
)
from .sweep import Reverse


def the_iterations_in_reverse(
    sweep: Reverse, old: Binding, incoming: list[Derivatives]
) -> list[Binding]:
    """The gradient goes back through the iterations, the last one first."""
    journal, place = sweep.journal, len(sweep.journal.entries)
    (body,), (params, ends) = old.blocks, carried_through(old)
    # It carries the adjoints of what the forward loop carried, and then of what that loop read.
    positions = [k for k, param in enumerate(params) if param in sweep.active]
    outer = sweep.active_among(body.reads)
    owners = [*(params[k] for k in positions), *outer]
    given = [*(incoming[k] for k in positions), *map(sweep.of, outer)]
    carried = Carried(old, owners, given, sweep.masking, sweep.masking.wants_back, totals=outer)

    def hand_over(totals: Derivatives, targets: Sequence[Atom]) -> None:
        runs = by_value(totals, [var.type for var in owners])
        sweep.adjoints.update(zip(outer, runs[len(positions) :]))
        for k, leaves in zip(positions, runs):
            sweep.give(old, targets[k], leaves)

    for running in carried.attempts():
        with inside(sweep, body) as emitted:
            hand_over(running, ends)
            forward = sweep.sweep(body.bindings)
            after = carried.end_with([*map(sweep.of, owners)], [*forward, *emitted])
    iteration = pruned(Block(carried.params, tuple(emitted), after))
    start = carried.starts()
    fields, again = split_residuals(forward, params, iteration, sweep.taped)
    replacement, count, tape = _taping_loop(old, forward, fields)
    journal.note("save", save_on_tape, old, produced=replacement, consumed=[old])

    backward, renaming = _backward_body(old, count, iteration, fields, again)
    journal.rename(place, renaming)
    types = [var.type for var in backward.params[1:]]
    reverse = not old.attrs.get("reverse", False)
    results = emit(for_loop, types, [count, *start, *tape], [backward], reverse=reverse)
    step = old, None, incoming, results[: len(running)], current().bindings[-1:]
    journal.note("loop", the_iterations_in_reverse, *step, at=place, owners=owners)

    for var, leaves in zip(owners, by_value(results, [var.type for var in owners])):
        if len(leaves) == 1 and var.name and leaves[0].type != TAPE:
            leaves[0].named(f"{var.name}_adjoint{'_so_far' * (var in outer)}")
    hand_over(carried.after([x.atom for x in results]), old.operands[1:])
    return replacement


def _backward_body(
    old: Binding, count: Atom, iteration: Block, fields: Sequence[Var], again: Sequence[Binding]
) -> tuple[Block, Substitution]:
    """One iteration as the body of a loop: with an index of its own, and a tape of its own."""
    indices = old.blocks[0].params[:1] if old.op is for_loop else ()
    index = index_var(size_of_atom(count), indices[0].name if indices else "iteration")
    renaming = Substitution(dict.fromkeys(indices, index))
    this, earlier = Var(TAPE, "tape"), Var(TAPE, "tape")
    tapes, links = ([this], [earlier]) if fields else ([], [])
    body = Block(iteration.params, iteration.bindings, (*iteration.results, *links))
    body = reading_tape(body, this, [*fields, *links], again, renaming)
    return Block((index, *body.params, *tapes), body.bindings, body.results), renaming


def _taping_loop(
    old: Binding, forward: Sequence[Binding], fields: Sequence[Var]
) -> tuple[list[Binding], Atom, list[Var]]:
    """The forward loop, which now saves `fields`; its trip count; and its tape."""
    (body,), count = old.blocks, old.operands[0]
    before, tape = [], []
    extras: list[tuple[Var, Atom, Binding]] = []  # a parameter, its start, and what gives its next
    if old.op is while_loop:
        iterations = Var(INT, "iterations")
        more = Binding((Var(INT),), ops.add, (iterations, const(1)), {}, (), old.origin)
        extras.append((iterations, const(0), more))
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
    new = with_parts(old, results, starts, [block])
    return [*before, new], results[0] if old.op is while_loop else count, tape
