"""How `vmap` is called: its axes, its errors, and the batches that are not plain."""

import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from batching.looped import W, X, looped, loops_in, select
from oracle import assert_same

import compiler as C
from compiler.errors import CompilerError


def interpreted(fn, *args, **kwargs):
    return C.evaluate(C.capture(fn, *args, **kwargs), *args, **kwargs)


@dataclass
class Layer:
    w: np.ndarray
    depth: int


def test_trees_of_axes():
    def fn(p, x):
        return {"y": p["w"] @ x * p["more"][0], "same": p["w"].T, "one": 1.0, "no": None}

    p = {"w": W, "more": (X.T, "text")}
    mapped = C.vmap(fn, ({"more": -1, "w": None}, 0), {"y": -1, "same": None, "one": 0, "no": 0})
    got = interpreted(mapped, p, X)
    assert got.pop("no") is None
    assert_same(got, {"y": (X @ W.T * X).T, "same": W.T, "one": np.ones(4)})


def test_keywords_defaults_and_settings():
    def fn(layer: C.f64["n"], shift=0.5, *, scale, flip=False):
        return (layer.w[:: -1 if flip else 1] * layer.depth + shift) * scale

    mapped = C.vmap(fn, (0,))
    got = mapped(Layer(X, 2), scale=X[:, 0], flip=True)
    assert_same(got, (X[:, ::-1] * 2 + 0.5) * X[:, :1])
    assert_same(mapped(Layer(X, 1), shift=X, scale=3.0), 6 * X)


def test_it_can_be_pickled():
    assert_same(pickle.loads(pickle.dumps(C.vmap(np.dot, (None, 0))))(W, X), X @ W.T)


@pytest.mark.parametrize(
    "options, args, message",
    [
        ((0,), (W, X), "`w` has 3 along axis 0, and `x` has 4 along axis 0"),
        (((0,),), (W, X), "has 1 entries, for 2 positional"),
        (((None, 2),), (W, X), "names axis 2 of `x`, which has 2 axes"),
        ((0,), (2.0, X), "`w`, which is a single number"),
        ((None,), (W, X), "nothing to map over"),
        (((None, (0, 0)),), (W, X), "`x`, which is not a container"),
        (((None, {"b": 0}),), (W, {"a": X}), r"has the items \['a'\]"),
        (((None, 0), 1), (W, X), "`out_axes` names axis 1 of `result`"),
        (((None, 0), None), (W, X), "differs between the examples"),
        (("x",), (W, X), "integers and None, not 'x'"),
        ((X,), (W, X), "that takes the batch"),
        (({"x": 0},), (W, X), "an entry per argument"),
    ],
)
def test_mistakes(options, args, message):
    with pytest.raises(CompilerError, match=message):
        C.vmap(select, *options)(*args)


def test_an_array_of_integers_is_read_and_written_in_every_way():
    rng, x = np.random.default_rng(0), np.arange(54.0).reshape(2, 3, 3, 3)
    keys = [
        lambda i, j: (i, slice(None), j),
        lambda i, j: (slice(1, None), i, j),
        lambda i, j: (None, i, None, j),
        lambda i, j: (slice(None), j, slice(None, None, -1)),
        lambda i, j: (..., i),
    ]
    for key in keys:

        def fn(x, i, j, v):
            y = x.copy()
            y[key(i, j)] = x[key(j, i)].sum() * v
            np.add.at(y, key(i, j), x[key(i, j)])
            return y

        given = x, rng.integers(-3, 3, (2, 4, 2)), rng.integers(-3, 3, 2), X[:2, 0]
        for axes in [
            (0, None, None, 0),
            (None, 0, None, None),
            (0, None, 0, None),
            (None, 0, 0, 0),
        ]:
            args = [a[0] if axis is None else a for a, axis in zip(given, axes)]
            assert_same(interpreted(C.vmap(fn, axes), *args), looped(fn, axes)(*args))


def test_pythons_numbers_stay_weak():
    def fn(x):
        return x * float(x[0]) + (1.0 if x[1] > 0 else 2.0), x.astype(np.int8) + int(x[2])

    x = X.astype(np.float32)
    assert_same(interpreted(C.vmap(fn), x), looped(fn)(x), tol=1e-6)


@pytest.mark.parametrize("fn", [lambda k: int(k) * int(k) + 1, lambda k: int(k) ** 7])
def test_pythons_ints_do_not_wrap(fn):
    mapped = C.vmap(fn)
    assert_same(mapped(np.array([3, -2])), np.array([fn(3), fn(-2)]))
    with pytest.raises(ValueError, match="past 64 bits"):
        mapped(np.array([3, 2**40]))


def test_only_an_example_that_comes_to_a_check_fails_it():
    def fn(x, k):
        if x > 0:
            assert x < 9
            return X[k, 0] + math.log(x)
        return 0 * x

    mapped = C.vmap(fn)
    assert_same(mapped(np.array([1.0, -20]), np.array([1, 77])), np.array([X[1, 0], 0]))
    with pytest.raises(IndexError, match=r"(?s)index 77 .*X\[k, 0\]"):
        mapped(np.array([1.0, 2]), np.array([1, 77]))
    with pytest.raises(AssertionError, match="assert x < 9"):
        mapped(np.array([1.0, 20]), np.array([1, 1]))


def test_a_check_shows_the_numbers_of_the_first_example_to_fail():
    mapped = C.vmap(lambda k: np.int8(1) + int(k))
    with pytest.raises(ValueError, match="300 does not fit"):
        mapped(np.array([1, 300, 200]))


def test_an_empty_batch_raises_nothing():
    mapped = C.vmap(lambda x, k: x * W[k], (0, None))
    run = C.build(C.capture(mapped, C.f64["n", 3], C.i64[()]))
    assert run(X[:0], np.int64(9)).shape == mapped(X[:0], np.int64(9)).shape == (0, 3)
    with pytest.raises(IndexError):
        run(X, np.int64(9))


def test_sizes_that_depend_on_data_must_come_out_equal():
    signal = np.arange(8.0)
    windows = C.vmap(lambda start: signal[start : start + 3])
    assert_same(windows(np.array([0, 5])), np.array([[0.0, 1, 2], [5, 6, 7]]))
    with pytest.raises(ValueError, match=r"(?s)3 for the first example, and 2 for.*signal\[start"):
        windows(np.array([0, 6]))


def test_the_side_that_is_not_taken_passes_nothing_back():
    def total(w, xs):
        return np.sum(C.vmap(lambda x: np.sum(np.sqrt(x @ w)) if x[0] > 0 else x[0])(xs))

    xs = np.array([[1.0, 0, 0], [-1, np.nan, 2]])
    assert not loops_in(C.capture(total, abs(W), xs))
    by_w, by_x = C.grad(total, (0, 1))(abs(W), xs)
    assert_same(by_w, np.outer(xs[0], 0.5 / np.sqrt(abs(W[0]))))
    assert_same(by_x[1], np.array([1.0, 0, 0]))


def clear(row):
    row[0] = 0.0
    return row.sum()


def clear_weights(p):
    p["w"][0] = 0.0
    return p["w"].sum()


@pytest.mark.parametrize(
    ("fn", "batch", "name"),
    [(clear, X, "row"), (C.grad(clear), X, "row"), (clear_weights, {"w": X}, "p['w']")],
)
def test_a_write_into_an_example_is_refused_by_its_name(fn, batch, name):
    with pytest.raises(C.CompilerError) as refusal:
        C.vmap(fn)(batch)
    assert refusal.value.problem == f"cannot write into the argument `{name}`"


def test_a_write_to_what_is_outside_happens_for_each_example_in_turn():
    total = np.zeros(3)

    def fn(x):
        total[:] += x
        return total[0]

    assert_same((C.vmap(fn)(X), total), (np.cumsum(X[:, 0]), X.sum(0)))
