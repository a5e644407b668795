"""What ten times the program costs to compile, and how long a compile can go without a pause.

    python benchmarks/scaling.py

Each size runs in a process of its own, after one small compile to warm it. Time is CPU time of the
first `value_and_grad` call, or of `check_gradient`, and memory is how far that call raises the
peak. A timer signal asks for attention every millisecond, as Ctrl-C would; the longest wait for it
is reported.
"""

import itertools
import json
import resource
import signal
import subprocess
import sys
import time

import numpy as np

import compiler as C


def layers(n):
    def f(x, w):
        for _ in [None] * n:
            x = np.tanh(x @ w) + 0.5 * x
        return x.sum()

    return f


def branches(n):
    def f(x, w):
        for _ in [None] * n:
            x = np.sin(x) if x[0] > 0 else x * w[0]
        return x.sum()

    return f


def appends(n):
    def f(x, w):
        states = [x]
        for _ in [None] * n:  # a loop over a list is unrolled
            states.append(np.sin(states[-1]) * w[0])
        return np.sum(np.array(states))

    return f


def different_kernels(n):
    def f(x, w):
        total = 0.0
        for k in list(range(1, n + 1)):
            total = total + np.sum(np.tanh(np.tile(x, k)))
        return total

    return f


def network(params, x):
    for w, b in params:
        x = np.tanh(x @ w + b)
    return np.mean(x**2)


def first_result(program):
    return lambda n: C.value_and_grad(program(n))(np.ones(8), np.eye(8))


def checking_layers(n):
    C.check_gradient(layers(n), np.ones(8), np.eye(8))


def checking_a_network(n):
    """It has two inputs for each layer. Those of the first layers have next to no gradient."""
    rng = np.random.default_rng(0)
    params = [(rng.normal(size=(16, 16)) / 4, rng.normal(size=16) / 4) for _ in range(n)]
    C.check_gradient(network, params, rng.normal(size=(32, 16)))


JOBS = {f.__name__: first_result(f) for f in (layers, branches, appends, different_kernels)}
JOBS |= {f.__name__: f for f in (checking_layers, checking_a_network)}
SIZES = (50, 500)


def measure(name, n):
    JOBS[name](2)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    moments = [time.process_time()]
    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.process_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    JOBS[name](n)
    signal.setitimer(signal.ITIMER_REAL, 0)
    moments.append(time.process_time())
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3
    return moments[-1] - moments[0], megabytes, max(b - a for a, b in itertools.pairwise(moments))


def in_a_process(name, n):
    done = subprocess.run([sys.executable, __file__, name, str(n)], capture_output=True, check=True)
    return json.loads(done.stdout)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
        sys.exit()
    print(f"| Program, {SIZES[0]} → {SIZES[1]} | Seconds | Ratio | MB | Longest stretch, seconds |")
    print("|---|---|---|---|---|")
    for name in JOBS:
        (a, m, p), (b, n, q) = (in_a_process(name, size) for size in SIZES)
        cells = f"{a:.2f} → {b:.2f} | {b / a:.1f} | {m:.0f} → {n:.0f} | {p:.2f} → {q:.2f}"
        print(f"| {name.replace('_', ' ')} | {cells} |", flush=True)
