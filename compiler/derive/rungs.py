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
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ..ir.nodes import Var
from ..ir.types import TAPE, TupleType
from ..text.expressions import COPY, Expr
from ..text.formulas import Formula
from ..text.statements import Statement
from .formulas import added_to, formulas_of
from .identities.products import is_constant
from .program import EMPTY, WRITES, Assign, Unit, assignments, needed_variables
from .storage import shared_by
from .sweep_record import SweepRecord

_ITEM = re.compile(r"(\w*)(.*)", re.DOTALL)  # the adjoint of `p[0]` is `p_adjoint[0]`


def _is_plumbing(line: Assign) -> bool:
    holds_others = line.value.type == TAPE or isinstance(line.value.type, TupleType)
    return line.is_move or not line.targets or line.value.op == EMPTY or holds_others


def _replaces(old: Var, new: Any, lines: list[Assign], owners: Mapping[Any, Any]) -> bool:
    """Whether the adjoint of `old` starts here, once that of `new` has been used."""
    made: set[Any] = set()
    for line in lines:
        whose = [owners.get(var) for var in line.reads() if var not in made]
        if old in whose or (made and new in whose):
            return False
        made.update(var for var in line.targets if owners.get(var) is old)
    return True


class Rungs:
    def __init__(self, unit: Unit, record: SweepRecord, made_from: Mapping[Any, Any]) -> None:
        self.unit, self.record, self.made_from = unit, record, made_from
        self.lines: dict[int | None, list[Assign]] = defaultdict(list)
        self.helpers: dict[Var, Assign] = {}  # values that only the derivation names
        self.positions = {line: k for k, line in enumerate(unit.lines())}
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
                if line.is_equation and line.targets[0] not in unit.owners:  # such as a mask
                    self.helpers[line.targets[0]] = line

    def _is_plain_fact(self, line: Assign) -> bool:
        """`h_adjoint = 1` has gone into its readers, but is still what its statement does."""
        return line.targets[0] in self.unit.kept and is_constant(line.value)

    def _with_helpers(self, lines: list[Assign]) -> list[Assign]:
        found: dict[Assign, None] = {}

        def define(line: Assign, depth: int) -> None:
            owners = [self.unit.owners.get(var) for var in line.targets]
            for var in (*owners, *line.reads()):
                helper = self.helpers.get(var)  # type: ignore[arg-type]
                if helper is not None and helper not in found and helper not in lines and depth:
                    define(helper, depth - 1)
                    found[helper] = None

        for line in lines:
            define(line, 3)
        return [*sorted(found, key=self.positions.__getitem__), *lines]

    def _owners(self, lines: list[Assign], statement: Statement) -> dict[Any, Any]:
        """Whose adjoint each is here. What a loop or a branch hands in is the result's."""
        used = (x for line in lines for x in (*line.reads(), *line.targets))
        owners = {var: self.unit.owners[var] for var in used if var in self.unit.owners}
        results = {self._plain(var): var for var in statement.results}
        incoming = self.record.incoming.get(statement.id, ())
        for var, owner in owners.items():
            if self.made_from.get(var, var) in incoming:
                owners[var] = results.get(self._plain(owner), owner)
        return owners

    def _names(self, lines: list[Assign], statement: Statement) -> dict[Any, str]:
        """Where a statement assigns a name that it reads, the value before is the old one."""
        owners, names = self._owners(lines, statement), dict[Any, str]()
        used = dict.fromkeys(x for line in lines for x in (*line.reads(), *line.targets))
        results = () if statement.root.blocks else statement.results
        holders = {self._plain(var): var for var in results}
        bases = {x.targets[0]: x.value.operands[0].atom for x in lines if x.value.op in WRITES}
        values = [x for x in dict.fromkeys(owners.get(x, x) for x in used) if x not in bases]
        for var in sorted(values, key=lambda x: x.order, reverse=True):  # the newest first
            stem, is_users = self._plain(var), isinstance(var, Var) and self.record.is_users(var)
            later = (f"{stem}_{k}" for k in itertools.count(2))
            candidates = itertools.chain([stem], [f"{stem}_old"] * is_users, later)
            names[var] = next(x for x in candidates if holders.setdefault(x, var) is var)
        given = {owners.get(var) for line in lines for var in line.targets} - set(results)
        for var, owner in owners.items():
            plain = self._plain(owner)
            name, new = names.get(owner, plain), holders.get(plain)
            takes_over = name == f"{plain}_old" and new not in given
            takes_over = takes_over and _replaces(owner, new, lines, owners)
            is_control = bool(statement.root.blocks)
            stem, path = _ITEM.fullmatch(plain if takes_over or is_control else name).groups()  # type: ignore[union-attr]
            names[var] = f"{stem}_adjoint{path}"
        for var, base in bases.items():
            names.setdefault(var, names.get(base, self._plain(var)))
        return names

    def _plain(self, var: Any) -> str:
        return self.record.path(var) or self.unit.hints.get(var, "value")

    def of(self, statement: Statement) -> Iterator[Formula]:
        lines = self.lines.get(statement.id, [])
        lines = self._with_helpers(self._overwriting_last(lines, self._owners(lines, statement)))
        names = self._names(lines, statement)
        last_write = {names[x.targets[0]]: k for k, x in enumerate(lines) if x.value.op in WRITES}
        for k, line in enumerate(lines):
            total = added_to(line)
            adds = total in self.unit.owners and names[total] == names[line.targets[0]]
            for formula in formulas_of(dataclasses.replace(line, in_place=adds), names.__getitem__):
                e = formula.expr
                shared = (names[var] for var in (*shared_by(e), *formula.targets))
                is_view = e.ndim and formula.left[0].op is None and any(shared_by(e))
                if (
                    is_view
                    and formula.sign == "="
                    and any(last_write.get(x, -1) >= k for x in shared)
                ):
                    formula = dataclasses.replace(formula, expr=Expr(COPY, (e,), {}, e.type))
                yield formula

    def _overwriting_last(self, lines: list[Assign], owners: Mapping[Any, Any]) -> list[Assign]:
        """The same lines, with `x_adjoint = ...` after those that read the `x_adjoint` before."""
        read = {var for line in lines for var in line.reads()}
        needed = {self._plain(owners[var]): owners[var] for var in read if var in owners}

        def overwrites(line: Assign) -> bool:
            owner = owners.get(line.targets[0])
            is_namesake = owner is not None and needed.get(self._plain(owner), owner) is not owner
            return is_namesake and read.isdisjoint(line.targets) and line.value.op not in WRITES

        return sorted(lines, key=overwrites)
