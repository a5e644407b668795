"""`adjoints`: the keys, and each value and adjoint against finite differences through that name."""

import pickle

import numpy as np
import pytest

import compiler as C

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 3)), RNG.normal(size=(3, 3)) / 2


class Nudge:
    """Marks a value in plain NumPy: logs it, and adds `by` to one entry of its `time`-th."""

    def __init__(self, time=-1, entry=0, by=0.0):
        self.time, self.entry, self.by, self.seen = time, entry, by, []

    def __call__(self, x):
        x = np.array(x)
        if len(self.seen) == self.time:
            x.flat[self.entry] += self.by
        self.seen.append(x.copy())
        return x


def same(x):
    return x


def expected(fn, *args):
    """The values that `fn` hands to its last argument, and the result's derivatives by them."""
    fn(*args, plain := Nudge())

    def slope(time, entry):
        return (fn(*args, Nudge(time, entry, 1e-6)) - fn(*args, Nudge(time, entry, -1e-6))) / 2e-6

    slopes = [[slope(t, k) for k in range(x.size)] for t, x in enumerate(plain.seen)]
    return plain.seen, [np.reshape(g, x.shape) for g, x in zip(slopes, plain.seen)]


def recurrence(w, n, mark):
    h, total = X[0], 0.0
    for _ in range(n):
        h = mark(np.tanh(h @ w))
        total = total + np.sum(h**2)
    return total + np.sum(h)


def nested(w, n, mark):
    h = X[0]
    for i in range(n):
        for _ in range(i % 3):
            h = mark(np.sin(h @ w) + 0.5)
    return np.sum(h**3)


def until_small(w, limit, mark):
    total, scale = 0.0, 1.0
    while scale > limit:
        scale = scale * 0.5
        if np.sin(40 * scale) > 0:
            h = mark(np.cos(w * scale))
            total = total + np.sum(h * w)
    return total


def peeled(w, n, mark):
    state = 0.0
    for _ in range(n):
        h = mark(np.tanh(w[0] + state))
        state = h * w[1]
    return np.sum(state)


@C.checkpoint
def cell(h, w, mark):
    h = mark(np.tanh(h @ w))
    return h * 2


def through_calls(w, n, mark):
    y = X
    for _ in range(n):
        y = cell(y, w, mark)
    return np.sum(y**2)


def elements_of_a_row(w, n, mark):
    y, total = w * w, 0.0
    for i in range(n):
        h = mark(y[i % 3])
        total = total + h[0] * h[1]
    return total


@pytest.mark.parametrize(
    ("fn", "n"),
    [
        (recurrence, 3),
        (recurrence, 20),
        (nested, np.int64(7)),
        (until_small, np.float64(0.01)),
        (peeled, 18),
        (through_calls, 2),
        (through_calls, 17),
        (elements_of_a_row, 3),
    ],
)
def test_a_name_has_a_row_for_each_time_that_its_line_ran(fn, n):
    found = C.adjoints(fn)(W, n, same)
    values, adjoints = expected(fn, W, n)
    np.testing.assert_allclose(found["h"].value, values)
    np.testing.assert_allclose(found["h"].adjoint, adjoints, atol=1e-6)
    np.testing.assert_allclose(found["h (2)"].adjoint, adjoints[1], atol=1e-6)
    np.testing.assert_allclose(found["w"].adjoint, C.grad(fn)(W, n, same))


def test_values_whose_shape_changes_go_end_to_end():
    def shrinking(w, n, mark):
        total = 0.0
        for i in range(n):
            h = mark(np.sin(w[: i + 1]))
            total = total + np.sum(h**2) * (i + 1)
        return total

    found = C.adjoints(shrinking)(W, np.int64(3), same)["h"]
    for got, parts in zip(found, expected(shrinking, W, 3)):
        np.testing.assert_allclose(got, np.concatenate([x.ravel() for x in parts]), atol=1e-6)


def test_a_loop_that_never_runs_has_no_rows():
    assert C.adjoints(recurrence)(W, np.int64(0), same)["h"].adjoint.shape == (0, 3)


def test_keys_in_helpers_and_layers():
    def relu(z):
        return np.maximum(z, 0)

    def layer(x, w):
        h = x @ w
        return relu(h + 1)

    def loss(ws, x):
        target = x * 2
        h = x
        for w in ws:
            h = layer(h, w)
        unused = h + 1  # noqa: F841
        return np.sum(h[:, :1] * target)

    ws = [W, W[:, :2]]
    found = C.adjoints(loss)(ws, X)
    assert list(found) == [
        *("ws", "w (1)", "w (2)"),
        *("layer.h (1)", "z (1)", "h (1)", "layer.h (2)", "z (2)", "h (2)", "unused"),
    ]
    np.testing.assert_allclose(found["z (1)"].value, X @ W + 1)
    np.testing.assert_allclose(found["ws"].adjoint[1], C.grad(loss)(ws, X)[1])
    assert [x.shape for x in found["h"].value] == [(4, 3), (4, 2)]
    assert not found["unused"].adjoint.any()
    with pytest.raises(KeyError, match=r"`target` names no float that depends on `wrt`.*h \(1\)"):
        found["target"]


def test_a_branch_has_one_key_for_both_sides():
    def f(x):
        if x > 0:
            square = x * x
            y = 3 * square
        else:
            y = -x
        return y * y

    found = C.adjoints(f)
    assert dict(found(2.0)) == {"x": (2, 288), "square": (4, 72), "y": (12, 24)}
    assert found(-2.0)["y"] == (2, 4)
    assert np.isnan(found(-2.0)["square"].value) and found(-2.0)["square"].adjoint == 0


def test_writes_lists_and_an_argument_that_is_assigned_again():
    def f(w):
        w = w * 2
        h = X @ w
        h += 1
        out = np.zeros((20, 3))
        for i in range(20):
            out[i] = h[i % 4]
        cut = out - 1
        cut[cut < 0] = 0
        kept = [np.sin(cut)]
        return np.sum(kept[0])

    found = C.adjoints(f)(W)
    assert list(found) == ["w", "w (1)", "h (1)", "h (2)", "out", "cut (1)", "cut (2)", "kept[0]"]
    cut = np.tile(2 * X @ W, (5, 1))
    np.testing.assert_allclose(found["cut"].value, [cut, np.maximum(cut, 0)], atol=1e-12)
    np.testing.assert_allclose(found["cut (2)"].adjoint, np.cos(np.maximum(cut, 0)))
    np.testing.assert_allclose(found["out"].adjoint, np.cos(cut) * (cut > 0))


def test_names_that_the_gradient_would_rewrite_away():
    def f(v):
        length = np.linalg.norm(v)
        opposite = -v
        return length**2 + np.sum(np.maximum(v, opposite))

    found = C.adjoints(f)(np.array([3.0, -4.0]))
    assert found["length"] == pytest.approx((5, 10))
    assert found["opposite"].adjoint.tolist() == [0, 1]


def scaled(a, b, k=1):
    c = a * b * k
    return c * c, "extra"


def test_it_is_a_compiled_function_like_any_other():
    found = C.adjoints(scaled, wrt=("a", 1), has_aux=True)
    assert dict(found(2, 3, k=2)) == {"a": (2, 144), "b": (3, 96), "c": (12, 24)}
    assert pickle.loads(pickle.dumps(found))(2, 3)["c"].adjoint == 12
    assert C.grad(lambda a: found(a, 3.0)["c"].adjoint)(2.0) == 6
    assert found(np.float32(2), np.float32(3))["c"].adjoint.dtype == np.float32
