"""A derivation as typeset equations: LaTeX, and HTML with MathML in it, which needs no script."""

from __future__ import annotations

import html
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import ops
from ..ir.structured import field, make_tuple
from ..text.expressions import Expr, apply, number, variable_or_symbol
from ..text.formulas import Formula
from ..text.infix import Names
from ..text.notations import LaTeX, MathML, Unicode
from .formulas import formulas_of
from .program import ASSERT, EMPTY, NEW_TAPE, POP, PUSH, RETURN, Line, Nest, Routine


class Row(NamedTuple):
    """An equation has a left side and a sign. Any other row has only `right`."""

    depth: int
    left: str
    sign: str
    right: str


class Section(NamedTuple):
    title: str
    rows: list[Row]


class _Writer:
    def __init__(self, names: Names, notation: Unicode) -> None:
        self.names, self.n = names, notation

    def math(self, *items: Expr) -> str:
        e = items[0] if len(items) == 1 else Expr(",", items, {}, None)
        return Formula(e, self.names).sides(self.n)[2]

    def words(self, depth: int, text: str, *pieces: str) -> Row:
        return Row(depth, "", "", self.n.row(self.n.code(text), *pieces))

    def rows(self, body: Sequence[Line], depth: int) -> Iterator[Row]:
        """Several variables that start at 0 share a row."""
        start = self.n.sign("="), self.math(number(0))
        for is_start, run in itertools.groupby(
            self._rows(body, depth), lambda x: x[2:] == start and x.depth == depth
        ):
            rows = list(run)
            if is_start:
                left = [piece for row in rows for piece in (self.n.sign(","), row.left)][1:]
                rows = [Row(depth, self.n.row(*left), *start)]
            yield from rows

    def _goes_without_saying(self, line: Line) -> bool:
        """As `w = params['w']` does."""
        e = line.value
        if e.op is not field:
            return e.op in (RETURN, ASSERT, NEW_TAPE, EMPTY)
        keys = e.operands[0].type.container.keys
        return bool(keys) and keys[e.attrs["position"]] == self.names(line.targets[0])

    def _rows(self, body: Sequence[Line], depth: int) -> Iterator[Row]:
        for line in body:
            e, targets = line.value, list(map(variable_or_symbol, line.targets))
            if isinstance(line, Nest):
                yield from self.nest(line, depth)
            elif e.op == PUSH:
                saved = e.operands[1]
                items = saved.operands if saved.op is make_tuple else [saved]
                yield self.words(depth, "save ", self.math(*items))
            elif e.op == POP:
                yield self.words(depth, "restore ", self.math(*targets))
            elif not self._goes_without_saying(line):
                for formula in formulas_of(line, self.names):
                    left, sign, right = formula.sides(self.n)
                    if left != right or formula.sign != "=":
                        yield Row(depth, left, sign, right)

    def nest(self, nest: Nest, depth: int) -> Iterator[Row]:
        n, e = self.n, nest.value
        first, *others = (list(self.rows(body, depth + 1)) for body in nest.bodies)
        targets = list(map(variable_or_symbol, nest.targets))
        if nest.kind == "for":
            last = (
                apply(ops.subtract, e, number(1)) if e.constant is None else number(e.constant - 1)
            )
            ends = [self.math(x) for x in (number(0), last)][:: -1 if nest.reverse else 1]
            span = n.row(ends[0], n.sign(","), n.sign("…", False), n.sign(","), ends[1])
            yield self.words(depth, "for ", self.math(*targets), n.sign("="), span)
        elif nest.kind == "each":
            yield self.words(depth, "for each saved ", self.math(*targets), n.code(", last first"))
        elif first or nest.kind == "while":
            yield self.words(depth, f"{nest.kind} ", self.math(e))
        yield from first
        for second in filter(None, others):
            yield self.words(depth, "else") if first else self.words(depth, "unless ", self.math(e))
            yield from second


def sections(routines: Sequence[tuple[Routine, Names]], notation: Unicode) -> list[Section]:
    """The last routine's two passes, and then the functions that it calls."""
    *others, (entry, names) = routines
    found = []
    for title, is_backward in (("Forward", False), ("Backward", True)):
        lines = [line for line in entry.body if line.is_backward == is_backward]
        found.append(Section(title, list(_Writer(names, notation).rows(lines, 0))))
    for routine, own in others:
        writer = _Writer(own, notation)
        result = writer.words(0, "return ", writer.math(routine.body[-1].value.operands[0]))
        title = f"{routine.name}({', '.join(map(own, routine.params))})"
        found.append(Section(title, [*writer.rows(routine.body, 0), result]))
    return [section for section in found if section.rows]


def latex_of(routines: Sequence[tuple[Routine, Names]]) -> str:
    n, blocks = LaTeX(), []
    for title, rows in sections(routines, n):
        is_flat = all(row.left and not row.depth for row in rows)
        lines = [
            f"{x.left} &{x.sign}{x.right}"
            if is_flat
            else "& " + r"\quad " * x.depth + "".join(x[1:])
            for x in rows
        ]
        heading = [] if title in ("Forward", "Backward") else [f"& {n.code(title + ':')}"]
        blocks.append(" \\\\\n".join([*heading, *lines]))
    return "\\begin{aligned}\n" + " \\\\[1ex]\n".join(blocks) + "\n\\end{aligned}"


_MATH = '<math displaystyle="true" style="font-size:1.15em">{}</math>'


def html_of(routines: Sequence[tuple[Routine, Names]]) -> str:
    """The sections stand side by side, where there is room."""
    found = []
    for title, rows in sections(routines, MathML()):
        is_flat = all(row.left and not row.depth for row in rows)
        cells = [
            f'<div style="text-align:right">{_MATH.format(x.left)}</div>'
            f"<div>{_MATH.format('<mrow></mrow>' + x.sign + x.right)}</div>"
            if is_flat
            else f'<div style="padding-left:{1.5 * x.depth}em">{_MATH.format("".join(x[1:]))}</div>'
            for x in rows
        ]
        columns = "auto 1fr" if is_flat else "1fr"
        grid = f"display:grid;grid-template-columns:{columns};gap:.55em 0;align-items:baseline"
        note = ": a bar marks the gradient with respect to that value" * (title == "Backward")
        heading = f'<div style="opacity:.7;margin-bottom:.6em">{html.escape(title)}{note}</div>'
        found.append(f'<div>{heading}<div style="{grid}">{"".join(cells)}</div></div>')
    around = "display:flex;flex-wrap:wrap;gap:1.2em 4em;padding:.4em 0;white-space:nowrap"
    return f'<div style="{around}">{"".join(found)}</div>'
