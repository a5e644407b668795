"""The picture of `Gradient`: each statement, and level with it the formulas of its adjoint."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence

from compiler import ops
from compiler.tooling.ir import memoized
from compiler.tooling.sweeps import Derivation
from compiler.tooling.text import Formula, type_text

from ..model.program import Program
from .glossary import glossary
from .ladders import (
    Data,
    bar_legend,
    differentiated,
    gathered,
    heading,
    python_calls,
    python_legend,
    reads,
    source_picture,
    subjects,
)
from .places import Place, derivation, outline, words
from .rows import Row
from .steps import subject_of
from .words import DRAW, few

HEADS = {
    "loop": "the iterations, last to first",
    "branch": "only the side that ran",
    "call": "the calls, last to first",
}
NO_GRADIENT = "no gradient is needed here"
CONSTANT = "what was drawn counts as a constant"
STORED = "no gradient comes back from what is stored"
UNCHANGED = "the gradient passes through unchanged"
MERGED = "no formula is left once it is tidied"
IN_A_LIBRARY_LOOP = "part of back_through_this_line"
MOST_INPUTS = 8


@memoized
def gradient_picture(
    program: Program, not_finite: frozenset[int] = frozenset(), derived: bool = True
) -> Data:
    """Unless `derived`, the formulas are still to come: those of a large program take seconds."""
    rows, source = outline(program).rows, source_picture(program)
    wires = reads(program, 1, lambda place: place.row.index)
    found = derivation(program, not_finite)
    own = _formulas(program, found) if derived else {row: [] for row in rows}
    whole: dict[Row, list[Formula]] = {}
    for row in reversed(rows):
        whole[row] = [x for child in reversed(row.children) for x in whole[child]] + own[row]

    active = {b.id for rewrite in program.stage(1).rewrites for b in subject_of(rewrite)}

    def backward(row: Row, is_open: bool) -> tuple[str, list[Formula]]:
        """Words, and formulas."""
        has_operations = Place(row, True) in subjects(program)
        if not row.whole:  # a side of a branch that only hands values on
            return "", own[row]
        if row.kind == "effect":
            return STORED, []
        if not has_operations and not whole[row]:
            if not active.isdisjoint(b.id for b in row.whole):
                return UNCHANGED, []
            return CONSTANT if DRAW in python_calls(program, row) else NO_GRADIENT, []
        if not (row.is_the_users or row.is_library_loop):
            return IN_A_LIBRARY_LOOP, []
        if not derived:
            return "deriving…", []
        if is_open:
            return HEADS.get(row.kind, ""), own[row]
        if row.is_repetition:
            return _of_repetition(row, whole)
        if row.kind == "run" or row.is_recursive:
            return "open it to see the formulas", []
        return HEADS.get(row.kind, "") or MERGED * (not whole[row]), whole[row]

    def cells(row: Row, forward: Data, is_open: bool) -> list[Data]:
        """A forward value that only the formulas name is defined on the forward side."""
        lead, formulas = backward(row, is_open)
        later = dict.fromkeys(_backward_among(formulas))
        adjoints = [{"text": x.written_out} for x in later]
        earlier = _in_order([x for x in formulas if x not in later])
        named = dict.fromkeys(x.written_out for x in earlier)
        # A helper's result that has no name of the user's is among those named here.
        kept = [x for x in forward.get("lines", ()) if not named or " = " in x["text"]]
        asides = [*kept, *({"text": x, "mark": "aside-of"} for x in named)]
        cell: Data = heading(program, Place(row, True)) | {"lead": lead, "head": "", "tag": ""}
        cell["looks"] += ["quiet"] * (
            lead in (NO_GRADIENT, CONSTANT, STORED) or not (row.whole or formulas)
        )
        return [forward | gathered(asides, forward.get("more", 0)), cell | gathered(adjoints)]

    def rung(row: Row, old: Data) -> Data:
        both = {"cells": cells(row, old["cells"][0], False)}
        if row.children:
            both["opened"] = cells(row, old["opened"][0], True)
        return {**old, **both, "reads": [*old["reads"], wires.get(Place(row, True), [])]}

    shown = [x for formulas in own.values() for x in formulas]
    seeds = _seeds(program, found) if derived else []
    return {
        "titles": [
            ("Forward", "your statements, top to bottom"),
            ("Backward", "their gradients, bottom to top"),
        ],
        "ends": _ends(program),
        "legend": bar_legend(program) + glossary(program, shown, seeds) + python_legend(program),
        "warnings": source["warnings"],
        "rows": [rung(row, old) for row, old in zip(rows, source["rows"])],
        "upward": True,
    }


def _formulas(program: Program, derived: Derivation) -> dict[Row, list[Formula]]:
    """Those of a statement stand in the row of its last operation."""
    names, rows = words(program), outline(program).rows
    operations = [(names.statement_of(b), row) for row in rows for b in row.bindings]
    last: dict[int, Row] = {}
    for statement, row in reversed(operations):
        last.setdefault(statement, row)
    statements: dict[Row, list[int]] = {row: [] for row in rows}
    for statement, row in last.items():
        statements[row].append(statement)
    found = {row: derived.adjoints(*own) for row, own in statements.items()}
    for row in rows:
        for branch in (b for b in row.bindings if b.op is ops.if_):
            for side, child in enumerate(row.children):
                found[child] += derived.handed_on(branch, side)
    return found


def _seeds(program: Program, derived: Derivation) -> list[Formula]:
    """With those of a `return` that only gathers values, and so has no row."""
    names, body = words(program), program.source.main.body
    with_rows = {names.statement_of(b) for row in outline(program).rows for b in row.bindings}
    gathering = [b for b in body.bindings[-1:] if names.statement_of(b) not in with_rows]
    return derived.seeds + derived.adjoints(*gathering)


def _in_order(definitions: list[Formula]) -> list[Formula]:
    """Each after those that it reads."""
    by_target = {var: x for x in definitions for var in x.targets}
    order = graphlib.TopologicalSorter[Formula]()
    for formula in definitions:
        order.add(
            formula,
            *(by_target[x] for x in formula.reads if by_target.get(x, formula) is not formula),
        )
    return list(order.static_order())


def _targets(formula: Formula) -> list[str]:
    return list(map(formula.names, formula.targets))


def _is_backward(formula: Formula) -> bool:
    is_of_a_rule = formula.expr.op is ops.external  # A forward one is its row's own text.
    return is_of_a_rule or any("_adjoint" in x or "_backward" in x for x in formula.mentions)


def _backward_among(formulas: Sequence[Formula]) -> list[Formula]:
    """With whatever starts an array that they add to, or reads one."""
    written = {name for x in formulas if _is_backward(x) for name in _targets(x)}
    return [
        x
        for x in formulas
        if _is_backward(x) or not written.isdisjoint(map(x.names, (*x.targets, *x.reads)))
    ]


def _of_repetition(row: Row, whole: dict[Row, list[Formula]]) -> tuple[str, list[Formula]]:
    """Like rows have like formulas, but add to the gradients of what they all read.

    The row that stands for them may also have a simpler formula, since its adjoint is the seed.
    """
    signs = [(name, x.sign) for x in whole[row] if _is_backward(x) for name in _targets(x)]
    assigned = {name for name, sign in signs if sign == "="}
    shared = list(dict.fromkeys(name for name, _ in signs if name not in assigned))
    lead = "the same for each" + f", adding to {', '.join(few(shared, 7))}" * bool(shared)

    def form(formula: Formula) -> tuple[object, ...]:
        return tuple(x.op for x in formula.expr.walk())

    last = _members(row)[-1]
    others = (x for x in (row.parent.children if row.parent else ()) if x is not row)
    shown = {form(formula) for other in others for formula in whole[other]}
    if all(form(x) in shown for x in whole[last] if _is_backward(x)):
        return lead, []
    return "each is like the last of them:", whole[last]


def _members(run: Row) -> list[Row]:
    return [
        x for child in run.children for x in (_members(child) if child.kind == "run" else [child])
    ]


def _ends(program: Program) -> list[Data]:
    """Above the ladder: where the forward sweep starts, and where the backward sweep ends."""
    interface = program.source.interface
    typed = (f"{name}: {type_text(x)}" for name, x in zip(interface.names, interface.types))
    inputs = [text.replace(" ", "\u00a0") for text in typed]
    gradients = [f"{name}_adjoint" for name in differentiated(program)]
    return [
        {"side": side, "lead": lead, "head": ", ".join(few(texts, MOST_INPUTS)), "looks": ["end"]}
        for side, lead, texts in (("forward", "takes", inputs), ("adjoint", "returns", gradients))
    ]
