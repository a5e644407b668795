"""Least squares, at any rank.

    lstsq(a, b)   is   pinv(a) @ b

Where the rank is not full, these jump as soon as it changes. Their derivatives are those among the
matrices of the same rank. As in NumPy, the work is done in float64.
"""

from __future__ import annotations

from typing import Any

from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.decompositions import over, svd_op, svdvals_op
from compiler.ops.algorithms.least_squares import lstsq_op, pinv_op
from compiler.ops.casts import cast
from compiler.ops.checks import as_size, conform, require

from ..arguments import asarray, expect_ndim, inexact, known, promoted
from .decompositions import matrices, symmetric
from .systems import square

EPS = float(np.finfo(float).eps)
ROUNDING = 1e-9  # a cutoff up to this only drops singular values that stand for 0


def pseudoinverse(a: Value, cutoff: Any, floor: Any = None) -> Value:
    """Without the singular values up to `floor` and `cutoff` times the largest. By default that is
    what rounding leaves of a 0."""
    is_primitive = floor is None and _only_drops_zeros(known(cutoff))
    cutoff = usual_cutoff(a) if cutoff is None else cutoff
    if is_primitive:
        return pinv_op(a, asarray(cutoff, float))
    # A value that is cut off still moves the vectors, which the primitive's rule knows nothing of.
    u, s, vh = svd_op(a, full_matrices=False)
    limit = np.max(s, -1, initial=0) * cutoff + (0 if floor is None else floor)
    inverses = over(np.ones_like(s), s, s <= limit[..., None])
    return vh.mT * inverses[..., None, :] @ u.mT


def _only_drops_zeros(cutoff: Any) -> bool:
    return cutoff is None or (isinstance(cutoff, (int, float)) and cutoff <= ROUNDING)


def usual_cutoff(a: Value) -> Value:
    return value(sizes.maximum(*a.shape[-2:])) * float(np.finfo(a.dtype).eps)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = 1e-15) -> Value:
    a = symmetric(square(inexact(a))) if hermitian else matrices(a)
    return pseudoinverse(a, rtol if rcond is None else rcond)


def fit(a: Any, b: Any, cutoff: Any) -> tuple[Value, Value, Value, Value]:
    """The solution, the squared residuals where they say something, the rank and the singular
    values."""
    a, b = promoted(expect_ndim(inexact(a), 2, 2), expect_ndim(inexact(b), 1, 2))
    (m, n), rows, wide = a.shape, b.shape[0], cast(a, float)
    require(value(m) == rows, "cannot fit {} equations to {} values", m, rows, error="shape")
    b, cutoff = conform(b, (m, *b.shape[1:])), known(cutoff)
    if isinstance(cutoff, Value):  # LAPACK takes any other for its own precision
        cutoff = np.where((cutoff > 0) & (cutoff < 1), cutoff, EPS / 2)
    elif cutoff is not None and not 0 < cutoff < 1:
        cutoff = EPS / 2
    limit = asarray(usual_cutoff(wide) if cutoff is None else cutoff, float)
    if _only_drops_zeros(cutoff):
        x = lstsq_op(wide, cast(b if b.ndim == 2 else b[:, None], float), limit)
        x = x if b.ndim == 2 else x[:, 0]
    else:
        x = pseudoinverse(wide, cutoff) @ b
    s = svdvals_op(wide)
    rank = np.sum(s > np.max(s, initial=0) * limit)
    misfit = np.atleast_1d(np.sum((b - a @ x) ** 2, 0))
    misfit = misfit[: as_size(np.where((rank == n) & (value(m) > n), value(misfit.size), 0))]
    return cast(x, a.dtype), cast(misfit, a.dtype), rank, cast(s, a.dtype)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Value, ...]:
    x, misfit, rank, s = fit(a, b, rcond)
    return x, misfit, cast(rank, np.int32), s
