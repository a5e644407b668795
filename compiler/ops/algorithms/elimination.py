"""The loops behind `np.linalg`: Gaussian elimination and Cholesky's method.

    for k in range(n):
        swap row k with the row below it whose item in column k is largest
        a[k + 1:, k + 1:] -= a[k + 1:, k, None] / a[k, k] * a[k, k + 1:]

They are lowerings, which come after differentiation, so no tape ever records their iterations. They
are written as kernels, whose indices need no checks. As in NumPy, they work in float64.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from compiler.ir import sizes
from compiler.ir.polynomials import Size
from compiler.ir.structured import repeat
from compiler.ir.types import Shape
from compiler.ir.value import Value
from compiler.kernels.build import compute, load, reduce, scatter

from ..casts import cast, weaken
from ..checks import as_size, require
from ..shapes import zeros
from ..subscripts import assign
from .routines import routine

SINGULAR = "the matrix is singular"
NOT_POSITIVE = "the matrix is not positive definite\nA small multiple of np.eye(n) may mend it."


def _for_each(method: Callable[[Value], list[Value]], a: Value, *shapes: Shape) -> list[Value]:
    """Applies `method` to each matrix of a stack. `shapes` are those of its results."""
    batch, wide = a.shape[:-2], cast(a, float)
    if not batch:
        return [cast(result, a.dtype) for result in method(wide)]
    count = sizes.product(batch)
    stack = np.reshape(wide, (count, *a.shape[-2:]))

    def one(i: Value, *outs: Value) -> list[Value]:
        return [assign(out, i, result) for out, result in zip(outs, method(stack[i]))]

    outs = repeat(count, [zeros((count, *shape), a.dtype) for shape in shapes], one)
    return [np.reshape(out, batch + shape) for out, shape in zip(outs, shapes)]


def _after(k: Value, n: Size) -> Size:
    return n - as_size(k) - 1


def _with_row(a: Value, k: Value, row: Value) -> Value:
    return scatter(a, row.shape, lambda j: (k, j, load(row, j)), "set")


def _row(a: Value, k: Value) -> Value:
    return compute(a.shape[1:], lambda j: load(a, k, j))


def _eliminate(a: Value) -> list[Value]:
    """Makes the first n columns upper triangular, and gives the sign of the swaps too.

    What lies below the diagonal is left as it is, and never read again.
    """
    n, m = a.shape

    def clear_column(k: Value, a: Value, sign: Value) -> list[Value]:
        def better(i: Value, best: Value) -> list[Value]:
            is_larger = abs(load(a, k + 1 + i, k)) > abs(load(a, best, k))
            return [weaken(np.where(is_larger, k + 1 + i, best))]

        (best,) = repeat(_after(k, n), [k], better)
        top, row, pivot = _row(a, k), _row(a, best), load(a, best, k)
        swapped = _with_row(_with_row(a, best, top), k, row)
        divisor = np.where(pivot == 0, -1, -pivot)
        factors = compute((_after(k, n),), lambda i: load(swapped, k + 1 + i, k) / divisor)

        def subtract(i: Value, j: Value) -> tuple[Value, ...]:
            return k + 1 + i, k + 1 + j, load(factors, i) * load(row, k + 1 + j)

        cleared = scatter(swapped, (_after(k, n), _after(k, m)), subtract, "add")
        return [cleared, np.where(best == k, sign, -sign)]

    return repeat(n, [a, np.float64(1)], clear_column)


@routine
def solve(a: Value, b: Value) -> Value:
    n, columns = b.shape[-2:]

    def solve_one(both: Value) -> list[Value]:
        upper, _ = _eliminate(both)

        def substitute(k: Value, x: Value) -> list[Value]:
            pivot = load(upper, k, k)
            require(pivot != 0, SINGULAR, error="linalg")

            def unknown(j: Value) -> Value:
                def term(i: Value) -> Value:
                    return load(upper, k, k + 1 + i) * load(x, k + 1 + i, j)

                return (load(upper, k, n + j) - reduce("sum", (_after(k, n),), term)) / pivot

            return [_with_row(x, k, compute((columns,), unknown))]

        return repeat(n, [zeros((n, columns))], substitute, reverse=True)

    return _for_each(solve_one, np.concatenate([a, b], -1), (n, columns))[0]


def _sign_and_logarithm(a: Value) -> list[Value]:
    upper, swaps = _eliminate(a)

    def include(k: Value, sign: Value, total: Value) -> list[Value]:
        pivot = load(upper, k, k)
        sign = np.where(pivot == 0, 0, np.where(pivot < 0, 0 - sign, sign))
        return [sign, total + np.log(abs(pivot))]

    return repeat(a.shape[0], [swaps, np.float64(0)], include)


@routine
def slogdet(a: Value) -> list[Value]:
    return _for_each(_sign_and_logarithm, a, (), ())


@routine
def det(a: Value) -> Value:
    def det_one(a: Value) -> list[Value]:
        sign, logarithm = _sign_and_logarithm(a)  # a product of pivots could overflow midway
        return [sign * np.exp(logarithm)]

    return _for_each(det_one, a, ())[0]


@routine
def cholesky(a: Value) -> Value:
    n = a.shape[-1]

    def factor_one(a: Value) -> list[Value]:
        def finish_column(k: Value, low: Value) -> list[Value]:
            def remainder(i: Value) -> Value:
                def term(j: Value) -> Value:
                    return load(low, k + i, j) * load(low, k, j)

                return load(a, k + i, k) - reduce("sum", (as_size(k),), term)

            column = compute((n - as_size(k),), remainder)
            require(~(load(column, 0) <= 0), NOT_POSITIVE, error="linalg")
            root = np.sqrt(load(column, 0))
            return [scatter(low, column.shape, lambda i: (k + i, k, load(column, i) / root), "set")]

        return repeat(n, [zeros((n, n))], finish_column)

    return _for_each(factor_one, a, (n, n))[0]
