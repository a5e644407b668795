"""Legalize: from NumPy's many operations to the few that the back end takes.

    y = np.tanh(x @ w)

    t = compute((n, m), lambda i, j: sum(p, lambda k: x[i, k] * w[k, j]))
    y = compute((n, m), lambda i, j: np.tanh(t[i, j]))

What is left is kernels, scalar arithmetic, branches, loops, tapes, checks, and calls: of
functions that recurse, and of long lowerings that one line needs again. Each op says how it is
lowered; this pass only asks it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from compiler.ir.rewriting import rewrite_bindings

from ... import ops
from ...ir.effects import effects_as_results
from ...ir.module import Module
from ...ir.nodes import Binding
from ...ir.op import Op
from ...ir.value import Value
from ...rewrite.inline import inline
from .bounds import drop_proven_checks
from .counts import narrow_counts
from .flatten import flatten
from .forwarding import forward_writes
from .masks import check_counts
from .paging import page_writes
from .singular_values import share_singular_values
from .subnormals import flush_vanishing_adjoints

__all__ = ["legalize"]


def legalize(module: Module) -> Module:
    paged = page_writes(inline(module, everything=True))
    flat = flush_vanishing_adjoints(flatten(effects_as_results(paged)))
    flat = check_counts(share_singular_values(forward_writes(flat)))
    flat = drop_proven_checks(narrow_counts(flat))
    return rewrite_bindings(flat, _lower).replace(level="kernels")


def drop_stop_gradient(x: Value) -> Value:
    """stop_gradient(x)   →   x, now that all derivatives are taken"""
    return x


def _lower(binding: Binding) -> tuple[Callable[..., Any], Any] | None:
    op = binding.op
    if op is ops.stop_gradient:
        rule: Callable[..., Any] = drop_stop_gradient
    elif op.expand:
        rule = _rule_of(op)
    elif op.lower is None or (op.kind == "elementwise" and not binding.result.type.shape):
        return None
    else:
        rule = _rule_of(op)
    return rule, rule(*map(Value, binding.operands), **binding.attrs)


@functools.cache
def _rule_of(op: Op) -> Callable[..., Any]:
    """How the op is lowered, under a name of its own: several ops may share one function."""
    lower = op.expand or op.lower
    assert lower is not None
    rule: Any = functools.update_wrapper(functools.partial(lower), lower)
    rule.__name__ = f"lower_{op.name}"
    rule.__doc__ = lower.__doc__ or f"{op.name} of arrays   →   a formula for each element"
    return rule
