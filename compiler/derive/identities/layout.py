"""Identities of broadcasts, reshapes, sums and matrix products."""

from __future__ import annotations

from compiler import ops
from compiler.ir.nodes import Binding, type_of
from compiler.ir.op import Op
from compiler.ir.sizes import product as size_product
from compiler.ir.types import Shape, Tensor
from compiler.ops.keys import TAKE, whole
from compiler.text.expressions import Expr, apply, number, size_leaf
from compiler.text.infix import last_two_swapped

from .engine import ELEMENTWISE, Scope, identity
from .products import (
    ARITHMETIC,
    ONE,
    Product,
    cast,
    divisor_for,
    factors,
    is_float,
    is_zero,
    unbroadcast,
    written,
)


def _again(e: Expr, *operands: Expr) -> Expr:
    """The same op on operands of other types."""
    assert isinstance(e.op, Op)
    return apply(e.op, *operands, **e.attrs)


def _padded(shape: Shape, ndim: int) -> Shape:
    return (1,) * (ndim - len(shape)) + shape


def _times(scale: Product, e: Expr) -> Expr:
    numbers, others = scale.split(x for x in scale.powers if x.constant is not None)
    return written(numbers.times(factors(e)).times(others))


@identity(ELEMENTWISE, ops.broadcast_to, ops.add_at, ops.update)
def broadcasts_are_implicit(e: Expr, scope: Scope) -> Expr | None:
    """broadcast_to(g, shape) * x  →  g * x"""
    if e.op is ops.broadcast_to:
        return e.operands[0]
    if e.op in (ops.add_at, ops.update):
        return e.over((e.operands[0], unbroadcast(e.operands[1]), *e.operands[2:]))
    if e.op in ARITHMETIC and is_float(e) and e.op is not ops.power:
        return None  # sums and products see through them
    plain = [unbroadcast(x) for x in e.operands]
    return None if plain == list(e.operands) else _again(e, *plain)


@identity(ops.astype)
def needless_cast(e: Expr, scope: Scope) -> Expr | None:
    """x.astype(x.dtype)  →  x"""
    (x,) = e.operands
    if x.type == e.type:
        return x
    return cast(x, e.type.dtype) if x.constant is not None and is_float(e) else None


@identity(ops.reshape, ops.transpose, ops.index)
def moving_equal_entries(e: Expr, scope: Scope) -> Expr | None:
    """full(shape, c).T  →  c, and so for a reshape or a slice"""
    x = unbroadcast(e.operands[0])
    if not x.ndim:
        return x
    if x is e.operands[0] or e.op is not ops.reshape:
        return None
    before = e.operands[0].shape
    if [n for n in before if n != 1] != [n for n in e.shape if n != 1]:
        return None
    sizes = [m for m, n in zip(_padded(x.shape, len(before)), before) if n != 1]
    return apply(ops.reshape, x, shape=tuple(1 if n == 1 else sizes.pop(0) for n in e.shape))


@identity(ops.reshape)
def reshapes_combine(e: Expr, scope: Scope) -> Expr | None:
    """reshape(reshape(x))  →  reshape(x),   sum(x, 1)[:, None]  →  sum(x, 1, keepdims=True)"""
    (x,) = e.operands
    if x.shape == e.shape:
        return x
    if x.op is ops.reshape:
        return _again(e, x.operands[0])
    if x.op is ops.sum:
        other = apply(ops.sum, *x.operands, axis=x.attrs["axis"], keepdims=not x.attrs["keepdims"])
        return other if other.shape == e.shape else None
    return None


@identity(ops.index)
def dropping_a_summed_axis(e: Expr, scope: Scope) -> Expr | None:
    """sum(x, 1, keepdims=True)[:, 0]  →  sum(x, 1)"""
    x, *indices = e.operands
    entries = zip(filter(None, e.attrs["key"]), x.shape)
    if x.op is ops.sum and all(a == whole(n) or (a is TAKE and n == 1) for a, n in entries):
        return None if any(i.ndim for i in indices) else apply(ops.reshape, x, shape=e.shape)
    return None


@identity(ops.add_at)
def scatter_to_every_entry(e: Expr, scope: Scope) -> Expr | None:
    """y[:] += g  →  y + g,   y[i] += 0  →  y"""
    base, items, *indices = e.operands
    if is_zero(items):
        return base
    key = e.attrs["key"]
    entries = list(zip(filter(None, key), e.shape))
    if not is_float(e) or any(i.ndim for i in indices):
        return None
    selected = apply(ops.index, base, *indices, key=key).type
    if all(entry == whole(n) or (entry is TAKE and n == 1) for entry, n in entries):
        return apply(ops.add, base, apply(ops.reshape, scope.fit(items, selected), shape=e.shape))
    if None not in key and all(entry in (whole(n), (n - 1, n, -1)) for entry, n in entries):
        return apply(ops.add, base, apply(ops.index, scope.fit(items, selected), key=key))
    return None


@identity(ops.matmul)
def product_with_equal_entries(e: Expr, scope: Scope) -> Expr | None:
    """full(n, c) @ x  →  c * sum(x, axis=0)"""
    if not is_float(e) or any(x.type.dtype != e.type.dtype or x.ndim > 2 for x in e.operands):
        return None
    x, y = e.operands
    for same, other, axis in ((x, y, 0), (y, x, x.ndim - 1)):
        if not unbroadcast(same).ndim:
            total = apply(ops.sum, other, axis=(axis,), keepdims=axis == 1 and same.ndim == 2)
            return apply(ops.multiply, unbroadcast(same), total)
    return None


@identity(ops.sum)
def summing_a_transpose(e: Expr, scope: Scope) -> Expr | None:
    """sum(x.T, axis=1)  →  sum(x, axis=0)"""
    (x,), axes = e.operands, e.attrs["axis"]
    if x.op is not ops.transpose or x.ndim - len(axes) > 1:
        return None
    own = tuple(sorted(x.attrs["axes"][k] for k in axes))
    return apply(ops.reshape, apply(ops.sum, *x.operands, axis=own, keepdims=False), shape=e.shape)


@identity(ops.index)
def reading_a_scattered_entry(e: Expr, scope: Scope) -> Expr | None:
    """scatter(g, 1)[1]  →  g,   scatter(g, 1)[0]  →  0"""
    x, (entry, *rest) = e.operands[0], e.attrs["key"] or (None,)
    if x.op is not ops.add_at or rest or x.attrs["key"] != (TAKE,) or e.type.size != 1:
        return None
    zeros, item, written_at = x.operands
    read_at = e.operands[-1].constant if entry is TAKE else getattr(entry, "start", None)
    n, places = x.shape[0], (written_at.constant, read_at)
    if not is_zero(zeros) or not all(isinstance(k, int) for k in (n, *places)):
        return None
    return item if (places[0] - places[1]) % n == 0 else number(0.0)


@identity(ops.update)
def clearing_zeros(e: Expr, scope: Scope) -> Expr | None:
    """zeros[i] = 0  →  zeros"""
    return e.operands[0] if is_zero(e.operands[0]) and is_zero(e.operands[1]) else None


@identity(ops.transpose)
def transposes_cancel(e: Expr, scope: Scope) -> Expr | None:
    """x.T.T  →  x,   (a.T @ b).T  →  b.T @ a"""
    (x,), axes = e.operands, e.attrs["axes"]
    if x.op is ops.transpose:
        both = tuple(x.attrs["axes"][k] for k in axes)
        is_same = both == tuple(range(e.ndim))
        return x.operands[0] if is_same else apply(ops.transpose, *x.operands, axes=both)
    if x.op is ops.matmul and axes == last_two_swapped(e.ndim):
        swaps = [last_two_swapped(factor.ndim) for factor in x.operands]
        undoes_one = any(f.attrs.get("axes") == swap for f, swap in zip(x.operands, swaps))
        if undoes_one and min(factor.ndim for factor in x.operands) > 1:
            a, b = (apply(ops.transpose, f, axes=swap) for f, swap in zip(x.operands, swaps))
            return apply(ops.matmul, b, a)
    return None


@identity(ops.matmul, ops.reshape, ops.transpose, ops.index, ops.cumsum)
def scalars_move_out(e: Expr, scope: Scope) -> Expr | None:
    """x.T @ (2 * g)  →  2 * (x.T @ g)"""
    if not is_float(e):
        return None
    scale, operands = ONE, list(e.operands)
    for k, x in enumerate(e.operands[: 1 + (e.op is ops.matmul)]):
        if is_float(x) and x.ndim and x not in scope.temporaries:
            product = factors(x)
            scalars, rest = product.split(f for f in product.powers if not f.ndim)
            if scalars != ONE:
                scale, operands[k] = scale.times(scalars), scope.fit(written(rest), x.type)
    return None if scale == ONE else _times(scale, scope.simplify(e.over(tuple(operands))))


@identity(ops.sum)
def constant_factors_leave_a_sum(e: Expr, scope: Scope) -> Expr | None:
    """sum(c * x)  →  c * sum(x),   sum(c)  →  n * c, for a c that is the same in every term"""
    (x,), axes, keepdims = e.operands, e.attrs["axis"], e.attrs["keepdims"]
    if not is_float(e) or not axes:
        return None
    product = factors(x)

    def is_constant(f: Expr) -> bool:
        is_aligned = keepdims or f.ndim < x.ndim - max(axes)
        return is_aligned and all(_padded(f.shape, x.ndim)[k] == 1 for k in axes)

    outside, rest = product.split(filter(is_constant, product.powers))
    inner = written(rest)
    shape, missing = _padded(inner.shape, x.ndim), x.ndim - inner.ndim
    if outside == ONE and shape == x.shape and not missing:
        return None
    count = size_product(x.shape[k] for k in axes if shape[k] != x.shape[k])
    outside = outside.times(factors(divisor_for(outside, count) or size_leaf(count)))
    left = tuple(k - missing for k in axes if k >= missing and not (keepdims and shape[k] == 1))
    if left:
        inner = scope.fit(inner, Tensor(inner.shape, x.type.dtype))
        inner = scope.simplify(apply(ops.sum, inner, axis=left, keepdims=keepdims))
    return _times(outside, inner)


@identity(ops.sum)
def sums_combine(e: Expr, scope: Scope) -> Expr | None:
    """sum(sum(x, 1))  →  sum(x)"""
    (x,), axes = e.operands, e.attrs["axis"]
    if all(x.shape[k] == 1 for k in axes):
        return apply(ops.reshape, x, shape=e.shape)
    if x.op is not ops.sum or x in scope.temporaries:
        return None
    (inner,), first = x.operands, x.attrs["axis"]
    survivors = [k for k in range(inner.ndim) if x.attrs["keepdims"] or k not in first]
    both = tuple(sorted({*first, *(survivors[k] for k in axes)}))
    return apply(ops.reshape, apply(ops.sum, inner, axis=both, keepdims=False), shape=e.shape)


@identity(ops.sum)
def one_entry_in_each_row(e: Expr, scope: Scope) -> Expr | None:
    """sum(scatter(g, [arange(n), labels]), axis=1)  →  g"""
    (x,) = e.operands
    if x.op is not ops.add_at or x.attrs["key"] != (TAKE, TAKE) or e.attrs["axis"] != (1,):
        return None
    zeros, items, rows, columns = x.operands
    if (
        not is_zero(zeros)
        or rows.op is not ops.iota
        or not rows.shape == columns.shape == x.shape[:1]
    ):
        return None
    return apply(ops.reshape, scope.fit(items, Tensor(rows.shape, e.type.dtype)), shape=e.shape)


@identity(ops.concatenate)
def joining_zeros(e: Expr, scope: Scope) -> Expr | None:
    """concatenate([0, 0])  →  0"""
    return number(0.0) if is_float(e) and all(map(is_zero, e.operands)) else None


def gradient_of_a_column(e: Expr, forward: Binding) -> Expr | None:
    """g @ x  →  x.T @ g, for the vector in x @ w, as for a matrix there"""
    if e.op is not ops.matmul or forward.op is not ops.matmul:
        return None
    (g, x), ranks = e.operands, [type_of(each).ndim for each in forward.operands]
    if (g.ndim, x.ndim) != (1, 2) or ranks != [2, 1]:
        return None
    return apply(ops.matmul, apply(ops.transpose, x, axes=(1, 0)), g)
