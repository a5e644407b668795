"""What `watch` costs: its step beside `value_and_grad`'s, and its memory over a long run.

    python benchmarks/watching.py

It runs in a Jupyter kernel, so the pictures are made and sent as they are for a notebook.
"""

import gc
import os
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from jupyter_client.manager import run_kernel

import compiler as C
from explorer import watch
from explorer.workshop import load_digits

MOST_RATIO, MOST_GROWTH = 1.5, 5  # times the plain step; MB over the second half of the long run
TURNS, STEPS = 15, 100_000


def scores(params, x):
    w1, b1, w2, b2 = params
    hidden = np.tanh(x @ w1 + b1)
    return hidden @ w2 + b2


def loss(params, x, target):
    z = scores(params, x)
    log_p = z - np.log(np.sum(np.exp(z), axis=1, keepdims=True))
    return -np.sum(target * log_p) / len(x)


def training(step, rows):
    """The tour's loop. Each `next` is a step."""
    rng, (images, labels) = np.random.default_rng(0), load_digits()
    params = rng.normal(0, 0.1, (64, 32)), np.zeros(32), rng.normal(0, 0.1, (32, 10)), np.zeros(10)
    x, target = images[:rows], np.eye(10)[labels[:rows]]
    while True:
        value, gradient = step(params, x, target)
        params = tuple(p - 0.5 * g for p, g in zip(params, gradient))
        yield value


def run(loop, steps):
    """CPU seconds for each step, on all threads, and the last loss."""
    start = time.process_time()
    for _ in range(steps):
        value = next(loop)
    return (time.process_time() - start) / steps, value


def ratio(rows, steps):
    """The two take turns, and the figure is the median of the turns' ratios."""
    loops = [training(make(loss), rows) for make in (C.value_and_grad, watch)]
    turns = np.array([[run(loop, steps) for loop in loops] for _ in range(1 + TURNS)])[1:]
    (plain, watched), losses = turns[:, :, 0].T, turns[:, :, 1].T
    np.testing.assert_allclose(*losses, rtol=1e-6)
    times, found = np.median([plain, watched], axis=1) * 1e3, np.median(watched / plain)
    print(f"| {rows:,} | {times[0]:.3g} | {times[1]:.3g} | {found:.2f}× |")
    return found


def growth():
    loop, done, sizes = training(watch(loss), 32), 0, []
    for until in (1, STEPS // 10, STEPS // 2, STEPS):
        run(loop, until - done)
        gc.collect()
        done, sizes = until, [*sizes, psutil.Process().memory_info().rss / 1e6]
        print(f"| {until:,} | {sizes[-1]:.1f} |")
    return sizes[-1] - sizes[-2]


def measure():
    print("| Rows | Plain step, ms | Watched, ms | Ratio |\n|--:|--:|--:|--:|")
    tour, _ = ratio(1437, 200), ratio(32, 1000)
    print("\n| Steps | Resident MB |\n|--:|--:|")
    grown = growth()
    assert tour <= MOST_RATIO and grown <= MOST_GROWTH, "a target is missed"


def show(message):
    content = message["content"]
    print(content.get("text", "\n".join(content.get("traceback", ()))), end="", flush=True)


def main():
    code = "from benchmarks.watching import measure; measure()"
    with run_kernel(env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}) as client:
        reply = client.execute_interactive(code, output_hook=show)
    return reply["content"]["status"] != "ok"


if __name__ == "__main__":
    sys.exit(main())
