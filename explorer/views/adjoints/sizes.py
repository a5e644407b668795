"""How large the gradient is at each layer, and at each trip of a loop or level of a recursion.

Each layer multiplies the gradient by its own slopes, so sizes tend to change by a factor per
layer. Factors below 1 make it vanish towards the inputs, and factors above 1 make it explode.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from compiler.gradcheck.compare import tensors
from compiler.ir.names import is_temporary
from compiler.ir.nodes import Var
from compiler.ir.types import Tensor, derivative_types

from ...graph.labels import heading
from ...provenance import subject_of
from ...session import Session
from .frames import Frame
from .replay import Replay, replay_of
from .summaries import size_of
from .sweep import carried

MOST_ROWS, MOST_PLOTS, MOST_LINES = 60, 3, 3
STRIKING = 1e3  # a change in size from one end to the other that is worth a word


def sizes(session: Session) -> dict[str, Any]:
    run = replay_of(session, "reverse")
    layers, plots = list(_layers(run)), [*_trips(run), *_levels(run)][:MOST_PLOTS]
    groups = {"Values, from the first to the last": layers, "Inputs": list(_inputs(session, run))}
    courses = [[(f"`{row['name']}`", row["size"]) for row in layers if row["repeats"]]]
    for plot in plots:
        points = plot["lines"][0]["points"]
        course = [(f"{plot['unit']} {number}", size) for number, size in points]
        courses.append(course if plot["unit"] == "trip" else course[::-1])
    return {
        "groups": [{"title": title, "rows": _some(rows)} for title, rows in groups.items() if rows],
        "loops": plots,
        "findings": [finding for course in courses if (finding := _finding(course))],
    }


def _some(rows: Sequence[Any]) -> list[Any]:
    """Evenly spaced ones, the first and the last among them."""
    count = min(len(rows), MOST_ROWS)
    return [rows[i * (len(rows) - 1) // max(count - 1, 1)] for i in range(count)]


def _inputs(session: Session, run: Replay) -> Iterator[dict[str, Any]]:
    face, params = session.source.interface, session.source.main.params
    for var, tree in zip(run.sweep.inputs, run.walker.moves[-1].outcome):
        for name, type_, gradient in tensors(var.type, tree, face.names[params.index(var)]):
            if type_.is_float:
                yield {
                    "name": name,
                    "size": size_of(gradient),
                    "subjects": [subject_of(session, var)],
                }


def _layers(run: Replay) -> Iterator[dict[str, Any]]:
    """The values that the user named; where there are few of those, all of them."""
    root, found = run.walker.root, []
    for binding in root.block.bindings:
        for var in binding.results if binding.op.name != "field" else ():
            if isinstance(var.type, Tensor) and run.walker.get(root, var) is not None:
                found.append((binding, var))
    named = [(binding, var) for binding, var in found if not is_temporary(var.name)]
    for binding, var in named if len(named) > 2 else found:
        size = size_of(run.walker.get(root, var))
        # Only arrays are compared: the step from a loss to its many terms is no vanishing.
        repeats = bool(var.type.shape) or not any(v.type.shape for _, v in found)
        yield {"name": var.name, "size": size, "subjects": [binding.id], "repeats": repeats}


def _trips(run: Replay) -> Iterator[dict[str, Any]]:
    seen = set()
    for move in run.walker.moves:
        loop = move.binding
        if move.kind != "loop" or not (loop and move.rewrite) or loop in seen:
            continue
        if len(noted := move.frame.sizes.get(loop.id, {})) > 1:
            seen.add(loop)
            lines: dict[Var, list[Any]] = defaultdict(list)
            for var, (k, *_) in carried(move.rewrite).items():
                for trip, all_sizes in sorted(noted.items()):
                    if var in loop.blocks[0].params and k is not None and all_sizes[k] is not None:
                        lines[var].append([trip + 1, all_sizes[k]])
            if lines:
                yield _plot(f"Trip by trip: {heading(loop)}", "trip", lines)


def _levels(run: Replay) -> Iterator[dict[str, Any]]:
    """For each recursive function, the adjoint that its result gets, down one chain of calls."""
    deepest: dict[str, list[Frame]] = {}
    for frame in run.walker.root.walk():
        chain = [f for f in frame.chain() if f.is_call and f.function == frame.function]
        deepest[frame.function] = max(deepest.get(frame.function, []), chain, key=len)
    for function, chain in deepest.items():
        calls = [
            (frame.parent, frame.binding.result)
            for frame in chain
            if frame.parent and frame.binding
        ]
        adjoints = [
            run.walker.get(*call) if derivative_types(call[1].type) else None for call in calls
        ]
        points = [[level + 1, size_of(g)] for level, g in enumerate(adjoints) if g is not None]
        if len(points) > 2:
            lines = [{"name": "its result", "points": points}]
            yield {"title": f"Down the recursion of {function}", "unit": "level", "lines": lines}


def _plot(title: str, unit: str, lines: dict[Var, list[Any]]) -> dict[str, Any]:
    shown = [{"name": f"{var.name}_adjoint", "points": points} for var, points in lines.items()]
    return {"title": title, "unit": unit, "lines": shown[:MOST_LINES]}


def _finding(course: Sequence[tuple[str, float | None]]) -> dict[str, str] | None:
    """`course` is in the order of the forward pass."""
    known = [(name, size) for name, size in course if size and math.isfinite(size)]
    if len(known) < 3:
        return None
    (first, start), (last, end) = known[0], known[-1]
    decades = math.log10(start) - math.log10(end)
    if abs(decades) < math.log10(STRIKING):
        return None
    verb, change = ("explodes", "larger") if decades > 0 else ("vanishes", "smaller")
    power = str(round(abs(decades))).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    text = f"The gradient {verb}: at {first} it is about 10{power} times {change} than at {last}."
    return {"text": text, "kind": "warn"}
