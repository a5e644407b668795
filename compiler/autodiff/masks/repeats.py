"""An `abs` that is written twice, as one.

    abs(z) + np.log1p(np.exp(-2 * abs(z)))        is smooth: it is log(2 * cosh(z))

Its derivative is `sign(z)` times the sum of both adjoints. That sum is 0 at the kink, which is how
the next order knows to give the sign a side. Neither adjoint is 0 alone.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from ... import ops
from ...ir.equality import binding_key
from ...ir.nodes import Binding, Block, Var


def repeated_kinks(block: Block, may_go: Callable[[Var], bool]) -> dict[Binding, Var]:
    """Each `abs` that repeats an earlier one, in variables that all `may_go`, with that result."""
    if sum(binding.op is ops.absolute for binding in block.walk()) < 2:
        return {}
    found: dict[Binding, Var] = {}
    firsts: dict[Any, Var] = {}  # for each variable, the first that is computed in the same way

    def visit(inner: Block) -> None:
        seen: dict[Hashable, Var] = {}
        for b in inner.bindings:
            for nested in b.blocks:
                visit(nested)
            if b.op.evaluate is None or len(b.results) != 1 or not may_go(b.result):
                continue
            operands = tuple(firsts.get(x, x) for x in b.operands)
            alike = Binding(b.results, b.op, operands, b.attrs, b.blocks, b.origin, b.id)
            firsts[b.result] = seen.setdefault(binding_key(alike), b.result)
            is_kink = b.op is ops.absolute and b.result.type.is_float
            if is_kink and firsts[b.result] is not b.result:
                found[b] = firsts[b.result]

    visit(block)
    return found
