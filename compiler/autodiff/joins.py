"""Where the sides of a backward `if` meet: each adjoint that either one changed is a result."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Var
from ..ir.op import emit
from ..ir.structured import if_
from ..ir.types import BOOL, Type, derivative_types
from ..ir.value import Value
from .leaves import Leaves, zero
from .unreached import Reached, Test, after_branch, as_flag, only_when, when_reached


class Side(NamedTuple):
    emitted: Sequence[Binding]
    totals: Mapping[Var, Leaves]  # the adjoints at its end
    known: Collection[Test]  # the tests that hold in it


class _Total(NamedTuple):
    var: Var
    leaf: int
    type: Type
    reached: Reached | None  # None if the sides must say so with a flag


class Join:
    def __init__(
        self,
        test: Atom,
        before: Mapping[Var, Leaves],
        sides: Sequence[Side],
        doubtful: Collection[Var],
    ) -> None:
        self.test, self.before, self.changed = test, before, []
        for var, leaves in before.items():
            for k, type_ in enumerate(derivative_types(var.type)):
                if any(side.totals[var][k] is not leaves[k] for side in sides):
                    cases = [when_reached(side.totals[var][k], side.known) for side in sides]
                    reached = after_branch(test, cases) if var in doubtful else True
                    self.changed.append(_Total(var, k, type_, reached))

    def block(self, side: Side) -> Block:
        """One side, which gives the totals and then the flags."""
        ends = [(total, side.totals[total.var][total.leaf]) for total in self.changed]
        with current().block() as tail:
            results = [zero(total.type) if g is None else g for total, g in ends]
            results += [as_flag(when_reached(g, side.known)) for t, g in ends if t.reached is None]
        return Block((), (*side.emitted, *tail), tuple(x.atom for x in results))

    def emit(self, blocks: Sequence[Block]) -> tuple[list[Value], dict[Var, Leaves]]:
        """Emits the `if`. Gives its totals, and the adjoints as they now are."""
        types = [total.type for total in self.changed]
        flags = [BOOL for total in self.changed if total.reached is None]
        results = emit(if_, [*types, *flags], [self.test], blocks)
        tests = (Test(flag.atom) for flag in results[len(types) :])
        after = {total.var: list(self.before[total.var]) for total in self.changed}
        for (var, k, _, reached), g in zip(self.changed, results):
            after[var][k] = only_when(next(tests) if reached is None else reached, g)
        return results[: len(types)], after
