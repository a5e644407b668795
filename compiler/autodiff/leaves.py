"""A derivative as a list, with one entry for each float tensor or tape inside the value.

    value: (f32[3], i64[3], {"b": float})       derivative: [Masked(Value of f32[3], mask), None]

None is a symbolic zero: one that nobody has had to write down yet.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ops
from ..errors import GradientError
from ..ir.nodes import Atom, Binding, type_of
from ..ir.pytrees.trees import TUPLE, Leaf, split_derivative, tree_map
from ..ir.structured import pack
from ..ir.types import (
    TAPE,
    Tensor,
    TupleType,
    Type,
    derivative_types,
    is_differentiable,
    tree_of_type,
)
from ..ir.value import Value
from .masks.formulas import ALL, NONE, Mask


@dataclass(frozen=True, eq=False)
class Masked(Leaf):
    """A derivative, which is exactly zero outside its mask because nothing has come there."""

    value: Value
    mask: Mask = ALL

    @property
    def atom(self) -> Atom:
        return self.value.atom


Derivatives = list[Masked | None]


def mask_of(leaf: Masked | None) -> Mask:
    return NONE if leaf is None else leaf.mask


def mask_at_exit(leaf: Masked | None) -> Mask:
    """At either end of a loop or a function, where a value that nothing reads was left out."""
    return NONE.as_strict() if leaf is None else leaf.mask


def unmasked(values: Iterable[Value | None]) -> Derivatives:
    return [None if x is None else Masked(x) for x in values]


def no_derivative(type_: Type) -> list[Any]:
    return [None] * len(derivative_types(type_))


def zero(type_: Any) -> Value:
    return pack() if type_ == TAPE else ops.zeros_like(type_)


def instantiate_zeros(leaves: Derivatives, type_: Type) -> list[Value]:
    pairs = zip(leaves, derivative_types(type_), strict=True)
    return [zero(leaf_type) if leaf is None else leaf.value for leaf, leaf_type in pairs]


def is_zero(leaves: Iterable[Masked | None]) -> bool:
    return all(leaf is None for leaf in leaves)


def by_value(leaves: Iterable[Any], types: Iterable[Type]) -> list[list[Any]]:
    """One run of entries for each of several values."""
    remaining = iter(leaves)
    return [[next(remaining) for _ in derivative_types(type_)] for type_ in types]


def field_range(binding: Binding) -> slice:
    """The entries of a tuple that belong to the field which this binding reads."""
    before, position = type_of(binding.operands[0]).derivatives_before, binding.attrs["position"]
    return slice(before[position], before[position + 1])


def as_tree(leaves: Sequence[Any], type_: Type) -> Any:
    """A Python tree like the value, with None wherever it is not a float."""
    remaining = iter(leaves)
    return tree_map(
        lambda t: next(remaining) if is_differentiable(t) else None, tree_of_type(type_)
    )


def from_like(tree: Any, type_: Type, path: str = "") -> list[Any]:
    """The entries of a Python tree that is like the value. Keys may be in any order, and None
    stands for all that is beneath it."""
    if tree is None or not is_differentiable(type_):
        return no_derivative(type_)
    if not isinstance(type_, TupleType):
        return [tree]
    container, items = split_derivative(tree, type_.container) or (TUPLE, None)
    keys = type_.container.keys or range(len(type_.fields))
    given = dict(zip(container.keys or range(len(items or ())), items or ()))
    if items is None or given.keys() != set(keys):
        raise GradientError(f"{path} does not have the structure of its value, {type_}")
    fields = zip(keys, type_.fields)
    return [leaf for key, field in fields for leaf in from_like(given[key], field, path)]


def sum_back(contribution: Value, type_: Tensor) -> Value:
    """What was broadcast to many places gets the sum of their gradients."""
    extra = contribution.ndim - type_.ndim
    if extra > 0:
        contribution = ops.sum(contribution, axis=tuple(range(extra)), keepdims=False)
    stretched = tuple(k for k, n in enumerate(type_.shape) if n == 1 and contribution.shape[k] != 1)
    return ops.sum(contribution, axis=stretched, keepdims=True) if stretched else contribution
