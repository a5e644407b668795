"""The solvers of `scipy.linalg` that Gaussian processes and filters are written with.

cho_solve((low, True), b)   is   solve_triangular(low.T, solve_triangular(low, b, lower=True))
"""

from __future__ import annotations

import itertools
import math
from types import ModuleType
from typing import Any

from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.structured import repeat
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.matrices import substitute
from compiler.ops.casts import cast, stop_gradient
from compiler.ops.checks import as_extent, conform, require

from ..arguments import asarray, choose_from, expect_ndim, inexact, promoted
from ..arrays.diagonals import eye, tri
from ..linalg.systems import square
from . import decompositions
from .decompositions import matrix, operand

# The series for `expm`, in rows of four terms: 0.5 ** 16 / 16! is far below rounding.
TAYLOR = np.reshape([1 / math.factorial(k) for k in range(16)], (4, 4))


def solve(a: Any, b: Any, *, check_finite: Any = True, assume_a: Any = None) -> Value:
    choose_from("assume_a", assume_a, (None, "gen", "general", "sym", "symmetric", "pos"))
    a = matrix(a, check_finite)
    if assume_a == "pos":
        return cho_solve(cho_factor(a, check_finite=False), b, check_finite=check_finite)
    if assume_a in ("sym", "symmetric"):  # only the upper triangle is read
        a = np.triu(a) + np.triu(a, 1).T
    return np.linalg.solve(a, operand(b, check_finite))


def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    *,
    check_finite: Any = True,
) -> Value:
    choose_from("trans", trans, (0, 1, 2, "N", "T", "C"))
    a, b = promoted(square(matrix(a, check_finite)), operand(b, check_finite))
    n, rows = a.shape[0], b.shape[0]
    require(value(n) == rows, "cannot solve {} equations for {} values", n, rows, error="shape")
    a = np.where(eye(n, dtype=bool), 1, a) if unit_diagonal else a
    a, lower = (a, bool(lower)) if trans in (0, "N") else (a.T, not lower)
    b = conform(b, (n, *b.shape[1:]))
    return (
        substitute(a, b, lower=lower)
        if b.ndim == 2
        else substitute(a, b[:, None], lower=lower)[:, 0]
    )


def cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Value:
    return np.linalg.cholesky(matrix(a, check_finite), upper=not lower)


def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> tuple[Value, bool]:
    a = matrix(a, check_finite)
    factor, below = cholesky(a, lower, check_finite=False), tri(a.shape[0], dtype=bool)
    return np.where(below if lower else below.T, factor, a), bool(lower)


def cho_solve(c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Value:
    c, lower = c_and_lower
    y = solve_triangular(c, b, int(not lower), lower, check_finite=check_finite)
    return solve_triangular(c, y, int(bool(lower)), lower, check_finite=False)


def inv(a: Any, *, check_finite: Any = True) -> Value:
    return np.linalg.inv(matrix(a, check_finite))


def det(a: Any, *, check_finite: Any = True) -> Value:
    return np.linalg.det(matrix(a, check_finite).astype(float))


def expm(A: Any) -> Value:
    """exp(a) is exp(a / 2) squared, so halve `a` until its Taylor series is short."""
    given = square(expect_ndim(inexact(A), 2, 2))
    a, one = cast(given, float), eye(given.shape[0])
    norm = np.max(np.sum(abs(stop_gradient(a)), 0), initial=0.5)
    halvings = cast(np.ceil(np.log2(np.where(np.isfinite(norm), norm, 1))) + 1, int)
    small = a / 2.0**halvings
    second = small @ small
    third, fourth, weights = second @ small, second @ second, asarray(TAYLOR)

    def four_terms(k: Any) -> Value:
        return value(sum(weights[k, r] * x for r, x in enumerate((one, small, second, third))))

    # Horner's rule in the fourth power needs a third of the products.
    series = repeat(3, [four_terms(3)], lambda k, e: [four_terms(k) + fourth @ e], reverse=True)
    return cast(repeat(as_extent(halvings), series, lambda _, e: [e @ e])[0], given.dtype)


def block_diag(*arrs: Any) -> Value:
    blocks = [expect_ndim(np.atleast_2d(x), 2, 2) for x in promoted(*arrs)]
    edges = list(itertools.accumulate((x.shape[1] for x in blocks), initial=0))
    widths = [((0, 0), (start, edges[-1] - end)) for start, end in itertools.pairwise(edges)]
    return np.concatenate([np.pad(x, width) for x, width in zip(blocks, widths)])


def register(linalg: ModuleType) -> None:
    solvers = (solve, solve_triangular, cholesky, cho_factor, cho_solve, inv)
    for staged in (*solvers, det, expm, block_diag, *decompositions.FUNCTIONS):
        implements(getattr(linalg, staged.__name__))(staged)
