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
from ..ops.keys import whole
from .expressions import Expr, number, size_leaf

MEAN = "np.mean"


def terms_in(total: Expr) -> Size:
    return product(total.operands[0].shape[k] for k in total.attrs["axis"])


def as_mean(e: Expr, binding: Binding) -> Expr | None:
    """sum(x) / n  →  mean(x), unless it is the user who wrote the division"""
    match e.definition:
        case (ops.divide, total, n) if total.op is ops.sum and total.type == e.type:
            if binding.origin.composite and n == size_leaf(terms_in(total)):
                return Expr(MEAN, total.operands, total.attrs, e.type)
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
    """broadcast_to(c, shape)  →  full(shape, c)"""
    if e.op is ops.broadcast_to and e.ndim and not e.operands[0].ndim:
        (fill,) = e.operands
        if fill.constant not in (0, 1) or (fill.constant == 0 and np.signbit(fill.constant)):
            return Expr("np.full", (fill,), e.attrs, e.type)
        return e.over((number(e.type.dtype.type(fill.constant)),))
    return None


IDIOMS: list[Callable[[Expr], Expr | None]] = [
    implicit_casts,
    implicit_stores,
    new_axes,
    outer_product,
    filled,
]


def idiomatic(e: Expr) -> Expr:
    if e.op is None:
        return e
    e = e.over(tuple([idiomatic(x) for x in e.operands]))
    if isinstance(e.type, Tensor):
        for idiom in IDIOMS:
            e = idiom(e) or e
    return e.operands[0] if e.op in (ops.alias, ops.stop_gradient) else e
