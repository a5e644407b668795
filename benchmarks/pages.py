"""How large an exported page is, and how long it takes to write, from the call of `explore` on.

    python benchmarks/pages.py

It exits with 1 if a page misses its target.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from explorer import explore


def logistic(w, b, x, y):
    p = 1 / (1 + np.exp(-(x @ w + b)))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def recurrent(wz, wr, wh, xs):
    h = np.zeros(8)
    for x in xs:
        both = np.concatenate([h, x])
        z = 1 / (1 + np.exp(-(both @ wz)))
        r = 1 / (1 + np.exp(-(both @ wr)))
        candidate = np.tanh(np.concatenate([r * h, x]) @ wh)
        h = (1 - z) * h + z * candidate
    return np.sum(h**2)


def deep(layers, x):
    for w, b in layers:
        x = np.tanh(x @ w + b)
    return np.mean(x**2)


def programs():
    """Each one's name, its function, arguments and `wrt`, and its target in megabytes."""
    rng = np.random.default_rng(0)

    def r(*shape):
        return rng.normal(size=shape) / 4

    data = r(100, 8), rng.integers(0, 2, 100).astype(float)
    yield "logistic regression", logistic, (r(8), 0.1, *data), ("w", "b"), 3
    yield "gated recurrent cell", recurrent, (*r(3, 12, 8), r(20, 4)), ("wz", "wr", "wh"), 3
    yield "100 layers", deep, ([(r(16, 16), r(16)) for _ in range(100)], r(32, 16)), "layers", 10


def main():
    missed = False
    print(f"{'':22}{'size':>9}{'processor':>12}{'clock':>9}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "page.html")
        for name, fn, args, wrt, target in programs():
            used, began = time.process_time(), time.perf_counter()
            explore(fn, *args, wrt=wrt).to_html(path)
            used, seconds = time.process_time() - used, time.perf_counter() - began
            size = path.stat().st_size / 1e6
            print(f"{name:22}{size:6.1f} MB{used:10.1f} s{seconds:7.1f} s", flush=True)
            missed |= size > target or used > 10
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
