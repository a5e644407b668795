"""The tangent of one binding, from the op's reverse rule and its kind."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Binding, type_of
from ...ir.op import value
from ...ir.structured import field, pack, unpack
from ...ir.types import derivative_types, is_differentiable
from ...ir.value import Value
from ...kernels.ops import LOAD
from ...ops.shapes import expand
from ..activity import rule_for
from ..leaves import Derivatives, Masked, by_value, field_range, no_derivative, zero
from ..masks import ALL, Mask
from ..masks.places import loaded
from ..passing import packed, unpacked
from ..steps import watch

if TYPE_CHECKING:
    from .sweep import Forward


def by_kind(sweep: Forward, binding: Binding) -> None:
    op, attrs = binding.op, binding.attrs
    operands = list(map(Value, binding.operands))
    tangents = [next(iter(sweep.of(x)), None) for x in binding.operands]
    varied = {k: t for k, t in enumerate(tangents) if t is not None and rule_for(binding, k)}

    def follow(rule: Any, emit: Callable[[], Sequence[Value]]) -> None:
        def with_masks() -> Derivatives:
            masks = {k: t.mask for k, t in varied.items()}
            floats = (k for k, var in enumerate(binding.results) if is_differentiable(var.type))
            return [
                Masked(x, sweep.masking.onward(binding, masks, k)) for k, x in zip(floats, emit())
            ]

        sweep.follow(binding, rule, with_masks, op.name)

    def product_rule() -> list[Value]:
        """Each factor in turn gives way to its tangent, and the products are added."""
        terms = []
        for k, t in varied.items():
            term = op(*operands[:k], t.value, *operands[k + 1 :], **attrs)
            terms.append(sweep.masking.pass_on_product(binding, k, t.value, term))
        return [functools.reduce(operator.add, terms)]

    def contributions(g: list[Value]) -> list[list[Value | None]]:
        results: Any = list(map(Value, binding.results))
        given = [next(iter(x), None) for x in by_value(g, [z.type for z in results])]
        both = (given, results) if op.has_many_results else (given[0], results[0])
        rules = [rule_for(binding, k) if k in varied else None for k in range(len(operands))]
        found = [rule and rule(*both, *operands, **attrs) for rule in rules]
        return [no_derivative(x.type) if s is None else [value(s)] for s, x in zip(found, operands)]

    if not varied:
        current().append(binding)
    elif op.kind == "elementwise":
        _sum_of_contributions(sweep, binding, varied)
    elif op.kind == "linear":
        values = [None if t is None else t.value for t in tangents]
        follow(its_own_derivative, lambda: its_own_derivative(binding, values))
    elif op.kind == "multilinear":
        follow(product_rule, product_rule)
    else:
        follow(transposed, lambda: transposed(sweep, binding, contributions))


def add_the_shares(a: Value, b: Value) -> Value:
    """A result's tangent is the sum of a contribution from each operand."""
    return a + b


def _sum_of_contributions(sweep: Forward, binding: Binding, varied: dict[int, Masked]) -> None:
    current().append(binding)
    masking, var, total = sweep.masking, binding.result, None
    z, operands = Value(var), list(map(Value, binding.operands))

    def apply_rule(rule: Any, t: Value) -> Value | None:
        x = rule(ops.cast(t, z.dtype), z, *operands, **binding.attrs)
        return None if x is None else expand(ops.cast(x, z.dtype), z.shape)

    for k, t in varied.items():
        rule: Any = masking.rule_for(binding, k)
        x, made = watch(functools.partial(apply_rule, rule, t.value))
        sweep.journal.note("rule", rule, binding, var, [t], x, made, name=binding.op.name)
        if x is None:
            continue
        x = masking.pass_on(binding, k, t.value, t.mask, x)
        if total is not None:
            inputs = total, x
            x, made = watch(functools.partial(add_the_shares, *inputs))
            sweep.journal.note("accumulate", add_the_shares, binding, var, inputs, x, made)
        total = x
    masks = {k: t.mask for k, t in varied.items()}
    sweep.set(var, [None if total is None else Masked(total, masking.onward(binding, masks))])


def its_own_derivative(binding: Binding, tangents: Sequence[Value | None]) -> list[Value]:
    """A linear op does to tangents what it does to values."""
    args = [
        (zero(type_of(x)) if t is None else t) if is_differentiable(type_of(x)) else x
        for x, t in zip(binding.operands, tangents)
    ]
    results = binding.op(*args, **binding.attrs)
    return results if binding.op.has_many_results else [results]


def transposed(sweep: Forward, binding: Binding, contributions: Callable[..., Any]) -> list[Value]:
    """The reverse rule, turned round: it is linear in the gradient, so its adjoint goes forward."""
    from ..reverse.pullback import pull_back_at_zero  # which uses forward mode, inside kernels

    pairs: list[tuple[Value, Masked]] = []

    def linear(*g: Value) -> list[Value]:
        for operand, own in zip(binding.operands, contributions(list(g))):
            both = zip(own, sweep.of(operand))
            pairs.extend((x, t) for x, t in both if x is not None and t is not None)
        return [x for x, _ in pairs]

    def seed(x: Value, t: Masked) -> Derivatives:
        chosen = sweep.masking.only_chosen(binding, t.value)
        mask: Mask = t.mask.as_strict() if "rule" in binding.attrs else ALL
        return [Masked(expand(ops.cast(chosen, x.dtype), x.shape), mask)]

    name = binding.attrs.get("rule")
    types = [t for var in binding.results for t in derivative_types(var.type)]
    rules = sweep.masking.rules
    return pull_back_at_zero(name, types, linear, lambda: [seed(*pair) for pair in pairs], rules)


def side_by_side(sweep: Forward, binding: Binding) -> None:
    """Tangents are packed, unpacked and handed on just as their values are."""

    def emit() -> Derivatives:
        if binding.op is field:
            return sweep.of(binding.operands[0])[field_range(binding)]
        tangents = [t for x in binding.operands for t in sweep.of(x)]
        if binding.op is pack:
            types = [t for x in binding.operands for t in derivative_types(type_of(x))]
            return [Masked(packed(tangents, types, sweep.masking.tapes_onward))]
        if binding.op not in (unpack, LOAD):
            return tangents
        assert tangents[0] is not None
        t, indices = tangents[0], binding.operands[1:]
        if binding.op is LOAD:
            wanted = sweep.masking.wants_onward(binding.result)
            mask = loaded(t.mask, list(map(Value, indices))) if wanted else ALL
            return [Masked(LOAD(t.value, *indices, **binding.attrs), mask)]
        types = [t for var in binding.results for t in derivative_types(var.type)]
        return unpacked(t.value, types, sweep.masking.tapes_onward)

    sweep.follow(binding, side_by_side, emit)
