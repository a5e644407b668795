"""The benchmark's programs. Each is timed as value and gradient of its first argument, in float32.

They use only NumPy that `jax.numpy` and `autograd.numpy` also have, so a peer runs the same
source with `workloads.np` replaced. The two loops have twins in peers.py, written with
`jax.lax.scan`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy
import numpy as np


def normal(*shape, scale=1.0):
    rng = numpy.random.default_rng([len(shape), *shape])
    return numpy.asarray(scale * rng.standard_normal(shape), numpy.float32)


def labels(count, classes):
    return numpy.eye(classes, dtype=numpy.float32)[numpy.arange(count) % classes]


def dense_layers(*widths):
    return [(normal(i, o, scale=i**-0.5), normal(o, scale=0.1)) for i, o in zip(widths, widths[1:])]


def log_softmax(z):
    z = z - np.max(z, axis=-1, keepdims=True)
    return z - np.log(np.sum(np.exp(z), axis=-1, keepdims=True))


def rms_norm(x):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def tiny(x, y):
    return np.sum(np.exp(x) + x * y - np.sin(y))


def logistic(w, x, y):
    z = x @ w
    return np.mean(np.log1p(np.exp(z)) - y * z)


def mlp(params, x, y):
    for w, b in params[:-1]:
        x = np.tanh(x @ w + b)
    w, b = params[-1]
    return -np.sum(y * log_softmax(x @ w + b)) / x.shape[0]


def pointwise(x):
    return np.sum(gelu(x) / (1 + np.exp(-x)))


def norm_softmax(x, gain, y):
    return -np.sum(y * log_softmax(rms_norm(x) * gain))


def transformer(p, x):
    n, heads = x.shape[0], 4
    q, k, v = (np.transpose((rms_norm(x) @ p[c]).reshape(n, heads, -1), (1, 0, 2)) for c in "qkv")
    weights = np.exp(log_softmax(q @ np.transpose(k, (0, 2, 1)) / 8))
    x = x + np.transpose(weights @ v, (1, 0, 2)).reshape(n, -1) @ p["o"]
    x = x + gelu(rms_norm(x) @ p["up"]) @ p["down"]
    return np.mean(x * x)


def convolution(w, images):
    n = images.shape[1] - 2
    taps = [images[:, i : i + n, j : j + n] @ w[i, j] for i in range(3) for j in range(3)]
    return np.mean(np.maximum(sum(taps), 0))


def n_body(positions):
    offsets = positions[:, None] - positions[None]
    return -np.sum(1 / np.sqrt(np.sum(offsets * offsets, axis=-1) + 0.1))


def decode_matvec(x, w, bias):
    return np.sum(gelu(w @ rms_norm(x) + bias))


def recurrent(p, xs):
    h = np.zeros(p["w"].shape[0], np.float32)
    for t in range(len(xs)):
        h = np.tanh(h @ p["w"] + xs[t] @ p["u"])
    return np.sum(h * h)


def pendulums(angle):
    speed = np.zeros(angle.shape[0], np.float32)
    for _ in range(2000):
        speed = speed - 1e-3 * np.sin(angle)
        angle = angle + 1e-3 * speed
    return np.sum(angle)


def layer_norm(x, gain, bias):
    x = x - np.mean(x, axis=-1, keepdims=True)
    return gain * x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5) + bias


def gpt2(blocks, x, mask):
    n, d = x.shape
    for p in blocks:
        qkv = layer_norm(x, *p["norm1"]) @ p["qkv"][0] + p["qkv"][1]
        q, k, v = np.transpose(qkv.reshape(n, 3, d // 64, 64), (1, 2, 0, 3))
        scores = q @ np.transpose(k, (0, 2, 1)) / 8 + mask
        weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
        heads = weights / np.sum(weights, axis=-1, keepdims=True) @ v
        x = x + np.transpose(heads, (1, 0, 2)).reshape(n, d) @ p["out"][0] + p["out"][1]
        hidden = gelu(layer_norm(x, *p["norm2"]) @ p["up"][0] + p["up"][1])
        x = x + hidden @ p["down"][0] + p["down"][1]
    return np.mean(x * x)


@dataclass(frozen=True)
class Case:
    function: Callable
    arguments: tuple
    flops: int = 0  # of the matrix products, forward and backward
    traffic: tuple[int, int] = (0, 0)  # bytes that must be read or written, and how many times
    fixed: tuple[int, ...] = ()  # sizes that stay numbers in a symbolic build


def tiny_case(n):
    return Case(tiny, (normal(n), normal(n) / 2))


def logistic_case(n, width):
    x = normal(n, width)
    arguments = normal(width, scale=0.1), x, labels(n, 2)[:, 0].copy()
    return Case(logistic, arguments, traffic=(x.nbytes, 2))


def mlp_case(n, *widths):
    weights = [i * o for i, o in zip(widths, widths[1:])]
    arguments = dense_layers(*widths), normal(n, widths[0]), labels(n, widths[-1])
    return Case(mlp, arguments, flops=2 * n * (3 * sum(weights) - weights[0]))


def pointwise_case(n):
    return Case(pointwise, (normal(n),), traffic=(2 * 4 * n, 1))


def norm_softmax_case(n, width):
    arguments = normal(n, width), normal(width), labels(n, width)
    return Case(norm_softmax, arguments, traffic=(3 * 4 * n * width, 1))


def transformer_case(n, d, wide):
    block = {c: normal(d, d, scale=d**-0.5) * (1 + i / 8) for i, c in enumerate("qkvo")}
    block |= {"up": normal(d, wide, scale=d**-0.5), "down": normal(wide, d, scale=wide**-0.5)}
    flops = 2 * n * d * (9 * d + 6 * n + 6 * wide)
    return Case(transformer, (block, normal(n, d)), flops=flops, fixed=(d,))


def convolution_case(n, side, inputs, outputs):
    w = normal(3, 3, inputs, outputs, scale=0.1)
    flops = 4 * n * (side - 2) ** 2 * w.size
    return Case(convolution, (w, normal(n, side, side, inputs)), flops=flops, fixed=(3, side))


def n_body_case(n):
    return Case(n_body, (normal(n, 3),), fixed=(3,))


def decode_matvec_case(rows, cols):
    w = normal(rows, cols, scale=1 / 45)
    return Case(decode_matvec, (normal(cols), w, normal(rows)), traffic=(w.nbytes, 2))


def recurrent_case(steps, inputs, hidden):
    cell = {"w": normal(hidden, hidden, scale=0.15), "u": normal(inputs, hidden, scale=0.3)}
    return Case(recurrent, (cell, normal(steps, inputs)), fixed=(inputs, hidden))


def pendulums_case(n):
    return Case(pendulums, (normal(n),))


def gpt2_case(n, d, layers):
    """With 768 and 6, the blocks of distilgpt2: 42.5 million weights."""
    shapes = {"qkv": (d, 3 * d), "out": (d, d), "up": (d, 4 * d), "down": (4 * d, d)}

    def block(scale):
        dense = {c: (normal(*s, scale=scale), normal(s[1], scale=scale)) for c, s in shapes.items()}
        return dense | {c: (1 + normal(d) / 8, normal(d) / 8) for c in ("norm1", "norm2")}

    mask = numpy.triu(numpy.full((n, n), -1e9, numpy.float32), 1)
    arguments = [block(0.02 + i / 500) for i in range(layers)], normal(n, d), mask
    return Case(gpt2, arguments, flops=layers * 6 * n * d * (12 * d + 2 * n), fixed=(d,))


# name: (how to make it, the usual sizes, odd sizes that no tile or vector divides)
CASES = {
    "tiny": (tiny_case, (8,), (13,)),
    "logistic": (logistic_case, (1797, 64), (2503, 37)),
    "mlp_small": (mlp_case, (64, 64, 64, 10), (53, 71, 45, 7)),
    "mlp_large": (mlp_case, (256, 784, 512, 256, 10), (203, 691, 467, 301, 13)),
    "pointwise": (pointwise_case, (1_000_000,), (777_773,)),
    "norm_softmax": (norm_softmax_case, (512, 1024), (613, 771)),
    "transformer": (transformer_case, (128, 256, 1024), (101, 236, 919)),
    "convolution": (convolution_case, (32, 28, 8, 16), (29, 31, 5, 19)),
    "n_body": (n_body_case, (512,), (443,)),
    "decode_matvec": (decode_matvec_case, (2048, 2048), (1931, 2203)),
    "recurrent": (recurrent_case, (200, 8, 32), (173, 5, 27)),
    "pendulums": (pendulums_case, (16,), (21,)),
}
LARGE = {"gpt2": (gpt2_case, (128, 768, 6), (101, 768, 6))}  # reported apart from the twelve


def case(name, odd=False):
    make, usual, other = (CASES | LARGE)[name]
    return make(*(other if odd else usual))
