"""Matrix multiplication: one routine for each float type, compiled once and shared by all programs.

    i32 @matmul.f32(m, n, k,  a, a_row, a_col,  b, b_row, b_col,  c, c_row,  accumulate,
                    batch_rank, sum_rank, axes,  epilogue, epilogue_context,  poll, poll_context)

computes `C = A @ B`, or `C += A @ B`, where `A[i, p]` is `a[i*a_row + p*a_col]`. Strides count
elements and may be anything, so `x.T @ g` is the same call as `x @ g` with two numbers swapped.
C must not overlap A or B.

- `axes` has a row (size, stride in a, in b, in c) for each further axis: first those of the batch,
  then those that are summed over like k. A convolution's weight gradient is one such call.
- `epilogue(context, batch, row, rows, col, cols)`, unless null, is called once for each finished
  block of C, on any thread.
- `poll(context)`, unless null, is called every few milliseconds on the caller's thread. If it
  returns anything but 0, the product stops and returns that. Otherwise the result is 0 or
  `OUT_OF_MEMORY`.

From the outside in: plan.py decides, tasks.py loops over blocks that fit the cache, packing.py
lays them out, and tiles.py does the arithmetic.
"""

import functools

from numpy.typing import DTypeLike

from compiler.backend.cpu import threads
from compiler.backend.llvm.builder import Type, float_type
from compiler.backend.llvm.engine import Routine, shared
from compiler.backend.llvm.pieces import declaration
from compiler.backend.target import Target, host

from . import packing, plan, tasks, tiles

__all__ = ["routine"]

NEEDS = (threads.PARALLEL_FOR, threads.NUM_THREADS)


def routine(dtype: DTypeLike) -> Routine:
    """The product of float32 or of float64 matrices."""
    return _routine(float_type(dtype))


@functools.cache
def _routine(element: Type) -> Routine:
    f = plan.signature(element)
    return shared(f.name, f.declaration(), lambda: definitions(element, host()), NEEDS)


def definitions(element: Type, target: Target) -> list[str]:
    """The routine's LLVM text, which calls `NEEDS`, in two halves that are compiled at once."""
    inner = [tiles.outer_kernel(t, element, target) for t in tiles.outer_tiles(element, target)]
    inner.append(tiles.dot_kernel(tiles.dot_tile(element, target), element, target))
    inner.append(tiles.merge(element, target))
    rest = [packing.SCRATCH_DECLARATIONS, *map(declaration, inner), tasks.poll(element)]
    rest += [write(element, target) for write in (packing.pack, tasks.task, plan.entry)]
    return ["\n".join(inner), "\n".join(rest)]
