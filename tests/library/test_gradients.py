"""The library's derivatives against finite differences of NumPy's own functions."""

import numpy as np
import pytest
from library.cases import SIZES, every, numpy_refuses, plainly
from library.inputs import arguments, names_of, symbolic_types
from library.quirks import applies
from oracle import assert_same, numeric_gradient

import compiler as C


def total(out):
    if isinstance(out, (list, tuple)):
        return sum([total(item) for item in out])
    flat = np.ravel(out) * 1.0
    return np.sum(np.sin(flat / 4 + np.arange(flat.size)))


def differentiable(params):
    return [p for p in params if any(name not in "ik" for name in names_of(p.values[0]))]


def loss_of(case, args=None):
    def loss(floats, *args):
        return total(case(*[floats.get(str(i), arg) for i, arg in enumerate(args)]))

    args = arguments(case) if args is None else args
    floats = {str(i): np.array(x) for i, x in enumerate(args) if x.dtype.kind == "f"}
    return loss, floats, args


def derivative_of(loss, floats, args):
    return plainly(lambda: numeric_gradient(loss, (floats, *args), (0,), h=1e-5), ())


@pytest.mark.parametrize("case", differentiable(every(2)))
def test_gradient(case):
    loss, floats, args = loss_of(case)
    types = symbolic_types(case)
    module = C.capture(loss, {key: types[int(key)] for key in floats}, *types)
    got = C.evaluate(C.passes.Gradient(0)(module), floats, *args)[1]
    assert_same(got, derivative_of(loss, floats, args), 1e-5)


@pytest.mark.parametrize("case", differentiable(every(5)))
def test_gradient_in_float32_and_at_small_known_sizes(case):
    for kind, n, m in SIZES:
        args = arguments(case, {"n": n, "m": m})
        if not applies(case, kind) or numpy_refuses(case, args):
            continue
        loss, floats, _ = loss_of(case, args)
        dtype = np.float32 if kind == "usual" else np.float64
        given = {key: x.astype(dtype) for key, x in floats.items()}
        value, got = C.evaluate(C.passes.Gradient(0)(C.capture(loss, given, *args)), given, *args)
        if np.isfinite(value) and kind != "tiny":  # one item is often a kink, as for `np.std`
            want = {key: x.astype(dtype) for key, x in derivative_of(loss, floats, args)[0].items()}
            assert_same(got[0], want, 2e-3)


@pytest.mark.parametrize("case", differentiable(every(29)))
def test_forward_mode_and_second_order_natively(case):
    loss, floats, args = loss_of(case)
    direction = {key: np.cos(7 * x) for key, x in floats.items()}
    gradient = C.grad(loss)

    def along(derivatives):
        return sum([np.sum(derivatives[key] * direction[key]) for key in direction])

    def derivative(floats, *args):
        return along(gradient(floats, *args))

    want = along(derivative_of(loss, floats, args)[0])
    assert_same(derivative(floats, *args), want, 1e-5)
    assert_same(C.jvp(lambda f: loss(f, *args), (floats,), (direction,))[1], want, 1e-5)
    assert_same(C.grad(derivative)(floats, *args), derivative_of(derivative, floats, args)[0], 1e-4)
