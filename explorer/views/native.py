"""The native code of a program: one build for all sizes, or one with its sizes bound."""

from __future__ import annotations

from itertools import accumulate

from compiler import history, passes
from compiler.tooling.builds import Build
from compiler.tooling.ir import memoized
from compiler.tooling.records import Lineage

from ..model.pipeline import remaining
from ..model.program import Program
from ..model.provenance import lineage
from ..model.session import Session


@memoized
def general(program: Program) -> Build:
    program.stage(len(program.names) - 1)  # If a pass failed, no other may stand in for it.
    return Build(program.lowered, [lineage(program, i) for i in range(len(program.lowered))])


@memoized
def specialised(session: Session) -> Build:
    """The same passes, after the sliders' sizes are bound. `Gradient` is not run again, so that
    both builds have the same subjects."""
    program = session.program
    start, runs = program.first_stages[-1].after, [step.run for step in program.steps]
    stages = history(start, [passes.BindSymbols(session.example.current_sizes()), *runs])
    stages = [*stages, *history(stages[-1].after, remaining(stages[-1].after, program.target))]
    return Build(stages, [*accumulate(stages, Lineage.after, initial=lineage(program, 0))][1:])


def build_of(session: Session, bound: bool) -> Build:
    return specialised(session) if bound else general(session.program)
