"""The quick way into one build: generated code that takes the arguments apart and checks them.

    step({"w": w, "b": b}, x, "mean")        v0, v1, v2 = args
                                             if type(v0) is not dict or list(v0) != ["w", "b"]: ...
                                             v3, v4 = v0.values()
                                             if v2 != "mean": ...
                                             return attempt(v3, v4, v1)

The native entry checks the arrays itself. Whatever does not fit gives NotImplemented.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ..errors import CompilerError
from ..ir.tables import Table
from ..ir.trees import split
from ..ir.types import StaticType, Tensor, TupleType, Type
from .parameters import Signature

Shortcut = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def is_value(x: Any) -> bool:
    """Whether a static argument may be replaced by an equal one."""
    return isinstance(x, (int, str, bytes, range, slice, frozenset, np.dtype, MethodType))


class _Name(str):
    """The variable that holds an argument."""


def shortcut(
    signature: Signature,
    count: int,
    keywords: list[str],
    types: Sequence[Type],
    native: Any,
    holds: Callable[[], bool],
    is_general: bool,
    no_axes: Collection[int],
) -> Shortcut:
    """For calls with `count` positional arguments and these keywords.

    `no_axes` are the places among the leaves where the build has arrays of no axes.
    """
    namespace = {"attempt": native.attempt, "holds": holds, "CompilerError": CompilerError}
    names = (_Name(f"v{k}") for k in itertools.count())
    places = itertools.count()
    lines: list[str] = []
    leaves: list[str] = []

    def constant(thing: Any) -> str:
        namespace[name := f"k{len(namespace)}"] = thing
        return name

    def expect(condition: str) -> None:
        lines.append(f"if not ({condition}): return NotImplemented")

    def unpack(count: int, source: str) -> list[_Name]:
        items = list(itertools.islice(names, count))
        lines.append(f"[{', '.join(items)}] = {source}")
        return items

    def take_apart(x: str, type_: Type) -> None:
        is_array = not isinstance(type_, TupleType) and next(places) in no_axes
        if isinstance(type_, Tensor) and not type_.shape and not type_.weak:
            expect(f"isinstance({x}, {constant(np.ndarray)}) is {is_array}")
        if isinstance(type_, StaticType):
            k = constant(type_.value)
            equal = f" or (type({x}) is type({k}) and {x} == {k})" if is_value(type_.value) else ""
            return expect(f"{x} is {k}{equal}")
        if not isinstance(type_, TupleType):
            return leaves.append(x)
        kind, keys, fields = type_.container.kind, type_.container.keys, type_.fields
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
        for item, field in zip(unpack(len(fields), x), fields):
            take_apart(item, field)

    same_keywords = f"list(kwargs) == {constant(keywords)}" if keywords else "not kwargs"
    expect(f"len(args) == {count} and {same_keywords}")
    args = unpack(count, "args")
    kwargs = dict(zip(keywords, unpack(len(keywords), "kwargs.values()") if keywords else ()))
    parameters = signature.bind(args, kwargs)
    if any(not isinstance(parameter.value, _Name) for parameter in parameters):
        expect(f"not {constant(signature.is_stale)}()")
    for parameter, type_ in zip(parameters, types):
        is_given = isinstance(parameter.value, _Name)
        if is_given and parameter.annotation == Tensor((), np.float64):
            x = parameter.value
            lines.append(f"if type({x}) is float: {x} = {constant(np.float64)}({x})")
        take_apart(parameter.value if is_given else constant(parameter.value), type_)
    expect("holds()")
    run = f"return attempt({', '.join(leaves)})"
    # A general build leaves its errors to the long way, which tries again with constants.
    lines += [f"try: {run}", "except CompilerError: return NotImplemented"] if is_general else [run]
    exec("def shortcut(args, kwargs):\n" + "".join(f"    {line}\n" for line in lines), namespace)
    return namespace["shortcut"]
