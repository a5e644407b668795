"""Linking: a finished module becomes a part of the one that is being built.

Its functions come along under names that are free there, and its entry is inlined.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .. import ops
from ..ir.builder import current
from ..ir.module import Module
from ..ir.nodes import Binding, Block, Function, static
from ..ir.op import value
from ..ir.structured import call, put_together, to_tree
from ..ir.substitute import splice
from ..ir.types import StaticType, leaf_types
from ..ir.value import Value


def emit_module(module: Module, tensors: Iterable[Any]) -> Any:
    """Emits a module with no symbolic sizes, on the tensors of its arguments. Gives its result."""
    builder, names = current(), {}
    callees = [f for f in module.functions.values() if f is not module.main]
    for f in callees:
        names[f.name] = builder.function_name(f.name)
        builder.functions[names[f.name]] = f  # which keeps the name, until all of them are known
    for f in callees:
        name = names[f.name]
        builder.functions[name] = Function(name, _calling(names, f.body), f.is_kernel)
    remaining = iter(tensors)
    leaves = (_leaf(t, remaining) for x in module.main.params for t in leaf_types(x.type))
    args = [put_together(param.type, leaves) for param in module.main.params]
    (result,) = splice(_calling(names, module.main.body), args)
    return to_tree(result)


def _calling(names: Mapping[str, str], block: Block) -> Block:
    def renamed(old: Binding) -> Binding:
        callee = {"callee": names[old.attrs["callee"]]} if old.op is call else {}
        blocks = tuple(_calling(names, inner) for inner in old.blocks)
        return replace(old, attrs={**old.attrs, **callee}, blocks=blocks)

    return Block(block.params, tuple(map(renamed, block.bindings)), block.results)


def _leaf(type_: Any, tensors: Iterator[Any]) -> Value:
    if isinstance(type_, StaticType):
        return Value(static(type_.value))
    x = value(next(tensors))
    return ops.weaken(x, type_) if type_.weak else x
