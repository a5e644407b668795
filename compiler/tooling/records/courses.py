"""The record of `Schedule`, kernel by kernel.

    c = compute(...)  →  for i: for j: for k  →  split("i", 4)  →  vectorize("j")
        its formula         its plain loops        the steps

A kernel is known by its position before `Schedule`, which no step changes.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from compiler.ir.nodes import Binding
from compiler.ir.record import Rewrite, Stage
from compiler.lowering.loops import LOOP, PRODUCT
from compiler.lowering.steps.step import Step
from compiler.tooling.ir.walks import kernels_in


@dataclass
class Course:
    """What `Schedule` does to a kernel, and to those that `compute_at` moves into it."""

    function: str
    formulas: dict[int, Binding]  # by position. The last is its own.
    rewrites: list[Rewrite] = field(default_factory=list)

    @property
    def stepped(self) -> list[Rewrite]:
        return [each for each in self.rewrites if isinstance(each.detail, Step)]

    @property
    def steps(self) -> list[Step]:
        return [each.detail for each in self.stepped]

    def after(self, count: int) -> list[Binding]:
        """Its kernels once the first so many steps are taken, and the arrays between them."""
        bindings, later = list(self.formulas.values()), self.stepped[count:]
        for rewrite in (each for each in self.rewrites if each not in later):
            gone = {(x.id, x.op) for x in rewrite.consumed}
            if places := [k for k, x in enumerate(bindings) if (x.id, x.op) in gone]:
                bindings[places[-1] + 1 : places[-1] + 1] = rewrite.produced
                bindings = [x for k, x in enumerate(bindings) if k not in places]
        return bindings

    def kernels(self, count: int) -> list[Binding]:
        return [each for each in self.after(count) if each.op in (LOOP, PRODUCT)]


def courses_of(stage: Stage) -> dict[int, Course]:
    found = [(name, x) for name, f in stage.before.functions.items() for x in kernels_in(f.body)]
    courses = {k: Course(name, {k: x}) for k, (name, x) in enumerate(found)}
    owners = {(name, x.id): k for k, (name, x) in enumerate(found)}
    for rewrite in stage.rewrites:
        keys = ((rewrite.function, x.id) for x in rewrite.consumed)
        positions = list(dict.fromkeys(owners[key] for key in keys if key in owners))
        if not positions or rewrite.consumed == rewrite.produced:  # It only moved them.
            continue
        course = courses[positions[-1]]
        for producer in [courses.pop(k) for k in positions[:-1] if k in courses]:
            course.formulas = dict(sorted((producer.formulas | course.formulas).items()))
            course.rewrites[:0] = producer.rewrites
        course.rewrites.append(rewrite)
        owners.update({(rewrite.function, x.id): positions[-1] for x in rewrite.produced})
    return courses
