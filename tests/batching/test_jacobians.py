"""Both modes of `jacobian` and `hessian`: their values, their choice and their memory."""

import numpy as np
import pytest
from batching.looped import W, X, loops_in
from oracle import assert_same

import compiler as C
from compiler.batching import chunks
from compiler.errors import GradientError

both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


def interpreted(fn, *args):
    return C.evaluate(C.capture(fn, *args), *args)


def largest_array(module):
    return max(x.type.size for b in module.main.body.walk() for x in b.results)


@both_modes
def test_trees_dtypes_and_numbers(mode):
    def fn(p, k):
        return {"y": p["a"] * p["w"] @ X[0], "n": k + 1, "s": np.sum(p["w"], dtype=float)}

    w = W.astype(np.float32)
    by_w = np.einsum("ij,k->ijk", np.eye(3), 2 * X[0]).astype(np.float32)
    got = interpreted(C.jacobian(fn, mode=mode), {"a": 2.0, "w": w, "name": "p"}, np.int64(1))
    assert got["n"] is None and got["y"].pop("name") is None and got["s"].pop("name") is None
    assert_same(got["y"], {"a": w @ X[0], "w": by_w}, tol=1e-6)
    assert_same(got["s"], {"a": 0.0, "w": np.ones_like(w)})


@both_modes
def test_no_inputs_or_outputs(mode):
    assert interpreted(C.jacobian(lambda x: np.sum(x) * X[0], mode=mode), X[0, :0]).shape == (3, 0)
    assert interpreted(C.jacobian(lambda x: x[:0], mode=mode), X[0]).shape == (0, 3)


@pytest.mark.parametrize("n, m", [(2, 3000), (3000, 2)])
def test_the_cheaper_mode_is_chosen(n, m):
    def fn(x):
        return np.sum(np.sin(x)) * np.arange(m)

    modules = {k: C.capture(C.jacobian(fn, mode=k), np.ones(n)) for k in ("forward", "reverse")}
    assert C.capture(C.jacobian(fn), np.ones(n)) == modules["forward" if n < m else "reverse"]
    assert modules["forward"] != modules["reverse"]


def test_symbolic_sizes_choose_at_run_time():
    run = C.build(C.capture(C.jacobian(lambda x, a: np.sin(a @ x)), C.f64["n"], C.f64["m", "n"]))
    for a in (X, X.T, X[:0]):
        x = np.linspace(1, 2, a.shape[1])
        assert_same(run(x, a), np.cos(a @ x)[:, None] * a)


def test_a_rule_that_is_not_linear_gets_reverse_mode():
    C.register_gradient("batching_clipped")(lambda g, x: [np.clip(3 * g, -1, 1)])
    triple = C.function(lambda x: 3 * x).with_gradient("batching_clipped")
    assert_same(interpreted(C.jacobian(lambda x: triple(x) * np.ones(2)), 1.0), np.ones(2))


@both_modes
def test_a_large_one_goes_in_chunks(mode):
    def fn(x):
        return np.sum(np.sin(np.outer(x, x)), axis=1)

    module = C.capture(C.jacobian(fn, mode=mode), C.f64[1000])
    assert largest_array(module) <= chunks.BUDGET


@both_modes
def test_chunks_that_overlap_and_read_tapes(mode, monkeypatch):
    def energy(x):
        for _ in range(int(x[0] * 0) + 3):
            x = np.sin(x) + np.roll(x, 1) ** 2 / 2
        return np.sum(x**2)

    x = np.linspace(0.1, 0.9, 7)
    want = interpreted(C.hessian(energy, mode=mode), x)
    monkeypatch.setattr(chunks, "UNKNOWN", chunks.BUDGET // 4)
    chunked = C.hessian(energy, mode=mode)
    assert_same(chunked(x), want)
    gradient = C.grad(energy)
    assert_same(want[6], (gradient(x + np.eye(7)[6] * 1e-7) - gradient(x)) / 1e-7, tol=1e-5)


@both_modes
@pytest.mark.parametrize("fn", [lambda x, a: np.tanh(a @ x), lambda x, a: np.tanh(x @ a.T)])
def test_a_nan_in_the_data_stays_in_its_own_row(fn, mode):
    a = X.copy()
    want = a / np.cosh(a @ X[0])[:, None] ** 2
    run = C.jacobian(fn, mode=mode)
    assert_same(run(X[0], a), want)
    a[1, 2] = np.nan
    assert_same(run(X[0], a)[[0, 2, 3]], want[[0, 2, 3]])


def test_rows_share_one_product_with_a_finite_matrix():
    jacobian = C.jacobian(lambda x, a: np.tanh(a @ x), mode="reverse")
    module = C.capture(jacobian, C.f64[50], C.f64[40, 50])
    assert largest_array(module) == 40 * 50 and loops_in(module) == 1


@both_modes
def test_it_is_differentiated_again(mode):
    def size(x):
        return np.sum(C.jacobian(lambda x: np.sin(W @ x), mode=mode)(x) ** 2)

    want = -(np.sin(2 * W @ X[0]) * np.sum(W * W, axis=1)) @ W
    assert_same(interpreted(C.grad(size), X[0]), want)


def test_an_unknown_mode():
    with pytest.raises(TypeError, match="'backward' is not a mode"):
        C.hessian(np.sum, mode="backward")


def test_a_pullback_is_mapped_compiled_and_differentiated_as_it_was_made():
    scale = np.array([1.0, 2.0, 3.0])

    @C.function
    def power(x, k):
        return x * power(x, k - 1) if k else scale

    def fn(p, rate, k):
        return {"y": rate * power(p["x"], k), "k": k, "rate": 2 * rate}

    x = X[0].copy()
    _, pullback = C.vjp(fn, {"x": x, "name": "p"}, 0.5, np.int64(2))
    slopes, by_rate = np.diag(x * scale), x**2 * scale
    x += 1
    scale += 1

    def row(g):
        return pullback({"y": g, "k": None, "rate": None})

    rows, rates, _ = C.vmap(row)(np.eye(3))
    assert_same((rows["x"], rates), (slopes, by_rate))
    assert_same(interpreted(C.grad(lambda g: row(g)[1]), X[1]), by_rate)
    # The caller has a `power` of its own, which reads the new `scale`.
    both = interpreted(lambda g, k: row(power(g, k))[0]["x"] + row(g)[0]["x"], X[1], np.int64(1))
    assert_same(both, slopes @ (X[1] * scale + X[1]))


def test_a_mapped_pullback_keeps_the_draws_of_its_vjp():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    y, pullback = C.vjp(lambda x: x * rng.normal(size=3), np.ones(3))
    assert_same(C.vmap(pullback)(np.eye(3)), (np.diag(y),))
    assert_same(y, twin.normal(size=3))
    assert rng.random() == twin.random()
    with pytest.raises(GradientError, match="has the shape of its value"):
        C.vmap(pullback)(np.eye(2))
