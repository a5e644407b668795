"""Forward mode: each value is followed at once by its tangent.

    h = np.tanh(t0)          h_tangent = t0_tangent * (1 - h * h)

There is no second table of rules. An elementwise rule multiplies by a partial derivative, in
either direction. A linear op is its own derivative. Any other rule is a linear function of the
gradient, so reverse mode on the rule itself turns it round.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import CompilerError
from ..ir.builder import current
from ..ir.names import is_temporary
from ..ir.nodes import Atom, Binding, Block, Origin, Var, type_of
from ..ir.op import Op, value
from ..ir.structured import barrier, field, make_tuple, pack, unpack, unpack_as
from ..ir.types import TAPE, derivative_types, is_differentiable
from ..ir.value import Value
from ..kernels.ops import LOAD
from ..ops.shapes import expand
from .activity import active_variables, rule_for
from .doubt import doubtful_variables, feeding_risks, is_risky
from .leaves import (
    Leaves,
    field_range,
    is_zero,
    no_derivative,
    shared_out,
    written_out,
)
from .steps import Journal, watch
from .unreached import Reached, Test, any_of, only_when, when_reached

# For ops that replace the original binding too: (sweep, binding) emits both.
HANDLERS: dict[Op, Callable[[Forward, Binding], None]] = {}


class Forward:
    """The state of a sweep: the tangent of each variable that has one."""

    def __init__(
        self, block: Block, tangents: dict[Var, Leaves], journal: Journal, unknown: Iterable[Var]
    ) -> None:
        self.tangents, self.journal = dict(tangents), journal
        self.active = active_variables(block, tangents, block.results)
        self.doubtful = doubtful_variables(block, unknown)
        self.exposed = feeding_risks(block, self.doubtful)
        self.part_of: Binding | None = None  # the kernel, if this sweep is over its body

    def of(self, atom: Atom) -> Leaves:
        return self.tangents.get(atom) or no_derivative(type_of(atom))  # type: ignore[arg-type]

    def set(self, var: Var, leaves: Leaves) -> None:
        self.tangents[var] = leaves
        if len(leaves) == 1 and leaves[0] is not None and var.name and var.type != TAPE:
            leaves[0].named(
                f"{var.name}_tangent" if var.settled or not is_temporary(var.name) else None
            )

    def guarded(self, binding: Binding, reached: Reached, tangent: Value | None) -> Value | None:
        """A binding's tangent, kept at zero where none came in: see Note [Unreached values]."""
        if tangent is None or not isinstance(reached, Test):
            return tangent
        if is_risky(binding, self.doubtful) and tangent.type != TAPE:
            sides = (tangent, 0) if reached.holds else (0, tangent)
            tangent = np.where(Value(reached.atom), *sides)
        return only_when(reached, tangent)

    def sweep(self, bindings: Sequence[Binding]) -> None:
        """Emits the bindings, each followed by its tangent."""
        builder = current()
        for binding in bindings:
            moves = not all(is_zero(self.of(var)) for var in binding.uses if var in self.tangents)
            if self.active.isdisjoint(binding.results) or not (moves or binding.op is ops.if_):
                builder.append(binding)
                continue
            origin = Origin(binding.origin.stack, binding.origin.composite, self.part_of or binding)
            try:
                with builder.at(origin):
                    HANDLERS.get(binding.op, _by_kind)(self, binding)
            except CompilerError as error:
                raise error.at(binding.origin.stack) from None

    def follow(
        self, binding: Binding, rule: Any, emit: Callable[[], Leaves], name: str = ""
    ) -> None:
        """Emits the binding, and then the tangents of all its results, as one step."""
        current().append(binding)
        inputs = [self.of(var) for var in binding.uses if var in self.tangents]

        def all_tangents() -> Leaves:
            if binding.op in (make_tuple, field, barrier):  # each tangent keeps its own test
                return emit()
            reached = any_of(when_reached(t) for leaves in inputs for t in leaves)
            return [self.guarded(binding, reached, t) for t in emit()]

        leaves, made = watch(all_tangents)
        for var, own in zip(binding.results, shared_out(leaves, [v.type for v in binding.results])):
            self.set(var, own)
            self.journal.note("rule", rule, binding, var, inputs, own, made, name=name)
            made = []


def _by_kind(sweep: Forward, binding: Binding) -> None:
    op, attrs = binding.op, binding.attrs
    operands = list(map(Value, binding.operands))
    tangents = [next(iter(sweep.of(x)), None) for x in binding.operands]
    moving = [k for k, t in enumerate(tangents) if t is not None and rule_for(binding, k)]
    if not moving:
        current().append(binding)
    elif op.kind == "elementwise":
        _sum_of_shares(sweep, binding, operands, tangents, moving)
    elif op.kind == "linear":
        sweep.follow(
            binding, its_own_derivative, lambda: its_own_derivative(binding, tangents), op.name
        )
    elif op.kind == "multilinear":

        def product_rule() -> Leaves:
            """Each factor in turn gives way to its tangent, and the products are added."""
            terms = (op(*operands[:k], tangents[k], *operands[k + 1 :], **attrs) for k in moving)
            return [functools.reduce(operator.add, terms)]

        sweep.follow(binding, product_rule, product_rule, op.name)
    else:

        def shares(g: list[Value]) -> list[Leaves]:
            results: Any = list(map(Value, binding.results))
            given = [next(iter(x), None) for x in shared_out(g, [z.type for z in results])]
            both = (given, results) if op.has_many_results else (given[0], results[0])
            rules = [rule_for(binding, k) if k in moving else None for k in range(len(operands))]
            found = [rule and rule(*both, *operands, **attrs) for rule in rules]
            return [
                no_derivative(x.type) if s is None else [value(s)] for s, x in zip(found, operands)
            ]

        sweep.follow(binding, transposed, lambda: transposed(sweep, binding, shares), op.name)


def _sum_of_shares(
    sweep: Forward, binding: Binding, operands: list[Value], tangents: Leaves, moving: list[int]
) -> None:
    current().append(binding)
    var, total = binding.result, None
    z = Value(var)

    def add_the_shares(a: Value, b: Value) -> Value:
        """A result moves by the sum of what each operand moves it by."""
        return only_when(any_of(map(when_reached, (a, b))), a + b)

    for k in moving:
        rule: Any = rule_for(binding, k)

        def emit(rule: Any = rule, k: int = k) -> Value | None:
            share = rule(ops.cast(tangents[k], z.dtype), z, *operands, **binding.attrs)
            if share is None:
                return None
            share = Value(expand(ops.cast(share, z.dtype), z.shape).atom)
            return sweep.guarded(binding, when_reached(tangents[k]), share)

        share, made = watch(emit)
        sweep.journal.note(
            "rule", rule, binding, var, [tangents[k]], share, made, name=binding.op.name
        )
        if share is not None and total is not None:
            inputs = total, share
            share, made = watch(functools.partial(add_the_shares, *inputs))
            sweep.journal.note("accumulate", add_the_shares, binding, var, inputs, share, made)
        total = total if share is None else share
    sweep.set(var, [total])


def its_own_derivative(binding: Binding, tangents: Leaves) -> Leaves:
    """A linear op does to tangents what it does to values."""
    args = [
        written_out([t], type_of(x))[0] if is_differentiable(type_of(x)) else x
        for x, t in zip(binding.operands, tangents)
    ]
    results = binding.op(*args, **binding.attrs)
    return results if binding.op.has_many_results else [results]


def transposed(sweep: Forward, binding: Binding, shares: Callable[..., list[Leaves]]) -> Leaves:
    """The reverse rule, turned round: it is linear in the gradient, so its adjoint goes forward."""
    from .pullback import pull_back_at_zero  # reverse mode uses forward mode too, inside kernels

    pairs: list[tuple[Value, Value]] = []

    def linear(*g: Value) -> list[Value]:
        for operand, own in zip(binding.operands, shares(list(g))):
            both = zip(own, sweep.of(operand))
            pairs.extend((s, t) for s, t in both if s is not None and t is not None)
        return [share for share, _ in pairs]

    types = [t for var in binding.results for t in derivative_types(var.type)]
    return [
        *pull_back_at_zero(
            binding.attrs.get("rule", binding.op.name),
            types,
            linear,
            lambda: [[expand(ops.cast(t, s.dtype), s.shape)] for s, t in pairs],
        )
    ]


def side_by_side(sweep: Forward, binding: Binding) -> None:
    """Tangents are packed, unpacked and handed on just as their values are."""

    def emit() -> Leaves:
        if binding.op is field:
            return sweep.of(binding.operands[0])[field_range(binding)]
        tangents = [t for x in binding.operands for t in sweep.of(x)]
        if binding.op is pack:
            return [
                pack(*(t for x in binding.operands for t in written_out(sweep.of(x), type_of(x))))
            ]
        if binding.op is unpack:
            types = [t for var in binding.results for t in derivative_types(var.type)]
            return [*unpack_as(tangents[0], types)]
        if binding.op is LOAD:
            return [LOAD(tangents[0], *binding.operands[1:], **binding.attrs)]
        return tangents

    sweep.follow(binding, side_by_side, emit)


HANDLERS.update(dict.fromkeys([make_tuple, field, pack, unpack, barrier, LOAD], side_by_side))


def tangent_of_block(block: Block, tangents: dict[Var, Leaves]) -> Leaves:
    """Emits a block's bindings with their tangents, and gives those of its results."""
    sweep = Forward(block, tangents, Journal(), ())
    sweep.part_of = current().origin.adjoint_of
    sweep.sweep(block.bindings)
    return [t for result in block.results for t in sweep.of(result)]
