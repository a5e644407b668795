"""The automatic schedule for a CPU. Each rule looks at a kernel, and answers with steps.

call_the_library    tensorize("k")                    of its formula
sum_rows_in_parts   rfactor("i", parts=16)
merge_axes          collapse("i", "j")                of its loops, in this order
use_vectors         vectorize("ij")                   which has a file of its own
use_threads         parallel("ij")
unroll_short_loops  unroll("k")
prefetch_next_rows  prefetch("i")
"""

from __future__ import annotations

from collections.abc import Callable

from ...ir.nodes import Binding
from ...ir.polynomials import Size
from ...ir.sizes import product
from ...kernels.ops import COMPUTE
from ..costs import TUNING, iterations_of, typical, work
from ..loops import LOOP
from ..steps.factoring import rfactor
from ..steps.flattening import flattened, only_loop_in
from ..steps.gemm import tensorize
from ..steps.marking import parallel, prefetch
from ..steps.names import name_of
from ..steps.reshaping import collapse, unroll
from ..steps.step import Kernel, Step, extent_of, loops_in
from .epilogues import finish_each_tile
from .legality import can_use_threads
from .parts import rows_of
from .prefetch import with_prefetches
from .products import Product, products_in, reason_for_loops


def call_the_library(kernel: Kernel, reject: Callable[[str], None]) -> Step | None:
    """reduce_sum(k, lambda p: a[i, p] * b[p, j])  →  a packed and tiled matrix product"""
    chosen: list[Product] = []
    for found in products_in(kernel.root).values():
        if reason := found if isinstance(found, str) else reason_for_loops(found, kernel.root):
            reject(reason)
        elif isinstance(found, Product):
            chosen.append(found)
    if not chosen:
        return None
    sums = [kernel.names.of[found.total.blocks[0].params[0]] for found in chosen]
    plain, (total, free, *_) = tensorize(*sums), chosen[0]
    size = product(extent for _, extent in free) * total.result.type.dtype.itemsize
    is_cached = isinstance(size, int) and size < TUNING.min_epilogue_bytes
    if is_cached or not finish_each_tile(plain.apply(kernel, None)):
        return plain
    return tensorize(*sums, epilogue=True)


def sum_rows_in_parts(kernel: Kernel) -> Step | None:
    """total += row(i)  →  partial[part] += row(i);  total = partial.sum(axis=0)"""
    formula, shape = kernel.root, kernel.root.attrs["shape"]
    if formula.op is not COMPUTE or not shape or not rows_of(formula) or _is_small(work(formula)):
        return None
    # Each part clears a row and has it added up, so it should take a few rows itself.
    if typical(product(shape)) < 2 * min(typical(shape[0]), TUNING.partial_sums):
        return None
    parts = min(shape[0], TUNING.partial_sums) if isinstance(shape[0], int) else TUNING.partial_sums
    return rfactor(kernel.names.of[formula.blocks[0].params[0]], parts=max(parts, 1))


def merge_axes(kernel: Binding) -> list[Step]:
    """for i: for j: x[i, j]  →  one loop over all of x

    A long loop has one tail and one start, where many short ones have many.
    """
    runs: dict[Binding, tuple[Binding, list[str]]] = {}  # by their outermost loops
    for loop in reversed(loops_in(kernel)):
        if inner := only_loop_in(loop):
            rest, names = runs.get(inner, (inner, [name_of(inner)]))
            if flat := flattened(loop, rest):
                runs.pop(inner, None)
                runs[loop] = flat, [name_of(loop), *names]
    return [collapse(*names) for _, names in reversed(runs.values())]


def use_threads(kernel: Binding) -> list[Step]:
    """for i in range(n): ...  →  the iterations in chunks, shared among the cores"""
    return [] if reason_for_one_thread(kernel) else [parallel(name_of(kernel))]


def reason_for_one_thread(kernel: Binding) -> str:
    if _is_small(work(kernel)):
        return "it ends before a second would start"
    return "" if can_use_threads(kernel) else "two iterations may write the same element"


def _is_small(amount: Size) -> bool:
    return isinstance(amount, int) and amount < 2 * TUNING.chunk_work


def unroll_short_loops(kernel: Binding) -> list[Step]:
    """for k in range(3): ...  →  the body three times

    Each copy knows its index, so a row of three stays in registers.
    """
    steps: list[Step] = []
    _length(kernel, steps)
    return steps


def _length(binding: Binding, steps: list[Step]) -> int:
    """About how many instructions it will be written as, after the steps that this adds."""
    inside = sum([_length(each, steps) for block in binding.blocks for each in block.bindings])
    if binding.op is LOOP and binding.attrs["interleave"]:
        inside *= 1 + 2 * binding.attrs["interleave"]
    elif binding.op is LOOP and _is_short(binding, binding.op.cost + inside):
        steps.append(unroll(name_of(binding)))
        inside *= iterations_of(binding)
    return binding.op.cost + inside


def _is_short(loop: Binding, length: int) -> bool:
    iterations = extent_of(loop)
    if not isinstance(iterations, int) or iterations > TUNING.max_unrolled_iterations:
        return False
    return iterations == 1 or iterations_of(loop) * length <= TUNING.max_unrolled_bindings


def prefetch_next_rows(loop: Binding) -> list[Step]:
    """for k: x[i, k]  →  also ask for x[i + 1, k], in a later pass over the row"""
    if loop.op is not LOOP or loop.attrs["interleave"]:
        return []
    own = [prefetch(name_of(loop))] if with_prefetches(loop) is not loop else []
    return own + [step for each in loop.blocks[0].bindings for step in prefetch_next_rows(each)]
