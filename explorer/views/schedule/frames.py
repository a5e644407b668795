"""A kernel's schedule as frames: its plain loops, and then what each step leaves of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from compiler.errors import ArgumentError
from compiler.tooling.builds import Build, Reader, loops_in, name_of, nest, readers, work
from compiler.tooling.ir import memoized, outputs
from compiler.tooling.records import Course, Rewrite
from explorer.model import schedules
from explorer.model.program import Program
from explorer.model.provenance import lineage
from explorer.model.schedules import Scheduled, accepted, before_scheduling
from explorer.model.session import Session

from ..run.still import lines_of
from ..sheet import text_sheet
from ..view import Options
from .fields import KINDS


@memoized
def build_of(program: Program, schedule: Scheduled) -> Build:
    stages = [*before_scheduling(program), schedule.stage]
    known = min(len(stages) - 1, len(program.names))
    lineages = [lineage(program, index) for index in range(known)]
    for stage in stages[known:]:
        lineages.append(lineages[-1].after(stage))
    return Build(stages, lineages)


def course_of(session: Session, kernel: int) -> tuple[Course, Reader]:
    schedule, _ = accepted(session.program)
    read = readers(build_of(session.program, schedule), -1, session.example.current_sizes())
    return schedule.courses[kernel], read(schedule.courses[kernel].function)


@memoized
def kernels(session: Session) -> dict[str, Any]:
    """It opens on a kernel that the user has scheduled, or else on the one with the most work."""
    program = session.program
    try:
        schedule, refusal = accepted(program)
    except ArgumentError as error:
        return {"kernels": [], "remark": f"Here {error.problem}. {error.advice}"}
    changed, rows, sizes = schedules.by_hand(program, schedule), [], {}
    for position in schedule.courses:
        course, reader = course_of(session, position)
        if plain := course.kernels(0):
            is_own = position in changed
            sizes[position] = is_own and bool(course.steps), reader.estimate(work(plain[-1]))
            rows.append(reader.heading(plain[-1]) | {"id": position, "by_hand": is_own})
    return {
        "kernels": rows,
        "first": max(sizes, key=sizes.__getitem__, default=None),
        "remark": "This program has no kernels. Its scalar code runs in order." * (not rows),
        "refusal": refusal and str(refusal),
        "python": _as_python(schedules.shortest(program, schedule)),
        "kinds": KINDS,
    }


def _as_python(steps: Sequence[Any]) -> str:
    names = ", ".join(sorted({step.rule.__name__ for step in steps if step is not ...}))
    lines = "".join(f"\n    {'...' if step is ... else step}," for step in steps)
    imports = f"from compiler.steps import {names}\n\n" if names else ""
    return f"{imports}steps = [{lines}\n]\n" if steps else "steps = []\n"


@memoized
def frames(session: Session, kernel: int) -> list[dict[str, Any]]:
    course, reader = course_of(session, kernel)
    chosen = schedules.automatic(session.program).courses
    rules = {str(each.detail): each.rule for k in course.formulas for each in chosen[k].stepped}
    made = {x.name for each in chosen.values() for k in each.kernels(0) for x in outputs(k)}
    found = []
    for count, rewrite in enumerate([None, *course.stepped]):
        bindings = course.kernels(count)
        read = {var.name for var in bindings[-1].uses}
        own = {var.name for var in outputs(bindings[-1])}
        frame = {
            "nest": nest(reader, bindings),
            "loops": [name_of(loop) for each in bindings for loop in loops_in(each)],
            "arrays": sorted(name for name in made - own if name and name in read),
        }
        found.append(frame | (_step(rewrite, rules) if rewrite else {}))
    return found


def _step(rewrite: Rewrite, rules: dict[str, str]) -> dict[str, Any]:
    step = rewrite.detail
    return {
        "text": str(step),
        "kind": step.rule.__name__,
        "arguments": step.arguments,
        "rule": rules.get(str(step)),  # by which the automatic schedule takes this step too
    }


def still(session: Session, options: Options) -> str:
    listed = kernels(session)
    if listed.get("first") is None:
        return text_sheet([[listed["remark"]]], ["text"])
    found = frames(session, listed["first"])
    steps = [[frame["text"], ""] for frame in found[1:]] or [["No steps.", ""]]
    return text_sheet([*steps, ["", ""], *lines_of(found[-1]["nest"])], ["text", "dim"])
