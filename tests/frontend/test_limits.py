"""Past each limit that docs/python.md states, the refusal is quick and names the limit."""

import itertools

import numpy as np
import pytest
from frontend.agree import Cases, agree, refusal

import compiler as C
from compiler.frontend import limits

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


@too_much.saying("200,000 calls and trips")
def only_runs_python(x):
    return [1 for _ in [0] * 10_000 for _ in [0] * 10_000]


@too_much.saying("2,000 trips", "out[i] = ...")
def appends_too_often(x):
    path = []
    for _ in range(3000):
        path.append(x := x * 0.5)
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


@pytest.mark.parametrize("fn, words", too_much)
def test_the_refusal_comes_early(fn, words, monkeypatch):
    used, check = [], limits._check
    monkeypatch.setattr(limits, "_check", lambda *a: (used.append(limits._used()), check(*a)))
    message = refusal(fn, X)
    assert all(word in message for word in words), message
    assert sum(used[-1]) < 40_000


def test_what_cannot_be_foreseen_ends_at_the_limit(monkeypatch):
    def doubling(x, k=30):
        return doubling(doubling(x, k - 1), k - 1) if k else np.sin(x) * 2 + 1

    monkeypatch.setattr(limits, "MAX_VALUES", 500)
    monkeypatch.setattr(limits, "MAX_STEPS", 1000)
    assert "more than 500 operations" in refusal(doubling, X)
    assert "1,000 calls and trips" in refusal(lambda x: list(itertools.count()), X)


def test_a_long_list_is_no_argument():
    with pytest.raises(C.CompilerError, match=r"(?s)`data` holds more than 10,000.*np.array"):
        C.jit(lambda data: np.mean(data))([0.5] * 10_001)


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
