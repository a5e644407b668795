"""A gradient by forward mode, so that its cost can be set beside reverse mode's.

reverse    one sweep from the result gives every entry of the gradient
forward    one sweep from each entry of the inputs gives that entry
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.autodiff.replaying import run_once
from compiler.autodiff.staged import floats_of, trace_call
from compiler.batching.jacobians import jacobian_of
from compiler.ir.builder import Builder
from compiler.ir.module import Module, interface_of
from compiler.ir.names import settle_names
from compiler.ir.nodes import Block, Function, static
from compiler.ir.pytrees.trees import split
from compiler.ir.structured import call_function, from_tree, make_tuple, reachable, to_tree, trace
from compiler.ir.substitute import splice
from compiler.ir.types import StaticType
from compiler.ir.value import Value
from compiler.passes import Pass


class ForwardMode(Pass):
    """Makes an entry that takes and gives what `adjoint`'s does, by forward sweeps alone."""

    def __init__(self, adjoint: Module, wrt: tuple[str, ...]) -> None:
        self.adjoint, self.wrt = adjoint, wrt

    def run(self, module: Module) -> Module:
        names = module.interface.names

        def gradients(call: Block, args: dict[str, Value], weights: list[Value]) -> Any:
            def weighted(moved: list[Any]) -> Any:
                now = args | {x: _packed(tree, args[x].type) for x, tree in zip(self.wrt, moved)}
                result = to_tree(splice(call, now.values())[0])
                terms = [np.sum(w * y) for w, y in zip(weights, floats_of(result))]
                return sum(terms[1:], terms[0]) if terms else result

            inputs = [to_tree(args[name], name) for name in self.wrt]
            return tuple(jacobian_of("forward", trace_call(weighted, inputs)))

        def body(*params: Value) -> list[Value]:
            args, cotangent = dict(zip(names, params)), map(to_tree, params[len(names) :])
            first = trace(module.main.params, lambda *xs: call_function(module.entry, xs))
            with run_once(first, args.values()) as call:  # The value and the sweeps share draws.
                result = to_tree(splice(call, args.values())[0])
                found = gradients(call, args, floats_of(list(cotangent)))
            return [from_tree((result, found))]

        with Builder(module.functions) as builder:
            name = builder.function_name(f"{module.entry}_forward")
            entry = settle_names(Function(name, trace(self.adjoint.main.params, body)))
        interface = interface_of(entry, self.adjoint.interface.names, module.interface.defaults)
        functions = builder.functions | {name: entry}
        used = reachable(functions, [name, module.entry])  # A batched copy replaces its original.
        functions = {key: function for key, function in functions.items() if key in used}
        return module.replace(functions=functions, entry=name, interface=interface)


def _packed(tree: Any, type_: Any) -> Value:
    """As `from_tree`, but a number that is static in the type stays static."""
    if isinstance(type_, StaticType):
        return Value(static(type_.value))
    if (parts := split(tree)) is None:
        return tree
    return make_tuple(*map(_packed, parts[1], type_.fields), container=type_.container)
