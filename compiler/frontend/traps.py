"""Where Python's numbers raise an exception, and the machine's give NaN or infinity.

    try:                                 Compiled floats follow IEEE. But a program with a handler
        y = math.log(p) / q              counts on the exception, so there, and only there, each
    except ValueError: ...               such operation gets a check.

`exceptions` turns that check into a branch to the handler where it can.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import UnsupportedError
from ..ir.builder import current
from ..ir.op import value
from ..ir.types import FLOAT
from ..ir.value import Value
from .libraries import replaces
from .state import now

DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
POLES = (math.log, math.log2, math.log10, math.log1p, math.atanh)  # infinite with no overflow


def before(operation: Any, args: Sequence[Any]) -> None:
    if now().handlers and operation in (*DIVISIONS, operator.pow) and _are_pythons(args):
        a, b = map(value, args)
        fails = (a == 0) & (b < 0) if operation is operator.pow else b == 0
        _trap(fails, ZeroDivisionError("division by zero"))


def after(operation: Any, args: Sequence[Any], result: Any) -> None:
    if now().handlers and isinstance(result, Value) and result.type == FLOAT:
        with now().scaffold():
            for fails, error in _failures(operation, args, result):
                _trap(fails, error)


def _failures(operation: Any, args: Sequence[Any], z: Value) -> Iterator[tuple[Value, Exception]]:
    is_math = getattr(operation, "__module__", "") == "math" and operation is not math.prod
    if not (is_math or operation is operator.pow) or any(value(x).shape for x in args):
        return
    operands = [value(x) for x in args]
    is_new_nan = functools.reduce(operator.and_, (x == x for x in operands), z != z)
    is_new_inf = functools.reduce(operator.and_, map(np.isfinite, operands), np.isinf(z))
    if is_math:
        fails = is_new_nan | is_new_inf if operation in POLES else is_new_nan
        yield fails, ValueError("math domain error")
    if operation not in POLES:
        yield is_new_inf, OverflowError("math range error")


def _are_pythons(args: Sequence[Any]) -> bool:
    numbers = all(isinstance(x, (int, float)) or hasattr(type(x), "__staged__") for x in args)
    return numbers and all(value(x).type.weak for x in args)


def _trap(fails: Value, error: Exception) -> None:
    state = now()
    if fails.constant is None and any(isinstance(error, kinds) for kinds in state.handlers):
        problem = f"Python raises a {type(error).__name__} here, and `except` cannot catch it"
        advice = "Put the `try` around this one statement, or test with `if`."
        ops.require(np.logical_not(fails), f"{problem}\n{advice}", error="value")
        state.traps[current().bindings[-1].id] = error


@replaces(np.errstate)
def _errstate(**modes: Any) -> Any:
    if not {"raise", "call"}.isdisjoint(modes.values()):
        raise UnsupportedError(
            "compiled arithmetic never raises a FloatingPointError",
            "Test the result with `np.isfinite(...).all()`.",
        )
    return now().register(np.errstate(**modes))
