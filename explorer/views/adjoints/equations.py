"""The formulas on a row of the ladder: what its statements do to the derivatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from compiler import ops
from compiler.ir.nodes import Binding, Var
from compiler.text.expressions import Expr, leaf
from compiler.text.formulas import Formula

from .frames import Frame
from .ladder import Row
from .names import Names
from .rules import moving_operands, rule_of
from .sweep import Sweep

LONGEST_PART = 12  # operations of a temporary's tangent, for it to be written in its reader's place


def adjoints(sweep: Sweep, row: Row) -> Iterator[Formula]:
    """In the order of the backward sweep. A statement that a loop repeats is given once."""
    seen = set()
    for binding in _backwards(row.frame, row.bindings):
        place = row.kind == "loop" and binding.origin.stack
        if sweep.words.statement_of(binding) == binding.id and not (place and place in seen):
            seen.add(place)
            yield from sweep.derivation.adjoints(binding)


def _backwards(frame: Frame, bindings: Sequence[Binding]) -> Iterator[Binding]:
    """A loop stands for its first iteration, and a branch for the side that ran."""
    for binding in reversed(bindings):
        yield binding
        for inner in frame.inside(binding)[:1] if binding.blocks else ():
            yield from _backwards(inner, inner.block.bindings)


def tangents(sweep: Sweep, row: Row) -> Iterator[Formula]:
    """One equation for each named value: the rules of its operations, put into each other."""
    names, found = Names(sweep.words, sweep.noun, row.bindings), dict[Any, Expr]()
    inlined: set[Any] = set()

    def tangent_of(x: Any, type_: Any) -> Expr:
        if x in found and not _ends_statement(sweep, x) and found[x].size <= LONGEST_PART:
            inlined.add(x)
            return found[x]
        return leaf(Var(type_, names.derivative(x)))

    for move in row.moves:
        rule = rule_of(sweep, move) if move.kind == "rule" else None
        if rule and rule.expression:
            given = zip(rule.block.params, moving_operands(move))
            term = rule.expression.replaced({leaf(p): tangent_of(x, p.type) for p, x in given}.get)
            before = found.get(move.target)
            found[move.target] = _plus(before, term) if before else term
    for var, expression in found.items():
        if var not in inlined or any(var is slot.var for slot in row.slots):
            yield names.equation(names.derivative(var), expression)
    for inner in _only_rows(row):
        yield from tangents(sweep, inner)


def _plus(total: Expr, term: Expr) -> Expr:
    op, right = (ops.subtract, term.operands[0]) if term.op is ops.negative else (ops.add, term)
    return Expr(op, (total, right), {}, term.type)


def _ends_statement(sweep: Sweep, var: Var) -> bool:
    return sweep.words.statements[var].is_returned(var) or sweep.words.is_named(var)


def _only_rows(row: Row) -> list[Row]:
    """The rows of the first frame that it ran, which stands for the others."""
    pages = (page for page in row.pages if page.title and not page.left_out)
    return next((page.rows for page in pages), [])
