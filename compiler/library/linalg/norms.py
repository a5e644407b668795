"""The norms of vectors and matrices.

    np.linalg.norm(x, 1)   is   np.sum(abs(x))

Each is a cone, and like `abs` has derivative 0 at its tip. It has no curvature there: a second
derivative is NaN, because a 0 would give a smooth function of the norm a wrong one in silence.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from compiler.errors import ShapeError
from compiler.ir.offered import np
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.decompositions import svdvals_op
from compiler.ops.algorithms.matrices import length
from compiler.ops.casts import cast
from compiler.ops.checks import as_axes
from compiler.ops.reductions import Axes

from ..arguments import choose_from, expect_ndim, inexact, known


def root(total: Value, take: Callable[[Value], Value] = np.sqrt) -> Value:
    """The root of any other sum of powers. At the tip, `total ** 1.5` has the right derivative."""
    at_tip = total == 0
    return np.where(at_tip, total**1.5, take(np.where(at_tip, 1, total)))


def _of_order(x: Value, p: Any, axes: Axes, keepdims: Any) -> Value:
    total = np.sum(abs(x) ** p, axes, keepdims=keepdims)
    return np.where((total == 0) & (p < 0), np.inf, root(total, lambda t: t ** (1 / p)))


def _of_vectors(x: Value, order: Any, axes: Axes, keepdims: Any) -> Value:
    order = known(order)
    if isinstance(order, str):
        raise ShapeError(f"a vector has no norm of order {order!r}")
    if not isinstance(order, Value):
        if order == 2:
            return length(x, axis=tuple(sorted(axes)), keepdims=bool(keepdims))
        if order == np.inf:
            return np.max(abs(x), axes, keepdims=keepdims, initial=0)
        if order == -np.inf:
            return np.min(abs(x), axes, keepdims=keepdims)
        if order in (0, 1):
            return cast(np.sum(abs(x) if order else x != 0, axes, keepdims=keepdims), x.dtype)
        return cast(_of_order(x, order, axes, keepdims), x.dtype)
    # An order that comes at run time may be any of those above.
    special = np.isinf(order) | (order == 0)
    out = _of_order(x, cast(np.where(special, 1, order), x.dtype), axes, keepdims)
    smallest = np.min(abs(x), axes, keepdims=keepdims, initial=np.inf)
    out = np.where(order == -np.inf, smallest, out)
    for each in (0, np.inf):
        out = np.where(order == each, _of_vectors(x, each, axes, keepdims), out)
    return out


def _of_matrices(x: Value, order: Any, rows: int, columns: int, keepdims: Any) -> Value:
    order = order if isinstance(order, str) else np.asarray(order).item()
    if order in (2, -2, "nuc"):
        s = svdvals_op(np.moveaxis(x, (rows, columns), (-2, -1)))
        out = np.sum(s, -1) if order == "nuc" else _of_vectors(s, np.inf * order, (-1,), False)
        return np.expand_dims(out, (rows, columns)) if keepdims else out
    choose_from("ord", order, ("fro", "f", "nuc", 1, -1, 2, -2, np.inf, -np.inf))
    if isinstance(order, str):
        return _of_vectors(x, 2, (rows, columns), keepdims)
    sums = np.sum(abs(x), rows if abs(order) == 1 else columns, keepdims=True)
    return _of_vectors(sums, np.inf * order, (rows, columns), keepdims)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Value:
    x = inexact(x)
    axes = as_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ShapeError(f"a norm is taken over one axis or two, not {len(axes)}")
    if ord is None or len(axes) == 1:
        return _of_vectors(x, 2 if ord is None else ord, axes, keepdims)
    return _of_matrices(x, ord, axes[0], axes[1], keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Value:
    x = inexact(x)
    return _of_vectors(x, ord, as_axes(axis, x.ndim), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Value:
    return norm(expect_ndim(inexact(x), 2), ord, (-2, -1), keepdims)
