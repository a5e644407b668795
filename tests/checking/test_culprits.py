"""The check on wrong gradients: it must fail, and name exactly the rules at fault."""

import contextlib

import numpy as np
import pytest

import compiler as C
from compiler import ops
from compiler.gradcheck import runner

rng = np.random.default_rng(0)
X = rng.normal(size=4)


def sine(name, rule):
    C.register_gradient(name)(rule)
    return C.function(lambda x: np.sin(x)).with_gradient(name)


right = sine("right_sine", lambda g, x: [g * np.cos(x)])
slightly_off = sine("slightly_off", lambda g, x: [1.001 * g * np.cos(x)])
wrong_when_negative = sine("wrong_when_negative", lambda g, x: [g * np.where(x < 0, 1, np.cos(x))])


def culprits(fn, *args, **kwargs):
    report = C.check_gradient(fn, *args, **kwargs)
    assert report.verdict == "fail", report
    return report.culprits


@pytest.mark.parametrize(("last", "named"), [(right, ()), (slightly_off, ("slightly_off",))])
def test_a_long_program_is_probed_in_native_code(last, named, monkeypatch):
    def chain(x):
        for k in list(range(10)):
            x = np.tanh(x) + x / (k + 2)
        return np.sum(last(x))

    built = []
    monkeypatch.setattr(runner, "LONG", 25)
    monkeypatch.setattr(runner, "build", lambda module: built.append(module) or C.build(module))
    report = C.check_gradient(chain, X)
    assert (report.ok, report.culprits, len(built)) == (not named, named, 1)


MISTAKES = {
    "sign": (lambda g, x: [-g * np.cos(x)], "has the wrong sign"),
    "factor": (lambda g, x: [1.001 * g * np.cos(x)], "is 1.001 times what it should be"),
    "nothing": (lambda g, x: [None], "is 0, though"),
    "incoming_ignored": (lambda g, x: [np.cos(x)], "does not depend on `out_grad`"),
    "reversed": (lambda g, x: [g[::-1] * np.cos(x)], "does not match"),
    "nan": (lambda g, x: [g * np.sqrt(-1 - x * x)], "is not finite"),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_usual_mistake_is_named_and_described(name, dtype):
    rule, words = MISTAKES[name]
    wrong = sine(name, rule)
    report = C.check_gradient(lambda x: np.exp(right(wrong(x * 2))), X.astype(dtype))
    assert (report.verdict, report.culprits) == ("fail", (name,))
    assert words in " ".join(repr(report).split()) and "wrong(x * 2)" in repr(report)


def test_two_wrong_rules_are_both_named():
    found = culprits(lambda x: np.sum(slightly_off(right(wrong_when_negative(x)))), X)
    assert found == ("wrong_when_negative", "slightly_off")


def test_a_wrong_rule_off_the_path_is_not_named():
    def f(x, y):
        unused = wrong_when_negative(x)  # noqa: F841
        return np.sum(slightly_off(x) * wrong_when_negative(y))

    assert culprits(f, X, -np.abs(X), wrt="x") == ("slightly_off",)


def test_a_rule_that_is_wrong_on_one_iteration_of_a_loop_in_a_branch_of_a_callee():
    @C.function
    def total(x):
        out = 0.0
        for i in range(x.shape[0]):
            if x[i] < 5:
                out = out + wrong_when_negative(x[i])
            else:
                out = out + slightly_off(x[i])
        return out

    x = np.linspace(0.1, 1, 40)
    x[23] = -1
    assert culprits(lambda x: 2 * total(x), x) == ("wrong_when_negative",)


def test_a_rule_in_a_recursion_at_a_symbolic_size():
    @C.function
    def again(x, depth):
        if depth < 1:
            return x
        return again(slightly_off(x), depth - 1)

    def f(x: C.f64["n"], depth):
        return np.sum(again(x, depth))

    assert culprits(f, X, np.int64(3)) == ("slightly_off",)


@contextlib.contextmanager
def with_derivative(op, *rules):
    original = op.vjp
    object.__setattr__(op, "vjp", rules)
    try:
        yield
    finally:
        object.__setattr__(op, "vjp", original)


def test_a_built_in_rule_is_named_too():
    def f(x):
        for _ in range(20):
            x = np.tanh(np.exp(x) - 1)
        return np.sum(right(x))

    with with_derivative(ops.tanh, lambda g, z, x: 1.001 * g * (1 - z * z)):
        assert culprits(f, X) == ("tanh",)


def test_a_wrong_rule_is_found_where_the_whole_is_lost_in_round_off():
    assert culprits(lambda x: 1e20 + np.sum(slightly_off(x)), X) == ("slightly_off",)


def test_a_wrong_rule_is_found_behind_a_stop_gradient():
    assert culprits(lambda x: slightly_off(x) * C.stop_gradient(x), 1.0) == ("slightly_off",)


def test_an_error_in_a_tiny_entry_is_not_drowned_by_a_huge_one():
    C.register_gradient("small_only")(lambda g, x: [g * x * np.where(x < 1e-3, 2.002, 2)])
    square = C.function(lambda x: x * x).with_gradient("small_only")
    assert culprits(lambda x: np.sum(square(x)), np.array([1e-9, 1e9])) == ("small_only",)


def test_one_wrong_entry_among_many_is_found():
    weights = np.ones(200_000)
    weights[123_456] = 1.5
    rare = sine("one_entry", lambda g, x: [g * np.cos(x) * weights])
    assert culprits(lambda x: np.sum(rare(x)), rng.uniform(0.5, 1, 200_000)) == ("one_entry",)


def test_the_faulty_operand_of_a_kernel_with_two_outputs_is_named():
    @C.kernel
    def both(a, b):
        return C.compute(a.shape, lambda i: a[i] * b[i]), C.compute(a.shape, lambda i: a[i] + b[i])

    C.register_gradient("both_grad")(lambda g, a, b: [g[0] * b + g[1], g[0] * a])
    report = C.check_gradient(lambda u, v: both.with_gradient("both_grad")(u, v), X, X + 1)
    assert report.culprits == ("both_grad",) and "its gradient for `v`" in " ".join(
        repr(report).split()
    )


def test_among_very_many_inputs_the_wrong_one_is_found():
    def total(xs, rule):
        return sum(np.sum((rule if k == 77 else np.sin)(x)) for k, x in enumerate(xs))

    xs = list(rng.normal(size=(150, 3)))
    passed = C.check_gradient(lambda xs: total(xs, right), xs)
    assert passed.ok and all(found.counts["agrees"] for found in passed.inputs)
    assert len({id(probe) for found in passed.inputs for probe in found.probes}) < 30
    failed = C.check_gradient(lambda xs: total(xs, slightly_off), xs)
    assert [found.name for found in failed.inputs if found.counts["wrong"]] == ["xs[77]"]
    assert failed.culprits == ("slightly_off",)
