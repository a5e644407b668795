"""Where the value is right and the function is smooth, so is the gradient; and a check is true.

On the boundary of a selection, the side that is taken counts.
"""

import copy

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import compiler as C

f32 = np.float32


def guarded_norms(v):
    length = np.sqrt(np.sum(v * v, axis=1))
    return np.where(length > 0.5, length, 1.0)


def overwritten(x):
    y = np.log(x)
    y[x <= 0] = 0
    return y


def squared_distance_kernel(scale):
    d = scale * np.array([0.0, -1e-17, 4])
    d[d <= 0] = 0
    return np.exp(-(np.sqrt(d) ** 2))


HOURS, SEEN = np.array([1.0, 2, 3]), np.array([2.5, np.nan, 5])


def masked_attention(temperature):
    scores = np.array([1.0, 0.0, -np.inf]) / temperature
    weights = np.exp(scores - scores.max())
    return weights[0] / weights.sum()


# name: (function, point, the gradient of its sum)
CASES = {
    "where_sqrt": (lambda x: np.where(x > 0, np.sqrt(x), 0), [-1.0, 0, 4], [0, 0, 0.25]),
    "where_entropy": (lambda p: np.where(p > 0, -p * np.log(p), 0), [0.0, 1], [0, -1]),
    "where_quotient": (lambda x: np.where(x != 0, np.sin(x) / x, 1), [0.0, np.pi], [0, -1 / np.pi]),
    "where_overflow": (lambda x: np.where(x > 0, x, np.exp(x) - 1), f32([200, 0]), [1, 1]),
    "where_shared": (lambda a: np.where([True, False], a[0] / np.array([2.0, 0]), 0), [3.0], [0.5]),
    "where_past_a_sum": (guarded_norms, [[3.0, 4], [0, 0]], [[0.6, 0.8], [0, 0]]),
    "where_keyword": (
        lambda x: np.sqrt(x, where=x > 0, out=np.zeros_like(x)),
        [-1.0, 0, 4],
        [0, 0, 0.25],
    ),
    "missing_reading": (lambda rate: np.nanmean((rate * HOURS - SEEN) ** 2), 2.0, 2.5),
    "missing_masked": (lambda rate: (rate * SEEN)[~np.isnan(SEEN)], 2.0, 7.5),
    "clamped_before_a_root": (squared_distance_kernel, 1.0, -4 * np.exp(-4)),
    "slice": (lambda x: np.sqrt(x)[1:], [0.0, 4], [0, 0.25]),
    "mask": (lambda x: np.log(x)[x > 0], [-1.0, 0, 2], [0, 0, 0.5]),
    "overwritten": (overwritten, [0.0, 2], [0, 0.5]),
    "maximum": (lambda p: np.maximum(np.log(p), -50), [0.0, 0.5], [0, 2]),
    "sigmoid": (lambda z: 1 / (1 + np.exp(-z)), f32([-95, 0, 95]), [0, 0.25, 0]),
    "sigmoid_float64": (lambda z: 1 / (1 + np.exp(-z)), [-800.0, 0], [0, 0.25]),
    "silu": (lambda z: z / (1 + np.exp(-z)), f32([-95, 95]), [0, 1]),
    "gompertz": (lambda z: np.exp(-np.exp(z)), f32([95]), [0]),
    "masked_attention": (masked_attention, 1.0, -np.e / (1 + np.e) ** 2),
    "infinite_bound": (lambda s: scipy.stats.norm.cdf(np.array([0.0, np.inf]), 0, s), 2.0, 0),
    "logaddexp": (lambda v: np.logaddexp(v[0], v[1]), f32([-1e9, -1e9]), [0.5, 0.5]),
}


@pytest.mark.parametrize("name", CASES)
def test_both_modes(name):
    fn, x, want = CASES[name]
    x, total = np.asarray(x), lambda x: np.sum(fn(x))
    assert_allclose(C.grad(total)(x), want, rtol=1e-5, atol=1e-15)
    adjoint = C.passes.Gradient()(C.capture(total, x))
    assert_allclose(C.evaluate(adjoint, x)[1][0], want, rtol=1e-5, atol=1e-15)
    assert_allclose(C.jvp(total, (x,), (np.ones_like(x),))[1], np.sum(want), rtol=1e-5, atol=1e-15)


def test_second_order():
    assert_allclose(
        C.hessian(lambda x: np.sum(CASES["where_sqrt"][0](x)))(np.array([-1.0, 4])),
        [[0, 0], [0, -1 / 32]],
    )
    assert_allclose(C.hessian(lambda v: np.sum(np.abs(v) ** 2))(np.zeros(2)), 2 * np.eye(2))
    assert_allclose(C.hessian(lambda v: np.linalg.norm(v) ** 2)(np.zeros(2)), 2 * np.eye(2))


@pytest.mark.parametrize("ramp", [lambda z: np.maximum(z, 0), lambda z: z * (z > 0)])
def test_a_stable_formula_is_smooth_at_its_seam(ramp):
    softplus = lambda z: ramp(z) + np.log1p(np.exp(-np.abs(z)))
    assert_allclose([C.grad(softplus)(0.0), C.grad(C.grad(softplus))(0.0)], [0.5, 0.25])
    assert C.grad(lambda z: np.abs(z))(0.0) == 0 and C.grad(lambda z: np.maximum(z, 0))(0.0) == 0.5


def test_the_jacobian_of_an_elementwise_function_is_diagonal():
    assert list(C.jacobian(np.sqrt)(np.array([0.0, 4.0]))[1]) == [0, 0.25]


def test_an_argument_that_a_callee_does_not_use():
    pick = C.function(lambda a, b, c: a if c > 0 else b)
    assert C.grad(lambda x: pick(x * np.log(x), x, x))(-1.0) == 1


def test_a_check_tries_a_rule_with_a_cotangent_that_is_not_one():
    C.register_gradient("forgets_the_cotangent")(lambda g, x: [2 * x])
    square = C.function(lambda x: x * x).with_gradient("forgets_the_cotangent")
    assert C.check_gradient(lambda x: np.sum(square(x)), np.array([1.0, 3.0])).culprits == (
        "forgets_the_cotangent",
    )


def test_a_check_takes_no_nan_and_no_wild_slope_for_a_convention():
    assert (
        not C.check_gradient(lambda x, y: np.sqrt(x * x) + y, 0.0, 1.0).ok
        or C.grad(lambda x: np.sqrt(x * x))(0.0) == 0
    )
    C.register_gradient("wild_at_the_kink")(lambda g, x: [g * np.where(x == 0, 50.0, np.sign(x))])
    size = C.function(lambda x: np.abs(x)).with_gradient("wild_at_the_kink")
    assert not C.check_gradient(lambda x: np.sum(size(x)), np.array([0.0, 1.0])).ok


def test_a_zero_that_merely_meets_an_infinite_slope_is_not_a_mask():
    """The slope is 1. A NaN admits that it is unknown; 0 would be a silent wrong answer."""
    assert C.grad(lambda x: np.sqrt(x) * np.sqrt(x))(0.0) != 0
    assert C.grad(lambda x: np.cbrt(x) ** 3)(0.0) != 0


def test_a_nan_on_the_side_that_is_taken_stays():
    assert np.isnan(C.grad(lambda x: np.where(x < 0, np.sqrt(x), 0))(-1.0))


def test_the_leak_can_still_be_shown():
    x = np.array([-1.0, 4])
    module = C.capture(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), x)
    assert np.isnan(C.evaluate(C.passes.Gradient(masked=False)(module), x)[1][0][0])


def test_a_check_judges_the_gradient_that_the_user_gets():
    @C.register_gradient("overflows_in_float32")
    def rule(g, x):
        return [g * np.exp(x) / np.exp(x)]

    same = C.function(lambda x: x + 0).with_gradient("overflows_in_float32")
    report = C.check_gradient(lambda x: np.sum(same(x)), f32([95, 1]))
    assert not report.ok and "float32" in str(report)


def test_a_check_does_not_pass_an_input_that_is_never_read():
    weights = np.array([1.0, 2.0])
    report = C.check_gradient(lambda w: np.sum(weights**2), weights.copy())
    assert report.verdict == "inconclusive"


def test_a_write_into_a_deep_copy_is_not_lost():
    class Box:
        def __init__(self):
            self.cache = np.zeros(2)

    box = Box()

    def f(x):
        mine = copy.deepcopy(box)
        mine.cache[:] = x
        return np.sum(mine.cache)

    value, gradient = C.value_and_grad(f)(np.array([3.0, 4.0]))
    assert value == 7 and list(gradient) == [1, 1] and not box.cache.any()


def test_a_check_of_ones_own_backward_function():
    def loss(w, b, x):
        return np.mean((x @ w + b) ** 2)

    def right(w, b, x):
        r = 2 * (x @ w + b) / len(x)
        return x.T @ r, r.sum()

    def wrong(w, b, x):
        return right(w, b, x)[0], right(w, b, x)[1] / len(x)

    args = np.array([0.5, -1.0]), 0.3, np.arange(8.0).reshape(4, 2)
    assert C.check_gradient(loss, *args, wrt=("w", "b"), gradient=right).ok
    report = C.check_gradient(loss, *args, wrt=("w", "b"), gradient=wrong)
    assert report.verdict == "fail" and "0.25 times" in " ".join(str(report).split())
