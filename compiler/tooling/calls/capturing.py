"""Capturing a call as `grad` would, but keeping what there is if the capture fails."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from compiler import capture
from compiler.autodiff.parts import choose_parts, require_untied
from compiler.autodiff.registry import Rules, registered
from compiler.autodiff.wrt import call_with_floats, ints_as_floats
from compiler.errors import ArgumentError, CompilerError
from compiler.frontend.entry.capture import capture_with, check_call, picked_from, variables_in
from compiler.ir.module import Module, interface_of
from compiler.ir.nodes import Block, Function
from compiler.ir.pytrees.records import as_tree_like
from compiler.ir.types import is_differentiable

from .freezing import frozen


class Call(NamedTuple):
    module: Module  # after a failure, what came before it
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    variables: Mapping[str, Any]  # what `wrt` names outside. They are the last parameters.
    failure: CompilerError | None = None

    @property
    def values(self) -> tuple[Any, ...]:
        """In the order of the parameters. Objects become records."""
        face, named = self.module.interface, {**self.kwargs, **self.variables}
        rest = face.names[len(self.args) :] if named else ()
        for name in named.keys() - set(rest):
            problem = f"`{self.module.entry}` has no parameter `{name}` left to give"
            raise ArgumentError(problem, f"It takes ({', '.join(face.names)}).")
        values = (*self.args, *(named.get(name, face.defaults.get(name)) for name in rest))
        return tuple(map(as_tree_like, values, face.types, face.names))

    def parts(self, wrt: Any, untied: bool) -> Any:
        """`wrt` as texts, such as `p["w"]`. With `untied`, no two of them may be one array."""
        face = self.module.interface
        if wrt not in (None, ()):
            wrt = tuple(dict.fromkeys(part.text for part in choose_parts(wrt, face)))
        if wrt != () and untied and not self.failure and any(map(is_differentiable, face.types)):
            require_untied(wrt, self.module, self.values)
        return wrt


def capture_call(
    fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], wrt: Any, variables: Any = None
) -> Call:
    """Each differentiated Python int becomes a float. With a `wrt` of (), nothing is."""
    check_call(fn, args, kwargs)
    try:
        if variables is None:
            variables = variables_in(None if wrt == () else wrt, fn, args, kwargs)
        floats = (args, kwargs) if wrt in (None, ()) else call_with_floats(fn, args, kwargs, wrt)
        module = capture_with(fn, *floats, variables, by_item=picked_from(wrt, fn, args, kwargs))
    except CompilerError as error:
        if error.captured is None or not error.stack:
            raise
        return Call(error.captured, args, kwargs, variables or {}, error.with_traceback(None))
    if wrt is None and not any(map(is_differentiable, module.interface.types)):
        args, kwargs = ints_as_floats(floats)
        with contextlib.suppress(CompilerError):  # They are counts, then, or indices.
            return Call(capture(fn, *args, **kwargs), args, kwargs, variables)
    return Call(module, *floats, variables)


def rules_of(module: Module) -> Rules:
    """The gradients that are registered now. Those that the module names are frozen."""
    bodies = (function.body for function in module.functions.values())
    named = {binding.attrs.get("rule") for body in bodies for binding in body.walk()}
    return {name: frozen(rule) if name in named else rule for name, rule in registered().items()}


def first_of_two(module: Module) -> Module:
    """For an entry that returns `(loss, extras)`: one that returns the loss."""
    body, old = module.main.body, module.interface
    (pair,) = (binding for binding in body.bindings if binding.results == body.results)
    bindings = tuple(binding for binding in body.bindings if binding is not pair)
    main = Function(module.entry, Block(body.params, bindings, pair.operands[:1]))
    interface = interface_of(main, old.names, old.defaults)
    return module.replace(functions={**module.functions, main.name: main}, interface=interface)
