"""Sorting and searching, with NumPy's arguments. An order is always stable, with NaNs last."""

from __future__ import annotations

from typing import Any

from compiler.errors import ShapeError
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.sizes import at_most
from compiler.ir.structured import repeat_while
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.merge_sort import precedes
from compiler.ops.algorithms.sorting import (
    FEW,
    SHORT,
    argpartition_op,
    partition_op,
    sort_op,
    stable_order,
)
from compiler.ops.checks import as_axis, conform, require

from ..arguments import arrays, asarray, choose_from, expect_ndim, flat_if_none, promoted
from .creation import zeros
from .indexing import integers, take_along_axis

KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _turned(x: Value, descending: Any) -> Value:
    """Values that ascend where these descend. It undoes itself, and NaNs stay last."""
    return x if not descending else -x if x.dtype.kind == "f" else ~x


@implements(np.argsort, method="argsort")
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: Any = None
) -> Value:
    choose_from("kind", kind, KINDS)  # a stable order is a right answer for every kind
    x, axis = flat_if_none(a, axis)
    return stable_order(_turned(x, descending), axis=axis)


@implements(np.sort)
def sort(
    a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: Any = None
) -> Value:
    x, axis = flat_if_none(a if axis is None else expect_ndim(asarray(a), 1), axis)
    choose_from("kind", kind, KINDS)
    return _turned(sort_op(_turned(x, descending), axis=axis), descending)


def _partitioned(op: Any, sorting: Any, a: Any, kth: Any, axis: Any) -> Value:
    x, axis = flat_if_none(a, axis)
    n, kth = x.shape[axis], expect_ndim(integers(kth), 0, 1)
    ok = np.all((kth >= -n) & (kth < n)) | (value(n) == 0)
    require(ok, "`kth` is out of bounds for an axis of size {}", n, error="value")
    is_small = at_most(n, SHORT) or at_most(x.size, FEW)
    return sorting(x, axis=axis) if is_small else op(x, kth, axis=axis)


@implements(np.argpartition, method="argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1, *, descending: Any = None) -> Value:
    return _partitioned(argpartition_op, stable_order, _turned(asarray(a), descending), kth, axis)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, *, descending: Any = None) -> Value:
    x = _turned(asarray(a), descending)
    return _turned(_partitioned(partition_op, sort_op, x, kth, axis), descending)


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Value:
    if not (columns := arrays(keys)):
        raise ShapeError("np.lexsort needs at least one key")
    order = argsort(columns[0], as_axis(axis, columns[0].ndim))
    for column in columns[1:]:
        ranked = take_along_axis(conform(column, order.shape), order, axis)
        order = take_along_axis(order, argsort(ranked, axis), axis)
    return order


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Value:
    choose_from("side", side, ("left", "right"))
    table, v = promoted(expect_ndim(asarray(a), 1, 1), v)
    table, n = table if sorter is None else table[sorter], table.size

    def halve(span: Value, low: Value) -> list[Value]:
        """The answer lies in `low` to `low + span`, for all the queries at once."""
        half = (span + 1) // 2
        probe = table[low + (half - 1)]
        beyond = precedes(probe, v) if side == "left" else ~precedes(v, probe)
        return [span > half, span - half, np.where(beyond, low + half, low)]

    start = zeros(v.shape, int)
    return start if n == 0 else repeat_while(value(n) > 0, [n, start], halve)[1]
