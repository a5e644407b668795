"""What `vmap` means, in plain Python, and programs that stress it. Each takes (w, x)."""

import math

import numpy as np
from oracle import leaves

import compiler as C
from compiler.ir.pytrees.trees import tree_leaves, tree_refill


def looped(fn, in_axes=0):
    def run(*args):
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        (size,) = {x.shape[k] for arg, k in zip(args, axes) if k is not None for x in leaves(arg)}

        def example(arg, axis, i):
            parts = (x if axis is None else np.take(x, i, axis) for x in tree_leaves(arg))
            return tree_refill(arg, parts)

        found = [fn(*(example(arg, k, i) for arg, k in zip(args, axes))) for i in range(size)]
        return tree_refill(found[0], map(np.stack, zip(*map(tree_leaves, found))))

    return run


def loops_in(module):
    """How many loops over the examples are left."""
    return str(module).count("for example")


def select(w, x):
    if x[0] > 0:
        y = np.sin(x @ w)
        scale = 2.0
    elif x[1] > 0:
        y, scale = w[0] * x[1], 3.0
    else:
        y, scale = w[1], 0.5
    return np.sum(scale * y**2)


def guarded_root(w, x):
    t = x @ w[0]
    return np.sqrt(t) if t > 0 else t * w[1, 1]


def shared_branch(w, x):
    h = np.tanh(x @ w) if w[0, 0] > 0 else w[0]
    return np.sum(h * h)


def recurrent(w, x):
    h, lagged = np.zeros(3), np.ones(3)
    for t in range(int(abs(w[0, 0]) * 0) + 3):
        h, lagged = np.tanh(w @ h + x[t] * lagged), h * w[1]
    return np.sum(h + lagged)


def shared_while(w, x):
    step = np.sum(w * w)
    while step > 0.3:
        x, step = np.sin(x * step), step / 2
    return np.sum(x)


def fills_rows(w, x):
    out = np.zeros((3, 3))
    for t in range(int(abs(w[0, 0]) * 0) + 3):
        if x[t] > 0:
            out[t] = np.cos(w[t] * x)
    return np.sum(out * w)


def own_while(w, x):
    error, steps = np.tanh(x @ w) * 3, 0
    while np.abs(error).max() > 0.5:
        error, steps = np.sin(error) / 2, steps + 1
    return np.sum(error**2) * steps


def own_count(w, x):
    for _ in range(np.argmax(x)):
        x = np.tanh(w @ x)
    return np.sum(x * x)


def own_size(w, x):
    h = x @ w
    return np.sum(np.exp(h[x > 0])) * np.sum(h)


def shared_size(w, x):
    return np.sum(np.sin(x[w[0] > 0]))


def checked_side(w, x):
    t = float(x @ w[0])
    return math.log(t) if t > 0 else t * t


def guarded_index(w, x):
    k = int(4 * abs(x[0]))
    return w[k, 0] * x[1] if k < 3 else w[0, 0] * x[2]


def interpolates(w, x):
    t = 1 + np.sin(x[0]) * 0.9
    j = int(t)
    return w[0, j] * (j + 1 - t) + w[0, j + 1] * (t - j)


@C.function
def power(x, k):
    return np.ones_like(x) if k == 0 else np.sin(x) * power(x, k - 1)


def own_depth(w, x):
    return np.sum(power(x @ w, np.argmax(x)))


def shared_depth(w, x):
    return np.sum(power(x @ w, np.argmax(w[0]) + 1))


@C.function
def layer(p, x):
    return {"h": np.tanh(x @ p["w"]), "norm": np.sum(p["w"] ** 2), "name": "layer"}


def calls(w, x):
    first = layer({"w": w}, x)
    return (
        np.sum(layer({"w": w.T}, first["h"])["h"]) * first["norm"] + layer({"w": w}, w[0])["h"][0]
    )


def checkpointed(w, x):
    block = C.checkpoint(lambda w, h: np.sin(np.tanh(h @ w)))
    return np.sum(block(w, block(w, x)))


@C.kernel
def product(a, v, scale):
    return C.compute(a.shape[:1], lambda i: scale * C.reduce_sum(3, lambda k: a[i, k] * v[k]))


def kernels(w, x):
    y = product(w, x, x[0])
    return C.reduce_max(3, lambda k: y[k] * w[0, k])


@C.register_gradient("batching_cube")
def cube_gradient(g, x):
    return [3 * g * x * x]


@C.function
def cube(x):
    return C.stop_gradient(x) ** 3


def registered(w, x):
    return np.sum(cube.with_gradient("batching_cube")(x @ w))


def solves(w, x):
    a = w @ w.T + np.eye(3)
    return x @ np.linalg.solve(a, x) + np.linalg.slogdet(a + np.outer(x, x))[1]


def sorts_and_scatters(w, x):
    y = np.cumsum(np.sort(x @ w))
    y[np.argsort(x)[:2]] = w[1, :2] * x[0]
    return np.prod(y) + np.linalg.norm(y)


# Each with the loops over the examples that its `vmap` leaves.
PROGRAMS = {
    select: 0,
    guarded_root: 0,
    shared_branch: 0,
    recurrent: 0,
    shared_while: 0,
    fills_rows: 1,
    own_while: 1,
    own_count: 1,
    own_size: 1,
    shared_size: 0,
    checked_side: 1,
    guarded_index: 1,
    interpolates: 2,
    own_depth: 1,
    shared_depth: 0,
    calls: 0,
    checkpointed: 0,
    kernels: 0,
    registered: 1,
    solves: 0,
    sorts_and_scatters: 0,
}
W = np.array([[0.6, -0.9, 0.8], [0.3, 0.5, -1.1], [-0.7, 0.2, 0.4]])
X = np.array([[0.4, -1.2, 0.7], [-0.3, 0.9, 0.2], [-1.4, -0.5, -0.8], [1.1, 0.6, -0.2]])
