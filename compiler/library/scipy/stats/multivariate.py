"""The distributions of vectors, with SciPy's rules for their shapes.

A normal's density is the standard one at `solve(cholesky(cov), x - mean)`, over that factor's
determinant.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from compiler.errors import ShapeError, UnsupportedError
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.structured import branch
from compiler.ir.value import Value
from compiler.ops.algorithms.matrices import substitute
from compiler.ops.casts import stop_gradient
from compiler.ops.checks import conform, require

from ...arguments import asarray, expect_ndim
from ...arrays.creation import finite, zeros
from ...arrays.diagonals import eye
from ...linalg.decompositions import symmetric
from ...maths.special_functions import digamma, gammaln, xlogy

LOG_2_PI = math.log(2 * math.pi)
NEGLIGIBLE = 1e6 * np.finfo(float).eps  # of the largest variance, as in SciPy


def _parameters(mean: Any, cov: Any) -> tuple[Value, Value]:
    """A vector, and a matrix in place of a number or a diagonal."""
    if hasattr(cov, "whiten"):
        advice = "Pass the matrix itself."
        raise UnsupportedError("a scipy.stats.Covariance is not supported", advice)
    cov = finite(expect_ndim(asarray(1 if cov is None else cov, float), 0, 2))
    mean = zeros(cov.shape[0] if cov.ndim == 2 else 1) if mean is None else asarray(mean, float)
    if mean.size == 1:
        return np.reshape(mean, 1), np.reshape(cov, (1, 1))
    (n,) = expect_ndim(mean, 1, 1).shape
    return mean, conform(cov, (n, n)) if cov.ndim == 2 else conform(cov, (n,) * cov.ndim) * eye(n)


def _deviations(x: Any, mean: Value) -> Value:
    """With the points along all but the last axis."""
    x = asarray(x, float)
    return (x[..., None] if mean.size == 1 and x.ndim == 1 else x) - mean


def _whitened(deviations: Value, low: Value) -> tuple[Value, Value]:
    """The squares of the Mahalanobis distances, and the logarithm of the determinant."""
    points = deviations.shape[:-1]
    rows = np.reshape(deviations, (math.prod(points), low.shape[0]))
    white = substitute(low, rows.T, lower=True)
    return np.reshape(np.sum(white * white, 0), points), 2 * np.sum(np.log(np.diagonal(low)))


def _regular(deviations: Value, low: Value) -> Value:
    squares, logdet = _whitened(deviations, low)
    return -(squares + logdet + value(low.shape[0]) * LOG_2_PI) / 2


def _factor(cov: Value) -> Value:
    """Cholesky's, or zeros, which no solve takes, if the smallest variance is negligible."""
    low = np.linalg.cholesky(cov)
    # The determinant and the trace bound it from below, which spares most matrices their spectrum.
    logs = np.log(np.diagonal(low) ** 2 / np.mean(np.diagonal(cov)))
    is_clear = np.exp(np.sum(logs) - 1) / value(cov.shape[0]) > NEGLIGIBLE

    def by_spectrum() -> list[Value]:
        spectrum = np.linalg.eigvalsh(cov)
        return [spectrum[0] > NEGLIGIBLE * spectrum[-1]]

    (is_regular,) = branch(is_clear, lambda: [is_clear], by_spectrum)
    return np.where(is_regular, low, 0)


def _spectrum(cov: Value) -> tuple[Value, Value]:
    """The variances along the principal axes, and the size up to which one counts as 0."""
    spectrum = np.linalg.eigvalsh(cov)
    small = NEGLIGIBLE * np.max(abs(spectrum))
    problem = "the covariance must be positive semidefinite"
    require(np.all(spectrum >= -small), problem, error="value")
    return spectrum, small


def _perhaps_singular(deviations: Value, cov: Value) -> Value:
    """A density on the subspace that `cov` spans."""
    spectrum, small = _spectrum(cov)
    kept = spectrum > small

    def singular() -> list[Value]:
        whole = symmetric(cov)
        solved = deviations @ np.linalg.pinv(whole, NEGLIGIBLE)
        logdet = np.sum(np.where(kept, np.log(spectrum) + LOG_2_PI, 0))
        is_on = np.linalg.norm(deviations - solved @ whole, axis=-1) < 1e3 * small
        return [np.where(is_on, -(np.sum(solved * deviations, -1) + logdet) / 2, -np.inf)]

    return branch(np.all(kept), lambda: [_regular(deviations, np.linalg.cholesky(cov))], singular)[
        0
    ]


def normal_logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Value:
    mean, cov = _parameters(mean, cov)
    if allow_singular:
        return np.squeeze(_perhaps_singular(_deviations(x, mean), cov))
    return np.squeeze(_regular(_deviations(x, mean), _factor(cov)))


def normal_entropy(mean: Any = None, cov: Any = 1) -> Value:
    spectrum, small = _spectrum(_parameters(mean, cov)[1])
    return np.sum(np.where(spectrum > small, np.log(spectrum) + LOG_2_PI + 1, 0)) / 2


def student_logpdf(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Value:
    loc, shape = _parameters(loc, shape)
    df, n = asarray(1 if df is None else df, float), asarray(value(loc.size), float)
    require(df > 0, "`df` must be greater than zero", error="value")
    squares, logdet = _whitened(_deviations(x, loc), np.linalg.cholesky(shape))
    nu = np.where(np.isinf(df), 1, df)
    scale = gammaln((nu + n) / 2) - gammaln(nu / 2) - n / 2 * np.log(nu * math.pi)
    heavy = scale - (nu + n) / 2 * np.log1p(squares / nu)
    return np.squeeze(np.where(np.isinf(df), -(squares + n * LOG_2_PI) / 2, heavy) - logdet / 2)


def _concentrations(alpha: Any) -> Value:
    alpha = expect_ndim(asarray(alpha, float), 1, 1)
    require(~np.any(alpha <= 0), "every concentration must be greater than 0", error="value")
    return alpha


def _log_beta(alpha: Value) -> Value:
    return np.sum(gammaln(alpha)) - gammaln(np.sum(alpha))


def dirichlet_logpdf(x: Any, alpha: Any) -> Value:
    """The components lie along the first axis, and the last of them may be left out."""
    alpha, x = _concentrations(alpha), expect_ndim(asarray(x, float), 1, 2)
    if x.shape[0] + 1 == alpha.size:
        x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
    x, powers = conform(x, (alpha.size, *x.shape[1:])), alpha[:, None] if x.ndim == 2 else alpha
    outside = np.any((x < 0) | (x > 1)) | np.any(abs(np.sum(x, 0) - 1) > 1e-9)
    require(~outside, "a point must be at least 0, and add up to 1", error="value")
    problem = "a component must be greater than 0 if its concentration is less than 1"
    require(~np.any((x == 0) & (powers < 1)), problem, error="value")
    return np.squeeze(np.sum(xlogy(powers - 1, x), 0) - _log_beta(alpha))


def dirichlet_mean(alpha: Any) -> Value:
    alpha = _concentrations(alpha)
    return np.squeeze(alpha / np.sum(alpha))


def dirichlet_var(alpha: Any) -> Value:
    mean = dirichlet_mean(alpha)
    return mean * (1 - mean) / (np.sum(asarray(alpha)) + 1)


def dirichlet_entropy(alpha: Any) -> Value:
    alpha = _concentrations(alpha)
    total = np.sum(alpha)
    return _log_beta(alpha) + np.sum((alpha - 1) * (digamma(total) - digamma(alpha)))


def _trials(n: Any, p: Any) -> tuple[Value, Value, Value]:
    """With where they are not valid. As in SciPy, the last probability is what the others leave."""
    p = expect_ndim(asarray(p), 1)
    eps = 10 * np.finfo(np.promote_types(p.dtype, np.float32)).eps
    p, n = asarray(p, float), asarray(asarray(n, int), float)
    rest = 1 - np.sum(p[..., :-1], -1, keepdims=True)
    # SciPy keeps a last item that is right but for rounding. No step is as small as that.
    last = rest + stop_gradient(np.where(abs(rest - p[..., -1:]) > eps, 0, p[..., -1:] - rest))
    p = conform(np.concatenate([p[..., :-1], last], -1), p.shape)
    return n, p, (n < 0) | np.any((p < 0) | (p > 1), -1)


def multinomial_logpmf(x: Any, n: Any, p: Any) -> Value:
    (n, p, is_wrong), x = _trials(n, p), asarray(x, float)
    if not x.ndim:
        raise ShapeError("the counts of a multinomial must be an array")
    x = conform(x, (*x.shape[:-1], p.shape[-1]))
    counts = np.trunc(x)
    outside = np.any((counts != x) | (counts < 0), -1) | (np.sum(counts, -1) != n)
    log = gammaln(n + 1) + np.sum(xlogy(counts, p) - gammaln(counts + 1), -1)
    return np.where(is_wrong, np.nan, np.where(outside, -np.inf, log))


def multinomial_mean(n: Any, p: Any) -> Value:
    n, p, is_wrong = _trials(n, p)
    return np.where(is_wrong[..., None], np.nan, n[..., None] * p)


def _exp(logarithm: Callable[..., Value]) -> Callable[..., Value]:
    return functools.wraps(logarithm)(lambda *args, **kwargs: np.exp(logarithm(*args, **kwargs)))


METHODS: dict[str, dict[str, Any]] = {
    "multivariate_normal": {
        "logpdf": normal_logpdf,
        "pdf": _exp(normal_logpdf),
        "entropy": normal_entropy,
    },
    "multivariate_t": {"logpdf": student_logpdf, "pdf": _exp(student_logpdf)},
    "dirichlet": {
        "logpdf": dirichlet_logpdf,
        "pdf": _exp(dirichlet_logpdf),
        "mean": dirichlet_mean,
        "var": dirichlet_var,
        "entropy": dirichlet_entropy,
    },
    "multinomial": {
        "logpmf": multinomial_logpmf,
        "pmf": _exp(multinomial_logpmf),
        "mean": multinomial_mean,
    },
}
