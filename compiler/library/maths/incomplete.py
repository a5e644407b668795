"""The incomplete gamma and beta functions and Student's distribution, with their densities.

the derivative of   gammainc(a, x)   by x is   x ** (a - 1) * exp(-x) / gamma(a)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from compiler.ir.offered import np
from compiler.ir.value import Value
from compiler.ops.algorithms.incomplete import DERIVATIVES, incomplete

from ..arguments import asarray
from .special_functions import betaln, gammaln, xlog1py, xlogy

FUNCTIONS: dict[str, Callable[..., Value]] = {}


def _function(name: str, derivative: Callable[..., Value]) -> Callable[..., Value]:
    def staged(*operands: Any) -> Value:
        return incomplete(*np.broadcast_arrays(*[asarray(x, float) for x in operands]), name=name)

    DERIVATIVES[name], FUNCTIONS[name] = derivative, staged
    return staged


def _with_inverse(name: str, inverse: str, density: Callable[..., Value]) -> tuple[Any, Any]:
    return (
        _function(name, lambda z, *operands: density(*operands)),
        _function(inverse, lambda z, *operands: 1 / density(*operands[:-1], z)),
    )


def _gamma(a: Value, x: Value) -> Value:
    return np.exp(xlogy(a - 1, x) - x - gammaln(a))


def _beta(a: Value, b: Value, x: Value) -> Value:
    return np.exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


def log_student(t: Value, df: Value) -> Value:
    """The density, which is the normal one for infinitely many degrees of freedom."""
    nu = np.where(np.isinf(df), 1, df)
    log = -(nu + 1) / 2 * np.log1p(t * t / nu) - np.log(nu) / 2 - betaln(nu / 2, asarray(0.5))
    return np.where(np.isinf(df), -(t * t + np.log(2 * np.pi)) / 2, log)


gammainc, gammaincinv = _with_inverse("gammainc", "gammaincinv", _gamma)
gammaincc, gammainccinv = _with_inverse("gammaincc", "gammainccinv", lambda a, x: -_gamma(a, x))
betainc, betaincinv = _with_inverse("betainc", "betaincinv", _beta)
stdtr, stdtrit = _with_inverse("stdtr", "stdtrit", lambda df, t: np.exp(log_student(t, df)))
