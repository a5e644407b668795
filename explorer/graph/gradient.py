"""The picture of `Gradient`: each statement, and level with it the formulas of its adjoint."""

from __future__ import annotations

from compiler.ir.types import is_differentiable
from compiler.text.formulas import Formula

from ..program import Program, memoized
from .homes import Place, derivation, outline, words
from .ladders import BAR, Data, gathered, heading, reads, source_picture
from .outline import Row
from .syntax import without_np
from .words import few, type_text

HEADS = {
    "loop": "the iterations, last to first",
    "branch": "only the side that ran",
    "call": "the calls, last to first",
}
NO_GRADIENT = "no gradient is needed here"
MERGED = "part of a neighbour's formula"
OLD = "x_old is x before the statement assigns to it."
MOST_INPUTS = 8


@memoized
def gradient_picture(program: Program) -> Data:
    rows, source = outline(program).rows, source_picture(program)
    wires = reads(program, 1, lambda place: place.row.index)
    own = _formulas(program)
    whole: dict[Row, list[Formula]] = {}
    for row in reversed(rows):
        whole[row] = [x for child in reversed(row.children) for x in whole[child]] + own[row]

    def cells(row: Row, forward: Data, formulas: list[Formula]) -> list[Data]:
        """A forward value that only the formulas name is defined on the forward side."""
        backward = {**heading(program, Place(row, True)), "lead": "", "head": "", "tag": ""}
        if not backward["subjects"] and not whole[row]:
            return [forward, backward | {"lead": NO_GRADIENT, "looks": ["quiet", "folded"]}]
        if row.kind == "run":
            return [forward, backward | {"lead": _of_run(row, whole)}]
        adjoints = [{"text": _text(x)} for x in formulas if _is_backward(x)]
        named = dict.fromkeys(_text(x) for x in formulas if not _is_backward(x))
        asides = [*forward.get("lines", ()), *({"text": x, "mark": "aside-of"} for x in named)]
        lead = HEADS.get(row.kind, "") if row.children else ""
        if not lead and not adjoints and not row.children:
            lead = MERGED
        return [forward | gathered(asides), backward | {"lead": lead} | gathered(adjoints)]

    def rung(row: Row, old: Data) -> Data:
        both = {"cells": cells(row, old["cells"][0], whole[row])}
        if row.children:
            both["opened"] = cells(row, old["opened"][0], own[row])
        return {**old, **both, "reads": [*old["reads"], wires.get(Place(row, True), [])]}

    texts = (_text(x) for formulas in own.values() for x in formulas)
    return {
        "titles": [
            ("Forward", "your statements, top to bottom"),
            ("Backward", "their gradients, bottom to top"),
        ],
        "ends": _ends(program),
        "legend": [BAR] + [OLD] * any("_old" in text for text in texts),
        "rows": [rung(row, old) for row, old in zip(rows, source["rows"])],
        "upward": True,
    }


def _formulas(program: Program) -> dict[Row, list[Formula]]:
    """Those of a statement stand in the row of its last operation."""
    names, derived = words(program), derivation(program)
    return {
        row: [
            formula
            for binding in reversed(row.bindings)
            if names.statement_of(binding) == binding.id
            for formula in derived.adjoints(binding)
        ]
        for row in outline(program).rows
    }


def _text(formula: Formula) -> str:
    """The short form leaves out `keepdims`, without which the line would mean something else."""
    return without_np(formula.python) if "keepdims" in formula.python else formula.text


def _targets(formula: Formula) -> list[str]:
    return list(map(formula.names, formula.targets))


def _is_backward(formula: Formula) -> bool:
    return "_adjoint" in formula.python or "_backward(" in formula.python


def _of_run(row: Row, whole: dict[Row, list[Formula]]) -> str:
    """Like rows have like formulas, but add to the gradients of what they all read."""
    if not row.is_repetition:
        return "open it to see their formulas"
    signs = [(name, x.sign) for x in whole[row] if _is_backward(x) for name in _targets(x)]
    assigned = {name for name, sign in signs if sign == "="}
    shared = list(dict.fromkeys(name for name, _ in signs if name not in assigned))
    return "the same for each" + f", adding to {', '.join(few(shared, 7))}" * bool(shared)


def _ends(program: Program) -> list[Data]:
    """Above the ladder: where the forward sweep starts, and where the backward sweep ends."""
    interface, inputs, gradients = program.source.interface, [], []
    for name, type_ in zip(interface.names, interface.types):
        inputs += [f"{name}: {type_text(type_)}".replace(" ", "\u00a0")]
        is_active = name in program.wrt if program.wrt else is_differentiable(type_)
        gradients += [f"{name}_adjoint"] * is_active
    return [
        {"side": side, "lead": lead, "head": ", ".join(few(texts, MOST_INPUTS)), "looks": ["end"]}
        for side, lead, texts in (("forward", "takes", inputs), ("adjoint", "returns", gradients))
    ]
