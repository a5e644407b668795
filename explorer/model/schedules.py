"""A CPU's schedule, kernel by kernel, and how to change one kernel's steps and no other's."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import compiler.steps
from compiler import history, passes
from compiler.errors import ArgumentError, ScheduleError
from compiler.tooling.ir import memoized
from compiler.tooling.records import Course, Stage, Step, courses_of

from .pipeline import remaining
from .program import Program

Steps = Sequence[Any]  # in which `...` stands for the automatic ones


@dataclass(frozen=True, eq=False)
class Scheduled:
    stage: Stage
    courses: dict[int, Course]  # by position

    @property
    def steps(self) -> list[Step]:
        return [step for course in self.courses.values() for step in course.steps]

    def steps_beside(self, positions: Iterable[int]) -> list[Step]:
        """Those of all the other kernels."""
        left_out = set(positions)
        return [x for k, each in self.courses.items() if k not in left_out for x in each.steps]


@memoized
def before_scheduling(program: Program) -> list[Stage]:
    if program.target.is_gpu:
        raise ArgumentError("these steps are for a CPU", "A GPU's are shown in the Run view.")
    runs = [step.run for step in program.steps]
    early = list(itertools.takewhile(_is_early, runs))
    stages = [program.stage(i) for i in range(len(program.first_stages) + len(early))]
    if (last := stages[-1].after).level not in ("graph", "kernels"):
        raise ArgumentError("this module has a schedule already", "Take it from before `Schedule`.")
    rest = remaining(last, program.target) if early == runs else []
    return stages + history(last, itertools.takewhile(_is_early, rest))


def _is_early(run: Any) -> bool:
    return not isinstance(run, passes.Schedule)


def scheduled(program: Program, steps: Steps) -> Scheduled:
    if (key := (Scheduled, str(list(steps)))) not in program.memo:
        stage = _stage(program, steps)
        program.memo[key] = Scheduled(stage, courses_of(stage))
    return program.memo[key]


def _stage(program: Program, steps: Steps) -> Stage:
    earlier = before_scheduling(program)
    is_own = tuple(steps) == program.target.steps and len(earlier) < len(program.names)
    own = program.outcome(len(earlier)) if is_own else None
    return (
        own if isinstance(own, Stage) else history(earlier[-1].after, [passes.Schedule(steps)])[0]
    )


def automatic(program: Program) -> Scheduled:
    return scheduled(program, [...])


@memoized
def accepted(program: Program) -> tuple[Scheduled, ScheduleError | None]:
    """The program's schedule, as far as the first step that is refused."""
    steps, refusal = program.target.steps, None
    while True:
        try:
            return scheduled(program, steps), refusal
        except ScheduleError as error:
            steps, refusal = steps[: steps.index(error.step)], error.with_traceback(None)


def with_steps(program: Program, kernel: int, steps: Sequence[Step] | None) -> list[Any]:
    """The whole schedule, in which that kernel has these steps, or for None the automatic ones."""
    now, chosen = accepted(program)[0], automatic(program)
    members = list(now.courses[kernel].formulas)
    if steps is None:
        steps = [step for k in members for step in chosen.courses[k].steps]
    # A producer that moves leaves its own steps behind: they were for a kernel by itself.
    moved = {x.arguments["array"] for x in steps if x.is_a(compiler.steps.compute_at)}
    for k, course in now.courses.items():
        members += [k] * any(var.name in moved for var in course.formulas[k].results)
    return shortest(program, scheduled(program, [*now.steps_beside(members), *steps]))


def by_hand(program: Program, schedule: Scheduled) -> list[int]:
    """The kernels whose steps are not the automatic ones."""
    chosen = automatic(program).courses
    return [k for k, course in schedule.courses.items() if course.steps != chosen[k].steps]


def shortest(program: Program, schedule: Scheduled) -> list[Any]:
    """With `...` for the automatic steps, unless that would also mark a kernel that is plain."""
    own = [step for k in by_hand(program, schedule) for step in schedule.courses[k].steps]
    if own != schedule.steps and scheduled(program, [*own, ...]).steps == schedule.steps:
        return [*own, ...]
    return list(schedule.steps)


def parsed(text: str) -> Step:
    """A step as it prints. Nothing in the text is run."""
    try:
        match ast.parse(text, mode="eval").body:
            case ast.Call(ast.Name(name), args, keywords) if name in compiler.steps.__all__:
                named = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
                return getattr(compiler.steps, name)(*map(ast.literal_eval, args), **named)
    except (SyntaxError, ValueError):
        pass
    raise ArgumentError(f"{text!r:.80} is not a step", 'One looks like `split("i", 4)`.')
