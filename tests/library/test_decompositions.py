"""Derivatives where eigenvalues or singular values repeat, and matrices that lack full rank."""

import numpy as np
import pytest
from oracle import assert_same, numeric_gradient
from scipy import linalg

import compiler as C

rng = np.random.default_rng(0)
G, TURN = rng.normal(size=(4, 4)), np.linalg.qr(rng.normal(size=(4, 4)))[0]
TIED = TURN * [1, 1, 1, 3] @ TURN.T  # its three ones differ by rounding
LOW = rng.normal(size=(4, 1)) @ rng.normal(size=(1, 3))


def gradient(loss, a, symbolic=False):
    module = C.capture(loss, C.f64["n", "n"] if symbolic else a)
    return C.evaluate(C.passes.Gradient(0)(module), a)[1][0]


def tangent(loss, a, direction):
    return C.evaluate(C.passes.Tangent(0)(C.capture(loss, a)), a, direction)[1]


def square_root(a):
    w, v = np.linalg.eigh(a)
    return v @ np.diag(np.sqrt(w)) @ v.T


def logarithm(a):
    w, v = np.linalg.eigh(a, "U")
    return (v * np.log(w)) @ v.T


def inverse(a):
    w, v = linalg.eigh(a)
    return np.dot(v, v.T / w[:, None])


def shrunk(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return u * np.tanh(s) @ vh


def whitening(a):
    u, s, _ = np.linalg.svd(a)
    return u @ np.diag(1 / np.sqrt(s + 0.1)) @ u.T


def in_a_loop(a):
    while np.trace(a) > 4.5:
        a = square_root(a)
    return a


SMOOTH = {
    "square_root": (square_root, TIED),
    "logarithm": (logarithm, np.eye(4)),
    "inverse": (inverse, TIED),
    "in_a_loop": (in_a_loop, TIED),
    "shrunk": (shrunk, TURN[:, :3]),
    "shrunk_of_low_rank": (shrunk, LOW),
    "shrunk_and_wide": (shrunk, LOW.T),
    "whitening": (whitening, TIED @ TURN),
    "polar": (lambda a: linalg.polar(a)[0], TURN),
    "top_vector": (lambda a: np.linalg.eigh(a)[1][:, -1] ** 2, TIED),
    "top_singular_vector": (lambda a: np.linalg.svd(a)[0][:, 0] ** 2, LOW),
    "null_vector": (lambda a: np.linalg.svd(a)[2][-1] ** 2, G[:, :2] @ G[:2, :3]),
    "values": (lambda a: np.sum(np.log(np.linalg.eigvalsh(a))), TIED),
    "nuclear_norm": (lambda a: np.linalg.norm(a, "nuc"), TURN),
    "truncated_pinv": (lambda a: np.linalg.pinv(a, 0.5), TIED),
    "sqrtm": (linalg.sqrtm, np.eye(4)),
}


def as_loss(fn):
    def loss(a):
        out = np.ravel(fn(a))
        return np.sum(out * np.cos(np.arange(out.size)))

    return loss


@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_function_has_its_gradient_at_repeated_values(name):
    loss, a = as_loss(SMOOTH[name][0]), SMOOTH[name][1]
    (want,), direction = numeric_gradient(loss, (a,), (0,)), np.cos(7 * a + G[0, 0] * a**2)
    assert_same(gradient(loss, a), want, 1e-6)
    assert_same(tangent(loss, a, direction), np.sum(want * direction), 1e-6)


def test_the_same_natively_and_at_a_symbolic_size():
    loss = as_loss(square_root)
    module = C.passes.Gradient(0)(C.capture(loss, C.f64["n", "n"]))
    assert C.parse(str(module), module.constants) == module
    native = C.build(module)
    for a in (TIED, np.eye(2), G @ G.T):
        assert_same(native(a)[1], numeric_gradient(loss, (a,), (0,)), 1e-6)


def curvature(loss, a):
    """The gradient of the slope along one direction, and the same by differences."""
    slope = C.capture(lambda a: np.sum(C.grad(loss)(a) * G[: len(a), : a.shape[1]]), a)
    got = C.evaluate(C.passes.Gradient(0)(slope), a)[1]
    return got, numeric_gradient(lambda a: C.evaluate(slope, a), (a,), (0,), h=1e-5)


@pytest.mark.parametrize(
    "loss, a",
    [
        (lambda a: np.sum(np.log(np.linalg.eigvalsh(a))) ** 2, TIED),
        (lambda a: np.sum(np.linalg.eigh(a)[0] ** 3), np.eye(4)),
        (lambda a: np.linalg.norm(a, "nuc"), TURN[:3]),
        (lambda a: np.sum(np.linalg.svdvals(a) ** 2), LOW),
        (as_loss(np.linalg.pinv), TURN[:3]),
    ],
)
def test_second_derivatives_at_repeated_values(loss, a):
    assert_same(*curvature(loss, a), 1e-5)


def scaled_rows(a):
    w, v = np.linalg.eigh(a)
    return np.sum((v.T @ G[0]) ** 2 * np.log(w))


@pytest.mark.parametrize(
    "loss, a",
    [
        (lambda a: np.sum(np.linalg.eigh(a)[1][:, 0] ** 4), TIED),
        (scaled_rows, np.eye(4)),
        (as_loss(lambda a: linalg.polar(a)[0]), LOW),
        (lambda a: np.sum(np.linalg.svd(a)[0][:, -1] ** 4), G[:, :2]),
        (lambda a: np.sum(np.linalg.qr(a, "complete")[0] ** 4), G[:, :2]),
        (lambda a: np.sum(np.linalg.eigvals(a).real ** 2), np.array([[1.0, 1], [0, 1]])),
    ],
)
def test_what_reads_an_undetermined_vector_gets_nan(loss, a):
    assert np.isnan(gradient(loss, a)).any()
    assert np.isnan(tangent(loss, a, G[: len(a), : a.shape[1]]))


values_of = C.function(lambda a: np.linalg.eigvalsh(a))


@pytest.mark.parametrize("loss", [as_loss(logarithm), lambda a: np.sum(values_of(a) ** 2)])
def test_a_second_derivative_that_is_out_of_reach_is_nan(loss):
    assert np.isnan(curvature(loss, np.eye(4))[0][0]).any()
    assert_same(*curvature(loss, G @ G.T + np.eye(4)), 1e-5)


def test_least_squares_without_full_rank():
    def fit(left, b):
        return np.linalg.lstsq(left @ G[:2, :3], b)

    left, loss = G[:, 2:], lambda left: np.sum(np.sin(fit(left, G[0])[0]))
    assert_same(C.jit(fit)(left, G[0]), fit(left, G[0]))
    assert_same(gradient(loss, left), numeric_gradient(loss, (left,), (0,))[0], 1e-6)


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0)])
def test_least_squares_of_a_batch(in_axes):
    def fit(a, b):
        return np.linalg.lstsq(a, b)[0]

    a, b = [x if k is None else np.stack([x, x**2]) for x, k in zip((G[:, :2], G[0]), in_axes)]
    want = [fit(*[x if k is None else x[i] for x, k in zip((a, b), in_axes)]) for i in (0, 1)]
    assert_same(C.vmap(fit, in_axes)(a, b), np.stack(want))


def test_scipys_vectors_have_scipys_signs():
    assert_same(C.jit(lambda a: linalg.eigh(a))(G), linalg.eigh(G))


def test_complex_eigenvalues_are_an_error_at_their_line():
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)not real.*np\.linalg\.eigvals\(a\)"):
        C.jit(lambda a: np.linalg.eigvals(a))(np.array([[0.0, 1], [-1, 0]]))


def test_a_large_factor_that_nobody_reads_still_fails():
    def checked(a):
        np.linalg.cholesky(a)
        return a[0, 0]

    with pytest.raises(np.linalg.LinAlgError, match="not positive"):
        C.jit(checked)(-np.eye(70))


def test_large_systems_and_their_errors():
    def solved(a, b):
        low = np.linalg.cholesky(a)
        parts = [linalg.solve_triangular(low, x, t, True) for x in (b, b[:, 0]) for t in (0, 1)]
        return parts, np.linalg.solve(a, b), np.linalg.slogdet(a)[1], np.linalg.det(a)

    native, b = C.jit(solved), rng.normal(size=(175, 40))
    a = b @ b.T / 175 + np.eye(175)
    assert_same(native(a, b), solved(a, b))
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)not positive.*cholesky\(a\)"):
        native(-a, b)


def test_scipys_residual_of_a_deficient_fit_is_an_error_only_where_it_is_read():
    def solution(a, b):
        x, _residual, rank, _ = linalg.lstsq(a, b)
        return x, rank

    whole = C.jit(lambda a, b: linalg.lstsq(a, b))
    full, deficient, b = np.vander(np.arange(4.0), 2), np.ones((4, 2)), np.arange(4.0) ** 2
    assert_same(C.jit(solution)(deficient, b), solution(deficient, b))
    assert_same(whole(full, b), linalg.lstsq(full, b))
    with pytest.raises(ValueError, match="no residual"):
        whole(deficient, b)


def test_scipys_residual_is_carried_by_loops_and_branches():
    def best_fit(a, b):
        best = np.inf
        for shift in range(20):
            _, residual, _, _ = linalg.lstsq(a, np.roll(b, shift))
            if residual < best:
                best = residual
        return best, residual

    assert_same(C.jit(best_fit)(G[:, :2], G[0]), best_fit(G[:, :2], G[0]))
