"""The normal distribution of `scipy.stats`, which prices and likelihoods are written with.

norm.cdf(x, loc, scale)   is   ndtr((x - loc) / scale)
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from compiler.ir.value import Value, implements

from ..arguments import asarray
from ..maths.special_functions import log_ndtr, ndtr, ndtri


def _log_density(z: Value, scale: Value) -> Value:
    return -z * z / 2 - math.log(2 * math.pi) / 2 - np.log(scale)


OF_SCORES: dict[str, Callable[[Value, Value], Value]] = {
    "pdf": lambda z, scale: np.exp(_log_density(z, scale)),
    "logpdf": _log_density,
    "cdf": lambda z, scale: ndtr(z),
    "logcdf": lambda z, scale: log_ndtr(z),
    "sf": lambda z, scale: ndtr(-z),
    "logsf": lambda z, scale: log_ndtr(-z),
}


def _scale(scale: Any) -> Value:
    scale = asarray(scale, float)
    return np.where(scale > 0, scale, np.nan)


def _standardizing(formula: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def staged(x: Any, loc: Any = 0, scale: Any = 1) -> Value:
        scale = _scale(scale)
        return formula((asarray(x, float) - loc) / scale, scale)

    return staged


def ppf(q: Any, loc: Any = 0, scale: Any = 1) -> Value:
    return ndtri(asarray(q, float)) * _scale(scale) + loc


def register(stats: ModuleType) -> None:
    implements(stats.norm.ppf)(ppf)
    for name, formula in OF_SCORES.items():
        implements(getattr(stats.norm, name))(_standardizing(formula))
