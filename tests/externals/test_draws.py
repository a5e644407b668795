"""Random draws are NumPy's own numbers, in order, and each happens once."""

import copy
import pickle
import random

import numpy as np
import pytest
import scipy.stats
from oracle import assert_same, numeric_gradient

import compiler as C

M = np.array([0.3, -0.2, 0.9, 0.5])
DATA = np.arange(24.0).reshape(6, 4) / 10
KINDS = [np.random.default_rng, np.random.RandomState]


def agree(fn, make, *args, compiled=C.jit, calls=2):
    """`fn(generator, *args)`, compiled and not, on twin generators."""
    ours, theirs = make(5), make(5)
    native = compiled(lambda *args: fn(ours, *args))
    for _ in range(calls):
        got, want = native(*args), fn(theirs, *args)
        assert_same(got, want)
        if isinstance(want, list):
            assert list(map(type, got)) == list(map(type, want))
    assert ours.random() == theirs.random()


def interpreted(fn):
    return lambda *args: C.evaluate(C.capture(fn, *args), *args)


def of_both(g, m):
    s, p = np.exp(m), np.exp(m) / np.exp(m).sum()
    rows, items, pairs = DATA * m, list(range(5)), [(m * k, k) for k in range(3)]
    g.shuffle(rows), g.shuffle(items), g.shuffle(pairs)
    return [
        *(g.random(), g.random(3), g.random((2, 1)), g.standard_normal(size=m.shape)),
        *(g.normal(), g.normal(1, 2, 3), g.normal(m), g.normal(m, s, (2, 4)), g.normal(scale=s[0])),
        *(g.uniform(), g.uniform(m, 2), g.uniform(high=s), g.uniform(-1, 1, size=[2])),
        *(g.laplace(m, s), g.logistic(m), g.gumbel(0, s), g.exponential(s), g.rayleigh(s)),
        *(g.lognormal(m, s), g.lognormal(m[0]), g.gamma(s, s), g.gamma(2.0), g.beta(s, 2)),
        *(g.chisquare(3), g.standard_t(s), g.standard_cauchy(2), g.triangular(-1, m, 1)),
        *(g.wald(s, s), g.vonmises(m, 1), g.weibull(s), g.pareto(3, 2), g.f(3, 4), g.zipf(2)),
        *(g.binomial(1, p), g.binomial(5, 0.5), g.poisson(s), g.poisson(), g.geometric(p)),
        *(g.hypergeometric(5, 4, 3), g.negative_binomial(3, p), g.dirichlet(s, 2)),
        *(g.multinomial(7, p), g.multivariate_normal(m, np.diag(s), 3)),
        *(g.choice(4), g.choice(4, p=p), g.choice(6, 3, replace=False), g.choice(m, (2, 2))),
        *(g.choice([1, 2, 3]), g.choice(range(5), 2), g.permutation(4), g.permutation(rows)),
        *(rows, np.array(items), pairs[0][0], pairs[1][1]),
    ]


def of_a_generator(g, m):
    into = np.zeros(3)
    g.random(out=into)
    return [
        *(g.integers(5), g.integers(2, 9, 3), g.integers(0, 2, 4, dtype=bool), into),
        *(g.integers(1, 3, dtype=np.uint8, endpoint=True), g.random(2, dtype=np.float32)),
        *(g.choice(DATA * m, 2, axis=1), g.permuted(DATA * m, axis=1), g.permutation(DATA, 1)),
        *(g.standard_normal(dtype="f4"), g.multivariate_hypergeometric([3, 4], 2)),
    ]


def of_a_random_state(g, m):
    return [g.rand(), g.rand(2, 3), g.randn(*m.shape), g.randint(5), g.randint(1, 9, (2,))]


def of_pythons(g, m):
    items = [1.0, 2.0, 3.0]
    g.shuffle(items)
    return [
        *(g.random(), g.uniform(m[0], 2), g.gauss(0, 1), g.gauss(m[0], m[2]), g.expovariate(m[0])),
        *(g.normalvariate(1, 2), g.lognormvariate(0.1, 0.2), g.gammavariate(2, m[0])),
        *(g.betavariate(2, 3), g.weibullvariate(2, 3), g.triangular(0, 1), g.getrandbits(8)),
        *(g.randint(1, 6), g.randrange(2, 20, 3), g.choice(items), g.choice(range(3, 9, 2))),
        *g.sample(range(10), 2),
        *g.choices(items, weights=[1, 2, m[0]], k=3),
        *items,
    ]


@pytest.mark.parametrize(
    "fn, make, compiled",
    [
        (of_both, np.random.default_rng, C.jit),
        (of_both, np.random.RandomState, interpreted),
        (of_a_generator, np.random.default_rng, interpreted),
        (of_a_random_state, np.random.RandomState, interpreted),
        (of_pythons, random.Random, interpreted),
    ],
)
def test_every_method(fn, make, compiled):
    agree(fn, make, M, compiled=compiled)


def test_the_modules_own_generators_can_be_seeded_inside():
    def f(x, seed):
        np.random.seed(seed)
        random.seed(seed)
        order = np.arange(4)
        np.random.shuffle(order)
        return x[order] + np.random.randn(4) * random.random() + np.random.sample()

    native = C.jit(f)
    for seed in range(5):
        assert_same((native(M, seed), np.random.rand()), (f(M, seed), np.random.rand()))
    assert len(native.builds) <= 3


def test_generators_made_and_copied_inside():
    def f(g, x, seed):
        first = np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed)))
        twin, old = copy.deepcopy(g), np.random.RandomState(seed)
        chosen = first if x[0] > 0 else np.random.default_rng([seed, 1])
        assert isinstance(chosen, np.random.Generator) and np.random.default_rng(g) is g
        return x * chosen.random() + twin.random() + old.rand() + random.Random(seed).random()

    agree(f, np.random.default_rng, M, 3)
    agree(f, np.random.default_rng, -M, 4, compiled=interpreted)


def test_scipys_distributions_draw_too():
    frozen = scipy.stats.gamma(2.0, scale=3.0)

    def f(g, m):
        return [
            scipy.stats.norm.rvs(m, np.exp(m), random_state=g),
            scipy.stats.t.rvs(3, size=2, random_state=7),
            scipy.stats.bernoulli.rvs(0.5, size=(2, 2), random_state=g),
            scipy.stats.poisson.rvs(2.0, random_state=g),
            frozen.rvs(3, random_state=g),
        ]

    agree(f, np.random.default_rng, M, compiled=interpreted)


def test_a_new_generator_for_each_call_reuses_the_build():
    native = C.jit(lambda g, x: x + g.normal(size=4))
    for seed in range(6):
        assert_same(
            native(np.random.default_rng(seed), M), M + np.random.default_rng(seed).normal(size=4)
        )
    assert len(set(native.builds)) == 2


def test_symbolic_sizes_and_the_text():
    def f(g, x):
        return x[g.permutation(len(x))] + g.normal(size=x.shape)

    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    module = C.capture(lambda x: f(ours, x), C.f64["n", 4])
    assert C.parse(str(module), module.constants) == module
    stored, names = pickle.loads(pickle.dumps(module)), dict(module.constants)
    assert_same(C.evaluate(stored, DATA), f(copy.deepcopy(theirs), DATA))
    exec(str(module), names)
    for run in (C.build(module), C.build(module, "cuda-emulator"), names["f"]):
        for x in (DATA, DATA[:2], DATA[:0]):
            assert_same(run(x), f(theirs, x))


@C.function
def noisy_power(x, g, k):
    return x if k == 0 else np.sin(noisy_power(x, g, k - 1) * g.normal(size=4))


def until_small(g, m):
    while g.random() < 0.8:
        m = np.sin(m + g.normal(0, np.exp(m)))
    return m


def in_checkpoints(g, m):
    inner = C.checkpoint(lambda m: until_small(g, m) * g.random())
    for _ in range(20):
        m = C.checkpoint(lambda m: inner(m) + m * g.random(4))(m)
    return m


MODELS = {
    "equal_draws": lambda g, m: m * g.random(4) + m**2 * g.random(4),
    "unused_draw": lambda g, m: [g.normal(m), np.sin(m * g.random())][1],
    "loop": until_small,
    "recursion": lambda g, m: noisy_power(m, g, g.integers(2, 5)),
    "checkpoints": in_checkpoints,
}


def fixed(model, g):
    return lambda m: model(copy.deepcopy(g), m)


def slopes(fn, m):
    return np.stack([(fn(m + d) - fn(m - d)) / 2e-6 for d in 1e-6 * np.eye(4)], -1)


def pulled(fn):
    def both(m):
        _, pullback = C.vjp(fn, m)
        return np.stack([pullback(row)[0] for row in np.eye(4)])

    return both


TRANSFORMS = {
    "grad": lambda fn: C.grad(lambda m: np.sum(fn(m))),
    "jvp": lambda fn: lambda m: C.jvp(fn, (m,), (np.ones(4),))[1],
    "columns": lambda fn: C.jacobian(fn, mode="forward"),
    "rows": lambda fn: C.jacobian(fn, mode="reverse"),
    "vjp": pulled,
    "staged_vjp": lambda fn: C.jit(pulled(fn)),
}
EXPECTED = {"grad": lambda rows: rows.sum(0), "jvp": lambda rows: rows.sum(1)}
QUICK = {("grad", name) for name in MODELS} | {(name, "loop") for name in TRANSFORMS}


@pytest.mark.parametrize(
    "transform, name",
    [
        pytest.param(t, n, marks=() if (t, n) in QUICK else pytest.mark.exhaustive)
        for t in TRANSFORMS
        for n in MODELS
    ],
)
def test_a_derivative_draws_once(transform, name):
    model, ours, theirs = MODELS[name], np.random.default_rng(4), np.random.default_rng(4)
    derivative = TRANSFORMS[transform](lambda m: model(ours, m))
    for _ in range(2):
        want = EXPECTED.get(transform, np.array)(slopes(fixed(model, theirs), M))
        assert_same(derivative(M), want, tol=1e-5)
        model(theirs, M)
    assert ours.random() == theirs.random()


def test_second_order_through_a_checkpoint():
    def loss(g, m):
        return np.sum(C.checkpoint(lambda m: np.sin(m * g.random(4)) * g.normal())(m))

    ours, theirs = np.random.default_rng(4), np.random.default_rng(4)
    got = C.hessian(lambda m: loss(ours, m))(M)
    u, z = theirs.random(4), theirs.normal()
    assert_same(got, np.diag(-(u**2) * np.sin(M * u) * z))
    assert ours.random() == theirs.random()


def test_a_location_and_a_scale_have_derivatives():
    def loss(g, m):
        s = np.exp(m)
        parts = g.uniform(m, m + s), g.gamma(2, s), g.lognormal(m, s), g.gumbel(m, s)
        return np.sum(np.sin(sum(parts) + g.multivariate_normal(m, np.eye(4)) + g.choice(m, 4)))

    g = np.random.default_rng(0)
    (want,) = numeric_gradient(fixed(loss, copy.deepcopy(g)), (M,), (0,))
    assert_same(C.grad(lambda m: loss(g, m))(M), want, tol=1e-6)
    with pytest.raises(ValueError, match="scale < 0"):
        interpreted(lambda s: g.normal(0, s))(M)


@pytest.mark.parametrize("method", ["gamma", "poisson"])
def test_another_parameter_has_none(method):
    draw = getattr(np.random.default_rng(0), method)
    with pytest.raises(C.CompilerError, match=rf"(?s)`{method}` has no derivative.*draw\(np.exp"):
        C.grad(lambda m: np.sum(m * draw(np.exp(m))))(M)
    held = C.checkpoint(lambda m, s: np.sum(m * draw(s)))
    assert C.capture(C.grad(lambda m: held(m, np.exp(DATA[0]))), M)


def test_a_retry_with_constants_does_not_draw_again(capsys):
    def f(g, x, k):
        print("once")
        y = x * g.random()
        return y * 2**k + g.random()

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    native = C.jit(f)
    for k in (1, 2, 3, 4, -1, -2):
        assert_same(native(ours, M, k), f(theirs, M, k))
    assert capsys.readouterr().out == "once\n" * 12


def test_looking_at_a_function_changes_nothing(capsys, tmp_path):
    from explorer import explore

    g = np.random.default_rng(0)

    def loss(m):
        print("loss")
        noise = np.random.default_rng().normal(size=4) + np.random.rand()
        return np.sum(np.sin(g.normal(m, np.exp(m)) + 0 * noise) * (g.random(4) > 0.2))

    before = pickle.dumps((g, np.random.get_state()))
    assert C.build(C.capture(loss, M)).workspace_bytes(M) > 0
    assert C.check_gradient(loss, M).verdict == "pass"
    explore(loss, M).to_html(tmp_path / "page.html", complete=True)
    assert pickle.dumps((g, np.random.get_state())) == before
    assert capsys.readouterr().out == ""


def test_trying_a_loops_integers_draws_and_prints_nothing(capsys):
    def f(g, x):
        for i in range(17):
            print(2 * i)
            x = np.sin(x * g.choice([0.5, -1.0]))
        return x

    agree(f, random.Random, M, calls=1)
    assert capsys.readouterr().out.split() == [str(2 * i) for i in range(17)] * 2


@pytest.mark.parametrize("make", [*KINDS, random.Random])
@pytest.mark.parametrize("least", [-1.0, 0.4, 1.0])
def test_shuffling_a_list_whose_length_depends_on_data(make, least):
    def shuffled(rng, x, least):
        kept = [(i, v) for i, v in enumerate(x) if v > least]
        rng.shuffle(kept)
        return kept

    agree(shuffled, make, M, least)


def test_sampling_a_list_whose_length_depends_on_data():
    agree(lambda rng, x: rng.sample([v for v in x if v > 0], 2), random.Random, M)
