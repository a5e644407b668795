"""The `math` module: NumPy's functions on float64 scalars, with Python numbers as results.

math.exp(x) * np.float32(2)   is a float32, because a Python float is weak
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from compiler.errors import DTypeError
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.types import Tensor
from compiler.ir.value import Value, implements
from compiler.ops.casts import stop_gradient, weaken
from compiler.ops.checks import as_size, conform, require
from compiler.ops.externals import call_external, named
from compiler.ops.transcendental import erf

from ..arguments import asarray, expect_ndim
from . import special_functions


def _real(x: Any) -> Value:
    x = value(x)
    if x.ndim:
        advice = "The `math` module takes one number at a time. Use NumPy's function for an array."
        raise DTypeError(f"expected a number, and {x.describe()} is {x.type}", advice)
    return asarray(x, float)


def _reals(items: Any) -> Value:
    return expect_ndim(asarray(items if isinstance(items, Value) else list(items), float), 1, 1)


def _length(x: Value) -> Value:
    """Unlike NumPy's norm, Python's never overflows midway. A power of two scales exactly."""
    top = np.max(abs(x), initial=-np.inf)
    scale = np.where(top > 2.0**400, 2.0**600, np.where(top < 2.0**-400, 2.0**-600, 1))
    return np.where(np.any(np.isinf(x)), np.inf, np.linalg.norm(x / scale) * scale)


def _on_floats(formula: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *numbers: weaken(formula(*map(_real, numbers)))


SAME_AS_NUMPY = (
    "acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees exp exp2 expm1 fabs "
    "fmod isfinite isinf isnan log10 log1p log2 pow radians sin sinh sqrt tan tanh"
)
FORMULAS: dict[Any, Callable[..., Value]] = {
    getattr(math, name): getattr(np, name) for name in SAME_AS_NUMPY.split()
} | {
    math.erf: erf,
    math.erfc: special_functions.erfc,
    math.gamma: special_functions.gamma,
    math.lgamma: lambda x: np.where(np.isinf(x), np.inf, special_functions.gammaln(x)),
    math.log: lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    math.hypot: lambda *xs: np.hypot(*xs) if len(xs) == 2 else _length(_reals(xs)),
}
for _function, _formula in FORMULAS.items():
    implements(_function)(_on_floats(_formula))


def _to_integer(rounding: np.ufunc, x: Any, /) -> Value:
    if value(x).type.weak and value(x).dtype.kind != "f":  # NumPy's integers go through a float
        return value(as_size(x))
    whole = rounding(_real(x))
    require(abs(whole) < 2.0**63, "cannot convert this float to an integer", error="value")
    return weaken(asarray(whole, int))


implements(math.floor)(functools.partial(_to_integer, np.floor))
implements(math.ceil)(functools.partial(_to_integer, np.ceil))
implements(math.trunc)(functools.partial(_to_integer, np.trunc))


@implements(math.modf)
def modf(x: Any, /) -> tuple[Value, ...]:
    return tuple(map(weaken, np.modf(_real(x))))


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Value:
    a, b = _real(a), _real(b)
    near = abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return weaken((a == b) | near & np.isfinite(a) & np.isfinite(b))


@implements(math.dist)
def dist(p: Any, q: Any, /) -> Value:
    p = _reals(p)
    return weaken(_length(p - conform(_reals(q), p.shape)))


@implements(math.prod)
def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    if isinstance(iterable, Value):
        return start * np.prod(expect_ndim(iterable, 1), 0, iterable.dtype)
    return functools.reduce(operator.mul, iterable, start)


_exact_sum = named("fsum")(lambda x: math.fsum(x.astype(float).data))  # gives Python's floats


@implements(math.fsum)
def fsum(iterable: Any, /) -> Value:
    """Python's own value, and the derivative of any sum."""
    x = _reals(iterable)
    (exact,) = call_external(_exact_sum, [Tensor((), np.float64)], stop_gradient(x))
    return weaken(exact + np.sum(np.where(np.isfinite(x), x - stop_gradient(x), 0)))


@implements(math.gcd)
def gcd(*integers: Any) -> Value:
    return weaken(functools.reduce(np.gcd, map(_integer, integers), asarray(0)))


def _integer(x: Any) -> Value:
    return value(as_size(x))


@implements(math.factorial)
def factorial(n: Any, /) -> Value:
    n = _integer(n)
    problem = "math.factorial of {} is not a 64-bit integer\nUse math.gamma(n + 1)."
    require((n >= 0) & (n <= 20), problem, n, error="value")
    return weaken(asarray([math.factorial(k) for k in range(21)])[n])
