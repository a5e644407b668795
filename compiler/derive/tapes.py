"""Saves the forward values that the backward lines read, where they would be gone by then.

    tape = []
    for i in range(n):                     for x in reversed(tape):
        tape.append(x)                         x_adjoint = x_adjoint * np.cos(x)
        x = np.sin(x)

A branch outside any loop saves nothing: in Python its variables are still there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..ir.nodes import Var, static
from ..ir.pytrees.trees import TUPLE
from ..ir.structured import make_tuple
from ..ir.types import TAPE
from ..text.expressions import Expr, leaf, variable_or_symbol
from .program import NEW_TAPE, POP, PUSH, Assign, Line, Nest, Unit, walk


def _assigned(body: list[Line]) -> dict[Any, None]:
    return {var: None for line in walk(body) for var in line.targets}


def _to_save(forward: Sequence[Any], backward: list[Line]) -> tuple[Any, ...]:
    read = {var for line in walk(backward) for var in line.reads()}
    return tuple(
        sorted(read.intersection(forward) - _assigned(backward).keys(), key=lambda x: x.order)
    )


def _together(variables: Sequence[Any]) -> Expr:
    items = tuple(map(variable_or_symbol, variables)) or (leaf(static(None)),)
    return items[0] if len(items) == 1 else Expr(make_tuple, items, {"container": TUPLE}, TAPE)


def _restore(variables: tuple[Any, ...], source: Expr) -> list[Line]:
    line = Assign(variables, (source,), is_backward=True, unpacks=len(variables) > 1)
    return [line] if variables else []


def _save_iterations(forward: Nest, backward: Nest, around: list[Line], tape: Var) -> None:
    (before,), (after,) = forward.bodies, backward.bodies
    saved = _to_save(list(_assigned(before)), after)
    if not saved:
        return
    around.insert(around.index(forward), Assign((tape,), (Expr(NEW_TAPE, (), {}, TAPE),)))
    # As early as can be, so that a variable that has been saved is free to change.
    fresh = set(saved) - set(forward.results)
    ready = [k + 1 for k, line in enumerate(before) if not fresh.isdisjoint(_assigned([line]))]
    push = Expr(PUSH, (leaf(tape), _together(saved)), {}, TAPE)
    before.insert(max(ready, default=0), Assign((tape,), (push,)))
    if any(backward.targets[0] in line.reads() for line in walk(after)):
        after[:0] = _restore(saved, Expr(POP, (leaf(tape),), {}, None))
    else:
        backward.kind, backward.targets, backward.values = "each", saved, (leaf(tape),)


def _save_sides(forward: Nest, backward: Nest, tape: Var) -> None:
    own = [
        [var for var in _assigned(side) if var not in forward.results] for side in forward.bodies
    ]
    saved = list(map(_to_save, own, backward.bodies))
    for before, after, variables in zip(forward.bodies, backward.bodies, saved):
        if any(saved):
            before.append(Assign((tape,), (_together(variables),)))
            after[:0] = _restore(variables, leaf(tape))


def add_tapes(unit: Unit) -> None:
    bodies = {line: body for body in unit.bodies() for line in body}

    def visit(body: list[Line], is_lost: bool) -> None:
        for nest in [line for line in body if isinstance(line, Nest)]:
            for inner in nest.bodies:
                visit(inner, is_lost or nest.kind != "if")
            if nest.resumes in bodies and (is_lost or nest.kind != "if"):
                assert nest.resumes is not None
                unit.hints[tape := Var(TAPE)] = "saved" if nest.kind == "if" else "tape"
                if nest.kind == "if":
                    _save_sides(nest.resumes, nest, tape)
                else:
                    _save_iterations(nest.resumes, nest, bodies[nest.resumes], tape)

    visit(unit.routines[-1].body, unit.tape is not None)
    if unit.tape:
        (packing, tape), (first, second) = unit.tape, unit.routines
        saved = _to_save([*first.params, *_assigned(first.body)], second.body)
        packing.values = (_together(saved),)
        second.body[:0] = _restore(saved, leaf(tape))
