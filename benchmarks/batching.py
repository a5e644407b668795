"""What `vmap`, `jacobian` and `hessian` cost, beside another way to the same numbers.

    python -m benchmarks.batching

Each row checks that the two agree. The last rows need JAX, and are left out without it.
"""

import importlib.util
import time
import timeit

import numpy as np

import compiler as C
from benchmarks.peers import leaves

rng = np.random.default_rng(0)


def network_loss(np):
    def loss(p, x, y):
        logits = np.tanh(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"]
        return np.log(np.sum(np.exp(logits))) - np.sum(logits * y)

    return loss


def logistic_loss(np):
    return lambda w, x, y: np.mean(np.logaddexp(0, -y * (x @ w))) + np.sum(w**4)


def rosenbrock(np):
    return lambda w: np.sum(100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2)


def network(sizes, batch=1024):
    n, hidden, classes = sizes
    shapes = {"w1": (n, hidden), "b1": hidden, "w2": (hidden, classes), "b2": classes}
    p = {name: rng.normal(size=shape) / 8 for name, shape in shapes.items()}
    return p, rng.normal(size=(batch, n)), np.eye(classes)[rng.integers(classes, size=batch)]


def per_example(sizes):
    gradient = C.grad(network_loss(np))

    def loop(p, xs, ys):
        found = {name: np.zeros((len(xs), *w.shape)) for name, w in p.items()}
        for i in range(len(xs)):
            for name, g in gradient(p, xs[i], ys[i]).items():
                found[name][i] = g
        return found

    return C.vmap(gradient, (None, 0, 0)), C.jit(loop), network(sizes)


def curve_fit():
    t = np.linspace(0, 4, 16_000)

    def curve(p):
        return p[0] * np.exp(-p[1] * t)

    column = C.jit(lambda p, unit: C.jvp(curve, (p,), (unit,))[1])
    units, jacobian = list(np.eye(2)), C.jacobian(curve)
    both = (lambda p: list(jacobian(p).T)), (lambda p: [column(p, unit) for unit in units])
    return *both, (np.array([2.0, 0.5]),)


def against_jax():
    import jax

    jax.config.update("jax_enable_x64", True)

    def pair(ours, theirs, args):
        compiled, given = jax.jit(theirs), jax.device_put(args)
        return ours, lambda *_: jax.block_until_ready(compiled(*given)), args

    w, x = rng.normal(size=500) / 20, rng.normal(size=(1000, 500))
    for name, make, args in [
        ("logistic regression, 1,000 rows", logistic_loss, (w, x, np.sign(x[:, 0]))),
        ("Rosenbrock's function", rosenbrock, (w,)),
    ]:
        both = C.hessian(make(np)), jax.hessian(make(jax.numpy))
        yield f"Hessian of 500 parameters: {name}", "JAX", pair(*both, args)
    both = (m.vmap(m.grad(network_loss(n)), (None, 0, 0)) for m, n in ((C, np), (jax, jax.numpy)))
    yield "1,024 gradients, 64-32-10 network", "JAX", pair(*both, network((64, 32, 10)))


def cases():
    yield "1,024 gradients, 64-32-10 network", "a compiled loop", per_example((64, 32, 10))
    yield "1,024 gradients, 8-16-4 network", "a compiled loop", per_example((8, 16, 4))
    yield "Jacobian, 2 parameters and 16,000 points", "two compiled `jvp` calls", curve_fit()
    if importlib.util.find_spec("jax"):
        yield from against_jax()


def seconds(fn, args):
    """The least CPU time of a call, so that other work on the machine does not count."""
    timer = timeit.Timer(lambda: fn(*args), timer=time.process_time)
    calls = max(int(0.02 / max(timer.timeit(1), 1e-5)), 1)
    return min(timer.repeat(repeat=7, number=calls)) / calls


def main():
    print("| Job | ms | Beside | ms | Speed-up |\n|---|--:|---|--:|--:|")
    for job, name, (ours, other, args) in cases():
        for x, y in zip(leaves(ours(*args)), leaves(other(*args)), strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-9, atol=1e-12)
        a, b = seconds(ours, args), seconds(other, args)
        print(f"| {job} | {1e3 * a:.3g} | {name} | {1e3 * b:.3g} | {b / a:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
