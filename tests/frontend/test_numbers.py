"""Python's own numbers keep their meaning: where they raise, how wide they are, and subclasses."""

import enum
import itertools
import math

import numpy as np
import pytest
from frontend.agree import refusal
from fuzz.programs import run_source
from oracle import assert_same

import compiler as C
from compiler.ops.python_checks import FUNCTIONS

EDGES = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -2.5, -3.0, 171.7, 709.78, 709.79, -710.5, 1024.0]
EDGES += [1.3e154, -1.4e154, 1e-310, 1e306, math.inf, -math.inf, math.nan]
TWO = ["x / y", "x // y", "x % y", "x ** y", "math.pow(x, y)", "math.fmod(x, y)", "math.log(x, y)"]
ONE = [f"math.{name}(x)" for name in FUNCTIONS if name.isalnum() and name not in ("pow", "fmod")]
ONE += ["x ** 2", "x ** 0.5", "x ** -1", "2 ** x", "(-2.0) ** x", "0.0 ** x", "3 / x", "x ** 2.5"]


def outcome(f, *args):
    try:
        result = f(*args)
    except (ZeroDivisionError, OverflowError, ValueError) as error:
        return next(
            k for k in (ZeroDivisionError, OverflowError, ValueError) if isinstance(error, k)
        )
    return ValueError if isinstance(result, complex) else result


@pytest.mark.parametrize("text", ONE + TWO)
def test_python_raises_in_just_the_same_places(text):
    f = run_source(f"import math\ndef f(x, y):\n    return {text}")["f"]
    module = C.capture(f, 1.0, 1.0)
    assert C.parse(str(module), module.constants) == module
    native = C.build(module)
    for x, y in itertools.product(EDGES, EDGES if text in TWO else [0.0]):
        want = outcome(f, x, y)
        for got in (outcome(native, x, y), outcome(C.evaluate, module, x, y)):
            if want in (OverflowError, math.inf) and got is ValueError:
                assert x < 0 and ("**" in text or "pow" in text)  # complex, and too large as well
            elif isinstance(want, type):
                assert got is want, (x, y)
            else:
                assert got == pytest.approx(want, rel=1e-9, abs=1e-14, nan_ok=True), (x, y)


def test_a_check_is_one_line_and_survives_differentiation():
    f = lambda x: math.log(x) / x**2
    assert str(C.capture(f, 1.0)).count("check_python(") == 3
    assert C.grad(C.grad(f))(1.0) == pytest.approx(-5)
    for native in (C.grad(f), lambda x: C.jvp(f, (x,), (1.0,))):
        with pytest.raises(ValueError, match=r"(?s)math domain.*math.log\(x\)"):
            native(-1.0)


def test_numpys_scalars_never_raise():
    assert C.jit(lambda x: 1 / x)(np.float64(0)) == np.inf


def test_a_mean_of_nothing_is_a_division_by_zero():
    module = C.capture(lambda x: float(x.sum()) / len(x), C.f64["n"])
    with pytest.raises(ZeroDivisionError):
        C.build(module)(np.zeros(0))


def picks(x):
    m = 16
    if x[0] > 16:
        m = x[0]
    return m * 20


def counts(x):
    top = 0
    for v in x:
        top = max(top, v)
    return top + 250


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "f", [lambda x: max(x[0], 16) * 20, lambda x: min(x[0], 16) - 17, picks, counts]
)
def test_a_python_int_that_meets_a_narrow_one_never_wraps_in_silence(f):
    native, answered = C.jit(f), 0
    for first in (0, 3, 17, 200):
        x = np.array([first, 0], np.uint8)
        try:
            got = native(x)
        except C.CompilerError as error:
            assert "different results" in str(error)
        else:
            assert got == f(x)
            answered += 1
    assert answered


class Level(enum.IntEnum):
    TWO = 2


class Percent(float):
    def __rmul__(self, other):
        return other * float(self) / 100


def test_a_subclass_of_a_number_keeps_its_meaning():
    times = lambda a, k: a * k
    for args in [(np.uint8([200]), Level.TWO), (4.0, Percent(50)), (np.float32([1]), Percent(50))]:
        assert_same(C.jit(times)(*args), times(*args))
    assert C.jit(lambda k: k)(Level.TWO) is Level.TWO


@pytest.mark.parametrize("shape, axis", [((8000,), None), ((8000, 3), 0), ((2, 8000), 1)])
def test_a_product_is_taken_in_order(shape, axis):
    x = np.resize([10.0, 0.1], shape[::-1]).T if axis == 0 else np.resize([10.0, 0.1], shape)
    f = lambda x: np.prod(x, axis)
    assert_same(C.jit(f)(x), f(x))


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.array([max(x[0], 16)])[0] * 20,
        lambda x: np.clip(max(x[0], 16), 0, 99) * 20,
        lambda x: math.prod([max(x[0], 16), 20]),
        lambda x: [max(v, 16) for v in np.resize(x, 40)][0] * 20,
        lambda x: C.function(lambda m: m * 20)(max(x[0], 16)),
        lambda x: C.function(lambda m: max(m, 16))(x[0]) * 20,
    ],
)
def test_a_narrow_number_is_followed_into_arrays_and_calls(f):
    assert "different results" in refusal(f, np.uint8([3, 0]))


def test_a_narrow_number_that_stays_in_range_is_not_refused():
    factorial = C.function(lambda n: 1 if n == 0 else n * factorial(n - 1))
    f = lambda x: (factorial(x[0]) * 2, x * max(x[0], 16), np.array([max(x[1], 16)]))
    x = np.uint8([4, 20])
    assert_same(C.evaluate(C.capture(f, x), x), f(x))


def test_a_float_that_is_too_small_for_float32_does_not_become_zero():
    f = lambda x: np.log(x[0] if x[0] > 0 else 1e-300)
    assert C.jit(f)(np.float32([1])) == 0
    assert "different results" in refusal(f, np.float32([0]))


def mean_of_positives(x):
    total, count = 0.0, 0
    for v in x:
        if v > 0:
            total += v
            count += 1
    return total / count


def mean_or_zero(x):
    total, count = 0, 0
    for v in x[x > 0]:
        total, count = total + v, count + 1
    try:
        mean = total / count
    except ZeroDivisionError:
        mean = 0.0
    return mean


def halved(x):
    scale = 1.0
    for v in np.tile(x, 20):
        scale = v if v > 0 else scale - 0.025 * 2 * 0.5
    return 1 / (scale - scale)


@pytest.mark.filterwarnings("ignore:divide")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1 / max(x[0], 0),
        lambda x: 3 % (2 * max(x[0], 0.0)),
        lambda x: (max(x[0], 0.0) - 1) ** 0.5 if x[0] < 0 else 0.0,
        lambda x: max(x[0], 0.0) ** -1,
        lambda x: x[1] / max(x[0], 0.0),
        mean_of_positives,
        mean_or_zero,
        halved,
    ],
)
def test_a_number_that_is_pythons_on_one_path_raises_on_that_path(f):
    native = C.jit(f)
    for x in (np.array([-1.0, -2.0]), np.array([2.0, -3.0])):
        assert outcome(native, x) == outcome(f, x)


at_least_zero = C.function(lambda v: max(v, 0))


@C.function
def sum_up_to(x, n):
    return 0.0 if n <= 0 else x[n - 1] + sum_up_to(x, n - 1)


def caught(x):
    try:
        return 1 / at_least_zero(x[0])
    except ZeroDivisionError:
        return 0.0


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1 / at_least_zero(x[0]),
        lambda x: C.function(lambda m: 1 / m)(max(x[0], 0)),
        lambda x: 1 / sum_up_to(x, int(x[0])),
        caught,
    ],
)
def test_a_call_does_not_turn_pythons_zero_into_numpys(f):
    native = C.jit(f)
    assert native(np.array([2.0, 1.0])) == f(np.array([2.0, 1.0]))
    with pytest.raises(ValueError, match="ZeroDivisionError here"):
        native(-np.ones(2))


def test_a_call_takes_a_number_for_an_integer_only_where_its_value_could_be_one():
    square = C.function(lambda v: v * v)
    for f, x in [
        (lambda x: square(max(x[0], 0.5)), np.array([0])),
        (lambda x: square(max(x[0], 0.5)), np.array([3])),
        (lambda x: at_least_zero(x[0]) * 100, np.uint8([3])),
    ]:
        with np.errstate(over="ignore"):
            assert C.jit(f)(x) == f(x)
    with pytest.raises(ValueError, match="different results"):
        C.jit(lambda x: square(max(x[0], 0.5)))(np.uint8([16]))


@pytest.mark.parametrize("text", ["~found", "found + found"])
def test_a_bool_that_is_pythons_on_one_path_is_not_taken_for_numpys(text):
    f = run_source(f"def f(x):\n    found = x[0] > 0 if x[1] > 0 else True\n    return {text}")["f"]
    assert C.jit(f)(np.ones(2)) == f(np.ones(2))
    with pytest.raises(ValueError, match="Python's own bool"):
        C.jit(f)(-np.ones(2))


def test_a_hinge_and_a_sum_that_runs_need_no_flag():
    def f(x):
        total = 0.0
        for v in x:
            total += max(0.0, 1 - v) ** 2 * v
        return 1 / total

    assert "python" not in str(C.capture(f, C.f64[100]))


def test_a_python_float_that_float32_cannot_hold_is_not_returned_as_infinity():
    native = C.jit(lambda x: x[0] if x[0] > 0 else 1e300)
    assert native(np.ones(1, np.float32)) == 1
    with pytest.raises(ValueError, match="on this path"):
        native(-np.ones(1, np.float32))


def test_a_number_that_is_stored_in_a_librarys_module_is_read_on_each_call(monkeypatch):
    native = C.jit(lambda x: x * math.rate)
    for rate in (1.0, 2.0, 3.0):
        monkeypatch.setattr(math, "rate", rate, raising=False)
        assert native(2.0) == 2 * rate


def test_fsum_is_exact_and_has_the_derivative_of_a_sum():
    x = np.array([1e100, 0.1, -1e100, 0.2])
    for fn in (math.fsum, lambda x: math.fsum(v for v in x), lambda x: math.fsum([*x, 0])):
        total, gradient = C.value_and_grad(lambda x: fn(x))(x)
        assert total == math.fsum(x) and np.array_equal(gradient, np.ones(4))
    rows = np.array([x, [np.inf, 1, 2, 3]])
    assert list(C.vmap(lambda x: math.fsum(x))(rows)) == [math.fsum(x), np.inf]
