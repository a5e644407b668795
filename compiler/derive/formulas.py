"""A line as formulas: `y = f(x)`, `y += x`, or `y[i] = v`."""

from __future__ import annotations

import numpy as np

from .. import ops
from ..ir.nodes import Var
from ..text.expressions import Expr, apply, variable_or_symbol
from ..text.formulas import Formula
from ..text.infix import Names
from .products import factors, is_float, summed, terms, written
from .program import WRITES, Assign

_SIGNS = {ops.add: "+=", ops.subtract: "-="}


def has_distinct_places(write: Expr) -> bool:
    """Whether `y[key] += v` adds all of `v`. A place that is named twice gets only one."""
    arrays = [i for i in write.operands[2:] if i.ndim]
    is_counting = any(i.op is ops.iota for i in arrays)
    if len(arrays) == 1 and arrays[0].op is ops.constant:
        data = arrays[0].attrs["data"].array
        return data.min() >= 0 and len(np.unique(data)) == data.size
    return not arrays or (is_counting and len({i.shape for i in arrays}) == 1)


def _signed(e: Expr) -> tuple[str, Expr]:
    if is_float(e) and len(terms(e)) == 1 and factors(e).coefficient < 0:
        return "-=", written(factors(e).scaled(-1))
    return "+=", e


def written_part(line: Assign, names: Names) -> Formula:
    """Of a write, what it does once its target holds the array."""
    (base, items, *indices), e = line.value.operands, line.value
    left = apply(ops.index, variable_or_symbol(line.targets[0]), *indices, **e.attrs)
    old = apply(ops.index, base, *indices, **e.attrs)
    sign = "="
    if e.op is ops.add_at:
        sign, items = _signed(items) if line.is_backward else ("+=", items)
    elif items.op in _SIGNS and items.operands[0] == old and items.type == old.type:
        sign, items = _SIGNS[items.op], items.operands[1]
    return Formula(items, names, (left,), sign)


def added_to(line: Assign) -> Var | None:
    """The variable that a sum starts from, however many terms follow."""
    e = line.value
    while e.op in _SIGNS and e.operands[0].type == line.value.type:
        e = e.operands[0]
    return e.atom if e is not line.value and isinstance(e.atom, Var) else None


def accumulation(line: Assign, names: Names) -> Formula:
    """`y = y + a - b` as `y += a - b`."""
    e, left = line.value, (variable_or_symbol(line.targets[0]),)
    if e.operands[0].op is None:
        return Formula(e.operands[1], names, left, _SIGNS[e.op])  # type: ignore[index]
    return Formula(summed(terms(e)[1:]), names, left, "+=")


def formulas_of(line: Assign, names: Names) -> list[Formula]:
    """Those of a line that assigns. A variable is not assigned to itself."""
    left, e = tuple(map(variable_or_symbol, line.targets)), line.value
    if e.op in WRITES:
        start = Formula(e.operands[0], names, left)
        return [start] * _is_needed(start) + [written_part(line, names)]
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
