"""Products with SciPy's sparse matrices, which are constants."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_same

import compiler as C

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 5]])
X = np.random.default_rng(0).normal(size=(4, 3))


def products(a, x):
    shifted = 2 * (a.T @ a) + sp.eye(4)
    return a @ x, a.dot(x[:, 0]), x @ a, x[0] @ a, a.T @ x[1], a.transpose() @ x.T, shifted @ x


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.coo_array, sp.csc_array, sp.dia_matrix])
def test_products_follow_the_entries(kind):
    a, native = kind(DENSE), C.jit(products)
    for _ in range(4):
        assert_same(native(a, X), products(a, X))
    assert len(native.builds) <= 2
    a.data *= 2
    assert_same(native(a, X), products(a, X))


def test_gradients_with_repeated_entries_and_a_symbolic_size():
    a = sp.coo_matrix(([1, 2, 3], ([0, 0, 1], [2, 2, 0])), shape=(2, 4))

    def loss(x: C.f64[4, "n"]):
        return np.sum((a * x) ** 2)

    assert_same(C.grad(loss)(X), 2 * a.T @ (a @ X))


def scales_the_entries(a, x):
    a.data *= 2
    return a @ x


def writes_an_entry(a, x):
    a.data[0] = x[0, 0]
    return a @ x


@pytest.mark.parametrize(
    "fn, words",
    [
        (lambda a, x: a * x.T, "toarray"),
        (lambda a, x: a + x.T, "toarray"),
        (lambda a, x: a @ x.T, "an axis of 4"),
        (scales_the_entries, "chang"),
        (writes_an_entry, "chang"),
    ],
)
def test_refusals(fn, words):
    with pytest.raises(C.CompilerError, match=words):
        C.jit(fn)(sp.csr_array(DENSE), X)
