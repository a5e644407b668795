"""Reverse mode: one sweep from the last binding to the first.

    h = np.tanh(t0)          t0_adjoint = h_adjoint * (1 - h * h)

By the time the sweep comes to a binding, everything that reads its result has been visited, so
the result's adjoint is complete. The op's rule gives each operand's share of it. The share is
summed over any broadcast, cast, and added to what the operand has been given so far.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any

from .. import ops
from ..errors import CompilerError, GradientError
from ..ir.builder import current
from ..ir.names import is_temporary
from ..ir.nodes import Atom, Binding, Origin, Var, const, type_of
from ..ir.op import Op, value
from ..ir.structured import barrier, field, make_tuple, pack, unpack, unpack_as
from ..ir.types import TAPE, Tensor, derivative_types, is_differentiable
from ..ir.value import Value
from ..ops.shapes import alias, expand
from .activity import rule_for
from .doubt import is_risky
from .joins import Join, Side
from .leaves import (
    Leaves,
    field_range,
    is_zero,
    no_derivative,
    shared_out,
    sum_back,
    written_out,
)
from .steps import Journal, watch
from .unreached import Reached, Test, any_of, only_when, when_reached

# For ops that are more than one rule per operand: (sweep, binding, its results' adjoints) → the
# forward bindings that take its place, or None if it stays as it is.
HANDLERS: dict[Op, Callable[[Reverse, Binding, list[Leaves]], Sequence[Binding] | None]] = {}


def accumulate(total: Value, share: Value, in_place: bool) -> Value:
    """A value that is read twice gets the sum of both gradients."""
    if total.type == TAPE:
        raise GradientError("a tape is read twice, so it has no single adjoint")
    match share.definition:
        case (ops.add_at, base, v, *indices) if in_place and ops.is_filled_with(base, 0):
            return ops.add_at(total, v, *indices, **share.attrs)
    return total + share


def cast_back(share: Value, type_: Tensor) -> Value:
    """A gradient has the dtype of its value."""
    return ops.cast(share, type_.dtype)


class Reverse:
    """The state of a sweep: the adjoint so far of each active variable."""

    def __init__(self, active: set[Var], doubtful: set[Var], journal: Journal) -> None:
        self.active, self.doubtful, self.journal = active, doubtful, journal
        self.adjoints: MutableMapping[Var, Leaves] = {}
        self.taped: set[Var] = set()  # defined in the loops, branches and callee around here
        self.known: tuple[Test, ...] = ()  # the tests of the backward branches around here

    def of(self, var: Var) -> Leaves:
        return self.adjoints.get(var) or no_derivative(var.type)

    def active_among(self, things: Iterable[Any]) -> list[Var]:
        return [thing for thing in things if thing in self.active]

    def reached(self, adjoint: Value | None) -> Reached:
        return when_reached(adjoint, self.known)

    def sweep(self, bindings: Sequence[Binding]) -> tuple[Binding, ...]:
        """Emits the adjoint of `bindings`, and gives them back, saving what the adjoint needs."""
        waiting = list(bindings)
        forward: list[Binding] = []
        while waiting:
            test = self._guard(waiting[-1])
            forward += self._only_if(test, waiting) if test else self._visit(waiting.pop())
        return tuple(reversed(forward))

    def _visit(self, binding: Binding) -> Sequence[Binding]:
        """Emits one binding's adjoint. Gives what takes its place, last first."""
        if all(is_zero(self.of(var)) for var in binding.results):
            return [binding]
        try:
            incoming = [self.finish(var) for var in binding.results]
            with current().at(_adjoint_origin(binding)):
                changed = HANDLERS.get(binding.op, _by_rules)(self, binding, incoming)
        except CompilerError as error:
            raise error.at(binding.origin.stack) from None
        return [binding] if changed is None else changed[::-1]

    def _guard(self, binding: Binding) -> Test | None:
        """The test without which a binding's slopes must be left alone: Note [Unreached values]."""
        if not is_risky(binding, self.doubtful):
            return None
        cases = {self.reached(g) for var in binding.results for g in self.of(var)} - {False}
        test = cases.pop() if len(cases) == 1 else None
        return test if isinstance(test, Test) else None

    def _only_if(self, test: Test, waiting: list[Binding]) -> list[Binding]:
        """Visits the next bindings inside an `if`, for as long as only that test reaches them."""
        outer, known, first = self.adjoints, self.known, waiting[-1]

        def belongs(binding: Binding) -> bool:
            given = (g for var in binding.results for g in outer.get(var, ()))
            only_so = all(when_reached(g, known) in (False, test) for g in given)
            return only_so and self._guard(binding) is None  # guards do not nest

        changed: dict[Var, Leaves] = {}
        forward: list[Binding] = []
        covered: list[Var] = []
        place = len(self.journal.entries)
        self.adjoints, self.known = ChainMap(changed, outer), (*known, test)
        with current().block() as emitted:
            while waiting and belongs(waiting[-1]):
                binding = waiting.pop()
                covered += (var for var in binding.results if not is_zero(self.of(var)))
                forward += self._visit(binding)
                for var in binding.results:
                    changed.pop(var, None)
        self.adjoints, self.known = outer, known

        before = {var: self.of(var) for var in changed}
        taken = Side(emitted, changed, (*known, test))
        skipped = Side((), before, (*known, test.opposite()))
        sides = [taken, skipped] if test.holds else [skipped, taken]
        with current().at(_adjoint_origin(first)):
            join = Join(test.atom, before, sides, self.doubtful)
            self.adjoints.update(join.emit([join.block(side) for side in sides])[1])
        step = first, None, (test.atom, const(test.holds)), None, current().bindings[-1:]
        self.journal.note("guard", only_if_used, *step, at=place, owners=covered)
        return forward

    def finish(self, var: Var) -> Leaves:
        """The complete adjoint of a variable, named after it."""
        leaves = self.of(var)
        if len(leaves) == 1 and leaves[0] is not None and var.name and var.type != TAPE:
            atom, name = leaves[0].atom, f"{var.name}_adjoint"
            if isinstance(atom, Var) and not atom.settled and _may_rename(atom.name, var.name):
                atom.name = name
            elif (
                getattr(atom, "name", None) != name
                and var.settled
                and not is_temporary(var.name)
                and isinstance(var.type, Tensor)
            ):
                # Under its own name too, although it is a number or another's adjoint.
                copy = only_when(self.reached(leaves[0]), alias(leaves[0]).named(name))
                leaves = self.adjoints[var] = [copy]
                self.journal.alias(current().bindings[-1], var)
        return leaves

    def give(self, binding: Binding | None, target: Atom, shares: Leaves, start: int = 0) -> None:
        """Adds to the adjoint of `target`, from its entry `start` on."""
        if target not in self.active:
            return
        assert isinstance(target, Var)
        totals, types = list(self.of(target)), derivative_types(target.type)
        for k, share in enumerate(shares, start):
            if share is not None and self.reached(share) is not False:
                totals[k] = self._add(binding, target, totals[k], share, types[k])
        self.adjoints[target] = totals

    def _add(
        self, binding: Any, target: Var, total: Value | None, share: Value, type_: Any
    ) -> Value:
        def step(kind: str, rule: Callable[..., Value], *inputs: Value, extra: Any) -> Value:
            outcome, made = watch(lambda: rule(*inputs, extra))
            if made:
                self.journal.note(kind, rule, binding, target, inputs, outcome, made)
            return outcome

        cases = self.reached(total), self.reached(share)
        if share.type != type_:
            share = step("unbroadcast", sum_back, share, extra=type_)
            share = expand(step("cast", cast_back, share, extra=type_), type_.shape)
        if total is not None:
            # In a loop, reading `x[i]` must not cost a whole array of zeros on each trip.
            share = step("accumulate", accumulate, total, share, extra=bool(self.taped))
        return only_when(any_of(cases) if target in self.doubtful else True, share)

    def share(
        self, binding: Binding, target: Atom, rule: Any, incoming: Any, emit: Any, name: str = ""
    ) -> None:
        """Gives `target` what `emit` makes, as one step of the sweep."""
        if target in self.active:
            shares, made = watch(emit)
            self.journal.note("rule", rule, binding, target, incoming, shares, made, name=name)  # type: ignore[arg-type]
            self.give(binding, target, shares)


def only_if_used() -> None:
    """A value that a run does not use passes no gradient on, whatever its slope is."""


def _adjoint_origin(forward: Binding) -> Origin:
    return Origin(forward.origin.stack, forward.origin.composite, forward)


def _may_rename(old: str | None, forward: str) -> bool:
    """A user's name is worth more than a temporary's."""
    if old is None or old == f"{forward}_adjoint_so_far":
        return True
    return is_temporary(old.removesuffix("_adjoint")) and not is_temporary(forward)


def _by_rules(sweep: Reverse, binding: Binding, incoming: list[Leaves]) -> None:
    operands, results = list(map(Value, binding.operands)), list(map(Value, binding.results))
    g: Any = [next(iter(written_out(g, z.type)), None) for g, z in zip(incoming, results)]
    reached = any_of(sweep.reached(g) for leaves in incoming for g in leaves)
    g, z = (g, results) if binding.op.has_many_results else (g[0], results[0])
    # A write's adjoint reads a place of `g` and clears it. Reading first lets it clear in place.
    order = list(enumerate(binding.operands))
    for position, operand in reversed(order) if binding.op is ops.update else order:
        if operand in sweep.active and (rule := rule_for(binding, position)):

            def emit(rule: Any = rule) -> Leaves:
                share = rule(g, z, *operands, **binding.attrs)
                return [None if share is None else only_when(reached, value(share))]

            sweep.share(binding, operand, rule, incoming, emit, binding.op.name)


def _hand_on(sweep: Reverse, binding: Binding, rule: Any, incoming: Any, shares: Leaves) -> None:
    for operand, own in zip(binding.operands, shared_out(shares, map(type_of, binding.operands))):
        if not is_zero(own):
            sweep.share(binding, operand, rule, incoming, lambda own=own: own)


def to_each_field(sweep: Reverse, binding: Binding, incoming: list[Leaves]) -> None:
    """Each item gets the gradient of the place where it went."""
    _hand_on(sweep, binding, to_each_field, incoming, [g for leaves in incoming for g in leaves])


def into_the_field(sweep: Reverse, binding: Binding, incoming: list[Leaves]) -> None:
    """The gradient goes to the field that was read, and the other fields get none."""
    whole, entries = binding.operands[0], field_range(binding)
    if isinstance(whole, Var) and whole in sweep.active:
        shares = no_derivative(whole.type)
        shares[entries] = incoming[0]
        sweep.journal.note("rule", into_the_field, binding, whole, incoming, shares)
        sweep.give(binding, whole, incoming[0], entries.start)


def unpack_the_adjoints(sweep: Reverse, binding: Binding, incoming: list[Leaves]) -> None:
    """The adjoint of a tape is a tape of adjoints."""
    types = [t for x in binding.operands for t in derivative_types(type_of(x))]
    if types:
        ((tape,),) = incoming
        fields: Leaves = [only_when(sweep.reached(tape), g) for g in unpack_as(tape, types)]
        _hand_on(sweep, binding, unpack_the_adjoints, incoming, fields)


def pack_the_adjoints(sweep: Reverse, binding: Binding, incoming: list[Leaves]) -> None:
    """The adjoint of a tape is a tape of adjoints."""
    pairs = (pair for pair in zip(incoming, binding.results) if is_differentiable(pair[1].type))
    fields = [g for leaves, var in pairs for g in written_out(leaves, var.type)]
    reached = any_of(sweep.reached(g) for leaves in incoming for g in leaves)
    _hand_on(sweep, binding, pack_the_adjoints, incoming, [only_when(reached, pack(*fields))])


HANDLERS.update(
    {
        make_tuple: to_each_field,
        barrier: to_each_field,
        field: into_the_field,
        pack: unpack_the_adjoints,
        unpack: pack_the_adjoints,
    }
)
