"""How an op hands its work to a routine of NumPy's or SciPy's, which are tuned as ours are not.

    w, v = np.linalg.eigh(a)      is lowered to      w, v = external("eigh", ..., a, UPLO="L")

A call takes as long as some thousands of multiplications, so an op that has loops of its own keeps
them for small operands.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.errors import LinAlgError
from compiler.ir.op import Op, value
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.sizes import at_most
from compiler.ir.structured import branch
from compiler.ir.types import BOOL
from compiler.ir.value import Value

from ..checks import require
from ..externals import call_external, named


def failing_with(message: str, routine: Callable[..., Any]) -> Callable[..., Any]:
    """`routine`, whose own `LinAlgError` becomes one that can quote the user's line."""

    @functools.wraps(routine)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return routine(*args, **options)
        except np.linalg.LinAlgError as error:
            if isinstance(error, LinAlgError):
                raise
            problem, _, advice = message.partition("\n")
            raise LinAlgError(problem, advice) from None

    return call


def calling(
    name: str, routine: Callable[..., Any], infer: Callable[..., Any], may_warn: bool = True
) -> Any:
    """A lowering that calls `routine` at run time. Compiled code gives no warnings, and to silence
    a routine that `may_warn` takes a microsecond."""
    callee = named(name)(np.errstate(all="ignore")(routine) if may_warn else routine)

    def lower(*operands: Value, **attrs: Any) -> Any:
        types = infer(*[x.type for x in operands], **attrs)
        if isinstance(types, list):
            return call_external(callee, types, *operands, **attrs)
        return call_external(callee, [types], *operands, **attrs)[0]

    lower.__doc__ = f"{name}   →   a call of the library's routine"
    return lower


def calling_checked(name: str, routine: Callable[..., Any], message: str) -> Any:
    """For a routine whose result is like its last operand. Its failure becomes a check, which
    stays even if nothing reads the result."""

    def attempt(*args: Any, **options: Any) -> list[Any]:
        try:
            return [routine(*args, **options), True]
        except np.linalg.LinAlgError:
            return [np.zeros_like(args[-1]), False]

    call = calling(name, attempt, lambda *types, **attrs: [types[-1], BOOL])

    def lower(*operands: Value, **attrs: Any) -> Value:
        result, has_worked = call(*operands, **attrs)
        require(has_worked, message, error="linalg")
        return result

    return lower


def by_size(measure: Callable[..., Any], loops: Callable[..., Any], call: Any) -> Any:
    """A choice of two lowerings. `measure` gives a size, and its limit for the loops."""

    def lower(*operands: Value, **attrs: Any) -> Any:
        """small   →   our own loops;   large   →   a call of the library's routine"""
        size, limit = measure(*operands, **attrs)
        if at_most(size, limit) or at_most(limit + 1, size):
            return (loops if at_most(size, limit) else call)(*operands, **attrs)
        results = branch(
            value(size) <= limit,
            lambda: tree_leaves(loops(*operands, **attrs)),
            lambda: tree_leaves(call(*operands, **attrs)),
        )
        return results if len(results) > 1 else results[0]

    return lower


def routine_op(
    name: str,
    routine: Callable[..., Any],
    infer: Callable[..., Any],
    may_warn: bool = True,
    **parts: Any,
) -> Op:
    return Op(name, infer, routine, lower=calling(name, routine, infer, may_warn), **parts)
