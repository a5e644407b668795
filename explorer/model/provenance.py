"""The subjects of a program, which the selection follows from stage to stage.

They are the parameters, the captured bindings and the adjoint bindings. Two things light up
together when they share a subject.
"""

from __future__ import annotations

from compiler.tooling.ir import Binding, Var, bindings_of, memoized
from compiler.tooling.records import Lineage, Stage

from .program import Program
from .session import Session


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


@memoized
def lineage(program: Program, index: int) -> Lineage:
    """For the stage at that position in `program.lowered`."""
    if index == 0:
        return Lineage.of(roots(program).values(), parameters(program))
    if index < len(program.first_stages):
        return lineage(program, 0)
    is_planned = index < len(program.names) and isinstance(program.outcome(index), Stage)
    stage = program.stage(index) if is_planned else program.lowered[index]
    return lineage(program, index - 1).after(stage)
