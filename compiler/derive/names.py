"""A Python name for each variable: the user's own, wherever two values do not need it at once.

    speed_1 = speed - t                   speed = speed - t
    speed = speed_1

The variables that would like one name are a family. Two of them clash if one is assigned while
the other is still to be read. An adjoint is named after its value.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from ..ir.names import identifier, is_index
from ..ir.nodes import Var
from ..ir.types import TAPE
from .program import WRITES, Assign, Line, Nest, Unit, assignments, needed_variables, variable
from .storage import each_line_and_what_is_live_after_it

_LETTERS = "abcduvsrq"


def name_the_unnamed(unit: Unit, taken: Collection[str]) -> None:
    """Gives each a letter. A statement that runs several times has the same letters each time."""
    used = {*taken, *unit.hints.values()}
    endless = (f"{c}{k or ''}" for k in itertools.count() for c in _LETTERS)
    letters = (name for name in endless if name not in used)
    chosen: dict[Any, str] = defaultdict(lambda: next(letters))
    lines = {var: line for line in unit.lines() for var in line.targets}
    needed = needed_variables(unit)
    for var in (
        unit.owners.get(x, x) for x, line in lines.items() if not needed.isdisjoint(line.targets)
    ):
        if var not in unit.hints:
            binding = getattr(lines.get(var), "binding", None)
            kind = getattr(getattr(var.type, "dtype", None), "kind", "")
            if var.type == TAPE or kind == "b":
                unit.hints[var] = (
                    "tape" if var.type == TAPE else "mask" if var.type.shape else "test"
                )
            else:
                unit.hints[var] = chosen[
                    (binding.origin.stack[-1:], binding.op) if binding else var
                ]


def _family(unit: Unit, var: Any) -> str:
    owner = unit.owners.get(var)
    return f"{_family(unit, owner)}_adjoint" if owner else identifier(unit.hints.get(var, "value"))


def choose_names(unit: Unit, reserved: Collection[str], given: dict[Any, str]) -> dict[Any, str]:
    """`given` has the names that are fixed already, which are among the `reserved`."""
    params = [param for routine in unit.routines for param in routine.params]
    everyone = dict.fromkeys([*params, *(var for line in unit.lines() for var in line.targets)])
    family = {var: _family(unit, var) for var in everyone}
    members: dict[str, set[Any]] = defaultdict(set)
    for var, name in family.items():
        members[name].add(var)
    clashes: dict[Any, set[Any]] = defaultdict(set)

    def visit(line: Line, live: set[Any]) -> None:
        is_move = isinstance(line, Assign) and len(line.targets) == len(line.values) == 1
        same = variable(line.value) if is_move else None
        for var in line.targets:
            kin = members[family[var]]
            others = (kin & live) | kin.intersection(line.targets)
            if isinstance(line, Assign) and line.values and not line.in_place:
                others |= kin.intersection(_read_after_copying(line))
            for other in others - {var, same}:
                clashes[var].add(other)
                clashes[other].add(var)

    each_line_and_what_is_live_after_it(unit, visit)
    sources = _sources(unit)
    carried = {
        var
        for line in unit.lines()
        if isinstance(line, Nest)
        for var in line.results
        if line.kind != "if"
    }
    holders = dict.fromkeys(reserved, "") | {x: x for x in members if x not in reserved}
    names = dict(given)

    def candidates(var: Any) -> Iterator[str]:
        stem, owner = family[var], unit.owners.get(var)
        yield from (names[x] for x in sources[var] if family.get(x) == stem and x in names)
        stem = f"{names[owner]}_adjoint" if owner in names else stem
        yield stem
        if isinstance(var, Var) and is_index(var) and len(stem) == 1:
            yield from "ijklpq"
        if (
            not carried.isdisjoint(clashes[var])
            and var not in carried
            and sources[var].keys() & carried
        ):
            yield f"{stem}_new"
        yield from (f"{stem}_{k}" for k in itertools.count(1))

    for var in everyone:
        busy = {names.get(other) for other in clashes[var]}
        free = (x for x in candidates(var) if x not in busy)
        names[var] = next(x for x in free if holders.setdefault(x, family[var]) == family[var])
    return names


def _read_after_copying(line: Assign) -> list[Any]:
    """`y = x.copy()` and `y[i] = v` are two statements, so `v` must not read the old `y`."""
    is_write = line.value.op in WRITES
    return [var for x in line.value.operands[1:] for var in x.reads()] if is_write else []


def _sources(unit: Unit) -> dict[Any, dict[Any, None]]:
    """The variables that each would best share its name with, so that a move says nothing."""
    found: dict[Any, dict[Any, None]] = defaultdict(dict)
    for line in assignments(unit.lines()):
        for var, e in zip(line.targets, () if line.unpacks else line.values):
            source = variable(e.operands[0] if line.in_place else e)
            if source is not None and (line.in_place or line.is_move):
                found[var][source] = found[source][var] = None
    return found
