"""Functions and objects that are made anew for each call share a build, and are never stale."""

import copy
import gc
import pickle
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture
def builds(monkeypatch):
    made, jit = [], sys.modules["compiler.jit"]
    monkeypatch.setattr(
        jit, "build_in_place", lambda module, **_: made.append(1) or C.build(module)
    )
    return made


def test_a_new_gradient_of_a_new_closure_in_each_step(builds):
    def derivative(batch, rate, step):
        return C.grad(lambda w: np.sum(w * w * batch) * rate + step * w[0])(X)

    for step in range(20):
        batch, rate = X + step, 0.9**step
        assert_same(derivative(batch, rate, step), 2 * X * batch * rate + [step, 0, 0])
    assert len(builds) <= 4


def test_new_lambdas_and_objects_as_arguments(builds):
    f = C.jit(lambda x, parts: parts["act"](x) * parts["layer"].w + parts["layer"].b)
    for k in range(20):
        parts = {"act": lambda v, k=k: v * k, "layer": types.SimpleNamespace(w=X + k, b=k / 2)}
        assert_same([f(X, parts), f(X, parts)], [f.__wrapped__(X, parts)] * 2)
    assert len(builds) <= 4


def scaled(w, act=np.sin):
    return C.jit(lambda x: act(x) * w)


def test_functions_that_share_a_build_keep_their_own_arrays_in_every_thread():
    functions = [scaled(np.full(50_000, k + 0.0)) for k in range(5)]
    for f in functions:
        f(1.0)
    assert functions[3].builds == functions[4].builds
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda k: functions[k % 5](1.0)[0], range(500)))
    finally:
        sys.setswitchinterval(interval)
    assert_same(np.array(found), np.arange(500) % 5 * np.sin(1.0))


def test_the_same_code_with_another_meaning_gets_its_own_build():
    for act in [np.sin, np.sin, np.sin, np.cos]:
        assert_same(scaled(X, act)(X), act(X) * X)


def test_an_error_quotes_its_own_line():
    for _ in range(2):
        C.jit(lambda x, k: x[k])(X, np.int64(0))
    with pytest.raises(IndexError, match="a twin"):
        C.jit(lambda x, k: x[k])(X, np.int64(7))  # a twin


def test_a_function_that_was_built_once_takes_its_arrays_with_it():
    w = np.ones(7)
    held = weakref.ref(w)
    C.jit((lambda w: lambda x: x * w)(w))(1.0)
    del w
    gc.collect()
    assert held() is None


@C.jit
def doubled(x):
    return 2 * x


@C.function
def tripled(x):
    return 3 * x


class Model:
    def __init__(self):
        self.w, self.derivative = X.copy(), C.grad(self.loss)

    def loss(self, x):
        return np.sum(x * self.w)


@pytest.mark.parametrize("f", [doubled, tripled, C.checkpoint(tripled), C.jacobian(doubled)])
def test_a_function_can_be_sent_to_another_process(f):
    want = f(X)
    assert_same(pickle.loads(pickle.dumps(f))(X), want)


def test_the_copy_of_a_model_differentiates_itself():
    first = Model()
    first.derivative(X)
    second = copy.deepcopy(first)
    second.w += 1
    assert_same([first.derivative(X), second.derivative(X)], [X, X + 1])
