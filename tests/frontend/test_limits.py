"""Past each limit that docs/python.md states, the refusal is quick and names the limit."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from frontend.agree import Cases, agree, refusal

import compiler as C
from compiler.frontend.state import limits

too_much = Cases()
X = np.ones(3)


@too_much.saying("100,000 operations")
def unrolls_a_million_operations(x):
    for _ in [0] * 1000:
        for _ in [0] * 1000:
            x = np.sin(x)
    return x


@too_much.saying("100,000 operations")
def lists_a_long_array(x):
    return np.tile(x, 10**6).tolist()


@too_much.saying("200,000 calls and iterations")
def only_runs_python(x):
    return [1 for _ in [0] * 10_000 for _ in [0] * 10_000]


@too_much.saying("2,000 iterations", "out[i] = ...")
def adds_too_many_keys(x):
    path = {}
    for k in range(3000):
        path[k] = x = x * 0.5
    return path


@too_much.saying("200 deep", "@compiler.function")
def never_returns(x):
    return never_returns(x)


@too_much.saying("64 deep", "@compiler.function")
def halves(x):
    return x if x[0] < 1 else halves(x / 2)


@too_much.saying("64 different shapes")
@C.function
def grows(x):
    return x if x[0] > 9 else grows(np.append(x, 1.0))[1:]


@too_much.saying("100,000 operations")
def branches_twice(x, n=40):
    return x if n < 2 else branches_twice(x, n - 1) + branches_twice(x, n - 2)


@too_much.saying("200,000 separate items")
def repeats_an_item(x):
    return np.array([x] * 10**7)


@too_much.saying("holds itself")
def returns_no_end(x):
    items = [x]
    items.append(items)
    return items


def test_what_cannot_be_foreseen_ends_at_the_limit(monkeypatch):
    def wanders(x):
        for _ in iter([0] * 999):
            if x is None:
                break
            x = np.sin(x) * 2 + 1

    monkeypatch.setattr(limits, "MAX_VALUES", 500)
    monkeypatch.setattr(limits, "MAX_STEPS", 1000)
    assert "more than 500 operations" in refusal(wanders, X)
    assert "1,000 calls and iterations" in refusal(lambda x: list(itertools.count()), X)


def test_a_long_list_is_an_argument_only_as_data():
    assert C.jit(lambda data: np.mean(data))([0.5] * 10_001) == 0.5
    with pytest.raises(C.CompilerError, match=r"(?s)`data` holds more than 10,000.*np.array"):
        C.capture(lambda data: np.mean(data), (0.5,) * 10_001)


def test_a_recursion_that_stays_below_the_limit_is_not_refused(monkeypatch):
    def halving(x, n=256):
        return np.sin(x) if n == 1 else halving(x, n // 2) + halving(x, n - n // 2)

    def remembering(x, n=60, seen=None):
        seen = {0: x, 1: x} if seen is None else seen
        if n not in seen:
            seen[n] = (remembering(x, n - 1, seen) + remembering(x, n - 2, seen)) / 2
        return seen[n]

    monkeypatch.setattr(limits, "MAX_VALUES", 600)
    for fn in (halving, remembering):
        assert np.allclose(C.evaluate(C.capture(fn, X), X), fn(X))


def test_python_folds_a_long_list_of_its_own_numbers():
    data = [0.5] * 10**6
    assert C.jit(lambda x: x * sum(data) + max(data))(1.0) == 500_000.5


CAPPED = """
import resource, psutil, pytest, numpy as np, compiler as C
def cap(megabytes):
    limit = psutil.Process().memory_info().vms + (megabytes << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
"""


def run_capped(script):
    """In a process of its own, with a minute of CPU time; `cap` limits its memory."""
    tests = Path(__file__).parent.parent
    paths = f"import sys; sys.path[:0] = {[str(tests / p) for p in ('', '..', 'acceptance')]}"
    done = subprocess.run([sys.executable, "-c", paths + CAPPED + script], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@on_linux
def test_each_limit_is_met_under_a_cap_on_memory_and_time():
    run_capped("""
from frontend.test_limits import X, limits, refusal, too_much
from explorer import explore
cap(500)
used, check = [], limits._check
limits._check = lambda *a: (used.append(limits._used()), check(*a))
for case in too_much:
    message = refusal(case.values[0], X)
    assert all(word in message for word in case.values[1]), message
    assert sum(used[-1]) < 40_000, message
endless, deep, shared = [1.0], [1.0], [1.0]
endless.append(endless)
for k in range(500):
    deep, shared = [deep], [shared, shared] if k < 60 else shared
ways = [C.capture, C.vjp, C.check_gradient, C.derive, explore]
ways += [lambda f, x: C.jit(f)(x), lambda f, x: C.grad(f)(x), lambda f, x: C.jvp(f, (x,), (x,))]
trees = [[0.5, np.float32(1)] * 10**6, shared, ["a"] * 300_000, endless, deep]
for tree, words in zip(trees, ["10,000", "10,000", "200,000", "holds itself", "100 deep"]):
    for way in ways if len(tree) < 10 else ways[-4:]:
        with pytest.raises(C.CompilerError, match=words):
            way(lambda data: data[0], tree)
    with pytest.raises(C.CompilerError, match="data"):
        C.evaluate(C.capture(lambda data: data[0], [[[1.0]] * 3]), tree)
arrays = [X] * 40_000
assert "30,000" in refusal(lambda x: x * len(arrays), X)
""")


@on_linux
def test_compiling_close_to_a_cap_on_memory_raises_and_the_process_lives():
    run_capped("""
f = C.grad(lambda x: np.sum(np.tanh(x @ x)))
for megabytes in (4, 24, 40):
    cap(megabytes)
    with pytest.raises(MemoryError):
        f(np.eye(9))
cap(100)
assert f(np.zeros((9, 9))).sum() == 0
""")


def test_a_long_table_from_outside_counts_as_one_read(monkeypatch):
    monkeypatch.setattr(limits, "MAX_READS", 100)
    table = [[k, np.float64(k), 0.0] for k in range(200)]
    f = C.jit(lambda x: np.copysign(x, table[0][2]) * sum(map(sum, table)))
    for change in ("", "t[7][1] = 1.0", "t[0][2] = -0.0", "t[3].append(5)", "t[9] = (1, 2)"):
        exec(change, {"t": table})
        assert f(1.0) == f.__wrapped__(1.0)
    table[:] = [{"w": X}] * 200
    assert "100 separate values" in refusal(lambda x: x * len(table), X)


def test_a_long_loop_that_is_left_early_is_not_refused(monkeypatch):
    def f(x):
        squares = []
        for k in range(10**9):
            squares.append(k * k)
            if len(squares) == 500:
                break
        return x * sum(squares)

    monkeypatch.setattr(limits, "MAX_STEPS", 2000)
    agree(f, [X])


def test_a_very_long_comprehension_of_constants_is_one_loop():
    module = C.capture(lambda x: x[0] * np.array([i * i for i in range(10**6)]), X)
    assert C.build(module)(X)[-1] == 999_999**2
