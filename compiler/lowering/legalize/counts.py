"""Counting true elements in narrower integers than NumPy's 64 bits, so that more fit in a vector.

    np.any(x)   is captured as   np.sum(x != 0) > 0

That question needs no count. A minimum of bytes answers it, and its loop stops at the first 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...ir.module import Module
from ...ir.nodes import Atom, Binding, Var, type_of
from ...ir.rewriting import rewrite_bindings
from ...ir.sizes import at_most, product
from ...ir.value import Value

FEW = 64  # elements, which are not worth a second look


def look_for_one(flags: Value, count: Binding, compare: Any) -> Value:
    """sum(flags) > 0   →   min(not flags) == 0"""
    axis, keepdims = count.attrs["axis"], count.attrs["keepdims"]
    none = ops.min(ops.cast(~flags, np.uint8), axis=axis, keepdims=keepdims, initial=True)
    return none == 0 if compare is ops.greater else none != 0


def count_in_32_bits(flags: Value, count: Binding) -> Value:
    """sum(int64(flags))   →   int64(sum(int32(flags))), if so many fit"""
    return ops.cast(ops.sum(ops.cast(flags, np.int32), **count.attrs), np.int64)


def narrow_counts(module: Module) -> Module:
    counts = _counts_in(module)

    def visit(old: Binding) -> tuple[Callable[..., Any], Value] | None:
        if old.op in (ops.greater, ops.equal) and old.operands[0] in counts:
            count, flags = counts[old.operands[0]]
            if Value(old.operands[1]).constant == 0 and not old.result.type.weak:
                return look_for_one, look_for_one(Value(flags), count, old.op)
        elif old.op is ops.sum and old.result in counts:
            count, flags = counts[old.result]
            if at_most(_terms(count), np.iinfo(np.int32).max):
                return count_in_32_bits, count_in_32_bits(Value(flags), count)
        return None

    return rewrite_bindings(module, visit) if counts else module


def _terms(count: Binding) -> Any:
    return product(type_of(count.operands[0]).shape[axis] for axis in count.attrs["axis"])


def _counts_in(module: Module) -> dict[Atom, tuple[Binding, Atom]]:
    """For each long sum of booleans: its binding, and the booleans."""
    widened: dict[Var, Atom] = {}
    counts: dict[Atom, tuple[Binding, Atom]] = {}
    for each in (each for f in module.functions.values() for each in f.body.walk()):
        if each.op is ops.astype and each.result.type.dtype == np.int64:
            if type_of(each.operands[0]).dtype == bool:
                widened[each.result] = each.operands[0]
        elif each.op is ops.sum and each.operands[0] in widened and not at_most(_terms(each), FEW):
            counts[each.result] = each, widened[each.operands[0]]  # type: ignore[index]
    return counts
