"""A value of the IR may be a tuple, some of whose leaves are batched and some not."""

from __future__ import annotations

from collections.abc import Iterable

from ..ir.nodes import static
from ..ir.polynomials import Size
from ..ir.structured import field
from ..ir.types import StaticType, Tensor, TupleType, Type, leaf_types
from ..ir.value import Value

Flags = tuple[bool, ...]  # for each leaf of a value: whether it differs between the examples


def width(type_: Type) -> int:
    return sum(1 for _ in leaf_types(type_))


def batched_type(type_: Type, flags: Iterable[bool], size: Size) -> Type:
    remaining = iter(flags)

    def batched(type_: Type) -> Type:
        if isinstance(type_, TupleType):
            return TupleType(type_.container, tuple(map(batched, type_.fields)))
        if next(remaining) and isinstance(type_, Tensor):
            return Tensor((size, *type_.shape), type_.dtype)
        return type_

    return batched(type_)


def take_apart(x: Value) -> list[Value]:
    """Emits what reads each leaf."""
    if not isinstance(x.type, TupleType):
        return [x]
    fields = (
        Value(static(type_.value)) if isinstance(type_, StaticType) else field(x, position=k)
        for k, type_ in enumerate(x.type.fields)
    )
    return [leaf for item in fields for leaf in take_apart(item)]
