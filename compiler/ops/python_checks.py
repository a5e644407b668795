"""Where Python's numbers raise an exception, and the machine's would give NaN or an infinity.

    y = math.log(p) / q      →      check_python('log', p);  t = log(p);  check_python('/', t, q)

The reference is Python itself. The op stays one line until it is lowered into tests.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import run_time_name
from ..ir.op import Op, always, value
from ..ir.structured import fail_unless
from ..ir.types import FLOAT
from ..ir.value import Value, dispatch
from .casts import weaken
from .checks import require

Condition = tuple[Any, Exception]  # when Python raises, and what

BY_ZERO = "division by zero"
DOMAIN = "math domain error"
TOO_LARGE = "the result is too large for a float"
COMPLEX = "a fractional power of a negative number is complex"


def is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


# The arguments that `math` rejects. A NaN is never one.
OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("sin", "cos", "tan"), np.isinf),
    **dict.fromkeys(("asin", "acos"), lambda x: abs(x) > 1),
    "log": lambda x, base=None: x <= 0 if base is None else (x <= 0) | (base <= 0),
    "log1p": lambda x: x <= -1,
    "sqrt": lambda x: x < 0,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    "fmod": lambda x, y: (np.isinf(x) | (y == 0)) & (x == x) & (y == y),
    "gamma": is_pole,
    "lgamma": lambda x: is_pole(x) & np.isfinite(x),
}
GROWING = ("exp", "exp2", "expm1", "sinh", "cosh")  # these overflow past some size
DIVISIONS = {"/": operator.truediv, "//": operator.floordiv, "%": operator.mod}
FUNCTIONS: dict[str, Any] = {name: getattr(math, name) for name in (*OUTSIDE_DOMAIN, *GROWING)}
FUNCTIONS |= {**DIVISIONS, "**": operator.pow, "pow": math.pow}


def failures(function: str, *operands: Any) -> Iterator[Condition]:
    """Each way in which the function may fail on these scalars."""
    xs = [weaken(x, FLOAT) for x in operands]
    xs = [x if x.constant is None else x.constant for x in xs]
    if function in DIVISIONS:
        yield xs[1] == 0, ZeroDivisionError(BY_ZERO)
    elif function in GROWING:
        size = abs(xs[0]) if function.endswith("h") else xs[0]
        yield (size > _largest_safe(function)) & (size < np.inf), OverflowError(TOO_LARGE)
    elif function in OUTSIDE_DOMAIN:
        yield OUTSIDE_DOMAIN[function](*xs), ValueError(DOMAIN)
        if function == "log" and xs[1:]:
            yield xs[1] == 1, ZeroDivisionError(BY_ZERO)
        if function.endswith("gamma"):
            yield _overflows(function, *xs), OverflowError(TOO_LARGE)
    else:
        yield from _power_failures(function, *xs)


def _power_failures(function: str, x: Any, y: Any) -> Iterator[Condition]:
    known_x, known_y, is_math = not isinstance(x, Value), not isinstance(y, Value), function != "**"
    if not (known_x and x != 0) and not (known_y and y >= 0):
        yield (
            (x == 0) & _is_negative(y),
            ValueError(DOMAIN) if is_math else ZeroDivisionError(BY_ZERO),
        )
    if not (known_x and x >= 0) and not (known_y and y == np.floor(y)):
        yield _is_complex(x, y), ValueError(COMPLEX)
    if known_y and 1 < y < np.inf:
        yield (abs(x) > _largest_safe("pow", y)) & (abs(x) < np.inf), OverflowError(TOO_LARGE)
    elif not (known_y and 0 <= y <= 1):
        yield _overflows("pow", x, y), OverflowError(TOO_LARGE)


def _is_negative(x: Any) -> Any:
    return (x < 0) & (x > -np.inf)


def _is_complex(x: Any, y: Any) -> Any:
    """The square root of minus infinity counts too: Python makes it infinite, and NumPy NaN."""
    return (x < 0) & (y > np.floor(y)) & ((x > -np.inf) | (y == 0.5))


def _overflows(function: str, *xs: Any) -> Any:
    result = dispatch(FUNCTIONS[function], *xs)
    return functools.reduce(operator.and_, map(np.isfinite, xs), np.isinf(result))


@functools.lru_cache(maxsize=256)
def _largest_safe(function: str, *others: float) -> float:
    """The largest first argument that does not overflow, by bisection over the floats."""
    low, high = (int(bits) for bits in np.array([1.0, np.inf]).view(np.int64))
    while high - low > 1:
        middle = (low + high) // 2
        try:
            FUNCTIONS[function](float(np.int64(middle).view(np.float64)), *others)
            low = middle
        except OverflowError:
            high = middle
    return float(np.int64(low).view(np.float64))


def run_in_python(function: str, *operands: Any) -> list:
    """Raises what Python's own `function` does on these numbers."""
    xs = list(map(float, operands))
    is_complex = function in ("**", "pow") and _is_complex(*xs)
    try:
        if not is_complex:
            FUNCTIONS[function](*xs)
    except (ArithmeticError, ValueError) as error:
        name = run_time_name(error)
        message = {"zero": BY_ZERO, "overflow": TOO_LARGE}.get(name, DOMAIN)
        return fail_unless(False, error=name, message=message)
    return fail_unless(not is_complex, error="value", message=COMPLEX)


def _lower(*operands: Value, function: str) -> list:
    """Python's check of its numbers   →   a test for each way in which it can fail"""
    for fails, error in failures(function, *operands):
        require(np.logical_not(fails), str(error), error=run_time_name(error))
    return []


check_python: Op = Op(
    "check_python",
    infer=lambda *_, function: [],
    evaluate=lambda *operands, function: run_in_python(function, *operands),
    has_many_results=True,
    show=lambda show, types, *operands, function: (
        f"{show.helper('check_python')}({function!r}, {', '.join(operands)})"
    ),
    read={"check_python": lambda function, *operands: require_as_python(function, *operands)},
    lower=_lower,
    effect=always,
)


def require_as_python(function: str, *operands: Any) -> list:
    values = [value(x) for x in operands]
    if function not in FUNCTIONS or any(x.shape for x in values):
        raise TypeError("`check_python` takes an operator or a function of `math`, and numbers")
    FUNCTIONS[function](*[2.0 if function == "acosh" else 0.5] * len(values))  # their number
    return check_python(*values, function=function)
