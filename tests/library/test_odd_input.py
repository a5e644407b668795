"""Where NumPy and SciPy do something surprising, we do the same or refuse."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev
from oracle import assert_same
from scipy import ndimage, signal, special
from scipy.spatial import distance

import compiler as C

pytestmark = pytest.mark.filterwarnings("ignore")
WIDE, EMPTY = np.int8([-100, 100]), np.zeros(0)


def holes(rng, shape, share):
    odd = rng.choice([np.nan, np.inf, -np.inf, 0, 0, 1e-20], shape)
    return np.where(rng.random(shape) < share, odd, rng.uniform(1, 3, shape))


FILTERS = {
    "signal": (lambda a, b: [signal.convolve(a, b, m) for m in ("full", "same")], (5,), (3,)),
    "a long filter": (lambda a, b: [signal.correlate(a, b, m) for m in ("full", "same")], 2, 4),
    "a large filter": (lambda a, b: signal.convolve(a, b), (2, 2), (3, 3)),
    "ndimage": (lambda a, b: [ndimage.correlate(a, b), ndimage.convolve(a, b)], (3, 4), (2, 3)),
    "a running sum": (lambda a, _: [ndimage.uniform_filter(a, n) for n in (2, (1, 3))], (2, 7), 1),
    "separable": (lambda a, _: [ndimage.sobel(a), ndimage.gaussian_filter(a, 0.4)], (3, 7), 1),
    "distances": (lambda a, b: distance.cdist(a, b, "chebyshev"), (3, 2), (2, 2)),
}


@pytest.mark.parametrize("name", FILTERS)
def test_a_nan_spreads_as_far_as_in_scipy(name):
    fn, first, second = FILTERS[name]
    rng, native = np.random.default_rng(0), C.jit(fn)
    for _ in range(30):
        args = holes(rng, first, 0.12), holes(rng, second, 0.3)
        np.testing.assert_equal(*(rounded(f(*args)) for f in (native, fn)))


def rounded(x):
    return [np.round(y, 9) + 0.0 for y in x]


def test_a_weight_of_zero_still_has_its_gradient():
    x = np.arange(5.0)
    derivatives = C.grad(lambda k: ndimage.correlate(x, k, mode="constant").sum())(np.zeros(3))
    assert_same(derivatives, np.array([6.0, 10, 10]))


def test_beta_at_the_poles_of_gamma():
    a, b = np.meshgrid(*[[0, -1, -2, -3, 1, 2, 3, 0.5, -0.5, -1.5, np.inf, -np.inf, np.nan]] * 2)
    both = lambda a, b: (special.beta(a, b), special.betaln(a, b))
    np.testing.assert_allclose(C.evaluate(C.capture(both, a, b), a, b), both(a, b), atol=1e-12)


def test_what_wraps_or_is_empty():
    def f(v, empty, odd):
        series = chebyshev.chebval(v, [1, 2, 3.0])
        return series, np.polyval(empty, v), np.einsum("i,j->j", empty, odd)

    args = WIDE, EMPTY, np.array([np.nan, np.inf])
    assert_same(C.jit(f)(*args), f(*args))


relu = lambda t: t if t > 0 else 0


@pytest.mark.parametrize(
    "fn, fine, odd, words",
    [
        (lambda v: np.arange(v[0], v[1]).sum(), WIDE // 2, WIDE, "wrap around"),
        (lambda v: np.quantile(v, 0.3), WIDE // 2, WIDE, "wrap around"),
        (lambda v: np.nanquantile(v, [0.3, 0.8]), [1.0, 2], EMPTY, "several quantiles"),
        (lambda v: signal.convolve(v, v, method="fft"), [1.0, 2], [1, np.nan], "nan_to_num"),
        (lambda v: np.vectorize(relu)(v), [1.5, -1], [-1, 1.5], "first result"),
        (
            lambda v: np.apply_along_axis(lambda row: relu(row[0]), 1, v),
            [[1.5], [-1]],
            [[-1], [1.5]],
            "first result",
        ),
    ],
)
def test_it_is_refused_only_where_it_would_differ(fn, fine, odd, words):
    native, fine = C.jit(fn), np.array(fine)
    assert_same(native(fine), fn(fine))
    with pytest.raises(C.CompilerError, match=words):
        native(np.array(odd))
