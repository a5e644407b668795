"""Differentiation as a pass: a module in, and the same module with a new entry out."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import GradientError
from ..ir.builder import Builder
from ..ir.module import Module, interface_of
from ..ir.names import Namer, settle_names
from ..ir.nodes import Atom, Binding, Block, Function, Var, leaves_in, static, type_of
from ..ir.op import value
from ..ir.pytrees.records import Same
from ..ir.pytrees.trees import TUPLE, tree_leaves, tree_paths, tree_refill
from ..ir.structured import from_tree, make_tuple, to_tree
from ..ir.types import StaticType, Tensor, Type, derivative_types, leaf_types, type_of_tree
from ..ir.value import Value
from .forward.pushforward import push_forward
from .functions import declare
from .leaves import Derivatives, as_tree, by_value, from_like, unmasked
from .masks import Masks
from .parts import Part, choose_parts, taken_apart
from .reverse.pullback import pull_back, seed
from .steps import Journal, watch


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
    links = (t.value if isinstance(t, StaticType) else None for t in leaf_types(type_))
    pairs = zip(tree_leaves(tree), links)  # a second place of one array gets the same gradient
    return from_tree(
        tree_refill(tree, (value(static(y)) if type(y) is Same else x for x, y in pairs))
    )


def _label(part: Part, main: Function) -> str | None:
    return main.params[part.place[0]].name if part.is_whole else part.name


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


def with_result_like(module: Module, example: Any) -> Module:
    """A result whose size arises at run time gets the example's, so it can have a cotangent."""
    main = module.main
    (result,) = main.body.results
    if not any(isinstance(leaf, Var) for leaf in leaves_in(type_of(result))):
        return module
    with Builder(module.functions) as builder:
        tree = to_tree(Value(result))
        pairs = zip(tree_leaves(tree), tree_leaves(example))
        fixed = (ops.conform(x, np.shape(y)) if isinstance(x, Value) else x for x, y in pairs)
        end = from_tree(tree_refill(tree, fixed))
    body = Block(main.params, (*main.body.bindings, *builder.bindings), (end.atom,))
    functions = {**module.functions, main.name: settle_names(Function(main.name, body))}
    interface = dataclasses.replace(module.interface, result=end.type)
    return module.replace(functions=functions, interface=interface)


def adjoint_module(module: Module, wrt: Any, seeded: bool, rules: Masks = Masks.ALL) -> Module:
    main, parts = module.main, choose_parts(wrt, module.interface)
    (result,), journal = main.body.results, Journal(is_pass=True)
    extra = [_parameter_for(type_of(result), "cotangent")] if seeded else []
    if any(isinstance(x, Var) and x not in main.params for p in extra for x in p.size_leaves):
        problem = "the result's size is known only at run time, so no cotangent can be declared"
        raise GradientError(problem, "Reduce the result to a scalar, with `np.sum` for example.")

    def seeds() -> list[Derivatives]:
        return [_leaves_of(extra[0], type_of(result)) if seeded else unit_seed(type_of(result))]

    with Builder(module.functions) as builder:
        name = journal.function = _reserve(main, "adjoint")
        head, body, variables = taken_apart(main.body, parts)
        inputs = list(dict.fromkeys(x for own in variables for x in own))
        body, gradients = pull_back(body, inputs, seeds, journal, rules)
        found = dict(zip(inputs, gradients))

        def gradient(part: Part, own: list[Var]) -> Value:
            leaves, label = [g for x in own for g in found[x]], _label(part, main)
            return _as_value(leaves, part.type, label).named(f"{label}_adjoint")

        def all_gradients() -> Value:
            return make_tuple(*map(gradient, parts, variables), container=TUPLE)

        end, tail = _return(journal, body.results[0], all_gradients)
    body = Block((*main.params, *extra), (*head, *body.bindings, *tail), (end,))
    return _with_entry(module, builder, name, body, journal)


def tangent_module(module: Module, wrt: Any) -> Module:
    main, parts = module.main, choose_parts(wrt, module.interface)
    extra = [_parameter_for(part.type, f"{_label(part, main)}_tangent") for part in parts]
    journal = Journal(is_pass=True)
    with Builder(module.functions) as builder:
        name = journal.function = _reserve(main, "tangent")
        head, body, variables = taken_apart(main.body, parts)
        tangents = {}
        for part, own, param in zip(parts, variables, extra):
            given, made = watch(functools.partial(_leaves_of, param, part.type))
            for x, dx in zip(own, by_value(given, (x.type for x in own))):
                tangents[x] = dx
                journal.note("seed", seed, None, x, (), dx, made if x is own[0] else ())
        head += builder.bindings
        body, (leaves,) = push_forward(body, tangents, journal)
        (result,) = body.results
        end, tail = _return(journal, result, lambda: _as_value(leaves, type_of(result), None))
    body = Block((*main.params, *extra), (*head, *body.bindings, *tail), (end,))
    return _with_entry(module, builder, name, body, journal)
