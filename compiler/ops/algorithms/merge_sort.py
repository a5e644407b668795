"""The loops that sort a few items: short runs are sorted by counting, then merged in pairs.

    [5 2 | 8 1 | 7 3 | 4 ·]  →  [2 5 | 1 8 | 3 7 | 4 ·]  →  [1 2 5 8 | 3 4 7 ·]  →  ...

Each row is padded to a power of two of equal runs, with a key that sorts last. Like those of
`elimination.py`, these loops are a lowering, so no tape ever records them.
"""

from __future__ import annotations

import numpy as np

from compiler.ir import sizes
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.structured import repeat, repeat_while
from compiler.ir.types import INT
from compiler.ir.value import Value
from compiler.kernels.build import compute, load, reduce, scatter, select
from compiler.kernels.evaluate import identity_of

from ..casts import cast, weaken
from ..checks import as_size
from ..shapes import reshape, zeros
from .routines import routine

LONGEST_RUN = 16  # counting costs this many comparisons for each item, but they run as vectors


def precedes(a: Value, b: Value) -> Value:
    """`a < b`, in the order in which NaNs come last."""
    return ~_may_precede(b, a)


def _may_precede(a: Value, b: Value) -> Value:
    return (a <= b) | np.isnan(b) if a.dtype.kind == "f" else a <= b


def _count_runs(n: Size) -> Size:
    """The least power of two that cuts `n` items into short runs."""
    if isinstance(n, int):
        return 1 << (max(n - 1, 0) // LONGEST_RUN).bit_length()
    (runs,) = repeat_while(value(n) > LONGEST_RUN, [1], lambda k: [n > 2 * k * LONGEST_RUN, 2 * k])
    return sizes.maximum(as_size(runs), 1)


def _sort_runs(keys: Value) -> list[Value]:
    """An item of `keys[row, run]` goes to the place that says how many must come before it."""
    _, runs, width = keys.shape

    def rank(row: Value, run: Value, i: Value) -> Value:
        def comes_first(j: Value) -> Value:
            a, b = load(keys, row, run, j), load(keys, row, run, i)
            return cast(precedes(a, b) | (j < i) & _may_precede(a, b), int)

        return reduce("sum", (width,), comes_first)

    ranks = compute(keys.shape, rank)

    def place(row: Value, run: Value, i: Value) -> Value:
        return (row * runs + run) * width + weaken(load(ranks, row, run, i))

    moved = zeros(keys.size, keys.dtype), zeros(keys.size, int)
    items = lambda *at: load(keys, *at), lambda row, run, i: cast(run * width + i, int)
    return [
        scatter(out, keys.shape, lambda *at, item=item: (place(*at), item(*at)), "set")
        for out, item in zip(moved, items)
    ]


def _merge(keys: Value, order: Value, width: Size) -> list[Value]:
    """Merges each two neighbouring runs of `width` keys. Their positions move with them.

    Half of the items are taken from the front and half from the back. So no run is ever used up
    early, and the processor has two chains of work that do not wait for each other.
    """

    def move(merged: list[Value], to: Value, source: Value) -> list[Value]:
        items = [load(x, weaken(source)) for x in (keys, order)]
        return [scatter(out, (), lambda x=x: (to, x), "set") for out, x in zip(merged, items)]

    def merge_pair(pair: Value, *merged: Value) -> list[Value]:
        first = 2 * pair * width
        last = first + 2 * width - 1

        def move_two(k: Value, a: Value, b: Value, y: Value, z: Value, *outs: Value) -> list[Value]:
            """`a` and `b` are the heads of the two runs, and `y` and `z` their tails."""
            heads = _may_precede(load(keys, a), load(keys, b))
            tails = _may_precede(load(keys, y), load(keys, z))
            merged = move(list(outs), first + k, np.where(heads, a, b))
            merged = move(merged, last - k, np.where(tails, z, y))
            left, right = weaken(heads, INT), weaken(tails, INT)
            return [a + left, b + 1 - left, y - 1 + right, z - right, *merged]

        return repeat(width, [first, first + width, last - width, last, *merged], move_two)[4:]

    pairs = sizes.floordiv(keys.size, 2 * width)
    return repeat(pairs, [np.zeros_like(keys), np.zeros_like(order)], merge_pair)


@routine
def merge_sort(x: Value, axis: int) -> Value:
    """Runs of items are merged in pairs, until each row is one run."""
    x = np.moveaxis(x, axis, -1)
    count, n = sizes.product(x.shape[:-1]), x.shape[-1]
    rows, runs = reshape(x, shape=(count, n)), _count_runs(n)
    width = sizes.floordiv(n + runs - 1, runs)
    padding = x.dtype.type(np.nan) if x.dtype.kind == "f" else identity_of("min", x.dtype)

    def key(row: Value, run: Value, i: Value) -> Value:
        at = run * width + i
        return select(at < n, lambda: load(rows, row, at), lambda: padding)

    def double(length: Value, keys: Value, order: Value) -> list[Value]:
        return [2 * length < n, 2 * length, *_merge(keys, order, sizes.maximum(as_size(length), 1))]

    keys, order = _sort_runs(compute((count, runs, width), key))
    if runs != 1:
        order = repeat_while(value(runs) > 1, [width, keys, order], double)[-1]
    order = compute((count, n), lambda row, i: load(order, row * runs * width + i))
    return np.moveaxis(reshape(order, shape=x.shape), -1, axis)
