"""The three rules of finite gradients: in both modes, at higher orders, and at no cost if idle."""

import numpy as np
import pytest
import scipy.special
from autodiff import selections
from numpy.testing import assert_allclose

import compiler as C

f32, NAN, INF = np.float32, np.nan, np.inf
ROWS = np.array([[1.0, 2], [NAN, 0], [3, 1]])
VALID = np.array([True, False, True])


def in_both_modes(fn, x, *others):
    """The gradient, once each mode has given it."""
    module, x = C.capture(fn, x, *others), np.asarray(x)
    gradient = C.evaluate(C.passes.Gradient(0)(module), x[()], *others)[1][0]
    direction = (1 + np.arange(x.size)).astype(x.dtype).reshape(x.shape)
    tangent = C.evaluate(C.passes.Tangent(0)(module), x[()], *others, direction[()])[1]
    assert_allclose(tangent, np.sum(gradient * direction), rtol=1e-5, atol=1e-30)
    return gradient


@pytest.mark.parametrize("count", [20, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_random_selections_against_dual_numbers(count):
    assert sum(selections.check(seed, native=seed % 10 == 0) for seed in range(count)) > 20 * count


def padded_batch(w, rows, valid):
    return np.sum(np.where(valid, np.tanh(rows @ w) ** 2, 0))


def skipped_in_a_loop(w, rows, valid):
    total, h = 0.0, np.tanh(rows @ w)
    for i in range(len(rows)):
        if valid[i]:
            total += h[i] ** 2
    return total


def skipped_in_nested_loops(w, rows, valid):
    total, h = 0.0, np.tanh(rows @ np.stack([w] * 40, axis=1))
    for j in range(np.sum(valid) * 20):
        for i in range(np.sum(valid) + 1):
            if valid[i]:
                total += h[i, j] ** 2 / 40
    return total


def overwritten_rows(w, rows, valid):
    h = np.tanh(rows @ np.stack([w, w], axis=1))
    h[~valid] = 0
    return np.sum(h * h) / 2


def through_a_callee(w, rows, valid):
    return np.sum(C.checkpoint(lambda w, rows: np.tanh(rows @ w) ** 2)(w, rows)[valid])


def by_einsum(w, rows, valid):
    return np.sum(np.tanh(np.einsum("ij,j->i", rows, w)) ** 2, where=valid)


def by_nansum(w, rows, valid):
    return np.nansum(np.tanh(np.dot(rows, w)) ** 2)


@pytest.mark.parametrize(
    "fn",
    [
        padded_batch,
        skipped_in_a_loop,
        skipped_in_nested_loops,
        overwritten_rows,
        through_a_callee,
        by_einsum,
        by_nansum,
    ],
)
def test_a_missing_row_is_as_good_as_no_row(fn):
    def clean(w):
        return np.sum(np.tanh(ROWS[VALID] @ w) ** 2)

    w = np.array([0.3, -0.2])
    assert_allclose(in_both_modes(fn, w, ROWS, VALID), C.grad(clean)(w))
    assert_allclose(C.hessian(fn)(w, ROWS, VALID), C.hessian(clean)(w))


C.register_gradient("half_over_root")(lambda g, x, *, out: [g * 0.5 / out])
registered_root = C.function(lambda x: np.sqrt(x)).with_gradient("half_over_root")


def written_twice(x):
    y = np.zeros(1)
    y[[0, 0]] = np.sqrt(x)
    return y[0]


def beside_a_pole(change):
    """Only the second row is used, which is x[1] * (x @ x) once changed."""

    def fn(x):
        rows = np.outer(change(x / np.array([0.0, 1])), x) @ x
        return np.stack([rows, np.zeros(2)])[np.array([1, 0]), np.arange(2)].sum()

    return fn


# name: (function, point, gradient)
CASES = {
    "after_a_product": (beside_a_pole(lambda r: r), [1.0, 2], [4, 13]),
    "nan_in_a_product": (beside_a_pole(np.sin), [1.0, 0], [0, 1]),
    "loser_of_a_product": (
        lambda w: np.sum(np.maximum(np.array([[-INF, 0], [1, 0]]) @ w, 0)),
        [1.0, 2],
        [1, 0],
    ),
    "overflow_in_a_product": (
        lambda x: np.sum(1 / (1 + np.exp(x) @ x[1])),
        [[800.0, 0], [1, 1]],
        [[0, 0], [-2 * np.e / (1 + 2 * np.e) ** 2] * 2],
    ),
    "overflow_in_a_dot": (lambda x: np.tanh(np.exp(x) @ x), f32([95, 1]), [0, 0]),
    "clip": (lambda p: np.sum(np.clip(np.log(p), -5, 5)), [0.0, 2], [0, 0.5]),
    "max": (lambda p: np.max(np.log(p)), [0.0, 2], [0, 0.5]),
    "max_then_root": (lambda x: np.sqrt(np.max(x, initial=0)), [-1.0, -2], [0, 0]),
    "relu_then_root": (lambda x: np.sum(np.sqrt(np.maximum(x, 0))), [-1.0, 4], [0, 0.25]),
    "sort": (lambda x: np.sort(np.sqrt(x))[-1], [4.0, 0], [0.25, 0]),
    "triangle": (
        lambda x: np.sum(np.triu(np.sqrt((x[:, None] - x) ** 2), 1)),
        [0.0, 3],
        [-1, 1],
    ),
    "trace": (lambda x: np.trace(np.log(x)), np.eye(2), np.eye(2)),
    "written_twice": (written_twice, [0.0, 4], [0, 0.25]),
    "padding": (lambda x: np.sum(np.sqrt(np.pad(x, 1))), [4.0], [0.25]),
    "running_sum": (lambda x: np.cumsum(np.sqrt(x))[0], [4.0, 0], [0.25, 0]),
    "product": (lambda x: np.prod(x * ROWS, axis=1)[0], [1.0, 1], [2, 2]),
    "nan_input": (lambda x: np.nansum(x**2), [NAN, 2], [0, 4]),
    "registered": (lambda x: np.sum(registered_root(x)[1:]), [0.0, 4], [0, 0.25]),
    "swish": (lambda z: np.sum(z * scipy.special.expit(z)), f32([-200, 200]), [0, 1]),
    "tanh_by_exp": (lambda z: 1 - 2 / (np.exp(2 * z) + 1), f32(60), 0),
    "sech": (lambda z: 1 / np.cosh(z), 800.0, 0),
    "hill_without_dose": (lambda k: np.sum(1 / (1 + (k / np.array([0.0, 1])) ** 2)), 1.0, -0.5),
    "bump": (lambda x: np.exp(-1 / x**2), np.float64(0), 0),
    "in_a_kernel": (
        lambda z: C.reduce_sum(2, lambda i: 1 / (1 + np.exp(-z[i]))),
        f32([-95, 0]),
        [0, 0.25],
    ),
    "in_a_callee": (lambda z: 1 / (1 + C.function(lambda z: np.exp(-z))(z)), f32(-95), 0),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_discarded_or_hidden_passes_nothing_back(name):
    fn, x, want = CASES[name]
    x = x if isinstance(x, float) else np.asarray(x)
    assert_allclose(in_both_modes(fn, x), want, atol=1e-30)


def test_a_singular_matrix_that_is_discarded_is_not_inverted():
    stack = np.array([np.eye(2), np.zeros((2, 2))])
    assert C.grad(lambda s: np.linalg.slogdet(s * stack)[1][0])(2.0) == 1


def test_an_infinity_may_be_computed_outside_an_inner_derivative():
    def f(p):
        log_p = np.log(p)
        return C.grad(lambda t: np.sum(np.exp(t * log_p)))(2.0)

    assert_allclose(C.jit(f)(np.array([0.0, 2])), 4 * np.log(2))


def test_infinite_scores_may_be_an_argument():
    def attention(temperature, scores):
        return C.nn.softmax(scores / temperature)[0]

    got = in_both_modes(attention, 1.0, np.array([1.0, 0, -INF]))
    assert_allclose(got, -np.e / (1 + np.e) ** 2)


def test_an_overflow_is_hidden_at_the_second_order_too():
    hessian = C.hessian(lambda z: np.sum(1 / (1 + np.exp(-z))))(f32([-95, 0, 95]))
    assert_allclose(hessian, np.zeros((3, 3)), atol=1e-30)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.exp(np.log(x)),
        lambda x: 1 / (1 + 1 / x),
        lambda x: np.exp(-np.log(1 / x)),
        lambda x: 1 / (1 / np.stack([x, x + 1]) @ np.stack([x + 1, x + 1])),
    ],
)
def test_a_pole_that_makes_up_for_a_flat_op_gives_no_silent_zero(fn):
    assert np.isnan(in_both_modes(fn, np.float64(0)))


def test_an_infinite_result_gets_no_finite_tangent():
    assert not np.isfinite(C.jvp(lambda z: np.exp(z) + 1 / np.exp(z), (800.0,), (1.0,))[1])


def tail(z):
    return np.log1p(np.exp(-abs(z)))


relu = C.function(lambda z: np.maximum(z, 0))
tail_kernel = C.kernel(lambda z: C.compute(z.shape, lambda i: np.log1p(np.exp(-abs(z[i])))))
SOFTPLUS = [np.log(2), 0.5, 0.25, 0, -0.125]

# name: (function, its derivatives at 0)
SMOOTH = {
    "above": (lambda z: np.where(z >= 0, z, 0) + tail(z), SOFTPLUS),
    "minimum": (lambda z: z - np.minimum(z, 0) + tail(-z), SOFTPLUS),
    "scaled": (lambda z: np.clip(2 * z, 0, None) / 2 + tail(z), SOFTPLUS[:3]),
    "branch": (lambda z: (z if z[0] > 0 else 0 * z) + tail(z[0]), SOFTPLUS[:3]),
    "callees": (lambda z: relu(z) + C.function(tail)(z), SOFTPLUS[:3]),
    "kernel": (lambda z: relu(z) + tail_kernel(z), SOFTPLUS[:3]),
    "two_operands": (lambda z: np.maximum(3 * z, 2 * z) + tail(z) - 2 * z, SOFTPLUS[:3]),
    "max_of_a_list": (lambda z: np.max([z[0], 0]) + tail(z[0]), SOFTPLUS[:3]),
    "max_of_a_stack": (lambda z: np.stack([z, [0.0]], axis=-1).max(-1) + tail(z), SOFTPLUS[:3]),
    "times_zero": (lambda z: np.maximum(z, 0 * z) + tail(z), SOFTPLUS[:3]),
    "max_and_min": (
        lambda z: (p := z * [1, 0]).max() + np.log1p(np.exp(p.min() - p.max())),
        SOFTPLUS[:3],
    ),
    "cosine": (lambda z: np.cos(abs(z)), [1, 0, -1, 0, 1]),
    "log_cosh": (lambda z: abs(z) + tail(2 * z), [np.log(2), 0, 1]),
    "huber": (lambda z: 0.5 * np.minimum(abs(z), 1) ** 2, [0, 0, 1]),
    "symlog": (lambda z: np.sign(z) * np.log1p(abs(z)), [0, 1]),
    "symlog_by_copysign": (lambda z: np.copysign(np.log1p(abs(z)), z), [0, 1]),
    "symlog_by_a_copied_one": (lambda z: np.copysign(1.0, z) * np.log1p(abs(z)), [0, 1]),
    "a_copied_sign_times_abs": (lambda z: np.copysign(np.tanh(abs(z)), z) * abs(z), [0, 0]),
    "abs_by_maximum": (lambda z: np.maximum(z, -z) ** 2, [0, 0, 2]),
    "hypot": (lambda z: np.hypot(z, 2 * z) ** 2, [0, 0, 10]),
    "gaussian": (lambda z: np.exp(-(np.linalg.norm(z) ** 2)), [1, 0, -2]),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_function_that_is_smooth_at_its_kinks(name):
    fn, want = SMOOTH[name]
    orders = [lambda t: np.sum(fn(t * np.ones(1)))]
    for _ in want[2:]:
        orders.append(C.grad(orders[-1]))
    got = [C.evaluate(C.capture(f, 0.0), 0.0) for f in orders] + [in_both_modes(orders[-1], 0.0)]
    assert_allclose(got, want, atol=1e-12)


def test_newtons_method_can_start_from_zero_weights():
    def loss(w, x, y):
        z = x @ w
        return np.sum(np.maximum(z, 0) - z * y + tail(z))

    x = ROWS[VALID]
    assert_allclose(C.hessian(loss)(np.zeros(2), x, np.array([0.0, 1])), x.T @ x / 4)


def test_a_cone_that_is_not_squared_has_no_curvature():
    for cone in (lambda v: np.hypot(v[0], v[1]), np.linalg.norm):
        assert np.isnan(C.hessian(lambda v, cone=cone: np.cos(cone(v)))(np.zeros(2))).any()


def test_kinks_on_other_values_keep_their_conventions():
    assert list(C.grad(lambda v: abs(v[0]) + np.maximum(v[1], 0))(np.zeros(2))) == [0, 0.5]
    assert C.grad(lambda y, x: np.sign(x) * (abs(x) + y))(1.0, 0.0) == 0


def gates(w, x):
    z = np.tanh(x @ w)
    return np.sum(z[:, :1] * z[:, 1:2] + z[:, 2:])


def cross_entropy(w, x):
    z = np.tanh(x @ w) @ w
    labels = np.arange(len(x)) % 3
    return np.mean(C.nn.logsumexp(z, axis=1) - z[np.arange(len(x)), labels])


def picked(w, x):
    return -np.mean(np.log(C.nn.softmax(x @ w)[np.arange(len(x)), np.arange(len(x)) % 3]))


def each_row(w, x):
    z, h = np.tanh(x @ w), w[0]
    for i in range(len(x)):
        h = np.tanh(h * z[i])
    return np.sum(h)


def each_entry(w, x):
    z, total = np.tanh(x @ w), 0.0
    for i in range(len(x)):
        for j in range(3):
            total += z[i, j] ** 2
    return total


def trajectory(w, x):
    out = np.zeros((len(x) + 1, 3))
    for i in range(len(x)):
        out[i + 1] = np.sin(out[i] @ w + x[i])
    return np.sum(out**2)


def leaky(w, x):
    z = np.tanh(x @ w)
    return np.sum(np.where(x > 0, z, 0.1 * z) + np.maximum(z, 0))


def relu_by_where(w, x):
    z = x @ w
    return np.sum(np.where(z > 0, z, 0) @ w)


def normalised(w, x):
    z = np.maximum(x @ w, 0)
    return np.sum(np.maximum((z / np.sqrt(np.mean(z**2) + 1e-6)) @ w, 0))


@pytest.mark.parametrize(
    "fn",
    [
        gates,
        cross_entropy,
        picked,
        each_row,
        each_entry,
        trajectory,
        leaky,
        relu_by_where,
        normalised,
    ],
)
@pytest.mark.parametrize("rows", ["n", 40])
def test_with_nothing_to_mask_the_listing_is_the_plain_one(fn, rows):
    module = C.capture(fn, C.f64[3, 3], C.f64[rows, 3])
    assert str(C.passes.Gradient()(module)) == str(C.passes.Gradient(masked=False)(module))


def test_a_mask_is_a_step_with_its_reason():
    module = C.capture(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 1 / np.cosh(x))), C.f64[2])
    (stage,) = C.history(module, [C.passes.Gradient()])
    masks = [rewrite.detail for rewrite in stage.rewrites if rewrite.detail.kind == "mask"]
    assert {step.rule_name for step in masks} == {"discarded", "infinite"}
    assert all("pass nothing" in step.reason for step in masks)


def test_a_loops_mask_is_written_one_entry_at_a_time():
    def scattered(x, places):
        y, total = np.sqrt(x), 0.0
        for i in places:
            if i > 0:
                total += y[i]
        return total

    adjoint = C.passes.Gradient()(C.capture(scattered, C.f64["n"], C.i64["m"]))
    (*_, loop) = (b for b in adjoint.main.body.bindings if b.op is C.ops.for_loop)
    arrays = (
        b for b in loop.blocks[0].walk() if any(getattr(z.type, "shape", ()) for z in b.results)
    )
    assert {b.op.name for b in arrays} == {"if", "add_at", "update"}
    assert list(C.evaluate(adjoint, np.array([0.0, 4, 0]), np.array([1, 0]))[1][0]) == [0, 0.25, 0]


@pytest.mark.parametrize(
    ("fn", "first", "second"),
    [
        (lambda z: max(0, z) + min(0, z), 1, 0),
        (lambda z: max(z, 0) + min(z, 0) + z * z, 1, 2),
        (lambda z: max(z, 0) + np.log1p(np.exp(min(z, 0) - max(z, 0))), 0.5, 0.25),
    ],
)
def test_pythons_max_and_min_take_the_same_side_of_a_tie(fn, first, second):
    assert C.grad(fn)(0.0) == C.jvp(fn, (0.0,), (1.0,))[1] == first
    assert C.grad(C.grad(fn))(0.0) == second


def test_an_abs_that_is_written_twice_has_the_curvature_of_the_whole():
    def log_cosh(z, y):
        return np.sum(abs(z.T - y) + np.log1p(np.exp(-2 * abs(z.T - y))))

    for mode in ("forward", "reverse"):
        assert np.array_equal(C.hessian(log_cosh, mode=mode)(np.ones(2), np.ones(2)), np.eye(2))
    assert C.grad(C.grad(lambda z: abs(z) + np.log1p(np.exp(-2 * abs(z)))))(0.0) == 1
    assert C.grad(lambda z: abs(z) + abs(z))(0.0) == 0
    assert C.grad(lambda z: abs(z) * abs(C.stop_gradient(z)))(2.0) == 2


def test_a_tie_that_only_rounding_makes_leaves_the_value_alone():
    def f(z):
        x, y = z
        a, b = x.astype(np.float32), y.astype(np.float32)
        return np.where(a > b, x, y) + np.where(b > a, x, y)

    z = np.array([1, 1 + 1e-9])
    assert C.value_and_grad(f)(z)[0] == f(z)
