"""The passes that follow `Gradient`, and which of them a user may move or switch off.

Inline  Simplify  CSE  DCE  │  Legalize  Fuse  Schedule  PlanMemory
any order, on or off        │  in this order; only Fuse may be off

For a GPU, `Schedule` is the last.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from compiler import passes
from compiler.errors import ArgumentError
from compiler.steps import barrier, bind, stage
from compiler.tooling.ir import Module
from compiler.tooling.records import pass_name


@dataclass(frozen=True)
class PipelineEntry:
    run: Callable[[Module], Module]
    on: bool = True

    @property
    def name(self) -> str:
        return pass_name(self.run)

    @property
    def lock(self) -> str | None:
        """Why it cannot be switched off."""
        return getattr(self.run, "needed_because", "") or None


Pipeline = tuple[PipelineEntry, ...]


@dataclass(frozen=True)
class Target:
    name: str = "cpu"
    steps: tuple[Any, ...] = (...,)
    waiting: tuple[Any, ...] = (...,)  # a GPU's steps while the CPU is chosen, and the reverse

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"

    def moved_to(self, name: str) -> Target:
        same = replace(self, name=name)
        return same if same.is_gpu == self.is_gpu else Target(name, self.waiting, self.steps)


def targets_of(module: Module) -> tuple[str, ...]:
    """A module that is already scheduled has made its choice."""
    scheduled = {"loops": ("cpu",), "buffers": ("cpu",), "grids": ("cuda-emulator", "cuda")}
    return scheduled.get(module.level, ("cpu", "cuda-emulator", "cuda"))


def choose_target(module: Module, pipeline: Pipeline, name: str | None, steps: Any) -> Target:
    """Unless one is named, whatever is written for a GPU opens on the emulator."""
    runs = (step.run for step in pipeline if isinstance(step.run, passes.Schedule))
    own = next(runs, passes.Schedule())
    written = own.steps if steps is None else passes.Schedule(steps).steps
    binds = any(x is not ... and x.is_a(kind) for x in written for kind in (bind, barrier, stage))
    if name is None:
        name = "cuda-emulator" if binds or own.target != "cpu" else targets_of(module)[0]
    passes.default_passes(module, name, None if steps is None else written)  # refuses a misfit
    return Target("cuda-emulator" if binds else name, written).moved_to(name)


def retarget(pipeline: Pipeline, target: Target) -> Pipeline:
    """The same passes, with the target's own from `Schedule` on."""
    if not any(isinstance(step.run, passes.Schedule) for step in pipeline):
        return pipeline
    own: list[Any] = [passes.Schedule(target.steps, target.name)]
    own += [] if target.is_gpu else [passes.PlanMemory()]
    made: list[PipelineEntry] = []
    for step in pipeline:
        if isinstance(step.run, passes.Schedule):
            made += map(PipelineEntry, own)
        elif not isinstance(step.run, passes.PlanMemory):
            made.append(step)
    return tuple(made)


def remaining(module: Module, target: Target) -> list[Any]:
    """The passes that still stand between a module and the target's code."""
    default = tuple(map(PipelineEntry, passes.default_passes(module, target.name)))
    return [step.run for step in retarget(default, target)]


def plan(module: Module, chosen: Iterable[Any] | None, rules: Sequence[Any]) -> Pipeline:
    """The chosen passes, in which `...` stands for the default ones, with the user's rules."""
    runs: list[Any] = []
    for item in [...] if chosen is None else chosen:
        if item is not ... and (isinstance(item, type) or not callable(item)):
            advice = "A pass is a callable from module to module, such as `passes.Simplify()`."
            raise ArgumentError(f"{item!r} is not a pass", advice)
        runs += passes.default_passes(module, targets_of(module)[0]) if item is ... else [item]
    if rules:
        places = [i for i, run in enumerate(runs) if isinstance(run, passes.Simplify)]
        if not places:
            advice = "Add `passes.Simplify()` to `passes`."
            raise ArgumentError(
                "`rules` are run by Simplify, which is not among the passes", advice
            )
        for i in places:
            runs[i] = passes.Simplify(rules=[*runs[i].rules, *rules])
    return tuple(map(PipelineEntry, runs))


def is_vmap(run: Any) -> bool:
    return isinstance(run, passes.Vmap)


def with_vmap(chosen: Iterable[Any] | None) -> list[Any]:
    """The chosen passes, after `Vmap` unless it is among them."""
    runs = [...] if chosen is None else list(chosen)
    return runs if any(map(is_vmap, runs)) else [passes.Vmap(), *runs]


def movable(pipeline: Pipeline) -> int:
    """How many passes, from the first, work on the graph and so may run in any order."""
    lowering = (i for i, step in enumerate(pipeline) if getattr(step.run, "makes", ""))
    return next(lowering, len(pipeline))


def switch(pipeline: Pipeline, position: int, on: bool) -> Pipeline:
    step = pipeline[position]
    if step.lock:
        raise ArgumentError(f"{step.name} must run", step.lock)
    return (*pipeline[:position], replace(step, on=on), *pipeline[position + 1 :])


def move(pipeline: Pipeline, position: int, to: int) -> Pipeline:
    if not all(0 <= i < movable(pipeline) for i in (position, to)):
        advice = "Each lowering pass needs what the one before it made."
        raise ArgumentError("only the passes on the graph can change places", advice)
    steps = list(pipeline)
    steps.insert(to, steps.pop(position))
    return tuple(steps)
