"""NumPy as people write it, where the IR spells the same thing out.

    np.reshape(g, (32, 1))       →    g[:, None]
    x * mask.astype(np.float64)  →    x * mask

Each of these gives the same numbers, in the same dtype.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..errors import CompilerError
from ..ir.nodes import Binding
from ..ir.op import Op
from ..ir.polynomials import Size
from ..ir.sizes import product
from ..ir.types import Tensor
from ..ops.algorithms.searching import true_positions
from ..ops.keys import TAKE, whole
from .expressions import Expr, number, size_leaf

MEAN = "np.mean"
FILLS = ("np.zeros", "np.ones", "np.full")


def terms_in(total: Expr) -> Size:
    return product(total.operands[0].shape[k] for k in total.attrs["axis"])


def as_mean(e: Expr, binding: Binding) -> Expr | None:
    """sum(x) / n  →  mean(x), unless it is the user who wrote the division"""
    match e.definition:
        case (ops.divide, total, n) if total.op is ops.sum and total.type == e.type:
            if binding.origin.composite and n == size_leaf(terms_in(total)):
                return Expr(MEAN, total.operands, total.attrs, e.type)
    return None


def as_root(e: Expr) -> Expr | None:
    """where(s == 0, s**1.5, sqrt(where(s == 0, 1, s)))  →  sqrt(s), which is how `std` ends"""
    match e.definition:
        case (ops.where, test, tip, root) if tip.op is ops.power and root.op is ops.sqrt:
            (s, n), (safe,) = tip.operands, root.operands
            is_tip = test.definition == (ops.equal, s, number(0)) and n.constant == 1.5
            if is_tip and safe.definition == (ops.where, test, number(1), s):
                return root.over((s,))
    return None


def new_axes(e: Expr) -> Expr | None:
    """reshape(x, (n, 1))  →  x[:, None]"""
    if e.op is not ops.reshape or not 0 < e.operands[0].ndim < e.ndim:
        return None
    left, key = list(e.operands[0].shape), []
    for size in e.shape:
        key.append(whole(left.pop(0)) if left and left[0] == size else None)
        if key[-1] is None and size != 1:
            return None
    return None if left else Expr(ops.index, e.operands, {"key": tuple(key)}, e.type)


def outer_product(e: Expr) -> Expr | None:
    """x[:, None] * y  →  outer(x, y)"""
    match e.definition:
        case (ops.multiply, x, y) if e.ndim == 2:
            for column, row in ((x, y), (y, x)):
                if column.op is ops.index and row.ndim == column.operands[0].ndim == 1:
                    (n,), (m,) = column.operands[0].shape, row.shape
                    if column.attrs["key"] == (whole(n), None) and e.shape == (n, m):
                        return Expr("np.outer", (column.operands[0], row), {}, e.type)
    return None


def _uncast(x: Expr) -> Expr:
    if x.op is ops.astype:
        return x.operands[0]
    is_typed = isinstance(x.constant, np.generic) and x.type.dtype.kind != "b"
    if is_typed and x.type.dtype.kind == "f" and type(x.constant)(str(x.constant)) == x.constant:
        return number(float(str(x.constant)))
    return number(x.constant.item()) if is_typed else x


def _computes_in(e: Expr, operands: list[Expr]) -> Any:
    assert isinstance(e.op, Op) and e.op.dtypes and e.op.infer
    types = [x.type for x in operands]
    try:
        return e.op.dtypes(*types), e.op.infer(*types)
    except CompilerError:
        return None


def implicit_casts(e: Expr) -> Expr | None:
    """x * k.astype(float)  →  x * k, where NumPy promotes it to the same dtype"""
    if not isinstance(e.op, Op) or e.op.dtypes is None or len(e.operands) < 2:
        return None
    operands = list(e.operands)
    for k, x in enumerate(e.operands):
        if (plain := _uncast(x)) is not x and x.type.is_float:
            trial = [*operands[:k], plain, *operands[k + 1 :]]
            wanted = _computes_in(e, operands)
            if wanted and wanted[0][k] == x.type.dtype and _computes_in(e, trial) == wanted:
                operands = trial
    return e.over(tuple(operands))


def implicit_stores(e: Expr) -> Expr | None:
    """x[i] = np.float32(0)  →  x[i] = 0.0"""
    if e.op in (ops.update, ops.add_at) and e.operands[1].constant is not None:
        return e.over((e.operands[0], _uncast(e.operands[1]), *e.operands[2:]))
    return None


def filled(e: Expr) -> Expr | None:
    """broadcast_to(c, shape)  →  full(shape, c), zeros(shape) or ones(shape)"""
    if e.op is not ops.broadcast_to or not e.ndim or e.operands[0].ndim:
        return None
    c = e.operands[0].constant
    is_plain = c in (0, 1) and not np.signbit(float(c))
    return Expr(FILLS[int(c) if is_plain else 2], e.operands, e.attrs, e.type)


def one_entry(e: Expr) -> Expr | None:
    """reshape(x[k : k + 1], rest)  →  x[k]"""
    if e.op is not ops.reshape or e.operands[0].op is not ops.index:
        return None
    (part,) = e.operands
    (x, *indices), key = part.operands, part.attrs["key"]
    for k, span in enumerate(key if not indices and None not in key else ()):
        if span.size == 1 and part.shape[:k] + part.shape[k + 1 :] == e.shape:
            taken = {"key": (*key[:k], TAKE, *key[k + 1 :])}
            return Expr(ops.index, (x, size_leaf(span.start)), taken, e.type)
    return None


def stacked(e: Expr) -> Expr | None:
    """concatenate([a[None], b[None]])  →  stack([a, b])"""
    if e.op is not ops.concatenate:
        return None
    axis = e.attrs["axis"]
    rest = e.shape[:axis] + e.shape[axis + 1 :]

    def item(x: Expr) -> Expr | None:
        adds_an_axis = x.op is ops.reshape or (x.op is ops.index and len(x.operands) == 1)
        inner = x.operands[0] if adds_an_axis else None
        if inner is None or inner.shape != rest or x.shape[axis] != 1:
            return None
        spans = tuple(filter(None, x.attrs["key"])) if x.op is ops.index else None
        is_same = inner.type.dtype == e.type.dtype and spans in (None, tuple(map(whole, rest)))
        return inner if is_same else None

    items = [x for x in map(item, e.operands) if x is not None]
    is_stack = len(items) == len(e.operands)
    return Expr("np.stack", tuple(items), {"axis": axis}, e.type) if is_stack else None


def picked_from_a_stack(e: Expr) -> Expr | None:
    """stack([a, b])[1]  →  b"""
    match e.definition:
        case (ops.index, items, k) if items.op == "np.stack" and items.ndim == 1 and not e.ndim:
            is_known = isinstance(k.constant, int) and 0 <= k.constant < len(items.operands)
            return items.operands[k.constant] if is_known else None
    return None


def _is_diagonal(test: Expr) -> bool:
    """Whether it is `arange(n)[:, None] == arange(n)`."""
    if test.op is not ops.equal or test.ndim != 2:
        return False
    (column, row), (n, m) = test.operands, test.shape
    is_column = column.op is ops.index and column.attrs["key"] == (whole(n), None)
    return is_column and column.operands[0] == row and row.op is ops.iota and n == m


def diagonals(e: Expr) -> Expr | None:
    """on_diagonal.astype(float)  →  eye(n),   where(on_diagonal, v, 0)  →  diag(v)"""
    match e.definition:
        case (ops.astype, test) if _is_diagonal(test) and e.type.is_float:
            dtype = {} if e.type.dtype == np.float64 else {"dtype": e.type.dtype}
            return Expr("np.eye", (size_leaf(e.shape[0]),), dtype, e.type)
        case (ops.where, test, v, zero) if _is_diagonal(test) and zero.constant == 0:
            is_vector = v.type == Tensor(e.shape[:1], e.type.dtype) and e.shape == test.shape
            return Expr("np.diag", (v,), {}, e.type) if is_vector else None
    return None


def moved_twice(e: Expr) -> Expr | None:
    """x.reshape(a).reshape(b)  →  x.reshape(b),   outer(x, y).T  →  outer(y, x)"""
    match e.definition:
        case (ops.reshape, x) if x.op is ops.reshape:
            return e.over(x.operands)
        case (ops.transpose, x) if x.op == "np.outer" and e.attrs["axes"] == (1, 0):
            return Expr(x.op, x.operands[::-1], {}, e.type)
    return None


def solving(e: Expr) -> Expr | None:
    """solve(a, b[:, None])[:, 0]  →  solve(a, b),   solve(a, eye(n))  →  inv(a)"""
    if getattr(e.op, "name", "") == "solve" and e.operands[1].op == "np.eye":
        return Expr("np.linalg.inv", e.operands[:1], {}, e.type)
    if e.op not in (ops.index, ops.reshape) or e.ndim != 1:
        return None
    x = e.operands[0]
    if getattr(x.op, "name", "") != "solve" or x.shape != (*e.shape, 1):
        return None
    (a, b), rows = x.operands, whole(e.shape[0])
    takes_the_column = e.op is ops.reshape or e.attrs["key"] == (rows, TAKE)
    is_vector = (
        b.op is ops.index and b.attrs["key"] == (rows, None) and b.operands[0].shape == e.shape
    )
    return (
        Expr(x.op, (a, b.operands[0]), x.attrs, e.type) if takes_the_column and is_vector else None
    )


def counting(e: Expr) -> Expr | None:
    """sum(mask.astype(int))  →  sum(mask),   sum(mask) > 0  →  any(mask)"""
    match e.definition:
        case (ops.sum, x) if x.op is ops.astype and x.type.dtype == np.int64:
            return e.over(x.operands) if x.operands[0].type.dtype == bool else None
        case (ops.greater, n, zero) if n.op is ops.sum and zero.constant == 0:
            is_count = n.operands[0].type.dtype == bool
            return Expr("np.any", n.operands, n.attrs, e.type) if is_count else None
    return None


def masking(e: Expr) -> Expr | None:
    """true_positions(mask, count)  →  flatnonzero(mask),   x[flatnonzero(mask)]  →  x[mask]"""
    match e.definition:
        case (op, mask) if op is true_positions:
            return Expr("np.flatnonzero", (mask,), {}, e.type)
        case (ops.index, x, at) if at.op == "np.flatnonzero" and e.attrs["key"][0] is TAKE:
            return e.over((x, *at.operands)) if at.operands[0].shape == x.shape[:1] else None
    return None


def negated_mask(e: Expr) -> Expr | None:
    """logical_not(mask)  →  ~mask,   ~~mask  →  mask"""
    nots = (ops.logical_not, ops.invert)
    if e.op in nots and e.operands[0].op in nots and e.type.dtype == bool:
        (x,) = e.operands[0].operands
        if x.type.dtype == bool:
            return x
    is_mask = e.op is ops.logical_not and e.ndim and e.operands[0].type == e.type
    return Expr(ops.invert, e.operands, {}, e.type) if is_mask else None


IDIOMS: list[Callable[[Expr], Expr | None]] = [
    implicit_casts,
    implicit_stores,
    new_axes,
    outer_product,
    filled,
    one_entry,
    stacked,
    picked_from_a_stack,
    diagonals,
    moved_twice,
    solving,
    counting,
    masking,
    negated_mask,
]


def idiomatic(e: Expr) -> Expr:
    if e.op is None:
        return e
    e = e.over(tuple([idiomatic(x) for x in e.operands]))
    if isinstance(e.type, Tensor):
        for idiom in IDIOMS:
            e = idiom(e) or e
    return e.operands[0] if e.op in (ops.alias, ops.stop_gradient) else e
