"""Python's own meaning: ordinary code compiles, and odd code is right or refused."""

import configparser
import datetime
import enum
import functools
import itertools
import math
import weakref

import numpy as np
import pandas as pd
import pytest
from oracle import assert_same, numeric_gradient

import compiler as C

X = np.array([1.0, 2.0])


def shared_array(x, n):
    z = x * 1
    copies = [z for _ in range(n)]
    copies[0][0] = 5.0
    return np.sum(copies[1] ** 2)


def shared_dict(x, n):
    settings = {"rate": x[0]}
    runs = [(i, settings) for i in range(n)]
    settings["rate"] = x[1]
    return runs[3][1]["rate"]


def euler(x, n):
    states = [x]
    for _ in range(150 * n):
        states.append(states[-1] + 0.001 * np.sin(states[-1]))
    return np.mean(np.array(states))


def newton(x, n):
    guesses = [x[1]]
    while abs(guesses[-1] ** 2 - x[1]) > 1e-13:
        guesses.append((guesses[-1] + x[1] / guesses[-1]) / 2)
    return guesses[-1]


@pytest.mark.parametrize("n", [16, 17, 32, 33])
@pytest.mark.parametrize("fn", [shared_array, shared_dict, euler, newton])
def test_ordinary_code_on_both_sides_of_each_threshold(fn, n):
    assert_same(
        C.value_and_grad(fn)(X, n), (fn(X, n), *numeric_gradient(fn, (X, n), (0,))), tol=1e-6
    )


def right_or_refused(fn, *args, change=lambda: None):
    native = C.jit(fn)
    try:
        fn(*args), native(*args), change()
        got = native(*args)
    except C.CompilerError:
        return
    want = np.asarray(fn(*args))
    assert np.shape(got) == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-12)


def test_a_python_int_that_wins_a_max_stays_wide():
    right_or_refused(lambda x: max(x[0], 16) * 20, np.array([3], np.uint8))


def test_stop_gradient_shares_memory_in_both_worlds_or_in_neither():
    def f(x):
        y = x * 2
        z = C.stop_gradient(y)
        y[0] = 7.0
        return z[0]

    right_or_refused(f, X)


def test_an_int_and_a_float_compare_exactly():
    right_or_refused(lambda a: int(a) == float(a), np.int64(2**53 + 1))


def test_state_behind_a_weak_reference_or_a_cache():
    class Settings:
        rate = 1.0

    settings = Settings()
    reference, cached = weakref.ref(settings), functools.lru_cache(lambda: settings.rate)
    right_or_refused(
        lambda x: x * reference().rate, 1.0, change=lambda: setattr(settings, "rate", 3.0)
    )
    right_or_refused(lambda x: x * cached(), 1.0, change=lambda: setattr(settings, "rate", 5.0))


def test_a_clock_is_not_frozen():
    native = C.jit(lambda x: x + datetime.datetime.now().microsecond)
    try:
        assert len({float(native(0.0)) for _ in range(2000)}) > 1
    except C.CompilerError as error:
        assert "now" in str(error)


def test_pure_python_that_reads_no_input_just_runs():
    def fibonacci(n):
        return 1 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert C.jit(lambda x: x * fibonacci(25))(1.0) == fibonacci(25)


TABLE = pd.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 7, 5]})
PANDAS = {
    "std": (lambda s: s.std(), TABLE["a"]),
    "z_scores": (lambda t: (t - t.mean()) / t.std(), TABLE),
    "missing_value": (lambda s: np.mean(s), pd.Series([1.0, np.nan, 3])),
    "alignment": (lambda a, b: np.mean((a - b) ** 2), TABLE["a"], TABLE["b"].sort_values()),
}


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_keeps_its_meaning(name):
    right_or_refused(*PANDAS[name])


def test_a_fit_to_a_standardised_frame_compiles():
    def loss(w):
        z = (TABLE - TABLE.mean()) / TABLE.std()
        return ((z @ w - TABLE["b"]) ** 2).mean()

    assert_same(C.grad(loss)(X), numeric_gradient(loss, (X,), (0,))[0], tol=1e-6)


def test_a_dataset_that_grows():
    class Rows:
        rows = [1.0, 2.0]

        def __iter__(self):
            return iter(self.rows)

    data = Rows()
    right_or_refused(
        lambda x: x * sum(itertools.islice(data, 5)), X, change=lambda: data.rows.append(7.0)
    )


def test_files_and_settings_are_not_frozen(tmp_path):
    path, config = str(tmp_path / "d.csv"), configparser.ConfigParser()
    TABLE[:1].to_csv(path)
    config["fit"] = {"rate": "1"}
    right_or_refused(lambda x: x * len(pd.read_csv(path)), X, change=lambda: TABLE.to_csv(path))
    right_or_refused(
        lambda x: x * config.getfloat("fit", "rate"),
        X,
        change=lambda: config.set("fit", "rate", "3"),
    )


def test_numbers_that_are_not_quite_pythons():
    class Percent(float):
        def __rmul__(self, other):
            return other * float(self) / 100

    right_or_refused(lambda a, k: a * k, np.uint8([200]), enum.IntEnum("Level", {"TWO": 2}).TWO)
    right_or_refused(lambda a, k: a * k, 4.0, Percent(50))


def test_a_product_whose_running_value_stays_small():
    assert_same(C.jit(lambda a: np.prod(a))(np.tile([10.0, 0.1], 4000)), np.float64(1.0))


@pytest.mark.parametrize(
    "fn, a, error",
    [(lambda a: 1 / a, 0.0, ZeroDivisionError), (lambda a: math.log(a), -1.0, ValueError)],
)
def test_what_python_raises_is_raised(fn, a, error):
    with pytest.raises(error):
        C.jit(fn)(a)
