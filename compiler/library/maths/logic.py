"""Questions about arrays whose answers are booleans.

np.any(x)   is   np.sum(x != 0) > 0,   which has an answer for an empty array too
"""

from __future__ import annotations

from typing import Any

from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.structured import branch
from compiler.ir.value import Value, implements
from compiler.ops.casts import weaken

from ..arguments import arrays, asarray


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Value:
    return np.sum(asarray(a, bool), axis, keepdims=keepdims)


def _among(flags: Value, where: Any) -> Value:
    return flags if where is True else flags & np.broadcast_to(asarray(where), flags.shape)


@implements(np.any, method="any")
def any_(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Value:
    return count_nonzero(_among(asarray(a, bool), where), axis, keepdims=keepdims) > 0


@implements(np.all, method="all")
def all_(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Value:
    return count_nonzero(_among(~asarray(a, bool), where), axis, keepdims=keepdims) == 0


@implements(np.isposinf)
def isposinf(x: Any) -> Value:
    return asarray(x) == np.inf


@implements(np.isneginf)
def isneginf(x: Any) -> Value:
    return asarray(x) == -np.inf


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Value:
    a, b = value(a), value(b)
    b = b * 1.0 if b.dtype.kind != "f" else b
    close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Value:
    return weaken(all_(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Value:
    a, b = arrays([a1, a2])
    gaps = [n - m for n, m in zip(a.shape, b.shape) if n != m]
    if a.ndim != b.ndim or any(isinstance(gap, int) for gap in gaps):
        return value(False)

    def compare() -> list[Value]:
        other = np.reshape(b, a.shape)
        same = (a == other) | np.isnan(a) & np.isnan(other) if equal_nan else a == other
        return [weaken(all_(same))]

    if not gaps:
        return compare()[0]
    return branch(value(sum(gap * gap for gap in gaps)) == 0, compare, lambda: [False])[0]
