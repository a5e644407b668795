"""The fast path into one build: generated code that unpacks the arguments and tests the guards.

The native entry checks the arrays itself. Whatever does not fit gives NotImplemented.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from compiler.errors import CompilerError
from compiler.ir.pytrees.unpacking import Name, Unpacker
from compiler.ir.types import StaticType, Tensor, TupleType, Type

from ..arrays.inputs import is_unordered
from ..effects.arguments import Passed
from .parameters import Signature

FastPath = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class Retry(Exception):
    """A general build has failed, with that error. One with constants may not."""


def fast_path(
    signature: Signature,
    count: int,
    keywords: list[str],
    types: Sequence[Type],
    native: Any,
    holds: Callable[..., Any],
    finish: Callable[..., Any] | None,
    is_general: bool,
    no_axes: Collection[int],
    takes_any_order: bool,
) -> FastPath:
    """For calls with `count` positional arguments and these keywords.

    `finish` applies the effects. `no_axes` are the places among the leaves where the build has
    arrays of no axes.
    """
    attempt = native.attempt_paired if finish else native.attempt
    code = Unpacker(
        attempt=attempt, holds=holds, finish=finish, CompilerError=CompilerError, Retry=Retry
    )
    constant, expect = code.constant, code.expect
    same_keywords = f"list(kwargs) == {constant(keywords)}" if keywords else "not kwargs"
    expect(f"len(args) == {count} and {same_keywords}")
    args = code.unpack(count, "args")
    kwargs = dict(zip(keywords, code.unpack(len(keywords), "kwargs.values()") if keywords else ()))
    parameters = signature.bind(args, kwargs)
    if any(not isinstance(parameter.value, Name) for parameter in parameters):
        expect(f"not {constant(signature.is_stale)}()")
    given = [p.value if isinstance(p.value, Name) else constant(p.value) for p in parameters]
    for x, parameter, type_ in zip(given, parameters, types):
        if isinstance(x, Name) and parameter.annotation == Tensor((), np.float64):
            code.lines.append(f"if type({x}) is float: {x} = {constant(np.float64)}({x})")
        if type_ == StaticType(Passed.BY_REFERENCE):
            code.leaves.append((x, type_))
        else:
            _take_apart(code, x, type_)
    for place, (x, type_) in enumerate(code.leaves):
        if isinstance(type_, Tensor) and not type_.shape and not type_.weak:
            expect(f"isinstance({x}, {constant(np.ndarray)}) is {place in no_axes}")
        elif isinstance(type_, Tensor) and type_.ndim > 1 and not takes_any_order:
            expect(f"not {constant(is_unordered)}({x})")
    expect(f"found := holds([{', '.join(given)}])")
    lines = ["try: result = attempt({})", "except CompilerError as e: raise Retry(e)"]
    lines = lines if is_general else ["result = attempt({})"]
    lines += ["if result is not NotImplemented: return finish(found, *result)"] * bool(finish)
    return code.function(*lines, "return result")


def _take_apart(code: Unpacker, x: str, type_: Type) -> None:
    """A dataclass that holds one array twice is a model, and needs another build."""
    first = len(code.leaves)
    code.take_apart(x, type_)
    arrays = [leaf for leaf, t in code.leaves[first:] if isinstance(t, Tensor) and t.shape]
    if len(arrays) > 1 and _has_dataclass(type_):
        code.expect(f"len({{{', '.join(f'id({leaf})' for leaf in arrays)}}}) == {len(arrays)}")


def _has_dataclass(type_: Type) -> bool:
    if not isinstance(type_, TupleType):
        return False
    return dataclasses.is_dataclass(type_.container.kind) or any(map(_has_dataclass, type_.fields))
