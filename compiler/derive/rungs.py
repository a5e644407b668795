"""The backward formulas by the user's statement, for a reader who sees each beside its own.

    h = tanh(h @ w)             a = h_old @ w
                                a_adjoint = h_adjoint * (1 - h**2)
                                w_adjoint += h_old.T @ a_adjoint
                                h_adjoint = a_adjoint @ w.T

No adjoint is merged into another statement's formula here, and there are no tapes.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..ir.nodes import Var
from ..ir.types import TAPE, TupleType
from ..text.formulas import Formula
from ..text.statements import Statement
from .formulas import added_to, formulas_of
from .products import is_constant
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
                is_assignment = line.is_equation or line.unpacks
                own = [x for x in line.targets if is_assignment and not record.is_users(x)]
                self.helpers.update((x, line) for x in own if x.type != TAPE)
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
        owners, names = self.unit.owners, dict[Any, str]()
        used = dict.fromkeys(x for line in lines for x in (*line.reads(), *line.targets))
        holders = {self._plain(var): var for var in statement.results}
        for var in dict.fromkeys(owners.get(x, x) for x in used):
            stem, is_users = self._plain(var), isinstance(var, Var) and self.record.is_users(var)
            later = (f"{stem}_{k}" for k in itertools.count(2))
            candidates = itertools.chain([stem], [f"{stem}_old"] * is_users, later)
            names[var] = next(x for x in candidates if holders.setdefault(x, var) is var)
        for var in filter(owners.__contains__, used):
            owner, plain = owners[var], self._plain(owners[var])
            takes_over = names[owner] == f"{plain}_old" and self._replaces(
                owner, holders[plain], lines
            )
            names[var] = f"{plain if takes_over else names[owner]}_adjoint"
        return names

    def _replaces(self, old: Var, new: Var, lines: list[Assign]) -> bool:
        """Whether the adjoint of `old` starts here, once that of `new` has been used."""
        made: set[Any] = set()
        for line in lines:
            whose = {var: self.unit.owners.get(var) for var in line.reads() if var not in made}
            if old in whose.values() or (made and new in whose.values()):
                return False
            made.update(var for var in line.targets if self.unit.owners.get(var) is old)
        return True

    def _plain(self, var: Any) -> str:
        return self.unit.hints.get(var, "value")

    def of(self, statement: Statement) -> Iterator[Formula]:
        lines = self._with_helpers(self._overwriting_last(self.lines.get(statement.id, [])))
        names = self._names(lines, statement)
        for line in lines:
            total = added_to(line)
            adds = total in self.unit.owners and names[total] == names[line.targets[0]]
            yield from formulas_of(dataclasses.replace(line, in_place=adds), names.__getitem__)

    def _overwriting_last(self, lines: list[Assign]) -> list[Assign]:
        """The same lines, with `x_adjoint = ...` after those that read the `x_adjoint` before."""
        owners = self.unit.owners
        read = {var for line in lines for var in line.reads()}
        needed = {self._plain(owners[var]): owners[var] for var in read if var in owners}

        def overwrites(line: Assign) -> bool:
            owner = owners.get(line.targets[0])
            is_namesake = owner is not None and needed.get(self._plain(owner), owner) is not owner
            return is_namesake and read.isdisjoint(line.targets) and line.value.op not in WRITES

        return sorted(lines, key=overwrites)
