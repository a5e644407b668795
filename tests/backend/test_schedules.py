"""Any schedule that the cost model thinks legal gives the same result, between guard pages.

The choice is made at random and the thresholds are zero, so that small programs take the paths of
large ones: threads, parts, epilogues, and every way of using vectors.
"""

import random

import numpy as np
import pytest
from backend.staging import assert_close, both_builds

import compiler as C
from compiler.backend.target import LIMIT_VARIABLE
from compiler.lowering.costs import TUNING
from compiler.lowering.schedule import vectors


def partial_sums(b, v):
    return C.compute(b.shape, lambda i, j: C.reduce_sum(j, lambda k: b[i, k] * v[k]))


STEPS = [
    lambda a, b, v: np.tanh(a) * b,
    lambda a, b, v: a - a.max(1, keepdims=True),
    lambda a, b, v: a * np.exp(-np.sum(b * b, 1, keepdims=True) / b.shape[1]),
    lambda a, b, v: a + np.sin(b.sum(0)),
    lambda a, b, v: np.tanh(b @ v)[:, None] * a,
    lambda a, b, v: np.tanh(a @ np.outer(v, v) / 9 + v),
    lambda a, b, v: np.tanh(a @ b.T) @ b / 9,
    lambda a, b, v: a[::-1] + b[:, ::-1],
    lambda a, b, v: np.concatenate([a[:, 1:], b[:, -1, None]], 1),
    lambda a, b, v: np.where(a > 0.3, b, a * v),
    lambda a, b, v: a[np.argmax(b, 1) % len(a)] + v[np.argmin(a, 1), None],
    lambda a, b, v: (a.ravel()[::-1] * 0.5).reshape(a.shape) + b.T.ravel().reshape(a.shape),
    lambda a, b, v: np.cumsum(a, 1) / 9,
    lambda a, b, v: np.tril(a) + np.any(b > 1, 1)[:, None],
    lambda a, b, v: a * np.cos(partial_sums(*C.stop_gradient((b, v)))),
]
SIZES = [2, 3, 5, 8, 10, 17, 33, 70, 130]


def run(seed, monkeypatch):
    rng = random.Random(seed)
    steps = [(rng.choice(STEPS), rng.randrange(k + 1)) for k in range(rng.randint(1, 4))]

    def loss(x, v):
        made = [x]
        for step, other in steps:
            made.append(step(made[-1], made[other], v))
        return np.sum(np.sin(made[-1]))

    monkeypatch.setattr(vectors, "_choose", rng.choice)
    monkeypatch.setattr(TUNING, "min_jam_work", 0)
    monkeypatch.setattr(TUNING, "min_prefetched_bytes", 0)
    monkeypatch.setattr(TUNING, "min_epilogue_bytes", 0)
    monkeypatch.setattr(TUNING, "min_prefetched_row_bytes", 0)
    monkeypatch.setattr(TUNING, "min_column_reads", 0)
    monkeypatch.setattr(TUNING, "interleave_work", [(1 << seed % 3, 0)])
    monkeypatch.setattr(TUNING, "chunk_work", rng.choice([1, 1 << 17]))
    monkeypatch.setattr(TUNING, "min_gemm_work", rng.choice([0, 1 << 40]))
    monkeypatch.setenv(LIMIT_VARIABLE, rng.choice(["", "sse2"]))
    n, m = rng.choice(SIZES), rng.choice(SIZES)
    rows, columns = rng.choice([n, "n"]), rng.choice([m, m, "m"])
    module = C.passes.Gradient()(C.capture(loss, C.f64[rows, columns], C.f64[columns]))
    args = [np.random.default_rng(seed).normal(size=shape) for shape in ((n, m), m)]
    want = C.evaluate(module, *args)
    for build in both_builds(module):
        assert_close(build(*args), want, 1e-7)


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(16, 300))]
)
def test_random_schedules(seed, monkeypatch):
    run(seed, monkeypatch)
