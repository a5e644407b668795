"""Sparse dual numbers, entry by entry: an oracle in which a discarded entry is simply gone.

NumPy's indexing, `where` and `@` work on arrays of these objects, so a program runs unchanged.
"""

import numpy as np


class Dual:
    def __init__(self, value, partials):
        self.value, self.partials = np.float64(value), partials

    def _chain(self, value, *pairs):
        partials = {}
        for x, factor in pairs:
            for k, d in getattr(x, "partials", {}).items():
                partials[k] = partials.get(k, 0.0) + factor * d
        return Dual(value, partials)

    def _with(self, other, rule):
        if isinstance(other, np.ndarray):
            return NotImplemented
        value, by_self, by_other = rule(self.value, value_of(other))
        return self._chain(value, (self, by_self), (other, by_other))

    def __add__(self, y):
        return self._with(y, lambda a, b: (a + b, 1.0, 1.0))

    def __sub__(self, y):
        return self._with(y, lambda a, b: (a - b, 1.0, -1.0))

    def __rsub__(self, y):
        return self._with(y, lambda a, b: (b - a, -1.0, 1.0))

    def __mul__(self, y):
        return self._with(y, lambda a, b: (a * b, b, a))

    __radd__, __rmul__ = __add__, __mul__

    def __gt__(self, y):
        return NotImplemented if isinstance(y, np.ndarray) else self.value > value_of(y)

    def sqrt(self):
        return self._chain(np.sqrt(self.value), (self, 0.5 / np.sqrt(self.value)))

    def log(self):
        return self._chain(np.log(self.value), (self, 1 / self.value))

    def sin(self):
        return self._chain(np.sin(self.value), (self, np.cos(self.value)))


def value_of(x):
    return np.float64(getattr(x, "value", x))


def lifted(x, first=None):
    """An array of duals: constants, or the inputs numbered from `first`."""
    out = np.empty(x.shape, object)
    for k, at in enumerate(np.ndindex(x.shape)):
        out[at] = Dual(x[at], {} if first is None else {first + k: 1.0})
    return out


def value_and_gradient(fn, x, *others):
    others = [lifted(a) if a.dtype.kind == "f" else a for a in others]
    with np.errstate(all="ignore"):
        y = fn(lifted(x, 0), *others)
    partials = getattr(y, "partials", {})
    return value_of(y), np.reshape([partials.get(k, 0.0) for k in range(x.size)], x.shape)
