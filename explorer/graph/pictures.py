"""Which picture a stage gets, and the operations behind each of its rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from compiler import ops, passes
from compiler.tooling.ir import Binding, is_kernel, memoized
from compiler.tooling.sweeps import not_finite_among

from ..model.program import Program
from ..model.provenance import lineage
from .changes import by_id, reached
from .comparing import comparison
from .dataflow import WIDEST, fits, graph_of
from .differences import changes
from .fusion import fusion
from .gradient import gradient_picture
from .ladders import Data, Drawn, source_picture
from .places import places_at, words
from .steps import replay, subject_of

MOST_IN_A_STEP = 7  # operations on each side
TALLEST = 290  # pixels, of a step's graph: what a laptop has room for above the rule


@memoized
def _of_pass(program: Program, index: int) -> Drawn:
    has_kernels = any(map(is_kernel, changes(program, index).after.values()))
    is_fusion = isinstance(program.step(index).run, passes.Fuse) and has_kernels
    return (fusion if is_fusion else comparison)(program, index)


def picture(program: Program, index: int, example: Sequence[Any] = ()) -> Data:
    """The gradient's formulas keep the masks that an argument of the `example` needs."""
    if index == 0:
        return source_picture(program)
    if index < len(program.first_stages):
        return gradient_picture(program, not_finite_among(example))
    return _of_pass(program, index).picture


def row_of(program: Program, index: int, binding: Binding) -> int | None:
    if index < len(program.first_stages):
        place = places_at(program, index).get(binding.id)
        return place.row.index if place else None
    return _of_pass(program, index).rows.get(binding.id)


@memoized
def _by_row(program: Program, index: int) -> list[dict[int | None, list[Binding]]]:
    """The operations of each column, by row."""
    stage, places = program.stage(index), places_at(program, index)
    sides = [list(by_id(module).values()) for module in (stage.before, stage.after)]
    repeats: Collection[int] = ()
    if index < len(program.first_stages):
        shown = [b for b in sides[1] if b.op is not ops.make_tuple]
        sides = [[b for b in shown if places[b.id].backward == way] for way in (False, True)]
    else:
        repeats = _of_pass(program, index).repeats
    found: list[dict[int | None, list[Binding]]] = [{}, {}]
    for rows, bindings in zip(found, sides):
        for binding in bindings:
            if binding.id not in repeats:
                rows.setdefault(row_of(program, index, binding), []).append(binding)
    return found


def operations_in(program: Program, index: int, row: int) -> list[Data | None]:
    """A graph for each column."""
    marks: list[dict[int, str]] = [{}, {}]
    if index >= len(program.first_stages):
        changed = changes(program, index)
        marks = [dict.fromkeys(changed.removed, "removed"), dict.fromkeys(changed.added, "added")]
    known = lineage(program, index)
    return [
        graph_of(rows.get(row, []), words(program), known, marked, opens=True)
        for rows, marked in zip(_by_row(program, index), marks)
    ]


def step_picture(program: Program, index: int, number: int) -> Data:
    """The rows that a rewrite touches, the first of which holds its graphs."""
    rewrite, sides = program.stage(index).rewrites[number], replay(program, index)[number]
    about = subject_of(rewrite)
    involved = [*reversed(rewrite.produced), *reversed(rewrite.consumed), *about]
    is_shown = rewrite.function in reached_names(program, index)
    found = [row_of(program, index, b) for b in involved if is_shown]
    rows = [row for row in dict.fromkeys(found) if row is not None]
    marks = (
        {b.id: "current" for b in about} | {b.id: "removed" for b in rewrite.consumed},
        {b.id: "added" for b in rewrite.produced},
    )
    graphs = [
        _in_sight(program, index, side, marked)
        for side, marked in zip(sides if rows else (), marks)
    ]
    return {"rows": rows, "graphs": graphs}


def _in_sight(
    program: Program, index: int, bindings: list[Binding], marks: dict[int, str]
) -> Data | None:
    """A graph that is too large loses its neighbours, and then counts its last operations."""
    own = [b for b in bindings if b.id in marks]
    tries = [(bindings, MOST_IN_A_STEP)] * (len(bindings) <= MOST_IN_A_STEP)
    for shown, most in (*tries, *((own, n) for n in range(MOST_IN_A_STEP, 0, -1))):
        graph = graph_of(
            shown, words(program), lineage(program, index), marks, most, tallest=TALLEST
        )
        if graph is None or fits(graph, WIDEST, TALLEST):
            break
    return graph


@memoized
def reached_names(program: Program, index: int) -> set[str]:
    stage = program.stage(index)
    return {*reached(stage.before), *reached(stage.after)}
