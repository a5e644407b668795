"""The pictures of the source and of its gradient, as data for static/graph/ladder.js.

    h = tanh(x @ w)     ┄┄   w̄ = x.T @ (h̄ * (1 - h**2))
      ↓                        ↑
    return sum(h * h)   ┄┄   h̄ = 2 * h

A picture is a list of rows, each parent before its children. A row has a cell for each column, and
for each column the rows that it reads.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from compiler import ops
from compiler.errors import CompilerError
from compiler.tooling.ir import (
    Var,
    called_through,
    effects_of,
    is_differentiable,
    memoized,
    type_of,
)
from compiler.tooling.text import shorten

from ..model.program import Program
from ..model.provenance import roots
from ..model.widening import Widening, widenings, written_as
from .places import Place, flows, outline, places_at, words
from .rows import Row
from .syntax import text_at
from .words import DRAW, few, show_type, tag_of

Data = dict[str, Any]
MOST_LINES = 20  # that a closed group takes over from the rows in it
MOST_NOTES = 3
FEWEST_ROWS = 4  # Helpers open by themselves while a picture has fewer rows than this.
NESTS = ("loop", "branch", "side", "call", "iteration")  # the rows that always start open
CALLS_PYTHON = "A dotted box calls Python as the program runs."
EFFECTS = "An effect is stored when the call ends. The explorer stores none."
HELD = "Here the draws are the same in every run."


class Drawn(NamedTuple):
    picture: Data
    rows: dict[int, int]  # the row of each operation, by its id
    repeats: Collection[int] = ()  # operations for which others in their row stand


@memoized
def subjects(program: Program) -> dict[Place, list[int]]:
    """Those of each place, and of all the places inside it."""
    places = places_at(program, len(program.first_stages) - 1)
    found: dict[Place, list[int]] = defaultdict(list)
    for id_ in sorted(roots(program).keys() & places.keys()):
        for row in places[id_].row.ancestry():
            found[Place(row, places[id_].backward)].append(id_)
    return found


@memoized
def opened(program: Program) -> set[Row]:
    """The rows that start open."""
    rows = outline(program).rows
    found = {row for row in rows if row.kind in NESTS and not _is_one_call(row)}

    def shown(row: Row) -> list[Row]:
        return [x for child in row.children for x in (shown(child) if child in found else [child])]

    while len(leaves := shown(outline(program).root)) < FEWEST_ROWS:
        helpers = [row for row in leaves if row.kind != "run" and _is_rich(row)]
        if not helpers or len(leaves) + sum(len(row.children) for row in helpers) > 10:
            break
        found.update(helpers)
    return found


def _is_one_call(row: Row) -> bool:
    """Whether it is a statement, such as `k = np.searchsorted(a, v)`, that is just one loop."""
    is_a_loop = row.kind == "loop" and row.node and row.bindings
    is_composite = is_a_loop and row.bindings[-1].origin.composite
    return bool(is_composite) and len({b.origin.stack for b in row.whole}) == 1


def _is_rich(row: Row) -> bool:
    """Whether there is more inside than the one formula of a helper, which a closed row can say."""
    inner = [x for x in row.walk() if x is not row and x.is_the_users]
    return any(x.kind in NESTS for x in inner) or sum(x.kind == "statement" for x in inner) > 1


def heading(program: Program, place: Place) -> Data:
    """What every cell of that place starts with."""
    row = place.row
    is_run = row.kind == "run"
    return {
        "side": place.side,
        "lead": "backward through" * place.backward,
        "head": short_name(row) if place.backward else row.text,
        "tag": row.tag,
        "type": "" if place.backward or row.kind == "loop" else show_type(row.results),
        "looks": ["stack"] * is_run,
        "subjects": subjects(program).get(place, []),
    }


def short_name(row: Row) -> str:
    if row.is_repetition:
        return "the earlier " + row.text.partition(" like ")[0]
    if row.text.startswith("return "):
        return "return"
    return row.name if row.name and row.text.startswith(f"{row.name} ") else row.text


def differentiated(program: Program) -> list[str]:
    names, types = program.source.interface.names, program.source.interface.types
    return list(program.wrt or (x for x, type_ in zip(names, types) if is_differentiable(type_)))


def bar_legend(program: Program) -> list[str]:
    """By the example of the first input that has a gradient, if there is one."""
    names = differentiated(program)[: len(program.first_stages) - 1]
    return [f"{name}_adjoint is the gradient ∂result/∂{name}, and so on." for name in names]


def python_legend(program: Program) -> list[str]:
    kinds = python_calls(program, outline(program).root)
    has_effects = bool(effects_of(program.source))
    return [CALLS_PYTHON] * bool(kinds) + [HELD] * (DRAW in kinds) + [EFFECTS] * has_effects


def widening_notes(program: Program) -> list[str]:
    """One for each line of the source, however often that runs."""
    places = {x.binding.origin.stack[-1]: x for x in widenings(program).values()}
    notes = list(dict.fromkeys(_widening_note(program, x) for x in places.values()))
    return few(notes, MOST_NOTES)


def _widening_note(program: Program, found: Widening) -> str:
    at, cause = found.binding.origin.stack[-1], found.cause
    start = f"Line {at.line}, in {at.source.function}, makes float32 into float64"
    if cause is None:
        return f"{start}: `{shorten(at.text, 40)}`."
    name = shorten(written_as(found) or words(program).atoms([cause]), 40)
    type_ = type_of(cause)
    if type_.shape:
        return f"{start}: `{name}` is {type_.dtype}. Make it float32."
    return f"{start}: `{name}` is a NumPy {type_.dtype}. Put `float(...)` around it."


def skeleton(program: Program, row: Row, index: int, parent: int) -> Data:
    return {
        "index": index,
        "parent": parent,
        "name": short_name(row),
        "open": row in opened(program),
        "operations": not row.children,
    }


def gathered(lines: Iterable[Data], more: int = 0) -> Data:
    """Where there is no room for all, those of the lowest `rank` are shown, in their order."""
    found = list(lines)
    kept = sorted(range(len(found)), key=lambda i: found[i].get("rank", 0))[:MOST_LINES]
    return {"lines": [found[i] for i in sorted(kept)], "more": more + len(found) - len(kept)}


def reads(
    program: Program, stage: int, position: Callable[[Place], int | None]
) -> dict[Place, list[int]]:
    """For each place, the positions of those whose values it reads in its own sweep."""
    places = places_at(program, stage)
    found: dict[Place, dict[int, None]] = defaultdict(dict)
    for source, reader in flows(program.stage(stage).after):
        if isinstance(source, Var) or (source.op is ops.field and not source.origin.stack):
            continue  # an input
        if places[source.id] != places[reader.id]:
            start, end = places[source.id], places[reader.id]
            if _is_wired(start, end) and (at := position(start)) is not None:
                found[end][at] = None
    return {place: list(positions) for place, positions in found.items()}


def _is_wired(start: Place, end: Place) -> bool:
    """A wire stays in one sweep, and runs against it only to a loop's next iteration."""
    around = list(end.row.ancestry())
    if start.backward != end.backward or start.row in around:
        return False
    is_looped = any(row.kind == "loop" and row in around for row in start.row.ancestry())
    return is_looped or (start.row.index > end.row.index) == start.backward


def statement_cell(program: Program, row: Row) -> Data:
    cell = heading(program, Place(row, False))
    if any(b.op is ops.call for b in row.bindings) and row.kind != "call":
        callees = {b.attrs["callee"] for b in row.bindings if b.op is ops.call}
        around = (b for x in row.ancestry() if x.kind == "call" for b in x.bindings)
        if any(b.attrs.get("callee") in callees for b in around):
            cell["tag"] = f"{cell['tag']}, recursion".removeprefix(", ")
    if row.kind in ("statement", "part") and (kinds := python_calls(program, row)):
        cell["tag"] = ", ".join(filter(None, (cell["tag"], *kinds)))
        cell["looks"] += ["python"]
    if row.kind == "effect":
        cell["looks"] += ["python"]
    is_one_box = row.kind in ("statement", "part", "helper", "run")
    if is_one_box and any(b.id in widenings(program) for b in row.whole):
        cell["widens"] = True
    return cell


def python_calls(program: Program, row: Row) -> list[str]:
    """What a row has Python do while the program runs."""
    found = (called_through(b, program.source.functions) or b for b in row.whole)
    return list(dict.fromkeys(tag_of(b.attrs["callee"]) for b in found if b.op is ops.external))


def _closed_cell(program: Program, row: Row) -> Data:
    """A statement that calls helpers says what they compute."""
    inner = [x for x in row.walk() if x is not row and not x.children]
    # The arguments of a helper count too, but not what the statement then does with its result.
    inner = inner[:-1] if inner and inner[-1].kind == "part" else inner
    if any(x.is_library_loop for x in row.walk()):  # Its own text says all that they compute.
        inner = [x for x in inner if x.is_the_users and x.kind != "part"]
    lines = [
        {"text": x.text, "mark": "aside-of", "note": x.helper and f"in {x.helper}"} for x in inner
    ]
    says_more = row.kind == "statement" and not row.is_recursive
    return statement_cell(program, row) | (gathered(lines) if says_more else {})


@memoized
def source_picture(program: Program) -> Data:
    wires = reads(program, 0, lambda place: place.row.index)
    rows = [
        {
            **skeleton(program, row, row.index, row.parent.index if row.parent else -1),
            "bindings": [b.id for b in row.bindings],
            "cells": [_closed_cell(program, row)],
            "opened": [statement_cell(program, row)] if row.children else None,
            "reads": [wires.get(Place(row, False), [])],
        }
        for row in outline(program).rows
    ]
    return {
        "titles": [("Your statements", "")],
        "rows": rows,
        "legend": python_legend(program),
        "warnings": widening_notes(program),
    }


def with_error(
    program: Program, picture: Data, error: CompilerError, finished: Collection[int] = ()
) -> Data:
    """With the error on the row that raised it, or else on a row of its own at the end."""
    rows, names = list(picture["rows"]), words(program)
    met = [x for x in error.operands if isinstance(x, Var)]
    fault = {
        "head": text_at(error.stack[-1]) if error.stack else "",
        "lines": [{"text": f"{names.name(x)}: {show_type([x])}", "mark": "instead"} for x in met],
        "error": f"{type(error).__name__}: {error.problem}",
        "type": "",
        "looks": ["fault"],
    }
    if error is program.failure:
        found, loops = outline(program).unfinished(error.stack)
    else:
        found, loops = outline(program).row_at(error.stack, finished), []
    for loop in loops:  # It did not run as often as it would have.
        rows[loop.index] = _with(rows[loop.index], {"tag": ""})
    if found:
        rows[found.index] = _with(rows[found.index], fault)
        return {**picture, "rows": rows, "focus": [found.index]}
    rows = rows if any(row.bindings for row in outline(program).rows) else []
    sources = [x.index for x in outline(program).rows for b in x.bindings if {*b.results} & {*met}]
    helper = error.stack[-1].source.function if error.stack[1:] else ""
    cells = [{"side": "forward", "tag": helper} | fault] + [None] * (len(picture["titles"]) - 1)
    row = {"index": len(rows), "parent": loops[0].index if loops else -1, "reads": [sources]}
    return {**picture, "rows": [*rows, row | {"cells": cells}], "focus": [len(rows)]}


def _with(row: Data, changes: Data) -> Data:
    """With those changes to its first cell, open or closed."""
    keys = (key for key in ("cells", "opened") if row.get(key))
    return row | {key: [row[key][0] | changes, *row[key][1:]] for key in keys}
