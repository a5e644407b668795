"""Each kind of loop, at sizes around the vector width, between guard pages and on each target."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from backend.staging import assert_close, both_builds, stage

import compiler as C
from compiler import ops
from compiler.backend import inspection
from compiler.backend.cpu.codegen.loops import POLL_ITERATIONS
from compiler.backend.target import AARCH64, AVX512, LIMIT_VARIABLE
from compiler.ir.value import Value


def assign(x, key, item):
    if isinstance(x, Value):
        return ops.assign(x, key, item)
    x = x.copy()
    x[key] = item
    return x


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def rows_and_columns(x, i):
    y = softmax(x)
    return y, np.sum(y * x, axis=0), np.sum(y * y)


def by_rows(x, i):
    derivative = np.tanh(np.log1p(np.exp(np.sum(x * x[0], axis=1) / 50)))
    return (
        derivative,
        np.sum(derivative),
        np.sum(derivative[:, None] * x, axis=0),
        derivative[:, None] * np.sin(x),
    )


KINDS = {
    "elementwise": lambda x, i: (np.tanh(x) * x, x > 0),
    "broadcast": lambda x, i: x * x[0] + x[:, 0, None],
    "reversed": lambda x, i: x[::-1, ::-1] * 2,
    "strided": lambda x, i: (x[:, ::2] + 1, x[:, ::3].sum(1), x[:, ::5] * 2),
    "transposed": lambda x, i: x.T + 1,
    "sums": lambda x, i: (x.sum(), x.sum(0), x.sum(1), x.max(0), x.min(1), np.sum(x > 0)),
    "rows": rows_and_columns,
    "by_rows": by_rows,
    "joined": lambda x, i: np.concatenate([x, x[:, 1:] * 2], axis=1),
    "gathered": lambda x, i: x[:, i] + x[0, i],
    "scattered": lambda x, i: assign(x * 2, (slice(None), i), x),
    "overlapping": lambda x, i: assign(y := x * 2, (slice(None), slice(1, None)), y[:, :-1] + 1),
    "products": lambda x, i: (x @ x.T, np.tanh(x.T @ x) + 1, x @ x[0], x[:, 0] @ x),
    "selected": lambda x, i: x[x > 0],
}
SHAPES = [(1, 1), (2, 3), (3, 7), (8, 8), (9, 15), (5, 17), (17, 31), (2, 33), (33, 65), (70, 1100)]


def arguments(shape, dtype):
    rng = np.random.default_rng(shape)
    return rng.normal(size=shape).astype(dtype), rng.integers(-shape[1], shape[1], shape[1])


def check(fn, builds, args):
    tolerance = 2e-4 if args[0].dtype == np.float32 else 1e-11
    for build in builds:
        assert_close(build(*args), fn(*args), tolerance)


def cases(everything, quick):
    return [
        pytest.param(*case, marks=[] if quick(*case) else pytest.mark.exhaustive)
        for case in everything
    ]


@pytest.mark.parametrize(
    "kind, target, dtype",
    cases(
        [(k, t, d) for k in KINDS for t in ("", "avx2", "sse2") for d in ("float32", "float64")],
        lambda kind, *rest: rest in (("", "float32"), ("sse2", "float64")),
    ),
)
def test_symbolic_sizes(kind, target, dtype, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, target)
    builds = both_builds(stage(KINDS[kind], C.Tensor(("n", "m"), dtype), C.i64["m"]))
    for shape in SHAPES:
        check(KINDS[kind], builds, arguments(shape, dtype))


@pytest.mark.parametrize(
    "shape, target",
    cases(
        [(shape, target) for shape in SHAPES for target in ("", "avx2", "sse2")],
        lambda shape, target: (
            (shape, target) in (((3, 7), ""), ((70, 1100), ""), ((5, 17), "avx2"))
        ),
    ),
    ids=str,
)
@pytest.mark.parametrize("kind", KINDS)
def test_known_sizes(kind, shape, target, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, target)
    args = arguments(shape, np.float32)
    check(KINDS[kind], both_builds(stage(KINDS[kind], *args)), args)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)])
def test_empty_arrays(shape):
    def f(x):
        return np.exp(x), x.sum(), x.sum(0), x.sum(1), x @ x.T, x.T @ x, x[x > 0]

    check(f, both_builds(stage(f, C.f64["n", "m"])), [np.ones(shape)])


@pytest.mark.parametrize("kind", KINDS)
def test_it_compiles_for_other_processors(kind):
    native = C.build(stage(KINDS[kind], C.f32["n", "m"], C.i64["m"]))
    for kernel in (None, *(kernel.id for kernel in inspection.kernels(native))):
        text = inspection.assembly_of(native, kernel, AARCH64).text
        assert " x" in text and "%r" not in text
        assert "%r" in inspection.assembly_of(native, kernel, AVX512).text


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_function_reads_no_more_than_one_scalar(dtype):
    def f(x, y):
        for _ in range(80):
            y = y * 0.5 + 1
        return np.where(y > 0, x[-1], 0), np.where(y < 0, 0, x[-2])

    args = np.arange(4, dtype=dtype), np.dtype(dtype).type(1)
    builds = both_builds(stage(f, *args))
    assert "optnone" in builds[0].llvm_ir
    for build in builds:
        assert_close(build(*args), f(*args))


def test_loops_that_poll_between_blocks_miss_no_element():
    def f(x, rows):
        totals = np.zeros(7, x.dtype)
        np.add.at(totals, rows, x)
        return x[::-1] + 1, totals, np.cumsum(x)

    builds = both_builds(C.capture(f, C.f64["n"], C.i64["n"]))
    for n in (
        POLL_ITERATIONS * lanes + extra for lanes in (1, 2, 4, 8, 16) for extra in (-1, 0, 1)
    ):
        args = np.arange(float(n)), np.arange(n) % 7
        for build in builds:
            assert_close(build(*args), f(*args), 0)


def test_the_guard_catches_a_read_past_the_end(tmp_path):
    script = tmp_path / "overrun.py"
    script.write_text(OVERRUN)
    paths = os.pathsep.join(sys.path)
    done = subprocess.run(
        [sys.executable, script], env={**os.environ, "PYTHONPATH": paths}, capture_output=True
    )
    assert done.stdout.strip() == b"missed" and done.returncode in (-signal.SIGSEGV, -signal.SIGBUS)


OVERRUN = """
import resource
import numpy as np
from backend.staging import both_builds, stage
from compiler.kernels.build import compute
from compiler.kernels.ops import LOAD

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
x = np.ones(9)[:5]
shifted = stage(lambda x: compute(x.shape, lambda i: LOAD(x, i + 1, checked=False) * 2), x)
plain, checked = both_builds(shifted)
plain(x)
print("missed", flush=True)
checked(x)
"""
