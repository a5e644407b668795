"""A number that is Python's own on some paths and NumPy's on others, so its operators differ.

    total = 0.0
    for v in x[x > 0]: total += v          a NumPy scalar, unless the loop did not run,
    total / count                          and then this is a ZeroDivisionError, not a NaN

Such a scalar has NumPy's type in the IR, and carries a flag that is set where it is Python's.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from compiler import ops
from compiler.ir.op import value
from compiler.ops.elementwise import SYMBOLS
from compiler.ops.operators import COMPARISONS, OPERATORS
from compiler.ops.python_checks import COMPLEX

from ..state import traps
from ..state.state import capture_state
from . import arrays

NEVER: Any = object()  # it is NumPy's on every path
UNKNOWN: Any = object()  # where it is Python's, its value depends on data
EITHER: Any = object()  # the same, and where the flag is set it may still be NumPy's
BOOLS_DIFFER = (
    "this is Python's own bool on this path and NumPy's on another, and `{}` treats them "
    "differently\nConvert it with `int(...)`, or use `not`, `and` and `or`."
)


class WeakPath(NamedTuple):
    flag: Any  # a staged bool, or a plain one
    number: Any  # what it is on those paths: a constant, UNKNOWN, EITHER or NEVER


def weak_path(x: Any) -> WeakPath:
    if type(x) in (bool, int, float):
        return WeakPath(True, x)
    if not isinstance(x, arrays.Scalar):
        return WeakPath(False, NEVER)
    return WeakPath(True, UNKNOWN) if x.value.type.weak else x.weak_path or WeakPath(False, NEVER)


def join_numbers(a: Any, b: Any) -> Any:
    if a is NEVER or b is NEVER:
        return b if a is NEVER else a
    return a if repr(a) == repr(b) else EITHER if EITHER in (a, b) else UNKNOWN


def follow(operation: Any, args: Sequence[Any], made: Any) -> None:
    """Raises what Python would on the paths where all the operands are its own."""
    if operation not in OPERATORS or not isinstance(made, arrays.Scalar) or made.value.type.weak:
        return
    flags, numbers = zip(*map(weak_path, args))
    if any(number is NEVER for number in numbers) or all(flag is True for flag in flags):
        return
    with capture_state().scaffold():
        flag = functools.reduce(operator.and_, (value(f) for f in flags if f is not True))
        symbol = SYMBOLS.get(OPERATORS[operation], "abs")
        if made.dtype == bool and symbol not in (*COMPARISONS, "&", "|", "^"):
            ops.require(np.logical_not(flag), BOOLS_DIFFER.format(symbol), error="value")
        elif EITHER in numbers or UNKNOWN in numbers:
            traps.guard(operation, args, when=flag, is_sure=EITHER not in numbers)
            made.weak_path = WeakPath(arrays.Scalar(flag), EITHER if EITHER in numbers else UNKNOWN)
        else:
            try:
                if isinstance(number := operation(*numbers), complex):
                    raise ValueError(COMPLEX)
                made.weak_path = WeakPath(arrays.Scalar(flag), number)
            except (ArithmeticError, ValueError) as error:
                traps.trap(np.logical_not(flag), error.with_traceback(None))
