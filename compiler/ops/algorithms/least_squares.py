"""The pseudoinverse, and least squares: LAPACK finds them at any rank.

    x = lstsq(a, b)      b_adjoint = pinv(a).T @ x_adjoint

Their derivatives are those among the matrices of the same rank.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.ir import sizes
from compiler.ir.op import Op, Trait
from compiler.ir.value import Value

from ..batching import Mapped
from .decompositions import NOT_FINITE, TALL, finite, stack_of
from .delegation import calling, failing_with, routine_op


def pinv_adjoint(g: Value, p: Value, a: Value, cutoff: Value) -> Value:
    """Unlike the rule of `svd`, it has no gaps to divide by."""

    def of_tall(g: Value, p: Value, a: Value) -> Value:  # no product is as large as a @ p
        left, right = g.mT @ (p @ p.mT), p @ g.mT
        return left - a @ (p @ left) + p.mT @ (right - right @ (p @ a) - right.mT)

    is_wide = sizes.at_most(a.shape[-2], a.shape[-1])
    return of_tall(g.mT, p.mT, a.mT).mT if is_wide else of_tall(g, p, a)


pinv_op: Op = routine_op(
    "pinv",
    failing_with(NOT_FINITE, lambda a, cutoff: np.linalg.pinv(finite(a), cutoff)),
    lambda a, cutoff: stack_of(a, a.shape[-1], a.shape[-2]),
    show=lambda show, types, a, cutoff: f"np.linalg.pinv({a}, {cutoff})",
    read={"pinv": lambda a, cutoff: pinv_op(a, cutoff)},
    vjp=(pinv_adjoint, None),
    traits=Trait.FINITE,
    batch=lambda op, a, cutoff: op(a.repeated(), cutoff.aligned(a.type.ndim - 2)),
    samples=[(lambda a: (np.linalg.pinv(a), np.linalg.pinv(a.T)), TALL)],
)


def lstsq_adjoint(position: int, g: Value, x: Value, a: Value, b: Value, cutoff: Value) -> Any:
    """x = pinv(a) @ b"""
    if position == 2:
        return None
    p = pinv_op(a, cutoff)
    return p.mT @ g if position else pinv_adjoint(g @ b.mT, p, a, cutoff)


def by_the_pseudoinverse(op: Op, a: Mapped, b: Mapped, cutoff: Mapped) -> Value:
    """NumPy's `lstsq` takes no stacks, but its `pinv` does."""
    if a.is_batched or cutoff.is_batched:
        return pinv_op(a.repeated(), cutoff.value) @ b.value
    return pinv_op(a.value, cutoff.value) @ b.value


def plain_lstsq(a: np.ndarray, b: np.ndarray, cutoff: float) -> np.ndarray:
    return np.linalg.lstsq(finite(a), b, cutoff)[0]


lstsq_op: Op = routine_op(
    "lstsq",
    failing_with(NOT_FINITE, plain_lstsq),
    lambda a, b, cutoff: stack_of(a, a.shape[1], b.shape[1]),
    show=lambda show, types, *operands: f"{show.helper('least_squares')}({', '.join(operands)})",
    read={"least_squares": lambda a, b, cutoff: lstsq_op(a, b, cutoff)},
    vjp=lstsq_adjoint,
    traits=Trait.FINITE,
    batch=by_the_pseudoinverse,
)

lstsq_and_svdvals = calling(
    "lstsq_and_svdvals",
    failing_with(NOT_FINITE, lambda a, b, cutoff: np.linalg.lstsq(finite(a), b, cutoff)[::3]),
    lambda a, b, cutoff: [
        stack_of(a, a.shape[1], b.shape[1]),
        stack_of(a, sizes.minimum(*a.shape)),
    ],
)
