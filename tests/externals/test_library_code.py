"""Other libraries' plain NumPy code compiles like the user's."""

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.special
import scipy.stats
from oracle import assert_same
from scipy.spatial import distance, transform
from sklearn import decomposition, linear_model, metrics, pipeline, preprocessing, utils
from sklearn.gaussian_process.kernels import RBF
from sklearn.neural_network import _base

import compiler as C
from compiler.ir.value import name_of

X, DATA = np.random.default_rng(0).normal(size=(2, 5, 3))
LABELS = np.array([0, 1, 2, 1, 0])
GRID = np.linspace(-4, 4, 5)
SCALER = preprocessing.StandardScaler().fit(DATA)
CLASSIFIER = linear_model.LogisticRegression().fit(DATA, LABELS)
PIPELINE = pipeline.make_pipeline(decomposition.PCA(2), linear_model.Ridge()).fit(DATA, LABELS)
STEPS = PIPELINE[:1]
POLYNOMIAL = np.polynomial.Polynomial([1, 2, 3])


def activated(name):
    def layer(x):
        h = 2 * x
        _base.ACTIVATIONS[name](h[1:])  # in place, through a view
        return h

    return layer


CALLS = {name: activated(name) for name in _base.ACTIVATIONS} | {
    "log_loss": lambda x: _base.log_loss(np.eye(3)[LABELS], scipy.special.softmax(x, axis=1)),
    "r2_score": lambda x: metrics.r2_score(DATA, x),
    "cosine_similarity": lambda x: metrics.pairwise.cosine_similarity(x),
    "a copy is scaled": lambda x: SCALER.transform(x) * x,
    "classifier": lambda x: CLASSIFIER.predict_proba(x),
    "pipeline": lambda x: PIPELINE.predict(x),
    "steps of a pipeline": lambda x: STEPS.transform(x),
    "kernel": lambda x: RBF(1.5)(x, DATA),
    "polynomial": lambda x: POLYNOMIAL(x),
    "an object made of data": lambda x: np.polynomial.Chebyshev(x[0])(DATA),
    "interpolation": lambda x: scipy.interpolate.interp1d(GRID, x[:, 0])(0.3),
    "integral": lambda x: scipy.integrate.simpson(x[:, 0] ** 2, dx=0.1),
    "distance": lambda x: distance.mahalanobis(x[0], x[1], DATA.T @ DATA),
    "with a callback": lambda x: np.apply_over_axes(lambda a, k: np.sum(a * x, k), x, [0]),
}


@pytest.mark.parametrize("name", CALLS)
def test_its_value_and_gradient(name):
    def loss(x):
        return np.sum(np.sin(CALLS[name](x)))

    found, gradient = C.evaluate(C.capture(C.value_and_grad(loss), X), X)
    assert_same(found, loss(X))
    slope = (loss(X + 1e-6 * DATA) - loss(X - 1e-6 * DATA)) / 2e-6
    assert np.sum(gradient * DATA) == pytest.approx(slope, rel=1e-5, abs=1e-7)


def test_a_model_that_is_fitted_again_is_read_again():
    scaler = preprocessing.StandardScaler().fit(DATA)
    native = C.jit(lambda x: scaler.transform(x))
    assert_same(native(X), scaler.transform(X))
    scaler.fit(3 * X + 1)
    assert_same(native(X), scaler.transform(X))
    scaler.with_std = False
    assert_same(native(X), X - scaler.mean_)


def test_it_draws_when_the_program_runs():
    density = scipy.stats.gaussian_kde(GRID)

    def f(x, rng):
        return utils.shuffle(x, random_state=rng) * density.resample(3, seed=rng)

    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    module = C.capture(f, X, ours)
    for _ in range(2):
        assert_same(C.evaluate(module, X, ours), f(X, theirs))


def test_its_checks_raise_from_the_users_line():
    module = C.capture(lambda x: SCALER.transform(x), X)
    with pytest.raises(ValueError, match=r"(?s)contains infinity.*SCALER.transform\(x\)"):
        C.evaluate(module, X + np.inf)
    with pytest.raises(ValueError, match=r"(?s)X has 2 features.*SCALER.transform\(x\[:, :2\]\)"):
        C.capture(lambda x: SCALER.transform(x[:, :2]), X)


def test_it_is_one_composite_on_the_users_line():
    def f(x):
        p = CLASSIFIER.predict_proba(x)
        return p

    module = C.capture(f, X)
    body = module.functions[module.entry].body
    made = [b for b in body.walk() if b.op.name != "constant"]
    assert {b.origin.stack[-1].source.function for b in made} == {"f"}
    assert made[-1].origin.composite == "sklearn.linear_model.LogisticRegression.predict_proba"
    assert body.results[0].name == "p"
    assert C.parse(str(module)) == module


def test_source_that_does_not_compile_is_refused_at_the_call():
    with pytest.raises(C.CompilerError) as caught:
        C.capture(lambda x: scipy.linalg.expm_cond(x[:3]), X)
    assert caught.value.problem == "scipy.linalg.expm_cond is not supported"
    assert [place.text for place in caught.value.stack] == ["scipy.linalg.expm_cond(x[:3])"]
    assert "Its source does not compile" in caught.value.advice
    assert "C.external(scipy.linalg.expm_cond, " in caught.value.advice


def test_a_mistake_in_a_callback_is_the_users():
    with pytest.raises(NameError, match="`nowhere` is not defined"):
        C.capture(lambda x: np.apply_over_axes(lambda a, k: nowhere, x, [0]), X)


def test_a_function_is_named_as_it_is_imported():
    names = {
        scipy.stats.reciprocal.logpdf: "scipy.stats.reciprocal.logpdf",
        scipy.stats.gamma(2).cdf: "scipy.stats.gamma.cdf",
        scipy.stats.mstats.hdquantiles: "scipy.stats.mstats.hdquantiles",
        scipy.special.cbrt: "scipy.special.cbrt",
        transform.Rotation.from_rotvec: "scipy.spatial.transform.Rotation.from_rotvec",
        np.polynomial.Polynomial.fit: "np.polynomial.Polynomial.fit",
        _base.log_loss: "sklearn.neural_network._base.log_loss",
    }
    assert list(map(name_of, names)) == list(names.values())


def test_a_library_does_not_read_an_array_that_the_call_changes_or_differentiates():
    line = scipy.interpolate.interp1d([0.0, 1.0], heights := np.array([1.0, 3.0]), copy=False)
    curve = scipy.interpolate.CubicSpline([0, 1, 2, 3], [1, 3, 2, 5.0])
    line.y = heights

    def writes(x):
        curve.c[:] = x
        return curve(0.5)

    for fn in (C.jit(writes), C.grad(lambda x: x * line(0.5) + heights[0], wrt="heights")):
        with pytest.raises(C.CompilerError, match="is changed or differentiated"):
            fn(2.0)


def test_a_distribution_that_is_frozen_in_the_call_compiles_once():
    def log_prior(x):
        seen.append(x)
        return scipy.stats.gamma(a=2, scale=1).logpdf(x)

    seen, native = [], C.jit(log_prior)
    for x in (1.0, 2.0, 3.0):
        assert np.isclose(native(x), np.log(x) - x)
    assert seen == [1.0, 2.0, 3.0] and len(native.builds) == 1
