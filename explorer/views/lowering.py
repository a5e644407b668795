"""The pictures of the two passes whose work is no graph: `Schedule` and `PlanMemory`.

The Passes view steps through them, and the Run view shows their final state.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from compiler.tooling.builds import Node, boxes, buffer_charts, nest, readers
from compiler.tooling.ir import Binding
from explorer.model.session import Session

from .native import build_of, general
from .view import Question

PICTURES = {"loops": "run.nests", "grids": "run.nests", "buffers": "run.buffers"}  # by level


def questions(session: Session, stage: int) -> Iterator[Question]:
    """What the picture of that stage asks, if it is one of these."""
    found = session.program.stage(stage)
    if found.before.level != found.after.level and found.after.level in PICTURES:
        yield PICTURES[found.after.level], {"stage": stage}


def nests(session: Session, stage: int) -> dict[str, Any]:
    """Each kernel before and after `Schedule`, and each of that pass's rewrites.

    A program with no kernel is all scalar code, which is then its picture.
    """
    build = general(session.program)
    found, read = build.stages[stage], readers(build, stage, session.example.current_sizes())
    kernels = build.kernels_at(stage)
    owners = build.owners_at(stage)
    table: dict[tuple[Binding, ...], int] = {}
    drawn: list[list[Node]] = []

    def place_of(function: str, bindings: Sequence[Binding]) -> int:
        """What one step makes, the next one takes, so each nest is sent once."""
        if tuple(bindings) not in table:
            table[tuple(bindings)] = len(drawn)
            drawn.append(nest(read(function), bindings))
        return table[tuple(bindings)]

    rows = [
        {**read(function).heading(binding), "nest": place_of(function, [binding])}
        for function, binding in kernels
    ]
    steps = [
        {
            "kernel": next((owners[b.id] for b in r.produced[::-1] if b.id in owners), None),
            "before": place_of(r.function, r.consumed),
            "after": place_of(r.function, r.produced),
        }
        for r in found.rewrites
    ]
    entry = found.after.main
    scalars = None if kernels else boxes(read(entry.name), entry.body.bindings)
    return {"kernels": rows, "steps": steps, "nests": drawn, "scalars": scalars}


def buffers(session: Session, stage: int = -1, bound: bool = False) -> dict[str, Any]:
    sizes = session.example.current_sizes()
    return {"charts": buffer_charts(build_of(session, bound), stage, sizes), "sizes": sizes}
