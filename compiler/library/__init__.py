"""The rest of NumPy, as short composites of the primitives.

    @implements(np.outer)
    def outer(a, b):
        return ravel(a)[:, None] * ravel(b)

A composite gets its gradient and its native code from the primitives that it calls. Importing a
file of this package registers its functions.
"""

# ruff: noqa: F401
from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from compiler.ir.offered import Offered

from . import suggestions
from .arrays import (
    counting,
    creation,
    diagonals,
    editing,
    indexing,
    joining,
    mapping,
    padding,
    shapes,
    sorting,
    windows,
)
from .linalg import decompositions, einsum, least_squares, norms, products, systems
from .maths import (
    logic,
    mathematics,
    polynomials,
    python_math,
    quantiles,
    skipping_nans,
    statistics,
    ufunc_methods,
    ufuncs,
)
from .scipy import filters, spatial, special, stats
from .scipy import linalg as solvers

__all__ = ["once_imported", "register_optional"]


_waiting: dict[str, Callable[[ModuleType], None]] = {
    "scipy.linalg": solvers.register,
    "scipy.ndimage": filters.register_ndimage,
    "scipy.signal": filters.register_signal,
    "scipy.spatial.distance": spatial.register,
    "scipy.special": special.register,
    "scipy.stats": stats.register,
}


def once_imported(name: str, register: Callable[[ModuleType], None]) -> None:
    """For a part of SciPy whose staged version stands on later layers."""
    _waiting[name] = register


def register_optional() -> None:
    """Registers the parts of SciPy that have been imported. Nobody else pays for their import."""
    for name in _waiting.keys() & sys.modules.keys():
        if register := _waiting.get(name):
            module = importlib.import_module(name)  # which waits if another thread is importing it
            register(Offered(module))
            _waiting.pop(name, None)
