"""The fast path into one build: generated code that unpacks the arguments and tests the guards.

The native entry checks the arrays itself. Whatever does not fit gives NotImplemented.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from compiler.errors import CompilerError
from compiler.ir.pytrees.unpacking import Name, Unpacker
from compiler.ir.types import Tensor, Type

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
    holds: Callable[[], bool],
    is_general: bool,
    no_axes: Collection[int],
) -> FastPath:
    """For calls with `count` positional arguments and these keywords.

    `no_axes` are the places among the leaves where the build has arrays of no axes.
    """
    code = Unpacker(attempt=native.attempt, holds=holds, CompilerError=CompilerError, Retry=Retry)
    constant, expect = code.constant, code.expect
    same_keywords = f"list(kwargs) == {constant(keywords)}" if keywords else "not kwargs"
    expect(f"len(args) == {count} and {same_keywords}")
    args = code.unpack(count, "args")
    kwargs = dict(zip(keywords, code.unpack(len(keywords), "kwargs.values()") if keywords else ()))
    parameters = signature.bind(args, kwargs)
    if any(not isinstance(parameter.value, Name) for parameter in parameters):
        expect(f"not {constant(signature.is_stale)}()")
    for parameter, type_ in zip(parameters, types):
        x, is_given = parameter.value, isinstance(parameter.value, Name)
        if is_given and parameter.annotation == Tensor((), np.float64):
            code.lines.append(f"if type({x}) is float: {x} = {constant(np.float64)}({x})")
        code.take_apart(x if is_given else constant(x), type_)
    for place, (x, type_) in enumerate(code.leaves):
        if isinstance(type_, Tensor) and not type_.shape and not type_.weak:
            expect(f"isinstance({x}, {constant(np.ndarray)}) is {place in no_axes}")
    expect("holds()")
    if not is_general:
        return code.function("return attempt({})")
    return code.function("try: return attempt({})", "except CompilerError as e: raise Retry(e)")
