"""The compiled side of an explorer: a function, its passes, and what each pass made of it.

A program does not depend on the numbers in the example, so moving a slider compiles nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from compiler import history, passes
from compiler.errors import ArgumentError, CompilerError
from compiler.tooling.calls import Rules, held, registered, using_rules
from compiler.tooling.ir import Module, Tensor, is_differentiable
from compiler.tooling.records import Stage

from .pipeline import Pipeline, PipelineEntry, Target, remaining, retarget


@dataclass(frozen=True, eq=False)
class Program:
    source: Module
    wrt: tuple[str, ...] | None
    pipeline: Pipeline
    rules: Rules = field(default_factory=lambda: dict(registered()))  # the gradients, by name
    masked: bool = True  # as `Gradient` takes it
    failure: CompilerError | None = None  # If the capture failed, `source` is what came before.
    target: Target = field(default_factory=Target)
    differentiation: passes.Pass | None = None  # what runs in the place of `Gradient`
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _outcomes: dict[int, Stage | str] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", held(self.source))  # looking draws and prints nothing

    def forget(self) -> None:
        """Frees the pictures and the native code. The stages stay: the page knows their ids."""
        self.memo.clear()

    def for_target(self, target: Target) -> Program:
        """The stages before `Schedule` are shared, so the subjects stay what they are."""
        new = replace(self, pipeline=retarget(self.pipeline, target), target=target)
        vars(new).update({x: vars(self)[x] for x in {"gradient", "first_stages"} & set(vars(self))})
        for index, found in self._outcomes.items():
            if isinstance(found, Stage) and found.after.level in ("graph", "kernels"):
                new._outcomes[index] = found
        return new

    @property
    def is_seeded(self) -> bool:
        """Whether the result is more than one float, so that its gradient needs a cotangent."""
        result = self.source.interface.result
        return not (isinstance(result, Tensor) and result.ndim == 0)

    @cached_property
    def gradient(self) -> Stage | str:
        """The `Gradient` stage, or why there is none."""
        interface = self.source.interface
        if self.failure:
            return "The function could not be captured."
        if self.wrt == ():
            return "Nothing is differentiated. Name some parameters with `wrt=`."
        if self.source.level != "graph":
            return "This module is already legalized, and `Gradient` runs before that."
        if not any(map(is_differentiable, interface.types)):
            return "No argument holds floats, so there is nothing to differentiate."
        if not is_differentiable(interface.result):
            return "The result holds no floats, so there is nothing to differentiate."
        try:
            step = passes.Gradient(self.wrt, seeded=self.is_seeded, masked=self.masked)
            with using_rules(self.rules):
                return history(self.source, [self.differentiation or step])[0]
        except CompilerError as error:
            return describe(error)

    @cached_property
    def first_stages(self) -> list[Stage]:
        """The source, and `Gradient` if it applies: the stages that no setting changes."""
        source = Stage("Source", self.source, self.source)
        return [source, self.gradient] if isinstance(self.gradient, Stage) else [source]

    @cached_property
    def steps(self) -> list[PipelineEntry]:
        return [step for step in self.pipeline if step.on and not self.failure]

    def step(self, index: int) -> PipelineEntry:
        """The pass that makes that stage."""
        return self.steps[index - len(self.first_stages)]

    @property
    def names(self) -> list[str]:
        """Of the stages that there will be, unless a pass fails."""
        return [stage.name for stage in self.first_stages] + [step.name for step in self.steps]

    def outcome(self, index: int) -> Stage | str:
        """That stage, or why it is not reached. A pass runs only once its stage is asked for."""
        if index < len(self.first_stages):
            return self.first_stages[index]
        if index not in self._outcomes:
            self._outcomes.setdefault(index, self._run(index))  # The first of two threads wins.
        return self._outcomes[index]

    def has_run(self, index: int) -> bool:
        return index < len(self.first_stages) or index in self._outcomes

    def _run(self, index: int) -> Stage | str:
        before, step = self.outcome(index - 1), self.step(index)
        try:
            with using_rules(self.rules):
                return before if isinstance(before, str) else history(before.after, [step.run])[0]
        except Exception as error:  # It may be a user's pass; the stages before it still teach.
            return f"{step.name} failed. {describe(error)}"

    def stage(self, index: int) -> Stage:
        found = self.outcome(index)
        if isinstance(found, str):
            raise ArgumentError(f"the stage {self.names[index]} was not reached", found)
        return found

    def stages(self) -> Iterator[Stage]:
        outcomes = map(self.outcome, range(len(self.names)))
        return (found for found in outcomes if isinstance(found, Stage))

    def reached(self, index: int) -> int:
        """The last stage up to that one which ran."""
        indices = reversed(range(min(index + 1, len(self.names))))
        return next(i for i in indices if isinstance(self.outcome(i), Stage))

    @cached_property
    def history(self) -> list[Stage]:
        return list(self.stages())

    @cached_property
    def lowered(self) -> list[Stage]:
        """The history, and whatever passes are still needed to reach native code."""
        last = self.history[-1].after
        return self.history + list(history(last, remaining(last, self.target)))


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
