"""SciPy's twins of the decompositions, and what it builds on them.

eigh(a, b)   is   that of  inv(low) @ a @ inv(low).T,   where  low = cholesky(b)
"""

from __future__ import annotations

from typing import Any

from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.structured import repeat_while
from compiler.ir.value import Value
from compiler.ops.algorithms.decompositions import eigh_op
from compiler.ops.algorithms.matrices import substitute
from compiler.ops.casts import cast, stop_gradient, weaken
from compiler.ops.checks import Provided, conform, require

from ..arguments import asarray, choose_from, expect_ndim, promoted
from ..arrays.creation import finite
from ..arrays.diagonals import eye
from ..linalg import decompositions as numpys
from ..linalg.least_squares import fit, pseudoinverse
from ..linalg.systems import square

MAX_STEPS = 100  # towards a square root, each of which at least halves the error


def operand(x: Any, check_finite: Any) -> Value:
    x = expect_ndim(asarray(x), 1, 2)
    x = cast(x, np.promote_types(x.dtype, np.float32))  # as SciPy picks its LAPACK routine
    return finite(x) if check_finite else x


def matrix(a: Any, check_finite: Any) -> Value:
    return expect_ndim(operand(a, check_finite), 2, 2)


def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
) -> Any:
    a, UPLO, low = square(matrix(a, check_finite)), "L" if lower else "U", None
    if b is not None:
        a, b = promoted(a, conform(matrix(b, check_finite), a.shape))
        low = np.linalg.cholesky(b if lower else b.T)
        half = substitute(low, numpys.symmetric(a if lower else a.T), lower=True)
        a = substitute(low, half.T, lower=True)
    chosen = slice(None)
    if subset_by_index is not None:
        first, last = map(value, subset_by_index)
        ok = (first >= 0) & (first <= last) & (last < a.shape[0])
        require(ok, "`subset_by_index` is out of order or out of bounds", error="value")
        chosen = slice(first, last + 1)
    if eigvals_only:
        return np.linalg.eigvalsh(a, UPLO)[chosen]
    w, v = eigh_op(a, UPLO=UPLO, by_scipy=low is None)  # with `b`, SciPy uses NumPy's routine
    w, v = (w, v) if subset_by_index is None else (w[chosen], v[:, chosen])
    return w, v if low is None else substitute(low.T, v, lower=False)


def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    check_finite: Any = True,
    subset_by_index: Any = None,
) -> Value:
    options = {"lower": lower, "check_finite": check_finite, "subset_by_index": subset_by_index}
    return eigh(a, b, eigvals_only=True, **options)


def svd(
    a: Any, full_matrices: Any = True, compute_uv: Any = True, *, check_finite: Any = True
) -> Any:
    found = numpys.svd(matrix(a, check_finite), full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


def svdvals(a: Any, *, check_finite: Any = True) -> Value:
    return numpys.svdvals(matrix(a, check_finite))


def qr(a: Any, *, mode: str = "full", check_finite: Any = True) -> tuple[Value, ...]:
    choose_from("mode", mode, ("full", "economic", "r"))
    q, r = numpys.qr(matrix(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


def pinv(a: Any, *, atol: Any = None, rtol: Any = None, check_finite: Any = True) -> Value:
    return pseudoinverse(matrix(a, check_finite), rtol, atol)


def pinvh(a: Any, atol: Any = None, rtol: Any = None, lower: Any = True) -> Value:
    a = square(matrix(a, True))
    return pseudoinverse(numpys.symmetric(a if lower else a.T), rtol, atol)


def lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: Any = True) -> tuple[Any, ...]:
    a, b = promoted(matrix(a, check_finite), operand(b, check_finite))
    x, misfit, rank, s = fit(a, b, float(np.finfo(a.dtype).eps) if cond is None else cond)
    if b.ndim == 1 and not sizes.at_most(*a.shape):
        # SciPy gives a number or else an empty array, but a rank is fixed when compiling.
        problem = "this fit has no residual: the matrix is not tall, or not of full rank"
        advice = "Compute it as `np.sum((a @ x - b) ** 2)`."
        residual = Provided(np.sum(misfit), value(misfit.size) > 0, f"{problem}\n{advice}")
        return x, residual, weaken(rank), s
    return x, misfit, weaken(rank), s


def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Value:
    return np.linalg.norm(finite(asarray(a)), ord, axis, keepdims)


def polar(a: Any, side: str = "right") -> tuple[Value, Value]:
    choose_from("side", side, ("right", "left"))
    u, s, vh = numpys.svd(matrix(a, True), False)
    return u @ vh, vh.T * s @ vh if side == "right" else u * s @ u.T


def orthogonal_procrustes(A: Any, B: Any, check_finite: Any = True) -> tuple[Value, Value]:
    a = matrix(A, check_finite)
    u, s, vh = numpys.svd(a.T @ conform(matrix(B, check_finite), a.shape))
    return u @ vh, np.sum(s)


def sqrtm(A: Any) -> Value:
    """Denman and Beavers's iteration, which has no eigenvectors to go wrong at repeated values."""
    given = square(matrix(A, True))
    a, one = cast(given, float), eye(given.shape[0])
    scale = np.max(abs(stop_gradient(a)), initial=1e-300)

    def step(count: Value, left: Value, y: Value, z: Value) -> list[Value]:
        new = (y + np.linalg.inv(z)) / 2
        has_arrived = np.max(abs(new - y), initial=0) <= 1e-9 * np.max(abs(new), initial=0)
        left = weaken(np.where(has_arrived, left - 1, left))
        return [(left > 0) & (count < MAX_STEPS), count + 1, left, new, (z + np.linalg.inv(y)) / 2]

    # Each further step from the root doubles the number of its derivatives that are right.
    _, left, root, _ = repeat_while(True, [0, 4, a / scale, one], step)
    problem = "the matrix has no real square root\nIts eigenvalues must not be negative."
    require(left == 0, problem, error="linalg")
    return cast(root * np.sqrt(scale), given.dtype)


FUNCTIONS = (
    *(eigh, eigvalsh, svd, svdvals, qr),
    *(pinv, pinvh, lstsq, norm, polar, orthogonal_procrustes, sqrtm),
)
