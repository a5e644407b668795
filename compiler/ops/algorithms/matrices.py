"""The primitives of linear algebra.

    x = solve(a, b)      b_adjoint = solve(a.T, g),   a_adjoint = -b_adjoint @ x.T

These are primitives: the derivative of an answer is far cheaper than that of the elimination which
found it. Each rule uses only these same primitives, so it differentiates again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.ir.op import Op, Trait, always, value
from compiler.ir.ranges import Range
from compiler.ir.structured import branch, repeat
from compiler.ir.types import Tensor
from compiler.ir.value import Value

from ..batching import Mapped, as_a_stack, one_axis_later
from ..elementwise import SIGNED
from ..reductions import Axes, keep_axes, show_axes, sum_
from ..shapes import iota, zeros
from ..subscripts import assign
from ..transcendental import towards
from . import elimination
from .delegation import by_size, calling, calling_checked, failing_with

MATRIX = np.array([[0.2, 1.3, -0.4], [1.1, 0.3, 0.5], [-0.6, 0.4, 1.2]])  # its rows need swapping
SMALL = 64  # up to this many rows, our own loops are done before a call of LAPACK would be
BLOCK = 32  # of a triangular matrix, below which halving it again gains nothing


def _by_size(
    name: str, routine: Callable[..., Any], infer: Any, loops: Any, fails: str = "", **parts: Any
) -> Op:
    """An op that is lowered to loops for a small matrix, and else to a call of its reference."""
    call = calling_checked(name, routine, fails) if fails else calling(name, routine, infer)
    lower = by_size(lambda a, *_: (a.shape[-1], SMALL), loops, call)
    reference = failing_with(fails, routine) if fails else routine
    return Op(name, infer, reference, lower=lower, pattern="matrices", **parts)


def as_more_columns(op: Op, a: Mapped, b: Mapped, **attrs: Any) -> Value:
    """Examples that share the matrix are more right-hand sides, so it is factored only once."""
    if a.is_batched:
        return as_a_stack(op, a, b, **attrs)
    *rows, columns = b.type.shape
    x = op(a.value, np.moveaxis(b.value, 0, -2).reshape((*rows, b.size * columns)), **attrs)
    return np.moveaxis(x.reshape((*rows, b.size, columns)), -2, 0)


solve_op = _by_size(
    "solve",
    np.linalg.solve,
    lambda a, b: b,
    elimination.solve,
    fails=elimination.SINGULAR,
    show=lambda show, types, a, b: f"np.linalg.solve({a}, {b})",
    vjp=(  # a @ x = b
        lambda g, x, a, b: -np.linalg.solve(a.mT, g) @ x.mT,
        lambda g, x, a, b: np.linalg.solve(a.mT, g),
    ),
    traits=Trait.FINITE,  # a singular matrix is an error
    batch=as_more_columns,
    samples=[(lambda a, b: np.linalg.solve(a, b), MATRIX, MATRIX.T[:, :2])],
    effect=always,
)


def cofactors(a: Value, determinant: Value) -> Value:
    """The derivatives of the determinant. They exist where the inverse does not."""
    n, column = a.shape[-1], iota(size=a.shape[-1])
    if n == 0:
        return a

    def one_by_one() -> list[Value]:
        def cofactor(k: Value, out: Value) -> list[Value]:
            i, j = k // n, k % n
            return [assign(out, (..., i, j), det_op(assign(a, (..., i, slice(None)), column == j)))]

        return repeat(n * n, [zeros(a.shape, a.dtype)], cofactor)

    # The inverse is quick, but near a singular matrix its own derivatives cancel to noise.
    # Hadamard's bound, the product of the rows' lengths, says how near that is. A larger matrix is
    # often far below the bound and sound, and would pay n ** 5 for the care.
    sign, logarithm = slogdet_op(a)
    flat = logarithm < np.sum(np.log(np.sum(a * a, -1)), -1) / 2 + np.log(1e-4)
    careful = np.any((sign == 0) | flat & (value(n) <= 8))
    return branch(
        careful, one_by_one, lambda: [determinant[..., None, None] * np.linalg.inv(a).mT]
    )[0]


det_op = _by_size(
    "det",
    np.linalg.det,
    lambda a: Tensor(a.shape[:-2], a.dtype),
    elimination.det,
    show=lambda show, types, a: f"np.linalg.det({a})",
    vjp=(lambda g, z, a: g[..., None, None] * cofactors(a, z),),
    traits=Trait.FINITE,
    batch=as_a_stack,
    samples=[(lambda a: np.linalg.det(a), MATRIX)],
)

slogdet_op = _by_size(
    "slogdet",
    lambda a: list(np.linalg.slogdet(a)),
    lambda a: [Tensor(a.shape[:-2], a.dtype)] * 2,
    elimination.slogdet,
    has_many_results=True,
    show=lambda show, types, a: f"np.linalg.slogdet({a})",
    vjp=(lambda g, z, a: g[1][..., None, None] * np.linalg.inv(a).mT,),
    batch=as_a_stack,
    samples=[(lambda a: tuple(np.linalg.slogdet(a)), MATRIX)],
)


def solve_triangular(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    """Only one triangle of `a` is read. NumPy has no such routine, but by halves nearly all of the
    work is its matrix product."""
    x = np.array(b, order="C")
    _substitute_in_place(a, x, lower)
    return x


def _substitute_in_place(a: np.ndarray, x: np.ndarray, lower: bool) -> None:
    n = a.shape[-1]
    if n > BLOCK:
        first, second = (slice(n // 2), slice(n // 2, n))[:: 1 if lower else -1]
        _substitute_in_place(a[..., first, first], x[..., first, :], lower)
        x[..., second, :] -= a[..., second, first] @ x[..., first, :]
        _substitute_in_place(a[..., second, second], x[..., second, :], lower)
    else:  # no rows of an upper triangle are ever swapped
        rows = slice(None, None, -1 if lower else 1)
        x[..., rows, :] = np.linalg.solve(np.triu(a[..., rows, rows]), x[..., rows, :])


def _into_the_triangle(g: Value, x: Value, a: Value, b: Value, lower: bool) -> Value:
    return (np.tril if lower else np.triu)(-substitute(a.mT, g, lower=not lower) @ x.mT)


substitute: Op = Op(
    "solve_triangular",
    infer=lambda a, b, lower: b,
    evaluate=failing_with(elimination.SINGULAR, solve_triangular),
    show=lambda show, types, a, b, lower: (
        f"{show.helper('solve_triangular')}({a}, {b}, lower={lower})"
    ),
    read={"solve_triangular": lambda a, b, lower: substitute(a, b, lower=lower)},
    vjp=(_into_the_triangle, lambda g, x, a, b, lower: substitute(a.mT, g, lower=not lower)),
    pattern="matrices",
    traits=Trait.FINITE,
    batch=as_more_columns,
    lower=elimination.substitute,
    effect=always,
)


def lower_half(a: Value) -> Value:
    """The lower triangle, with half of the diagonal."""
    return (np.tril(a) + np.tril(a, -1)) / 2


def cholesky_adjoint(g: Value, low: Value, a: Value) -> Value:
    """Only the lower triangle of `a` is read, so it alone has a derivative."""
    s = lower_half(low.mT @ np.tril(g))
    s = substitute(low.mT, substitute(low.mT, s, lower=False).mT, lower=False)
    return lower_half(s + s.mT)


cholesky_op = _by_size(
    "cholesky",
    np.linalg.cholesky,
    lambda a: a,
    elimination.cholesky,
    fails=elimination.NOT_POSITIVE,
    show=lambda show, types, a: f"np.linalg.cholesky({a})",
    vjp=(cholesky_adjoint,),
    traits=Trait.FINITE,
    batch=as_a_stack,
    samples=[(lambda a: np.linalg.cholesky(a), MATRIX @ MATRIX.T)],
    effect=always,
)


def along_the_unit_vector(g: Value, z: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    """x / z, and 0 where z is 0"""
    return towards(keep_axes(g, x, axis), keep_axes(z, x, axis), x)


def _length(x: Any, axis: Axes, keepdims: bool) -> Any:
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def _show_length(_: Any, types: Sequence[Tensor], x: str, axis: Axes, keepdims: bool) -> str:
    return f"np.linalg.vector_norm({x}{show_axes(types[0], axis, keepdims)})"


# The usual norm is a primitive, since the derivative of its square root is not finite at the tip.
length = Op(
    "norm",
    infer=sum_.infer,
    evaluate=_length,
    show=_show_length,
    vjp=(along_the_unit_vector,),
    traits=Trait.VERTICAL,
    bounds=lambda x: Range(0),
    pattern="reduction",
    squared=lambda x, axis, keepdims: np.sum(x * x, axis, keepdims=keepdims),
    batch=one_axis_later,
    lower=_length,
    samples=[(lambda x: np.linalg.norm(x, axis=1) * np.linalg.norm(x), SIGNED)],
)
