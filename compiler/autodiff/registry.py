"""Gradients that users register by name, and the checks on what such a rule returns.

    @register_gradient("scale_grad")
    def scale_grad(out_grad, a, k):
        return [out_grad * k]

A call carries only the rule's name and keywords. The rule is looked up when `Gradient` runs.
"""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from .. import ops
from ..errors import ArgumentError, GradientError
from ..ir.builder import Hooks
from ..ir.nodes import Binding, type_of
from ..ir.op import value
from ..ir.polynomials import Poly
from ..ir.pytrees.trees import tree_map
from ..ir.structured import to_tree
from ..ir.types import Tensor, Type, is_differentiable, leaf_types
from ..ir.value import Value
from ..ops.checks import plainly_differ
from .leaves import as_tree, from_like

F = TypeVar("F", bound=Callable[..., Any])
Rules = dict[str, Callable[..., Any]]
RULES: Rules = {}
_in_force: ContextVar[Rules | None] = ContextVar("rules", default=None)


def registered() -> Rules:
    found = _in_force.get()
    return RULES if found is None else found


@contextmanager
def using_rules(rules: Rules) -> Iterator[None]:
    """Inside, rules are looked up and registered in that table, such as an explorer's own."""
    token = _in_force.set(rules)
    try:
        yield
    finally:
        _in_force.reset(token)


def register_gradient(name: str) -> Callable[[F], F]:
    """Registers `rule(out_grad, *inputs, **keywords) -> [a gradient or None for each input]`.

    A keyword-only parameter `out` receives the output. Registering a name again replaces its rule.
    """
    if not isinstance(name, str):
        raise ArgumentError("a gradient needs a name", 'Write `@register_gradient("my_grad")`.')

    def register(rule: F) -> F:
        registered()[name] = rule
        return rule

    return register


def find_rule(name: str) -> Callable[..., Any]:
    Hooks.depend(rules := registered(), name)
    if name not in rules:
        near = difflib.get_close_matches(name, rules, 1)
        advice = f"Did you mean `{near[0]}`?" if near else f"Add `@register_gradient({name!r})`."
        raise GradientError(f"no gradient is registered as `{name}`", advice)
    return rules[name]


def apply_rule(binding: Binding, out_grad: Sequence[Value]) -> list[list[Value | None]]:
    """Each operand's contribution from a call's gradient, by the rule that the call names."""
    name = binding.attrs["rule"]
    rule, inputs = find_rule(name), [to_tree(Value(x)) for x in binding.operands]
    keywords = {
        key: tree_map(lambda x: value(x) if isinstance(x, Poly) else x, item)
        for key, item in binding.attrs.get("keywords", ())
    }
    signature = inspect.signature(rule)
    out = signature.parameters.get("out")
    if out is not None and out.kind is out.KEYWORD_ONLY and "out" not in keywords:
        keywords["out"] = to_tree(Value(binding.result))
    args = as_tree(out_grad, binding.result.type), *inputs
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        advice = (
            f"It is called with the output's gradient, {len(inputs)} input(s) and its keywords."
        )
        raise GradientError(f"the rule `{name}` cannot be called: {error}", advice) from None
    given = Hooks.invoke(rule, *args, **keywords)
    if not isinstance(given, (list, tuple)) or len(given) != len(inputs):
        count = len(given) if isinstance(given, (list, tuple)) else "no list of"
        problem = f"the rule `{name}` returned {count} gradients for {len(inputs)} input(s)"
        raise GradientError(problem, "Return a list with one gradient, or None, for each input.")
    types = map(type_of, binding.operands)
    return [
        _checked(name, k, gradient, type_) for k, (gradient, type_) in enumerate(zip(given, types))
    ]


def _checked(name: str, position: int, gradient: Any, type_: Type) -> list[Value | None]:
    def wrong(got: Any, expected: Any) -> GradientError:
        problem = f"the rule `{name}` gave {got} for input {position}, which is {expected}"
        return GradientError(problem, "A gradient has the shape and the dtype of its input.")

    leaves = from_like(gradient, type_, f"what the rule `{name}` gave for input {position}")
    found: list[Value | None] = []
    for leaf, want in zip(leaves, filter(is_differentiable, leaf_types(type_))):
        assert isinstance(want, Tensor)
        if leaf is None:
            found.append(None)
            continue
        x = value(leaf)
        fits = x.ndim == want.ndim and not any(map(plainly_differ, x.shape, want.shape))
        if not fits or not (x.dtype == want.dtype or x.type.weak or want.weak):
            raise wrong(x.type, want)
        found.append(ops.conform(ops.cast(x, want.dtype), want.shape))
    return found
