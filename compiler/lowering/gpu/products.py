"""The steps of a tiled matrix product, with whatever epilogue the kernel has.

A block of 16 × 16 threads computes a tile of the result, and each thread up to 4 × 4 of its
elements. The sum goes in chunks. For each, the block stages a tile of both operands in shared
memory, so that an element fetched once from global memory is used up to 64 times.
"""

from __future__ import annotations

from typing import NamedTuple

from ...ir.nodes import Binding
from ...kernels.ops import LOAD
from ..access import walk
from ..loops import EMPTY, LOOP
from ..steps.binding import bind
from ..steps.dependence import collisions
from ..steps.factoring import rfactor
from ..steps.names import name_of
from ..steps.nests import perfect_nest
from ..steps.reshaping import reorder, unroll
from ..steps.staging import reason_not_to_stage, stage
from ..steps.step import Kernel, extent_of, index_of, loops_in
from .planning import Axis, Plan, expected

SIDE = 16  # threads along each side of a block
ENOUGH_BLOCKS = 100  # about one for each multiprocessor
MAX_PRODUCTS = 2  # in one kernel, whose tiles must all fit in shared memory
LONG_SUM, CHUNK = 1024, 256  # few tiles with a long sum are shared out in chunks of it


class Product(NamedTuple):
    sum: list[Binding]  # its nest
    rows: list[Binding]  # the outer loops that move in one operand only,
    columns: list[Binding]  # and those that move only in the other


def tile_products(plan: Plan, kernel: Kernel, points: list[Binding]) -> bool:
    """Adds the steps, if the kernel has a matrix product large enough to gain from tiles."""
    body = points[-1].blocks[0].bindings
    found = [x for x in (_product(kernel, each, points) for each in body) if x is not None]
    if not found or any(each.op is EMPTY for each in walk(kernel.root)) or collisions(kernel.root):
        return False
    _, rows, columns = found[0]
    sums = [x.sum for x in found if (x.rows, x.columns) == (rows, columns)][:MAX_PRODUCTS]
    batches = [loop for loop in points if loop not in rows + columns]
    m, n, k, batch = (expected(*map(extent_of, x)) for x in (rows, columns, sums[0], batches))
    if min(m, n) < SIDE // 2 or k < SIDE:
        return False

    def blocks(per_thread: int) -> int:
        return batch * -(m // -(SIDE * per_thread)) * -(n // -(SIDE * per_thread))

    if blocks(1) < ENOUGH_BLOCKS // 2 and k >= LONG_SUM and len(found) == 1:
        plan.add(rfactor(plan.split(plan.collapse(sums[0]), CHUNK)[0].name))
        return True
    per_thread = next(
        (r for r in (4, 2) if blocks(r) >= ENOUGH_BLOCKS and min(m, n) >= SIDE * r), 1
    )
    if points != batches + rows + columns:
        plan.add(reorder(*map(name_of, batches + rows + columns)))
    i, j = (_tiled(plan, plan.collapse(loops), per_thread) for loops in (rows, columns))
    plan.add(reorder(*(axis.name for pair in zip(i, j) for axis in pair)))
    grid = plan.collapse([*batches, i[0], j[0]])
    plan.add(
        bind(grid.name, "blockIdx.x"),
        bind(i[1].name, "threadIdx.y"),
        bind(j[1].name, "threadIdx.x"),
    )
    plan.add(*(unroll(axis.name, jam=True) for axis in (*i[2:], *j[2:])))
    chunks = [plan.split(plan.collapse(x), 16 if per_thread == 4 or k <= 16 else 32) for x in sums]
    plan.add(*(stage(outer.name) for outer, _ in chunks))
    return True


def _tiled(plan: Plan, loop: Axis, per_thread: int) -> list[Axis]:
    """The loop as blocks, as threads, and as the elements of one thread if there are several."""
    outer, inner = plan.split(loop, SIDE * per_thread)
    return [outer, *plan.split(inner, per_thread)] if per_thread > 1 else [outer, inner]


def _product(kernel: Kernel, binding: Binding, points: list[Binding]) -> Product | None:
    """A sum of something of two loads, each of which several points have in common."""
    if binding.op is not LOOP or binding.attrs["combine"] != ("sum",):
        return None
    nest = list(perfect_nest(binding).loops)
    loads = [each for each in walk(binding) if each.op is LOAD]
    if len(loads) != 2 or loops_in(binding) != nest or binding.has_effect:
        return None
    if any(reason_not_to_stage(kernel, each) for each in loads):
        return None
    if not all(kernel.is_known_at_launch(extent_of(loop)) for loop in loops_in(binding)):
        return None
    a, b = ([x for x in points if index_of(x) in each.reads] for each in loads)
    only_a, only_b = [x for x in a if x not in b], [x for x in b if x not in a]
    if not only_a or not only_b:
        return None
    is_swapped = points.index(only_a[-1]) > points.index(only_b[-1])
    return Product(nest, only_b, only_a) if is_swapped else Product(nest, only_a, only_b)
