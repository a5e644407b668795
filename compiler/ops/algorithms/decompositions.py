"""Eigenvalues, singular values and QR: LAPACK finds them, and these rules differentiate them.

    w = eigvalsh(a)      a_adjoint = v * w_adjoint @ v.T,   with the eigenvectors v

Note [Repeated values]. An eigenvector moves by 1 / gap towards each other one. Where two values are
equal, any basis of their plane would do, and the vectors have no derivative. The rules here leave
those terms out, which is right for all that does not read such a vector. `UNDETERMINED` says which
they are, and `autodiff/spectra.py` deals with what does read them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.errors import LinAlgError
from compiler.ir import sizes
from compiler.ir.op import Op, Trait, value
from compiler.ir.polynomials import Size
from compiler.ir.ranges import Range
from compiler.ir.types import Tensor
from compiler.ir.value import Value

from ..batching import as_a_stack
from ..checks import conform
from ..elementwise import SIGNED, declare
from ..shapes import iota, is_filled_with
from .delegation import failing_with, routine_op
from .matrices import MATRIX, lower_half, substitute

NOT_FINITE = "the decomposition did not converge\nThe matrix may hold an infinity or a NaN."
TALL = np.concatenate([MATRIX, SIGNED])


# What the rules share.


def _noise(w: Value) -> Value:
    """About the error of each value."""
    return 16 * np.finfo(w.dtype).eps * np.max(abs(w), -1, keepdims=True, initial=0)


def gaps(w: Value) -> Value:
    """`w[j] - w[i]` in row i and column j."""
    return w[..., None, :] - w[..., :, None]


def are_equal(w: Value) -> Value:
    """For each two values, whether their gap is mostly rounding. The diagonal is true."""
    near = float(np.finfo(w.dtype).eps) ** 0.75 * (abs(w[..., None, :]) + abs(w[..., :, None])) / 2
    return abs(gaps(w)) <= near + _noise(w)[..., None]


def are_zero(s: Value) -> Value:
    return s <= _noise(s)


def _is_repeated(w: Value) -> Value:
    return np.sum(are_equal(w), -1) > 1


def over(x: Value, divisor: Value, skipped: Value) -> Value:
    """0 where it is skipped, unless `x` is the NaN of a vector that is left open."""
    return x / np.where(skipped, np.inf, divisor)


def _is_used(g: Value) -> bool:
    return not is_filled_with(g, 0)


def _scaled(left: Value, w: Value, right: Value) -> Value:
    """left @ diag(w) @ right"""
    return left * w[..., None, :] @ right


def stack_of(a: Tensor, *shape: Size) -> Tensor:
    return Tensor((*a.shape[:-2], *shape), a.dtype)


def _columns(x: Value, k: Size) -> tuple[Value, Value]:
    """The first `k` columns, and the others."""
    rest = (*x.shape[:-1], x.shape[-1] - k)
    return conform(x[..., :k], (*x.shape[:-1], k)), conform(x[..., k:], rest)


def _without_completion(g: Value, q: Value, k: Size) -> tuple[Value, Value]:
    """The adjoint and the value of the first `k` columns. The others turn only as these do."""
    if q.shape[-1] == k:
        return g, q
    (g_first, g_rest), (first, rest) = _columns(g, k), _columns(q, k)
    return g_first - rest @ (g_rest.mT @ first) if _is_used(g) else g, first


def _with_completion(flags: Value, width: Size, is_lost: Any) -> Value:
    """Flags for `width` columns. Of those that only complete a basis, one alone is determined."""
    k = flags.shape[-1]
    if width == k:
        return flags
    rest = np.broadcast_to(is_lost | (value(width - k) > 1), (*flags.shape[:-1], width - k))
    return conform(np.concatenate([flags, rest], -1), (*flags.shape[:-1], width))


# Symmetric matrices, of which one triangle is read.


def _into_triangle(s: Value, UPLO: str) -> Value:
    return lower_half(s + s.mT) if UPLO == "L" else lower_half(s + s.mT).mT


def eigh_adjoint(g: list[Value], z: list[Value], a: Value, UPLO: str, by_scipy: bool) -> Value:
    """v @ (diag(w_adjoint) + v.T @ v_adjoint / gaps) @ v.T"""
    (w_adjoint, v_adjoint), (w, v) = g, z
    total = _scaled(v, w_adjoint, v.mT)
    if _is_used(v_adjoint):
        total = total + v @ over(v.mT @ v_adjoint, gaps(w), are_equal(w)) @ v.mT
    return _into_triangle(total, UPLO)


def eigvalsh_adjoint(g: Value, w: Value, a: Value, UPLO: str) -> Value:
    _, v = eigh_op(a, UPLO=UPLO, by_scipy=False)
    return _into_triangle(_scaled(v, g, v.mT), UPLO)


def plain_eigh(a: np.ndarray, UPLO: str, by_scipy: bool = True) -> list[np.ndarray]:
    """SciPy's routine is not NumPy's, and its vectors have other signs."""
    if not by_scipy:
        return list(np.linalg.eigh(a, UPLO))
    from scipy.linalg import eigh

    return list(eigh(a, lower=UPLO == "L", check_finite=False))


def _show_eigh(show: Any, _: Any, a: str, UPLO: str, by_scipy: bool) -> str:
    if by_scipy:
        return f"{show.helper('scipy_eigh')}({a}, {UPLO!r})"
    return f"np.linalg.eigh({a}{_show_triangle(UPLO)})"


def _show_triangle(UPLO: str) -> str:
    return "" if UPLO == "L" else ", 'U'"


eigh_op: Op = routine_op(
    "eigh",
    failing_with(NOT_FINITE, plain_eigh),
    lambda a, UPLO, by_scipy: [stack_of(a, a.shape[-1]), a],
    has_many_results=True,
    show=_show_eigh,
    read={"scipy_eigh": lambda a, UPLO: eigh_op(a, UPLO=UPLO, by_scipy=True)},
    vjp=(eigh_adjoint,),
    traits=Trait.FINITE,
    batch=as_a_stack,
    samples=[(lambda a: tuple(np.linalg.eigh(a)), MATRIX)],
)

eigvalsh_op = routine_op(
    "eigvalsh",
    failing_with(NOT_FINITE, np.linalg.eigvalsh),
    lambda a, UPLO: stack_of(a, a.shape[-1]),
    show=lambda show, types, a, UPLO: f"np.linalg.eigvalsh({a}{_show_triangle(UPLO)})",
    vjp=(eigvalsh_adjoint,),
    traits=Trait.FINITE,
    batch=as_a_stack,
    samples=[(lambda a: np.linalg.eigvalsh(a, "U"), MATRIX)],
)


# Any square matrix whose eigenvalues are real.


def eig_adjoint(g: list[Value], z: list[Value], a: Value) -> Value:
    """inv(v).T @ (diag(w_adjoint) + v.T @ v_adjoint / gaps) @ v.T, for vectors of length 1"""
    (w_adjoint, v_adjoint), (w, v) = g, z
    inner = w_adjoint[..., None] * v.mT
    if _is_used(v_adjoint):
        across = v_adjoint - v * np.sum(v * v_adjoint, -2, keepdims=True)
        inner = inner + over(v.mT @ across, gaps(w), are_equal(w)) @ v.mT
    # With too few eigenvectors, as in a Jordan block, the values move infinitely fast.
    thinnest = np.min(svdvals_op(v), -1, initial=1)[..., None, None]
    is_defective = thinnest < float(np.finfo(v.dtype).eps) ** 0.75
    basis = np.where(is_defective, _eye(v), v)
    return np.linalg.solve(basis.mT, inner) * np.where(is_defective, np.nan, 1).astype(v.dtype)


def _eye(like: Value) -> Value:
    place = iota(size=like.shape[-1])
    return place[:, None] == place


def _plain_eig(a: np.ndarray) -> list[np.ndarray]:
    w, v = np.linalg.eig(a)
    if np.count_nonzero(w.imag):  # From NumPy 2.5 on, the dtype is complex in any case.
        advice = "There are no complex numbers. For a symmetric matrix, use np.linalg.eigh."
        raise LinAlgError("the matrix has eigenvalues that are not real", advice)
    return [w.real, v.real]


eig_op = routine_op(
    "eig",
    failing_with(NOT_FINITE, _plain_eig),
    lambda a: [stack_of(a, a.shape[-1]), a],
    has_many_results=True,
    show=lambda show, types, a: f"np.linalg.eig({a})",
    vjp=(eig_adjoint,),
    traits=Trait.FINITE,
    batch=as_a_stack,
    samples=[(lambda a: tuple(np.linalg.eig(a)), MATRIX + np.diag([0, 3, 6]))],
)


# Singular values.


def svd_adjoint(g: list[Value], z: list[Value], a: Value, full_matrices: bool) -> Value:
    """As for `eigh`, with the gaps and the sums of the singular values, and a term for each side
    that has more rows than columns."""
    s_adjoint, s, k = g[1], z[1], z[1].shape[-1]
    v_adjoint = g[2].mT if _is_used(g[2]) else g[2]
    u_adjoint, u = _without_completion(g[0], z[0], k)
    v_adjoint, v = _without_completion(v_adjoint, z[2].mT, k)
    total, is_zero = _scaled(u, s_adjoint, v.mT), are_zero(s)[..., None, :]

    def through(u: Value, u_adjoint: Value, v: Value) -> Value:
        seen = u.mT @ u_adjoint
        turn, sums = (seen - seen.mT) / 2, s[..., None, :] + s[..., :, None]
        inner = over(turn, gaps(s), are_equal(s)) + over(turn, sums, is_zero & is_zero.mT)
        if u.shape[-2] == k:
            return u @ inner @ v.mT
        return (u @ inner + over(u_adjoint - u @ seen, s[..., None, :], is_zero)) @ v.mT

    total = total + through(u, u_adjoint, v) if _is_used(g[0]) else total
    return total + through(v, v_adjoint, u).mT if _is_used(g[2]) else total


def svdvals_adjoint(g: Value, s: Value, a: Value) -> Value:
    u, _, vh = svd_op(a, full_matrices=False)
    return _scaled(u, g, vh)


def finite(a: np.ndarray) -> np.ndarray:
    """On an infinity, LAPACK's SVD may never return."""
    if np.count_nonzero(np.isfinite(a)) < a.size:
        raise np.linalg.LinAlgError
    return a


def _infer_svd(a: Tensor, full_matrices: bool) -> list[Tensor]:
    m, n = a.shape[-2:]
    k = sizes.minimum(m, n)
    left, right = (m, n) if full_matrices else (k, k)
    return [stack_of(a, m, left), stack_of(a, k), stack_of(a, right, n)]


svd_op: Op = routine_op(
    "svd",
    failing_with(
        NOT_FINITE, lambda a, full_matrices: list(np.linalg.svd(finite(a), full_matrices))
    ),
    _infer_svd,
    has_many_results=True,
    show=lambda show, types, a, full_matrices: f"np.linalg.svd({a}, full_matrices={full_matrices})",
    vjp=(svd_adjoint,),
    traits=Trait.FINITE,
    batch=as_a_stack,
    samples=[
        (lambda a: tuple(np.linalg.svd(a, full_matrices=False)), TALL),
        (lambda a: tuple(np.linalg.svd(a)), SIGNED),
    ],
)

svdvals_op = routine_op(
    "svdvals",
    failing_with(NOT_FINITE, lambda a: np.linalg.svdvals(finite(a))),
    lambda a: stack_of(a, sizes.minimum(*a.shape[-2:])),
    show=lambda show, types, a: f"np.linalg.svdvals({a})",
    vjp=(svdvals_adjoint,),
    traits=Trait.FINITE,
    batch=as_a_stack,
    bounds=lambda a: Range(0),
    samples=[(lambda a: np.linalg.svdvals(a), TALL)],
)


# QR.


def qr_adjoint(g: list[Value], z: list[Value], a: Value, mode: str) -> Value:
    """(q_adjoint + q @ m) @ inv(r).T, where m mirrors the lower triangle of
    r @ r_adjoint.T - q_adjoint.T @ q"""
    k = sizes.minimum(*a.shape[-2:])
    q_adjoint, q = _without_completion(g[0] + 0, z[0], k)
    r_adjoint, r = (_columns(x.mT, k)[0].mT for x in (np.triu(g[1]), z[1]))
    rest = []
    if a.shape[-1] != k:  # the further columns of `r` are q.T times those of `a`
        (r_adjoint, rest_adjoint), r = _columns(r_adjoint, k), _columns(r, k)[0]
        q_adjoint, rest = q_adjoint + _columns(a, k)[1] @ rest_adjoint.mT, [q @ rest_adjoint]
    m = lower_half(r @ r_adjoint.mT - q_adjoint.mT @ q)
    first = substitute(r, (q_adjoint + q @ (m + m.mT)).mT, lower=False).mT
    return conform(np.concatenate([first, *rest], -1), a.shape) if rest else first


def _infer_qr(a: Tensor, mode: str) -> list[Tensor]:
    m, n = a.shape[-2:]
    k = m if mode == "complete" else sizes.minimum(m, n)
    return [stack_of(a, m, k), stack_of(a, k, n)]


qr_op = routine_op(
    "qr",
    lambda a, mode: list(np.linalg.qr(a, mode)),
    _infer_qr,
    has_many_results=True,
    show=lambda show, types, a, mode: f"np.linalg.qr({a}, {mode!r})",
    vjp=(qr_adjoint,),
    traits=Trait.FINITE,
    batch=as_a_stack,
    samples=[
        (lambda a: (*np.linalg.qr(a), *np.linalg.qr(a[:4], "complete")), TALL),
        (lambda a: tuple(np.linalg.qr(a)), SIGNED),
    ],
)


# The vectors that a decomposition leaves open: flags that broadcast against each of its results.


def _open_in_eig(w: Value, v: Value) -> list[Value | None]:
    return [None, _is_repeated(w)[..., None, :]]


def _open_in_svd(u: Value, s: Value, vh: Value) -> list[Value | None]:
    def of_side(length: Size, width: Size) -> Value:
        # The vector of a 0 is as good as any outside the matrix's range.
        is_lost = are_zero(s) & (value(length) > s.shape[-1])
        return _with_completion(
            _is_repeated(s) | is_lost, width, np.any(is_lost, -1, keepdims=True)
        )

    return [of_side(*u.shape[-2:])[..., None, :], None, of_side(*vh.shape[:-3:-1])[..., None]]


def _open_in_qr(q: Value, r: Value) -> list[Value | None]:
    k = sizes.minimum(*r.shape[-2:])
    if q.shape[-1] == k:
        return [None, None]
    return [_with_completion(iota(size=k) < 0, q.shape[-1], False), None]


UNDETERMINED: dict[Op, Callable[..., list[Value | None]]] = {
    eigh_op: _open_in_eig,
    eig_op: _open_in_eig,
    svd_op: _open_in_svd,
    qr_op: _open_in_qr,
}


def plain_undetermined(x: Any, is_open: Any) -> Any:
    return np.broadcast_arrays(x, is_open)[0][()]


# It is `x`, with a derivative of NaN where `is_open`. What the result discards passes nothing back.
undetermined: Op = declare(
    "undetermined",
    plain_undetermined,
    lambda x, is_open: (x.dtype, np.dtype(bool), x.dtype),
    show=lambda show, types, x, is_open: f"{show.helper('undetermined')}({x}, {is_open})",
    read={"undetermined": lambda x, is_open: undetermined(x, is_open)},
    vjp=(lambda g, z, x, is_open: g * np.where(is_open, np.nan, z.dtype.type(1)), None),
    traits=Trait.VERTICAL,
    expand=lambda x, is_open: np.broadcast_arrays(x, is_open)[0],
)
