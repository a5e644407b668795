"""Forward mode through branches, loops, calls and kernels: each carries its tangents along."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Function, Var, type_of
from ..ir.structured import (
    call,
    call_function,
    carried_through,
    field,
    for_loop,
    if_,
    make_tuple,
    while_loop,
)
from ..ir.substitute import Substitution
from ..ir.trees import TUPLE
from ..ir.types import BOOL, TupleType, derivative_types
from ..ir.value import Value
from ..kernels.build import emit_compute
from ..kernels.ops import COMPUTE
from .calls import callee_of, declare, define, writing
from .doubt import always_runs, feeding_risks, moving_on_every_trip
from .forward import HANDLERS, Forward, tangent_of_block, transposed
from .kernel_stages import prepare_kernels
from .leaves import Leaves, is_zero, shared_out, written_out
from .registry import apply_rule, find_rule
from .steps import Journal
from .tapes import pruned
from .unreached import (
    Reached,
    Test,
    after_branch,
    any_of,
    as_flag,
    only_when,
    under_flags,
    when_reached,
)


def push_forward(
    block: Block,
    tangents: dict[Var, Leaves],
    journal: Journal | None = None,
    unknown: Sequence[Var] = (),
) -> tuple[Block, list[list[Atom]]]:
    """`block` with tangents among its bindings, and the tangent of each of its results.

    `unknown` are the parameters that may not be finite.
    """
    block = prepare_kernels(block, list(tangents), invertible=False)
    sweep = Forward(block, tangents, journal or Journal(), unknown)
    with current().block() as emitted:
        sweep.sweep(block.bindings)
        ends = [written_out(sweep.of(x), type_of(x)) for x in block.results]
    atoms = [[t.atom for t in leaves] for leaves in ends]
    return Block(block.params, tuple(emitted), block.results), atoms


class _Carrying(NamedTuple):
    """What a branch or a loop needs to carry tangents. Flags come after the tangents."""

    owners: list[Var]  # the results that get them
    blocks: list[Block]
    starts: list[Value]
    reached: Sequence[Reached | None]  # when each tangent is real; None if a flag says
    flagged: list[int]  # the tangents that have a flag


def _swept(sweep: Forward, block: Block, ends: Sequence[Atom]) -> tuple[Block, list[Reached]]:
    """The block, giving the tangents of `ends` too, and when each of those is real."""
    with current().block() as emitted:
        sweep.sweep(block.bindings)
        more = [t.atom for x in ends for t in written_out(sweep.of(x), type_of(x))]
    cases = [when_reached(t) for x in ends for t in sweep.of(x)]
    return Block(block.params, tuple(emitted), (*block.results, *more)), cases


def _with_flags(block: Block, params: Sequence[Var], cases: Iterable[Reached]) -> Block:
    with current().block() as tail:
        flags = [as_flag(case).atom for case in cases]
    return Block((*block.params, *params), (*block.bindings, *tail), (*block.results, *flags))


def _through_branch(sweep: Forward, old: Binding) -> _Carrying:
    moving = [k for k, var in enumerate(old.results) if var in sweep.active]
    owners = [old.results[k] for k in moving]
    sides = [_swept(sweep, block, [block.results[k] for k in moving]) for block in old.blocks]
    each = [var for var in owners for _ in derivative_types(var.type)]
    reached = [
        after_branch(old.operands[0], cases) if var in sweep.exposed else True
        for var, *cases in zip(each, *(cases for _, cases in sides))
    ]
    flagged = [k for k, case in enumerate(reached) if case is None]
    blocks = [_with_flags(block, (), [cases[k] for k in flagged]) for block, cases in sides]
    return _Carrying(owners, blocks, [], reached, flagged)


def _through_loop(sweep: Forward, old: Binding) -> _Carrying:
    (body,), (params, ends) = old.blocks, carried_through(old)
    moving = [k for k, var in enumerate(params) if var in sweep.active]
    given = [(k, t) for k in moving for t in sweep.of(old.operands[1 + k])]
    starts = [t for k in moving for t in written_out(sweep.of(old.operands[1 + k]), params[k].type)]

    first, last = moving_on_every_trip(old, lambda x: True in map(when_reached, sweep.of(x)))
    sure_after = last if always_runs(old) else first
    at_risk = feeding_risks(body, sweep.doubtful)
    at_risk |= {param for param, end in zip(params, ends) if end in at_risk}
    unsure = {k for k in moving if params[k] in at_risk and k not in first}
    unsure |= {k for k in moving if old.results[k] in sweep.exposed and k not in sure_after}
    flags = {
        j: Var(BOOL, f"{params[k].name or 'value'}_reached")
        for j, (k, _) in enumerate(given)
        if k in unsure
    }

    inner = [Var(t.type) for t in starts]
    marked = under_flags(flags, map(Value, inner))
    for k, leaves in zip(moving, shared_out(marked, [params[k].type for k in moving])):
        sweep.set(params[k], leaves)
    block, cases = _swept(sweep, body, [ends[k] for k in moving])
    block = _with_flags(block, [*inner, *flags.values()], [cases[j] for j in flags])
    starts += [as_flag(when_reached(given[j][1])) for j in flags]
    reached = [None if k in unsure - sure_after else True for k, _ in given]
    return _Carrying([old.results[k] for k in moving], [block], starts, reached, list(flags))


def alongside(sweep: Forward, old: Binding) -> None:
    """The branch or the loop computes the tangents of its values beside them."""
    place = len(sweep.journal.entries)
    through = _through_branch if old.op is if_ else _through_loop
    owners, blocks, starts, reached, flagged = through(sweep, old)
    results = [Var(t) for var in owners for t in derivative_types(var.type)]
    flags = {k: Var(BOOL) for k in flagged}
    parts = (*old.results, *results, *flags.values()), old.op
    operands = (*old.operands, *(t.atom for t in starts))
    new = Binding(*parts, operands, old.attrs, tuple(blocks), old.origin, old.id)
    current().append(new)
    tangents = (
        only_when(Test(flags[k]) if case is None else case, Value(var))
        for k, (var, case) in enumerate(zip(results, reached))
    )
    for var, leaves in zip(owners, shared_out(tangents, [var.type for var in owners])):
        sweep.set(var, leaves)
    kind, given = "branch" if old.op is if_ else "loop", starts[: len(results)]
    step = old, None, given, results, [new]
    sweep.journal.note(kind, alongside, *step, consumed=[old], at=place, owners=owners)


def _tangent_function(f: Function, moving: tuple[bool, ...], journal: Journal) -> str:
    """`f_tangent(*params, *tangents) → (result, *tangents)`, for these moving floats only.

    A float that stands still is given no zero tangent, which an infinite slope would turn to NaN.
    """
    builder, key = current(), (_tangent_function, f.name, moving)
    if key not in builder.cache:
        slots = [(p, t) for p in f.params for t in derivative_types(p.type)]
        given = [
            Var(t, f"{p.name}_tangent") if moves else None for (p, t), moves in zip(slots, moving)
        ]
        params = (*f.params, *filter(None, given))
        result = type_of(f.body.results[0])
        gives = TupleType(TUPLE, (result, *derivative_types(result)))
        name = builder.cache[key] = declare(f"{f.name}_tangent", params, gives, f)
        runs = shared_out([var and Value(var) for var in given], [p.type for p in f.params])
        with writing(journal, name), builder.block() as tail:
            tangents = {p: leaves for p, leaves in zip(f.params, runs) if not is_zero(leaves)}
            body, (ends,) = push_forward(f.body, tangents, journal, f.params)
            both = make_tuple(body.results[0], *ends, container=TUPLE)
        define(name, Block(params, (*body.bindings, *tail), (both.atom,)))
    return builder.cache[key]


def into_the_callee(sweep: Forward, old: Binding) -> None:
    """f's tangent is a call of f_tangent, which gives f's value too."""
    if (name := old.attrs.get("rule")) is not None:
        rule = find_rule(name)
        sweep.follow(old, rule, lambda: transposed(sweep, old, lambda g: apply_rule(old, g)), name)
        return
    builder, place = current(), len(sweep.journal.entries)
    tangents = [t for x in old.operands for t in sweep.of(x)]
    name = _tangent_function(callee_of(old), tuple(t is not None for t in tangents), sweep.journal)
    marks = {key: item for key, item in old.attrs.items() if key != "callee"}
    args = [*old.operands, *(t for t in tangents if t is not None)]
    start = len(builder.bindings)
    (both,) = call_function(name, args, **marks)
    new = builder.bindings.pop()
    builder.append(Binding(new.results, call, new.operands, new.attrs, (), old.origin, old.id))
    builder.append(Binding(old.results, field, (both.atom,), {"position": 0}, (), old.origin))
    reached = any_of(map(when_reached, tangents))
    fields = (field(both, position=k) for k in range(1, len(both.type.fields)))
    leaves = [sweep.guarded(old, reached, t) for t in fields]
    sweep.set(old.result, leaves)
    made = builder.bindings[start:]
    sweep.journal.note(
        "call", into_the_callee, old, old.result, tangents, leaves, made, consumed=[old], at=place
    )


def element_by_element(sweep: Forward, old: Binding) -> None:
    """A kernel's tangent is the kernel of its element's tangent."""

    def emit() -> Leaves:
        body = Substitution(fresh=True).block(old.blocks[0])
        outer = {var: sweep.tangents[var] for var in old.uses if var in sweep.tangents}
        with current().block() as emitted:
            (tangent,) = tangent_of_block(body, outer)
        if tangent is None:
            return [None]
        block = pruned(Block(body.params, tuple(emitted), (tangent.atom,)))
        return [*emit_compute(old.attrs["shape"], old.attrs["combine"], block)]

    sweep.follow(old, element_by_element, emit)


HANDLERS.update(dict.fromkeys([if_, for_loop, while_loop], alongside))
HANDLERS.update({call: into_the_callee, COMPUTE: element_by_element})
