"""Does the gradient of an indexed loop cost time in proportion to its iterations?

    python benchmarks/indexed_loop.py

Each program is built once for a symbolic size, and timed at sizes ten times apart. If reading or
writing `x[i]` copied or zeroed a whole array, each step in size would cost 100 times, not 10.
"""

import itertools
import time
import timeit

import numpy as np

import compiler as C

SIZES = (1_000, 10_000, 100_000, 1_000_000)


def reads(x):
    total = 0.0
    for i in range(1, len(x)):
        total += np.sin(x[i] * x[i - 1])
    return total


def writes(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = np.tanh(0.5 * out[i - 1] + x[i])
    return out.sum()


def writes_in_a_branch(x):
    y = x.copy()
    for i in range(len(x)):
        j = (7 * i) % len(x)
        if y[i] > 0:
            y[j] += 0.1 * np.sin(y[i])
    return y.sum()


def writes_rows(x):
    states = np.ones((len(x), 4))
    for i in range(1, len(x)):
        states[i] = np.tanh(states[i - 1, ::-1] * x[i] + 0.1)
    return states.sum()


def seconds(gradient, n):
    x = np.random.default_rng(0).normal(size=n)
    calls = max(SIZES[-2] // n, 1)
    # The process's own time, so that other work on the machine does not count.
    timer = timeit.Timer(lambda: gradient(x), timer=time.process_time)
    return min(timer.repeat(repeat=7, number=calls)) / calls


def main():
    print(f"| Loop | {' | '.join(f'n = {n:,}' for n in SIZES)} | Ratios |")
    print("|---" * (len(SIZES) + 2) + "|")
    for program in (reads, writes, writes_in_a_branch, writes_rows):
        gradient = C.build(C.passes.Gradient()(C.capture(program, C.f64["n"])))
        times = [seconds(gradient, n) for n in SIZES]
        cells = " | ".join(f"{1000 * t:.3f} ms" for t in times)
        ratios = ", ".join(f"{b / a:.1f}" for a, b in itertools.pairwise(times))
        print(f"| `{program.__name__}` | {cells} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
