"""Library code that NumPy's hooks do not reach, in terms of the functions that they do.

bisect.bisect_left(x, t)   is   int(np.searchsorted(x, t))
np.poly1d(c)(t)            is   np.polyval(c, t)
"""

from __future__ import annotations

import bisect
import functools
from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir.offered import np

from ..arrays import operations
from ..arrays.arrays import staged_in
from ..state.libraries import replaces
from . import calls, library_calls


def _bisect(original: Any, a: Any, x: Any, *bounds: Any, **options: Any) -> Any:
    if bounds or options or not staged_in((a, x)) or isinstance(x, (tuple, list, str)):
        return library_calls.call_python(original, (a, x, *bounds), options)
    is_left = original is bisect.bisect_left
    place = operations.apply(np.searchsorted, (a, x, "left" if is_left else "right"))
    if is_left:  # nothing is less than a NaN, which NumPy sorts last
        place = place * (x == x)
    return calls.call(int, (place,), {})


for _original in (bisect.bisect_left, bisect.bisect_right):
    replaces(_original)(functools.partial(_bisect, _original))


# What lies in fresh memory would otherwise become a constant of the module.
replaces(np.empty)(lambda *args, **kwargs: calls.call(np.zeros, args, kwargs))


@replaces(np.empty_like)
def _empty_like(prototype: Any, *args: Any, **kwargs: Any) -> Any:
    return calls.call(np.zeros_like, (prototype, *args), kwargs)


class Polynomial:
    """A `np.poly1d` whose coefficients are known only at run time."""

    def __init__(self, coefficients: Any) -> None:
        self._coefficients = coefficients

    def __call__(self, x: Any) -> Any:
        return operations.apply(np.polyval, (self._coefficients, x))

    def deriv(self, m: Any = 1) -> Polynomial:
        return Polynomial(operations.apply(np.polyder, (self._coefficients, m)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.poly1d, name):
            raise AttributeError(name)
        raise UnsupportedError(
            f"`.{name}` of a np.poly1d that depends on data is not supported",
            "Keep the coefficients in an array, and use np.polyval.",
        )


@replaces(np.poly1d)
def _poly1d(*args: Any, **kwargs: Any) -> Any:
    try:
        return operations.apply(np.poly1d, args, kwargs)
    except UnsupportedError:
        if len(args) != 1 or kwargs:
            raise
    return Polynomial(operations.apply(np.atleast_1d, args))
