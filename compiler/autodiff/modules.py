"""Differentiation as a pass: a module in, and the same module with a new entry out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import ops
from ..errors import GradientError
from ..ir.builder import Builder
from ..ir.module import Module, interface_of
from ..ir.names import Namer, settle_names
from ..ir.nodes import Atom, Binding, Block, Function, Var, type_of
from ..ir.pytrees.trees import TUPLE, tree_paths
from ..ir.structured import from_tree, make_tuple, to_tree
from ..ir.types import StaticType, Tensor, Type, derivative_types, type_of_tree
from ..ir.value import Value
from .forward.pushforward import push_forward
from .functions import declare
from .leaves import Derivatives, as_tree, from_like, unmasked
from .masks import Masks
from .reverse.pullback import pull_back, seed
from .steps import Journal, watch
from .wrt import choose


def unit_seed(type_: Type) -> Derivatives:
    """The gradient of a scalar with respect to itself."""
    if isinstance(type_, StaticType) and isinstance(type_.value, int):
        return []
    if not isinstance(type_, Tensor) or type_.shape:
        advice = (
            "Reduce it with `np.sum` or `np.mean`, or use `vjp` or `jacobian`."
            if isinstance(type_, Tensor)
            else "Return one number, or `(number, extras)` with `has_aux=True`."
        )
        raise GradientError(
            f"a gradient needs a scalar result, but the function returns {type_}", advice
        )
    return unmasked([ops.cast(1, type_.dtype)]) if type_.is_float else []


def _parameter_for(type_: Type, name: str) -> Var:
    """A parameter that takes a derivative of a value of this type."""
    tree = as_tree(derivative_types(type_), type_)
    return Var(type_of_tree(tree, lambda leaf: StaticType(None) if leaf is None else leaf), name)


def _leaves_of(param: Var, like: Type) -> Derivatives:
    return unmasked(from_like(to_tree(Value(param), param.name), like))


def _as_value(leaves: Sequence[Atom], type_: Type, name: str | None) -> Value:
    tree = as_tree(list(map(Value, leaves)), type_)
    for path, leaf in tree_paths(tree, name or "out"):
        if leaf is not None and path != name:
            leaf.named(f"{path}_adjoint" if name else None)
    return from_tree(tree)


def _reserve(main: Function, suffix: str) -> str:
    """The new entry's name. If the old entry calls itself, its derivative will want that too."""
    return declare(f"{main.name}_{suffix}", main.params, type_of(main.body.results[0]), main)


def _with_entry(
    module: Module, builder: Builder, name: str, body: Block, journal: Journal
) -> Module:
    del builder.functions[name]  # so that the entry comes last
    builder.functions[name] = entry = settle_names(Function(name, body))
    journal.publish(builder.functions)
    old = module.interface
    namer = Namer(old.names)
    more = tuple(namer.fresh(param.name) for param in entry.params[len(old.names) :])
    interface = interface_of(entry, old.names + more, old.defaults)
    return module.replace(functions=builder.functions, entry=name, interface=interface)


def _return(journal: Journal, value: Atom, second: Any) -> tuple[Atom, list[Binding]]:
    result, made = watch(lambda: make_tuple(value, second(), container=TUPLE))
    journal.extend_last(made)
    return result.atom, made


def adjoint_module(module: Module, wrt: Any, seeded: bool, rules: Masks = Masks.ALL) -> Module:
    main, interface = module.main, module.interface
    inputs = [main.params[k] for k in choose(wrt, interface.names, interface.types)]
    (result,), journal = main.body.results, Journal(is_pass=True)
    extra = [_parameter_for(type_of(result), "cotangent")] if seeded else []
    if any(isinstance(x, Var) and x not in main.params for p in extra for x in p.size_leaves):
        problem = "the result's size is known only at run time, so no cotangent can be declared"
        raise GradientError(problem, "Reduce the result to a scalar, with `np.sum` for example.")

    def seeds() -> list[Derivatives]:
        return [_leaves_of(extra[0], type_of(result)) if seeded else unit_seed(type_of(result))]

    with Builder(module.functions) as builder:
        name = journal.function = _reserve(main, "adjoint")
        body, gradients = pull_back(main.body, inputs, seeds, journal, rules)

        def all_gradients() -> Value:
            trees = (
                _as_value(g, x.type, x.name).named(f"{x.name}_adjoint")
                for g, x in zip(gradients, inputs)
            )
            return make_tuple(*trees, container=TUPLE)

        end, tail = _return(journal, body.results[0], all_gradients)
    body = Block((*body.params, *extra), (*body.bindings, *tail), (end,))
    return _with_entry(module, builder, name, body, journal)


def tangent_module(module: Module, wrt: Any) -> Module:
    main, interface = module.main, module.interface
    inputs = [main.params[k] for k in choose(wrt, interface.names, interface.types)]
    extra = [_parameter_for(x.type, f"{x.name}_tangent") for x in inputs]
    journal = Journal(is_pass=True)
    with Builder(module.functions) as builder:
        name = journal.function = _reserve(main, "tangent")
        tangents = {}
        for x, param in zip(inputs, extra):
            tangents[x], made = watch(lambda x=x, param=param: _leaves_of(param, x.type))  # type: ignore[misc]
            journal.note("seed", seed, None, x, (), tangents[x], made)
        head = list(builder.bindings)
        body, (leaves,) = push_forward(main.body, tangents, journal)
        (result,) = body.results
        end, tail = _return(journal, result, lambda: _as_value(leaves, type_of(result), None))
    body = Block((*body.params, *extra), (*head, *body.bindings, *tail), (end,))
    return _with_entry(module, builder, name, body, journal)
