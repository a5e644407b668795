"""The discrete distributions, at location 0."""

from __future__ import annotations

import functools
from typing import Any

from compiler.ir.offered import np
from compiler.ir.value import Value

from ...maths.incomplete import betainc, gammainc, gammaincc
from ...maths.special_functions import betaln, gammaln, xlog1py, xlogy
from ..special import entr
from .families import INF, Family

Counts = functools.partial(Family, is_discrete=True, support=lambda *_: (0.0, INF))


def _is_count(n: Any) -> Any:
    return (n >= 0) & (n == np.floor(n))


def _is_probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


def log_choose(n: Value, k: Value) -> Value:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


bernoulli = Counts(
    lambda k, p: np.where(k == 1, np.log(p), np.log1p(np.where(np.isnan(k), np.nan, -p))),
    support=lambda p: (0.0, 1.0),
    is_valid=_is_probability,
    density=lambda k, p: k * p + (1 - k) * (1 - p),
    cdf=lambda k, p: 1 - p + k,
    sf=lambda k, p: p + k,
    mean=lambda p: p,
    var=lambda p: p * (1 - p),
    entropy=lambda p: entr(p) + entr(1 - p),
)

binom = Counts(
    lambda k, n, p: log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
    support=lambda n, p: (0.0, n),
    is_valid=lambda n, p: _is_count(n) & _is_probability(p),
    cdf=lambda k, n, p: betainc(n - k, k + 1, 1 - p),
    sf=lambda k, n, p: betainc(k + 1, n - k, p),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
)

betabinom = Counts(
    lambda k, n, a, b: log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b),
    support=lambda n, a, b: (0.0, n),
    is_valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    mean=lambda n, a, b: n * a / (a + b),
    var=lambda n, a, b: n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1)),
)

poisson = Counts(
    lambda k, mu: xlogy(k, mu) - mu - gammaln(k + 1),
    is_valid=lambda mu: mu >= 0,
    cdf=lambda k, mu: gammaincc(k + 1, mu),
    sf=lambda k, mu: gammainc(k + 1, mu),
    mean=lambda mu: mu,
    var=lambda mu: mu,
)

geom = Counts(
    lambda k, p: xlog1py(k - 1, -p) + np.log(p),
    support=lambda p: (1.0, INF),
    is_valid=lambda p: (p > 0) & (p <= 1),
    cdf=lambda k, p: -np.expm1(k * np.log1p(-p)),
    logsf=lambda k, p: k * np.log1p(-p),
    mean=lambda p: 1 / p,
    var=lambda p: (1 - p) / (p * p),
    entropy=lambda p: (entr(p) + entr(1 - p)) / p,
)

nbinom = Counts(
    lambda k, n, p: log_choose(n + k - 1, k) + n * np.log(p) + xlog1py(k, -p),
    is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    cdf=lambda k, n, p: betainc(n, k + 1, p),
    sf=lambda k, n, p: betainc(k + 1, n, 1 - p),
    mean=lambda n, p: n * (1 - p) / p,
    var=lambda n, p: n * (1 - p) / (p * p),
)

hypergeom = Counts(
    lambda k, M, n, N: log_choose(n, k) + log_choose(M - n, N - k) - log_choose(M, N),
    support=lambda M, n, N: (np.maximum(N - (M - n), 0), np.minimum(n, N)),
    is_valid=lambda M, n, N: (
        (M > 0) & _is_count(M) & _is_count(n) & _is_count(N) & (n <= M) & (N <= M)
    ),
    mean=lambda M, n, N: n * N / M,
    var=lambda M, n, N: n * N * (M - n) * (M - N) / (M * M * (M - 1)),
)

randint = Counts(
    lambda k, low, high: np.where(np.isnan(k), np.nan, -np.log(high - low)),
    support=lambda low, high: (low, high - 1),
    is_valid=lambda low, high: _is_count(abs(low)) & _is_count(high - low - 1),
    cdf=lambda k, low, high: (k - low + 1) / (high - low),
    sf=lambda k, low, high: (high - k - 1) / (high - low),
    mean=lambda low, high: (low + high - 1) / 2,
    var=lambda low, high: ((high - low) ** 2 - 1) / 12,
    entropy=lambda low, high: np.log(high - low),
)

FAMILIES = {name: x for name, x in globals().items() if isinstance(x, Family)}
