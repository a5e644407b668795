"""The backward formulas by the user's statement, for a reader who sees each beside its own.

    h = tanh(h @ w)             a = h_old @ w
                                a_adjoint = h_adjoint * (1 - h**2)
                                w_adjoint += h_old.T @ a_adjoint
                                h_adjoint = a_adjoint @ w.T

No adjoint is merged into another statement's formula here, and there are no tapes.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..ir.nodes import Var
from ..ir.types import TAPE, TupleType
from ..text.formulas import Formula
from ..text.statements import Statement
from .expand import is_constant
from .formulas import added_to, formulas_of
from .program import EMPTY, WRITES, Assign, Unit, assignments, needed_variables
from .sweep_record import SweepRecord


def _is_plumbing(line: Assign) -> bool:
    holds_others = line.value.type == TAPE or isinstance(line.value.type, TupleType)
    return line.is_move or not line.targets or line.value.op == EMPTY or holds_others


class Rungs:
    def __init__(self, unit: Unit, record: SweepRecord) -> None:
        self.unit, self.record = unit, record
        self.lines: dict[int | None, list[Assign]] = defaultdict(list)
        self.helpers: dict[Var, Assign] = {}  # forward values that only the derivation names
        needed = needed_variables(unit)
        for line in assignments(unit.lines()):
            if not line.is_backward:
                if line.is_equation and not record.is_named(line.targets[0]):
                    self.helpers[line.targets[0]] = line
            elif _is_plumbing(line):
                continue
            elif not needed.isdisjoint(line.targets) or self._is_plain_fact(line):
                self.lines[line.about].append(line)

    def _is_plain_fact(self, line: Assign) -> bool:
        """`h_adjoint = 1` has gone into its readers, but is still what its statement does."""
        return line.targets[0] in self.unit.kept and is_constant(line.value)

    def _with_helpers(self, lines: list[Assign]) -> list[Assign]:
        found: dict[Assign, None] = {}

        def define(line: Assign, depth: int) -> None:
            owners = [self.unit.owners.get(var) for var in line.targets]
            for var in (*owners, *line.reads()):
                helper = self.helpers.get(var)  # type: ignore[arg-type]
                if helper is not None and helper not in found and depth:
                    define(helper, depth - 1)
                    found[helper] = None

        for line in lines:
            define(line, 3)
        return [*found, *lines]

    def _names(self, lines: list[Assign], statement: Statement) -> dict[Any, str]:
        """Where a statement assigns a name that it reads, the value before is the old one."""
        unit, names = self.unit, {}
        holders = {self._plain(var): var for var in statement.results}
        for var in dict.fromkeys(x for line in lines for x in (*line.reads(), *line.targets)):
            if var in unit.owners:
                names[var] = self._adjoint(var)
                continue
            name = stem = self._plain(var)
            for suffix in ("old", *range(2, 99)):
                is_own = not isinstance(var, Var) or not self.record.is_named(var)
                if holders.setdefault(name, var) is var or any(
                    var in x.targets for x in lines if x.value.op in WRITES
                ):
                    break
                name = f"{stem}_{2 if is_own and suffix == 'old' else suffix}"
            names[var] = name
        for k, line in enumerate(lines):  # an adjoint that is assigned while its namesake is needed
            later = {x for other in lines[k + 1 :] for x in other.reads()} - set(line.targets)
            later -= {x for other in lines[k + 1 :] for x in other.targets}
            for var in filter(unit.owners.__contains__, line.targets):
                if any(
                    names[x] == names[var] and unit.owners.get(x) is not unit.owners[var]
                    for x in later
                ):
                    names[var] = f"{names[var].removesuffix('_adjoint')}_old_adjoint"
        return names

    def _plain(self, var: Any) -> str:
        return self.unit.hints.get(var, "value")

    def _adjoint(self, var: Var) -> str:
        return f"{self._plain(self.unit.owners[var])}_adjoint"

    def of(self, statement: Statement) -> Iterator[Formula]:
        lines = self._with_helpers(
            _overwriting_last(self.lines.get(statement.id, []), self._is_like)
        )
        names = self._names(lines, statement)
        for line in lines:
            total = added_to(line)
            adds = (
                total is not None
                and total in self.unit.owners
                and names[total] == names[line.targets[0]]
            )
            yield from formulas_of(dataclasses.replace(line, in_place=adds), names.__getitem__)

    def _is_like(self, a: Any, b: Any) -> bool:
        owners = self.unit.owners
        return a in owners and b in owners and self._adjoint(a) == self._adjoint(b)


def _overwriting_last(lines: list[Assign], is_like: Any) -> list[Assign]:
    """The same lines, with `x_adjoint = ...` after those that read the `x_adjoint` before it."""
    read = {var for line in lines for var in line.reads()}
    return sorted(
        lines,
        key=lambda x: (
            read.isdisjoint(x.targets)
            and x.value.op not in WRITES
            and any(
                is_like(x.targets[0], var)
                for other in lines
                if other is not x
                for var in other.reads()
            )
        ),
    )
