"""Structural equality: two pieces of IR are equal if they differ only in their local variables.

Each variable that a piece defines is replaced by its position, and what is left is hashable.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from .nodes import Binding, Block, Const, Data, Function, Var
from .polynomials import Opaque, Poly
from .types import Tensor, TupleType

# Whether a read is checked or has been proven in range, and what a loop is called, mean nothing.
_NOTES = ("checked", "index_names", "flat_name")


def function_key(function: Function) -> Hashable:
    return (function.is_kernel, _block(function.body, {}))


def binding_key(binding: Binding) -> Hashable:
    """Equal for two bindings that compute the same from the same outer variables."""
    return _binding(binding, {})


def _block(block: Block, local: dict[Var, int]) -> Hashable:
    params = _define(block.params, local)
    bindings = tuple([_binding(binding, local) for binding in block.bindings])
    return (params, bindings, _key(block.results, local))


def _binding(binding: Binding, local: dict[Var, int]) -> Hashable:
    attrs = frozenset([(k, _key(x, local)) for k, x in binding.attrs.items() if k not in _NOTES])
    blocks = tuple([_block(block, local) for block in binding.blocks])
    operands = _key(binding.operands, local)
    return (binding.op, operands, attrs, blocks, _define(binding.results, local))


def _define(variables: tuple[Var, ...], local: dict[Var, int]) -> Hashable:
    for var in variables:
        local[var] = len(local)
    return tuple([_key(var.type, local) if var.size_leaves else var.type for var in variables])


def _key(thing: Any, local: dict[Var, int]) -> Hashable:
    if isinstance(thing, (tuple, list)):
        return tuple([x if type(x) is int else _key(x, local) for x in thing])
    if isinstance(thing, Var):
        return ("local", local[thing]) if thing in local else thing
    if thing is None or isinstance(thing, (int, str, Const)):
        return thing
    if isinstance(thing, Poly):
        # Terms are sorted by when their variables were made, which equal programs need not share.
        return frozenset(
            (frozenset(Counter(_key(factor, local) for factor in monomial).items()), c)
            for monomial, c in thing.terms
        )
    if isinstance(thing, Opaque):
        args = [_key(arg, local) for arg in thing.args]
        return (thing.kind, frozenset(args) if thing.kind in ("min", "max") else tuple(args))
    if isinstance(thing, Tensor):
        return (_key(thing.shape, local), thing.dtype, thing.weak)
    if isinstance(thing, TupleType):
        return (thing.container, _key(thing.fields, local))
    if isinstance(thing, dict):  # this and what follows: the keywords of a registered rule
        return _key(tuple(thing.items()), local)
    if isinstance(thing, np.ndarray):
        return Data(thing)
    if isinstance(thing, float):
        return repr(thing)
    return thing if isinstance(thing, Hashable) else id(thing)
