"""Every primitive's samples, through types, NumPy, native code, both modes, `vmap` and the text."""

import itertools
import types

import numpy as np
import pytest
from batching.looped import looped, loops_in
from oracle import assert_same, is_float, leaves, numeric_gradient
from programs import as_loss

import compiler as C
from compiler.ir.op import OPS

CASES = [
    pytest.param(op, fn, args, id=f"{name}-{k}")
    for name, op in OPS.items()
    for k, (fn, *args) in enumerate(op.samples)
]
SMOOTH = [case for case in CASES if any(map(is_float, case.values[2]))]
# These are emitted by the compiler itself, or have tests of their own.
WITHOUT_SAMPLES = {"incomplete", "ode", "ode_adjoint", "solve_triangular", "undetermined"}
WITHOUT_SAMPLES |= {
    "fft_convolve",
    "isin",
    "lstsq",
    "partition",
    "argpartition",
    "alias",
    "constant",
    "external",
    "stop_gradient",
}


def as_users(fn):
    """The front end calls the compiler's own functions as they are, and walks only users' code."""
    if not isinstance(fn, types.FunctionType):
        return lambda *args: fn(*args)
    namespace = fn.__globals__ | {"__name__": __name__}
    return types.FunctionType(fn.__code__, namespace, closure=fn.__closure__)


def test_every_op_with_a_derivative_has_samples():
    missing = {name for name, op in OPS.items() if op.vjp is not None and not op.samples}
    assert missing == WITHOUT_SAMPLES


@pytest.mark.parametrize("op, fn, args", CASES)
def test_value_and_text(op, fn, args):
    module = C.capture(as_users(fn), *args)
    assert any(b.op is op for b in module.main.body.walk()), "the sample does not use its op"
    want = fn(*args)
    assert_same(C.evaluate(module, *args), want)
    assert_same(C.evaluate(C.passes.Legalize()(module), *args), want)
    assert_same(C.build(module)(*args), want)
    assert C.parse(str(module), module.constants) == module
    namespace = dict(module.constants)
    exec(str(module), namespace)
    assert_same(namespace[module.entry](*args), want)


@pytest.mark.parametrize("op, fn, args", SMOOTH)
def test_derivatives(op, fn, args):
    fn = as_users(fn)
    wrt = tuple(k for k, x in enumerate(args) if is_float(x))
    loss = as_loss(lambda *xs: [1.0 * y for y in leaves(fn(*xs))])
    want = numeric_gradient(loss, args, wrt)
    module = C.capture(loss, *args)
    adjoint = C.passes.Gradient(wrt)(module)
    assert_same(C.evaluate(adjoint, *args)[1], want, tol=1e-6)
    assert C.parse(str(adjoint), adjoint.constants) == adjoint

    directions = [np.cos(7 * args[k]) for k in wrt]
    derivative = sum(np.sum(g * d) for g, d in zip(want, directions))
    assert_same(
        C.evaluate(C.passes.Tangent(wrt)(module), *args, *directions)[1], derivative, tol=1e-6
    )

    def along(*xs):
        return sum([np.sum(g * d) for g, d in zip(C.grad(loss, wrt)(*xs), directions)])

    first = C.capture(along, *args)
    curvature = numeric_gradient(lambda *xs: C.evaluate(first, *xs), args, wrt)
    assert_same(C.evaluate(C.passes.Gradient(wrt)(first), *args)[1], curvature, tol=1e-5)


@pytest.mark.parametrize("op, fn, args", CASES)
def test_batching(op, fn, args):
    """With each choice of the arguments to map. A batch of two has the sample, and one like it."""
    batches = [np.stack([x, x * 1.1 if is_float(x) else x[::-1]]) for x in map(np.asarray, args)]
    for axes in itertools.product((0, None), repeat=len(args)):
        if 0 in axes:
            given = [x if axis is None else xs for x, xs, axis in zip(args, batches, axes)]
            module = C.capture(C.vmap(as_users(fn), axes), *given)
            assert_same(C.evaluate(module, *given), looped(fn, axes)(*given))
            if all(b.op.batch or not b.operands or not b.op.vjp for b in module.main.body.walk()):
                assert not loops_in(module)
