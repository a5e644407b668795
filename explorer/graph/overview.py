"""The dataflow of the whole source, which stands beside its statements if it can be read there."""

from __future__ import annotations

from compiler import ops
from compiler.tooling.ir import Binding, Var, memoized
from compiler.tooling.text import shorten

from ..model.program import Program
from ..model.provenance import lineage
from .changes import by_id
from .dataflow import Node, drawn, fits, graph_of
from .ladders import Data, opened, python_calls, subjects
from .places import Place, flows, outline, places_at, words
from .rows import Row
from .words import few, show_type

ROOM = 460, 480  # pixels, at a size at which the text is 11 px or more when it is shown
FEW_OPERATIONS = 9  # A program this small is drawn operation by operation.
MOST_ROWS = 14


@memoized
def overview(program: Program) -> Data | None:
    bindings = [
        b for b in by_id(program.source).values() if b.op not in (ops.make_tuple, ops.field)
    ]
    is_flat = len(program.source.functions) == 1 and not any(b.blocks for b in bindings)
    if is_flat and len(bindings) <= FEW_OPERATIONS:
        found = graph_of(bindings, words(program), lineage(program, 0), {}, widest=ROOM[0])
        if found and fits(found, *ROOM):
            return found
    found = _statements(program)
    return found if found and fits(found, *ROOM) else None


def _statements(program: Program) -> Data | None:
    names, places, known = words(program), places_at(program, 0), lineage(program, 0)

    def shown(binding: Binding) -> Row:
        """A function that is called is one node: its own statements would lead nowhere."""
        rows = reversed(list(places[binding.id].row.ancestry()))
        closed = (row for row in rows if row not in opened(program) or row.kind == "call")
        return next(closed, places[binding.id].row)

    links: list[tuple[Row, Row]] = []
    inputs: dict[Var, dict[Row, None]] = {}
    for source, reader in flows(program.source):
        if reader.op is ops.field:
            continue
        if isinstance(source, Var) or (source.op is ops.field and not source.origin.stack):
            var = source if isinstance(source, Var) else source.result
            inputs.setdefault(var, {})[shown(reader)] = None
        elif shown(source) is not shown(reader):
            links.append((shown(source), shown(reader)))
    used = {*(row for link in links for row in link), *(r for x in inputs.values() for r in x)}
    rows = [row for row in outline(program).rows if row in used]
    if not 0 < len(rows) <= MOST_ROWS:
        return None

    def statement(row: Row) -> Node:
        is_named = row.name and row.kind != "run" and not row.text.startswith("return")
        type_ = "" if row.kind in ("run", "loop") else shorten(show_type(row.results), 24)
        ids = subjects(program).get(Place(row, False), [])
        text = shorten(row.name if is_named else row.text, 26)
        is_python = row.kind == "effect" or (not row.children and python_calls(program, row))
        return Node(
            [text], type_, "python" if is_python else "statement", subjects=ids, full=row.text
        )

    groups: dict[tuple[Row, ...], list[Var]] = {}
    for var, readers in inputs.items():
        groups.setdefault(tuple(readers), []).append(var)
    nodes = list(map(statement, rows))
    edges = [(rows.index(source), rows.index(reader)) for source, reader in links]
    for targets, group in groups.items():
        texts = [f"{names.name(var)} {show_type([var])}" for var in group]
        edges += [(len(nodes), rows.index(row)) for row in targets]
        ids = frozenset().union(*map(known.of_parameter, group))
        lines = [shorten(text, 28) for text in few(texts, 3)]
        nodes.append(Node(lines, kind="value", subjects=ids, full="\n".join(few(texts, 30))))
    return drawn(nodes, edges, ROOM[0])
