"""The native code of a program: one build for all sizes, or one with its sizes bound."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from compiler import build, history, passes
from compiler.ir.module import Module
from compiler.ir.nodes import Binding
from compiler.ir.record import Stage
from compiler.lowering.liveness import outside_kernels
from compiler.lowering.loops import LOOP, PRODUCT

from ..program import Program, memoized
from ..provenance import Lineage, Subjects, advance, bindings_of, lineage
from ..session import Session


@dataclass(frozen=True)
class Build:
    stages: Sequence[Stage]
    lineages: Sequence[Lineage]  # one for each stage
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def native(self) -> Any:
        return build(self.stages[-1].after)

    def kernels_at(self, stage: int) -> list[tuple[str, Binding]]:
        """Each kernel of a stage from `Schedule` on, with the name of its function."""
        functions = self.stages[stage].after.functions.items()
        bindings = ((name, b) for name, f in functions for b in outside_kernels(f.body))
        return [(name, binding) for name, binding in bindings if binding.op in (LOOP, PRODUCT)]

    def module_at(self, level: str) -> Module | None:
        """The last module at that level."""
        return next((s.after for s in reversed(self.stages) if s.after.level == level), None)

    @cached_property
    def subjects(self) -> dict[int, Subjects]:
        """Of each binding of the last module, for the lines of code that it became."""
        return {b.id: self.lineages[-1].whole(b) for b in bindings_of(self.stages[-1].after)}


@memoized
def general(program: Program) -> Build:
    return Build(program.lowered, [lineage(program, i) for i in range(len(program.lowered))])


@memoized
def specialised(session: Session) -> Build:
    """The same passes, after the sliders' sizes are bound. `Gradient` is not run again, so that
    both builds have the same subjects."""
    program = session.program
    start, runs = program.first_stages[-1].after, [step.run for step in program.steps]
    stages = history(start, [passes.BindSymbols(session.example.current_sizes()), *runs])
    stages = [*stages, *history(stages[-1].after)]
    lineages = [lineage(program, 0)]
    for stage in stages:
        lineages.append(advance(lineages[-1], stage))
    return Build(stages, lineages[1:])


def build_of(session: Session, bound: bool) -> Build:
    return specialised(session) if bound else general(session.program)
