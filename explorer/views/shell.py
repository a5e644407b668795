"""What surrounds every view: the source, the inputs, and the table behind the selection."""

from __future__ import annotations

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from compiler.errors import Source
from compiler.tooling.calls import Same, links_in
from compiler.tooling.ir import DTYPE_NAMES, StaticType, Tensor, memoized, show_size, tree_leaves
from compiler.tooling.text import shorten

from ..graph.places import words
from ..model.editing import editable_text, sources_of
from ..model.program import Program
from ..model.provenance import lineage, parameters, roots
from ..model.session import Session
from ..model.sides import both
from .listing import lines_of

MOST_INPUTS = 40


def state(session: Session) -> dict[str, Any]:
    natural, current = session.example.natural_sizes, session.example.current_sizes()
    sizes = [
        {"name": name, "value": current[name], "most": max(4 * size, 64)}
        for name, size in natural.items()
    ]
    inputs = list(_inputs(session))
    return {
        "name": session.source.entry,
        **source(session.program),
        "subjects": _subjects(session),
        "editable": editable_text(session),
        "unedited": (*session.texts, editable_text(session))[0],
        "no_gradient": "" if session.wrt == () or session.program.failure else session.no_gradient,
        "pinned": session.pinned is not None,
        "ties": session.fn is not None,
        "inputs": inputs[:MOST_INPUTS],
        "more_inputs": max(len(inputs) - MOST_INPUTS, 0),
        "sizes": sizes,
        "notes": session.notes,
    }


def _subjects(session: Session) -> dict[int, Any]:
    """With those of the pinned side, which have no place in the source that is shown."""
    left, right = both(session) if session.pinned else (session, session)
    own = source(right.program)["subjects"] | source(session.program)["subjects"]
    others = source(left.program)["subjects"].items()
    return own | {id_: {**x, "span": None} for id_, x in others if id_ >= 0 and id_ not in own}


@memoized
def source(program: Program) -> dict[str, Any]:
    """The user's functions line by line, and each subject's name and place among those lines."""
    failing = program.failure.stack if program.failure else ()
    outermost, names = (
        sources_of(*(x.after for x in program.first_stages), also=failing),
        words(program),
    )
    on_line: dict[tuple[Source, int], list[int]] = defaultdict(list)
    subjects: dict[int, Any] = {id_: {"name": name} for name, id_ in parameters(program).items()}
    shown = list(dict.fromkeys(outermost.values()))
    indents = {outer: _indent(outer) for outer in shown}
    for id_, binding in roots(program).items():
        stack, forward = binding.origin.stack, binding.origin.adjoint_of
        written = stack[-1].text if stack else ""
        name = names.names(binding.results) or ("" if forward else shorten(written, 28))
        subjects[id_] = {"name": name, "text": f"{name} {binding.op.name} {written}"}
        if forward:
            subjects[id_]["forward"] = forward.id
        for at in stack:
            on_line[outermost[at.source], at.line].append(id_)
        if stack:
            at, outer = stack[-1], outermost[stack[-1].source]
            end = at.end_column - indents[outer] if at.end_line == at.line else None
            subjects[id_]["span"] = shown.index(outer), at.line, at.column - indents[outer], end
    if not shown:  # A module or a function with no source stands for itself, as it prints.
        lines = lines_of(program.source, lineage(program, 0))
        numbered = [{**line, "number": i} for i, line in enumerate(lines, 1)]
        return {"sources": [{"file": "as printed", "lines": numbered}], "subjects": subjects}

    heading = next((i for i, line in enumerate(shown[0].lines) if "def " in line), 0)
    own = [parameters(program)[str(param.name)] for param in program.source.main.params]
    on_line[shown[0], shown[0].first_line + heading] += own
    sources = [
        {
            "file": outer.file,
            "lines": [
                {"number": n, "text": text[indents[outer] :], "subjects": on_line[outer, n]}
                for n, text in enumerate(outer.lines, outer.first_line)
            ],
        }
        for outer in shown
    ]
    return {"sources": sources, "subjects": subjects}


def _indent(source: Source) -> int:
    first = source.lines[0] if source.lines else ""
    dedented = textwrap.dedent("\n".join(source.lines)).split("\n")[0]
    return len(first) - len(dedented)


def _inputs(session: Session) -> Iterator[dict[str, Any]]:
    names = session.source.interface.names
    if session.program.failure:  # The variables of a loop that was open are no inputs.
        names = names[: len(session.example.given) or None]
    owners = [name for name, arg in zip(names, session.args) for _ in tree_leaves(arg)]
    links = {k: x for arg, name in zip(session.args, names) for k, x in links_in(arg, name).items()}
    rows = zip(session.example.inputs(), tree_leaves(session.args), owners)
    for (path, type_, given), value, owner in rows:
        subject = parameters(session.program).get(owner)
        row: dict[str, Any] = {"path": path, "subjects": [] if subject is None else [subject]}
        if isinstance(value, Same):
            yield {**row, "fixed": f"is {links[path]}"}
        elif isinstance(type_, StaticType):
            yield {**row, "fixed": shorten(repr(type_.value), 40)}
        elif type_.ndim:
            axes = [
                {
                    "size": show_size(size),
                    "symbolic": not isinstance(size, int),
                    "free": session.fn is not None
                    and not session.program.failure
                    and (isinstance(size, int) or (path, axis) in session.axes),
                }
                for axis, size in enumerate(type_.shape)
            ]
            yield {**row, "dtype": DTYPE_NAMES[type_.dtype], "axes": axes}
        elif type_.dtype.kind == "b" or not np.isfinite(value):
            yield {**row, "fixed": str(value)}
        else:
            span = _slider(float(2 if given is None else given), type_)
            yield {**row, "value": np.asarray(value).item(), "range": span}


def _slider(given: float, type_: Tensor) -> tuple[float, float, float]:
    """Its ends and its step."""
    size = min(abs(given), 1e300)
    if type_.is_float and 1e-300 < size < 0.05:  # A rate or a tolerance keeps its scale and sign.
        reach = 10.0 ** math.ceil(math.log10(2 * size))
        return (reach / 100, reach, reach / 100) if given > 0 else (-reach, 0, reach / 100)
    reach = 2 * max(math.ceil(size), 1)
    if type_.is_float:
        return -reach, reach, 10.0 ** math.floor(math.log10(reach / 100))
    return -reach if given < 0 else 0, min(reach, int(np.iinfo(type_.dtype).max)), 1
