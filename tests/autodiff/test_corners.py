"""Corners in which a derivative or a value could go wrong without a sound."""

import dataclasses

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

X = np.array([1.0, 2.0, 3.0])


def test_a_rules_dict_is_matched_by_key_and_may_leave_parts_out():
    f = C.function(lambda d: d["a"] * 2 + d["b"] * 3 + d["c"][0])
    C.register_gradient("by_key")(lambda g, d: [{"c": None, "b": 3 * g, "a": 2 * g}])
    got = C.grad(lambda d: f.with_gradient("by_key")(d))({"a": 1.0, "b": 1.0, "c": (1.0, 1.0)})
    assert_same(got, {"a": 2.0, "b": 3.0, "c": (0.0, 0.0)})


def test_what_only_the_untaken_side_reads_leaks_no_nan():
    def f(a):
        root = np.log(np.sqrt(a) + 1)
        if a > 0:
            return root * root
        return a * 2

    assert [C.grad(f)(a) for a in (0.0, -1.0)] == [2, 2]
    assert_same(C.grad(f)(1.0), np.log(2) / 2)


def test_equal_infinities_share_in_logaddexp():
    assert C.grad(lambda a: np.logaddexp(a, a))(-np.inf) == 1


def test_ties_share_equally_in_a_kernel_that_becomes_loops():
    pool = C.grad(lambda a: C.reduce_max(4, lambda k: a[k // 2, k % 2]))
    assert_same(pool(np.zeros((2, 2))), np.full((2, 2), 0.25))


def test_a_saved_slice_whose_size_is_computed_again():
    def f(x, rate, count):
        y = x * 1
        for _ in range(count):
            y[:count] *= rate
        return y.sum()

    assert_same(C.grad(f, (0, 1))(X, 3.0, np.int64(2)), (np.array([9.0, 9.0, 1.0]), 18.0))


def test_a_nonlinear_rule_is_found_inside_a_call():
    clip = C.function(lambda g: np.clip(g, -1, 1))
    C.register_gradient("clips_in_a_call")(lambda g, x: [clip(g)])
    with pytest.raises(C.CompilerError, match="not linear"):
        C.jvp(C.function(lambda x: x + 0).with_gradient("clips_in_a_call"), (X,), (X,))


def test_integers_cannot_move():
    with pytest.raises(C.CompilerError, match="has no tangent"):
        C.jvp(lambda a: a * 2.0, (np.arange(3),), (np.array([1, 0, 0]),))
    assert_same(C.jvp(lambda x, i: x[i], (X, np.arange(2)), (X, np.zeros(2, int)))[1], X[:2])


def test_a_callable_with_no_hash():
    @dataclasses.dataclass(frozen=True)
    class Scale:
        w: np.ndarray

        def __call__(self, x):
            return x * self.w

    assert_same(C.jvp(Scale(X), (X,), (X,))[1], X * X)


def test_a_rules_keyword_may_be_a_list_or_an_array():
    C.register_gradient("listed")(lambda g, x, c, w: [g * c[0] * c[1] * w])
    twice = C.function(lambda x: x * 2)
    module = C.capture(
        lambda x: twice.with_gradient("listed", c=[5, len(x)], w=np.arange(3.0))(x).sum(), X
    )
    assert C.parse(str(module), module.constants) == module
    assert_same(C.build(C.passes.Gradient()(module))(X)[1], (15 * np.arange(3.0),))


def halving(a):
    total = 0.0
    for i in range(20):
        total += a[0] * 2**-i
    return total


def write_nothing(a):
    y = a[None] * 1
    y[: (a > 9).sum()] += 2.0
    return y


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: np.less(a, 1.5, dtype=bool),
        lambda a: np.add(a, 0.1, dtype=np.float32),
        lambda a: a == None,  # noqa: E711
        lambda a: C.compute((3,), lambda i: a[i] * 2**-i),
        lambda a: C.compute((3,), lambda i: C.if_then_else(i > 0, 1.0, 2.0) * np.float32(a[i])),
        lambda a: (a > 1) ** 2,
        halving,
        write_nothing,
    ],
)
def test_the_value_is_numpys(fn):
    assert_same(C.jit(fn)(X), fn(X))


def test_a_kernel_that_divides_by_a_zero_index_fails_as_python_does():
    with pytest.raises(C.CompilerError, match="division by zero"):
        C.jit(lambda a: C.compute((3,), lambda i: a[6 // i % 3]))(X)


@pytest.mark.parametrize(
    ("wrt", "derivatives"), [("x", [16]), ("y", [10.4]), (("x", "y"), [16, 10.4])]
)
def test_an_entry_that_calls_itself(wrt, derivatives):
    @C.function
    def swaps(x, y, depth):
        return x * y if depth == 0 else swaps(y, x * 2, depth - 1)

    args = 1.3, 2.0, np.int64(3)
    module = C.capture(swaps, *args)
    forward = C.evaluate(C.passes.Tangent(wrt)(module), *args, *[1.0] * len(derivatives))
    np.testing.assert_allclose(forward[1], sum(derivatives))
    np.testing.assert_allclose(C.evaluate(C.passes.Gradient(wrt)(module), *args)[1], derivatives)


def test_a_kernel_that_chooses_a_narrower_value_than_it_gives():
    def scaled(x, scale):
        return np.sum(C.compute(3, lambda i: C.if_then_else(i > 0, x[i], 0.0) * scale))

    gradient = C.grad(scaled)(np.ones(3, np.float32), np.float64(2))
    assert gradient.dtype == np.float32 and gradient.tolist() == [0, 2, 2]


def test_jvp_tells_equal_models_apart():
    @dataclasses.dataclass(frozen=True)
    class Scale:
        factor: float = dataclasses.field(compare=False)

        def __call__(self, x):
            return self.factor * x

    assert [C.jvp(Scale(k), (1.0,), (1.0,))[1] for k in (2.0, 3.0)] == [2, 3]
