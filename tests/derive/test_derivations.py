"""What `derive` writes, and that it computes the compiled gradient."""

from xml.etree import ElementTree

import numpy as np
import pytest
from derive import random_programs
from derive.corpus import CASES
from derive.running import assert_agrees, assert_can_be_shown, backward, gradient_stage, run

import compiler as C
from compiler.derive import derive_stage


def derived(name):
    fn, args, wrt = CASES[name]
    return C.derive(fn, *args, wrt=wrt)


@pytest.mark.parametrize("name", CASES)
def test_it_runs_under_numpy_and_can_be_shown(name):
    fn, args, wrt = CASES[name]
    stage = gradient_stage(C.capture(fn, *args), wrt)
    derivation = assert_agrees(stage, args, tolerance=1e-5 if "single" in name else 1e-10)
    assert_can_be_shown(derivation, stage)


@pytest.mark.parametrize("seed", [*range(24), 116, 158])
def test_a_random_program(seed):
    assert random_programs.fault_of(seed) is None


WRITTEN = {
    "logistic": [
        "z_adjoint = (p - y) / y.size",
        "b_adjoint = np.sum(z_adjoint)",
        "w_adjoint = x.T @ z_adjoint",
    ],
    "relu_classifier": [
        "scores_adjoint = probs / labels.size",
        "scores_adjoint[np.arange(5), labels] -= 1 / labels.size",
        "b2_adjoint = np.sum(scores_adjoint, axis=0)",
        "h_adjoint = scores_adjoint @ w2.T",
        "w2_adjoint = h.T @ scores_adjoint",
        "a_adjoint = h_adjoint * np.heaviside(a, 0.5)",
        "b1_adjoint = np.sum(a_adjoint, axis=0)",
        "w1_adjoint = x.T @ a_adjoint",
    ],
    "logsumexp": ["x_adjoint = a / np.sum(a)"],
    "embedding": [
        "table_adjoint = np.zeros((7, 3))",
        "np.add.at(table_adjoint, ids, v * (1 - a**2))",
    ],
    "huber": [
        "e_adjoint = np.where(a < 1, e, np.sign(e)) / e.size",
        "w_adjoint = x.T @ e_adjoint",
    ],
    "guarded_root": ["x_adjoint = np.where(x > 0, 1 / np.sqrt(x), 0) / 2"],
    "newton": [
        "x_adjoint, a_adjoint = 1.0, 0.0",
        "for x in reversed(tape):",
        "    a_adjoint += x_adjoint / (2 * x)",
        "    x_adjoint = x_adjoint * (1 - a / x**2) / 2",
        "a_adjoint += x_adjoint",
    ],
    "heat": [
        "u_adjoint = 2 * u",
        "k_adjoint = 0.0",
        "for a in reversed(tape):",
        "    k_adjoint += np.sum(u_adjoint[1:-1] * a)",
        "    a_adjoint = u_adjoint[1:-1] * k",
        "    u_adjoint[:-2] += a_adjoint",
        "    u_adjoint[1:-1] -= 2 * a_adjoint",
        "    u_adjoint[2:] += a_adjoint",
        "u0_adjoint = u_adjoint",
    ],
}


@pytest.mark.parametrize("name", WRITTEN)
def test_the_backward_pass_as_it_is_written(name):
    assert backward(derived(name))[:-1] == WRITTEN[name]


def test_a_shift_that_does_not_cancel_keeps_its_gradient():
    def nearly_softmax(z):
        e = np.exp(z - z.max(axis=1, keepdims=True))
        return np.sum((e / (1 + e.sum(axis=1, keepdims=True))) ** 2)

    def along_another_axis(z):
        e = np.exp(z - z.max(axis=0, keepdims=True))
        return np.sum((e / e.sum(axis=1, keepdims=True)) ** 2)

    z = np.random.default_rng(0).normal(size=(4, 4))
    for fn in (nearly_softmax, along_another_axis):
        assert "shift_cancels" not in dict(
            assert_agrees(gradient_stage(C.capture(fn, z)), [z]).rules
        )
    assert "shift_cancels" in dict(derived("log_softmax").rules)


def test_ties_get_what_the_compiled_gradient_gives_them():
    def ties(x):
        return np.sum(np.maximum(x, 0) * 3) + np.max(x) + np.sum(np.abs(x))

    x = np.array([0.0, 2.0, 2.0, -1.0])
    assert_agrees(gradient_stage(C.capture(ties, x)), [x])


def test_a_mask_stays_where_an_example_needs_it():
    def observed_error(w, y, seen):
        return np.sum(np.where(seen, (w - y) ** 2, 0))

    w, seen = np.ones(3), np.array([True, False, True])
    for y in (np.array([2.0, np.nan, 0.0]), np.array([2.0, np.inf, 0.0])):
        assert list(run(C.derive(observed_error, w, y, seen, wrt=0), w, y, seen)[1][0]) == [
            -2,
            0,
            2,
        ]


def test_an_infinity_in_the_program_keeps_its_masks():
    def cooled(temperature):
        weights = np.exp(np.array([1.0, 0.0, -np.inf]) / temperature)
        return weights[0] / weights.sum()

    assert run(C.derive(cooled, 1.0), 1.0)[1][0] == pytest.approx(-np.e / (1 + np.e) ** 2)


def test_without_masks_the_leak_is_not_rewritten_away():
    fn, _, _ = CASES["guarded_root"]
    x = np.array([-1.0, 4.0])
    (stage,) = C.history(C.capture(fn, x), [C.passes.Gradient(masked=False)])
    assert np.isnan(run(derive_stage(stage), x)[1][0][0])


def test_a_result_that_is_not_a_scalar_takes_a_cotangent():
    def layer(w, x):
        return np.tanh(x @ w)

    w, x, g = np.random.default_rng(0).normal(size=(3, 4, 4))
    _, (found,) = run(C.derive(layer, w, x, wrt="w"), w, x, g)
    np.testing.assert_allclose(found, x.T @ (g * (1 - layer(w, x) ** 2)))


def test_symbolic_sizes_serve_every_size():
    def tail(w, x):
        e = x @ w
        return np.mean(e[1:] ** 2) / len(x)

    derivation = C.derive(tail, C.f64["d"], C.f64["n", "d"], wrt=0)
    for shape in ((2, 3), (7, 1)):
        x = np.random.default_rng(0).normal(size=shape)
        np.testing.assert_allclose(run(derivation, x[0], x)[1][0], C.grad(tail)(x[0], x))


def test_the_users_names_do_not_meet_ours():
    def clash(x, x_adjoint, a, tape):
        max = x * x_adjoint
        sum = np.sin(max) * a
        for _ in range(40):
            sum = np.cos(sum * tape)
        return np.sum(sum)

    args = np.random.default_rng(0).normal(size=(4, 3))
    assert_agrees(gradient_stage(C.capture(clash, *args)), list(args))


def test_a_users_key_stays_text():
    key = "<b>'\"}$\\input{x}&\n"
    p = {key: np.ones(2)}
    derivation = C.derive(lambda p: np.sum(p[key] ** 2), p)
    assert list(run(derivation, p)[1][0][key]) == [2, 2]
    page = ElementTree.fromstring(f"<div>{derivation._repr_html_()}</div>")
    assert page.find(".//b") is None and page.find(".//math") is not None
    assert "\\input" not in derivation.latex


def test_the_rewrites_stay_out_of_compiled_code():
    """As real numbers, the gradient of `x * y / y` is 1. As floats it is NaN where y is 0."""

    def cancelling(x, y):
        return x * y / y

    args = np.float64([2.0, 0.0])
    assert backward(C.derive(cancelling, *args, wrt=0))[0] == "x_adjoint = 1.0"
    assert np.isnan(C.grad(cancelling)(*args))


def test_a_loop_reads_what_it_carries_before_it_overwrites_it():
    """`np.searchsorted` is a loop whose variables have no names."""

    def lookup(table, t):
        return np.sum(table[np.searchsorted(np.arange(9.0), t)] * t)

    args = np.arange(10.0) ** 2, np.array([0.5, 3.2, 7.9, 5.1])
    assert_agrees(gradient_stage(C.capture(lookup, *args)), args)
