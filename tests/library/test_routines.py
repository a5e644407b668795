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
