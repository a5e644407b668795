"""An adjoint that vanishes in a loop becomes 0 when it falls below the smallest normal number.

    for t in reversed(range(n)):        for t in reversed(range(n)):
        g = w @ (g * d[t])                  g = w @ (g * d[t])
                                            g = np.where(np.abs(g) < tiny, 0, g)

Rounding would otherwise keep it among the subnormal numbers for every iteration that is left, and
on those some processors multiply a hundred times more slowly. The processor's own flush-to-zero
mode is no help: it would also change the forward values that a backward kernel computes again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import ops
from ...ir.module import Module
from ...ir.nodes import Binding, Var
from ...ir.op import emit
from ...ir.rewriting import rewrite_bindings
from ...ir.structured import carried_through, for_loop, while_loop
from ...ir.types import Tensor
from ...ir.value import Value

# These write every element anyway. After a write to one element, a flush would cost the most.
ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.matmul, ops.where, ops.sum)


def flush_to_zero(adjoint: Value) -> Value:
    """an adjoint that a loop carries   →   0, where it is below the smallest normal number"""
    return np.where(np.abs(adjoint) < np.finfo(adjoint.dtype).tiny, 0, adjoint)


def flush_vanishing_adjoints(module: Module) -> Module:
    loops = (b for f in module.functions.values() for b in f.body.walk() if _is_backward_loop(b))
    waiting = {binding.id for loop in loops for binding in _may_vanish(loop)}

    def visit(old: Binding) -> tuple[Callable[..., Any], Value] | None:
        if old.id not in waiting:
            return None
        (adjoint,) = emit(old.op, [old.result.type], old.operands, **old.attrs)
        return flush_to_zero, flush_to_zero(adjoint)

    return rewrite_bindings(module, visit) if waiting else module


def _is_backward_loop(binding: Binding) -> bool:
    """Such a loop carries only adjoints. That of forward mode goes the same way as its source."""
    forward = binding.origin.adjoint_of
    if binding.op is not for_loop or not forward or forward.op not in (for_loop, while_loop):
        return False
    return binding.attrs.get("reverse", False) != forward.attrs.get("reverse", False)


def _may_vanish(loop: Binding) -> Iterator[Binding]:
    """The bindings that give the next iteration an array, unless it is a running total."""
    bindings = loop.blocks[0].bindings
    made = {var: binding for binding in bindings for var in binding.results}
    readers = Counter(var for binding in bindings for var in binding.uses)
    sums = {var: b.result for b in bindings if b.op is ops.add for var in b.uses}

    def ends_in(var: Var) -> Var:
        while var in sums and readers[var] == 1:
            var = sums[var]
        return var

    for start, end in zip(*carried_through(loop)):
        is_array = isinstance(start.type, Tensor) and start.type.shape
        if is_array and start.type.dtype.kind == "f" and ends_in(start) is not end:
            binding = made.get(end) if isinstance(end, Var) else None
            if binding and binding.op in ARITHMETIC:
                yield binding
