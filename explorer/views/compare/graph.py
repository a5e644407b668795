"""Both graphs as one ladder: each statement's operations, in the kernels that they end up in.

    h = tanh(x @ w + b)          h = tanh(x @ w + b)
    [@] [+] [tanh]          ≠    [@ + tanh]

These are the operations that are left after each side's passes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from compiler import ops, passes
from compiler.tooling.ir import Binding, is_kernel, memoized
from explorer.graph.changes import by_id
from explorer.graph.fusion import swallowed
from explorer.graph.places import flows, places_at, words
from explorer.graph.words import show_type
from explorer.model.program import Program
from explorer.model.provenance import lineage
from explorer.model.session import Session
from explorer.model.sides import both

from .alignment import Pair, Statement, pairs, shared, statement_of

Data = dict[str, Any]
Place = tuple[Statement, bool]  # and whether it is the backward sweep
MOST_GROUPS = 24  # in one box
CHECKS = (ops.check, ops.check_python)
NO_WORK = (ops.constant, ops.make_tuple, ops.field, ops.alias, ops.barrier, *CHECKS)


class Group(NamedTuple):
    """The operations of one statement that are in one kernel, or one operation on scalars."""

    ops: tuple[str, ...]
    is_kernel: bool
    number: int  # of a kernel that other statements have a part in, and otherwise 0


class Graph(NamedTuple):
    groups: dict[Place, list[Group]]
    types: dict[Place, str]
    reads: dict[Place, set[Place]]


@memoized
def graph_of(program: Program) -> Graph:
    found = Graph(defaultdict(list), {}, defaultdict(set))
    stages = [i for i, stage in enumerate(program.history) if stage.after.level == "kernels"]
    index = stages[-1] if stages else len(program.history) - 1
    stage, known, names = program.stage(index), lineage(program, index), words(program)
    places_at(program, index)  # It teaches `names` what each kernel was made of.
    is_fused = index >= len(program.first_stages) and isinstance(
        program.step(index).run, passes.Fuse
    )
    before = by_id(stage.before if is_fused else stage.after)
    members = swallowed(stage, before) if is_fused else {}
    written: dict[Any, Place] = statement_of(program)
    places = {id_: written.get(known.author(b)) for id_, b in before.items()}

    numbers = iter(range(1, len(before) + 1))
    for binding in by_id(stage.after).values():
        parts: dict[Place, list[str]] = defaultdict(list)
        for old in (before[id_] for id_ in members.get(binding.id, [binding.id]) if id_ in before):
            if (place := places[old.id]) and _is_shown(old):
                parts[place].append(_callee(old, "name") or names.brief(old))
        number = next(numbers) if len(parts) > 1 else 0
        for place, own in parts.items():
            found.groups[place].append(Group(tuple(own), is_kernel(binding), number))
    for id_, binding in before.items():
        if (place := places[id_]) and not place[1] and _is_shown(binding):
            found.types[place] = show_type(binding.results)
    for source, reader in flows(stage.before if is_fused else stage.after):
        ends = (places.get(x.id) if isinstance(x, Binding) else None for x in (source, reader))
        if (start := next(ends)) and (end := next(ends)) and start[1] == end[1]:
            found.reads[end].add(start)
    return found


def _is_shown(binding: Binding) -> bool:
    return binding.op not in NO_WORK and _callee(binding, "kind") != "marker"


def _callee(binding: Binding, attribute: str) -> str:
    """Of the Python function that an external op calls."""
    return getattr(binding.attrs.get("callee"), attribute, "")


@memoized
def rungs(session: Session) -> list[tuple[Pair, bool]]:
    """In running order: forward from the top, and then backward."""
    graphs = [graph_of(side.program) for side in both(session)]
    backward = (
        pair
        for pair in reversed(pairs(session))
        if any((x, True) in graph.groups for x, graph in zip(pair, graphs))
    )
    return [*((pair, False) for pair in pairs(session)), *((pair, True) for pair in backward)]


def graph(session: Session) -> Data:
    graphs = [graph_of(side.program) for side in both(session)]
    positions = {(x, way): i for i, (pair, way) in enumerate(rungs(session)) for x in pair}
    rows = []
    for index, (pair, is_backward) in enumerate(rungs(session)):
        places: list[Any] = [x and (x, is_backward) for x in pair]
        groups = [graph.groups.get(place, []) for graph, place in zip(graphs, places)]
        cells = [
            _cell(session, side, place, graphs[side], groups) if place else None
            for side, place in enumerate(places)
        ]
        looks = [cell and _look(cell, own) for cell, own in zip(cells, groups)]
        reads = [
            [positions[x] for x in graph.reads.get(place, ()) if x in positions]
            for graph, place in zip(graphs, places)
        ]
        row = {"index": index, "parent": -1, "cells": cells, "reads": reads}
        rows.append(row | {"quiet": looks[0] == looks[1]})
    return {"rows": rows}


def _look(cell: Data, groups: list[Group]) -> object:
    """What two boxes must share to be the same. Kernels' numbers are each side's own."""
    kinds = Counter((x.ops, x.is_kernel, x.number > 0) for x in groups)
    return cell["head"], cell["type"], kinds


def _cell(
    session: Session, side: int, place: Place, graph: Graph, groups: list[list[Group]]
) -> Data | None:
    statement, is_backward = place
    if is_backward and not groups[side]:
        return None
    lead = "tangents through" if both(session)[side].program.differentiation else "backward through"
    made = list(_marked(groups[side], groups[1 - side]))
    return {
        "side": "adjoint" if is_backward else "forward",
        "lead": lead * is_backward,
        "head": statement.name if is_backward else statement.text,
        "tag": statement.helper,
        "type": graph.types.get(place, ""),
        "subjects": shared(session, side, statement.whole[is_backward]),
        "groups": made[:MOST_GROUPS],
        "more": len(made[MOST_GROUPS:]),
    }


def _marked(own: list[Group], others: list[Group]) -> Iterator[Data]:
    """Like groups are given once. An operation that the other side has fewer of is marked."""
    left = Counter(op for group in others for op in group.ops)
    alike: Counter[tuple[Any, ...]] = Counter()
    numbers: dict[tuple[Any, ...], int] = {}
    for group in own:
        marks = []
        for op in group.ops:
            left[op] -= 1
            marks.append((op, left[op] < 0))
        alike[key := (tuple(marks), group.is_kernel, group.number > 0)] += 1
        numbers.setdefault(key, group.number)
    for key, times in alike.items():
        yield {"ops": key[0], "kernel": key[1], "number": numbers[key], "times": times}
