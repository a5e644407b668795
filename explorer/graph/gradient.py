"""The picture of `Gradient`: each statement, and level with it the formulas of its adjoint."""

from __future__ import annotations

from compiler.ir.structured import make_tuple, pack, unpack
from compiler.ir.trees import tree_paths
from compiler.ir.types import Tensor, is_differentiable, tree_of_type

from ..program import Program, memoized
from .changes import by_id
from .homes import Place, by_place, homes, outline, words
from .ladders import BAR, Data, gathered, heading, reads, source_picture, subjects
from .outline import CONTROL, Row
from .words import few

HEADS = {"loop": "the iterations in reverse", "branch": "the side that ran"}
MOST_INPUTS = 8


@memoized
def gradient_picture(program: Program) -> Data:
    rows, source = outline(program).rows, source_picture(program)
    wires = reads(program, 1, lambda place: place.row.index)
    own = _formulas(program)
    whole: dict[Row, list[Data]] = {}
    for row in reversed(rows):
        whole[row] = [x for child in reversed(row.children) for x in whole[child]] + own.get(
            row, []
        )

    def cell(row: Row, is_open: bool) -> Data | None:
        place = Place(row, True)
        if place not in subjects(program) and not whole[row]:
            return None
        head = HEADS.get(row.kind, "") if row.children else ""
        if row.kind == "call":
            head = f"the calls of {row.tag.removeprefix('def ')}, in reverse"
        if row.kind == "run":
            return {**heading(program, place), "lead": "the same for each of them", "head": ""}
        lines = own.get(row, []) if is_open or not row.children else whole[row]
        shown = gathered(lines) if row.children else {"lines": lines}
        return {**heading(program, place), "lead": head, "head": "", "tag": "", **shown}

    def rung(row: Row, old: Data) -> Data:
        (left,) = old["cells"]
        both = {"cells": [left, cell(row, False)]}
        if row.children:
            both["opened"] = [*old["opened"], cell(row, True)]
        return {**old, **both, "reads": [*old["reads"], wires.get(Place(row, True), [])]}

    return {
        "titles": [
            ("Forward", "your statements, top to bottom"),
            ("Backward", "their gradients, bottom to top"),
        ],
        "ends": _ends(program),
        "legend": [BAR],
        "rows": [rung(row, old) for row, old in zip(rows, source["rows"])],
        "upward": True,
    }


def _ends(program: Program) -> list[Data]:
    """Above the ladder: where the forward sweep starts, and where the backward sweep ends."""
    interface, inputs, gradients = program.source.interface, [], []
    for name, type_ in zip(interface.names, interface.types):
        leaves = [x for x in tree_paths(tree_of_type(type_), name) if isinstance(x[1], Tensor)]
        inputs += [
            f"{path}:\u00a0{leaf}".removesuffix("[()]").replace(" ", "\u00a0")
            for path, leaf in leaves
        ]
        is_active = name in program.wrt if program.wrt else is_differentiable(type_)
        gradients += [f"{name}_adjoint"] * is_active
    return [
        {"side": side, "lead": lead, "head": ", ".join(few(texts, MOST_INPUTS)), "looks": ["end"]}
        for side, lead, texts in (("forward", "takes", inputs), ("adjoint", "returns", gradients))
    ]


def _formulas(program: Program) -> dict[Row, list[Data]]:
    names, found = words(program), {}
    made = by_place(by_id(program.stage(1).after).values(), homes(program, 1))
    for place, bindings in made.items():
        if place.backward:
            hidden = (*CONTROL, make_tuple, pack, unpack)
            roots = [b for b in bindings if names.statement_of(b) == b.id and b.op not in hidden]
            found[place.row] = [{"text": names.statement(b)} for b in roots]
    return found
