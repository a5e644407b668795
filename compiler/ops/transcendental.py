"""Roots, exponentials, logarithms and angles, with derivatives. In every rule, `z = op(x, y)`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..ir.op import Op, Trait
from ..ir.ranges import TINY, Range, at_corners, magnitude
from ..ir.value import Value
from .casts import cast
from .elementwise import POLYNOMIAL, POSITIVE, SIGNED, UNIT, Rule, declare, elementwise

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "cos",
    "cosh",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]


_function = partial(elementwise, cost=POLYNOMIAL)


def _rising(ufunc: np.ufunc, rule: Rule, **facts: Any) -> Op:
    return _function(ufunc, rule, bounds=at_corners(ufunc), **facts)


def _root(x: Range) -> Trait:
    return Trait.FINITE if x.is_positive else Trait.VERTICAL


def _growth(x: Range) -> Trait:
    return Trait.SATURATES | (Trait.FINITE if x.high < 80 else Trait.OVERFLOWS)


def _logarithm(ufunc: np.ufunc, rule: Rule, pole: float = 0.0) -> Op:
    def traits(x: Range) -> Trait:
        return Trait.FINITE if x.low > pole + TINY else Trait.LOG_POLE

    return _rising(ufunc, rule, sample=[POSITIVE], traits=traits)


_WAVE: dict[str, Any] = {"traits": Trait.FINITE, "bounds": lambda x: Range(-1, 1)}
_ARC: dict[str, Any] = {"traits": Trait.VERTICAL, "bounds": lambda *_: Range(-4, 4)}

sqrt = _rising(np.sqrt, lambda g, z, x: 0.5 * g / z, sample=[POSITIVE], traits=_root, cost=4)
cbrt = _rising(np.cbrt, lambda g, z, x: g / (3 * z * z), traits=_root)

exp = _rising(np.exp, lambda g, z, x: g * z, traits=_growth)
exp2 = _rising(np.exp2, lambda g, z, x: g * z * math.log(2), traits=_growth)
expm1 = _rising(np.expm1, lambda g, z, x: g * np.exp(x), traits=_growth)
log = _logarithm(np.log, lambda g, z, x: g / x)
log2 = _logarithm(np.log2, lambda g, z, x: g / (x * math.log(2)))
log10 = _logarithm(np.log10, lambda g, z, x: g / (x * math.log(10)))
log1p = _logarithm(np.log1p, lambda g, z, x: g / (1 + x), pole=-1.0)

sin = _function(np.sin, lambda g, z, x: g * np.cos(x), **_WAVE)
cos = _function(np.cos, lambda g, z, x: -g * np.sin(x), **_WAVE)
tan = _function(np.tan, lambda g, z, x: g * (1 + z * z), sample=[UNIT], traits=Trait.FINITE)
arcsin = _function(np.arcsin, lambda g, z, x: g / np.sqrt((1 - x) * (1 + x)), sample=[UNIT], **_ARC)
arccos = _function(
    np.arccos, lambda g, z, x: -g / np.sqrt((1 - x) * (1 + x)), sample=[UNIT], **_ARC
)
arctan = _rising(np.arctan, lambda g, z, x: g / (1 + x * x), traits=Trait.LEVELS_OFF)

sinh = _rising(np.sinh, lambda g, z, x: g * np.cosh(x), traits=Trait.OVERFLOWS)
cosh = _function(
    np.cosh, lambda g, z, x: g * np.sinh(x), traits=Trait.OVERFLOWS, bounds=lambda x: Range(1)
)
tanh = _rising(np.tanh, lambda g, z, x: g * (1 - z * z), traits=Trait.SATURATES)
arcsinh = _rising(np.arcsinh, lambda g, z, x: g / np.hypot(x, 1), traits=Trait.FINITE)
arccosh = _rising(
    np.arccosh, lambda g, z, x: g / np.sinh(z), sample=[1 + POSITIVE], traits=Trait.VERTICAL
)
arctanh = _rising(
    np.arctanh, lambda g, z, x: g / ((1 - x) * (1 + x)), sample=[UNIT], traits=Trait.LOG_POLE
)

arctan2 = _function(
    np.arctan2,
    lambda g, z, x, y: g * (y / np.hypot(x, y)) / np.hypot(x, y),
    lambda g, z, x, y: -g * (x / np.hypot(x, y)) / np.hypot(x, y),
    **_ARC,
)


def towards(g: Value, z: Value, x: Value) -> Any:
    """g * x / z, where z is a length. At the tip it is 0, like `abs`, and has no derivative."""
    divisor = np.where(z == 0, 1, z)
    is_away = np.sqrt(z / divisor)  # 1, or else a 0 whose own derivative is not finite
    return g * is_away / divisor * x


hypot = _function(
    np.hypot,
    lambda g, z, x, y: towards(g, z, x),
    lambda g, z, x, y: towards(g, z, y),
    traits=Trait.FINITE,
    bounds=lambda x, y: Range(max(magnitude(x).low, magnitude(y).low)),
    squared=lambda x, y: x * x + y * y,
)


def weight_of(x: Value, y: Value) -> Any:
    """exp(x) / (exp(x) + exp(y)), without the NaN of inf - inf: log(0) means "impossible"."""
    return 1 / (1 + np.exp(np.where(np.isinf(x) & (x == y), 0, y - x)))


logaddexp = _function(
    np.logaddexp,
    lambda g, z, x, y: g * weight_of(cast(x, z.dtype), cast(y, z.dtype)),
    lambda g, z, x, y: g * weight_of(cast(y, z.dtype), cast(x, z.dtype)),
    traits=Trait.SATURATES | Trait.TAKES_INFINITY,
)


def plain_erf(x: Any) -> Any:
    x = np.asarray(x)
    dtype = np.float32 if x.dtype == np.float32 else np.float64
    return np.vectorize(math.erf, otypes=[float])(x).astype(dtype)[()]


erf: Op = declare(
    "erf",
    evaluate=plain_erf,
    dtypes=lambda x: (np.dtype("float32" if x.dtype == np.float32 else "float64"),) * 2,
    show=lambda show, types, x: f"{show.helper('erf')}({x})",
    read={"erf": lambda x: erf(x)},
    vjp=[lambda g, z, x: g * (2 / math.sqrt(math.pi) * np.exp(-x * x))],
    traits=Trait.SATURATES | Trait.TAKES_INFINITY,
    bounds=lambda x: Range(-1, 1),
    samples=[(lambda x: x * math.erf(x[0, 1]), SIGNED)],
    cost=POLYNOMIAL,
)
