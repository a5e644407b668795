"""`bisect`, `np.poly1d`, `range` as an index and `warnings.warn`, on values known at run time."""

import bisect

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

KNOTS = [0.0, 1.0, 1.0, 2.5]
X = np.array(KNOTS)


def test_bisect():
    def places(x, t):
        return bisect.bisect(x, t), bisect.bisect_left(x, t), bisect.bisect_right(KNOTS, t)

    module = C.capture(places, C.f64["n"], 0.5)
    for t in (-1.0, 0.0, 1.0, 2.0, 3.0, np.nan):
        assert_same(C.evaluate(module, X, t), places(X, t))


def test_poly1d():
    def curve(c, t):
        p = np.poly1d(c)
        return p(t), p.deriv()(t), np.poly1d([c[1], 2])(0.5), np.poly1d([1, 2, 3]).integ()(t)

    assert_same(C.jit(curve)(X, X), curve(X, X))
    with pytest.raises(C.CompilerError, match="np.polyval"):
        C.capture(lambda c: np.poly1d(c).roots, X)


def test_a_captured_poly1d_is_never_stale():
    p = np.poly1d([1.0, 2.0])
    compiled = C.jit(lambda t: p(t))
    assert_same(compiled(X), X + 2)
    p[0] = 5
    assert_same(compiled(X), X + 5)


def test_a_range_of_symbolic_length_is_an_array_to_numpy():
    def pick(p, y):
        d, n = p.copy(), len(y)
        d[range(n), y] -= 1
        return d, p[range(n - 1, -1, -2)], np.array(range(1, n)), np.take(y, range(n))

    module = C.capture(pick, C.f64["n", 4], C.i64["n"])
    p, y = np.outer(X + 1, X), np.array([3, 0, 0, 1])
    assert_same(C.evaluate(module, p, y), pick(p, y))
