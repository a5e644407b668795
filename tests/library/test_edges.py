"""The library where it is easiest to get wrong: singular points, large inputs, and mistakes."""

import math
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy
from oracle import assert_same
from scipy import special, stats
from scipy.linalg import expm

import compiler as C
from compiler.ir.value import SUGGESTIONS

ROOT = Path(__file__).parents[2]
rng = np.random.default_rng(0)
X = rng.normal(size=(4, 3))


def test_cumprod_has_an_exact_gradient_at_zeros():
    gradient = C.grad(lambda x: np.sum(np.cumprod(x)))
    assert_same(gradient(np.array([2.0, 0.0, 3.0, 0.0])), np.array([1.0, 8, 0, 0]), tol=0)


def test_det_has_derivatives_at_singular_matrices():
    def det(a):
        return np.linalg.det(a)

    assert_same(C.grad(det)(np.array([[1.0, 2], [2, 4]])), np.array([[4.0, -2], [-2, 1]]))
    curvature = np.array([[0.0, 0, 0, 1], [0, 0, -1, 0], [0, -1, 0, 0], [1, 0, 0, 0]])
    hessian = C.hessian(det)
    for a in (np.zeros((2, 2)), np.array([[0.1, 0.3], [0.7, 2.1]]), np.eye(2)):
        assert_same(hessian(a).reshape(4, 4), curvature)


@pytest.mark.parametrize("fn", [lambda a: np.linalg.inv(a), lambda a: np.linalg.cholesky(a)])
def test_a_singular_matrix_raises_numpys_error_and_quotes_the_line(fn):
    module = C.capture(fn, C.f64["n", "n"])
    for run in (C.build(module), lambda a: C.evaluate(module, a)):
        with pytest.raises(np.linalg.LinAlgError, match=r"np\.linalg\.\w+\(a\)"):
            run(np.ones((2, 2)))
        assert_same(run(np.eye(2)), np.eye(2))


def test_elimination_pivots_at_a_size_where_it_matters():
    def f(a, b):
        return np.linalg.solve(a, b), np.linalg.slogdet(a), np.linalg.cholesky(a @ a.T)

    args = rng.normal(size=(150, 150)) * (1 - np.eye(150)), rng.normal(size=150)
    assert_same(C.jit(f)(*args), f(*args), tol=1e-8)


def test_one_sort_serves_every_size_and_is_stable():
    order = C.build(C.capture(lambda x: np.argsort(x), C.f64["n"]))
    for n in (*range(70), 256, 257, 1000, 300_001):
        x = rng.choice([0.0, -0.0, 1.0, -2.0, np.nan, np.inf, 0.5], n)
        assert_same(order(x), np.argsort(x, stable=True))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32])
def test_rows_sort_apart_and_their_padding_stays_last(dtype):
    def orders(x):
        return np.argsort(x, 0, stable=True), np.argsort(x, 1, stable=True)

    x = rng.integers(-2, 2, (37, 5)).astype(dtype)
    x[::3] = np.iinfo(dtype).max if x.dtype.kind in "iu" else np.array(np.nan).astype(dtype)
    assert_same(C.jit(orders)(x), orders(x))


def test_an_item_on_the_edge_of_a_bin_is_counted_where_numpy_counts_it():
    def counts(x):
        return np.histogram(x, 20, (-1, 1))

    x = np.round(np.linspace(-1, 1, 21), 1)
    assert_same(C.jit(counts)(x), counts(x), tol=0)


def test_einsum_is_a_matmul_where_it_can_be():
    module = C.capture(lambda q, k: np.einsum("bqd,bkd->bqk", q, k), X[None], X[None])
    assert [binding.op.name for binding in module.main.body.bindings] == ["transpose", "matmul"]


TAILS = {
    "erfc": np.linspace(-5, 26, 500),
    "erfcx": np.geomspace(1e-3, 1e9, 500),
    "erfinv": np.geomspace(1e-200, 1 - 1e-12, 500),
    "expit": np.linspace(-700, 700, 501),
    "log_ndtr": np.linspace(-300, 8, 500),
    "ndtri": np.geomspace(1e-300, 0.4, 500),
    "gamma": np.linspace(-20.5, 50.5, 72),
    "gammaln": np.geomspace(3, 1e300, 500),
    "digamma": np.geomspace(2, 1e300, 500),
}


@pytest.mark.parametrize("name", TAILS)
def test_special_functions_keep_their_digits_in_the_tails(name):
    f, x = getattr(special, name), TAILS[name]
    np.testing.assert_allclose(C.evaluate(C.capture(lambda x: f(x), x), x), f(x), rtol=2e-13)


DERIVATIVES = {
    "expit_at_zero": (lambda x: special.expit(x), 0.0, 0.25),
    "expit_far_out": (lambda x: special.expit(x) + special.expit(-x), 800.0, 0.0),
    "sinc_at_zero": (lambda x: np.sinc(x), 0.0, 0.0),
    "ndtri_at_a_half": (lambda x: special.ndtri(x), 0.5, math.sqrt(2 * math.pi)),
    "erfinv_at_zero": (lambda x: special.erfinv(x), 0.0, math.sqrt(math.pi) / 2),
    "gammaln_at_one": (lambda x: special.gammaln(x), 1.0, -np.euler_gamma),
    "interp_at_its_last_point": (lambda x: np.interp(x, [0, 1], [0, 3]), 1.0, 3.0),
    "nanvar_beside_a_nan": (lambda x: np.nanvar([x, np.nan, 0]), 2.0, 1.0),
    "median_beside_an_infinity": (lambda x: np.median([x, -np.inf, np.inf]), 2.0, 1.0),
    "xlogy_at_zero": (lambda x: special.xlogy(0.0, x), 0.0, 0.0),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivative_at_an_awkward_point(name):
    fn, at, want = DERIVATIVES[name]
    module = C.passes.Gradient()(C.capture(fn, at))
    assert_same(C.evaluate(module, at)[1], (want,))


MISTAKES = [
    (lambda x: np.mean(x, axes=0), "axes"),
    (lambda x: np.pad(x, 1, "mirror"), "'reflect'"),
    (lambda x: np.pad(x, 1, "edge", constant_values=1), "constant_values"),
    (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "odd"),
    (lambda x: np.quantile(x, 0.5, method="weibull"), "weibull"),
    (lambda x: np.quantile(x, 1.5), "outside 0 to 1"),
    (lambda x: np.ravel(x, "K"), "order"),
    (lambda x: np.unique(x, axis=0), "axis"),
    (lambda x: np.stack([x, x.T]), "same shape"),
    (lambda x: np.array([x[0], 1.0]), "same shape"),
    (lambda x: np.einsum("ij,jk", x, x), "labelled `j`"),
    (lambda x: np.einsum("ijk", x), "do not fit"),
    (lambda x: np.einsum("ij->k", x), "output"),
    (lambda x: np.linalg.inv(x), "square"),
    (lambda x: np.linalg.norm(x, 3), "'nuc'"),
    (lambda x: np.linalg.qr(x, "raw"), "'reduced'"),
    (lambda x: np.fft.rfft(x), "complex"),
    (lambda x: math.exp(x), "one number"),
]


@pytest.mark.parametrize("fn, words", MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_named_and_quoted(fn, words):
    with pytest.raises(C.CompilerError) as caught:
        C.capture(fn, X)
    error = caught.value
    assert words in error.problem + error.advice
    assert "lambda x:" in str(error)


def test_squeeze_refuses_a_symbolic_size_of_one():
    module = C.capture(lambda x: np.squeeze(x), C.f64["n", 1])
    assert C.evaluate(module, np.ones((2, 1))).shape == (2,)
    with pytest.raises(C.CompilerError, match="axis="):
        C.evaluate(module, np.ones((1, 1)))


def test_suggestions_are_for_functions_that_exist():
    for name in SUGGESTIONS:
        assert callable(eval(name, {"np": np, "math": math, "ndarray": np.ndarray, "scipy": scipy}))


def test_scipy_is_not_imported_for_the_user():
    code = (
        "import sys, compiler; compiler.capture(lambda x: x.mean(), compiler.f64[3]);"
        "sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_the_table_in_the_docs_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "numpy_table.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["current_page"](), "run `python docs/numpy_table.py`"


def test_sorting_an_array_whose_size_is_a_sum_of_run_time_sizes():
    def ordered(x):
        return np.sort(np.append(x[x > 0], 1.5)), np.sort(np.concatenate([x[x > 0], x[x < -1]]))

    x = np.array([2.0, -3.0, 0.0, 1.0])
    assert_same(C.jit(ordered)(x), ordered(x))


def test_least_squares_keeps_its_digits_and_takes_dependent_columns():
    fit = C.capture(lambda a, b: np.linalg.lstsq(a, b), C.f64["m", "n"], C.f64["m"])
    a = np.vander(np.linspace(0, 1, 30), 10)  # the normal equations get 3 digits of this
    for scale in (1.0, 1e200, 1e-200):
        x, _, _, s = C.evaluate(fit, a * scale, a.sum(1))
        assert_same(x * scale, np.ones(10), 1e-7)
        assert_same(s / scale, np.linalg.svdvals(a), 1e-12)
    for dependent in (a[:, [0, 1, 0]], np.zeros((30, 2)), np.c_[a, a[:, 0] + a[:, 1]]):
        assert_same(C.evaluate(fit, dependent, a.sum(1)), np.linalg.lstsq(dependent, a.sum(1)))


def test_the_exponential_of_a_large_matrix_and_its_derivative_at_zero():
    turn = np.array([[0.0, -1.0], [1.0, 0.0]])
    sine = C.value_and_grad(lambda angle: expm(angle * turn)[1, 0])
    for angle in (0.0, 1.0, 300.0):
        assert_same(sine(angle), (np.sin(angle), np.cos(angle)), 1e-11)


def test_counts_whose_sum_would_wrap_are_refused():
    with pytest.raises(C.CompilerError, match="more than any array holds"):
        C.jit(lambda x, counts: np.repeat(x, counts))(np.ones(4), np.full(4, 2**62))


def test_a_constant_sample_has_no_standard_scores():
    scores = C.jit(lambda x: (stats.zscore(x), stats.skew(x), stats.kurtosis(x)))(np.full(3, 0.1))
    assert np.isnan(np.hstack(scores)).all()
