"""The cost model: about how long a piece of a kernel takes, and the constants that were tuned.

Nothing here decides what is allowed. With any other numbers a program gives the same results, but
for the order of its sums.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from ..ir.nodes import Binding, Block
from ..ir.polynomials import Monomial, Size, from_terms, leaves_of, terms_of
from ..ir.sizes import floordiv, product, substitute_size
from .access import remembered
from .loops import PRODUCT


@dataclass
class Tuning:
    """A cost, or an amount of work, is counted in additions."""

    typical_size: int = 128  # what an unknown size is taken to be
    # Vectors
    vector_bytes: int = 32  # of a typical register
    max_shuffled_stride: int = 4  # up to here, load the whole stretch and pick from it
    light_iteration: int = 16  # one that costs less waits for the sum of the one before
    heavy_iteration: int = 64  # one that costs more is a long chain of instructions that wait
    interleave_work = ((4, 1 << 25), (2, 1 << 21))  # from here, so many chains repay compiling
    straight_work: int = 1 << 19  # and from here, a row of four registers does with no loop
    min_column_reads: int = 1 << 14  # fewer loads with a stride do not repay a copy
    lane_sum_cost: int = 8  # of adding up a vector's lanes
    outer_loop_penalty: float = 1.15  # eight rows at a time need eight times the cache
    short_row: int = 500  # twice as many such rows still fit in the cache, and hide more waiting
    # Unrolling, and unroll-and-jam
    max_unrolled_iterations: int = 4
    max_unrolled_bindings: int = 48
    jammed_rows: int = 4  # which share their loads
    jammed_row_cost: float = 0.6  # against a row on its own
    min_jam_work: int = 1 << 15  # less does not repay compiling each row
    max_jammed_bindings: int = 12  # a longer body takes too long to compile for each row
    # Threads
    chunk_work: int = 1 << 17  # about ten microseconds: less is not worth another thread
    partial_sums: int = 16  # of a sum of rows
    # Matrix products
    min_gemm_work: int = 4096  # multiply-adds, below which the call takes longer than a loop
    min_gemm_depth: int = 16  # storing and reloading shorter sums costs more than tiles win
    long_axis: int = 24  # among axes this long, the innermost has the nearest elements
    min_epilogue_bytes: int = 1 << 21  # a smaller product is all in the cache
    # Prefetching
    min_prefetched_bytes: int = 1 << 20  # a smaller array is in the cache already
    min_prefetched_row_bytes: int = 512
    # Buffers
    max_fixed_bytes: int = 1 << 26  # a larger array is allocated when the program gets to it
    max_waste: int = 4  # an array takes no buffer of more than this many times its size


TUNING = Tuning()


@lru_cache(maxsize=1024)
def typical(size: Size) -> int:
    """A guess at a size, for choosing between schedules."""
    guess = substitute_size(size, dict.fromkeys(leaves_of(size), TUNING.typical_size))
    assert isinstance(guess, int)
    return guess if guess > 0 or isinstance(size, int) else TUNING.typical_size


@remembered
def work(binding: Binding) -> Size:
    """About how many additions' time it takes, in terms of the sizes outside it."""
    attrs = binding.attrs
    if binding.op is PRODUCT:
        axes = (attrs["rows"], attrs["columns"], attrs["depth"], *attrs["batches"], *attrs["sums"])
        return product(axis.size for axis in axes)
    if not binding.blocks:
        return binding.op.cost
    if "shape" not in attrs:
        return total(map(_work_of_block, binding.blocks))
    return work_of_iteration(binding) * product(attrs["shape"])


def work_of_iteration(loop: Binding) -> Size:
    """The work of the iteration in the middle."""
    (block,), start = loop.blocks, loop.attrs.get("start", 0)
    iteration = _work_of_block(block)
    indices = [
        (i, n) for i, n in zip(block.params, loop.attrs["shape"]) if i in leaves_of(iteration)
    ]
    return substitute_size(iteration, {index: start + floordiv(n, 2) for index, n in indices})


def _work_of_block(block: Block) -> Size:
    found = total([1, *[work(each) if each.blocks else each.op.cost for each in block.bindings]])
    if isinstance(found, int):
        return found
    local = (var for binding in block.bindings for var in binding.results)
    return substitute_size(found, dict.fromkeys(local, TUNING.typical_size))


def total(sizes: Iterable[Size]) -> Size:
    constant, terms = 0, list[tuple[Monomial, int]]()
    for size in sizes:
        if isinstance(size, int):
            constant += size
        else:
            terms += terms_of(size)
    return from_terms([*terms, ((), constant)]) if terms else constant


def iteration_cost(loop: Binding) -> int:
    """Of its text: a loop inside it counts once."""
    return sum(binding.op.cost for binding in loop.blocks[0].walk())


def iterations_of(loop: Binding) -> int:
    return max(typical(product(loop.attrs["shape"])), 1)
