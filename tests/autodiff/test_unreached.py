"""A value that this run does not use must not spoil the derivative, whatever its derivative is."""

import numpy as np
import pytest

import compiler as C


@C.function
def root(x):
    return np.sqrt(x)


@C.kernel
def roots(x):
    return C.compute(x.shape, lambda i: np.sqrt(x[i]))


def a_factor_is_nan(w, x):
    y = w * np.log(x)
    return y if x > 0 else w * w


def a_factor_is_a_literal_infinity(w, x):
    y = w * -np.inf
    return y if x > 9 else w * w


def made_by_a_call(w, x):
    y = root(x)
    return y * w if x > 0 else w * w


def made_by_a_kernel(w, x):
    y = roots(np.stack([x, x]))
    return np.sum(y) if x > 0 else w * w


def made_by_a_loop(w, x):
    y = x
    for _ in range(20):
        y = np.sqrt(y)
    return y if x > 0 else w * w


def made_by_a_branch(w, x):
    y = np.sqrt(x) if w > 0 else x
    return y if x > 0 else w * w


def used_under_the_opposite_test(w, x):
    is_low, y = x < 0, x
    if is_low:
        y = np.sqrt(x)
    return w * w if is_low else y


def used_by_two_branches(w, x):
    y, out = np.log(x), w * w
    if x > 0:
        out = out + y
    if x > 1:
        out = out + y
    return out


def used_by_an_inner_branch(w, x):
    y, out = np.sqrt(x), w * w
    if w > 0:
        out = out * 1
        if x > 0:
            out = out + y
    return out


def used_on_no_iteration(w, x):
    y, out = np.sqrt(x), w * w
    for i in range(20):
        if x > i:
            out = out + y
    return out


def used_by_a_loop_with_no_iterations(w, x):
    y, out = np.sqrt(x), w * w
    while y > 1:
        out, y = out / y, y / 2
    return out


def made_for_a_iteration_that_never_comes(w, x):
    out, a = 0.0, w
    for i in range(20):
        out = out + a * w / 20
        a = np.sqrt(a * a + 100 * (i == 19) * x)
    return out


def two_iterations_from_being_used(w, x):
    out, a, b = 0.0, w, w
    for i in range(20):
        out = out + a * w / 20
        a, b = b, np.sqrt(w * w + 100 * (i >= 18) * x)
    return out


def overwritten_on_a_later_iteration(w, x):
    out = w
    for i in range(20):
        out = np.sqrt(w**4 + 100 * (i == 3) * x)
    return out


def missing_data(w, x):
    data = np.array([1.0, np.nan, 0.0] * 7)
    out = 0.0
    for i in range(21):
        term = w * w * data[i] / 7
        if not np.isnan(term):
            out = out + term
    return out


def starts_from_rest(w, x):
    v = 0.0
    for _ in range(20):
        v = np.sqrt(v) * 0.5 * w + 0.5 * w * w if w > 0 else x
    return w * w + v - v


def nothing_was_added(w, x):
    total = 0.0
    for i in range(20):
        if x > i:
            total = total + x
    return w * w + np.sqrt(total)


def a_constant_side(w, x):
    y = x if x > 0 else 0.0
    return w * w + root(y) + np.sqrt(y)


PROGRAMS = [
    a_factor_is_nan,
    a_factor_is_a_literal_infinity,
    made_by_a_call,
    made_by_a_kernel,
    made_by_a_loop,
    made_by_a_branch,
    used_under_the_opposite_test,
    used_by_two_branches,
    used_by_an_inner_branch,
    used_on_no_iteration,
    used_by_a_loop_with_no_iterations,
    made_for_a_iteration_that_never_comes,
    two_iterations_from_being_used,
    overwritten_on_a_later_iteration,
    missing_data,
    starts_from_rest,
    nothing_was_added,
    a_constant_side,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_is_w_squared_in_both_modes(program):
    module = C.capture(program, 3.0, -1.0)
    adjoint = C.passes.Gradient()(module)
    for run in (lambda *args: C.evaluate(adjoint, *args), C.build(adjoint)):
        value, gradient = run(3.0, -1.0)
        np.testing.assert_allclose([value, *gradient], [9, 6, 0], atol=1e-12)
    assert C.parse(str(adjoint), adjoint.constants) == adjoint
    tangent = C.passes.Tangent()(module)
    np.testing.assert_allclose(C.evaluate(tangent, 3.0, -1.0, 1.0, 1.0), [9, 6])


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_second_derivative_too(program):
    twice = C.passes.Gradient()(C.capture(C.grad(program), 3.0, -1.0))
    np.testing.assert_allclose(C.evaluate(twice, 3.0, -1.0)[1], [2, 0], atol=1e-12)


@pytest.mark.parametrize("program", PROGRAMS)
def test_where_the_value_is_used_it_gets_its_gradient(program):
    assert C.check_gradient(program, 3.0, 2.5).ok


def test_a_kernel_whose_other_side_is_a_constant():
    @C.kernel
    def safe_root(x):
        return C.compute(x.shape, lambda i: np.sqrt(C.if_then_else(x[i] > 0, x[i], 0.0)))

    gradient = C.grad(lambda x: np.sum(safe_root(x)))(np.array([4.0, -1.0]))
    np.testing.assert_array_equal(gradient, [0.25, 0])


@pytest.mark.parametrize("derive", [C.passes.Gradient, C.passes.Tangent])
def test_usual_loops_need_no_tests(derive):
    def network(w, x: C.f64["n", 3]):
        h, loss = np.tanh(w[0]), 0.0
        for row in x:
            h = np.tanh(w @ h + row)
            loss = loss + np.log(np.sum(np.exp(h)))
        return loss

    text = str(derive()(C.capture(network, np.eye(3), np.ones((5, 3)))))
    assert "mask" not in text and "if " not in text and "where" not in text


def test_many_guards_do_not_nest():
    def chain(x):
        for _ in range(15):
            for _ in range(15):
                y = np.log(x + 2)
                x = y if y > 0 else 0.0
        return x

    adjoint = C.passes.Gradient()(C.capture(chain, 1.0))
    assert " " * 16 not in str(adjoint)
