"""A line as formulas: `y = f(x)`, `y += x`, or `y[i] = v`."""

from __future__ import annotations

import dataclasses

from ..ir.nodes import Var
from ..text.expressions import Expr, variable_or_symbol
from ..text.formulas import SIGNS, Formula, written_part
from ..text.infix import Names
from .identities.products import factors, is_float, summed, terms, written
from .program import WRITES, Assign


def _written(line: Assign, names: Names) -> Formula:
    """`y[i] += -g` is `y[i] -= g`."""
    found = written_part(variable_or_symbol(line.targets[0]), line.value, names)
    e = found.expr
    is_product = line.is_backward and found.sign == "+=" and is_float(e) and len(terms(e)) == 1
    if is_product and factors(e).coefficient < 0:
        return dataclasses.replace(found, expr=written(factors(e).scaled(-1)), sign="-=")
    return found


def added_to(line: Assign) -> Var | None:
    """The variable that a sum starts from, however many terms follow."""
    e = line.value
    while e.op in SIGNS and e.operands[0].type == line.value.type:
        e = e.operands[0]
    return e.atom if e is not line.value and isinstance(e.atom, Var) else None


def accumulation(line: Assign, names: Names) -> Formula:
    """`y = y + a - b` as `y += a - b`."""
    e, left = line.value, (variable_or_symbol(line.targets[0]),)
    if e.operands[0].op is None:
        return Formula(e.operands[1], names, left, SIGNS[e.op])
    return Formula(summed(terms(e)[1:]), names, left, "+=")


def formulas_of(line: Assign, names: Names) -> list[Formula]:
    """Those of a line that assigns. A variable is not assigned to itself."""
    left, e = tuple(map(variable_or_symbol, line.targets)), line.value
    if e.op in WRITES:
        start = Formula(e.operands[0], names, left)
        return [start] * _is_needed(start) + [_written(line, names)]
    if line.in_place and names(added_to(line)) == names(line.targets[0]):
        return [accumulation(line, names)]
    if len(line.values) > 1:
        e = Expr(",", line.values, {}, None)
    formula = Formula(e, names, left)
    return [formula] * _is_needed(formula)


def _is_needed(formula: Formula) -> bool:
    e, names = formula.expr, formula.names
    is_move = len(formula.left) == 1 and isinstance(e.atom, Var)
    return not is_move or names(e.atom) != names(formula.left[0].atom)
