"""A typical use of each entry of the library's table, as a line in which `f` is the entry.

    "f(x, axis=0)": "sum mean"      stands for      np.sum(x, axis=0)  and  np.mean(x, axis=0)

The other letters are the arguments that `inputs` makes. A ufunc needs no line.
"""

import numpy as np


def inputs(n: int) -> dict[str, np.ndarray]:
    """Most have n × n elements. Those of slow functions have fewer."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0.05, 0.95, (2, n, n))
    i, j = rng.integers(1, n, (2, n, n))
    half, quarter = n // 2, n // 4
    a = x[:half, :half] / half + np.eye(half)
    found = {
        **{"x": x, "y": y, "i": i, "j": j, "m": x > 0.5, "rare": x > 0.94},
        **{"v": x.ravel(), "w": y.ravel(), "k": i.ravel(), "c": x.reshape(n, -1, 4)},
        **{"u": x[0], "t": np.sort(y[0]), "r": i[0], "h": x[:3, :3], "z": x.reshape(-1, 4)[:, :3]},
        **{"a": a, "s": a + a.T, "b": y[0, :half], "e": y[:half, :8]},
        **{"p": x[:quarter, :quarter], "q": i[:quarter, :quarter] % 2 + 1},
    }
    return {name: np.array(array) for name, array in found.items()}


_REDUCTIONS = "argmax argmin max mean min prod std sum var"
_NUMPY = {
    "f(x)": f"""{_REDUCTIONS} amax amin average ptp median nanargmax nanargmin nanmax nanmean
        nanmedian nanmin nanprod nanstd nansum nanvar array asanyarray asarray asarray_chkfinite
        ascontiguousarray asfortranarray copy bool bool_ double float32 float64 single ones_like
        zeros_like atleast_1d atleast_2d atleast_3d flip fliplr flipud matrix_transpose ndim
        permute_dims ravel rot90 shape size squeeze transpose diag diagonal trace tril triu
        diag_indices_from tril_indices_from triu_indices_from imag real isneginf isposinf cumsum
        nancumsum corrcoef cov argsort sort unique histogram histogram_bin_edges around round
        diff ediff1d fix gradient nan_to_num sinc trapezoid unwrap iscomplexobj isrealobj isscalar
        iterable""",
    "f(x, axis=0)": f"""{_REDUCTIONS} median cumsum cumprod nancumprod cumulative_sum
        cumulative_prod sort diff""",
    "f(x, axis=1)": f"{_REDUCTIONS} median cumsum cumprod",
    "f(i)": """byte int8 int16 int32 int64 int_ intc intp long longlong short ubyte uint uint8
        uint16 uint32 uint64 uintc uintp ulong ulonglong ushort unique sum max""",
    "f(m)": "all any count_nonzero argwhere flatnonzero nonzero",
    "f(rare)": "argwhere flatnonzero",
    "f(x > 2)": "any",
    "f(m, axis=1)": "all any",
    "f(x, y)": """append allclose array_equal isclose dot inner matmul vdot vecdot tensordot
        union1d intersect1d setdiff1d""",
    "f(i, j)": "isin",
    "f(x, u)": "dot matmul matvec broadcast_arrays",
    "f(u, x)": "vecmat matmul",
    "f(u, t)": "outer meshgrid",
    "f([x, y])": "block column_stack concat concatenate dstack hstack stack vstack",
    "f[x, y]": "c_ r_",
    "f(x, 2)": "array_split hsplit split vsplit pad repeat tile roll expand_dims full_like",
    "f(x, 2, axis=0)": "delete repeat roll",
    "f(x, 2, mode='reflect')": "pad",
    "f(x, 0, 1)": "moveaxis swapaxes",
    "f(x, 1)": "rollaxis",
    "f(x, 0.3)": "quantile percentile nanquantile nanpercentile",
    "f(x, 5)[:, 5]": "argpartition partition",
    "f(n * n)": "arange blackman hamming hanning",
    "f(n)": "eye identity tri diag_indices tril_indices triu_indices",
    "f((n, n))": "ones indices",
    "f((n, n)) + x": "zeros",
    "out = f((n, n)); out[:] = x; out": "empty",
    "out = f(x); out[:] = x; out": "empty_like",
    "f((n, n), 2.0)": "full",
    "f(lambda row, column: row + column, (n, n))": "fromfunction",
    "f(1, 2, n * n)": "geomspace linspace logspace",
    "f[:n, :n]": "mgrid ogrid",
    "f(x, np.float32)": "astype",
    "f(x.dtype, np.float32) == 0": "can_cast result_type",
    "f(x) is float": "common_type",
    "f(x.shape, u.shape)": "broadcast_shapes",
    "f(u, (n, n))": "broadcast_to resize",
    "f(x, (-1, 4))": "reshape",
    "f(c, 2)": "dsplit",
    "f(c, axis=2)": "unstack",
    "f(x, 2, u, axis=0)": "insert",
    "f(v, k % 4)": "repeat",
    "f(v)": "trim_zeros",
    "f(u)": "diag diagflat polyder",
    "f(np.sum, 1, x)": "apply_along_axis",
    "f(i % 2, [x, y])": "choose",
    "f(v > 0.5, w)": "compress",
    "f(m, x)": "extract",
    "f(r, r)": "ix_",
    "f(x, [m], [np.sin, 0])": "piecewise",
    "f((i, j), (n, n))": "ravel_multi_index",
    "f(k, (n, n))": "unravel_index",
    "f([m, rare], [x, y])": "select",
    "f(v, k)": "take",
    "f(x, r, axis=0)": "take",
    "f(x, i, 1)": "take_along_axis",
    "f(m, x, y)": "where",
    "f(x + 1)": "acosh arccosh",
    "f(x, i % 8)": "ldexp",
    "f(x, 7)": "power",
    "f(i, 7)": "floor_divide remainder",
    "f(k)": "bincount",
    "f(x, t)": "digitize",
    "f(t, x)": "searchsorted",
    "f([v, k])": "lexsort",
    "f(z, z[::-1])": "cross",
    "f('ij,jk->ik', x, y)": "einsum",
    "f(p, p[:4, :4])": "kron",
    "f(x, 0.2, 0.8)": "clip",
    "f(v, u[:5])": "convolve correlate",
    "f(v[: 16 * n], u)": "convolve",
    "f(x, t, u)": "interp",
    "f(v, w, 3)": "polyfit",
    "f(u[:5], x)": "polyval",
    "f(v, 4)": "vander",
    "x = x + 0; f(x, y, where=m); x": "copyto",
    "x = x + 0; f(x, 1.0); x": "fill_diagonal",
    "x = x + 0; f(x, m, u); x": "place",
    "x = x + 0; f(x, m, y); x": "putmask",
    "v = v + 0; f(v, k, w); v": "put",
    "x = x + 0; f(x, i, y, 1); x": "put_along_axis",
}
_SHAPES = {  # of each family of distributions
    "": "cauchy expon gumbel_l gumbel_r halfcauchy halfnorm laplace logistic norm rayleigh uniform",
    ", 2.6": "chi2 gamma invgamma invgauss lognorm lomax skewnorm t weibull_min",
    ", 0.15": "genextreme genpareto",
    ", 2.6, -1": "pareto",
    ", 2.6, 5.3": "beta f",
    ", 0.01, 2.5": "loguniform truncnorm",
}
_COUNTS = {
    ", 0.3": "geom poisson",
    ", 0.3, 1": "bernoulli",
    ", 7, 0.3": "binom nbinom",
    ", 7, 2.5, 1.5": "betabinom",
    ", 20, 7, 12": "hypergeom",
    ", -1, 4": "randint",
}
CASES = {
    "np": _NUMPY,
    "np.linalg": {
        "f(s)": "cholesky eigh eigvalsh",
        "np.sort(f(s)[0])": "eig",
        "np.sort(f(s))": "eigvals",
        "f(a)": "cond det inv matrix_rank pinv qr slogdet svd svdvals",
        "f(x)": "diagonal matrix_norm matrix_transpose norm trace vector_norm",
        "f(x, axis=1)": "norm",
        "f(a, b)": "lstsq solve",
        "f(e, b)[0]": "lstsq",
        "f(x, y)": "matmul tensordot vecdot",
        "f(a, 5)": "matrix_power",
        "f([x, y, u])": "multi_dot",
        "f(u, t)": "outer",
        "f(z, z[::-1])": "cross",
    },
    "np.fft": {"f(x)": "fftshift ifftshift"},
    "np.lib.stride_tricks": {"f(v, 4)": "sliding_window_view"},
    "np.polynomial.polynomial": {"f(x, u[:5])": "polyval"},
    "np.polynomial.chebyshev": {"f(x, u[:5])": "chebval"},
    "math": {
        "sum(f(item) for item in p.ravel())": """acos asin asinh atan atanh cbrt ceil cos cosh
            degrees erf erfc exp exp2 expm1 fabs floor gamma isfinite isinf isnan lgamma log log10
            log1p log2 radians sin sinh sqrt tan tanh trunc""",
        "sum(f(item + 1) for item in p.ravel())": "acosh",
        "sum(f(item)[0] for item in p.ravel())": "modf",
        "sum(f(item, 0.3) for item in p.ravel())": "atan2 copysign fmod hypot isclose pow",
        "sum(f(item) for item in q.ravel())": "factorial",
        "sum(f(item, 12) for item in r)": "gcd",
        "f(u, t)": "dist",
        "f(u)": "prod fsum",
    },
    "scipy.integrate": {
        "f(lambda state, time: -a @ state, b, t[:8])": "odeint",
        "f(lambda time, state: -a @ state, (0, 1), b).y[:, -1]": "solve_ivp",
        "f(lambda time, state: -a @ state, (0, 1), b, t_eval=t).y": "solve_ivp",
    },
    "scipy.linalg": {
        "f(s)": "cholesky eigvalsh pinvh sqrtm",
        "abs(f(s)[1])": "eigh",
        "np.triu(f(s)[0])": "cho_factor",
        "f(a)": "det expm inv pinv polar qr svd svdvals",
        "f(x)": "norm",
        "f(a, b)": "solve solve_triangular",
        "f(a, b)[0]": "lstsq",
        "f((a, True), b)": "cho_solve",
        "f(a, s)": "block_diag orthogonal_procrustes solve_triangular",
    },
    "scipy.ndimage": {
        "f(x, h)": "convolve correlate",
        "f(x, 2)": "gaussian_filter gaussian_filter1d",
        "f(x)": "laplace sobel uniform_filter",
    },
    "scipy.signal": {
        "f(x, h)": "convolve correlate convolve2d correlate2d",
        "f(v, u)": "convolve correlate",
        "f(a, p)": "convolve",
    },
    "scipy.spatial.distance": {"f(e, e)": "cdist", "f(e)": "pdist", "f(a, s)": "cdist"},
    "scipy.stats": {
        **{f"f.logpdf(p{shapes})": names for shapes, names in _SHAPES.items()},
        "f.cdf(p)": "logistic norm",
        "f.cdf(p, 2.6)": "gamma lognorm t",
        "f.cdf(p, 2.6, 5.3)": "beta",
        **{f"f.logpmf(q{shapes})": names for shapes, names in _COUNTS.items()},
        "f.ppf(p)": "norm",
        "f.ppf(p, 2.6)": "gamma t",
        "f(x)": "entropy kurtosis skew zscore",
        "f.logpdf(a, b, s)": "multivariate_normal multivariate_t",
        "f.logpdf(x / x.sum(0), u)": "dirichlet",
        "f.logpmf(i, i.sum(1), u / u.sum())": "multinomial",
    },
    "scipy.special": {
        "f(x)": "logsumexp log_softmax sinc softmax softplus",
        "f(x, axis=1)": "logsumexp softmax",
        "f(i % 20)": "factorial",
        "f(2.6, p)": "gammainc gammaincc gammainccinv gammaincinv stdtr stdtrit",
        "f(2.6, 5.3, p)": "betainc betaincinv",
    },
    "compiler.nn": {
        "f(x)": "gelu layer_norm log_softmax logsumexp relu rms_norm sigmoid silu softmax",
        "f(x, r)": "cross_entropy",
        "f(x, 0.1, 7)": "dropout",
        "f(x[None, None], 2)": "avg_pool2d max_pool2d",
        "f(x[None, None], h[None, None])": "conv2d",
    },
}
# Here `f` is a name after a dot.
MEMBERS = {
    "Methods of arrays": {
        "x.f()": f"""{_REDUCTIONS} argsort conj conjugate copy cumsum diagonal flatten ravel round
            squeeze trace transpose""",
        "x.f(1)": "cumprod repeat",
        "m.f()": "all any nonzero",
        "x.f(5)[:, 5]": "argpartition",
        "x.f(np.float32)": "astype",
        "(i % 2).f([x, y])": "choose",
        "x.f(0.2, 0.8)": "clip",
        "v.f(w > 0.5)": "compress",
        "x.f(y)": "dot",
        "x.f(-1, 4)": "reshape",
        "t.f(x)": "searchsorted",
        "x.f(0, 1)": "swapaxes",
        "v.f(k)": "take",
        "x = x + 0; x.f(5); x": "fill",
        "x = x + 0; x.f(5); x[:, 5]": "partition",
        "x = x + 0; x.f(); x": "sort",
        "v = v + 0; v.f(k, w); v": "put",
    },
    "Attributes of arrays": {
        "x.f": "T imag mT ndim real shape size",
        "x.f == float": "dtype",
        "x.f[k]": "flat",
    },
    "Methods of binary ufuncs": {
        "np.maximum.f(x)": "accumulate reduce",
        "np.logaddexp.f(x, axis=1)": "reduce",
        "u = u + 0; np.add.f(u, k, v); u": "at",
        "u = u + 0; np.maximum.f(u, k, v); u": "at",
        "np.subtract.f(u, t)": "outer",
        "np.add.f(v, np.arange(0, n * n, 16))": "reduceat",
    },
}
