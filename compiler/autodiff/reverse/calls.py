"""Reverse mode through calls. A callee is differentiated once, however many calls it has.

    f_forward(x)              → (result, tape)
    f_backward(tape, g)       → the adjoint of each float in f's parameters

Both are declared before either is written, so recursion needs nothing more: each level of it has
one tape, which holds the tapes of the calls that it made.

The masks of the gradients are part of the signature: `f_backward` takes no gradient for a result
that the caller ignores, and it takes and gives a mask where one is needed.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

from compiler.ir.pytrees.trees import TUPLE

from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Function, Var, type_of
from ...ir.op import value
from ...ir.polynomials import Symbol, size_of
from ...ir.signatures import all_sizes
from ...ir.structured import barrier, bind_call, call, call_function, field, make_tuple
from ...ir.substitute import Substitution
from ...ir.types import INT, TAPE, TupleType, Type, derivative_types, is_differentiable
from ...ops.externals import has_ordered
from ..activity import active_variables
from ..functions import callee_of, declare, define, prepared_callee, writing, written_once
from ..leaves import (
    Derivatives,
    Masked,
    by_value,
    instantiate_zeros,
    is_zero,
    mask_at_exit,
    mask_of,
)
from ..passing import Passing
from ..registry import apply_rule, find_rule
from ..replaying import recording_of, replaying
from ..steps import watch
from .residuals import packing, pruned, reading_tape, save_on_tape, split_residuals
from .sweep import Reverse

Varied = tuple[bool, ...]  # for each parameter, whether its adjoint is wanted


class Differentiated(NamedTuple):
    forward: str
    backward: str
    gives: Passing  # the adjoints of the parameters


def _several(types: Sequence[Type]) -> Type:
    return types[0] if len(types) == 1 else TupleType(TUPLE, tuple(types))


def _seeded_items(body: Block, seeds: Derivatives) -> list[tuple[Atom, Derivatives]]:
    """The items of the result's tuples that get a gradient, each with its own."""
    tuples = {b.result: b.operands for b in body.bindings if b.op is make_tuple}

    def items(atom: Any, leaves: Derivatives) -> Iterator[tuple[Atom, Derivatives]]:
        if atom in tuples:
            for item, own in zip(tuples[atom], by_value(leaves, map(type_of, tuples[atom]))):
                yield from items(item, own)
        elif not is_zero(leaves):
            yield atom, leaves

    return list(items(body.results[0], seeds))


def _sizes_to_pass(f: Function, used: Sequence[bool]) -> list[Any]:
    """The sizes that `f_backward` cannot read off the shapes of the gradients that it is given."""
    result = type_of(f.body.results[0])
    shown = set(all_sizes(compress(derivative_types(result), used)))
    leaves = (leaf for var in (*f.params, Var(result)) for leaf in var.size_leaves)
    return [x for x in dict.fromkeys(leaves) if isinstance(x, Var) or size_of(x) not in shown]


def _varied(f: Function, site: Binding, caller: Reverse) -> Varied:
    """One version serves all calls, unless it would ask an external call for a derivative."""
    is_shared = not has_ordered(f.body, current().functions)
    return tuple(is_shared or x in caller.active for x in site.operands)


def differentiate(f: Function, takes: Passing, varied: Varied, caller: Reverse) -> Differentiated:
    """`f_forward` and `f_backward`, which are written on first use."""
    masking = caller.masking
    key = differentiate, masking.signature(f), takes, varied
    count = sum(len(derivative_types(param.type)) for param in f.params)
    return written_once(
        key, count, masking, lambda gives: _write(f, takes, gives, varied, caller, key)
    )


def _write(
    f: Function, takes: Passing, gives: Passing, varied: Varied, caller: Reverse, key: Any
) -> Passing:
    """Writes both functions. Returns what `f_backward` must give, which may be more."""
    builder, journal, (result,) = current(), caller.journal, f.body.results
    sizes = {leaf: Var(INT, leaf.name) for leaf in _sizes_to_pass(f, takes.present)}
    renaming = Substitution(
        {x: size_of(v) if isinstance(x, Symbol) else v for x, v in sizes.items()}
    )
    types = derivative_types(type_of(result))
    seeds = takes.parameters(types, ["out"] * len(types), "adjoint")
    tape = Var(TAPE, "tape")
    params = (*sizes.values(), tape, *(Var(renaming.inside(g.type)) for g in seeds))
    ends = [t for param in f.params for t in derivative_types(param.type)]
    made = builder.cache[key] = Differentiated(
        declare(f"{f.name}_forward", f.params, TupleType(TUPLE, (type_of(result), TAPE)), f),
        declare(f"{f.name}_backward", params, renaming.inside(_several(gives.types(ends))), f),
        gives,
    )
    with writing(journal, made.backward):
        place = len(journal.entries)
        body, masking = prepared_callee(f, caller.masking, invertible=True)
        items = _seeded_items(body, takes.receive(seeds))
        active = active_variables(body, compress(f.params, varied), [x for x, _ in items])
        sweep = Reverse(active, masking, caller.handlers)
        sweep.taped = set(body.defined())
        with builder.block() as emitted:
            for item, leaves in items:
                sweep.give(None, item, leaves)
            forward = sweep.sweep(body.bindings)
            adjoints = [g for p in f.params for g in sweep.finish(p)]
            owners = [p for p in f.params for _ in derivative_types(p.type)]
            needs = gives.widened(
                map(masking.of_adjoint, owners, ends, map(mask_at_exit, adjoints))
            )
            if needs != gives:
                return needs
            values = gives.send(adjoints, ends)
            end = values[0] if len(values) == 1 else make_tuple(*values, container=TUPLE)
        backward = pruned(Block(tuple(seeds), tuple(emitted), (end.atom,)))
        lost = [param for param in f.params if param not in sizes]
        fields, again = split_residuals(forward, lost, backward, ())
        backward = reading_tape(backward, tape, fields, again, renaming, suffix="")
        journal.rename(place, renaming)
        params = (*sizes.values(), tape, *backward.params)
        define(made.backward, Block(params, backward.bindings, backward.results))
    with writing(journal, made.forward), builder.block() as tail:
        builder.append(packing(fields, None))
        pair = make_tuple(body.results[0], tail[0].result, container=TUPLE)
        define(made.forward, Block(f.params, (*forward, *tail), (pair.atom,)))
        journal.note("save", save_on_tape, None, produced=tail)
    return gives


def through_the_callee(sweep: Reverse, old: Binding, incoming: list[Derivatives]) -> Any:
    """f's gradient is a call of f_backward, on the tape that f_forward left."""
    if old.attrs.get("rule") is not None:
        return _by_registered_rule(sweep, old, incoming[0])
    builder, f, place = current(), callee_of(old), len(sweep.journal.entries)
    takes = Passing.of(incoming[0])
    if not sweep.masking.wants_back(old.result):  # zeros are harmless, and save a second version
        takes = Passing.plain(len(incoming[0]))
    g = takes.send(incoming[0], derivative_types(old.result.type))
    made = differentiate(f, takes, _varied(f, old, sweep), sweep)
    start, replacement = len(builder.bindings), None
    if old.attrs.get("checkpoint"):
        # Nothing is saved. The barrier makes the second run wait until its gradient has arrived.
        floats = [x for x in old.operands if is_differentiable(type_of(x))]
        held = barrier(*g, *floats)
        g, later = held[: len(g)], dict(zip(floats, held[len(g) :]))
        replacement, recording = recording_of(old)
        with replaying(recording, last=True):
            (pair,) = call_function(made.forward, [later.get(x, x) for x in old.operands])
        tape = field(pair, position=1).named("tape")
    else:
        with builder.block() as replacement, builder.at(old.origin):
            (pair,) = call_function(made.forward, old.operands)
            new = replacement.pop()
            builder.append(
                Binding(new.results, call, new.operands, new.attrs, (), old.origin, old.id)
            )
            builder.append(
                Binding(old.results, field, (pair.atom,), {"position": 0}, (), old.origin)
            )
            tape = field(pair, position=1).named("tape")
        sweep.journal.note("save", save_on_tape, old, produced=replacement, consumed=[old])
    known = bind_call(f, old.operands).mapping
    sizes = [value(known[x]) for x in _sizes_to_pass(f, takes.present)]
    (out,) = call_function(made.backward, [*sizes, tape, *g])
    count = made.gives.count
    values = [out] if count == 1 else [field(out, position=k) for k in range(count)]
    leaves = made.gives.receive([x.atom for x in values])
    step = old, None, incoming, leaves, builder.bindings[start:]
    sweep.journal.note("call", through_the_callee, *step, at=place)
    for operand, own in zip(old.operands, by_value(leaves, map(type_of, old.operands))):
        sweep.hand(old, operand, through_the_callee, incoming, own, f.name)
    return replacement


def _by_registered_rule(sweep: Reverse, old: Binding, incoming: Derivatives) -> None:
    name, masks = old.attrs["rule"], list(map(mask_of, incoming))
    g = instantiate_zeros(incoming, old.result.type)
    contributions, made = watch(lambda: apply_rule(old, g))
    note = functools.partial(sweep.journal.note, name=name, shared=made)
    for operand, own in zip(old.operands, contributions):
        if isinstance(operand, Var) and operand in sweep.active:
            note("rule", find_rule(name), old, operand, [g], own, made)
            leaves: Derivatives = [
                None
                if x is None
                else Masked(*sweep.masking.pass_back_opaque(old, operand, g, masks, x))
                for x in own
            ]
            sweep.give(old, operand, leaves)
            made = []
