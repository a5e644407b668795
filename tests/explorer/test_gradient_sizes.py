"""The sizes of a gradient, and when it is said to vanish or to explode."""

import numpy as np
import pytest
from checking.examples import power

import compiler as C
from explorer.model.session import open_session
from explorer.views import adjoints

rng = np.random.default_rng(0)
X = rng.normal(size=(6, 4))
LAYERS = [rng.normal(size=(4, 4)) / 2 for _ in range(13)]


def sizes(fn, *args):
    return adjoints.sizes(open_session(fn, args, 0))


def decay(x, rate):
    for _ in range(40):
        x = x * rate
    return x


@pytest.mark.parametrize("rate, words", [(0.5, ["vanishes"]), (2.0, ["explodes"]), (1.0, [])])
def test_sizes_follow_a_loop_through_all_its_iterations(rate, words):
    data = sizes(decay, 1.0, rate)
    assert data["loops"][0]["lines"][0]["points"] == [[t, rate ** (40 - t)] for t in range(1, 41)]
    assert [text.split()[2].rstrip(":") for text in data["findings"]] == words


def test_sizes_are_given_for_each_layer():
    def deep(x):
        for _ in range(5):
            x = x / 10
        return np.sum(x)

    found = [row["size"] for row in sizes(deep, np.ones(3))["groups"][0]["rows"]]
    assert found[:5] == pytest.approx([1e-4, 1e-3, 1e-2, 0.1, 1])


def test_sizes_go_down_the_whole_of_a_recursion():
    data = sizes(lambda x, n: power(x, n), 2.0, np.int64(30))
    points = data["loops"][0]["lines"][0]["points"]
    assert points[:30] == [[level + 1, 2**level] for level in range(30)]
    assert "about 10⁹ times" in data["findings"][0]


def sigmoids(layers, x):
    for w in layers:
        x = 1 / (1 + np.exp(-(x @ w)))
    return np.mean(x**2)


def dead(layers, x):
    a = np.tanh(x @ layers[0])
    b = np.maximum(a @ layers[1] - 100, 0)
    c = b @ layers[2] + 1
    return np.mean(c**2)


def residual(layers, x):
    for w in layers:
        x = x + np.tanh(x @ w) / 10
    return np.mean(x**2)


def fitted(layers, x):
    prediction = x @ layers[0]
    error = prediction - (x @ LAYERS[0] + 1e-9)
    return np.mean(error**2)


def fitted_network(layers, x):
    h = np.tanh(x @ layers[0])
    prediction = h @ layers[1]
    error = prediction - (np.tanh(X @ LAYERS[0]) @ LAYERS[1] + 1e-9)
    return np.mean(error**2)


compiled = C.function(sigmoids)


def in_a_function(layers, x):
    return 2 * compiled(layers, x)


def in_a_helper(layers, x):
    loss = sigmoids(layers, x)
    return loss + np.sum(x)


@pytest.mark.parametrize("fn", [sigmoids, dead, in_a_function, in_a_helper])
def test_a_gradient_that_fades_through_the_layers_vanishes(fn):
    assert [text[:21] for text in sizes(fn, LAYERS, X)["findings"]] == ["The gradient vanishes"]


@pytest.mark.parametrize("fn", [residual, fitted, fitted_network])
def test_one_that_holds_steady_or_is_small_because_the_model_fits_does_not(fn):
    assert sizes(fn, LAYERS, X)["findings"] == []
