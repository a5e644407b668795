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
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..ir.nodes import Binding, Var
from ..ir.structured import call
from ..ir.types import TAPE, TupleType
from ..text.expressions import COPY, Expr, leaf
from ..text.formulas import Formula
from ..text.statements import Statement, is_control, is_library_loop
from .formulas import added_to, formulas_of
from .identities.products import is_constant
from .program import EMPTY, WRITES, Assign, Line, Nest, Unit, assignments, needed_variables, walk
from .rung_names import RungNames
from .storage import shared_by
from .sweep_record import SweepRecord

THROUGH = {"callee": "back_through_this_line"}
FARTHEST = 3  # definitions that are followed back, before another statement's result ends them


def _is_plumbing(line: Assign) -> bool:
    holds_others = line.value.type == TAPE or isinstance(line.value.type, TupleType)
    return line.is_move or not line.targets or line.value.op == EMPTY or holds_others


class Rungs:
    def __init__(self, unit: Unit, record: SweepRecord, made_from: Mapping[Any, Any]) -> None:
        self.unit, self.record, self.made_from = unit, record, made_from
        self.names = RungNames(unit, record, made_from)
        self.lines: dict[int | None, list[Assign]] = defaultdict(list)  # by statement
        self.sides: dict[tuple[int | None, int], list[Assign]] = defaultdict(list)  # of a branch
        self.looping: set[int | None] = set()  # statements whose adjoints have loops of their own
        self.helpers: dict[Var, Assign] = {}  # values that only the derivation names
        self.positions = {line: k for k, line in enumerate(unit.lines())}
        self.needed = needed_variables(unit)
        for routine in unit.routines:
            self._sort(routine.body)

    @property
    def statements(self) -> set[int | None]:
        """Those that have formulas."""
        return {*self.lines, *self.looping, *(about for about, _ in self.sides)}

    def _sort(self, body: list[Line], nest: Nest | None = None, side: int = 0) -> None:
        """Gives each line to its statement, or else to the side of the branch that it is in."""
        for line in body:
            if isinstance(line, Nest):
                self._sort_nest(line, body)
            elif not line.is_backward:
                is_assignment = line.is_equation or line.unpacks
                own = [x for x in line.targets if is_assignment and not self.record.is_users(x)]
                self.helpers.update((x, line) for x in own if x.type != TAPE)
            elif line.is_move and nest:
                for move in self._handing_on(line, nest, side):
                    lines = self._place(move, nest, side)
                    lines += [move] * (not any(self._say_the_same(move, x) for x in lines))
            elif self._is_shown(line):
                self._place(line, nest, side).append(line)
                if line.is_equation and line.targets[0] not in self.unit.owners:  # such as a mask
                    self.helpers[line.targets[0]] = line

    def _place(self, line: Assign, nest: Nest | None, side: int) -> list[Assign]:
        is_the_sides = nest is not None and nest.kind == "if" and line.about == nest.about
        return self.sides[line.about, side] if is_the_sides else self.lines[line.about]

    def _handing_on(self, line: Assign, nest: Nest, side: int) -> Iterator[Assign]:
        """Of the moves that end a side or an iteration, those that give one adjoint to another."""
        owners: Mapping[Any, Var] = self.unit.owners
        for target, e in zip(line.targets, line.values):
            about = self.record.last_added.get((self.made_from.get(target, target), side))
            is_read = target in nest.results and target in self.needed and target in owners
            is_another = is_read and owners.get(e.atom) is not owners[target]
            if is_another and self.record.is_named(owners[target]) and (about or nest.kind == "if"):
                yield Assign((target,), (e,), about or nest.about, is_backward=True)

    def _say_the_same(self, one: Assign, other: Assign) -> bool:
        first, second = (self.unit.owners.get(line.targets[0]) for line in (one, other))
        return first is second and one.value == other.value

    def _sort_nest(self, nest: Nest, around: list[Line]) -> None:
        root = nest.about and self.record.source_of[nest.about].of(nest.about).root
        if root and is_library_loop(root):
            if nest.is_backward and (line := self._as_one_call(root, nest, around)).targets:
                self.lines[nest.about].append(line)
        elif root and is_control(root):
            for side, body in enumerate(nest.bodies):
                self._sort(body, nest, side)
        elif nest.is_backward and any(self.needed.intersection(x.targets) for x in walk([nest])):
            self.looping.add(nest.about)

    def _as_one_call(self, loop: Binding, nest: Nest, around: list[Line]) -> Assign:
        """From the adjoints of a loop's results, unless they are 0, to those of what it read."""
        owners, own = self.unit.owners, {*loop.results, *loop.blocks[0].params}
        moves = (x for x in assignments(around) if x.is_move and x.about == nest.about)
        pairs = [(x, e) for move in moves for x, e in zip(move.targets, move.values) if x in owners]
        totals = tuple(x for x, e in pairs if e.atom in nest.results and x in self.needed)
        adds = own.isdisjoint(owners[x] for x in totals)  # and replaces no carried adjoint
        starts = [e for x, e in pairs if x in nest.results and (owners[x] in own or not adds)]
        given = (e for e in starts if not is_constant(e) or any(x.constant for x in e.walk()))
        through = Expr(call, tuple(given), THROUGH, None)
        return Assign(totals, (through,), nest.about, is_backward=True, in_place=adds)

    def _is_shown(self, line: Assign) -> bool:
        if _is_plumbing(line):
            return False
        # `h_adjoint = 1` has gone into its readers, but is still what its statement does.
        is_plain_fact = line.targets[0] in self.unit.kept and is_constant(line.value)
        return is_plain_fact or not self.needed.isdisjoint(line.targets)

    def _with_helpers(self, lines: list[Assign]) -> list[Assign]:
        found = dict.fromkeys(lines, 0)  # and how far back each is
        waiting = list(lines)
        for line in waiting:  # it grows
            owners = [self.unit.owners.get(var) for var in line.targets]
            for var in (x for x in (*owners, *line.reads()) if x and x in self.helpers):
                helper, is_far = self.helpers[var], found[line] >= FARTHEST
                if helper not in found and not (is_far and self.record.is_named(var)):
                    found[helper] = found[line] + 1
                    waiting.append(helper)
        return [*sorted(waiting[len(lines) :], key=self.positions.__getitem__), *lines]

    def _in_one_line(self, statement: Statement) -> Assign:
        """No row has room for loops. The line reads what it adds to, and then the call."""
        own = {var for binding in statement.bindings for var in binding.results}
        used = {var for binding in statement.bindings for var in binding.uses} - own
        totals = self._adjoints([x for x in self.record.receivers[statement.id] if x in used])
        through = Expr(call, tuple(map(leaf, self._adjoints(statement.results))), THROUGH, None)
        return Assign(totals, (through, *map(leaf, totals)), statement.id, True, in_place=True)

    def _adjoints(self, values: Sequence[Var]) -> tuple[Var, ...]:
        owners = {Var(var.type): var for var in values}
        self.unit.owners.update(owners)
        return tuple(owners)

    def _prepared(self, lines: list[Assign], statement: Statement | None) -> list[Assign]:
        return self._with_helpers(self.names.overwriting_last(lines, statement))

    def of(self, statements: Sequence[Statement]) -> list[Formula]:
        groups = {
            x: [self._in_one_line(x)]
            if x.id in self.looping
            else self._prepared(self.lines.get(x.id, []), x)
            for x in statements
        }
        shared, found = self.names.across(groups), list[Formula]()
        for statement, lines in groups.items():
            found += self._formulas(lines, self.names.within(lines, statement, shared))
        return found

    def of_side(self, branch: Statement, side: int) -> list[Formula]:
        lines = self._prepared(self.sides.get((branch.id, side), []), branch)
        return list(self._formulas(lines, self.names.within(lines, branch, {})))

    def seeds(self) -> list[Formula]:
        lines = self._prepared(self.lines[None], None)
        return list(self._formulas(lines, self.names.within(lines, None, {})))

    def _formulas(self, lines: list[Assign], names: Mapping[Any, str]) -> Iterator[Formula]:
        last_write = {names[x.targets[0]]: k for k, x in enumerate(lines) if x.value.op in WRITES}
        for k, line in enumerate(lines):
            if line.in_place and line.value.attrs is THROUGH:
                yield Formula(line.value, names.__getitem__, tuple(map(leaf, line.targets)), "+=")
                continue
            total = added_to(line)
            adds = total in self.unit.owners and names[total] == names[line.targets[0]]
            shown = dataclasses.replace(line, in_place=adds)
            for formula in formulas_of(shown, names.__getitem__):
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
