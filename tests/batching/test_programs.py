"""`vmap` against a Python loop, alone and on either side of a derivative."""

import numpy as np
import pytest
from batching.looped import PROGRAMS, W, X, looped, loops_in
from oracle import assert_same

import compiler as C

AXES = (None, 0)
each = pytest.mark.parametrize("fn", PROGRAMS, ids=lambda fn: fn.__name__)
NATIVE = {"recurrent", "own_while", "own_depth", "shared_depth", "kernels", "own_size"}


def interpreted(fn, *args):
    module = C.capture(fn, *args)
    return lambda *args: C.evaluate(module, *args)


def together(fn):
    def run(w, xs):
        per_example = C.vmap(C.grad(fn, (0, 1)), AXES)(w, xs)
        of_the_sum = C.grad(lambda w, xs: np.sum(C.vmap(fn, AXES)(w, xs)), (0, 1))(w, xs)
        return per_example, of_the_sum

    return run


def expected(fn):
    by_w, by_x = looped(interpreted(C.grad(fn, (0, 1)), W, X[0]), AXES)(W, X)
    return (by_w, by_x), (by_w.sum(0), by_x)


@each
def test_values_and_loops(fn):
    module = C.capture(C.vmap(fn, AXES), W, X)
    assert_same(C.evaluate(module, W, X), looped(fn, AXES)(W, X))
    assert loops_in(module) == PROGRAMS[fn]
    assert C.parse(str(module), module.constants) == module


@each
def test_gradients_on_either_side(fn):
    run = C.jit(together(fn)) if fn.__name__ in NATIVE else interpreted(together(fn), W, X)
    assert_same(run(W, X), expected(fn))


@each
def test_jacobians_in_both_modes(fn):
    def both(w, xs):
        mapped = C.vmap(fn, AXES)
        return [C.jacobian(mapped, mode=mode)(w, xs) for mode in ("forward", "reverse")]

    assert_same(interpreted(both, W, X)(W, X), [expected(fn)[0][0]] * 2)


@pytest.mark.exhaustive
@each
def test_natively_with_a_symbolic_batch(fn):
    run = C.build(C.capture(together(fn), C.f64[3, 3], C.f64["n", 3]))
    assert_same(run(W, X), expected(fn))
    assert_same(run(W, X[:0]), ((np.zeros((0, 3, 3)), X[:0]), (0 * W, X[:0])))


@pytest.mark.exhaustive
@each
def test_hessians_of_a_nested_batch(fn):
    ws = np.stack([W, W.T * 0.9])
    one = interpreted(C.grad(fn, 1), W, X[0])

    def by_differences(w, x):
        return np.stack([(one(w, x + h) - one(w, x - h)) / 2e-6 for h in 1e-6 * np.eye(3)])

    want = looped(looped(by_differences, AXES), (0, None))(ws, X)
    for mode in ("forward", "reverse"):
        run = C.vmap(C.vmap(C.hessian(fn, 1, mode), AXES), (0, None))
        assert_same(run(ws, X), want, tol=1e-6)
