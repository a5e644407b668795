"""The call itself: arguments, results, errors, interrupts, threads and memory."""

import dataclasses
import gc
import os
import pickle
import signal
import sys
import threading
import weakref

import numpy as np
import pytest
from backend.staging import assert_close

import compiler as C
from compiler.backend import machine
from compiler.backend.cpu import threads, workspace
from compiler.errors import BoundsError, DomainError, LinAlgError, ShapeError

GRID = np.arange(12.0).reshape(3, 4)


def build(fn, *examples):
    return C.build(C.capture(fn, *examples))


@dataclasses.dataclass
class Pair:
    left: object
    right: object


def test_trees_go_in_and_come_out():
    def f(p, mode):
        return {"a'\n": Pair(p["x"].left * 2, None), 3: [p["rate"] + 1, p["x"].right > 1, mode]}

    args = ({"x": Pair(GRID, np.int8(-3)), "rate": 0.5}, "sum")
    got = build(f, *args)(*args)
    assert_close(got["a'\n"].left, GRID * 2)
    assert got["a'\n"].right is None and got[3] == [1.5, False, "sum"]
    assert [type(x) for x in got[3]] == [float, np.bool_, str]


def test_attempt_takes_only_what_needs_no_conversion():
    native = build(lambda x: x + 1, C.f64["n", 4])
    assert_close(native.attempt(GRID[::-1]), GRID[::-1] + 1)  # which it copies itself
    for x in (GRID.astype(">f8"), GRID.tolist()):
        assert native.attempt(x) is NotImplemented
        assert_close(native.flat(x), np.asarray(x, float) + 1)
    with pytest.raises(ShapeError, match="`x`"):
        native.flat(GRID.T)


def test_a_fixed_signature_takes_only_its_own_types():
    native = build(lambda x, y: x + y, GRID, GRID[0])
    unpickled = pickle.loads(pickle.dumps(GRID))  # whose dtype is equal, but another object
    for x in (GRID, unpickled, np.asfortranarray(GRID)):
        assert_close(native.attempt(x, GRID[1]), GRID + GRID[1])
    wrong = [GRID[:2], GRID.reshape(4, 3), GRID[..., None], GRID[0], GRID.view(np.int64), 1.0]
    for x in (*wrong, np.ma.masked_array(GRID)):
        assert native.attempt(x, GRID[1]) is NotImplemented
    assert native.attempt(GRID, GRID[1, :3]) is NotImplemented


def test_a_large_result_is_reused_only_when_nobody_holds_it():
    native, x = build(lambda x: x * 2, C.f64["n"]), np.ones(50_000)
    kept = [native(x * k)[5:7] for k in range(5)]
    assert [part[0] for part in kept] == [0, 2, 4, 6, 8]
    assert len({native(x).ctypes.data for _ in range(5)}) == 1


def test_a_dropped_function_frees_its_workspace():
    native = build(lambda x: np.tanh(x @ x) @ x, np.eye(40))
    native(np.eye(40))
    (idle,) = native.attempt.__globals__["idle"]
    state = weakref.ref(idle.state)
    gc.disable()
    try:
        del native, idle
        assert state() is None
    finally:
        gc.enable()


def test_builds_for_many_shapes_do_not_each_keep_their_memory(monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda *_: 200 << 20)
    monkeypatch.setattr(workspace, "memory_limit", lambda: 200 << 20)
    f, sizes = C.jit(lambda x: np.cumsum(x)[::-1] @ x), range(1 << 20, (1 << 20) + 7)
    for n in [*sizes, sizes[0]]:
        assert f(np.ones(n)) == n * (n + 1) / 2
    idle = [each for native in f.builds for each in native.attempt.__globals__["idle"]]
    assert 2 <= len(idle) <= 4 and all(each.kept_bytes >= 8 << 20 for each in idle)


def test_a_size_may_be_a_sum_of_hundreds():
    types = [C.f64[f"n{k}"] for k in range(210)]
    native = build(lambda xs: np.full(sum(len(x) for x in xs), 2.0), types)
    assert_close(native([np.ones(2)] * 210), np.full(420, 2.0))


def test_a_bad_index_quotes_the_line_and_the_next_call_works():
    @C.kernel
    def pick(x, rows):
        return C.compute(rows.shape, lambda i: x[rows[i]] * 2)

    native, rows = build(pick, C.f64["n"], C.i64["m"]), np.zeros(300_000, np.int64)
    rows[299_990] = 7
    with pytest.raises(BoundsError, match=r"(?s)index 7 .* size 4.*x\[rows\[i\]\]"):
        native(GRID[0], rows)
    assert_close(native(np.ones(8), rows), np.full(300_000, 2.0))


@pytest.mark.parametrize(
    "fn", [lambda k: int(k) * int(k), lambda k: 3 ** int(k), lambda k: 1 << int(k)]
)
def test_a_python_integer_does_not_wrap(fn):
    native = build(fn, np.int64(0))
    assert native(np.int64(39)) == fn(39)
    with pytest.raises(DomainError, match="64 bits"):
        native(np.int64(2**32))


def test_the_least_python_integer_has_no_negative():
    with pytest.raises(DomainError, match="64 bits"):
        build(lambda k: -int(k), np.int64(0))(np.int64(-(2**63)))


@pytest.mark.parametrize("finish", [np.sum, np.cumsum])
def test_a_size_does_not_wrap(finish):
    def f(x):
        return finish((x[:, None, None, None] * x[:, None, None] * x[:, None] * x).ravel())[()]

    native = build(f, C.f64["n"])
    with pytest.raises(MemoryError):
        native(np.ones(2**16))
    assert np.max(native(np.ones(2))) == 16


def test_an_endless_tape_is_a_memory_error(monkeypatch):
    monkeypatch.setattr(workspace, "memory_limit", lambda: 1 << 24)

    def f(x):
        while x[0] > 0:
            x = np.cos(x)
        return x.sum()

    gradient = C.build(C.passes.Gradient()(C.capture(f, np.ones(100))))
    with pytest.raises(MemoryError, match=r"(?s)gradient needs.*while x\[0\] > 0.*loop ends"):
        gradient(np.ones(100))
    assert_close(gradient(-np.ones(100))[1], (np.ones(100),))


@C.function
def countdown(x, k):
    return x if k == 0 else np.sin(countdown(x, k - 1))


@pytest.mark.parametrize("stack_bytes", [1 << 16, 1 << 23])
def test_endless_recursion_on_any_stack(stack_bytes):
    native, seen = build(countdown, GRID, np.int64(0)), []

    def run():
        with pytest.raises(RecursionError, match=r"(?s)countdown\(x, k - 1\).*base case"):
            native(GRID, np.int64(-1))
        seen.append(native(GRID, np.int64(2)))

    usual = threading.stack_size(stack_bytes)
    try:
        (thread := threading.Thread(target=run)).start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert_close(seen, [np.sin(np.sin(GRID))])


def spin(x, n):
    while x[0] > 0:
        x = np.cos(x)
    return x


def nested_loops(x, n):
    total = 0.0
    for i in range(n):
        for j in range(n):
            total = total * 0.5 + x[j % 3]
    return total


@C.function
def branching(x, n):
    return x if n < 2 else branching(x, n // 2) + branching(np.sin(x), n // 2)


def long_copies(x, n):
    a, b, total = np.cumsum(np.tile(x, 10**6)), np.cumsum(np.tile(-x, 10**6)), 0.0
    for i in range(n):
        total += (a if i % 2 else b)[i % 7] + a[i % 5] * b[i % 3]
    return total


@C.kernel
def row_sums(x, lengths):
    return C.compute((3,), lambda i: C.reduce_sum(lengths[i], lambda k: np.sin(k * x[i])))


ENDLESS = {
    "long_copies": long_copies,
    "slow_steps": lambda x, n: np.fmod(x[0] * 1e300, np.arange(1, n) * 1e-300).sum(),
    "while": spin,
    "for": nested_loops,
    "recursion": branching,
    "one_long_sum": lambda x, n: np.sin(np.arange(n) * x[0]).sum(),
    "one_long_row": lambda x, n: C.compute(
        (2,), lambda i: C.reduce_sum((10**7 + i * n) * (x[0] > 0), lambda k: np.sin(k * x[i]))
    ),
    "extents_from_data": lambda x, n: row_sums(x, np.where(x > 0, n, 2)),
    "few_long_rows": lambda x, n: np.sin(x[:, None] * np.arange(n)).max(1),
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_it(name):
    """The timer's thread can send its signal only because the call lets go of the GIL."""
    native = build(ENDLESS[name], np.ones(3), np.int64(1))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            native(np.ones(3), np.int64(10**13))
    finally:
        timer.join()
        signal.signal(signal.SIGINT, usual)
    args = -np.ones(3), np.int64(5)
    assert_close(native(*args), ENDLESS[name](*args))


def test_threads_change_no_bit():
    def f(x):
        y = np.exp(x - x.max(1, keepdims=True))
        return y.sum(), (y / y.sum(1, keepdims=True)).sum(0), y.T @ y

    x = np.random.default_rng(0).normal(size=(1500, 300)).astype(np.float32)
    native, results = build(f, x), []
    try:
        for count in (1, 2, 5):
            threads.set_num_threads(count)
            results.append(native(x))
    finally:
        threads.set_num_threads(None)
    assert_close(results[1:], [results[0]] * 2, 0)
    assert_close(results[0], f(x), 1e-4)


@pytest.mark.parametrize(
    "shape, axis", [((5_000_000,), 0), ((2, 2_500_001), 1), ((999, 5001), None)]
)
def test_float32_sums_stay_accurate(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    got = build(lambda x: np.sum(x[..., 1:], axis), x)(x)
    np.testing.assert_allclose(got, np.sum(x[..., 1:], axis, dtype=np.float64), 5e-7)


def test_identical_kernels_compile_once():
    def layers(x, w):
        for _ in [None] * 10:
            x = np.tanh(x @ w)
        return x

    assert build(layers, np.eye(32), np.eye(32)).llvm_ir.count("define i32 @kernel") in (1, 2)


def test_names_stay_out_of_llvm():
    fn = eval("lambda größe: größe * 2")
    fn.__name__ = 'f") { ret }'
    native = build(fn, GRID)
    assert native.llvm_ir.isascii() and "{ ret }" not in native.llvm_ir
    assert_close(native(GRID), GRID * 2)


def test_a_failing_routine_leaves_the_frames_of_an_earlier_error_alone():
    def errors():
        while True:
            try:
                raise KeyError
            except KeyError as error:
                yield error

    turn, source = np.array([[0.0, 1], [-1, 0]]), errors()
    native = build(lambda a: np.linalg.eigvals(a), turn)
    try:
        raise next(source)
    except KeyError:
        with pytest.raises(LinAlgError):
            native(turn)
    assert isinstance(next(source, None), KeyError)


def test_an_edited_module_cannot_write_past_the_positions_of_a_mask():
    def positions(x):
        return np.flatnonzero(x > 0)

    text = str(C.capture(positions, C.f64[16000]))
    native = C.build(C.parse(text.replace("max(count, 0)", "1")))
    with pytest.raises(ShapeError, match="16000 true items, not 1"):
        native(np.ones(16000))
