"""Reverse mode through calls. A callee is differentiated once, however many calls it has.

    f_forward(x)              → (result, tape)
    f_backward(tape, g)       → the adjoint of each float in f's parameters

Both are declared before either is written, so recursion needs nothing more: each level of it has
one tape, which holds the tapes of the calls that it made.

Note [Ignored results]. A result that the caller ignores gets a gradient of zeros. But zero times
the slope of `sqrt` at 0 is NaN, so unless all of the callee's slopes are bounded, which results
are used counts as part of its signature.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any

from ..errors import UnsupportedError
from ..ir.builder import current
from ..ir.names import settle_names
from ..ir.nodes import Atom, Binding, Block, Function, Origin, Var, type_of
from ..ir.op import value
from ..ir.polynomials import Symbol, size_of
from ..ir.signatures import all_sizes
from ..ir.structured import barrier, bind_call, call, call_function, field, make_tuple
from ..ir.substitute import Substitution
from ..ir.trees import TUPLE
from ..ir.types import INT, TAPE, TupleType, Type, derivative_types, is_differentiable
from ..ir.value import Value
from .activity import active_variables
from .control import packing
from .doubt import doubtful_variables, has_bounded_slopes
from .kernel_stages import prepare_kernels
from .leaves import Leaves, is_zero, shared_out, written_out
from .registry import apply_rule, find_rule
from .reverse import HANDLERS, Reverse
from .steps import Journal, watch
from .tapes import pruned, reading_tape, save_on_tape, split_residuals


def declare(wish: str, params: Sequence[Var], result: Type, like: Function) -> str:
    """Makes a function callable before it has a body."""
    builder = current()
    name = builder.function_name(wish)
    builder.functions[name] = Function(
        name, Block(tuple(params), (), (Var(result),)), like.is_kernel
    )
    return name


def define(name: str, body: Block) -> None:
    functions = current().functions
    functions[name] = settle_names(Function(name, body, functions[name].is_kernel))


@contextmanager
def writing(journal: Journal, name: str) -> Iterator[None]:
    """Leaves the caller's function for another one."""
    builder = current()
    outer = journal.function, builder.definitions
    journal.function, builder.definitions = name, {}
    try:
        with builder.at(Origin()):
            yield
    finally:
        journal.function, builder.definitions = outer


def callee_of(binding: Binding) -> Function:
    callee = current().functions[binding.attrs["callee"]]
    result = callee.body.results[0]
    if not callee.body.bindings and isinstance(result, Var) and result not in callee.params:
        problem = f"`{callee.name}` takes a derivative of itself"
        raise UnsupportedError(problem, "Differentiate it from outside its own body.")
    return callee


def _several(types: Sequence[Type]) -> Type:
    return types[0] if len(types) == 1 else TupleType(TUPLE, tuple(types))


def _seeded_items(body: Block, seeds: Leaves) -> list[tuple[Atom, Leaves]]:
    """The items of the result's tuples that get a gradient, each with its own."""
    tuples = {b.result: b.operands for b in body.bindings if b.op is make_tuple}

    def items(atom: Any, leaves: Leaves) -> Iterator[tuple[Atom, Leaves]]:
        if atom in tuples:
            for item, own in zip(tuples[atom], shared_out(leaves, map(type_of, tuples[atom]))):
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


def differentiate(f: Function, used: tuple[bool, ...], journal: Journal) -> tuple[str, str]:
    """The names of `f_forward` and `f_backward`, which are written on first use.

    `used` says which floats of the result `f_backward` takes a gradient for.
    """
    builder, key = current(), (differentiate, f.name, used)
    if key in builder.cache:
        return builder.cache[key]
    (result,) = f.body.results
    sizes = {leaf: Var(INT, leaf.name) for leaf in _sizes_to_pass(f, used)}
    renaming = Substitution(
        {x: size_of(v) if isinstance(x, Symbol) else v for x, v in sizes.items()}
    )
    types = derivative_types(type_of(result))
    slots = [Var(type_, "out_adjoint") if flag else None for type_, flag in zip(types, used)]
    seeds = list(filter(None, slots))
    tape = Var(TAPE, "tape")
    params = (*sizes.values(), tape, *(Var(renaming.inside(g.type)) for g in seeds))
    gives = _several([t for param in f.params for t in derivative_types(param.type)])
    names = builder.cache[key] = (
        declare(f"{f.name}_forward", f.params, TupleType(TUPLE, (type_of(result), TAPE)), f),
        declare(f"{f.name}_backward", params, renaming.inside(gives), f),
    )
    with writing(journal, names[1]):
        place = len(journal.entries)
        body = prepare_kernels(f.body, f.params, invertible=True)
        items = _seeded_items(body, [Value(g) if g else None for g in slots])
        active = active_variables(body, f.params, [x for x, _ in items])
        sweep = Reverse(active, doubtful_variables(body, f.params), journal)
        sweep.taped = set(body.defined())
        with builder.block() as emitted:
            for item, leaves in items:
                sweep.give(None, item, leaves)
            forward = sweep.sweep(body.bindings)
            ends = [g for p in f.params for g in written_out(sweep.finish(p), p.type)]
            end = ends[0] if len(ends) == 1 else make_tuple(*ends, container=TUPLE)
        backward = pruned(Block(tuple(seeds), tuple(emitted), (end.atom,)))
        lost = [param for param in f.params if param not in sizes]
        fields, again = split_residuals(forward, lost, backward, ())
        backward = reading_tape(backward, tape, fields, again, renaming, suffix="")
        journal.rename(place, renaming)
        define(
            names[1],
            Block((*sizes.values(), tape, *backward.params), backward.bindings, backward.results),
        )
    with writing(journal, names[0]), builder.block() as tail:
        builder.append(packing(fields, None))
        pair = make_tuple(body.results[0], tail[0].result, container=TUPLE)
        define(names[0], Block(f.params, (*forward, *tail), (pair.atom,)))
        journal.note("save", save_on_tape, None, produced=tail)
    return names


def through_the_callee(sweep: Reverse, old: Binding, incoming: list[Leaves]) -> Any:
    """f's gradient is a call of f_backward, on the tape that f_forward left."""
    g = written_out(incoming[0], old.result.type)
    if old.attrs.get("rule") is not None:
        return _by_registered_rule(sweep, old, g)
    builder, f, place = current(), callee_of(old), len(sweep.journal.entries)
    used = tuple(leaf is not None for leaf in incoming[0])
    if not all(used) and has_bounded_slopes(f.body):  # see Note [Ignored results]
        used = (True,) * len(used)
    g = list(compress(g, used))
    forward_name, backward_name = differentiate(f, used, sweep.journal)
    start, replacement = len(builder.bindings), None
    if old.attrs.get("checkpoint"):
        # Nothing is saved. The barrier makes the second run wait until its gradient has arrived.
        floats = [x for x in old.operands if is_differentiable(type_of(x))]
        held = barrier(*g, *floats)
        g, later = held[: len(g)], dict(zip(floats, held[len(g) :]))
        (pair,) = call_function(forward_name, [later.get(x, x) for x in old.operands])
        tape = field(pair, position=1).named("tape")
    else:
        with builder.block() as replacement, builder.at(old.origin):
            (pair,) = call_function(forward_name, old.operands)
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
    (out,) = call_function(
        backward_name, [*(value(known[x]) for x in _sizes_to_pass(f, used)), tape, *g]
    )
    types = list(map(type_of, old.operands))
    count = sum(len(derivative_types(type_)) for type_ in types)
    leaves = [out] if count == 1 else [field(out, position=k) for k in range(count)]
    made = builder.bindings[start:]
    sweep.journal.note("call", through_the_callee, old, None, incoming, leaves, made, at=place)
    for operand, shares in zip(old.operands, shared_out(leaves, types)):
        sweep.share(old, operand, through_the_callee, incoming, lambda s=shares: s, f.name)
    return replacement


def _by_registered_rule(sweep: Reverse, old: Binding, g: list[Value]) -> None:
    name = old.attrs["rule"]
    shares, made = watch(lambda: apply_rule(old, g))
    for operand, own in zip(old.operands, shares):
        if operand in sweep.active:
            sweep.journal.note("rule", find_rule(name), old, operand, [g], own, made, name=name)  # type: ignore[arg-type]
            sweep.give(old, operand, own)
            made = []


HANDLERS[call] = through_the_callee
