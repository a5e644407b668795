"""The native code of a program: one build for all sizes, or one with its sizes bound."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from compiler import build, history, passes
from compiler.backend.llvm.locations import Annotated
from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Block
from compiler.ir.record import Stage
from compiler.tooling.records.lineage import (
    NONE,
    SCHEDULED,
    Lineage,
    Subjects,
    advance,
    bindings_of,
    lineage,
)
from explorer.model.pipeline import remaining
from explorer.model.program import Program, memoized
from explorer.model.session import Session


@dataclass(frozen=True)
class Build:
    stages: Sequence[Stage]
    lineages: Sequence[Lineage]  # one for each stage
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_gpu(self) -> bool:
        return self.stages[-1].after.level == "grids"

    @cached_property
    def native(self) -> Any:
        """For a GPU it is the emulator's, which has the same code to show and needs no device."""
        return build(self.stages[-1].after, "cuda-emulator" if self.is_gpu else "cpu")

    @cached_property
    def on_device(self) -> Any:
        return build(self.stages[-1].after, "cuda")

    def kernels_at(self, stage: int) -> list[tuple[str, Binding]]:
        """Each kernel of a stage from `Schedule` on, with the name of its function."""
        functions = self.stages[stage].after.functions.items()
        return [(name, kernel) for name, f in functions for kernel in kernels_in(f.body)]

    def module_at(self, level: str) -> Module | None:
        """The last module at that level."""
        return next((s.after for s in reversed(self.stages) if s.after.level == level), None)

    @cached_property
    def subjects(self) -> dict[int, Subjects]:
        """Of each binding of the last module, for the lines of code that it became."""
        return {b.id: self.lineages[-1].whole(b) for b in bindings_of(self.stages[-1].after)}

    def lines(self, codes: Iterable[Annotated]) -> list[dict[str, Any]]:
        """Machine code as a listing."""
        return [
            {"text": text, "subjects": [] if id_ is None else sorted(self.subjects.get(id_, NONE))}
            for code in codes
            for text, id_ in zip(code.text.split("\n"), code.bindings)
        ]


def kernels_in(block: Block) -> Iterator[Binding]:
    for binding in block.bindings:
        if binding.op in SCHEDULED:
            yield binding
        else:
            yield from (kernel for inner in binding.blocks for kernel in kernels_in(inner))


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
    lineages = [lineage(program, 0)]
    for stage in stages:
        lineages.append(advance(lineages[-1], stage))
    return Build(stages, lineages[1:])


def build_of(session: Session, bound: bool) -> Build:
    return specialised(session) if bound else general(session.program)
