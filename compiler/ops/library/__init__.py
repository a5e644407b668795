"""The rest of NumPy, as short composites of the primitives.

    @implements(np.outer)
    def outer(a, b):
        return ravel(a)[:, None] * ravel(b)

A composite gets its gradient and its native code from the primitives that it calls. Importing a
file of this package registers its functions.
"""

from __future__ import annotations

import importlib
import sys

from . import (  # noqa: F401
    counting,
    creation,
    diagonals,
    editing,
    einsum,
    indexing,
    joining,
    least_squares,
    linalg,
    logic,
    mapping,
    mathematics,
    norms,
    padding,
    polynomials,
    products,
    python_math,
    quantiles,
    scipy_filters,
    scipy_linalg,
    scipy_spatial,
    scipy_special,
    scipy_stats,
    shapes,
    skipping_nans,
    sorting,
    statistics,
    suggestions,
    ufunc_methods,
    ufuncs,
    windows,
)

__all__ = ["register_optional"]


_waiting = {
    "scipy.linalg": scipy_linalg.register,
    "scipy.ndimage": scipy_filters.register_ndimage,
    "scipy.signal": scipy_filters.register_signal,
    "scipy.spatial.distance": scipy_spatial.register,
    "scipy.special": scipy_special.register,
    "scipy.stats": scipy_stats.register,
}


def register_optional() -> None:
    """Registers the parts of SciPy that have been imported. Nobody else pays for their import."""
    for name in _waiting.keys() & sys.modules.keys():
        if register := _waiting.get(name):
            register(importlib.import_module(name))  # which waits if another thread is importing it
            _waiting.pop(name, None)
