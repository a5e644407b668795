"""Eigenvalues, singular values and QR with NumPy's arguments, and what is read off them.

np.linalg.matrix_rank(a)   is   np.sum(np.linalg.svdvals(a) > tolerance)
"""

from __future__ import annotations

from typing import Any

from compiler.errors import LinAlgError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.decompositions import (
    eig_op,
    eigh_op,
    eigvalsh_op,
    qr_op,
    svd_op,
    svdvals_op,
)
from compiler.ops.algorithms.matrices import lower_half, slogdet_op
from compiler.ops.casts import cast
from compiler.ops.checks import require

from ..arguments import asarray, choose_from, inexact
from ..arrays.diagonals import eye
from .systems import square

EighResult, EigResult, SVDResult, QRResult = (
    type(f(np.zeros((0, 0)))) for f in (np.linalg.eigh, np.linalg.eig, np.linalg.svd, np.linalg.qr)
)


def matrices(a: Any) -> Value:
    a = inexact(a)
    if a.ndim < 2:
        raise LinAlgError(f"expected a matrix or a stack of them, not {a.type}")
    return a


def symmetric(a: Value) -> Value:
    """The matrix of which `a` holds the lower triangle."""
    return lower_half(a) + lower_half(a).mT


def _triangle(UPLO: Any) -> str:
    choose_from("UPLO", UPLO, ("L", "U", "l", "u"))
    return UPLO.upper()


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    return EighResult(*eigh_op(square(inexact(a)), UPLO=_triangle(UPLO), by_scipy=False))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Value:
    return eigvalsh_op(square(inexact(a)), UPLO=_triangle(UPLO))


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return EigResult(*eig_op(square(inexact(a))))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Value:
    return eig(a).eigenvalues


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if not compute_uv:
        return np.sort(abs(eigvalsh(a)))[..., ::-1] if hermitian else svdvals(a)
    if hermitian:
        w, v = eigh(a)
        order = np.argsort(abs(w))[..., ::-1]
        w, u = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
        return SVDResult(u, abs(w), np.where(w[..., None, :] < 0, -u, u).mT)
    a = matrices(a)
    return SVDResult(*svd_op(a, full_matrices=bool(full_matrices) and a.shape[-2] != a.shape[-1]))


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Value:
    return svdvals_op(matrices(x))


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    choose_from("mode", mode, ("reduced", "complete", "r"))
    q, r = qr_op(matrices(a), mode="complete" if mode == "complete" else "reduced")
    return r if mode == "r" else QRResult(q, r)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Value:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = asarray(A)
    if a.ndim < 2:
        return np.any(a != 0) * 1
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        usual = value(sizes.maximum(*a.shape[-2:])) * float(np.finfo(s.dtype).eps)
        tol = np.max(s, -1, initial=0) * (usual if rtol is None else asarray(rtol))
    return np.count_nonzero(s > asarray(tol)[..., None], axis=-1)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Value:
    a = matrices(x)
    problem = "an empty matrix has no condition number"
    require(value(a.shape[-2] * a.shape[-1]) > 0, problem, error="linalg")
    if p is None or p in (2, -2):
        s = svdvals(a)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        return np.where(np.isnan(ratio), np.inf, ratio)
    is_singular = slogdet_op(a := square(a))[0] == 0
    inverse = np.linalg.inv(np.where(is_singular[..., None, None], eye(a.shape[-1], dtype=bool), a))
    product = np.linalg.norm(a, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1))
    return cast(np.where(is_singular, np.inf, product), a.dtype)
