"""The primitives that put items in order.

    z = np.sort(x)      x_adjoint[np.argsort(x)] = z_adjoint

A few items are sorted by our own loops, and many by NumPy's vectorised routines.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.ir.op import Op, Trait
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.sizes import at_most
from compiler.ir.types import Tensor
from compiler.ir.value import Value

from ..batching import Mapped, one_axis_later
from ..elementwise import SIGNED
from ..shapes import iota, zeros_like
from ..subscripts import assign
from .delegation import by_size, calling, routine_op
from .merge_sort import merge_sort

FEW = 512  # items, up to which our own loops are done before a call of NumPy would be
SHORT = 64  # items in a row, up to which our loops order any number of rows as quickly


def _positions(x: Tensor, *_: Any, axis: int) -> Tensor:
    return Tensor(x.shape, np.int64)


def _plain_order(x: np.ndarray, axis: int) -> np.ndarray:
    """NumPy's unstable sort is several times the faster, even if ties are put in order after."""
    if x.itemsize < 4:  # but for these, which it sorts by counting
        return np.argsort(x, axis, stable=True)
    x = np.moveaxis(x, axis, -1)
    bits = x.shape[-1].bit_length()  # a key is an integer with a position in its last bits
    if x.dtype.kind == "i" and x.size and max(-int(x.min()), int(x.max())) < 1 << (63 - bits):
        keys = x.astype(np.int64) << bits | np.arange(x.shape[-1])
    else:
        keys, ranked = np.argsort(x), np.sort(x)
        is_new = (ranked[..., 1:] != ranked[..., :-1]) & (ranked[..., :-1] == ranked[..., :-1])
        if is_new.all():
            return np.moveaxis(keys, -1, axis)
        keys[..., 1:] |= np.cumsum(is_new, -1) << bits
    keys.sort()
    return np.moveaxis(keys & ((1 << bits) - 1), -1, axis)


def _sorted(x: np.ndarray, axis: int) -> np.ndarray:
    """`np.sort`, without the time that it takes to look at its arguments."""
    (y := x.copy()).sort(axis)
    return y


def _partitioned(x: np.ndarray, kth: Any, axis: int) -> np.ndarray:
    (y := x.copy()).partition(kth, axis)
    return y


_call_sort = calling("sort", _sorted, lambda x, axis: x, may_warn=False)


def _sort_rows(x: Value, axis: int) -> Value:
    """Along another axis, NumPy would copy each column out and back by itself."""
    return np.moveaxis(_call_sort(np.moveaxis(x, axis, -1), axis=x.ndim - 1), -1, axis)


def _sort_by_merging(x: Value, axis: int) -> Value:
    (order,) = tree_leaves(merge_sort(x, axis=axis))
    return np.take_along_axis(x, order, axis)


stable_order = Op(
    "argsort",
    infer=_positions,
    evaluate=lambda x, axis: np.argsort(x, axis, stable=True),
    show=lambda show, types, x, axis: f"np.argsort({x}, axis={axis}, stable=True)",
    vjp=(None,),
    batch=one_axis_later,
    lower=by_size(
        lambda x, axis: (x.shape[axis] if at_most(x.shape[axis], SHORT) else x.size, 4 * FEW),
        merge_sort,
        calling("argsort", _plain_order, _positions),
    ),
    samples=[(lambda x: np.sort(x) * np.argsort(x, 0, stable=True), SIGNED)],
)


def rearranged(entries: Value, old: Value, new: Value | None, axis: int) -> Value:
    """Moves `entries` from the places that some items have in `new` to those they have in `old`.
    `None` stands for the items in order."""
    if new is not None:
        entries = np.take_along_axis(entries, stable_order(new, axis=axis), axis)
    order = stable_order(old, axis=axis)
    key = [
        order if k == axis else iota(size=n).reshape((n,) + (1,) * (old.ndim - 1 - k))
        for k, n in enumerate(old.shape)
    ]
    return assign(zeros_like(entries), tuple(key), entries)


sort_op = Op(
    "sort",
    infer=lambda x, axis: x,
    evaluate=np.sort,
    show=lambda show, types, x, axis: (
        f"np.sort({x}{f', axis={axis}' * (axis < types[0].ndim - 1)})"
    ),
    vjp=(lambda g, z, x, axis: rearranged(g, x, None, axis),),
    traits=Trait.FORWARDS,
    bounds=lambda x: x,
    pattern="sort",
    batch=one_axis_later,
    lower=by_size(
        lambda x, axis: (x.size, FEW),
        _sort_by_merging,
        _sort_rows,
    ),
    samples=[(lambda x: np.sort(x, 0), SIGNED)],
)


def at_the_same_places(op: Op, x: Mapped, kth: Mapped, axis: int) -> Value:
    if kth.is_batched:  # a sorted row is partitioned everywhere
        return one_axis_later(sort_op if op is partition_op else stable_order, x, axis=axis)
    return op(x.value, kth.value, axis=axis + 1)


partition_op: Op = Op(
    "partition",
    infer=lambda x, kth, axis: x,
    evaluate=np.partition,
    lower=calling("partition", _partitioned, lambda x, kth, axis: x, may_warn=False),
    show=lambda show, types, x, kth, axis: f"np.partition({x}, {kth}, axis={axis})",
    read={"partition": lambda x, kth, axis: partition_op(x, kth, axis=axis)},
    vjp=(lambda g, z, x, kth, axis: rearranged(g, x, z, axis), None),
    traits=Trait.FORWARDS,
    bounds=lambda x, kth: x,
    pattern="sort",
    batch=at_the_same_places,
)

argpartition_op: Op = routine_op(
    "argpartition",
    np.argpartition,
    _positions,
    show=lambda show, types, x, kth, axis: f"np.argpartition({x}, {kth}, axis={axis})",
    read={"argpartition": lambda x, kth, axis: argpartition_op(x, kth, axis=axis)},
    vjp=(None, None),
    batch=at_the_same_places,
)
