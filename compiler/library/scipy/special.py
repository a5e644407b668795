"""The functions of `scipy.special` that models use, for those who have imported it.

xlogy(x, y)   is   x * np.log(y),   and 0 where x is 0
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.python_checks import is_pole
from compiler.ops.transcendental import erf

from ..arguments import asarray, common_dtype, inexact
from ..maths import exponentials, incomplete
from ..maths import special_functions as functions
from ..maths.special_functions import xlog1py, xlogy
from ..maths.ufuncs import ufunc


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    x = np.atleast_1d(inexact(a) if b is None else asarray(a, common_dtype(a, b, 1.0)))
    weights = None if b is None else value(b)
    x = x if weights is None else np.broadcast_arrays(x, weights)[0]
    out, sign = exponentials.logsumexp(x, axis, keepdims, weights)
    if return_sign:
        return out, sign
    return out if weights is None else np.where(sign < 0, np.nan, out)


def _as_exp_takes(x: Any) -> Value:
    return asarray(x, np.result_type(value(x).dtype, np.float16))


def entr(x: Value) -> Value:
    return np.where(x < 0, -np.inf, -xlogy(x, np.where(x < 0, 1, x)))


def rel_entr(x: Value, y: Value) -> Value:
    usual = (x > 0) & (y > 0) | np.isnan(x) | np.isnan(y)
    top, bottom = np.where(usual, x, 1), np.where(usual, y, 1)
    gap = np.log(top) - np.log(bottom)
    near = abs(gap) < 1  # there the difference loses digits, and far from there the ratio overflows
    gap = np.where(near, np.log(np.where(near, top, 1) / np.where(near, bottom, 1)), gap)
    return np.where(usual | (x == 0) & (y >= 0), x * gap, np.inf)


def huber(delta: Value, r: Value) -> Value:
    loss = np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    return np.where(delta < 0, np.inf, loss)


def _off_the_poles(a: Value, b: Value) -> tuple[Value, Value, Value, Value]:
    """Other arguments, where B is infinite, and its sign: B(p, k) = (-1)^k B(1 - p - k, k) for a
    pole p of gamma and a whole k."""
    at_pole = is_pole(a) | is_pole(b)
    p, k = np.where(is_pole(a), a, b), np.where(is_pole(a), b, a)
    reflects = at_pole & (k == np.floor(k)) & (1 - p - k > 0) & np.isfinite(p + k)
    is_infinite = at_pole & ~(reflects & (k > 0))
    a, b = np.where(at_pole, 1 - p - k, a), np.where(at_pole, k, b)
    sign = np.where(reflects & (k % 2 == 1), -1, 1)
    return np.where(is_infinite, 1, a), np.where(is_infinite, 1, b), is_infinite, sign


def betaln(a: Value, b: Value) -> Value:
    a, b, is_infinite, _ = _off_the_poles(a, b)
    return np.where(is_infinite, np.inf, functions.betaln(a, b))


def beta(a: Value, b: Value) -> Value:
    a, b, is_infinite, sign = _off_the_poles(a, b)
    for x in (a, b, a + b):  # gamma is negative from -1 to 0, from -3 to -2, and so on
        sign = np.where((x < 0) & (np.floor(x) % 2 == 1), -sign, sign)
    return sign * np.where(is_infinite, np.inf, np.exp(functions.betaln(a, b)))


def factorial(n: Any) -> Value:
    n = asarray(n, float)
    return np.where(n < 0, 0, functions.gamma(np.where(n < 0, 0, n) + 1))


def _in_float64(formula: Callable[..., Value]) -> Callable[..., Value]:
    """For a formula whose terms cancel too much for float32."""
    return lambda *xs: asarray(formula(*[asarray(x, float) for x in xs]), xs[0].dtype)


UFUNCS: dict[str, Callable[..., Value]] = {
    "erf": erf,
    "expit": functions.expit,
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "xlogy": xlogy,
    "xlog1py": xlog1py,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "entr": entr,
    "rel_entr": rel_entr,
    "huber": huber,
    "beta": _in_float64(beta),
    "betaln": _in_float64(betaln),
    "erfc": _in_float64(functions.erfc),
    "erfcx": _in_float64(functions.erfcx),
    "erfinv": _in_float64(functions.erfinv),
    "ndtr": _in_float64(functions.ndtr),
    "ndtri": _in_float64(functions.ndtri),
    "log_ndtr": _in_float64(functions.log_ndtr),
    "gamma": _in_float64(functions.gamma),
    "gammaln": _in_float64(functions.gammaln),
    "digamma": _in_float64(functions.digamma),
    **{name: _in_float64(staged) for name, staged in incomplete.FUNCTIONS.items()},
}
OTHERS: dict[str, Callable[..., Any]] = {
    "factorial": factorial,
    "logsumexp": logsumexp,
    "softmax": lambda x, axis=None: exponentials.softmax(_as_exp_takes(x), axis),
    "log_softmax": lambda x, axis=None: exponentials.log_softmax(_as_exp_takes(x), axis),
    "softplus": lambda x: np.logaddexp(0, asarray(x)),
}


def register(special: ModuleType) -> None:
    for name, formula in UFUNCS.items():
        ufunc(getattr(special, name))(formula)
    for name, staged in OTHERS.items():
        if hasattr(special, name):
            implements(getattr(special, name))(staged)
