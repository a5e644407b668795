"""What `derive` writes, and that it computes the compiled gradient."""

import numpy as np
import pytest
from derive import random_programs
from derive.corpus import CASES
from derive.running import assert_agrees, assert_can_be_shown, backward, gradient_stage

import compiler as C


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
        "w_adjoint = z_adjoint @ x",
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
