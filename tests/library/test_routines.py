"""The iterations of an unrolled loop share the code of `np.linalg` and of sorting."""

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

A = np.random.default_rng(0).normal(size=(3, 3))


def filtered(a):
    total = 0.0
    for k in range(4):
        a = np.linalg.inv(np.linalg.cholesky(a @ a.T + np.eye(len(a))))
        total += np.linalg.det(a) + np.linalg.slogdet(a)[1] + np.sum(np.sort(a[a > k / 9])[:2])
    return total


@pytest.mark.parametrize("type_", [C.f64[3, 3], C.f64["n", "n"]], ids=str)
def test_each_line_gets_one_function(type_):
    module = C.passes.Legalize()(C.capture(filtered, type_))
    assert set(module.functions) == {
        "filtered",
        "solve",
        "cholesky",
        "det",
        "slogdet",
        "merge_sort",
    }
    assert_same(C.evaluate(module, A), filtered(A))
    assert_same(C.build(module)(A), filtered(A))


def test_an_error_in_a_shared_function_quotes_its_own_line():
    def inverses(a):
        total = 0.0
        for k in range(3):
            total += np.linalg.inv(a + k)
            total += np.linalg.inv(a * (2 - k))
        return total

    with pytest.raises(np.linalg.LinAlgError, match=r"inv\(a \* \(2 - k\)\)"):
        C.jit(inverses)(A)


def orders(x):
    return np.sort(x, 0), np.argsort(x, 0, stable=True)


def test_one_program_takes_the_loops_or_the_library_by_size():
    native = C.build(C.capture(lambda a: (orders(a.ravel()), np.linalg.inv(a)), C.f64["n", "n"]))
    for n in (0, 3, 70):
        a = np.round(np.random.default_rng(n).normal(size=(n, n)), 1)
        assert_same(native(a), (orders(a.ravel()), np.linalg.inv(a)))


@pytest.mark.parametrize(
    "items",
    [[0.0, -0.0, np.nan, np.inf, 1.5], [-3, 0, 7], [-(2**63), 2**63 - 1, 5], np.arange(9e3)],
    ids=["floats", "integers", "extremes", "few ties"],
)
def test_a_long_sort_keeps_ties_in_their_order(items):
    x = np.random.default_rng(0).choice(items, (2100, 2))
    assert_same(C.jit(orders)(x), orders(x))


def test_a_long_partition_is_numpys_and_moves_the_gradient_with_the_items():
    x, weights = np.random.default_rng(0).normal(size=(2, 600))

    def loss(x):
        return np.partition(x, [5, -9]) @ weights, np.argpartition(x, 7)

    got, gradient = C.value_and_grad(loss, has_aux=True)(x)
    assert_same(got, loss(x))
    weight_of = dict(zip(np.partition(x, [5, -9]), weights))
    assert_same(gradient, np.array([weight_of[item] for item in x]))


def test_an_item_that_a_sort_leaves_unread_passes_nothing_back():
    x, top = np.array([0.0, 4.0, 1.0]), lambda x: np.sort(np.sqrt(x))[-1]
    assert_same(C.grad(top)(x), np.array([0, 0.25, 0]))
    root = C.jvp(lambda x: np.sqrt(np.sort(np.maximum(x, 0))), (2 - x,), (np.ones(3),))[1]
    assert_same(root, np.array([0, 0.5, 0.5**1.5]))


def test_a_chain_is_multiplied_in_the_cheapest_order():
    module = C.capture(lambda a, v: np.linalg.multi_dot([a, a, a, v]), C.f64["n", "n"], C.f64["n"])
    assert {x.type.ndim for b in module.main.body.bindings for x in b.results} == {1}


@pytest.mark.parametrize(
    "fn", [lambda x: np.bincount(x.astype(int), x), lambda x: np.polyval(x, np.arange(2))]
)
def test_a_dtype_that_would_change_at_a_size_of_zero_is_an_error(fn):
    module = C.capture(fn, C.f64["n"])
    assert_same(C.evaluate(module, np.ones(2)), fn(np.ones(2)))
    with pytest.raises(C.CompilerError, match="lambda x:"):
        C.evaluate(module, np.ones(0))
