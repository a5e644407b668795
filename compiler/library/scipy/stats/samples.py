"""What `scipy.stats` measures of a sample or of a table of probabilities.

entropy(p, q)   is   np.sum(p * np.log(p / q)),   once each adds up to 1
"""

from __future__ import annotations

from typing import Any

from compiler.ir.offered import np
from compiler.ir.value import Value

from ...arguments import asarray, inexact, promoted
from ..special import entr, rel_entr


def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Value:
    def normalized(x: Value) -> Value:
        return x / np.sum(x, axis, keepdims=True)

    if qk is None:
        terms = entr(normalized(np.atleast_1d(inexact(pk))))
    else:
        tables = np.broadcast_arrays(*promoted(inexact(pk), inexact(qk)))
        terms = rel_entr(*(normalized(np.atleast_1d(x)) for x in tables))
    total = np.sum(terms, axis)
    return total if base is None else total / np.log(asarray(base, total.dtype))


def zscore(a: Any, axis: Any = 0, ddof: Any = 0) -> Value:
    x = inexact(a)
    mean, std = np.mean(x, axis, keepdims=True), np.std(x, axis, ddof=ddof, keepdims=True)
    is_constant = std <= abs(np.finfo(x.dtype).eps * mean)  # but for the rounding of its mean
    return np.where(is_constant, np.nan, (x - mean) / std)


def _standard_moment(a: Any, order: int, axis: Any) -> Value:
    return np.mean(zscore(a, axis) ** order, axis)


def skew(a: Any, axis: Any = 0) -> Value:
    return _standard_moment(a, 3, axis)


def kurtosis(a: Any, axis: Any = 0, fisher: Any = True) -> Value:
    return _standard_moment(a, 4, axis) - (3 if fisher else 0)


FUNCTIONS = (entropy, zscore, skew, kurtosis)
