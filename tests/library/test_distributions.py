"""Every method of every family against SciPy, and the ways of freezing one."""

import numpy as np
import pytest
from library.cases import plainly
from library.distributions import FAMILIES, methods_of, shapes_of
from oracle import assert_same, numeric_gradient
from scipy import special, stats

import compiler as C

POINTS = np.array([-np.inf, -3, -0.2, 0, 0.3, 0.8, 1, 2, 2.1, 3, 7, 9, np.nan])
LEVELS = np.array([0, 1e-4, 0.2, 0.5, 0.9, 1, np.nan])
X = np.array([0.4, 1.3, 2.2])
names = pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.exhaustive] * bool(k % 4)) for k, x in enumerate(FAMILIES)],
)


def interpreted(fn, *args):
    return C.evaluate(C.capture(fn, *args), *args)


@pytest.mark.parametrize("name", FAMILIES)
def test_values_inside_and_outside_the_support(name):
    family, methods, shapes = getattr(stats, name), methods_of(name), shapes_of(name)

    def everything(x, q, shapes, placing):
        given = {"x": [x], "k": [x], "q": [q * 1.5 - 0.25], "confidence": [q], "": []}
        return {m: getattr(family, m)(*given[x], *shapes, **placing) for m, x in methods.items()}

    placing = {"loc": np.array([[0.0], [-1.0], [1.0]])}
    if not FAMILIES[name].is_discrete:
        placing["scale"] = np.array([[1.0], [2.5], [-1.0]])
    args = POINTS, LEVELS, shapes, placing
    got, want = interpreted(everything, *args), plainly(everything, args)
    for method in methods:
        np.testing.assert_allclose(got[method], want[method], 1e-9, 1e-12, err_msg=method)


@names
def test_wrong_parameters_give_nan(name):
    family, shapes = getattr(stats, name), [np.array([x, -x, np.nan]) for x in shapes_of(name)]
    log_density = getattr(family, "logpdf", None) or family.logpmf
    assert_same(interpreted(lambda x, s: log_density(x, *s), 1, shapes), log_density(1, *shapes))


@names
def test_gradients_by_the_point_and_every_parameter(name):
    family, is_discrete = getattr(stats, name), FAMILIES[name].is_discrete
    x = np.array([-9, 0, 1, 2, 3]) if is_discrete else np.array([-9, 0.3, 0.7, 1.4, 2.1, 30])
    fixed = {k: s for k, s in enumerate(shapes_of(name))}
    floats = {k: s for k, s in fixed.items() if isinstance(s, float)}
    floats |= {} if is_discrete else {"x": x, "loc": 0.05, "scale": 1.1}
    floats = {key: np.array(x) for key, x in floats.items()}

    def loss(p):
        placing = {key: p[key] for key in ("loc", "scale") if key in p}
        frozen, at = family(*[p.get(k, s) for k, s in fixed.items()], **placing), p.get("x", x)
        total = np.sum(frozen.pmf(at) if is_discrete else frozen.pdf(at))
        if "cdf" in methods_of(name):
            total += np.sum(np.sin(family.cdf(at, *fixed.values(), **placing)))
        return total

    if floats:
        got = C.evaluate(C.passes.Gradient(0)(C.capture(loss, floats)), floats)[1]
        assert_same(got, plainly(lambda: numeric_gradient(loss, (floats,), (0,)), ()), 1e-6)


def test_a_grid_may_start_at_the_edge_of_the_support():
    def loss(p):
        x = np.linspace(0, 1, 5)
        densities = stats.gamma.pdf(x, p[0], scale=p[1]) + stats.beta.pdf(x, p[0], p[1])
        return np.sum(densities + stats.lognorm.pdf(x, p[0], 0, p[1]) + stats.expon.pdf(x, 0, p[1]))

    p = np.array([2.5, 1.5])
    assert_same(C.grad(loss)(p), numeric_gradient(loss, (p,), (0,))[0], 1e-6)


def test_a_frozen_distribution_from_outside_is_read_on_every_call():
    mean = np.zeros(3)
    priors = {"w": stats.t(4, mean, scale=2), "v": stats.multivariate_normal(mean, [1, 2, 3])}

    def loss(x, rate):
        return np.sum(priors["w"].logpdf(x)) + priors["v"].logpdf(x) + rate.logpdf(x[0])

    native, rate = C.jit(loss), stats.gamma(2, scale=3)
    assert_same(native(X, rate), loss(X, rate))
    mean += 1
    assert_same(native(X, rate), loss(X, rate))
    priors["w"], rate = stats.laplace(1), stats.expon()
    assert_same(native(X, rate), loss(X, rate))


def test_a_frozen_normal_keeps_the_covariance_that_it_was_given():
    def density(x):
        cov = np.diag(x)
        frozen = stats.multivariate_normal(x, cov)
        cov += 1
        return frozen.pdf(x[::-1]) + frozen.mean[0]

    assert_same(interpreted(density, X), density(X))


def test_a_singular_covariance():
    def density(a, x, allowed):
        return stats.multivariate_normal.logpdf(x, cov=np.outer(a, a), allow_singular=allowed)

    x = np.stack([2 * X, X[::-1]])
    assert_same(interpreted(lambda a: density(a, x, True), X), density(X, x, True))
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        interpreted(lambda a: density(a * [1, 0, 0], x, False), X)


@pytest.mark.parametrize("family", [stats.genextreme, stats.genpareto])
def test_a_law_of_extremes_is_smooth_through_a_shape_of_zero(family):
    def loss(c):
        return np.sum(family.logpdf(X, c[:, None]) + family.ppf(0.9, c[:, None]))

    c = np.array([-0.2, 0, 1e-5, 0.2])
    got = C.evaluate(C.passes.Gradient(0)(C.capture(loss, c)), c)
    assert_same(got, (loss(c), numeric_gradient(loss, (c,), (0,), h=1e-4)), 1e-5)


def test_a_cdf_has_no_derivative_by_its_shape():
    with pytest.raises(C.CompilerError, match=r"(?s)gammainc by a shape.*stats\.gamma\.cdf"):
        C.grad(lambda a: stats.gamma.cdf(1.0, a))(2.0)


def test_the_tails_keep_their_digits():
    def tails(x, p):
        return special.erfcx(x), special.ndtri(p), special.ndtri(1 - p), special.erfinv(p)

    args = np.geomspace(1e-3, 1e12, 300), np.geomspace(1e-300, 0.49, 3000)
    np.testing.assert_allclose(np.hstack(C.jit(tails)(*args)), np.hstack(tails(*args)), 2e-14)


@pytest.mark.parametrize("gap", [1e-3, 1.2e-9, 8e-10, 1e-13])
def test_a_nearly_singular_covariance_is_refused_where_scipy_refuses_it(gap):
    def density(cov):
        try:
            return stats.multivariate_normal.logpdf(np.zeros(2), cov=cov)
        except np.linalg.LinAlgError:
            return np.float64(-1)

    cov = np.array([[1, 1], [1, 1 + gap]])
    assert (density(cov) == -1) == (gap < 1e-9)
    assert np.isclose(interpreted(density, cov), density(cov))
