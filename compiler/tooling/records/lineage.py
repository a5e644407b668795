"""What each binding of each stage stands for, which is what the selection follows.

The *subjects* are the parameters, the captured bindings and the adjoint bindings. Every later
binding stands for some of them, found by replaying the passes' records:

    t0 = x @ w      {7}
    h = tanh(t0)    {8}      Legalize, Fuse  →     h = compute(...)    {7, 8}

Two things light up together when they share a subject.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Var
from compiler.ir.record import Rewrite, Stage
from compiler.lowering.grids import LAUNCH
from compiler.lowering.loops import LOOP, PRODUCT, written
from explorer.model.program import Program, memoized

if TYPE_CHECKING:
    from explorer.model.session import Session

Subjects = frozenset[int]
NONE: Subjects = frozenset()
SCHEDULED = (LOOP, PRODUCT, LAUNCH)  # what a kernel is after `Schedule`
ADJOINT_NAME = re.compile(r"_adjoint(_\d+)*$")  # Later passes number the copies and the parts.


def within(bindings: Iterable[Binding]) -> Iterator[Binding]:
    """The bindings, and all that are nested in them."""
    for binding in bindings:
        yield binding
        for block in binding.blocks:
            yield from block.walk()


def bindings_of(module: Module) -> Iterator[Binding]:
    for function in module.functions.values():
        yield from function.body.walk()


def is_backward(binding: Binding) -> bool:
    """Whether it is part of the backward sweep. The seed is, though it is no binding's adjoint."""
    if any(ADJOINT_NAME.search(var.name or "") for var in outputs(binding)):
        return True
    return any(part.origin.adjoint_of is not None for part in within([binding]))


def outputs(binding: Binding) -> tuple[Var, ...]:
    """Its results; and for a kernel after `Schedule`, the arrays that it writes."""
    return (*written(binding), *binding.results) if binding.op in SCHEDULED else binding.results


@memoized
def roots(program: Program) -> dict[int, Binding]:
    """The bindings that are subjects."""
    return {b.id: b for stage in reversed(program.first_stages) for b in bindings_of(stage.after)}


@memoized
def parameters(program: Program) -> dict[str, int]:
    """The parameters that are subjects, by name: it outlives a change of type."""
    functions = program.source.functions.values()
    names = dict.fromkeys(str(param.name) for f in functions for param in f.params)
    return {name: -number for number, name in enumerate(names, 2)}  # No binding's id is negative.


def subject_of(session: Session, param: Var) -> int:
    """The subject of a parameter; -1, which nothing has, if the user did not write it."""
    return parameters(session.program).get(str(param.name), -1)


def _place(binding: Binding) -> Hashable:
    """Equal for a binding and its copies, which keep its place in the source."""
    origin = binding.origin
    at = origin.stack[-1] if origin.stack else None
    where = at and (at.source.file, at.line, at.column, at.end_line, at.end_column)
    return where, origin.adjoint_of and origin.adjoint_of.id


@memoized
def _roots_by_place(program: Program) -> dict[Hashable, Subjects]:
    found: dict[Hashable, set[int]] = defaultdict(set)
    for binding in roots(program).values():
        if binding.origin.stack:
            found[_place(binding)].add(binding.id)
    return {place: frozenset(ids) for place, ids in found.items()}


@dataclass(frozen=True)
class Lineage:
    """The subjects of the bindings of one stage, and of those that came and went before it."""

    by_id: dict[int, Subjects]
    by_place: dict[Hashable, Subjects]  # for what a pass made without saying from what
    parameters: dict[str, int]

    def own(self, binding: Binding) -> Subjects:
        found = self.by_id.get(binding.id)
        return self.by_place.get(_place(binding), NONE) if found is None else found

    def whole(self, *bindings: Binding) -> Subjects:
        return NONE.union(*map(self.own, within(bindings)))

    def author(self, binding: Binding) -> int | None:
        """The one subject that pays for it: of its own, the one that is written at its place."""
        own = self.own(binding)
        return min(own & self.by_place.get(_place(binding), NONE) or own, default=None)

    def of_parameter(self, param: Var) -> Subjects:
        found = self.parameters.get(str(param.name))
        return NONE if found is None else frozenset([found])

    def follow(self, rewrite: Rewrite, definitions: dict[Var, Binding]) -> None:
        consumed: dict[Hashable, Subjects] = defaultdict(frozenset)
        for binding in within(rewrite.consumed):
            consumed[_place(binding)] |= self.own(binding)
        everything = NONE.union(*consumed.values())
        for binding in within(rewrite.produced):
            definitions.update(dict.fromkeys(binding.results, binding))
            if binding.id not in self.by_id:
                place = _place(binding)
                self.by_id[binding.id] = consumed.get(place) or self.own(binding) or everything
        # What has no trace in the new bindings lives on in whatever now gives its value.
        lost = everything - self.whole(*rewrite.produced)
        others = (definitions.get(atom) for _, atom in rewrite.replaced if isinstance(atom, Var))
        for heir in rewrite.produced[-1:] or filter(None, others):
            self.by_id[heir.id] = self.own(heir) | lost


@memoized
def lineage(program: Program, index: int) -> Lineage:
    """For the stage at that position in `program.lowered`."""
    if index == 0:
        own = {id_: frozenset([id_]) for id_ in roots(program)}
        return Lineage(own, _roots_by_place(program), parameters(program))
    if index < len(program.first_stages):
        return lineage(program, 0)
    is_planned = index < len(program.names) and isinstance(program.outcome(index), Stage)
    stage = program.stage(index) if is_planned else program.lowered[index]
    return advance(lineage(program, index - 1), stage)


def advance(before: Lineage, stage: Stage) -> Lineage:
    if not stage.rewrites:
        return before
    after = Lineage(dict(before.by_id), before.by_place, before.parameters)
    definitions = {var: b for b in bindings_of(stage.before) for var in b.results}
    for rewrite in stage.rewrites:
        after.follow(rewrite, definitions)
    return after
