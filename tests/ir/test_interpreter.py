"""Where the reference interpreter must not do as NumPy's integers do."""

import numpy as np
import pytest

import compiler as C

LEAST = -(2**63)


@pytest.mark.parametrize(
    ("function", "k"),
    [
        (lambda k: 8 >> int(k), -1),
        (lambda k: 1 << int(k), 70),
        (lambda k: 3 << int(k), 62),
        (lambda k: abs(int(k)), LEAST),
        (lambda k: int(k) // -1, LEAST),
    ],
)
def test_a_python_int_never_wraps(function, k):
    module = C.capture(function, C.i64[()])
    assert C.evaluate(module, np.int64(3)) == function(3)
    with pytest.raises(C.CompilerError, match="overflowed|negative"):
        C.evaluate(module, np.int64(k))


@pytest.mark.parametrize("divisor", [2**63, 2**64, 10**30])
def test_a_divisor_of_over_64_bits_is_refused(divisor):
    with pytest.raises(C.CompilerError, match="does not fit in int64"):
        C.capture(lambda k: (int(k) - 1) % divisor, C.i64[()])
