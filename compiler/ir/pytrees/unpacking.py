"""Generated code that takes a call's pytrees apart, in a tenth of the time of a loop over types.

    step({"w": w, "b": b}, x, "mean")        [v0, v1, v2] = args
                                             if not (tuple(v0) == ("w", "b")): return NotImplemented
                                             [v3, v4] = v0.values()

It accepts only what is exactly right. Users' names and keys never enter its text.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from ..types import StaticType, TupleType, Type
from .packing import Packed, packed
from .tables import Table
from .trees import split


def is_value(x: Any) -> bool:
    """Whether a static argument may be replaced by an equal one."""
    return isinstance(x, (int, str, bytes, range, slice, frozenset, np.dtype, MethodType))


class Name(str):
    """The variable that holds an argument."""


class Unpacker:
    def __init__(self, **namespace: Any) -> None:
        self.namespace, self.names = namespace, (Name(f"v{k}") for k in itertools.count())
        self.lines: list[str] = []
        self.leaves: list[tuple[str, Type]] = []  # the static ones too

    def constant(self, thing: Any) -> str:
        self.namespace[name := f"k{len(self.namespace)}"] = thing
        return name

    def expect(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return NotImplemented")

    def unpack(self, count: int, source: str) -> list[Name]:
        items = list(itertools.islice(self.names, count))
        self.lines.append(f"[{', '.join(items)}] = {source}")
        return items

    def take_apart(self, x: str, type_: Type) -> None:
        constant, expect = self.constant, self.expect
        if isinstance(type_, StaticType):
            k = constant(type_.value)
            equal = f" or (type({x}) is type({k}) and {x} == {k})" if is_value(type_.value) else ""
            expect(f"{x} is {k}{equal}")
        if not isinstance(type_, TupleType):
            return self.leaves.append((x, type_))
        kind, keys, fields = type_.container.kind, type_.container.keys, type_.fields
        if kind is Packed:  # the guards get the list itself
            x, given = next(self.names), x
            self.lines.append(f"{x} = {constant(packed)}({given})")
        if kind is not Table:
            expect(f"type({x}) is {constant(kind)}")
        if keys is None or issubclass(kind, tuple):
            expect(f"len({x}) == {len(fields)}")
        elif kind is dict:
            expect(f"tuple({x}) == {constant(keys)}")
            x = f"{x}.values()"
        else:  # it may have gained or lost an attribute
            expect(f"(parts := {constant(split)}({x})) and parts[0] == {constant(type_.container)}")
            x = "parts[1]"
        for item, field in zip(self.unpack(len(fields), x), fields):
            self.take_apart(item, field)

    def function(self, *last_lines: str) -> Callable[[tuple, dict[str, Any]], Any]:
        """A function of `args` and `kwargs`. In the last lines, `{}` stands for the tensors."""
        tensors = ", ".join(x for x, type_ in self.leaves if not isinstance(type_, StaticType))
        lines = [*self.lines, *(line.format(tensors) for line in last_lines)]
        exec("\n    ".join(["def unpacking(args, kwargs):", *lines]), self.namespace)
        return self.namespace.pop("unpacking")
