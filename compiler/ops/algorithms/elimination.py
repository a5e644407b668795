"""The loops behind `np.linalg` for small matrices, and for triangular ones of any size.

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

BLOCK = 48  # rows of a large triangular system that are solved one by one
FEW_ROWS, FEW_SIDES = 160, 4  # up to either, blocks gain nothing
SINGULAR = "the matrix is singular"
NOT_POSITIVE = "the matrix is not positive definite\nA small multiple of np.eye(n) may mend it."


def _for_each(
    method: Callable[..., list[Value]], stacks: list[Value], *shapes: Shape
) -> list[Value]:
    """Applies `method` to each matrix of some stacks. `shapes` are those of its results."""
    batch, dtype, wide = stacks[0].shape[:-2], stacks[0].dtype, [cast(a, float) for a in stacks]
    if not batch:
        return [cast(result, dtype) for result in method(*wide)]
    count = sizes.product(batch)
    flat = [np.reshape(a, (count, *a.shape[-2:])) for a in wide]

    def one(i: Value, *outs: Value) -> list[Value]:
        return [assign(out, i, x) for out, x in zip(outs, method(*[a[i] for a in flat]))]

    outs = repeat(count, [zeros((count, *shape), dtype) for shape in shapes], one)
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


def _substitute(a: Value, b: Value, first: Size, lower: bool) -> list[Value]:
    """Solves a triangular system, whose right-hand sides are the columns of `b` from `first`."""
    n, columns = a.shape[0], b.shape[1] - first

    def find_row(k: Value, x: Value) -> list[Value]:
        pivot = load(a, k, k)
        require(pivot != 0, SINGULAR, error="linalg")
        start, count = (0, as_size(k)) if lower else (k + 1, _after(k, n))

        def unknown(j: Value) -> Value:
            def term(i: Value) -> Value:
                return load(a, k, start + i) * load(x, start + i, j)

            return (load(b, k, first + j) - reduce("sum", (count,), term)) / pivot

        return [_with_row(x, k, compute((columns,), unknown))]

    return repeat(n, [zeros((n, columns))], find_row, reverse=not lower)


def _substitute_by_blocks(a: Value, b: Value, lower: bool) -> list[Value]:
    """For many right-hand sides. What the rows before take from a block is a matrix product."""
    n, columns = b.shape

    def find_block(block: Value, x: Value) -> list[Value]:
        top = as_size(block) * BLOCK
        height = sizes.minimum(BLOCK, n - top)
        start, count = (0, top) if lower else (top + height, n - top - height)

        def rest(k: Value, j: Value) -> Value:
            def term(i: Value) -> Value:
                return load(a, top + k, start + i) * load(x, start + i, j)

            return load(b, top + k, j) - reduce("sum", (count,), term)

        corner = compute((height, height), lambda k, i: load(a, top + k, top + i))
        (rows,) = _substitute(corner, compute((height, columns), rest), 0, lower)
        return [scatter(x, rows.shape, lambda k, j: (top + k, j, load(rows, k, j)), "set")]

    blocks = sizes.floordiv(n + BLOCK - 1, BLOCK)
    return repeat(blocks, [zeros((n, columns))], find_block, reverse=not lower)


@routine
def substitute(a: Value, b: Value, lower: bool) -> Value:
    def substitute_one(a: Value, b: Value) -> list[Value]:
        if sizes.at_most(b.shape[0], FEW_ROWS) or sizes.at_most(b.shape[1], FEW_SIDES):
            return _substitute(a, b, 0, lower)
        return _substitute_by_blocks(a, b, lower)

    return _for_each(substitute_one, [a, b], b.shape[-2:])[0]


@routine
def solve(a: Value, b: Value) -> Value:
    def solve_one(both: Value) -> list[Value]:
        upper, _ = _eliminate(both)
        return _substitute(upper, upper, a.shape[-1], lower=False)

    return _for_each(solve_one, [np.concatenate([a, b], -1)], b.shape[-2:])[0]


def _sign_and_logarithm(a: Value) -> list[Value]:
    upper, swaps = _eliminate(a)

    def include(k: Value, sign: Value, total: Value) -> list[Value]:
        pivot = load(upper, k, k)
        sign = np.where(pivot == 0, 0, np.where(pivot < 0, 0 - sign, sign))
        return [sign, total + np.log(abs(pivot))]

    return repeat(a.shape[0], [swaps, np.float64(0)], include)


@routine
def slogdet(a: Value) -> list[Value]:
    return _for_each(_sign_and_logarithm, [a], (), ())


@routine
def det(a: Value) -> Value:
    def det_one(a: Value) -> list[Value]:
        sign, logarithm = _sign_and_logarithm(a)  # a product of pivots could overflow midway
        return [sign * np.exp(logarithm)]

    return _for_each(det_one, [a], ())[0]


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

    return _for_each(factor_one, [a], (n, n))[0]
