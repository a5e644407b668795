"""`raise`, `assert` and `try`, where what happens depends on data."""

import math
import warnings

import numpy as np
import pytest
from frontend.agree import VECTORS, Cases, agree, refusal

import compiler as C

handled = Cases()


@handled
def finally_runs_on_the_way_out(x):
    y = x.copy()

    def first(v):
        try:
            if v > 0:
                return 1.0
            y[1] = 5
        finally:
            y[0] += 1
        return 2.0

    return first(x[0]), y


@handled
def adds_jitter_until_the_factorisation_works(x):
    jitter = 0.0
    for _ in range(40):
        try:
            a = np.diag(x[:3] + jitter)
            factor = np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            jitter += 0.25
        else:
            break
    return factor, jitter


@handled
def falls_back_on_a_singular_matrix(x):
    a = np.diag(np.maximum(x[:2], 0))
    try:
        return np.linalg.inv(a) @ x[:2]
    except np.linalg.LinAlgError:
        return x[:2]


@handled
def catches_a_math_domain_error(x):
    total = 0.0
    for v in x:
        try:
            total += math.log(v) + math.sqrt(1 - v)
        except ValueError:
            total -= 1
    return total


@handled
def catches_a_division_by_zero_and_an_overflow(x):
    total = 0.0
    for v in x:
        try:
            total += np.tanh(math.exp(800 * v) / int(v * 2)) + 7 // int(v * 3)
        except ZeroDivisionError:
            total += 10
        except OverflowError:
            total += 100
    return total


@handled
def a_cause_and_a_return_in_finally(x):
    try:
        raise ValueError from KeyError("w")
    except ValueError as error:
        x = x * isinstance(error.__cause__, KeyError)
        raise
    finally:
        return x  # noqa: B012


@pytest.mark.parametrize("fn", handled)
def test_the_handler_runs_when_pythons_would(fn):
    agree(fn, VECTORS)
    agree(fn, [*VECTORS, VECTORS[1][:4]], C.f64["n"])


def test_the_gradient_is_that_of_the_path_taken():
    def f(p):
        try:
            return math.sqrt(p)
        except ValueError:
            return -3 * p

    derivative = C.grad(f)
    assert [derivative(4.0), derivative(-4.0)] == [0.25, -3]


def test_a_handler_that_cannot_be_reached_is_an_error_only_when_it_is_needed():
    def f(x):
        try:
            for v in x:
                last = math.log(v)
        except ValueError:
            last = 0.0
        return last

    agree(f, [np.abs(VECTORS[0])])
    assert "`except` cannot catch it" in refusal(f, VECTORS[0])


def test_a_handler_never_misses_what_the_statement_did_before_it_failed():
    def f(x):
        y = x.copy()

        def root():
            y[0] += 1
            return math.sqrt(x[1] - 100)

        try:
            root()
        except ValueError:
            return y

    assert "`except` cannot catch it" in refusal(f, VECTORS[0])


def test_numpy_cannot_be_asked_to_raise():
    def f(x):
        with np.errstate(invalid="raise"):
            return np.log(x)

    assert "np.isfinite" in refusal(f, VECTORS[0])


def test_assert_and_raise_are_checked_at_run_time():
    def f(x):
        assert x[0] < 5, "too large"
        if x[1] > 5:
            raise KeyError(f"bad {x[1]}")
        return x

    module = agree(f, VECTORS)
    with pytest.raises(AssertionError, match=r"(?s)too large.*assert x\[0\] < 5"):
        C.evaluate(module, np.full(20, 9.0))
    with pytest.raises(C.CompilerError, match="KeyError: 'bad"):
        C.evaluate(module, np.arange(20) * 9.0)


def test_a_handler_for_numpys_own_errors_is_refused_once_it_could_run():
    def f(x):
        try:
            return np.log(x)
        except (FloatingPointError, RuntimeWarning):
            return 0.0

    native = C.jit(f)
    assert native(np.float64(1)) == 0
    for strict in (np.errstate(all="raise"), warnings.catch_warnings(action="error")):
        with strict, pytest.raises(C.CompilerError, match="np.isfinite"):
            native(np.float64(-1))
