"""Inlining: a call gives way to a copy of its callee's body, with the caller's sizes in it.

Recursive functions stay. So does a call with a registered gradient or a checkpoint, which
`Gradient` may still need to see; `Legalize` inlines those too.
"""

from __future__ import annotations

from typing import Any

from ..ir.builder import current
from ..ir.module import Module
from ..ir.nodes import Binding, Origin
from ..ir.record import refuse
from ..ir.rewriting import rewrite_bindings
from ..ir.structured import bind_call, call, callees, reachable
from ..ir.substitute import Substitution
from .dead_code import drop_unreachable

MAX_BINDINGS = 200_000  # calls that double at each level would otherwise never finish


def inline_call() -> None:
    """f(a)  →  the body of f, with a for its parameter"""


class _AtCall(Substitution):
    """Copies a body, and puts the call's place in front of each binding's own."""

    def __init__(self, site: Binding, mapping: dict) -> None:
        super().__init__(mapping, fresh=True)
        self.site = site.origin

    def origin(self, origin: Origin) -> Origin:
        outer = self.site.stack
        # A callee's stacks start with those of its first call, which this one replaces.
        known = next((k for k, at in enumerate(origin.stack) if not outer or at not in outer), 0)
        stack = outer + origin.stack[known:]
        return Origin(stack, origin.composite, origin.adjoint_of or self.site.adjoint_of)


def inline(module: Module, everything: bool = False) -> Module:
    module = drop_unreachable(module)
    functions = module.functions
    calls = {name: callees(function) for name, function in functions.items()}
    if not any(calls.values()):
        return module
    recursive = {name for name in functions if name in reachable(functions, calls[name])}
    copied = 0

    def visit(binding: Binding) -> Any:
        nonlocal copied
        if binding.op is not call:
            return None
        builder, callee = current(), functions[binding.attrs["callee"]]
        marked = binding.attrs.get("rule") is not None or binding.attrs.get("checkpoint")
        if callee.name in recursive:
            reason = f"`{callee.name}` is recursive"
        elif marked and not everything:
            reason = "its registered gradient or its checkpoint must stay for `Gradient`"
        elif copied > MAX_BINDINGS:
            reason = "the program has grown too large"
        else:
            copy = _AtCall(binding, bind_call(callee, binding.operands).mapping)
            for inner in callee.body.bindings:
                builder.append(copy.binding(inner))
            copied += len(callee.body.bindings)
            return inline_call, copy.atoms(callee.body.results)
        refuse(inline_call, builder.function, reason, binding)
        return None

    return drop_unreachable(rewrite_bindings(module, visit))
