"""The product of one of SciPy's sparse matrices, which is a constant, and an array.

    A @ x        →        np.add.at(out, rows, entries * x[columns])

Its cost follows the number of stored entries, and so does its gradient's.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from compiler.errors import ShapeError, UnsupportedError
from compiler.ir.op import value
from compiler.ir.value import FUNCTIONS, Value, run_composite
from compiler.ops.checks import conform

from . import arrays


def is_sparse(x: Any) -> bool:
    return type(x).__module__.startswith("scipy.sparse") and hasattr(x, "tocoo")


def unsupported() -> UnsupportedError:
    problem = "a sparse matrix can only be multiplied with a vector or a matrix, as by `@`"
    return UnsupportedError(problem, "For anything else, use `.toarray()`.")


def combine(name: str, a: Any, b: Any) -> Any:
    """The operator `name`, on a sparse matrix and a staged operand in either order."""
    matrix, x = (a, b) if is_sparse(a) else (b, a)
    is_old_style = isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)
    is_product = name == "matmul" or (name == "mul" and is_old_style)
    if not (is_product and matrix.ndim == 2 and isinstance(x, arrays.Array) and x.ndim in (1, 2)):
        raise unsupported()
    entries = matrix.copy().tocoo()  # `tocoo` may note things in it, which the guards would see

    def product() -> Value:
        return _times(entries, value(x)) if matrix is a else _times(entries.T, value(x).T).T

    return arrays.wrap(run_composite("@", product), arrays.MemoryOrder.UNKNOWN)


def _times(entries: Any, x: Value) -> Value:
    (height, width), rest = entries.shape, x.shape[1:]
    if isinstance(x.shape[0], int) and x.shape[0] != width:
        raise ShapeError(f"this sparse matrix needs an axis of {width}, and not of {x.shape[0]}")
    factors = value(entries.data.reshape(-1, *[1] * len(rest)))
    terms = factors * conform(x, (width, *rest))[entries.col]
    zeros = np.zeros_like(terms, shape=(height, *rest))
    return FUNCTIONS[np.add, "at"](zeros, entries.row, terms)
