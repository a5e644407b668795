"""The formulas that stand beside each of the user's statements."""

import numpy as np
import pytest
from derive.corpus import CASES
from derive.running import gradient_stage

import compiler as C
from compiler.derive import derive_stage
from compiler.text.statements import Statements


def ladder(fn, *args, wrt=None):
    """Each statement's formula, with the formulas of its adjoint."""
    stage = gradient_stage(C.capture(fn, *args), wrt)
    main, derivation = stage.before.main, derive_stage(stage)
    return [(x.formula, derivation.adjoints(x.root)) for x in Statements(main).within(main.body)]


def texts(fn, *args):
    return {forward.text: [x.text for x in back] for forward, back in ladder(fn, *args)}


STRAIGHT = """
logistic stable_logistic ridge relu_classifier log_softmax logsumexp batch_norm cosine gaussian
rosenbrock scalars huber hinge k_means quadratic embedding einsum gelu divergence guarded_root
""".split()


@pytest.mark.parametrize("name", STRAIGHT)
def test_down_the_ladder_and_up_again_gives_the_gradient(name):
    fn, args, wrt = CASES[name]
    wrt = wrt if isinstance(wrt, tuple) else (wrt,)
    rungs, params = ladder(fn, *args, wrt=wrt), fn.__code__.co_varnames[: len(args)]
    values = {"np": np, **dict(zip(params, args))}
    formulas = [forward for forward, _ in rungs] + [x for _, back in rungs[::-1] for x in back]
    with np.errstate(all="ignore"):
        for formula in formulas:
            exec(formula.python, values)
            values |= {k: np.copy(x) for k, x in values.items() if k.endswith("_adjoint")}
    for position, expected in zip(wrt, C.grad(fn, wrt)(*args)):
        np.testing.assert_allclose(values[f"{params[position]}_adjoint"], expected, atol=1e-12)


def test_a_name_that_is_assigned_again():
    def twice(x):
        skipped = np.sin(x)
        x = x * 0.5
        y = x * x
        x = np.tanh(y)
        x = x * 3
        return x * skipped

    found = texts(twice, 1.0)
    assert found["x = x * 3"] == ["x_adjoint = 3 * x_adjoint"]

    def shared(x):
        first = x
        x = x * 0.5
        return np.cos(x) + np.sin(first)

    assert texts(shared, 1.0)["x = x * 0.5"] == ["x_old_adjoint += x_adjoint / 2"]


def test_a_helpers_result_is_defined_where_it_is_read():
    def layer(x):
        return np.exp(x) + x

    def network(x, w):
        y = layer(x) @ w
        return y

    found = texts(network, np.ones(3), np.ones(3))
    assert found["y = layer(x) @ w"][0] == "layer = exp(x) + x"


def test_a_write_is_shown_as_one():
    def bump(x, v):
        y = x * 2
        y[1:] += v
        return np.sum(np.sin(y))

    assert texts(bump, np.ones(5), np.ones(4))["y[1:] += v"] == ["v_adjoint = y_adjoint[1:]"]


def test_items_of_an_argument_keep_apart():
    found = texts(lambda p: p[0] * p[1] + p[0], (1.0, 2.0))
    assert found["out = p[0] * p[1] + p[0]"] == ["p_adjoint[0] = 1 + p[1]", "p_adjoint[1] = p[0]"]


def test_what_a_loop_or_a_branch_hands_in_is_the_new_values_adjoint():
    def swing(angle, speed):
        for _ in range(100):
            angle = np.sin(angle) + speed
        if speed > 0:
            angle = angle * speed
        return angle**2

    stage = gradient_stage(C.capture(swing, 1.0, 2.0))
    main, derivation = stage.before.main, derive_stage(stage)
    found = {b.op.name: [x.text for x in derivation.adjoints(b)] for b in main.body.walk()}
    assert found["sin"] == [
        "speed_adjoint += angle_adjoint",
        "angle_adjoint = angle_adjoint * cos(angle_old)",
    ]
    assert not any("old_adjoint" in text for texts in found.values() for text in texts)
