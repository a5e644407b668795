"""Common subexpression elimination: a value that is already in scope is not computed again.

    a = np.exp(x); b = np.exp(x)   →   a = np.exp(x), and b's readers read a

Keys tell 0.0 from -0.0. A `barrier` is never merged, so what follows one is never equal to what
came before it, and a checkpoint keeps its recomputation. Nor are two draws, or two prints.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from .. import ops
from ..ir.builder import Builder
from ..ir.effects import effect
from ..ir.equality import binding_key
from ..ir.module import Module
from ..ir.nodes import Binding, Block
from ..ir.rewriting import Rewriter, rewrite_with
from ..ir.structured import barrier
from ..ir.types import TAPE, leaf_types
from ..ops.externals import is_ordered

COMMUTATIVE = (ops.add, ops.multiply)


def reuse_equal_value() -> None:
    """f(a), f(a)  →  f(a), once"""


def _is_unique(binding: Binding) -> bool:
    """Each tape is read once, by the backward pass that belongs to it."""
    types = (leaf for var in binding.results for leaf in leaf_types(var.type))
    return binding.op in (barrier, effect) or TAPE in types


class _Numbering(Rewriter):
    def __init__(self, builder: Builder) -> None:
        super().__init__(builder, self.look_up)
        self.scopes: list[dict[Hashable, Binding]] = []

    def block(self, block: Block, chain: int = 0) -> Block:
        self.scopes.append({})
        done = super().block(block, chain)
        self.scopes.pop()
        return done

    def look_up(self, binding: Binding) -> Any:
        if _is_unique(binding) or is_ordered(binding, self.builder.functions):
            return None
        if binding.op in COMMUTATIVE:
            key: Hashable = (binding.op, frozenset(binding.operands))
        elif not binding.attrs and binding.op.infer:
            key = (binding.op, binding.operands)
        else:
            key = binding_key(binding)
        for scope in self.scopes:
            if key in scope:
                return reuse_equal_value, scope[key].results
        self.scopes[-1][key] = binding
        return None


def eliminate_common_subexpressions(module: Module) -> Module:
    return rewrite_with(module, _Numbering)
