"""The continuous distributions, at location 0 and scale 1."""

from __future__ import annotations

import functools
import math
from typing import Any

from compiler.ir.offered import np
from compiler.ir.value import Value
from compiler.ops.transcendental import erf

from ...maths.incomplete import (
    betainc,
    betaincinv,
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    log_student,
    stdtr,
    stdtrit,
)
from ...maths.special_functions import (
    betaln,
    digamma,
    erfc,
    erfinv,
    expit,
    gammaln,
    log_ndtr,
    ndtr,
    ndtri,
)
from .families import INF, Family

LOG_2, LOG_PI, ROOT_2 = math.log(2), math.log(math.pi), math.sqrt(2)
LOG_ROOT_2_PI = (LOG_2 + LOG_PI) / 2
EULER = float(np.euler_gamma)

Positive = functools.partial(Family, support=lambda *_: (0.0, INF))


def log_power(z: Value, exponent: Any, log: Any = np.log, zero: float = 0.0) -> Value:
    """`log(z ** exponent)`. At the edge of a support it is a constant, so that a grid which starts
    there has a finite gradient."""
    edge = np.where(exponent > 0, -INF, np.where(exponent < 0, INF, 0.0))
    return np.where(z == zero, edge, exponent * log(np.where(z == zero, 1, z)))


def _above(bound: float, x: Value, moment: Any, otherwise: Any = INF) -> Value:
    """A moment that exists only for a parameter above the bound."""
    return np.where(x > bound, moment, otherwise)


def _logit(q: Value) -> Value:
    return np.log(q) - np.log1p(-q)


def _symmetric(cdf: Any, ppf: Any, logcdf: Any = None, **formulas: Any) -> Family:
    """A family whose upper tail is the mirror image of its lower one."""
    return Family(
        cdf=cdf,
        sf=lambda z, *shapes: cdf(-z, *shapes),
        logcdf=logcdf,
        logsf=logcdf and (lambda z, *shapes: logcdf(-z, *shapes)),
        ppf=ppf,
        isf=lambda q, *shapes: -ppf(q, *shapes),
        **formulas,
    )


def _by_hazard(hazard: Any, inverse: Any, **formulas: Any) -> Family:
    """A lifetime, by its cumulative hazard `-log(sf)` and the inverse of that."""
    return Positive(
        cdf=lambda *args: -np.expm1(-hazard(*args)),
        logsf=lambda *args: -hazard(*args),
        ppf=lambda q, *shapes: inverse(-np.log1p(-q), *shapes),
        isf=lambda q, *shapes: inverse(-np.log(q), *shapes),
        **formulas,
    )


def _normal(z: Value) -> Value:
    return -z * z / 2 - LOG_ROOT_2_PI


norm = _symmetric(
    log_density=_normal,
    cdf=ndtr,
    logcdf=log_ndtr,
    ppf=ndtri,
    mean=lambda: 0,
    var=lambda: 1,
    entropy=lambda: LOG_ROOT_2_PI + 0.5,
)

halfnorm = Positive(
    lambda z: _normal(z) + LOG_2,
    cdf=lambda z: erf(z / ROOT_2),
    sf=lambda z: erfc(z / ROOT_2),
    ppf=lambda q: erfinv(q) * ROOT_2,
    isf=lambda q: -ndtri(q / 2),
    mean=lambda: math.sqrt(2 / math.pi),
    var=lambda: 1 - 2 / math.pi,
    entropy=lambda: LOG_ROOT_2_PI + 0.5 - LOG_2,
)

lognorm = Positive(
    lambda z, s: _normal(np.log(z) / s) - np.log(z) - np.log(s),
    is_open=True,
    cdf=lambda z, s: ndtr(np.log(z) / s),
    sf=lambda z, s: ndtr(-np.log(z) / s),
    logcdf=lambda z, s: log_ndtr(np.log(z) / s),
    logsf=lambda z, s: log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * ndtri(q)),
    isf=lambda q, s: np.exp(-s * ndtri(q)),
    mean=lambda s: np.exp(s * s / 2),
    var=lambda s: np.exp(s * s) * np.expm1(s * s),
    entropy=lambda s: LOG_ROOT_2_PI + 0.5 + np.log(s),
)


def _log_mass(a: Value, b: Value) -> Value:
    """Of a normal between `a` and `b`, found in the lower tail, where no digits are lost."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    below = np.where(np.isinf(low), -INF, log_ndtr(np.where(np.isinf(low), 0, low)))
    upto = np.where(np.isinf(high), 0, log_ndtr(np.where(np.isinf(high), 0, high)))
    return upto + np.log(-np.expm1(below - upto))


def _truncated_moment(a: Value, b: Value, power: int) -> Value:
    """`x ** power * pdf(x)` at `a`, less the same at `b`."""

    def at(end: Value) -> Value:
        x = np.where(np.isinf(end), 0, end)
        return np.where(np.isinf(end), 0, (x if power else 1) * np.exp(_normal(x) - mass))

    mass = _log_mass(a, b)
    return at(a) - at(b)


truncnorm = Family(
    lambda z, a, b: _normal(z) - _log_mass(a, b),
    support=lambda a, b: (a, b),
    is_valid=lambda a, b: a < b,
    logcdf=lambda z, a, b: _log_mass(a, z) - _log_mass(a, b),
    logsf=lambda z, a, b: _log_mass(z, b) - _log_mass(a, b),
    mean=lambda a, b: _truncated_moment(a, b, 0),
    var=lambda a, b: 1 + _truncated_moment(a, b, 1) - _truncated_moment(a, b, 0) ** 2,
)

skewnorm = Family(
    lambda z, a: LOG_2 + _normal(z) + log_ndtr(a * z),
    is_valid=np.isfinite,
    mean=lambda a: math.sqrt(2 / math.pi) * a / np.hypot(1, a),
    var=lambda a: 1 - 2 / math.pi * a * a / (1 + a * a),
)

uniform = Family(
    lambda z: np.where(np.isnan(z), np.nan, 0.0),
    support=lambda: (0.0, 1.0),
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
    mean=lambda: 1 / 2,
    var=lambda: 1 / 12,
    entropy=lambda: 0,
)

loguniform = Family(
    lambda z, a, b: -np.log(z) - np.log(np.log(b / a)),
    support=lambda a, b: (a, b),
    is_valid=lambda a, b: (a > 0) & (b > a),
    cdf=lambda z, a, b: np.log(z / a) / np.log(b / a),
    sf=lambda z, a, b: np.log(b / z) / np.log(b / a),
    ppf=lambda q, a, b: a * (b / a) ** q,
    isf=lambda q, a, b: b * (a / b) ** q,
    mean=lambda a, b: (b - a) / np.log(b / a),
    var=lambda a, b: (b * b - a * a) / (2 * np.log(b / a)) - ((b - a) / np.log(b / a)) ** 2,
)

laplace = _symmetric(
    log_density=lambda z: -abs(z) - LOG_2,
    cdf=lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
    logcdf=lambda z: np.where(z < 0, z - LOG_2, np.log1p(-np.exp(-z) / 2)),
    ppf=lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 * (1 - q))),
    mean=lambda: 0,
    var=lambda: 2,
    entropy=lambda: 1 + LOG_2,
)

logistic = _symmetric(
    log_density=lambda z: -np.logaddexp(0, z) - np.logaddexp(0, -z),
    cdf=expit,
    logcdf=lambda z: -np.logaddexp(0, -z),
    ppf=_logit,
    mean=lambda: 0,
    var=lambda: math.pi**2 / 3,
    entropy=lambda: 2,
)

cauchy = _symmetric(
    log_density=lambda z: -np.log1p(z * z) - LOG_PI,
    cdf=lambda z: np.arctan2(1, -z) / math.pi,
    ppf=lambda q: np.sin(math.pi * (q - 0.5)) / np.sin(math.pi * np.where(q < 0.5, q, 1 - q)),
    mean=lambda: np.nan,
    var=lambda: np.nan,
    entropy=lambda: math.log(4 * math.pi),
)

halfcauchy = Positive(
    lambda z: LOG_2 - LOG_PI - np.log1p(z * z),
    cdf=lambda z: 2 / math.pi * np.arctan(z),
    sf=lambda z: 2 / math.pi * np.arctan2(1, z),
    ppf=lambda q: np.tan(math.pi / 2 * q),
    isf=lambda q: 1 / np.tan(math.pi / 2 * q),
    mean=lambda: INF,
    var=lambda: INF,
    entropy=lambda: LOG_2 + LOG_PI,
)


t = _symmetric(
    log_density=log_student,
    cdf=lambda z, df: stdtr(df, z),
    ppf=lambda q, df: stdtrit(df, q),
    mean=lambda df: _above(1, df, 0.0),
    var=lambda df: _above(2, df, 1 / (1 - 2 / df), _above(1, df, INF, np.nan)),
    entropy=lambda df: (
        (df + 1) / 2 * (digamma((df + 1) / 2) - digamma(df / 2))
        - log_student(np.zeros_like(df), df)
    ),
)

gumbel_r = Family(
    lambda z: -z - np.exp(-z),
    logcdf=lambda z: -np.exp(-z),
    sf=lambda z: -np.expm1(-np.exp(-z)),
    ppf=lambda q: -np.log(-np.log(q)),
    isf=lambda q: -np.log(-np.log1p(-q)),
    mean=lambda: EULER,
    var=lambda: math.pi**2 / 6,
    entropy=lambda: EULER + 1,
)

gumbel_l = _by_hazard(
    np.exp,
    np.log,
    log_density=lambda z: z - np.exp(z),
    support=lambda: (-INF, INF),
    mean=lambda: -EULER,
    var=gumbel_r.var,
    entropy=gumbel_r.entropy,
)

expon = _by_hazard(
    lambda z: z,
    lambda h: h,
    log_density=lambda z: -z,
    mean=lambda: 1,
    var=lambda: 1,
    entropy=lambda: 1,
)

rayleigh = _by_hazard(
    lambda z: z * z / 2,
    lambda h: np.sqrt(2 * h),
    log_density=lambda z: np.log(z) - z * z / 2,
    is_open=True,
    mean=lambda: math.sqrt(math.pi / 2),
    var=lambda: 2 - math.pi / 2,
    entropy=lambda: 1 + (EULER - LOG_2) / 2,
)

weibull_min = _by_hazard(
    lambda z, c: z**c,
    lambda h, c: h ** (1 / c),
    log_density=lambda z, c: np.log(c) + log_power(z, c - 1) - np.exp(log_power(z, c)),
    mean=lambda c: np.exp(gammaln(1 + 1 / c)),
    var=lambda c: np.exp(gammaln(1 + 2 / c)) - np.exp(2 * gammaln(1 + 1 / c)),
    entropy=lambda c: EULER * (1 - 1 / c) - np.log(c) + 1,
)

lomax = _by_hazard(
    lambda z, c: c * np.log1p(z),
    lambda h, c: np.expm1(h / c),
    log_density=lambda z, c: np.log(c) - (c + 1) * np.log1p(z),
    mean=lambda c: _above(1, c, 1 / (c - 1)),
    var=lambda c: _above(2, c, c / ((c - 2) * (c - 1) ** 2)),
    entropy=lambda c: 1 + 1 / c - np.log(c),
)

pareto = _by_hazard(
    lambda z, b: b * np.log(z),
    lambda h, b: np.exp(h / b),
    log_density=lambda z, b: np.log(b) - (b + 1) * np.log(z),
    support=lambda b: (1.0, INF),
    mean=lambda b: _above(1, b, b / (b - 1)),
    var=lomax.var,
    entropy=lomax.entropy,
)


def _gamma(z: Value, a: Value) -> Value:
    return log_power(z, a - 1) - z - gammaln(a)


def _gamma_entropy(a: Value) -> Value:
    return a + gammaln(a) + (1 - a) * digamma(a)


gamma = Positive(
    _gamma,
    cdf=lambda z, a: gammainc(a, z),
    sf=lambda z, a: gammaincc(a, z),
    ppf=lambda q, a: gammaincinv(a, q),
    isf=lambda q, a: gammainccinv(a, q),
    mean=lambda a: a,
    var=lambda a: a,
    entropy=_gamma_entropy,
)

chi2 = Positive(
    lambda z, df: _gamma(z / 2, df / 2) - LOG_2,
    cdf=lambda z, df: gammainc(df / 2, z / 2),
    sf=lambda z, df: gammaincc(df / 2, z / 2),
    ppf=lambda q, df: 2 * gammaincinv(df / 2, q),
    isf=lambda q, df: 2 * gammainccinv(df / 2, q),
    mean=lambda df: df,
    var=lambda df: 2 * df,
    entropy=lambda df: _gamma_entropy(df / 2) + LOG_2,
)

invgamma = Positive(
    lambda z, a: -(a + 1) * np.log(z) - 1 / z - gammaln(a),
    is_open=True,
    cdf=lambda z, a: gammaincc(a, 1 / z),
    sf=lambda z, a: gammainc(a, 1 / z),
    ppf=lambda q, a: 1 / gammainccinv(a, q),
    isf=lambda q, a: 1 / gammaincinv(a, q),
    mean=lambda a: _above(1, a, 1 / (a - 1)),
    var=lambda a: _above(2, a, 1 / ((a - 1) ** 2 * (a - 2))),
    entropy=lambda a: a + gammaln(a) - (a + 1) * digamma(a),
)

invgauss = Positive(
    lambda z, mu: -LOG_ROOT_2_PI - 1.5 * np.log(z) - (z / mu - 1) ** 2 / (2 * z),
    is_open=True,
    mean=lambda mu: mu,
    var=lambda mu: mu**3,
)

beta = Family(
    lambda z, a, b: log_power(z, a - 1) + log_power(-z, b - 1, np.log1p, -1.0) - betaln(a, b),
    support=lambda a, b: (0.0, 1.0),
    cdf=lambda z, a, b: betainc(a, b, z),
    sf=lambda z, a, b: betainc(b, a, 1 - z),
    ppf=lambda q, a, b: betaincinv(a, b, q),
    isf=lambda q, a, b: 1 - betaincinv(b, a, q),
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
    entropy=lambda a, b: (
        betaln(a, b) - (a - 1) * digamma(a) - (b - 1) * digamma(b) + (a + b - 2) * digamma(a + b)
    ),
)


def _fisher(z: Value, dfn: Value, dfd: Value) -> Value:
    powers = log_power(z, dfn / 2 - 1) - (dfn + dfd) / 2 * np.log1p(dfn / dfd * z)
    return dfn / 2 * np.log(dfn / dfd) + powers - betaln(dfn / 2, dfd / 2)


f = Positive(
    _fisher,
    cdf=lambda z, n, d: betainc(n / 2, d / 2, n * z / (n * z + d)),
    sf=lambda z, n, d: betainc(d / 2, n / 2, d / (n * z + d)),
    mean=lambda n, d: _above(2, d, d / (d - 2)),
    var=lambda n, d: _above(4, d, 2 * d * d * (n + d - 2) / (n * (d - 2) ** 2 * (d - 4))),
)


def _over(function: Any, series: Any, c: Value, z: Value) -> Value:
    """`function(c * z) / c`, which is smooth through a shape `c` of 0."""
    is_near = abs(c * z) < 1e-3
    return np.where(is_near, z * np.polyval(series, c * z), function(c * z) / c)


_log_over = functools.partial(_over, np.log1p, [1 / 5, -1 / 4, 1 / 3, -1 / 2, 1])
_exp_over = functools.partial(_over, np.expm1, [1 / 120, 1 / 24, 1 / 6, 1 / 2, 1])


def _extreme(z: Value, c: Value) -> Value:
    y = _log_over(-c, z)  # which has Gumbel's distribution
    return np.where(np.isinf(y), -INF, (c - 1) * y - np.exp(-y))


genextreme = Family(
    _extreme,
    support=lambda c: (np.where(c < 0, 1 / c, -INF), np.where(c > 0, 1 / c, INF)),
    is_valid=np.isfinite,
    logcdf=lambda z, c: -np.exp(-_log_over(-c, z)),
    sf=lambda z, c: -np.expm1(-np.exp(-_log_over(-c, z))),
    ppf=lambda q, c: _exp_over(-c, -np.log(-np.log(q))),
    isf=lambda q, c: _exp_over(-c, -np.log(-np.log1p(-q))),
)

genpareto = _by_hazard(
    lambda z, c: _log_over(c, z),
    lambda hazard, c: _exp_over(c, hazard),
    log_density=lambda z, c: -(1 + c) * np.where((c == -1) & (z == 1), 0, _log_over(c, z)),
    support=lambda c: (0.0, np.where(c < 0, -1 / c, INF)),
    is_valid=np.isfinite,
)

FAMILIES = {name: x for name, x in globals().items() if isinstance(x, Family)}
