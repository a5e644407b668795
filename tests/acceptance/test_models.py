"""Models as people write them: classes, state, random draws, and other libraries."""

import copy

import numpy as np
import pytest
import scipy.integrate
import scipy.special
import scipy.stats
from oracle import assert_same, numeric_gradient

import compiler as C

rng = np.random.default_rng(0)
r = lambda *shape: rng.normal(size=shape)
X, Y = r(6, 4), r(6, 2)


class Dense:
    def __init__(self, inputs, outputs):
        self.w, self.b, self.seen = r(inputs, outputs), r(outputs), None

    def __call__(self, x):
        self.seen = x
        return np.tanh(x @ self.w + self.b)


class Centre:
    def __init__(self, width):
        self.running, self.calls = np.zeros(width), 0

    def __call__(self, x):
        self.running *= 0.9
        self.running += 0.1 * x.mean(axis=0)
        self.calls += 1
        return x - x.mean(axis=0)


class Net:
    def __init__(self):
        self.layers = [Dense(4, 5), Centre(5), Dense(5, 2)]
        self.weights = {"first": self.layers[0].w}  # the same array
        self.losses = []

    def loss(self, x, y):
        for layer in self.layers:
            x = layer(x)
        self.losses.append(np.mean((x - y) ** 2))
        return self.losses[-1]


def state(net):
    first, centre, last = net.layers
    return first.w, first.seen, centre.running, centre.calls, last.seen, net.losses


def first_weights_gradient(net):
    def loss(w):
        other = copy.deepcopy(net)
        other.layers[0].w = w
        return other.loss(X, Y)

    return numeric_gradient(loss, (net.layers[0].w,), (0,))[0]


def test_a_method_leaves_its_object_as_numpy_would():
    net = Net()
    twin, native, running = copy.deepcopy(net), C.jit(net.loss), net.layers[1].running
    for scale in (1, 2, 3, 4, 5):
        assert_same(native(scale * X, Y), twin.loss(scale * X, Y))
        assert_same(state(net), state(twin))
    assert net.layers[1].running is running


def test_the_gradient_of_an_object_has_its_shape():
    net = Net()
    want, gradient = first_weights_gradient(net), C.grad(Net.loss)(net, X, Y)
    assert type(gradient) is Net and net.layers[1].calls == 1
    assert_same(gradient.layers[0].w, want, tol=1e-6)
    assert_same(gradient.weights["first"], want, tol=1e-6)


def test_checking_and_exploring_leave_the_object_alone():
    from explorer import explore

    net = Net()
    assert C.check_gradient(Net.loss, net, X, Y, wrt=0).ok
    assert explore(Net.loss, net, X, Y, wrt=0).history
    assert net.layers[1].calls == 0 and not net.layers[1].running.any() and net.losses == []


def test_a_cache_is_written_in_place():
    class Decoder:
        def __init__(self):
            self.keys = np.zeros((8, 4))

        def __call__(self, x, position):
            self.keys[position] = x
            return self.keys[: position + 1] @ x

    ours, theirs = Decoder(), Decoder()
    native = C.jit(ours)
    for position, x in enumerate(X):
        assert_same(native(x, position), theirs(x, position))
    assert_same(ours.keys, theirs.keys)


def test_an_argument_is_updated_in_place_even_through_an_alias():
    def step(w, v):
        w -= 0.1 * v
        return np.sum(v)

    native = C.jit(step)
    for second in (lambda w: np.ones(4), lambda w: w, lambda w: w[::-1]):
        ours, theirs = np.arange(4.0), np.arange(4.0)
        try:
            got = native(ours, second(ours))
        except C.CompilerError:  # overlapping arguments may be refused
            assert np.shares_memory(ours, second(ours))
            assert_same(ours, theirs)
        else:
            assert_same((got, ours), (step(theirs, second(theirs)), theirs))


def test_a_call_that_fails_changes_nothing_or_what_numpy_would():
    def f(w, i):
        w += 1
        return w[i]

    w = np.zeros(3)
    assert C.jit(f)(w, np.int64(0)) == 1
    with pytest.raises(IndexError):
        C.jit(f)(w, np.int64(7))
    assert list(w) in ([1, 1, 1], [2, 2, 2])


DRAWS = {
    "generator": lambda g, m: np.sum(np.sin(m + np.exp(m) * g.standard_normal(4))),
    "location_and_scale": lambda g, m: np.sum(np.sin(g.normal(m, np.exp(m)))),
    "dropout": lambda g, m: np.sum(m**2 * (g.random(m.shape) > 0.5)),
    "minibatch": lambda g, m: np.sum(np.sin(X[g.choice(6, 3, replace=False)] @ m)),
    "in_a_loop": lambda g, m: sum(np.sum(np.sin(m * g.uniform(size=4))) for _ in range(40)),
    "checkpointed": lambda g, m: C.checkpoint(lambda m: np.sum(np.sin(m * g.random(4))))(m),
}


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_numpys_own(name, make):
    fn, m, ours, theirs = DRAWS[name], r(4), make(5), make(5)
    native = C.value_and_grad(lambda m: fn(ours, m))
    for _ in range(3):
        (want,) = numeric_gradient(lambda m: fn(copy.deepcopy(theirs), m), (m,), (0,))
        assert_same(native(m), (fn(theirs, m), want), tol=1e-6)
    assert ours.random() == theirs.random()


def test_the_global_generator_and_a_seed_as_an_argument():
    def noisy(x, seed):
        return x + np.random.randn(4) + np.random.default_rng(seed).normal(size=4)

    native = C.jit(noisy)
    for seed in range(5):
        np.random.seed(1)
        got = native(X[0], seed)
        np.random.seed(1)
        assert_same(got, noisy(X[0], seed))


def test_any_python_function_can_be_called_with_a_gradient_of_ones_own():
    bessel = C.external(lambda x: scipy.special.jv(0, x))
    slope = C.external(lambda x: -scipy.special.jv(1, x))
    C.register_gradient("bessel")(lambda g, x: [g * slope(x)])
    assert_same(
        C.grad(lambda x: np.sum(bessel.with_gradient("bessel")(2 * x)))(X),
        -2 * scipy.special.jv(1, 2 * X),
    )
    with pytest.raises(C.CompilerError, match="bessel"):
        C.grad(lambda x: np.sum(bessel(x)))(X)


def test_an_external_function_may_fail_or_break_its_word():
    def picky(x):
        if x[0] < 0:
            raise ZeroDivisionError("mine")
        return x if x[0] < 10 else x[:1]

    call = C.external(picky)
    native = C.jit(lambda x: call(x) + 1)
    with pytest.raises(ZeroDivisionError, match="mine"):
        native(-np.ones(3))
    with pytest.raises(C.CompilerError, match="picky"):
        native(np.full(3, 20.0))
    assert_same(native(np.ones(3)), np.full(3, 2.0))


def spd(a):
    return a.T @ a + np.eye(4)


LIBRARY = {
    "eigh": lambda a: np.linalg.eigh(spd(a)),
    "eigvalsh": lambda a: np.linalg.eigvalsh(spd(a)),
    "svd": lambda a: np.linalg.svd(a, full_matrices=False),
    "qr": lambda a: np.linalg.qr(a),
    "nuclear_norm": lambda a: (np.linalg.norm(a, "nuc"),),
    "multivariate_normal": lambda a: (scipy.stats.multivariate_normal.logpdf(X, a[0], spd(a)),),
    "student": lambda a: (scipy.stats.t.logpdf(X, 3 + a[0, 0] ** 2, a[1]),),
    "frozen_gamma": lambda a: (scipy.stats.gamma(2 + a**2).logpdf(X**2),),
}


@pytest.mark.parametrize("name", LIBRARY)
def test_decompositions_and_densities(name):
    fn, a = LIBRARY[name], r(6, 4)
    loss = lambda a: sum(np.sum(np.cos(part)) for part in fn(a))
    assert_same(list(C.jit(fn)(a)), list(fn(a)))
    assert_same(C.grad(loss)(a), numeric_gradient(loss, (a,), (0,))[0], tol=1e-6)


def test_vmap():
    def loss(w, x, y):
        error = np.tanh(x @ w) - y
        while np.abs(error).max() > 0.5:
            error = error / 2
        return np.sum(error**2)

    w = r(4, 2)
    each = np.stack([numeric_gradient(loss, (w, x, y), (0,))[0] for x, y in zip(X, Y)])
    assert_same(C.vmap(C.grad(loss), in_axes=(None, 0, 0))(w, X, Y), each, tol=1e-6)
    assert_same(
        C.grad(lambda w: np.sum(C.vmap(loss, (None, 0, 0))(w, X, Y)))(w), each.sum(0), tol=1e-6
    )
    assert_same(C.vmap(C.vmap(np.dot, (None, 0)), (1, None), out_axes=1)(w, X), X @ w)


def test_a_batched_product_is_no_loop():
    w = r(4, 2)
    text = str(C.capture(C.vmap(lambda x: np.tanh(x @ w)), C.f64["n", 4]))
    assert "for " not in text


@pytest.mark.parametrize("mode", ["forward", "reverse", None])
def test_jacobian_modes(mode):
    p, t = np.array([2.0, 0.5]), np.linspace(0, 1, 7)
    want = np.stack([np.exp(-p[1] * t), -p[0] * t * np.exp(-p[1] * t)], axis=1)
    assert_same(C.jacobian(lambda p: p[0] * np.exp(-p[1] * t), mode=mode)(p), want)


WEIGHTS = r(4, 2)


def test_wrt_names_a_global_or_a_path():
    def loss(p, x, *, power):
        return np.sum(np.tanh(x @ WEIGHTS + p["b"]) ** power)

    p = {"b": r(2), "unused": r(3)}
    plain = lambda w, b: np.sum(np.tanh(X @ w + b) ** 2)
    want = numeric_gradient(plain, (WEIGHTS, p["b"]), (0, 1))
    assert_same(C.grad(loss, wrt=("WEIGHTS", "p['b']"))(p, X, power=2), want, tol=1e-6)


def test_print_runs_when_the_function_does(capsys):
    def f(x):
        for step in range(20):
            x = x / 2
            if step % 10 == 9:
                print(f"step {step}: {x.sum():.6f}")
        return x

    native = C.jit(f)
    for x in X[:2]:
        f(x)
        want = capsys.readouterr().out
        native(x)
        assert capsys.readouterr().out == want


def test_an_ode_solver_is_differentiated():
    def final(rate):
        return scipy.integrate.odeint(
            lambda y, t: -rate * y, np.array([2.0]), np.linspace(0, 1, 5)
        )[-1, 0]

    assert_same(
        C.value_and_grad(final)(0.7), (2 * np.exp(-0.7), -2 * np.exp(-0.7)), tol=1e-5, dtype=False
    )
