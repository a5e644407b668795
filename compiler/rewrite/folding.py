"""Doing now what needs no input: constants, arithmetic on sizes, and tests that are decided."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ops
from ..errors import CompilerError
from ..ir.builder import current, not_staging
from ..ir.interpreter import evaluate_binding
from ..ir.nodes import Binding, Const, size_of_atom
from ..ir.op import value
from ..ir.sizes import at_most
from ..ir.types import INT, Tensor
from ..ir.value import Value
from ..ops.elementwise import SYMBOLS
from ..ops.operators import fold_sizes
from .engine import rule, rule_where

MAX_FOLDED = 4096  # elements. A larger array is cheaper to compute than to keep in the module.

# Fills and ranges take no memory as they are, and a gradient must still find its stop.
_KEPT = (ops.constant, ops.broadcast_to, ops.iota, ops.stop_gradient)


def _is_small(type_: Any) -> bool:
    sizes = type_.shape if isinstance(type_, Tensor) else [None]
    return all(isinstance(n, int) for n in sizes) and type_.size <= MAX_FOLDED


@rule_where(lambda op: bool(op.lower and op.evaluate) and op not in _KEPT)
def fold_constants(*operands: Value, binding: Binding) -> Any:
    """2.0 * 3.0  →  6.0"""
    env = {}
    for x in operands:
        if not isinstance(x.atom, Const):
            data = x.attrs.get("data")
            if data is None or data.external or data.array.size > MAX_FOLDED:
                return None
            env[x.atom] = data.array
    if len(binding.reads) > len(env) or not all(_is_small(z.type) for z in binding.results):
        return None
    try:
        with not_staging(), np.errstate(all="ignore"):
            return list(map(value, evaluate_binding(binding, env)))
    except (CompilerError, ValueError):
        return None  # it fails when it runs, if it ever does


@rule(*SYMBOLS)
def fold_size_arithmetic(*operands: Value, binding: Binding) -> Any:
    """n + 1 > 0  →  True"""
    if all(x.type == INT for x in operands):
        found = fold_sizes(binding.op, *[size_of_atom(x.atom) for x in operands])
        return None if isinstance(found, int) and abs(found) >= 2**63 else found


@rule(ops.check)
def drop_passed_check(ok: Value, *numbers: Value) -> Any:
    """check(True)  →  nothing"""
    return [] if ok.constant else None


@rule(ops.if_)
def take_decided_branch(test: Value, binding: Binding) -> Any:
    """a if True else b  →  a"""
    if test.constant is not None:
        taken = binding.blocks[0 if test.constant else 1]
        for inner in taken.bindings:
            current().append(inner)
        return taken.results


@rule(ops.for_loop, ops.while_loop)
def skip_empty_loop(first: Value, *start: Value, binding: Binding) -> Any:
    """A loop of no iterations  →  its starting values"""
    if binding.op is ops.for_loop:
        return start if at_most(size_of_atom(first.atom), 0) else None
    return start if first.constant is not None and not first.constant else None


RULES = [
    fold_constants,
    fold_size_arithmetic,
    drop_passed_check,
    take_decided_branch,
    skip_empty_loop,
]
