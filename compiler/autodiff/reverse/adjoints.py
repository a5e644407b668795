"""The adjoint so far of each active variable: adding to it, and naming it when it is complete.

A contribution is summed over any broadcast, cast, and added to what the variable has been given.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ... import ops
from ...errors import GradientError
from ...ir.builder import current
from ...ir.names import is_temporary
from ...ir.nodes import Atom, Binding, Var
from ...ir.types import TAPE, Tensor, derivative_types
from ...ir.value import Value
from ...ops.shapes import alias, expand
from ..leaves import Derivatives, Masked, mask_of, no_derivative, sum_back
from ..masks import Masking
from ..steps import watch


def accumulate(total: Value, contribution: Value, in_place: bool) -> Value:
    """A value that is read twice gets the sum of both gradients."""
    if total.type == TAPE:
        raise GradientError("a tape is read twice, so it has no single adjoint")
    match contribution.definition:
        case (ops.add_at, base, v, *indices) if in_place and ops.is_filled_with(base, 0):
            return ops.add_at(total, v, *indices, **contribution.attrs)
    return total + contribution


def cast_back(contribution: Value, type_: Tensor) -> Value:
    """A gradient has the dtype of its value."""
    return ops.cast(contribution, type_.dtype)


class Adjoints:
    def __init__(self, active: set[Var], masking: Masking) -> None:
        self.active, self.masking, self.journal = active, masking, masking.journal
        self.adjoints: dict[Var, Derivatives] = {}
        self.taped: set[Var] = set()  # defined in the loops, branches and callee around here

    def of(self, var: Any) -> Derivatives:
        return self.adjoints.get(var) or no_derivative(var.type)

    def active_among(self, things: Iterable[Any]) -> list[Var]:
        return [thing for thing in things if thing in self.active]

    def give(
        self, binding: Binding | None, target: Atom, leaves: Derivatives, start: int = 0
    ) -> None:
        """Adds to the adjoint of `target`, from its entry `start` on."""
        if target not in self.active:
            return
        assert isinstance(target, Var)
        totals, types = list(self.of(target)), derivative_types(target.type)
        for k, new in enumerate(leaves, start):
            if new is not None:
                mask = self.masking.of_adjoint(target, types[k], new.mask)
                total = self._sum(binding, target, totals[k], new.value, types[k])
                totals[k] = Masked(total, mask_of(totals[k]) | mask)
        self.adjoints[target] = totals

    def _sum(
        self, binding: Any, target: Var, total: Masked | None, new: Value, type_: Any
    ) -> Value:
        def step(kind: str, rule: Callable[..., Value], *inputs: Value, extra: Any) -> Value:
            outcome, made = watch(lambda: rule(*inputs, extra))
            if made:
                self.journal.note(kind, rule, binding, target, inputs, outcome, made)
            return outcome

        if new.type != type_:
            new = step("unbroadcast", sum_back, new, extra=type_)
            new = expand(step("cast", cast_back, new, extra=type_), type_.shape)
        if total is None:
            return new
        # In a loop, reading `x[i]` must not cost a whole array of zeros on each iteration.
        return step("accumulate", accumulate, total.value, new, extra=bool(self.taped))

    def hand(
        self,
        binding: Binding,
        target: Atom,
        rule: Any,
        incoming: Any,
        own: Derivatives,
        name: str = "",
    ) -> None:
        """Gives `target` derivatives that exist already, as one step of the sweep."""
        if target in self.active:
            self.journal.note("rule", rule, binding, target, incoming, own, name=name)  # type: ignore[arg-type]
            self.give(binding, target, own)

    def finish(self, var: Var) -> Derivatives:
        """The complete adjoint of a variable, named after it."""
        leaves = self.of(var)
        if len(leaves) == 1 and leaves[0] is not None and var.name and var.type != TAPE:
            atom, name = leaves[0].value.atom, f"{var.name}_adjoint"
            if isinstance(atom, Var) and not atom.settled and _may_rename(atom.name, var.name):
                atom.name = name
            elif (
                getattr(atom, "name", None) != name
                and var.settled
                and not is_temporary(var.name)
                and isinstance(var.type, Tensor)
            ):
                # Under its own name too, although it is a number or another's adjoint.
                leaves = self.adjoints[var] = [Masked(alias(atom).named(name), leaves[0].mask)]
                self.journal.alias(current().bindings[-1], var)
        return leaves


def _may_rename(old: str | None, forward: str) -> bool:
    """A user's name is worth more than a temporary's."""
    if old is None or old == f"{forward}_adjoint_so_far":
        return True
    return is_temporary(old.removesuffix("_adjoint")) and not is_temporary(forward)
