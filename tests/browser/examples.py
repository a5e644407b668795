"""The programs that the explorer's tests look at, with and without a browser."""

import numpy as np

import compiler as C
from compiler import ops


def scalar(a, b):
    c = a * b
    return np.log(a) + c - np.sin(b)


def redundant(x):
    y = -(-x)  # noqa: B002
    s = np.sin(y) + np.sin(y)
    return np.sum(s * 1.0)


def layer(x, w, b):
    return np.tanh(x @ w + b)


def network(params, x, y):
    hidden = layer(x, params["w1"], params["b1"])
    logits = hidden @ params["w2"] + params["b2"]
    shifted = logits - np.max(logits, axis=1, keepdims=True)
    log_p = shifted - np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))
    return -np.mean(np.sum(y * log_p, axis=1))


def network_inputs(rows=128):
    rng = np.random.default_rng(0)
    shapes = {"w1": (64, 32), "b1": (32,), "w2": (32, 10), "b2": (10,)}
    params = {name: 0.1 * rng.standard_normal(shape) for name, shape in shapes.items()}
    return params, rng.random((rows, 64)), np.eye(10)[rng.integers(0, 10, rows)]


def regression(w, x, y, rate):
    error = x @ w - y
    return np.mean(error**2) + rate * np.sum(w**2)


def regression_inputs():
    rng = np.random.default_rng(0)
    return rng.standard_normal(3), rng.standard_normal((6, 3)), rng.standard_normal(6), 0.5


@C.function
def power(x, n):
    if n == 0:
        return 1.0
    return x * power(x, n - 1)


def recursion(x, n):
    return power(x, n) + x


def pendulum(angle, speed):
    for step in range(100):
        speed = speed - 0.01 * np.sin(angle)
        angle = angle + 0.01 * speed
    return angle**2


def branch(x):
    if np.sum(x) > 0:
        y = np.exp(x)
    else:
        y = x * x
    return np.sum(y)


def chain(length):
    """A function of about three bindings a step, none of which can be folded."""

    def f(x):
        for k in [0.5 + k / length for k in range(length)]:
            x = np.sin(x * k) + x
        return np.sum(x)

    return f


@C.rule(ops.log)
def cancel_log_of_exp(x):
    """log(exp(a))  →  a"""
    match x.definition:
        case (ops.exp, a):
            return a


def round_trip(x):
    return np.sum(np.log(np.exp(x)))


def classifier(w1, b1, w2, b2, x, y):
    h = np.tanh(x @ w1 + b1)
    logits = h @ w2 + b2
    z = logits - logits.max(axis=1, keepdims=True)
    logp = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
    return -np.mean(np.sum(y * logp, axis=1))


def rectifier(w1, b1, w2, b2, x, y):
    h = np.maximum(x @ w1 + b1, 0)
    prediction = h @ w2 + b2
    return np.mean((prediction - y) ** 2)


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def rms_norm(x):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def attention(p, x):
    n = rms_norm(x)
    weights = softmax((n @ p["q"]) @ (n @ p["k"]).T / 4)
    mixed = x + weights @ (n @ p["v"])
    out = mixed + np.tanh(rms_norm(mixed) @ p["up"]) @ p["down"]
    return np.mean(out**2)


def stack(layers, x):
    for w, b in layers:
        x = np.tanh(x @ w + b)
    return np.mean(x**2)


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def gated(p, xs, h):
    for x in xs:
        z = sigmoid(x @ p["wz"] + h @ p["uz"])
        r = sigmoid(x @ p["wr"] + h @ p["ur"])
        c = np.tanh(x @ p["wc"] + (r * h) @ p["uc"])
        h = (1 - z) * h + z * c
    return np.sum(h**2)


def convolution(k, w, images, labels):
    windows = np.lib.stride_tricks.sliding_window_view(images, (3, 3), axis=(1, 2))
    features = np.maximum(np.einsum("nijab,abc->nijc", windows, k), 0)
    logits = features.mean(axis=(1, 2)) @ w
    logp = logits - np.log(np.sum(np.exp(logits), axis=1, keepdims=True))
    return -logp[np.arange(len(labels)), labels].mean()


def mismatch(w1, w2, x):
    h = np.tanh(x @ w1)
    out = h @ w2
    return np.sum(out)


def programs():
    """By name: a function, its arguments, and those to differentiate."""
    rng = np.random.default_rng(0)

    def r(*shape):
        return rng.normal(size=shape) / 2

    layers = r(4, 16), r(16), r(16, 3), r(3), r(32, 4), np.eye(3)[rng.integers(0, 3, 32)]
    weights = {k: r(16, 16) for k in "qkv"} | {"up": r(16, 32), "down": r(32, 16)}
    gates = {a + b: r(4, 4) for a in "wu" for b in "zrc"}
    return {
        "rectifier": (rectifier, layers, (0, 1, 2, 3)),
        "classifier": (classifier, layers, (0, 1, 2, 3)),
        "attention": (attention, (weights, r(8, 16)), 0),
        "pendulum": (pendulum, (1.0, 0.0), None),
        "network": (network, network_inputs(), 0),
        "stack": (stack, ([(r(6, 6), r(6)) for _ in range(8)], r(5, 6)), 0),
        "gated": (gated, (gates, r(4, 4), r(4)), 0),
        "convolution": (convolution, (r(3, 3, 5), r(5, 3), r(4, 8, 8), np.arange(4) % 3), (0, 1)),
        "recursion": (recursion, (1.5, np.int64(30)), 0),
    }


def plain_softmax(z):
    e = np.exp(z)
    return e / e.sum(axis=-1, keepdims=True)


def block(x, w):
    return np.tanh(np.sin(x @ w) * 2)


def blocks(x, w):
    for _ in range(4):
        x = block(x, w)
    return np.sum(x)


def checkpointed_blocks(x, w):
    for _ in range(4):
        x = C.checkpoint(block)(x, w)
    return np.sum(x)
