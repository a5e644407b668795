"""One call of LAPACK for all that `np.linalg.lstsq` gives.

    x = lstsq(a, b);  s = svdvals(a)      →      x, s = external("lstsq_and_svdvals", a, b)

They are captured as two ops, since each has a derivative of its own, and one is often unused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...ir.module import Module
from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.rewriting import rewrite_bindings
from ...ir.value import Value
from ...ops.algorithms.decompositions import svdvals_op
from ...ops.algorithms.least_squares import lstsq_and_svdvals, lstsq_op


def keep_the_singular_values(*operands: Value) -> list[Value]:
    """lstsq(a, b), svdvals(a)   →   one call of the library's routine"""
    return lstsq_and_svdvals(*operands)


def share_singular_values(module: Module) -> Module:
    pairs: dict[Var, Var] = {}
    for function in module.functions.values():
        pairs |= _pairs_in(function.body)
    found: dict[Var, Value] = {}

    def visit(old: Binding) -> tuple[Callable[..., Any], Value] | None:
        if old.op is lstsq_op and old.result in pairs:
            x, found[pairs[old.result]] = keep_the_singular_values(*map(Value, old.operands))
            return keep_the_singular_values, x
        if old.op is svdvals_op and old.result in found:
            return keep_the_singular_values, found.pop(old.result)
        return None

    return rewrite_bindings(module, visit) if pairs else module


def _pairs_in(block: Block) -> dict[Var, Var]:
    """Each solution whose matrix has its singular values taken later in the block, and those."""
    pairs, solutions = dict[Var, Var](), dict[Atom, Var]()
    for each in block.bindings:
        if each.op is lstsq_op:
            solutions[each.operands[0]] = each.result
        elif each.op is svdvals_op and each.operands[0] in solutions:
            pairs[solutions[each.operands[0]]] = each.result
        for inner in each.blocks:
            pairs |= _pairs_in(inner)
    return pairs
