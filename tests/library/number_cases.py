"""Calls that compute with arrays. `inputs.py` says what each parameter gets."""

import math

import numpy as np
from library.quirks import unless
from numpy.polynomial import chebyshev, polynomial
from scipy import linalg, ndimage, signal, special, stats
from scipy.spatial import distance
from scipy.stats import norm

from compiler.ir import offered

UFUNCS = [
    lambda x: (np.square(x), np.square(x, dtype=float), np.conjugate(x)),
    lambda x: np.positive(x),
    lambda x: np.reciprocal(np.where(x == 0, 3, x)),
    lambda x: (np.fabs(x), np.modf(x)),
    lambda x, u: (np.float_power(x * x, u), np.logical_xor(x, u > 0)),
    lambda x, u: (np.divmod(x, u), np.fmax(x, u), np.fmin(x, 1)),
    lambda x, u: (np.logaddexp2(x, u), np.heaviside(x, u)),
    lambda x: (np.deg2rad(x), np.radians(x), np.rad2deg(x), np.degrees(x)),
    lambda v, i: np.ldexp(v, 3 * i - 2),
    lambda i: (np.gcd(6 * i, -9), np.lcm(i, 4)),
    lambda x: (np.cumprod(x), x.cumprod(0), np.cumprod(x, 1, float)),
    lambda x: (np.cumulative_sum(x, axis=0, include_initial=True), np.cumulative_prod(x, axis=1)),
    lambda t: (np.add.reduce(t, (0, 2), keepdims=True), np.maximum.reduce(t, None, initial=1)),
    lambda t: np.logaddexp.reduce(t * 1.0, 1, where=t > 0, initial=0.5, keepdims=True),
    lambda x, u: (np.minimum.accumulate(x, 1), np.multiply.outer(x, u)),
]

LOGIC = [
    lambda x: (np.any(x), (x > 1).any(0), np.any(x, 1, keepdims=True, where=x < 0)),
    lambda x: (np.all(x), (x > -1).all(0), np.all(x > 1, where=x > 0)),
    lambda x: (np.count_nonzero(x), np.count_nonzero(x > 0, axis=1, keepdims=True)),
    lambda x: (np.isposinf(x), np.isneginf(x)),
    lambda x, y: (np.isclose(x, y, atol=1), np.isclose(x, x, equal_nan=True), np.isclose(x, 1)),
    lambda x, y: (np.allclose(x, x), np.allclose(x, y)),
    lambda v, u: (np.array_equal(v, v), np.array_equal(v, u), np.array_equal(v, v, True)),
    lambda v, s: (np.isscalar(v), np.isscalar(s), np.iscomplexobj(v), np.isrealobj(v)),
    lambda v, i: np.zeros(2, np.result_type(v, i, np.float32)),
]

MATHEMATICS = [
    lambda x, u: (np.clip(x, -1, 300), x.clip(max=u), np.clip(x, a_min=0.5, a_max=None)),
    lambda x: (np.round(x), np.around(x, 1), (x * 12).round(-1), np.fix(x)),
    lambda x: (np.nan_to_num(x), np.nan_to_num(x, nan=2, posinf=3, neginf=-4)),
    lambda x: (np.sinc(x), np.sinc(x / 200)),
    lambda x, s: (np.diff(x), np.diff(x, 2, 0), np.diff(x, axis=0, prepend=s, append=x)),
    lambda x, s: np.ediff1d(x, to_end=s, to_begin=[s, s]),
    lambda x, s: (np.gradient(x * 1), np.gradient(x * 1, s, axis=0)),
    unless(
        lambda x, p: np.gradient(x * 1, np.cumsum(p * 1.0 + 1), 0.5, edge_order=2),
        special="which infinities cancel depends on the order of the terms",
    ),
    lambda x, v: (np.trapezoid(x), np.trapezoid(x, dx=0.1, axis=0)),
    lambda x, v: (np.trapezoid(x, v, axis=0), np.trapezoid(x, x)),
    lambda x: (np.unwrap(x * 4.0), np.unwrap(x * 1.0, axis=0, period=1.3)),
    lambda x, v, w: np.interp(x, np.arange(v.size) / 2 - 1, w),
    unless(
        lambda x, v, p: np.interp(x, np.cumsum(np.nan_to_num(p, posinf=1) > -9) * 0.3, v, 7, 8),
        empty="newer NumPy takes an empty table if nothing is looked up in it",
    ),
    lambda v, u: np.interp(v * 3.0, [0.2, 2.5, 1.4], [u.sum(), 1, 2], period=2),
    lambda v, x: (np.polyval(v, x), np.polyval([1, 0, 2], x), np.polyder(v, 2)),
    unless(
        lambda x, v: (polynomial.polyval(x, v), chebyshev.chebval(x / 2, v)),
        special="which infinities cancel depends on the order of the terms",
    ),
    lambda v: (np.vander(v), np.vander(v, 3, increasing=True)),
    lambda v, u: [np.convolve(v, u, mode) for mode in ("full", "same", "valid")],
    lambda v, u: [np.correlate(v, u, mode) for mode in ("full", "same", "valid")],
    lambda v, u: (np.convolve(u[1:], v, "same"), np.correlate(u[1:], v, "same")),
    lambda v: (np.hanning(v.size), np.hamming(v.size), np.blackman(v.size)),
]

STATISTICS = [
    lambda t, i: (np.mean(t), t.mean((0, 2), keepdims=True), np.mean(i, 0, np.float32)),
    lambda x, s: (np.mean(x, 0, where=x > -1), np.mean(s), np.mean([s, 1])),
    lambda x: (np.var(x), x.var(0, ddof=1), np.var(x, 1, correction=3, keepdims=True)),
    lambda x, k: (np.std(x, 0, ddof=k), x.std(), np.std(x, where=x > -1)),
    lambda x, v: (np.average(x, 1, returned=True), np.average(x, 0, v, True, keepdims=True)),
    lambda x, y: np.average(x, weights=y),
    lambda x: (np.ptp(x), np.ptp(x, 0, keepdims=True)),
    lambda v, w, c: (np.cov(v), np.cov(v, w, bias=True), np.cov(c, rowvar=False, ddof=0)),
    lambda c, i: np.cov(c.T, fweights=i + 1, aweights=np.exp(i)),
    lambda v, w: np.corrcoef(v, w),
    lambda x: (np.nansum(x, 0), np.nanprod(x), np.nancumsum(x, 1), np.nancumprod(x)),
    lambda x: (np.nanmean(x, 0), np.nanvar(x, 1, ddof=1), np.nanstd(x, keepdims=True)),
    lambda x, u: (np.nanmean(x, 1, where=u > -1), np.nanstd(x, where=u > -1)),
    lambda x, u: (np.nanmax(x, 1, initial=1, where=u > -1), np.nanmin(x, 0, initial=1)),
    lambda x: (np.nanmax(x, 0), np.nanmin(x), np.nanargmax(x), np.nanargmin(x, 1)),
    unless(
        lambda t: (np.median(t), np.median(t, 1), np.median(t, (0, 2), keepdims=True)),
        empty="NumPy fails on a tuple of empty axes",
    ),
    unless(
        lambda x: (np.quantile(x, 0.3), np.percentile(x, [0, 45, 100], 0, keepdims=True)),
        bool="NumPy cannot blend booleans",
    ),
    lambda x: [np.quantile(x, 0.4, 0, method=m) for m in ("lower", "higher", "nearest")],
    unless(
        lambda v, p: (np.quantile(v, 0.3, method="midpoint"), np.quantile(v, np.cos(p * 1.0) ** 2)),
        bool="NumPy cannot blend booleans",
    ),
    unless(
        lambda x: (np.nanmedian(x, 0), np.nanquantile(x, 0.3), np.nanpercentile(x, 45, 1)),
        bool="NumPy cannot blend booleans",
    ),
]

PRODUCTS = [
    lambda x, u, s: (np.dot(x, u), x.dot(x.T), np.dot(s, u), np.dot(u, 2.0)),
    lambda t, x: (np.dot(x.T, t), np.inner(t, x), np.vdot(x, x)),
    lambda v, u: (np.outer(v, u), np.linalg.outer(v, u), np.inner(v, v)),
    lambda t, x: (np.tensordot(t, x), np.tensordot(x, t, ([1, 0], [2, 1]))),
    lambda v, u: np.linalg.tensordot(v, u, axes=0),
    lambda x, u: (np.vecdot(x, u), np.linalg.vecdot(x, x, axis=0), np.linalg.matmul(x, u)),
    lambda t, v, u: (np.matvec(t, u), np.vecmat(v, t)),
    lambda v, x, u: np.linalg.multi_dot([v, x, x.T, x, u]),
    lambda x, u: (np.kron(x, u), np.kron(u, 2)),
    lambda c: (np.cross(c, c[::-1]), np.cross(c.T, [1, 0, 2], axisa=0, axisc=0)),
    lambda c: (
        np.linalg.cross(c, c * c),
        np.cross(c[:, :2], c[:, 1:]) if offered.NUMPY < (2, 5) else c,
    ),
    lambda t, x: (np.einsum("bij,kj->bik", t, x), np.einsum("...ij,ij", t, x)),
    lambda t: (np.einsum("bij,bkj->kbi", t, t), np.einsum("bij->j", t), np.einsum("cba", t)),
    lambda q, v: (np.einsum("ii", q), np.einsum("ii,i,...i", q, v, q), np.einsum("ii->i", q)),
    lambda x, v, u: np.einsum("i,ij,j,k->k", v, x, u, u, optimize=True),
    lambda x, s: (np.einsum("ij,ij->i", x, x.sum(0, keepdims=True)), np.einsum(",ij", s, x)),
    lambda t, u: (np.einsum(t, [..., 0, 1], u, [1], [0, ...]), np.einsum(u, [3], u, [3])),
]

NORMS = [
    lambda t, v: (np.linalg.norm(t), np.linalg.norm(t, axis=1, keepdims=True), np.linalg.norm(v)),
    lambda v: [np.linalg.norm(v, order) for order in (0, 1, 3, 0.5, np.inf)],
    lambda x: [np.linalg.norm(x, order) for order in ("fro", 1, -1, np.inf, -np.inf)],
    lambda v, k: (np.linalg.norm(v, k + 1), np.linalg.norm(v, k - 2)),
    lambda t: (np.linalg.vector_norm(t, axis=(0, 2), ord=1), np.linalg.matrix_norm(t, ord=1)),
]

LINALG = [
    lambda q, v, x: (np.linalg.solve(q, v), np.linalg.solve(q, x)),
    lambda b, u, q, t: (np.linalg.solve(b, u), np.linalg.solve(q, t)),
    lambda q, b: (np.linalg.inv(q), np.linalg.inv(b)),
    lambda q, b: (np.linalg.det(q / 4), np.linalg.det(b)),
    unless(
        lambda q, b: (tuple(np.linalg.slogdet(q)), np.linalg.slogdet(b).logabsdet),
        special="the sign of a NaN determinant depends on the LAPACK",
    ),
    lambda q: np.linalg.cholesky(q[::-1] / 4 + np.eye(q.shape[0])),
    unless(
        lambda b: np.linalg.cholesky(b @ b.mT, upper=True),
        special="how far a NaN spreads depends on the LAPACK",
    ),
    lambda b: [np.linalg.matrix_power(b / 4, power) for power in (-2, 0, 1, 5)],
    unless(
        lambda v, x, p: (np.polyfit(v, x, 2), np.polyfit(v, v * v * v, 1, w=p)),
        bool="NumPy only warns of too few points",
        tiny="NumPy only warns of too few points",
        special="LAPACK prints complaints",
    ),
]

MATH = [
    lambda s: (math.sin(s), math.cos(s), math.tan(s), math.sinh(s), math.cosh(s), math.tanh(s)),
    unless(
        lambda p: [f(p[0]) for f in (math.asin, math.acos, math.atan, math.asinh, math.atanh)],
        int32="`math` raises outside its domain",
        uint8="`math` raises outside its domain",
        bool="`math` raises outside its domain",
        special="`math` raises outside its domain",
    ),
    lambda p: [f(p[0]) for f in (math.log, math.log2, math.log10, math.log1p, math.sqrt)],
    lambda s: [f(s) for f in (math.exp, math.exp2, math.expm1, math.cbrt, math.fabs, math.erf)],
    unless(
        lambda s: [f(s) for f in (math.degrees, math.radians, math.erfc, math.gamma, math.lgamma)],
        int32="`math` raises outside its domain",
        uint8="`math` raises outside its domain",
        bool="`math` raises outside its domain",
    ),
    lambda s: [f(s) for f in (math.floor, math.ceil, math.modf)] + [math.trunc(float(s))],
    lambda s: [f(s) for f in (math.isnan, math.isinf, math.isfinite)],
    lambda s: (math.atan2(s, 2), math.copysign(2, s), math.fmod(s, 0.3), math.hypot(s, 1, 2)),
    lambda s: (math.acosh(2 + s * s), math.log(3, 2 + s * s), math.pow(2, s)),
    lambda s, k: (math.isclose(s, s * 1.01, rel_tol=0.1), math.exp(k) * np.float32(2)),
    unless(
        lambda v, w: (math.dist(v, w), math.fsum(v), math.prod(v), math.prod([v, w], start=2)),
        empty="Python's empty product is an int",
    ),
    lambda k: (math.gcd(k * 6, 8), math.factorial(k + 3)),
]

SCIPY = [
    lambda x: [f(x * 3.0) for f in (special.erf, special.erfc, special.ndtr)],
    lambda x: special.erfcx(x * 2.0 + 2),
    lambda x: [f(x * 3.0) for f in (special.expit, special.log_expit, special.log_ndtr)],
    lambda x: [f(x * 3.0 + 0.01) for f in (special.gamma, special.gammaln, special.digamma)],
    lambda p: [f(p * 1.0) for f in (special.logit, special.ndtri, special.entr, special.log1p)],
    lambda p: (special.erfinv(p * 2.0 - 1), special.expm1(p * 1.0), special.softplus(p * 1.0)),
    lambda v, p: (special.xlogy(v * 1.0, p), special.xlog1py(v * 1.0, p), special.huber(1.0, v)),
    lambda p, v: special.rel_entr(p * 1.0, v * v),
    lambda v: [f(2.5, np.tanh(v * 1.0) + 1.1) for f in (special.betaln, special.beta)],
    lambda v, i: (special.factorial(3.0 * i - 1), special.beta(np.tanh(v * 1.0) / 3 - 0.5, 2.0)),
    unless(
        lambda x: (special.logsumexp(x * 1.0), special.logsumexp(x * 1.0, 0, keepdims=True)),
        empty="SciPy is not consistent about empty axes",
    ),
    unless(
        lambda x, u: special.logsumexp(x * 1.0, 1, b=np.cos(u * 2.0), return_sign=True),
        empty="SciPy is not consistent about empty axes",
    ),
    unless(
        lambda x: (special.softmax(x * 1.0), special.log_softmax(x * 1.0, axis=1)),
        empty="SciPy is not consistent about empty axes",
    ),
]

SCIPY_LINALG = [
    lambda q, v: (linalg.solve(q * 1.0, v * 1.0), linalg.inv(q * 1.0), linalg.det(q / 4)),
    lambda q, v: [
        linalg.solve(q[::-1] + 9.0 * np.eye(v.size), v, assume_a=a) for a in ("pos", "sym")
    ],
    lambda q, x: linalg.solve_triangular(q[::-1] * 1.0, x * 1.0, "T", lower=True),
    lambda q, v: linalg.solve_triangular(q / 9, v * 1.0, unit_diagonal=True),
    lambda q: linalg.cholesky(q[::-1] / 4 + np.eye(q.shape[0])),
    lambda q, v: linalg.cho_solve(linalg.cho_factor(q[::-1] / 4 + np.eye(v.size), True), v * 1.0),
]

samples = dict.fromkeys(["special", "empty", "bool"], "SciPy has its own rules for odd samples")
SCIPY_STATS = [
    lambda x, u: [f(x * 1.0, u, 2.0) for f in (norm.pdf, norm.logpdf, norm.cdf)],
    lambda x, s: [f(x * 1.0, scale=np.cos(s * 1.0)) for f in (norm.sf, norm.logsf, norm.logcdf)],
    lambda p, v: norm.ppf(p * 1.0, v, 3),
    unless(
        lambda p, x: (stats.entropy(p * 1.0), stats.entropy(x * x * 1.0, p[:, None] * 1.0, 2)),
        **samples,
    ),
    unless(
        lambda c: (stats.zscore(c * 1.0, 0, 1), stats.skew(c * 1.0), stats.kurtosis(c * 1.0, None)),
        **samples,
        tiny="a sample of one or two has no shape",
    ),
    lambda p: [f(2.5, p * 0.9) for f in (special.gammainc, special.gammaincc, special.stdtr)],
    lambda p: [f(2.5, p * 0.9) for f in (special.gammaincinv, special.gammainccinv)],
    unless(
        lambda p: (
            [special.betainc(2, 0.5, p * 0.9), special.betaincinv(2, 0.5, p * 0.9)]
            + [special.stdtrit(2.5, p * 0.9)]
        ),
        special="SciPy's releases differ outside the domain",
    ),
]

points = {"tiny": "a symbolic size of 1 cannot be squeezed", "empty": "SciPy fails in its own way"}
points["special"] = "SciPy spreads NaNs in its own way"
normal, student = stats.multivariate_normal, stats.multivariate_t


def covariance(x):
    return 1.0 * x.T @ x + np.eye(x.shape[1])


def shares(x):
    weights = np.exp(np.sin(np.float64(x)))
    return weights / weights.sum(0)


SCIPY_VECTORS = [
    unless(lambda x, u, y: normal.logpdf(x, u, covariance(y)), **points),
    unless(lambda t, u: (normal.pdf(t, u, 2.0), normal.logpdf(u, u * 0.5, u * u + 1.0)), **points),
    unless(lambda x, y: normal(cov=covariance(y), allow_singular=True).logpdf(x), **points),
    unless(lambda v, s, y: (normal.pdf(v, s), normal.entropy(cov=covariance(y))), **points),
    unless(lambda x, u, y: (student.logpdf(x, u, covariance(y), 3), student.pdf(x, u)), **points),
    unless(
        lambda x, v: [
            f(shares(x), shares(v) * 9) for f in (stats.dirichlet.logpdf, stats.dirichlet.pdf)
        ],
        **points,
    ),
    unless(
        lambda v: [getattr(stats.dirichlet(shares(v)), f)() for f in ("mean", "var", "entropy")],
        **points,
    ),
    unless(
        lambda i, v: (
            [f(i, i.sum(), shares(v)) for f in (stats.multinomial.logpmf, stats.multinomial.pmf)]
            + [stats.multinomial.mean(4, shares(v))]
        ),
        **points,
    ),
]

lapack = {"special": "LAPACK spreads NaNs in its own way"}
DECOMPOSITIONS = [
    unless(lambda q, b: (tuple(np.linalg.eigh(q)), np.linalg.eigh(b, "U").eigenvectors), **lapack),
    unless(lambda q, b: (np.linalg.eigvalsh(q), np.linalg.eigvalsh(b, UPLO="U")), **lapack),
    unless(
        lambda q: [x.real for x in np.linalg.eig(q / 9 + np.diag(np.arange(len(q)) * 3))], **lapack
    ),
    unless(lambda q: np.linalg.eigvals(q / 9 + np.diag(np.arange(len(q)) * 3)).real, **lapack),
    unless(lambda x, t: (np.linalg.svd(x.T, False), np.linalg.svd(t, False).U), **lapack),
    unless(lambda q, x: (np.linalg.svd(q[1:]), np.linalg.svd(x).Vh[:1]), **lapack),
    unless(lambda t, b: (np.linalg.svdvals(t), np.linalg.svd(b, compute_uv=False)), **lapack),
    unless(lambda q: np.linalg.svd(q, hermitian=True), **lapack, bool="ties have no order"),
    unless(lambda x, t: (np.linalg.qr(x), np.linalg.qr(x.T), np.linalg.qr(t, "r")), **lapack),
    unless(lambda q: np.linalg.qr(q[:, 1:], "complete"), **lapack),
    unless(
        lambda x, t: (np.linalg.matrix_rank(x @ x.T * 1.0), np.linalg.matrix_rank(t, 1.1)),
        **lapack,
        empty="NumPy's releases differ",
    ),
    unless(
        lambda b: [np.linalg.cond(b, p) for p in (None, -2, 1, "fro")], **lapack, bool="singular"
    ),
    unless(lambda x: [np.linalg.norm(x, order) for order in (2, -2, "nuc")], **lapack),
    unless(lambda t: np.linalg.matrix_norm(t, ord="nuc", keepdims=True), **lapack),
]

scipys = {**lapack, "empty": "SciPy is not consistent about empty matrices"}
scipys |= dict.fromkeys(
    ["bool", "uint8"], "SciPy picks float32, in which a tie may break either way"
)
SCIPY_DECOMPOSITIONS = [
    # The signs of its vectors jump about, so differences mean something only for their squares.
    unless(lambda q: ([x * x for x in linalg.eigh(q)], linalg.eigvalsh(q, lower=False)), **scipys),
    unless(lambda q, x: linalg.eigh(q * 1.0, covariance(x.T)), **scipys),
    unless(lambda q: linalg.eigvalsh(q, subset_by_index=[0, len(q) // 2]), **scipys),
    unless(lambda x: (linalg.svd(x, False), linalg.svdvals(x), linalg.norm(x, 2)), **scipys),
    unless(
        lambda x, q: (linalg.qr(x, mode="economic"), linalg.qr(q), linalg.qr(x, mode="r")), **scipys
    ),
    unless(lambda x, q: (linalg.pinv(x), linalg.pinvh(q), linalg.pinv(x, atol=0.9)), **scipys),
    unless(lambda x, y, v: (linalg.lstsq(x, y), linalg.lstsq(x, v)[0]), **scipys),
    unless(lambda x, q: (linalg.polar(x), linalg.polar(q, "left")), **scipys),
    unless(lambda q: linalg.orthogonal_procrustes(q, q[::-1] + 1), **scipys),
    unless(lambda x: linalg.sqrtm(covariance(x)), **scipys),
]

LEAST_SQUARES = [
    unless(lambda x, v: np.linalg.lstsq(x, v, rcond=None), **lapack),
    unless(lambda x, y: np.linalg.lstsq(x.T, y.T[:, :2]), **lapack, empty="LAPACK's own rules"),
    unless(lambda x, q: (np.linalg.pinv(x), np.linalg.pinv(x.T), np.linalg.pinv(q)), **lapack),
]

finite = {"special": "SciPy spreads NaNs in its own way"}
SCIPY_MATRICES = [
    unless(lambda q: (linalg.expm(q / 3), linalg.expm(q / 900)), **finite),
    lambda x, v, s: linalg.block_diag(x, v, s, x.T),
]

metrics = ["euclidean", "sqeuclidean", "cityblock", "chebyshev"]
SCIPY_DISTANCES = [
    unless(lambda x, y: [distance.cdist(x, y[1:], metric) for metric in metrics], **finite),
    unless(lambda c: (distance.cdist(c, c), distance.pdist(c)), **finite),
    unless(lambda c: distance.pdist(c + 0.1, "cosine"), **finite),
]

images = {**finite, "empty": "SciPy is not consistent about empty images"}
signals = {**images, "bool": "SciPy is not consistent about bools"}
SCIPY_SIGNAL = [
    unless(
        lambda x, y: [
            f(x, y[:4, :2], mode)
            for f in (signal.convolve, signal.correlate, signal.convolve2d, signal.correlate2d)
            for mode in ("full", "same", "valid")
        ],
        **signals,
    ),
    unless(
        lambda x, y: [signal.convolve2d(x, y, "same", b, 2) for b in ("fill", "wrap", "symm")],
        **signals,
    ),
    unless(lambda v, u: (signal.correlate(u, v, "same"), signal.convolve(v, u)), **signals),
]

edges = ["reflect", "mirror", "nearest", "wrap", "constant"]
SCIPY_NDIMAGE = [
    unless(lambda x, y: [ndimage.convolve(x * 1.0, y[:4], mode=m) for m in edges], **images),
    unless(lambda v, w: ndimage.correlate(v * 1.0, w[:2], mode="constant", cval=2), **images),
    unless(lambda x: ndimage.gaussian_filter(x * 1.0, (1.2, 0), mode="nearest"), **images),
    unless(lambda x, s: ndimage.gaussian_filter1d(x * 1.0, np.cos(s * 1.0) + 1.2, 0), **images),
    unless(lambda x: ndimage.uniform_filter(x * 1.0, (2, 3)), **images),
    unless(lambda x: (ndimage.laplace(x * 1.0), ndimage.sobel(x * 1.0, 0)), **images),
]
