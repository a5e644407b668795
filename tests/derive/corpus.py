"""Programs as people write them. `CASES` has each with its arguments and `wrt`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import compiler as C

rng = np.random.default_rng(0)
CASES = {}


def r(*shape):
    return rng.normal(size=shape)


def case(*args, wrt=0):
    def add(fn):
        CASES[fn.__name__] = fn, args, wrt
        return fn

    return add


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


LABELS = np.array([0, 2, 1, 1, 0])
YES = np.array([0.0, 1.0, 1.0, 0.0, 1.0])


@case(r(4), 0.3, r(5, 4), YES, wrt=(0, 1))
def logistic(w, b, x, y):
    p = sigmoid(x @ w + b)
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


@case(r(4), r(5, 4), YES)
def stable_logistic(w, x, y):
    z = x @ w
    return np.mean(np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z))))


@case(r(4), r(5, 4), r(5), 0.1)
def ridge(w, x, y, lam):
    residual = x @ w - y
    return 0.5 * np.sum(residual**2) + lam * (w @ w)


@case(r(4, 6), r(6), r(6, 3), r(3), r(5, 4), LABELS, wrt=(0, 1, 2, 3))
def relu_classifier(w1, b1, w2, b2, x, labels):
    h = np.maximum(0, x @ w1 + b1)
    scores = h @ w2 + b2
    probs = softmax(scores)
    loss = -np.log(probs[np.arange(len(x)), labels]).mean()
    return loss


@case(r(4, 3), r(5, 4), np.eye(3)[LABELS])
def log_softmax(w, x, y):
    logits = x @ w
    z = logits - logits.max(axis=1, keepdims=True)
    logp = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
    return -np.mean(np.sum(y * logp, axis=1))


@case(r(6))
def logsumexp(x):
    m = np.max(x)
    return m + np.log(np.sum(np.exp(x - m)))


@case(r(4, 3), r(5, 4), LABELS)
def library_loss(w, x, labels):
    logits = C.nn.relu(x @ w)
    return C.nn.cross_entropy(logits, labels)


@case(r(5, 4), r(4), r(4), r(5, 4), wrt=(0, 1, 2))
def batch_norm(x, gamma, beta, y):
    mu = x.mean(axis=0)
    var = x.var(axis=0)
    xhat = (x - mu) / np.sqrt(var + 1e-5)
    out = gamma * xhat + beta
    return np.sum(out * y)


@case(r(4), r(4), wrt=(0, 1))
def cosine(a, b):
    return a @ b / (np.linalg.norm(a) * np.linalg.norm(b))


@case(0.3, 1.2, r(7), wrt=(0, 1))
def gaussian(mu, sigma, x):
    z = (x - mu) / sigma
    return np.sum(0.5 * z**2 + np.log(sigma) + 0.5 * np.log(2 * np.pi))


@case(r(6))
def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@case(1.5, 0.7, wrt=(0, 1))
def scalars(x, y):
    return math.log(x) + x * y - math.sin(y) + x**y


@case(r(4), r(5, 4), r(5))
def huber(w, x, y):
    e = x @ w - y
    return np.mean(np.where(np.abs(e) < 1, 0.5 * e**2, np.abs(e) - 0.5))


@case(r(4), r(5, 4), 2 * YES - 1)
def hinge(w, x, y):
    margin = 1 - y * (x @ w)
    return np.mean(np.maximum(0, margin)) + 0.01 * np.sum(np.abs(w))


@case(r(5, 2), r(3, 2), wrt=1)
def k_means(x, centres):
    d = ((x[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    return d.min(axis=1).mean()


@case(r(5, 2), r(4, 2), r(5, 4), wrt=(0, 1))
def factorization(u, v, m):
    return np.linalg.norm(u @ v.T - m) ** 2


@case(r(3, 3), r(3), wrt=(0, 1))
def quadratic(a, x):
    return x @ a @ x + np.trace(a)


@case(r(3, 3) + 3 * np.eye(3), r(3), wrt=(0, 1))
def linear_system(a, b):
    x = np.linalg.solve(a, b)
    return x @ x + np.linalg.slogdet(a)[1]


@case(r(7, 3), np.array([1, 4, 1]), r(3))
def embedding(table, ids, v):
    return np.sum(np.tanh(table[ids]) @ v)


@case(r(2, 3, 4), r(4, 5), wrt=(0, 1))
def einsum(x, w):
    y = np.einsum("bti,io->bto", x, w)
    return np.sum(np.sin(y))


@case(r(5))
def gelu(x):
    y = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return np.sum(y)


@case(r(4), r(4), wrt=(0, 1))
def divergence(mean, log_var):
    return -0.5 * np.sum(1 + log_var - mean**2 - np.exp(log_var))


@case([(r(4, 4), r(4)) for _ in range(3)], r(5, 4))
def stack(layers, x):
    for w, b in layers:
        x = np.tanh(x @ w + b)
    return np.mean(x**2)


@case(r(3, 4), r(4, 4), r(6, 3), wrt=(0, 1))
def recurrent(wx, wh, xs):
    h = np.zeros(4)
    for x in xs:
        h = np.tanh(x @ wx + h @ wh)
    return np.sum(h**2)


@case({k: r(4, 4) / 2 for k in ("wz", "uz", "wh", "uh")}, r(20, 4), r(20, 4))
def gated(p, xs, ys):
    h, loss = np.zeros(4), 0.0
    for t in range(len(xs)):
        z = sigmoid(xs[t] @ p["wz"] + h @ p["uz"])
        candidate = np.tanh(xs[t] @ p["wh"] + h @ p["uh"])
        h = (1 - z) * h + z * candidate
        loss += np.sum((h - ys[t]) ** 2)
    return loss / len(xs)


@case(1.0, 2.0, wrt=(0, 1))
def pendulum(angle, length):
    speed = 0.0
    for _ in range(100):
        speed = speed - 0.1 * np.sin(angle) / length
        angle = angle + 0.01 * speed
    return angle**2


@case(2.0)
def newton(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = 0.5 * (x + a / x)
    return x


@case(r(4), 0.5, wrt=(0, 1))
def clipped(g, limit):
    size = np.sqrt(np.sum(g**2))
    if size > limit:
        g = g * limit / size
    return np.sum(np.sin(g))


@C.function
def power(x, n):
    if n == 0:
        return np.float64(1.0)
    return x * power(x, n - 1)


@case(1.3, np.int64(4))
def recursion(x, n):
    return power(x, n)


@C.function
def dense(w, x):
    return np.tanh(x @ w)


@case(r(4, 4), r(5, 4))
def calls(w, x):
    h = dense(w, x)
    y = dense(w, h)
    return np.sum(y**2)


@case(r(8), 0.2, wrt=(0, 1))
def heat(u0, k):
    u = u0.copy()
    for _ in range(30):
        u[1:-1] += k * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u**2)


@case(r(2, 1, 5, 5), r(2, 1, 3, 3), wrt=1)
def convolution(x, filters):
    y = C.nn.conv2d(x, filters)
    return np.mean(np.tanh(y))


@case(r(8), r(3), wrt=(0, 1))
def smoothing(x, taps):
    y = np.convolve(x, taps, mode="valid")
    return np.sum(np.diff(y) ** 2)


class Layer(NamedTuple):
    w: np.ndarray
    b: np.ndarray


@dataclass
class Model:
    hidden: Layer
    out: np.ndarray


@case(Model(Layer(r(4, 3), r(3)), r(3)), r(5, 4))
def structured(model, x):
    h = np.tanh(x @ model.hidden.w + model.hidden.b)
    return np.sum((h @ model.out) ** 2)


@case(r(3, 2), r(3, 4), r(6), wrt=(0, 1))
def joined(a, b, v):
    both = np.concatenate([a, b], axis=1)
    first, second = np.split(both * v, 2, axis=1)
    return np.sum(first * np.exp(second))


@case(r(4, 3).astype(np.float32), r(5, 4).astype(np.float32))
def single_precision(w, x):
    p = sigmoid(x @ w)
    return np.mean(p**2) + 0.1 * np.std(w)


@case(r(5))
def guarded_root(x):
    y = np.where(x > 0, np.sqrt(x), 0)
    return np.sum(y)


@case(0.5, r(4), np.array([1.0, np.nan, 2.0, 0.5]))
def missing(rate, hours, seen):
    return np.nanmean((rate * hours - seen) ** 2)


@case(r(5))
def running(x):
    total = np.cumsum(x)
    return np.prod(np.clip(total, -1, 1)) + np.sort(x)[-1]


@C.kernel
def outer(a, b):
    return C.compute((len(a), len(b)), lambda i, j: np.tanh(a[i] * b[j]))


@case(r(3), r(4), wrt=(0, 1))
def kernel(a, b):
    return np.sum(outer(a, b) ** 2)


@case(r(2, 4, 6), r(6, 6), r(6, 6))
def causal_attention(x, wq, wk):
    q, k = x @ wq, x @ wk
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(6)
    scores = np.where(np.tril(np.ones((4, 4), bool)), scores, -np.inf)
    return np.sum((softmax(scores) @ x) ** 2)
