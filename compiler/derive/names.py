"""A Python name for each variable: the user's own, wherever two values do not need it at once.

    speed_1 = speed - t                   speed = speed - t
    speed = speed_1

The variables that would like one name are a family. Two of them clash if one is assigned while
the other is still to be read. An adjoint is named after its value.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from .. import ops
from ..ir.names import identifier, is_index
from ..ir.nodes import Var
from ..ir.types import TAPE, StaticType
from .program import (
    WRITES,
    Assign,
    Line,
    Nest,
    Unit,
    assignments,
    connected,
    needed_variables,
    variable,
)
from .storage import each_line_and_what_is_live_after_it

_LETTERS = "abcduvsrq"


def _becomes(unit: Unit) -> list[tuple[Any, Any]]:
    """Pairs of a variable and the next one for the same thing: after a move, a write or a sum."""
    found = []
    computed = {x.targets[0] for x in assignments(unit.lines()) if x.is_equation}
    for line in assignments(unit.lines()):
        for var, e in zip(line.targets, () if line.unpacks else line.values):
            if line.is_move or e.op in WRITES:
                sources = [e.operands[0] if e.op in WRITES else e]
            else:  # what a call or a branch contributes to an adjoint
                is_total = var in unit.owners and e.op in (None, ops.add)
                sources = [x for x in e.operands or (e,) if is_total and x.atom not in computed]
            found += [(x.atom, var) for x in sources if variable(x) and x.type == var.type]
    return found


def _inherit_names(unit: Unit, pairs: list[tuple[Any, Any]]) -> None:
    """Gives an unnamed variable the name of what it becomes, or else of what it was."""
    sources, successors = defaultdict(list), defaultdict(list)
    for old, new in pairs:
        sources[new].append(old)
        successors[old].append(new)
    is_backward = {var: line.is_backward for line in unit.lines() for var in line.targets}
    named = [*unit.owners, *unit.hints]
    for tables in ([sources], [successors, sources]):
        for var in named:  # it grows
            for other in (x for table in tables for x in table[var]):
                is_unnamed = other not in unit.hints and other not in unit.owners
                if is_unnamed and is_backward.get(other) == is_backward.get(var, False):
                    unit.name_after(other, var)
                    named.append(other)


def name_the_unnamed(unit: Unit, taken: Collection[str], apart: Collection[Var] = ()) -> None:
    """Gives each a letter. A statement that runs several times has the same letters each time.

    Those `apart` do not take over the name of a value that they are given.
    """
    pairs = [(old, new) for old, new in _becomes(unit) if not (new in apart and old in unit.hints)]
    needed = needed_variables(unit)
    _inherit_names(unit, pairs)
    used = {*taken, *unit.hints.values()}
    endless = (f"{c}{k or ''}" for k in itertools.count() for c in _LETTERS)
    letters = (name for name in endless if name not in used)
    chosen: dict[Any, str] = defaultdict(lambda: next(letters))
    lines = {var: line for line in unit.lines() for var in line.targets}
    live = [x for x, line in lines.items() if not needed.isdisjoint(line.targets)]
    groups, seen = _groups(pairs), Counter[Any]()
    for var in dict.fromkeys(unit.owners.get(x, x) for x in live):
        if var in unit.hints:
            continue
        kind = getattr(getattr(var.type, "dtype", None), "kind", "")
        binding = getattr(lines.get(var), "binding", None)
        if var in lines and var not in needed and len(lines[var].targets) > 1:
            unit.hints[var] = "_"
        elif var.type == TAPE or kind == "b":
            unit.hints[var] = "tape" if var.type == TAPE else "mask" if var.type.shape else "test"
        elif binding is None or var in groups:
            unit.hints[var] = chosen[groups.get(var, var)]
        else:
            place = binding.origin.stack[-1:], binding.op
            seen[lines[var].about, place] += 1
            unit.hints[var] = chosen[place, seen[lines[var].about, place]]


def _groups(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """For each variable in a pair, one that stands for all that it is linked to."""
    links = defaultdict(list)
    for old, new in pairs:
        links[old].append(new)
        links[new].append(old)
    return connected(links, list(links))


def _family(unit: Unit, var: Any) -> str:
    owner = unit.owners.get(var)
    return f"{_family(unit, owner)}_adjoint" if owner else identifier(unit.hints.get(var, "value"))


def choose_names(unit: Unit, reserved: Collection[str], given: dict[Any, str]) -> dict[Any, str]:
    """`given` has the names that are fixed already, which are among the `reserved`."""
    params = [param for routine in unit.routines for param in routine.params]
    assigned = [var for line in unit.lines() for var in line.targets]
    returned = [
        x for routine in unit.routines for x in routine.body[-1].reads() if x in unit.owners
    ]
    values = [var for var in assigned if var not in unit.owners]
    everyone = dict.fromkeys([*params, *values, *returned, *assigned])  # the first get first pick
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
            if isinstance(line, Assign) and line.values:
                others |= kin.intersection(_read_after_copying(line))
            for other in others - {var, same}:
                clashes[var].add(other)
                clashes[other].add(var)

    each_line_and_what_is_live_after_it(unit, visit)
    for param in (x for x in params if isinstance(x.type, StaticType)):  # a draw may name it
        for other in members[family[param]].difference(params):
            clashes[other].add(param)
    sources = _sources(unit)
    loops = (line for line in unit.lines() if isinstance(line, Nest) and line.kind != "if")
    carried = {var for line in loops for var in line.results}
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
    if line.value.op not in WRITES:
        return []
    base, *others = line.value.operands
    return [var for x in others for var in x.reads() if not (line.in_place and var is base.atom)]


def _sources(unit: Unit) -> dict[Any, dict[Any, None]]:
    """The variables that each would best share its name with, so that a move says nothing."""
    found: dict[Any, dict[Any, None]] = defaultdict(dict)
    for line in assignments(unit.lines()):
        for var, e in zip(line.targets, () if line.unpacks else line.values):
            source = variable(e.operands[0] if line.in_place else e)
            if source is not None and (line.in_place or line.is_move):
                found[var][source] = found[source][var] = None
    return found
