"""An input's order in memory, and whether it is an array of no axes, mean what they do in NumPy."""

import numpy as np
import pytest
from oracle import assert_same

import compiler as C
from compiler import nn

X = np.arange(9.0).reshape(3, 3)


def through_ravel(x):
    y = x * 2
    y.ravel()[1] = 50.0
    return np.sum(y)


def through_a_twin(x):
    y = np.zeros_like(x)
    y.reshape(-1)[1] = x[2, 2]
    return np.sum(y)


def behind_a_copy(x):
    y = nn.relu(x)
    flat = y.T.ravel()  # a view just if `x` is transposed
    y[0, 0] = 50.0
    return flat[0]


def through_a_row(x):
    y = x + 1
    np.ascontiguousarray(y[0])[1] = 50.0
    return np.sum(y)


WAYS = {
    "jit": lambda f: C.jit(f),
    "grad": lambda f: lambda x, g=C.value_and_grad(f): g(x)[0],
    "function": lambda f: C.jit(lambda x, g=C.function(f): g(x)),
    "capture": lambda f: lambda x: C.evaluate(C.capture(f, x), x),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("fn", [through_ravel, through_a_twin, behind_a_copy, through_a_row])
def test_a_write_that_depends_on_the_order_is_right_or_refused(fn, way):
    native = WAYS[way](fn)
    assert fn(X) != fn(np.asfortranarray(X))
    for _ in range(2):
        assert native(X) == fn(X)
        with pytest.raises(C.CompilerError, match="share memory"):
            native(np.asfortranarray(X))


@pytest.mark.parametrize("wrap", [C.function, C.checkpoint, C.value_and_grad])
def test_the_order_is_not_lost_in_a_call(wrap):
    inner = wrap(through_ravel)
    with pytest.raises(C.CompilerError, match="share memory"):
        C.capture(lambda x: (inner(x), inner(x.T)), X)


def test_the_order_of_a_captured_array_is_guarded():
    held = [X]
    native = C.jit(lambda: through_ravel(held[0]))
    assert native() == through_ravel(X)
    held[0] = X.T
    with pytest.raises(C.CompilerError, match="share memory"):
        native()


def test_other_programs_serve_every_order_with_one_build():
    def fills(x):
        out = np.zeros((3, 3))
        out.flat[::4] = x.ravel()[:3]
        return out

    native = C.jit(fills)
    for x in (X, X.T, X[::-1]):
        assert_same(native(x), fills(x))
    assert len(native.builds) == 1


def adds(x):
    before = x
    for _ in range(20):
        x += 1
    return before * x


def adds_to_a_copy(x):
    y = same = x.copy()
    y += 1
    return same * isinstance(x, np.ndarray) + y


@pytest.mark.parametrize("way", WAYS)
def test_an_array_of_no_axes_is_no_scalar(way):
    adding, copying = WAYS[way](adds), WAYS[way](adds_to_a_copy)
    for _ in range(2):
        assert adding(np.float64(2)) == 44
        assert (adding(x := np.array(2.0)), x) == (484, 22)
        assert (copying(np.float64(2)), copying(np.array(2.0))) == (3, 6)
