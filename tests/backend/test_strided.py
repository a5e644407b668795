"""Large arrays that are not in C order are read where they lie."""

import random
import tracemalloc

import numpy as np
import pytest
from lowering.random_programs import random_program
from oracle import assert_same

import compiler as C
from compiler.backend.cpu import threads
from compiler.backend.guard import fenced
from compiler.ir.pytrees import strides

rng = np.random.default_rng(0)
N, M = 70, 90
LAYOUTS = {
    "fortran": lambda: rng.normal(size=(M, N)).T,
    "columns": lambda: rng.normal(size=(N, M + 1))[:, 1:],
    "steps": lambda: rng.normal(size=(2 * N, 3 * M))[::2, ::3],
    "backwards": lambda: rng.normal(size=(N, M))[::-1, ::-1],
    "fortran rows": lambda: rng.normal(size=(M, N + 2)).T[-2:0:-1],
    "channel": lambda: rng.normal(size=(M, N, 3)).T[1],
}


def many_uses(x, y, v):
    e = np.exp(x - x.max(1, keepdims=True))
    joined = np.concatenate([x, x[:, :2] * 2], 1)
    return x, x.T, e / e.sum(), x * y, x @ v, np.argmax(x), joined, np.cumsum(e, 0), x[3]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_numpys_results(layout):
    compiled, y, v = C.jit(many_uses), rng.normal(size=(N, M)), rng.normal(size=M)
    for _ in range(2):  # the second call takes the fast path
        x = LAYOUTS[layout]()
        assert_same(compiled(x, y, v), many_uses(x, y, v), 1e-12)
    (native,) = compiled.builds
    assert list(native.module.interface.strided) == [0]
    assert_same(native(y, x, v), many_uses(y, x, v), 1e-12)
    assert "x_memory" in str(native.module)


def test_layouts_take_turns_and_nothing_is_copied():
    table = rng.normal(size=(400, 300))
    compiled = C.jit(lambda p: np.sum(p["x"] * p["scale"], 0))
    views = [table[:200, :200], table[::2, 100:], table.T[:200, :200], table[:200, :200].copy()]
    for x in views * 2:
        assert_same(compiled({"n": None, "scale": 2.0, "x": x}), 2 * x.sum(0), 1e-12)
    tracemalloc.start()
    for x in views:
        compiled({"n": None, "scale": 2.0, "x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < views[0].nbytes / 10
    assert len(compiled.builds) == len(views)


def test_a_small_or_overlapping_array_needs_no_other_build():
    double = C.jit(lambda x: 2 * x)
    for x in (np.eye(8, k=1), np.eye(8, k=1).T, np.arange(128.0).reshape(8, 16)[:, ::2]):
        assert_same(double(x), 2 * x, 0)
    assert len(double.builds) == 1
    row = np.arange(200.0)
    windows = np.lib.stride_tricks.sliding_window_view(row, 101)
    for x in (windows.copy(), windows, np.broadcast_to(row[:101], windows.shape)):
        assert_same(double(x), 2 * x, 0)
    assert len(double.builds) == 2


def test_a_result_has_numpys_order():
    x = LAYOUTS["fortran"]()
    assert C.jit(lambda x: np.sin(x) + 1)(x).flags.f_contiguous
    assert C.jit(lambda x: np.sin(x).copy())(x).flags.c_contiguous
    assert C.jit(lambda x: np.ascontiguousarray(x))(x).flags.c_contiguous


def test_captured_arrays_and_gradients():
    data = {"X": LAYOUTS["fortran"]()}
    gradient = C.grad(lambda w: np.sum(np.tanh(data["X"] @ w)) + np.sum(data["X"] ** 2 * w))
    w = rng.normal(size=M) / 10
    for make in (LAYOUTS["fortran"], LAYOUTS["steps"], lambda: np.ones((N, M)), LAYOUTS["fortran"]):
        X = data["X"] = make()
        for _ in range(2):
            X[0, 0] += 1
            assert_same(gradient(w), X.T @ (1 - np.tanh(X @ w) ** 2) + (X**2).sum(0), 1e-11)
    assert len(gradient.builds) == 3


def test_loops_writes_and_three_axes():
    def step(x, cube):
        total = 0.0
        for i in range(len(x)):
            total = total / 2 + x[i, 5]
        x[1:] -= 0.5 * x[:-1]
        return total, cube.sum((0, 2)), np.abs(cube) + cube[0]

    compiled, cube = C.jit(step), rng.normal(size=(20, 17, 19))
    for cube in (cube.T, cube.T, cube.transpose(1, 2, 0), cube.transpose(0, 2, 1)):  # noqa: B020
        ours = LAYOUTS["fortran"]()
        theirs = ours.copy("K")
        assert_same(compiled(ours, cube), step(theirs, cube), 1e-12)
        assert_same(ours, theirs, 1e-12)


@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_past_the_last_element_is_read(at_end):
    table = fenced((5001, 3), np.float32, at_end)
    table[...] = rng.normal(size=table.shape)

    def f(x, column):
        return np.pad(x, 1) * 2, np.sum(x * column[:, None], 0), np.maximum(column, 0)

    args = (table[:, 1:], table[:, 2]) if at_end else (table[::-1, :2], table[::-1, 0])
    assert all(map(strides.strided, args))
    assert_same(C.jit(f)(*args), f(*args), 1e-3)


def scattered(x, pick):
    """A copy of `x` in a random layout, whose memory touches a page that may not be read."""
    axes = pick.choice([range(x.ndim)[::-1]] * 3 + [pick.sample(range(x.ndim), x.ndim)])
    steps = [pick.choice([1, 1, -1, 2, 3]) for _ in axes] if pick.random() < 0.4 else [1] * x.ndim
    shape = [(x.shape[axis] - 1) * abs(step) + 1 for axis, step in zip(axes, steps)]
    memory = fenced(tuple(shape), x.dtype, at_end=pick.random() < 0.5)
    view = memory[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(axes))
    view[...] = x
    return view


@pytest.mark.parametrize(
    "seed", [pytest.param(k, marks=[pytest.mark.exhaustive] * (k >= 6)) for k in range(400)]
)
def test_random_programs_and_their_gradients(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(strides, "MIN_IN_PLACE", 2)
    source, args, _ = random_program(seed, length=10)
    (tmp_path / "program.py").write_text(source)
    exec(compile(source, tmp_path / "program.py", "exec"), scope := {"np": np, "C": C})
    program, pick = scope["program"], random.Random(seed)
    given = [scattered(x, pick) for x in args]
    assert_same(C.jit(program)(*given), program(*args), 1e-7)
    if seed % 3 == 0:
        loss, wrt = (lambda *xs: sum([np.sum(np.sin(y)) for y in program(*xs)])), (0, 1, 2, 5)
        wanted = C.evaluate(C.passes.Gradient(wrt)(C.capture(loss, *args)), *args)[1]
        assert_same(C.grad(loss, wrt)(*given), wanted, 1e-6)


def test_threads_change_no_bit():
    x = rng.normal(size=(900, 1100)).astype(np.float32).T
    compiled = C.jit(lambda x, y: (x.sum(), np.tanh(x).sum(1), y.sum(0), np.any(x > 4.5)))
    results = []
    for count in (1, 3):
        threads.set_num_threads(count)
        try:
            results.append(compiled(x, x[1:, ::2]))
        finally:
            threads.set_num_threads(None)
    assert_same(*results, 0)
