"""A check judges the delivered gradient, and the value against the user's own Python."""

import sys

import numpy as np
import pytest

import compiler as C
from compiler.gradcheck import differs_from_python, plain

f32 = np.float32


def words(report):
    return " ".join(str(report).split())


def with_rule(name, fn, rule):
    C.register_gradient(name)(rule)
    return C.function(fn).with_gradient(name)


def test_a_rule_that_overflows_only_in_float32_is_named():
    same = with_rule("e_over_e", lambda x: x + 0, lambda g, x: [g * np.exp(x) / np.exp(x)])
    assert C.check_gradient(lambda x: np.sum(same(x)), np.array([95.0, 1])).ok
    report = C.check_gradient(lambda x: np.sum(same(x)), f32([95, 1]))
    assert report.culprits == ("e_over_e",) and "autodiff nan" in words(report)


def test_a_rule_that_cancels_to_nothing_in_float32_fails():
    half_square = with_rule("cancels", lambda x: x * x / 2, lambda g, x: [g * ((x + 1e9) - 1e9)])
    assert C.check_gradient(lambda x: np.sum(half_square(x)), f32([1.5, 2])).verdict == "fail"


@pytest.mark.parametrize(
    ("fn", "x"),
    [
        (lambda x: np.sum(np.tanh(x)), f32([9, 10, 11])),
        (lambda x: np.sum((x * f32(0.1) - f32(0.3)) ** 2), f32([3, 3])),
        (lambda x: np.sum(np.maximum(x * f32(0.1) - f32(3) * f32(0.1), 0)), f32([3, 5])),
    ],
)
def test_the_rounding_of_float32_is_no_fault(fn, x):
    report = C.check_gradient(fn, x)
    assert report.verdict != "fail" and "float64 copy" in words(report)


def test_a_loop_that_ends_only_in_float64_does_not_hang_the_check():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x

    report = C.check_gradient(root, f32(2))
    assert report.verdict == "fail" and "a loop does not end" in words(report)


def test_a_nan_at_a_kink_fails():
    report = C.check_gradient(lambda x, y: np.sqrt(x * x) + y, 0.0, 1.0)
    assert report.verdict == "fail" and "autodiff nan, at a kink" in words(report)


@pytest.mark.parametrize("size", [2, 1000])
@pytest.mark.parametrize(("derivative", "ok"), [(50, False), (1.5, False), (1, True), (-0.3, True)])
def test_a_convention_lies_between_the_two_sides(derivative, ok, size):
    rule = lambda g, x: [g * np.where(x == 0, derivative, np.sign(x))]
    size_of = with_rule("at_the_kink", lambda x: abs(x), rule)
    report = C.check_gradient(lambda x: np.sum(size_of(x)), np.arange(size) % 2.0)
    assert report.ok == ok and report.culprits == ("at_the_kink",) * (not ok)


@pytest.mark.parametrize("x", [2.0, np.array([1.0, 3.0])])
def test_a_rule_that_forgets_its_cotangent_is_told_so(x):
    square = with_rule("forgets", lambda x: x * x, lambda g, x: [2 * x])
    report = C.check_gradient(lambda x: np.sum(square(np.sin(x))), x)
    assert "`sin(x)` does not depend on `out_grad`" in words(report)


def test_an_argument_that_is_never_read_is_not_passed():
    weights = np.array([1.0, 2.0])

    def loss(p, x):
        return np.sum(weights * x) / len(p["w"])

    report = C.check_gradient(loss, {"w": weights.copy()}, np.ones(2))
    assert report.verdict == "inconclusive" and "never reads `p['w']`" in words(report)
    assert C.check_gradient(loss, {"w": weights.copy()}, np.ones(2), wrt="x").ok


def test_a_flat_function_and_an_unused_field_still_pass():
    assert C.check_gradient(lambda x: np.floor(x), 0.5).ok
    assert C.check_gradient(lambda p: p["a"] ** 2, {"a": 1.0, "spare": 2.0}).ok


def test_no_np_where_is_blamed_but_the_users_own():
    def f(w):
        return np.nanmean((w * np.array([1.0, np.nan])) ** 2)

    report = C.check_gradient(f, 2.0, masked=False)
    assert report.verdict == "fail" and "np.where" not in str(report)
    report = C.check_gradient(
        lambda x: np.sum(np.where(x >= 0, np.sqrt(x) * np.sqrt(x), 0)), np.array([-1.0, 0])
    )
    assert report.trouble.kind == "derivative"


def test_a_value_that_is_not_pythons_fails(monkeypatch, capsys):
    def f(x):
        print("called")
        return np.sum(np.sin(x))

    assert C.check_gradient(f, np.ones(2)).ok
    assert capsys.readouterr().out == ""
    functions = sys.modules["compiler.ir.value"].FUNCTIONS
    monkeypatch.setitem(functions, np.sin, functions[np.cos])  # a fault in the front end
    for fn in (f, C.jit(f)):
        report = C.check_gradient(fn, np.ones(2))
        assert report.verdict == "fail"
        assert "gives 1.081, but the same function run as plain Python gives 1.683" in words(report)


def test_only_a_difference_beyond_rounding_counts():
    def chaos(x):
        for _ in range(200):
            x = 3.9 * x * (1 - x)
        return x

    assert differs_from_python(chaos, (0.3,), chaos(0.3 + 1e-16)) is None
    assert differs_from_python(np.sum, (f32([1, 2]),), f32(3.000001)) is None
    assert "3.001" in differs_from_python(np.sum, (f32([1, 2]),), f32(3.001))
    assert "nan as number 1" in differs_from_python(np.sqrt, (np.ones(2),), np.array([1, np.nan]))
    assert "2 numbers" in differs_from_python(np.sum, (np.ones(2),), np.ones(2))


def test_python_that_is_slow_or_fails_is_said_not_to_be_compared(monkeypatch):
    def long(x):
        for _ in range(1000):
            x = np.sin(x)
        return x

    monkeypatch.setattr(plain, "MOST_LINES", 100)
    report = C.check_gradient(long, 1.0)
    assert report.ok and "it would take too long" in words(report)
    assert differs_from_python(lambda x: x[5], (np.ones(2),), 1.0) is None
