"""`true_positions(mask, size)` writes with no check, and an edited module may give it any size.

So a size that is not plainly the mask's own count is compared with that first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...ir.module import Module
from ...ir.nodes import Atom, Binding
from ...ir.op import value
from ...ir.polynomials import Size, leaves_of, size_of
from ...ir.rewriting import rewrite_bindings
from ...ir.sizes import maximum
from ...ir.value import Value
from ...ops.algorithms.searching import true_positions


def check_the_count(mask: Value, size: Size) -> Value:
    """true_positions(mask, size)   →   the same, after a check of size == sum(mask)"""
    count = ops.cast(mask, bool).sum()
    ops.require(count == value(size), "the mask has {} true items, not {}", count, size)
    return true_positions(mask, size=size)


def check_counts(module: Module) -> Module:
    bindings = (each for f in module.functions.values() for each in f.body.walk())
    if not any(each.op is true_positions for each in bindings):
        return module
    checked: set[Atom] = set()

    def visit(old: Binding) -> tuple[Callable[..., Any], Value] | None:
        if old.op is not true_positions or old.result in checked:
            return None
        checked.add(old.result)
        mask, size = Value(old.operands[0]), old.attrs["size"]
        return None if _counts(size, mask) else (check_the_count, check_the_count(mask, size))

    return rewrite_bindings(module, visit)


def _counts(size: Size, mask: Value) -> bool:
    """Whether it is `max(int(sum(int64(mask))), 0)`."""
    leaves: Any = leaves_of(size)
    if len(leaves) != 1 or size != maximum(size_of(leaves[0]), 0) or mask.dtype != bool:
        return False
    x = value(size_of(leaves[0]))
    for op in (ops.astype, ops.sum, ops.astype):
        made_by, *operands = _unshaped(x).definition or (None,)
        if made_by is not op or x.dtype != np.int64:
            return False
        x = operands[0]
    return _unshaped(x).atom is _unshaped(mask).atom


def _unshaped(x: Value) -> Value:
    made_by, *operands = x.definition or (None,)
    return _unshaped(operands[0]) if made_by is ops.reshape else x
