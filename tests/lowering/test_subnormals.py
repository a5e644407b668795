"""An adjoint that vanishes in a loop becomes 0. Nothing else changes."""

import numpy as np
import pytest

import compiler as C

DTYPES = [np.float32, np.float64]


def decay(x, rate, n):
    for _ in range(n):
        x = x * rate
    return np.sum(x)


def damped(x, rate, n):
    for _ in range(n):
        x = x - (1 - rate) * x
    return np.sum(x)


def recurrent(x, rate, n):
    w = rate * np.eye(3, dtype=x.dtype)
    while n > 0:
        x, n = w @ x, n - 1
    return np.sum(x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fn", [decay, damped, recurrent])
def test_only_what_is_below_the_smallest_normal_number_is_lost(fn, dtype):
    x, half, info = np.ones(3, dtype), dtype(0.5), np.finfo(dtype)
    step = C.value_and_grad(fn)
    assert list(step(x, half, -info.minexp)[1]) == [info.tiny] * 3
    value, gradient = step(x, half, 3 - info.minexp)
    assert value == 3 * info.tiny / 8 > 0
    assert list(gradient) == [0] * 3


@pytest.mark.parametrize("dtype", DTYPES)
def test_forward_mode_and_checkpoints_keep_subnormal_values(dtype):
    x, half, n = np.ones(3, dtype), dtype(0.5), 3 - np.finfo(dtype).minexp
    small = decay(x, half, n)
    assert C.jvp(lambda x: decay(x, half, n), (x,), (x,)) == (small, small)
    assert C.grad(lambda k: C.checkpoint(lambda k: k * decay(x, half, n))(k))(half) == small


def test_a_running_total_and_a_write_to_one_element_are_left_alone():
    def fn(x, w):
        for i in range(1, 500):
            x = x.copy()
            x[i] = np.sin(x[i - 1]) * np.sum(w * w)
        return np.sum(x)

    module = C.capture(C.grad(fn, wrt=(0, 1)), np.ones(500), np.ones(3))
    (stage,) = C.history(module, [C.passes.Legalize()])
    assert "flush_to_zero" not in [rewrite.rule for rewrite in stage.rewrites]
    module = C.capture(C.grad(decay), np.ones(3), 0.5, 500)
    (stage,) = C.history(module, [C.passes.Legalize()])
    assert "flush_to_zero" in [rewrite.rule for rewrite in stage.rewrites]


def test_a_second_derivative_goes_through_an_adjoint_of_zero():
    hessian = C.hessian(lambda x: decay(x, 1.0, 100) ** 2)(np.zeros(2))
    assert np.array_equal(hessian, np.full((2, 2), 2.0))
