"""Python's arithmetic on its own numbers raises where Python's does.

    y = 1 / q        →        check_python('/', 1, q);  y = 1 / q

Under a `try` it is plain checks, which `exceptions` turns into branches to the handler where it
can. NumPy's arrays and scalars never raise, and a kernel's arithmetic is the machine's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError, run_time_name
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.sizes import at_most
from compiler.ir.types import INT
from compiler.ir.value import Value
from compiler.ops.python_checks import DIVISIONS, FUNCTIONS, check_python, failures

from .libraries import replaces
from .state import capture_state

NAMES = {id(function): name for name, function in FUNCTIONS.items()}
UNSURE = (
    "Python's own number raises a {} here and NumPy's does not, and past the call of a "
    "`@function` this one may be either\nConvert it first, with `float(...)` or `np.float64(...)`."
)


def guard(
    operation: Any, args: Sequence[Any], when: Value | None = None, is_sure: bool = True
) -> None:
    """Emits the check of an operation, if it is Python's and may fail.

    `when` is the flag of the paths on which NumPy scalars among `args` are Python's numbers, or
    may be, unless it `is_sure`.
    """
    name = NAMES.get(id(operation))
    staged = [x for x in args if hasattr(type(x), "__staged__")]
    if name is None or not staged or current().in_kernel or any(x.ndim for x in staged):
        return
    if not all(isinstance(x, (int, float, np.number)) or hasattr(x, "__staged__") for x in args):
        return
    operands = [value(x) for x in args]
    if not name.isalnum() and not _may_fail(name, operands[0], operands[1], when is not None):
        return
    is_known = all(x.constant is not None for x in operands)
    if capture_state().handlers or is_known or when is not None:
        with capture_state().scaffold():
            for fails, error in failures(name, *operands):
                ok = value(np.logical_not(fails if when is None else when & fails))
                if is_sure:
                    trap(ok, error)
                else:
                    ops.require(ok, UNSURE.format(type(error).__name__), error="value")
    else:
        check_python(*operands, function=name)


def _may_fail(symbol: str, x: Value, y: Value, is_pythons: bool) -> bool:
    if not (is_pythons or (x.type.weak and y.type.weak)):
        return False
    are_whole = "f" not in (x.dtype.kind, y.dtype.kind)
    if symbol not in DIVISIONS:
        return y.constant not in (0, 1) and not (are_whole and (y.constant or 0) >= 0)
    if y.type == INT and at_most(1, ops.as_size(y)):
        return False
    has_its_own = are_whole and symbol != "/" and not (is_pythons or capture_state().handlers)
    return not y.constant and not has_its_own


def trap(ok: Value, error: Exception) -> None:
    state = capture_state()
    if ok.constant is not None:
        if not ok.constant:
            raise error
    elif any(isinstance(error, kinds) for kinds in state.handlers):
        problem = f"Python raises a {type(error).__name__} here, and `except` cannot catch it"
        advice = "Put the `try` around this one statement, or test with `if`."
        ops.require(ok, f"{problem}\n{advice}", error="value")
        state.traps[current().bindings[-1].id] = error
    else:
        ops.require(ok, str(error), error=run_time_name(error))


@replaces(np.errstate)
def _errstate(**modes: Any) -> Any:
    if not {"raise", "call"}.isdisjoint(modes.values()):
        raise UnsupportedError(
            "compiled arithmetic never raises a FloatingPointError",
            "Test the result with `np.isfinite(...).all()`.",
        )
    return capture_state().register(np.errstate(**modes))
