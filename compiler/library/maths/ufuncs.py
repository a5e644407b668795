"""The ufuncs that are not primitives. NumPy is asked for the dtypes; a formula does the rest.

np.square(x)   is   x * x,   after x is cast as NumPy's own loop would cast it
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from compiler.errors import DTypeError
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.structured import branch, repeat_while
from compiler.ir.types import as_dtype
from compiler.ir.value import Value, implements

from ..arguments import asarray, known


def ufunc(*ufuncs: np.ufunc) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a formula whose operands already have the dtypes of the ufunc's loop."""

    def register(formula: Callable[..., Any]) -> Callable[..., Any]:
        def staged(which: np.ufunc, /, *operands: Any, dtype: Any = None) -> Any:
            types = [value(x).type for x in operands]
            given = [
                type(t.dtype.type(0).item()) if t.weak and t.dtype.kind != "b" else t.dtype
                for t in types
            ]
            wanted = (None,) * which.nin + (dtype and np.dtype(dtype),) * which.nout
            try:
                dtypes = which.resolve_dtypes((*given, *[None] * which.nout), signature=wanted)
            except TypeError:
                listing = " and ".join(map(str, types))
                raise DTypeError(f"np.{which.__name__} does not take {listing}") from None
            return formula(*[asarray(known(x), as_dtype(d)) for x, d in zip(operands, dtypes)])

        for which in ufuncs:
            implements(which)(functools.partial(staged, which))
        return formula

    return register


@ufunc(np.positive, np.conjugate)
def same(x: Value) -> Value:
    return x


@implements(np.real, attribute="real", method="conj")
@implements(method="conjugate")
def real(val: Any) -> Value:
    return value(val)


@implements(np.imag, attribute="imag")
def imag(val: Any) -> Value:
    return np.zeros_like(value(val))


@ufunc(np.square)
def square(x: Value) -> Value:
    return x * x


@ufunc(np.reciprocal)
def reciprocal(x: Value) -> Value:
    return 1 / x if x.dtype.kind == "f" else np.where(abs(x) == 1, x, 0)


@ufunc(np.fabs)
def fabs(x: Value) -> Value:
    return abs(x)


@ufunc(np.float_power)
def float_power(x: Value, y: Value) -> Value:
    return x**y


@ufunc(np.divmod)
def quotient_and_remainder(x: Value, y: Value) -> tuple[Value, Value]:
    return x // y, x % y


@ufunc(np.modf)
def modf(x: Value) -> tuple[Value, Value]:
    return np.fmod(np.where(np.isinf(x), np.sign(x), x), 1), np.trunc(x)


@ufunc(np.fmax)
def fmax(x: Value, y: Value) -> Value:
    return np.maximum(np.where(np.isnan(x), y, x), np.where(np.isnan(y), x, y))


@ufunc(np.fmin)
def fmin(x: Value, y: Value) -> Value:
    return np.minimum(np.where(np.isnan(x), y, x), np.where(np.isnan(y), x, y))


@ufunc(np.logaddexp2)
def logaddexp2(x: Value, y: Value) -> Value:
    return np.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2)


@ufunc(np.logical_xor)
def logical_xor(x: Value, y: Value) -> Value:
    return asarray(x, bool) != asarray(y, bool)


@ufunc(np.deg2rad, np.radians)
def radians(x: Value) -> Value:
    return x * (math.pi / 180)


@ufunc(np.rad2deg, np.degrees)
def degrees(x: Value) -> Value:
    return x * (180 / math.pi)


@ufunc(np.heaviside)
def heaviside(x: Value, at_zero: Value) -> Value:
    return np.where(x == 0, at_zero, np.maximum(np.sign(x), 0))


@ufunc(np.ldexp)
def ldexp(x: Value, exponent: Value) -> Value:
    # In three steps, since the power of two may overflow where the result does not.
    limit = 3 * (np.finfo(x.dtype).maxexp - 2)
    exponent = np.minimum(np.maximum(exponent, -limit), limit)
    third = exponent // 3
    scale, rest = (np.exp2(asarray(part, x.dtype)) for part in (third, exponent - 2 * third))
    return x * scale * scale * rest


def _euclid(x: Value, y: Value, remainder: Callable[[Value, Value], Value]) -> Value:
    """A pair that has got to 0 stays, until all have."""

    def step(a: Value, b: Value) -> tuple[Value, ...]:
        a, b = np.where(b == 0, a, b), remainder(a, b)
        return np.any(b), a, b

    return abs(repeat_while(True, [x, y], step)[0])


def _least_remainder(a: Value, b: Value) -> Value:
    """Of either sign, which takes fewer steps. Whole floats below 2 ** 52 give it exactly."""
    return np.where(b == 0, 0, a - b * np.rint(a / b))


@ufunc(np.gcd)
def gcd(x: Value, y: Value) -> Value:
    """Processors divide integers one at a time, and floats by the vector."""
    x, y = np.broadcast_arrays(x, y)
    if not x.ndim:
        return _euclid(x, y, np.remainder)
    a, b = asarray(x, float), asarray(y, float)

    def in_floats() -> list[Value]:
        return [_euclid(a, b, _least_remainder).astype(np.int64).astype(x.dtype)]

    if x.dtype.itemsize < 8:
        return in_floats()[0]
    fits = np.all((abs(a) < 2.0**52) & (abs(b) < 2.0**52))
    return branch(fits, in_floats, lambda: [_euclid(x, y, np.remainder)])[0]


@ufunc(np.lcm)
def lcm(x: Value, y: Value) -> Value:
    return abs(x) // gcd(x, y) * abs(y)
