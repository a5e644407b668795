"""Calls at which NumPy does something that the obvious formula does not."""

import math

import numpy as np
import pytest
from library.cases import assert_like_numpy, plainly
from oracle import assert_same, numeric_gradient
from scipy import linalg, special

import compiler as C

V = np.array([0.5, -1.25, 2.0, 0.75, -3.0])
F32 = V.astype(np.float32)
INTS = np.array([3, 0, 1, 1, 4])
BYTES = np.array([-128, 127, 5, 0, 100], np.int8)
TWO, MINUS_ONE = np.int64(2), np.int64(-1)


def at(ufunc, x, key, terms):
    y = x.copy()
    ufunc.at(y, key, terms)
    return y


VALUES = {
    "concatenate_weak": (lambda x: np.concatenate([x, 1.0], axis=None), F32),
    "union_weak": (lambda x: np.union1d(x, 1.0), F32),
    "stack_into_integers": (lambda x: np.stack([x, x], dtype=int), V),
    "hstack_narrowing": (lambda x, i: np.hstack([x, i], dtype=np.float32), V, INTS),
    "subtract_at_a_fraction": (lambda i: at(np.subtract, i, [0, 0, 1], 0.5), INTS),
    "add_at_booleans": (lambda i: at(np.add, i > 0, [0, 1], -1), INTS),
    "add_at_wraps": (lambda x: at(np.add, x, [2, 2], 300), BYTES),
    "add_at_cancels": (lambda x: at(np.add, x, [0], -0.5 - 1e-10) * 1e10, F32),
    "where_wraps": (lambda x: np.where(x > 0, x, 300), BYTES),
    "where_wraps_at_run_time": (lambda x, k: np.where(x > 0, x, 200 * int(k)), BYTES, TWO),
    "python_int_too_large": (lambda k: np.array([200 * int(k), 1], np.uint8), TWO),
    "reshape_nothing": (lambda x: x.reshape(0, -1), V[:0]),
    "reshape_nothing_at_run_time": (lambda x, k: x.reshape(0, k), V[:0], MINUS_ONE),
    "reshape_by_data": (lambda x, k: (x.reshape(k, 2), x.reshape(k + 3, k)), V[:4], MINUS_ONE),
    "reshape_two_unknown": (lambda x, k: x.reshape(k, k), V[:1], MINUS_ONE),
    "initial_too_large": (lambda x: np.max(x, initial=300), BYTES),
    "initial_infinite": (lambda x: np.max(x, initial=-np.inf), INTS),
    "initial_array": (lambda x: np.max(x, initial=x), V),
    "bincount_of_nothing": (lambda i, w: np.bincount(i, w, 2), INTS[:0], V[:0]),
    "arange_endless_step": (lambda x: np.arange(0, x[0], np.inf), V),
    "interp_one_point": (lambda x: np.interp(x * np.nan, [1], [2]), V),
    "mgrid_dtype": (lambda i: np.mgrid[0 : i[0], 0 : i[4]], INTS.astype(np.int32)),
    "linspace_no_step": (lambda x: np.linspace(x, 1, 1, retstep=True), V),
    "delete_tuple": (lambda x, k: np.delete(x, (0, k)), V, TWO),
    "vectorize_keyword": (lambda x: np.vectorize(lambda a, by: a * by)(x, by=x[::-1]), V),
    "isscalar": (lambda x: (np.isscalar(x[0]), np.isscalar(np.asarray(x[0]))), V),
    "var_dtype": (lambda x: np.var(x + 1e9, dtype=np.float32), V),
    "var_unsigned_ddof": (lambda x, k: np.var(x, ddof=k), V, np.uint8(6)),
    "quantile_whole": (lambda i, x: (np.quantile(i, 1), np.quantile(x, [0, 1])), INTS, F32),
    "quantile_float32": (
        lambda x: np.quantile(x, np.float32(0.3), method="higher"),
        np.arange(11.0),
    ),
    "gradient_beside_a_nan": (lambda x: np.gradient(x, np.arange(3)), np.array([1, np.nan, 4])),
    "interp_open_table": (lambda x: np.interp(x, [-np.inf, 0, np.inf], [1, 2, 3]), V),
    "cross_in_the_plane": (lambda x: np.cross(x, x[:2] > 0), np.array([1, np.inf, 2])),
    "sort_scalar": (lambda x: np.sort(x[0]), V),
    "modf_signs": (lambda x: np.signbit(np.modf(x)[0]), np.array([-2, -np.inf, 3])),
    "gcd_of_the_least": (lambda x: np.gcd(x, x[::-1]), BYTES),
    "dist_far": (lambda x: math.dist(x * 1e200, x), V),
    "rel_entr_far": (lambda x: special.rel_entr(x, 1e-320), abs(V)),
    "betaln_far": (lambda x: special.betaln(x * 1e15, 2), abs(V)),
    "scipy_narrow_integers": (lambda x: linalg.inv(np.diag(x | 1)), BYTES),
}


@pytest.mark.parametrize("name", VALUES)
def test_value(name):
    fn, *args = VALUES[name]
    assert_like_numpy(lambda *args: C.evaluate(C.capture(fn, *args), *args), fn, args)


@pytest.mark.parametrize("start", [-np.inf, 0.0])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_the_text_of_a_maximum_with_an_initial_runs_on_an_empty_array(start, dtype):
    start = start if dtype == np.float32 else int(max(start, -128))

    def largest(x):
        return np.max(x, 1, initial=start), np.min(x, initial=7, keepdims=True)

    module, namespace = C.capture(largest, C.Tensor((2, "n"), dtype)), {}
    exec(str(module), namespace)
    assert C.parse(str(module)) == module
    for n in (0, 3):
        x = np.arange(-4, 2 * n - 4, dtype=dtype).reshape(2, n)
        assert_same(namespace["largest"](x), largest(x))
        assert_same(C.evaluate(module, x), largest(x))


@pytest.mark.parametrize("reduce", [np.max, np.maximum.reduce])
def test_an_initial_shares_a_tie_like_an_item(reduce):
    gradient = C.grad(lambda x, start: reduce(x, initial=start), wrt=(0, 1))
    assert_same(gradient(np.array([3.0, 1, 3]), 3.0), (np.array([1, 0, 1]) / 3, 1 / 3))


DERIVATIVES = {
    "squared_norm_at_zero": (lambda x: np.linalg.norm(x) ** 2 + x.sum(), np.zeros(3)),
    "norm_of_order_three": (lambda x: np.linalg.norm(x, 3) ** 2 + x.sum(), np.zeros(3)),
    "all_distances": (lambda x: np.linalg.norm(x[:, None] - x, axis=-1).sum(), np.c_[V, INTS]),
    "standardizing_a_constant": (lambda x: (x / (np.std(x) + 1))[0], np.zeros(3)),
    "impossible_paths": (lambda x: special.logsumexp(C.nn.logsumexp([x, x - np.inf])), V),
    "too_few_numbers": (lambda x: np.nanstd([x, x + [0, np.nan]], 1, ddof=1)[0], V[:2]),
    "weight_of_zero": (lambda b: special.logsumexp(V, b=b), INTS * 1.0),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivative(name):
    fn, x = DERIVATIVES[name]
    want = plainly(lambda: numeric_gradient(fn, (x,), (0,), 1e-6), ())
    assert_same(C.evaluate(C.passes.Gradient()(C.capture(fn, x)), x)[1], want, 1e-5)


def test_a_distance_has_its_curvature_where_the_first_coordinates_agree():
    def squared(p):
        return math.dist(p, (1, 2, 3)) ** 2 + math.hypot(p[0] - 1, p[1] - 2, p[2]) ** 2

    assert_same(C.hessian(squared)(np.array([1.0, 2, 5])), 4 * np.eye(3))


def test_the_tip_of_a_norm_has_no_second_derivative_but_its_square_has():
    assert np.isnan(C.hessian(lambda x: np.cos(np.linalg.norm(x)))(np.zeros(2))).all()
    hessian = C.hessian(lambda x: np.linalg.norm(x) ** 2)
    assert_same(hessian(np.zeros(2)), 2 * np.eye(2))
    assert_same(hessian(V), 2 * np.eye(5))


@pytest.mark.parametrize(
    "a",
    [np.c_[V, INTS, V * V], np.c_[V, INTS].T, np.diag([1.0, 3.0, 2.0])],
    ids=["tall", "wide", "diagonal"],
)
def test_singular_values_have_two_derivatives(a):
    def weighted(a):
        s = np.linalg.lstsq(a, a[:, 0])[3]
        return s @ np.arange(1, s.size + 1)

    def exact_derivative(a):
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        return u * np.arange(1, s.size + 1) @ vt

    def along(a):
        return np.sum(C.grad(weighted)(a) * direction)

    direction = np.cos(np.arange(a.size)).reshape(a.shape)
    curvature = (
        exact_derivative(a + 1e-6 * direction) - exact_derivative(a - 1e-6 * direction)
    ) / 2e-6
    for fn, want in ((weighted, exact_derivative(a)), (along, curvature)):
        assert_same(C.evaluate(C.passes.Gradient()(C.capture(fn, a)), a)[1], (want,), 1e-6)
