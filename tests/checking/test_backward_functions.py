"""`check_gradient(gradient=...)`, on backward functions as textbooks write them."""

import copy
import inspect
import linecache
from types import SimpleNamespace

import numpy as np
import pytest

import compiler as C

rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(5, 3)), np.array([0, 1, 1, 0, 1])
SHAPES = {"W1": (3, 3), "b1": (3,), "W2": (3, 2), "b2": (2,)}
PARAMS = {name: rng.normal(size=shape) for name, shape in SHAPES.items()}


def words(report):
    return " ".join(str(report).split())


def quoted(report):
    return [remark.location.lines[0].strip() for remark in report.remarks if remark.location]


def planted(fn, old, new):
    """The function with one mistake in its text."""
    text = inspect.getsource(fn)
    assert text.count(old) == 1
    text, file, names = (
        text.replace(old, new),
        f"planted{abs(hash((old, new)))}.py",
        dict(globals()),
    )
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), names)
    return names[fn.__name__]


def loss(p, x, y):
    h = np.tanh(x @ p["W1"] + p["b1"])
    scores = h @ p["W2"] + p["b2"]
    probs = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return -np.mean(np.log(probs[np.arange(len(y)), y] + 1e-9)) + 0.05 * np.sum(p["W2"] ** 2)


def backward(p, x, y):
    h = np.tanh(x @ p["W1"] + p["b1"])
    e = np.exp(h @ p["W2"] + p["b2"])
    dscores = e / e.sum(axis=1, keepdims=True)
    dscores[range(len(y)), y] -= 1
    dscores /= len(y)
    grads = {"dW2": h.T @ dscores + 0.1 * p["W2"], "db2": dscores.sum(axis=0)}
    dh = dscores @ p["W2"].T
    slope = (1 - h) * (1 + h)
    dz = dh * slope
    grads["dW1"] = x.T @ dz
    grads["db1"] = dz.sum(axis=0)
    return grads


def test_a_right_one_passes_and_data_needs_no_gradient():
    report = C.check_gradient(loss, PARAMS, X, LABELS, gradient=backward)
    assert report.ok and [found.name for found in report.inputs] == [f"p[{k!r}]" for k in PARAMS]


@pytest.mark.parametrize(
    "old, new, said, line",
    [
        ("dscores /= len(y)", "pass", "Is a division by 5 missing?", "dscores[range"),
        ("dscores /= len(y)", "dscores /= 2", "2.5 times the adjoint of `scores`", "dscores /= 2"),
        ("dh = dscores", "dh = -dscores", "has the wrong sign", "dh = -dscores"),
        ("x.T @ dz", "dz.T @ x", "`p['W1']` is the transpose", 'grads["dW1"]'),
        ("dz.sum(axis=0)", "dz", "missing a sum over axis 0", 'grads["db1"]'),
        ("dz.sum(axis=0)", "dz.mean(axis=0)", "0.2 times what it should be", 'grads["db1"]'),
        ("dz.sum(axis=0)", "dz.sum()", "summed over every axis", 'grads["db1"]'),
        ("dz.sum(axis=0)", "dz.sum(axis=1)", "shape (5,), and should have (3,)", 'grads["db1"]'),
        ("(1 - h) * (1 + h)", "1 - h", "`dh` is the adjoint of `h`", "dz = dh * slope"),
        (' + 0.1 * p["W2"]', "", "lacks a term, `0.1 * p['W2']`", "grads = {"),
        ("h = np.tanh(", "h = np.sin(", "this `h` is not the function's", "h = np.sin("),
        ("-= 1", "+= 1", "no true adjoint is `dscores`", "dscores[range"),
        ('grads["db1"] =', "_ =", "no gradient for `p['b1']`", None),
        ("return grads", "pass", "Is a `return` missing?", None),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, said, line):
    report = C.check_gradient(loss, PARAMS, X, LABELS, wrt=0, gradient=planted(backward, old, new))
    assert report.verdict == "fail" and report.culprits == ("backward",)
    assert said in words(report)
    assert [text.startswith(line) for text in quoted(report)] == [True] * bool(line)


def affine(w, b, x):
    return np.sum(np.sin(x @ w + b))


def parts(w, b, x):
    dz = np.cos(x @ w + b)
    return x.T @ dz, dz.sum(axis=0)


@pytest.mark.parametrize(
    "form",
    [
        lambda *a: list(parts(*a)),
        lambda *a: (affine(*a), *parts(*a)),
        lambda *a: (affine(*a), parts(*a)),
        lambda *a: dict(zip(("w", "b"), parts(*a))),
        lambda *a: SimpleNamespace(**dict(zip(("grad_w", "dL_db"), parts(*a)))),
        lambda x, b, w: parts(w, b, x),
        lambda *a: np.concatenate([g.ravel() for g in parts(*a)]),
    ],
)
def test_the_forms_that_gradients_come_in(form):
    assert C.check_gradient(affine, PARAMS["W1"], PARAMS["b1"], X, wrt=(0, 1), gradient=form).ok


def test_swapped_results_and_a_wrong_structure():
    def check(form):
        report = C.check_gradient(affine, PARAMS["W1"], PARAMS["b1"], X, wrt=(0, 1), gradient=form)
        assert report.verdict == "fail"
        return words(report)

    assert "for `w` is that of `b`. They are swapped" in check(lambda *a: parts(*a)[::-1])
    assert "no gradient for `b`" in check(lambda *a: parts(*a)[0])
    assert "`b` is a str" in check(lambda *a: (parts(*a)[0], "soon"))
    with pytest.raises(C.CompilerError, match="must take the function's arguments"):
        check(lambda p, q: None)


def test_a_cotangent_is_passed_for_a_result_that_is_no_scalar():
    def layer(x, w):
        return x @ w

    w = PARAMS["W1"]
    assert C.check_gradient(layer, X, w, gradient=lambda dout, x, w: (dout @ w.T, x.T @ dout)).ok
    assert not C.check_gradient(layer, X, w, gradient=lambda a, b, g: (g @ b, a.T @ g)).ok


def test_either_side_of_a_kink_will_do_but_kinks_hide_nothing():
    def relu(x):
        return np.sum(np.maximum(x, 0))

    x = np.array([0.0] * 20 + [1.0, -1.0])
    for side in (np.greater, np.greater_equal):
        assert C.check_gradient(relu, x, gradient=lambda x, side=side: side(x, 0) * 1.0).ok
    assert not C.check_gradient(relu, x, gradient=lambda x: (x >= 0) * (1 - 0.1 * x)).ok


def test_float32_and_a_large_array_with_one_wrong_entry():
    x = rng.normal(size=5000).astype(np.float32)
    assert C.check_gradient(lambda x: np.sum(np.sin(x)), x, gradient=np.cos).ok
    off = C.check_gradient(
        lambda x: np.sum(np.sin(x)), x, gradient=lambda x: np.cos(x) + 0.01 * (x == x[77])
    )
    assert "wrong at [77]" in words(off) and "1 of its 5000" in words(off)


def rnn(w, u, xs):
    h, total = np.zeros(3), 0.0
    for x in xs:
        h = np.tanh(w @ x + u @ h)
        total += np.sum(h**2)
    return total


def through_time(w, u, xs):
    hs = {-1: np.zeros(3)}
    for t, x in enumerate(xs):
        hs[t] = np.tanh(w @ x + u @ hs[t - 1])
    dw, du, dhnext = np.zeros_like(w), np.zeros_like(u), np.zeros(3)
    for t in reversed(range(len(xs))):
        dh = 2 * hs[t] + dhnext
        dhraw = (1 - hs[t] * hs[t]) * dh
        dw += np.outer(dhraw, xs[t])
        du += np.outer(dhraw, hs[t - 1])
        dhnext = u.T @ dhraw
    return dw, du


@pytest.mark.parametrize("steps", [5, 30])
@pytest.mark.parametrize(
    "old, new, line",
    [
        (" + dhnext", "", "dh = "),
        ("u.T @", "u @", "dhnext = "),
        ("dhraw, hs[t - 1]", "dhraw, hs[t]", "du += "),
    ],
)
def test_back_through_time(old, new, line, steps):
    args = PARAMS["W1"] / 2, PARAMS["W1"].T / 3, np.sin(np.arange(steps * 3.0) ** 2).reshape(-1, 3)
    (text,) = quoted(C.check_gradient(rnn, *args, gradient=planted(through_time, old, new)))
    assert text.startswith(line)


CALLS = []


class Layer:
    made = 0

    def __init__(self, w):
        self.w, self.noise = w, np.random.default_rng(0)

    def forward(self, x):
        self.x, self.h = x, np.tanh(x @ self.w)
        return self.h

    def backward(self, dh):
        dz = dh * (1 - self.h**2)
        self.w -= 0 * self.noise.normal()
        self.x *= 2
        Layer.made += 1
        CALLS.append(np.random.rand())
        return self.x.T @ dz / 2


def test_what_the_backward_function_changes_is_put_back():
    layer, x, state = Layer(PARAMS["W1"]), X.copy(), np.random.get_state()[1].copy()
    before = copy.deepcopy(layer)

    def by_hand(w, x):
        return layer.backward(2 * layer.forward(x))

    assert C.check_gradient(lambda w, x: np.sum(np.tanh(x @ w) ** 2), layer.w, x, gradient=by_hand)
    assert vars(layer).keys() == vars(before).keys() and (x == X).all()
    assert not CALLS and Layer.made == 0 and layer.noise.random() == before.noise.random()
    assert (np.random.get_state()[1] == state).all()


def test_keywords_reach_the_function_and_a_shared_name_is_never_guessed():
    from explorer import explore
    from explorer.model import commands

    def f(x, scale=1.0, *, steps, masked=False):
        return scale * np.sum(x**steps) * (2 if masked else 1)

    assert C.check_gradient(f, X, wrt=0, steps=3, gradient=lambda x, steps: 3 * x**2).ok
    twice = {"steps": 2, "kwargs": {"masked": True}}
    assert C.check_gradient(f, X, wrt=0, gradient=lambda x: 4 * x, **twice).ok
    assert "3 *" in C.derive(f, X, wrt=0, steps=3).python
    for tool in (C.check_gradient, explore):
        with pytest.raises(C.CompilerError, match="both a parameter of `f` and an option"):
            tool(f, X, steps=2, masked=True)
    session = commands.toggle_axis(explore(f, X, **twice).session, "x", 0)
    assert np.isclose(C.evaluate(session.source, *session.args), 2 * np.sum(X**2))
    text = "def f(x, scale=3.0, *, steps, masked=False):\n    return scale * np.sum(x**steps)"
    session = commands.edit(session, text)
    assert np.isclose(C.evaluate(session.source, *session.args), 3 * np.sum(X**2))


class Affine:
    def __init__(self, total):
        self.W, self.b, self.total = np.cos(np.arange(6.0)).reshape(3, 2), np.ones(2), total

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        self.dW = self.x.T @ dout
        self.db = self.total(dout, axis=0)
        return dout @ self.W.T


@pytest.mark.parametrize("wrt", [None, "self"])
def test_a_layer_keeps_its_weights_gradients_and_returns_its_inputs(wrt):
    x = np.sin(np.arange(12.0)).reshape(4, 3)
    layers = Affine(np.sum), Affine(np.mean)
    right, wrong = (
        C.check_gradient(Affine.forward, layer, x, wrt=wrt, gradient=Affine.backward)
        for layer in layers
    )
    assert right.ok and len(right.inputs) == 2 + (wrt is None)
    assert not wrong.ok and "self.db = self.total" in str(wrong)
    assert not any(hasattr(layer, "x") or hasattr(layer, "dW") for layer in layers)


def test_a_wrong_sign_is_not_taken_for_the_adjoint_of_a_negation():
    def cost(w, b):
        return np.sum(1 / (1 + np.exp(-(2 * w + b))))

    def backprop(w, b):
        a = 1 / (1 + np.exp(-(2 * w + b)))
        delta = a * (a - 1)
        nabla_w = 2 * delta
        return nabla_w, delta

    report = C.check_gradient(cost, np.arange(3.0), np.ones(3), gradient=backprop)
    assert "delta = a * (a - 1)" in str(report)


class Scaling:
    def __init__(self, sign):
        self.W, self.sign = PARAMS["W2"].copy(), sign

    def __call__(self, x):
        self.x = x
        return x @ self.W

    def backward(self, dout):
        self.dW = self.sign * self.x.T @ dout
        return dout @ self.W.T

    def loss(self, x):
        return np.sum(self(x))

    def gradients(self, x):
        return {"W": self.sign * x.T @ np.ones((len(x), 2))}

    def input_gradient(self, x):
        return np.ones((len(x), 2)) @ self.W.T


@pytest.mark.parametrize("sign", [1, -1])
def test_bound_methods_are_judged_on_the_gradients_of_their_object(sign):
    layer = Scaling(sign)
    for forward, backward in [(layer, layer.backward), (layer.loss, layer.gradients)]:
        report = C.check_gradient(forward, X, gradient=backward)
        assert report.ok == (sign == 1)
        assert ("`self.W` has the wrong sign" in words(report)) == (sign == -1)
    assert C.check_gradient(layer.loss, X, gradient=layer.input_gradient).ok


def test_a_small_entry_beside_a_large_one_is_judged_on_its_own_scale():
    def loss(w):
        return 1e5 * w[0] ** 2 + w[1] ** 2

    assert C.check_gradient(loss, np.ones(2), gradient=lambda w: w * [2e5, 2]).ok
    assert C.check_gradient(loss, np.ones(2), gradient=lambda w: w * [2e5, 1]).verdict == "fail"


def test_the_cotangent_is_known_by_its_name_when_the_others_are_renamed():
    assert C.check_gradient(lambda x: np.sin(x), X, gradient=lambda dA, Z: dA * np.cos(Z)).ok
    assert C.check_gradient(lambda x: np.sin(x), X, gradient=lambda Z, dA: dA * np.cos(Z)).ok


def test_a_line_is_explained_by_the_factor_that_its_gradient_is_off_by():
    def loss(W, b):
        return np.sum(np.log(np.sum(np.exp(X @ W + b), 1)) - (X @ W + b)[:, 0])

    def backward(W, b):
        dz = np.exp(X @ W + b) / np.sum(np.exp(X @ W + b), 1, keepdims=True) - [1, 0]
        db = dz.mean(0)  # with two classes, that is a multiple of every row of `dW` too
        return X.T @ dz, db

    report = C.check_gradient(loss, PARAMS["W2"], PARAMS["b2"], gradient=backward)
    assert "`db`: it is 0.2 times the adjoint of `b`" in words(report)
