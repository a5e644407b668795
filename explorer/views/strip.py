"""The row of passes above the Passes view."""

from __future__ import annotations

from typing import Any

from compiler import passes
from compiler.tooling.records import Stage

from ..graph.changes import by_id
from ..model import pipeline
from ..model.program import Program
from ..model.session import Session

LARGE = 300  # operations


def is_large(program: Program) -> bool:
    """Whether it is painted first, before its later passes run and its formulas are derived."""
    return len(by_id(program.source)) > LARGE


def reaches_llvm(program: Program) -> bool:
    """Whether the passes end in the CPU's code."""
    return any(isinstance(step.run, passes.PlanMemory) for step in program.steps)


def strip(session: Session, wait: bool = True) -> dict[str, Any]:
    """Every pass in order, those that are off or did not run too.

    Without `wait`, the page is painted before the lowering passes run. Of a large program, it is
    painted before any of them.
    """
    program = session.program
    indices = iter(range(len(program.names)))
    quick = len(program.first_stages) + pipeline.movable(tuple(program.steps))
    quick = 0 if is_large(program) else quick
    has_failed = quick > 0 and isinstance(program.outcome(quick - 1), str)  # so the rest are quick

    def outcome(index: int) -> Stage | str | None:
        is_known = wait or index < quick or program.has_run(index) or has_failed
        return program.outcome(index) if is_known else None

    def chip(index: int) -> dict[str, Any]:
        stage = outcome(index)
        if not isinstance(stage, Stage):
            return {"stage": index} if stage is None else {}
        idle = index > 0 and not stage.rewrites and stage.before == stage.after
        return {"stage": index, "idle": idle}

    chips = [{"name": stage.name, **chip(next(indices))} for stage in program.first_stages]
    for position, step in enumerate(() if program.failure else program.pipeline):
        setting = {"position": position, "on": step.on, "lock": step.lock}
        chips.append({"name": step.name, **setting, **(chip(next(indices)) if step.on else {})})
    last = outcome(len(program.names) - 1)
    return {
        "chips": chips,
        "llvm": reaches_llvm(program) and not isinstance(last, str),
        "whole": last is not None,
        "movable": pipeline.movable(program.pipeline),
        "failure": last if isinstance(last, str) else "",
    }
