"""The names in the formulas of a statement, or of several that stand in one row.

x, x_old                    two values of the user's `x`
part_1, part_2, part_3      more than two, from the earliest
a, a_2                      values that only the formulas name
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..ir.nodes import Var
from ..text.statements import Statement, is_control
from .program import WRITES, Assign, Unit
from .sweep_record import SweepRecord

_ITEM = re.compile(r"(\w*)(.*)", re.DOTALL)  # the adjoint of `p[0]` is `p_adjoint[0]`


def _replaces(old: Var, new: Any, lines: list[Assign], owners: Mapping[Any, Any]) -> bool:
    """Whether the adjoint of `old` starts here, once that of `new` has been used."""
    made: set[Any] = set()
    for line in lines:
        whose = [owners.get(var) for var in line.reads() if var not in made]
        if old in whose or (made and new in whose):
            return False
        made.update(var for var in line.targets if owners.get(var) is old)
    return True


def _used(lines: Iterable[Assign]) -> dict[Any, None]:
    return dict.fromkeys(x for line in lines for x in (*line.reads(), *line.targets))


def _bases(lines: Iterable[Assign]) -> dict[Any, Any]:
    """What each write is to. It keeps that name."""
    return {x.targets[0]: x.value.operands[0].atom for x in lines if x.value.op in WRITES}


def _assigned(statement: Statement | None) -> tuple[Var, ...]:
    return statement.results if statement and not is_control(statement.root) else ()


class RungNames:
    def __init__(self, unit: Unit, record: SweepRecord, made_from: Mapping[Any, Any]) -> None:
        self.unit, self.record, self.made_from = unit, record, made_from

    def _plain(self, var: Any) -> str:
        return self.record.path(var) or self.unit.hints.get(var, "value")

    def _owners(self, lines: list[Assign], statement: Statement | None) -> dict[Any, Any]:
        """Whose adjoint each is here. What a loop or a branch hands in is the result's."""
        owners = {var: self.unit.owners[var] for var in _used(lines) if var in self.unit.owners}
        if statement is None:
            return owners
        results = {self._plain(var): var for var in statement.results}
        incoming = self.record.incoming.get(statement.id, ())
        for var, owner in owners.items():
            if self.made_from.get(var, var) in incoming and owner not in statement.results:
                owners[var] = results.get(self._plain(owner), owner)
        return owners

    def _values(self, lines: list[Assign], statement: Statement | None) -> list[Any]:
        owners, bases = self._owners(lines, statement), _bases(lines)
        return [x for x in dict.fromkeys(owners.get(x, x) for x in _used(lines)) if x not in bases]

    def _namesakes(self, values: Iterable[Any], results: tuple[Var, ...]) -> list[list[Any]]:
        """Those that would like each name. The one that gets it is first, and then the newest."""
        found: dict[str, list[Any]] = defaultdict(list)
        newest = sorted(values, key=lambda x: x.order, reverse=True)
        for var in dict.fromkeys([*results, *newest]):
            found[self._plain(var)].append(var)
        return list(found.values())

    def _apart(self, namesakes: list[Any]) -> dict[Any, str]:
        stem = self._plain(namesakes[0])
        is_users = all(isinstance(x, Var) and self.record.is_users(x) for x in namesakes[1:])
        if is_users and len(namesakes) <= 2:
            return dict(zip(namesakes, (stem, f"{stem}_old")))
        numbered = (f"{stem}_{k}" for k in itertools.count(1 if is_users else 2))
        free = (name for name in numbered if name not in self.record.words)
        if is_users:
            return dict(zip(reversed(namesakes), free))
        return dict(zip(namesakes, itertools.chain([stem], free)))

    def across(self, groups: Mapping[Statement, list[Assign]]) -> dict[Any, str]:
        """The names that several statements must agree on, since they stand together."""
        values = [set(self._values(lines, x)).union(_assigned(x)) for x, lines in groups.items()]
        found: dict[Any, str] = {}
        for namesakes in self._namesakes(set().union(*values), ()):
            if len(namesakes) > 1 and sum(not x.isdisjoint(namesakes) for x in values) > 1:
                found |= self._apart(namesakes)
        return found

    def within(
        self, lines: list[Assign], statement: Statement | None, shared: Mapping[Any, str]
    ) -> dict[Any, str]:
        """Where a statement assigns a name that it reads, the value before is the old one."""
        owners, results = self._owners(lines, statement), _assigned(statement)
        namesakes = self._namesakes(self._values(lines, statement), results)
        names = {var: x for each in namesakes for var, x in self._apart(each).items()} | {**shared}
        holders = {name: var for var, name in names.items()}
        given = {owners.get(var) for line in lines for var in line.targets} - set(results)
        for var, owner in owners.items():
            plain = self._plain(owner)
            name, new = names.get(owner, plain), holders.get(plain)
            takes_over = name == f"{plain}_old" and new not in given and owner not in shared
            takes_over = takes_over and _replaces(owner, new, lines, owners)
            is_plain = takes_over or (statement and is_control(statement.root))
            stem, path = _ITEM.fullmatch(plain if is_plain else name).groups()  # type: ignore[union-attr]
            names[var] = f"{stem}_adjoint{path}"
        for var, base in _bases(lines).items():
            names.setdefault(var, names.get(base, self._plain(var)))
        return names

    def overwriting_last(self, lines: list[Assign], statement: Statement | None) -> list[Assign]:
        """The same lines, with `x_adjoint = ...` after those that read the `x_adjoint` before."""
        owners = self._owners(lines, statement)
        read = {var for line in lines for var in line.reads()}
        needed = {self._plain(owners[var]): owners[var] for var in read if var in owners}

        def overwrites(line: Assign) -> bool:
            owner = owners.get(line.targets[0])
            is_namesake = owner is not None and needed.get(self._plain(owner), owner) is not owner
            return is_namesake and read.isdisjoint(line.targets) and line.value.op not in WRITES

        return sorted(lines, key=overwrites)
