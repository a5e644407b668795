"""A build, with the stages that led to it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from compiler import build
from compiler.backend.llvm.locations import Annotated
from compiler.ir.cached import memoized
from compiler.ir.module import Module
from compiler.ir.nodes import Binding
from compiler.ir.record import Stage
from compiler.lowering.steps.step import Step
from compiler.tooling.ir.walks import bindings_of, kernels_in
from compiler.tooling.records.lineage import NONE, Lineage, Subjects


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

    @memoized
    def owners_at(self, stage: int) -> dict[int, int]:
        """For each form that a kernel took during `Schedule`, the position of the one it led to."""
        owners = {binding.id: place for place, (_, binding) in enumerate(self.kernels_at(stage))}
        for rewrite in reversed(self.stages[stage].rewrites):
            if led_to := [owners[b.id] for b in rewrite.produced if b.id in owners]:
                owners.update({b.id: led_to[-1] for b in rewrite.consumed if b.id not in owners})
        return owners

    def steps_of(self, kernel: int) -> list[str]:
        """Those that led to it, as one would write them."""
        owners = self.owners_at(-1)
        return [
            str(each.detail)
            for each in self.stages[-1].rewrites
            if isinstance(each.detail, Step) and owners.get(each.consumed[0].id) == owners[kernel]
        ]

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
