"""Sums of exponentials that do not overflow, for `nn` and `scipy.special` alike.

    logsumexp(x)   is   top + np.log(np.sum(np.exp(x - top))),   with top = np.max(x)

They take floats, staged or plain.
"""

from __future__ import annotations

from typing import Any

from compiler.ir.offered import np
from compiler.ops.casts import public_stop_gradient as stop_gradient


def _top(x: Any, axis: Any) -> Any:
    """The shift cancels, so it needs no gradient."""
    return np.max(stop_gradient(x), axis, keepdims=True, initial=-np.inf)


def _finite_top(x: Any, axis: Any) -> Any:
    top = _top(x, axis)
    return np.where(np.isfinite(top), top, 0)


def softmax(x: Any, axis: Any) -> Any:
    e = np.exp(x - _top(x, axis))
    return e / np.sum(e, axis, keepdims=True)


def log_softmax(x: Any, axis: Any) -> Any:
    shifted = x - _finite_top(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def logsumexp(x: Any, axis: Any, keepdims: Any, weights: Any = None) -> tuple[Any, Any]:
    """The logarithm of the size of `sum(weights * exp(x))`, and its sign."""
    if weights is None:
        top = _finite_top(x, axis)
        terms = np.exp(x - top)
    else:
        top = _finite_top(np.where(weights == 0, -np.inf, x), axis)
        # A weight of 0 has a derivative like any other, unless its term would be 0 * inf.
        unusable = (weights == 0) & ~np.isfinite(np.exp(x - top))
        terms = weights * np.exp(np.where(unusable, -np.inf, x - top))
    total = np.sum(terms, axis, keepdims=keepdims)
    # Models write log(0) for "impossible". A sum of only such terms must not get the derivative 0 /
    # 0.
    impossible = np.reshape(_top(x, axis), total.shape) == -np.inf
    size = total if weights is None else abs(total)
    logarithm = np.log(np.where(impossible, 1, size)) + np.reshape(top, total.shape)
    return np.where(impossible, -np.inf, logarithm)[()], np.sign(total)
