"""If two objects are one on some paths, so are their deep copies."""

import copy

import numpy as np
import pytest

import compiler as C

X = np.array([0.3, 2.0, 3.0])


class Layer:
    def __init__(self, w):
        self.w = w


@pytest.mark.parametrize("count", [2, 16, 70, "n"])
def test_a_write_into_one_of_the_copied_arrays(count):
    def f(x, like):
        a, b = x * 1, x * 2
        twins = copy.deepcopy([a if x[0] * i > 1 else b for i in range(len(like))])
        twins[0][:] = twins[-1]
        return np.sum(twins[1])

    with pytest.raises(C.CompilerError, match="may have been changed"):
        C.capture(f, X, C.f64[count])


@pytest.mark.parametrize("make", [lambda w: {"w": w}, Layer])
def test_a_change_of_one_of_the_copied_objects(make):
    def f(x):
        a = make(x * 1)
        first, second = copy.deepcopy([a, a if x[0] > 0 else make(x * 2)])
        if isinstance(first, dict):
            first["w"] = x * 5
            return second["w"]
        first.w = x * 5
        return second.w

    with pytest.raises(C.CompilerError, match="may have been changed"):
        C.capture(f, X)


def test_a_copy_is_apart_from_what_was_not_copied_with_it():
    def f(x, like):
        a = x * 1
        y, rows = copy.deepcopy([a if x[0] > 0 else x * 2, [x * i for i in range(len(like))]])
        y[0] = rows[1][0] = 7
        return y + a + rows[1] + rows[2]

    module = C.capture(f, X, C.f64["n"])
    np.testing.assert_allclose(C.evaluate(module, X, np.ones(4)), f(X, np.ones(4)))
