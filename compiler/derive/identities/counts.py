"""The count that a mean divides by, kept as a factor of its own.

So the adjoint of `np.mean(error**2)` is `2 * error / error.size`, and not `error / 16`.
"""

from __future__ import annotations

from compiler import ops
from compiler.ir.sizes import product
from compiler.text.expressions import SIZE, Expr, size_along


def count_of(e: Expr) -> int | None:
    """The number that a count stands for."""
    return e.attrs["count"] if e.op == SIZE else None


def _source(e: Expr, axes: tuple[int, ...]) -> Expr | None:
    """The size of these axes of `e`, read off a variable that they come from."""
    if e.op is None:
        return size_along(e, axes)
    x, options = next(iter(e.operands), e), []
    if getattr(e.op, "kind", None) == "elementwise":
        options = [(x, [k - e.ndim + x.ndim for k in axes]) for x in e.operands]
    elif e.op in (ops.sum, ops.max, ops.min, "np.mean"):
        kept = [k for k in range(x.ndim) if e.attrs["keepdims"] or k not in e.attrs["axis"]]
        options = [(x, [kept[k] for k in axes])]
    elif e.op is ops.matmul and e.ndim <= x.ndim and max(axes) < x.ndim - 1:
        options = [(x, list(axes))]
    elif e.op is ops.index and e.ndim == 1:  # `p[np.arange(n), labels]`
        options = [(i, [0]) for i in e.operands[1:] if i.ndim == 1]
    sizes = [e.shape[k] for k in axes]
    fitting = ((x, own) for x, own in options if min(own) >= 0)
    found = (_source(x, tuple(own)) for x, own in fitting if [x.shape[k] for k in own] == sizes)
    return next(filter(None, found), None)


def count_in(mean: Expr, divisor: Expr) -> Expr:
    """What stands for the mean's count in its adjoint, which has `divisor` there."""
    (x,), axes = mean.operands, mean.attrs["axis"]
    count = product(x.shape[k] for k in axes)
    if not axes or divisor.constant is None or divisor.constant != count:
        return divisor
    return _source(x, axes) or Expr(SIZE, (), {"count": count}, divisor.type)
