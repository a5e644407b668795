"""A hot loop over a small state keeps it in registers, and gives what NumPy does."""

import numpy as np
import pytest
from backend.staging import assert_close

import compiler as C
from compiler.errors import BoundsError


def pendulum(x, n):
    v = np.zeros_like(x)
    for _ in range(n):
        v = v - 0.01 * np.sin(x)
        x = x + 0.01 * v
    return np.sum(x * v)


def rotating(x, n):
    a, b, c = x, x * 2, x * 3
    for _ in range(n):
        a, b, c = b, c, 0.5 * a + 0.1 * np.cos(b[::-1])
    return np.sum(a - 2 * b + 3 * c)


def copied(x, n):
    a, b, c = x, x * 2, x * 3
    for _ in range(n):
        a, b, c = np.tanh(b + c), a, a
    return np.sum(a - 2 * b + 3 * c)


def indexed(x, n):
    for t in range(n):
        x = 0.999 * x
        x[t % len(x)] += 0.01 * np.sin(x[0])
    return np.sum(x * x)


def until(x, n):
    while np.sum(x * x) < n:
        x = 1.01 * x[::-1] + 0.01
    return np.sum(x)


@pytest.mark.parametrize(
    ("fn", "size"), [(pendulum, 4), (rotating, 4), (copied, 2), (indexed, 4), (until, 4)]
)
def test_value_and_gradient(fn, size):
    x = np.linspace(0.1, 1, size)
    module = C.passes.Gradient(wrt=0)(C.capture(fn, x, C.i64[()]))
    native = C.build(module)
    assert "internal i32 @kernel_" in native.llvm_ir
    for n in (0, 1, 2, 7):
        assert_close(native(x, n), C.evaluate(module, x, n))
    assert_close(native(x, 1000)[0], fn(x, 1000))  # with several pieces of tape


def test_a_long_tape_is_read_back_whole():
    x, step = np.linspace(0.1, 1, 8), 1e-6
    native = C.build(C.passes.Gradient(wrt=0)(C.capture(pendulum, x, C.i64[()])))
    slope = (pendulum(x + step, 1000) - pendulum(x - step, 1000)) / (2 * step)
    assert np.isclose(np.sum(native(x, 1000)[1]), slope, rtol=1e-6)
    assert native.workspace_bytes(x, 1000) > 1000 * x.nbytes


def test_an_error_leaves_the_loop():
    def walk(x, n):
        for t in range(n):
            x = x + x[t]
        return x

    native, x = C.build(C.capture(walk, C.f64[4], C.i64[()])), np.arange(4.0)
    with pytest.raises(BoundsError):
        native(x, 5)
    assert_close(native(x, 4), walk(x, 4))
