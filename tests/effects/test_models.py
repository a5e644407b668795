"""Derivatives by objects, paths and variables, in every transform and tool."""

import copy
import functools
import pickle
from collections import OrderedDict, UserDict

import numpy as np
import pandas as pd
import pytest
from oracle import assert_same, numeric_gradient

import compiler as C
from explorer import views
from explorer.model import commands
from explorer.model.session import open_session
from explorer.views.view import OPTIONAL

rng = np.random.default_rng(0)
X, W = rng.normal(size=(20, 3)), rng.normal(size=(3, 2))


class Affine:
    __slots__ = ("b", "w", "x")

    def __init__(self, w, b):
        self.w, self.b, self.x = w, b, None

    def forward(self, x):
        self.x = x
        return np.tanh(x @ self.w + self.b)


class Net:
    def __init__(self):
        self.params = {"w": W.copy(), "b": np.array([0.1, -0.2])}
        self.layers = OrderedDict(first=Affine(**self.params))
        self.last, self.scale, self.calls = self.layers["first"], 1.5, 0

    def loss(self, x):
        self.calls += 1
        return self.scale * np.sum(self.last.forward(x) ** 2) + np.sum(self.params["w"] ** 2)


def slopes(x):
    """By w, b and the scale."""

    def loss(w, b, scale):
        return scale * np.sum(np.tanh(x @ w + b) ** 2) + np.sum(w**2)

    return numeric_gradient(loss, (W, np.array([0.1, -0.2]), np.array(1.5)), (0, 1, 2))


def require_gradient(found, want):
    assert type(found) is Net and found.last is found.layers["first"] and found.calls is None
    assert found.params["w"] is found.last.w
    assert_same((found.last.w, found.params["b"], found.scale), want, tol=1e-6)


def by_its_text(net, x):
    module = C.passes.Gradient(0)(C.capture(Net.loss, net, x))
    assert C.parse(str(module), module.constants) == module == pickle.loads(pickle.dumps(module))
    names = dict(module.constants)
    exec(str(module), names)
    return names[module.entry](net, x)[1][0]


def by_a_module(run):
    return lambda net, x: run(C.passes.Gradient(0)(C.capture(Net.loss, net, x)), net, x)[1][0]


def inside(net, x):
    return C.vjp(Net.loss, net, x)[1](1.0)[0]


WAYS = {
    "grad": C.grad(Net.loss),
    "jit_of_grad": C.jit(lambda net, x: C.grad(Net.loss)(net, x)),
    "bound": lambda net, x: C.grad(net.loss, wrt="self")(x),
    "closure": lambda net, x: C.grad(lambda: net.loss(x), wrt="net")(),
    "jacobian": C.jacobian(Net.loss, mode="forward"),
    "vjp": inside,
    "jit_of_vjp": C.jit(inside),
    "evaluate": by_a_module(C.evaluate),
    "build": by_a_module(lambda module, *args: C.build(module)(*args)),
    "text": by_its_text,
}


@pytest.mark.parametrize("way", WAYS)
def test_the_gradient_is_like_the_object_and_the_effects_happen_once(way):
    net = Net()
    for calls, x in enumerate((X[:4], X[4:8]), 1):
        require_gradient(WAYS[way](net, x), slopes(x))
        assert net.calls == calls and net.last.x is x


def test_two_arrays_that_become_one_are_one_parameter():
    net, native = Net(), C.grad(Net.loss, "self.last.w")
    net.params["w"] = W.copy()
    assert_same(native(net, X), slopes(X)[0] - 2 * W, tol=1e-6)
    net.params["w"] = net.last.w
    assert_same(native(net, X), slopes(X)[0], tol=1e-6)


def test_forward_mode_moves_an_object():
    net, direction = Net(), C.grad(Net.loss)(Net(), X)
    value, tangent = C.jvp(Net.loss, (net, X), (direction, None))
    assert_same(value, Net().loss(X))
    assert_same(tangent, sum(np.sum(g**2) for g in slopes(X)), tol=1e-6)
    assert net.calls == 1


def test_a_jacobian_draws_once_though_it_stores_what_it_drew():
    ours, theirs, net = np.random.default_rng(1), np.random.default_rng(1), Net()
    found = C.jacobian(lambda x: x * net.last.forward(x * ours.random(3))[0])(X[0])
    assert_same(net.last.x, X[0] * theirs.random(3))
    assert found.shape == (3, 3) and ours.random() == theirs.random()


@pytest.mark.parametrize("count", [3, 20])
def test_a_gradient_for_each_example(count):
    net = Net()
    net.loss(X[:5])
    found = C.vmap(C.grad(Net.loss), (None, 0))(net, X[:count])
    require_gradient(found, tuple(map(np.stack, zip(*map(slopes, X[:count])))))
    assert net.calls == 1 + count
    assert_same(net.last.x, X[count - 1])


def test_an_ensemble_is_mapped():
    class Line:
        def __init__(self, w):
            self.w = w

        def __call__(self, x):
            return np.sin(self.w @ x)

    found = C.vmap(C.grad(Line.__call__), (0, None))(Line(X), X[0])
    assert_same(found.w, np.cos(X @ X[0])[:, None] * X[0])


def by_a_global(p, x):
    return 1.5 * np.sum(np.tanh(x @ W + p["b"]) ** 2) + np.sum(W**2)


CHOICES = {
    "paths": (Net.loss, (Net(), X), ("self.layers['first'].w", "self.params['b']")),
    "bound": (Net().loss, (X,), ("self.last.w", "self.last.b")),
    "global": (by_a_global, ({"a": X, "b": np.array([0.1, -0.2])}, X), ("W", "p['b']")),
}


@pytest.mark.parametrize("name", CHOICES)
def test_every_tool_takes_paths_and_variables(name):
    fn, args, wrt = copy.deepcopy(CHOICES[name])
    net, want = getattr(fn, "__self__", args[0]), slopes(X)[:2]
    report = C.check_gradient(fn, *args, wrt=wrt)
    assert report.ok and not report.not_run and tuple(x.name for x in report.inputs) == wrt
    derivation = C.derive(fn, *args, wrt=wrt)
    exec(derivation.python, names := derivation.constants)
    assert_same(names[f"{fn.__name__}_adjoint"](*args)[1], want, tol=1e-6)
    session = commands.toggle_axis(open_session(fn, args, wrt), "x", 0)
    assert_same(C.evaluate(session.gradient.after, *session.args)[1], want, tol=1e-6)
    assert getattr(net, "calls", 0) == 0
    assert_same(C.grad(fn, wrt)(*args), want, tol=1e-6)


def test_a_part_of_a_parameter_that_is_passed_on_whole():
    inner = C.function(lambda p: np.sum(p["a"] * p["b"] ** 2))
    p = {"a": X[0], "b": X[1]}
    module = C.parse(
        str(C.capture(inner, p))
        + "\ndef g(p: {'a': f64[3], 'b': f64[3]}):\n    y = f(p)\n    return y\n"
    )
    assert_same(C.evaluate(C.passes.Gradient("p['b']")(module), p)[1], (2 * X[0] * X[1],))
    assert_same(C.evaluate(C.passes.Tangent("p['a']")(module), p, X[2])[1], X[2] @ X[1] ** 2)


def test_every_view_of_an_object_answers_and_changes_nothing():
    net = Net()
    session, asked = open_session(Net.loss, (net, X), 0), {}
    for view in views.VIEWS.values():
        for name, params in (q for q in view.exported(session) if q != OPTIONAL):
            if (asked.setdefault(name, 0)) < 3:
                asked[name] += 1
                assert "error" not in views.answer(session, name, params), name
    assert not views.check._report(session).not_run
    assert net.calls == 0 and net.last.x is None


@pytest.mark.parametrize("tool", [lambda fn, *args, wrt: C.grad(fn, wrt)(*args), C.derive])
@pytest.mark.parametrize(
    "wrt, words",
    [
        ("self.scael", "(?s)this Net stores no `scael`.*scale"),
        ("self.params['c']", "has no item 'c'"),
        ("self.last.x", "no gradient"),
        ("rng", "not an argument|no gradient"),
        ("W", "not an argument"),
        ("self.loss(x)", "not an argument"),
    ],
)
def test_a_wrong_path(tool, wrt, words):
    with pytest.raises(C.CompilerError, match=words):
        tool(Net.loss, Net(), X, wrt=wrt)


def test_the_picture_ends_with_the_effects():
    rows = views.passes.stage(open_session(Net.loss, (Net(), X), 0), 1)["picture"]["rows"]
    shown = [(row["cells"][0]["tag"], row["cells"][0]["head"]) for row in rows[-2:]]
    assert shown == [("effect", "self.calls = 1"), ("effect", "self.layers['first'].x = x")]
    assert "stored" in rows[-1]["cells"][1]["lead"]
    assert "also changes self.calls, self.layers['first'].x" in C.derive(Net.loss, Net(), X).python


def test_the_last_items_of_a_log_have_gradients():
    def loss(net):
        net.states.append(np.sin(net.states[-1]))
        net.rates.append(1.0)
        return np.sum(net.states[-1]) + 3 * sum(net.rates[-3:])

    net, native = Net(), C.grad(loss)
    net.states, net.rates = [X[0], X[1]], [0.1, 0.2, 0.3]
    for count in range(2, 6):
        want, found = [0 * X[0]] * (count - 1) + [np.cos(net.states[-1])], native(net)
        assert_same((found.states, found.rates), (want, [0.0] * (count - 1) + [3.0, 3.0]))
    assert len(native.builds) <= 2


def test_a_growing_cache_has_a_gradient():
    def loss(net, x):
        net.cache = np.vstack([net.cache, x])
        return np.sum(net.cache**2)

    net, native = Net(), C.grad(loss)
    net.cache = X[:1]
    for count in range(1, 5):
        assert_same(native(net, X[count]).cache, 2 * X[:count])
    assert len(native.builds) == 1


class Table(UserDict):
    pass


HOLDINGS = {
    "closure": lambda w: lambda x: w * x,
    "default": lambda w: lambda x, w=w: w * x,
    "partial": lambda w: functools.partial(np.multiply, w),
    "keyword": lambda w: functools.partial(lambda x, by: by * x, by=w),
}


@pytest.mark.parametrize("name", HOLDINGS)
def test_a_function_in_a_model_reads_the_models_weights(name):
    def loss(net):
        return np.sum(net.apply(X[:3, :2]))

    net = Net()
    net.apply = HOLDINGS[name](net.last.w)
    assert_same(C.grad(loss)(net).last.w, X[:3, :2])
    assert_same(C.evaluate(C.passes.Gradient()(C.capture(loss, net)), net)[1][0].last.w, X[:3, :2])


@pytest.mark.parametrize("kind", [tuple, list, type("Layers", (list,), {})])
def test_arrays_and_numbers_beside_an_object(kind):
    def loss(p):
        return p[0].loss(X) + np.sum(p[1] * p[0].table["v"]) + p[2] ** 2

    net = Net()
    net.table = Table(v=X[1])
    found = C.grad(loss)(kind([net, X[0], 2.0]))
    require_gradient(found[0], slopes(X))
    assert_same((found[0].table["v"], found[1], found[2]), (X[0], X[1], 4.0))
    tangent = C.jvp(loss, (kind([net, X[0], 2.0]),), (kind([None, X[2], 1.0]),))[1]
    assert_same(tangent, X[1] @ X[2] + 4)


def test_a_model_may_hold_long_logs_and_tables():
    def loss(net, x):
        net.log.append({"size": len(x)})
        return net.loss(x) + net.table["a"].sum() * net.many[-1][0]

    net = Net()
    net.log, net.many = [{"size": 0.5}] * 1000, [np.full(1, 2.0) + k for k in range(101)]
    net.table = pd.DataFrame({"a": [1.0, 2.0], "name": ["b", "c"]})
    found = C.grad(loss)(net, X)
    assert found.log is None and found.table is None and [x[0] for x in found.many[-2:]] == [0, 3]
    assert C.check_gradient(loss, net, X, wrt="net.last").ok and len(net.log) == 1001
    assert open_session(loss, (net, X), 0).gradient
