"""The automatic schedule: for one kernel, the steps that a person would have written.

A kernel is a perfect nest of independent *points*, around a body that may have *inner* loops.

    no inner loops     a thread for each point
    along a row        threadIdx.x walks the row, and threadIdx.y takes several points
    down a column      threadIdx.x takes neighbouring points, and threadIdx.y walks the columns

The choice always gives threadIdx.x the loop whose elements are neighbours in memory, so that the
loads of a warp coalesce. A total over the points is first made into two kernels, by `rfactor`.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...ir.nodes import Binding, Block
from ...ir.polynomials import leaves_of
from ...ir.structured import if_
from ...kernels.ops import LOAD
from ..access import offset_of, stride_of, walk
from ..grids import WARP
from ..loops import LOOP, STORE
from ..steps.binding import bind
from ..steps.dependence import collisions
from ..steps.factoring import rfactor
from ..steps.nests import perfect_nest
from ..steps.reshaping import reorder, unroll
from ..steps.step import Kernel, Step, extent_of, index_of, loops_in
from .planning import BUSY_THREADS, THREADS, Axis, Plan, expected, power_of_two
from .products import tile_products

SHORT_LOOP = 8  # iterations, which are too few to share among threads
PER_THREAD = 8  # terms of a long sum, before the threads add theirs up


def choose_steps(kernel: Kernel) -> list[Step]:
    plan, root = Plan(), kernel.root
    if _adds_to_rows(root):
        _give_each_part_a_row(plan, kernel)
        return plan.steps
    points = _independent_nest(root)
    if not root.results and tile_products(plan, kernel, points):
        return plan.steps
    inner = list(_inner_nests(points[-1].blocks[0]))
    count = expected(*map(extent_of, points))
    longest = max((expected(*map(extent_of, nest)) for nest in inner), default=0)
    is_column = _is_down_columns(points[-1], inner)
    along, across = _share_threads(count, longest, is_column)
    if along > 1 and not all(kernel.is_known_at_launch(extent_of(x)) for x in loops_in(root)):
        across, is_column = 1, False  # threads that wait for each other must loop equally often

    if root.results and along == 1:
        _sum_across_threads(plan, plan.collapse(points), root)
    elif root.results:
        plan.add(rfactor(plan.collapse(points).name))
    elif count * along < BUSY_THREADS // 8 and (long := _long_sum(kernel, points, inner, along)):
        plan.add(rfactor(plan.split(plan.collapse(long), along * PER_THREAD)[0].name))
    else:
        x, y = "threadIdx.x", "threadIdx.y"
        _bind_points(plan, plan.collapse(points), across, x if is_column or along == 1 else y)
        for nest in inner if along > 1 else ():
            _deal_out(plan, plan.collapse(nest), along, y if is_column else x)
    return plan.steps


def _share_threads(count: int, longest: int, is_column: bool) -> tuple[int, int]:
    """How many threads of a block walk along the inner loops, and how many take other points."""
    wanted = power_of_two(BUSY_THREADS // max(count, 1))  # for each point, to fill the device
    if is_column:
        across = min(WARP, power_of_two(count))
        along = min(wanted, power_of_two(longest // 4), 2 * THREADS // across)
    else:
        along = min(
            max(wanted, WARP, longest // 16), longest if longest > 2 * SHORT_LOOP else wanted
        )
        along = min(power_of_two(along), power_of_two(longest), THREADS)
        across = min(THREADS // along, power_of_two(count))
    if longest < SHORT_LOOP or along == 1:
        return 1, THREADS
    return along, across


def _adds_to_rows(loop: Binding) -> bool:
    """Whether its iterations add to the same elements, at places that the loops alone decide."""
    return any(not store.attrs["scattered"] for store in collisions(loop))


def _independent_nest(outermost: Binding) -> list[Binding]:
    loops = [outermost]
    for loop in perfect_nest(outermost).loops[1:]:
        if _adds_to_rows(loop) != _adds_to_rows(outermost) or not _is_rectangular(loop, outermost):
            break
        loops.append(loop)
    return loops


def _is_rectangular(loop: Binding, outermost: Binding) -> bool:
    return all(leaf in outermost.reads for leaf in leaves_of(extent_of(loop)))


def _inner_nests(block: Block) -> Iterator[list[Binding]]:
    """The outermost nests in a point's body whose iterations threads could share."""
    for binding in block.bindings:
        if binding.op is LOOP and not collisions(binding):
            yield _independent_nest(binding)
        elif binding.op in (LOOP, if_):
            yield from (nest for inner in binding.blocks for nest in _inner_nests(inner))


def _is_down_columns(point: Binding, inner: list[list[Binding]]) -> bool:
    """Whether more accesses find their neighbours at the next point than in the next iteration."""
    votes = 0
    for nest in inner:
        for access in (x for x in walk(nest[-1]) if x.op in (LOAD, STORE)):
            outer, own = (stride_of(offset_of(access), index_of(x)) for x in (point, nest[-1]))
            if outer != 0 and own != 0:
                votes += (outer in (1, -1)) - (own in (1, -1))
    return votes > 0


def _give_each_part_a_row(plan: Plan, kernel: Kernel) -> None:
    """A part clears its row and has it added up, so it should take a few iterations itself."""
    loop = plan.collapse(_independent_nest(kernel.root))
    each = min(max(expected(loop.extent) // 256, 2), 32) if isinstance(loop.extent, int) else 16
    plan.add(rfactor(plan.split(loop, each)[0].name))


def _sum_across_threads(plan: Plan, loop: Axis, root: Binding) -> None:
    """One block if that is enough. Otherwise a partial sum for each block, and a second kernel."""
    count = expected(loop.extent)
    if root.attrs.get("second_stage") or (isinstance(loop.extent, int) and count <= 8 * THREADS):
        _deal_out(plan, loop, min(THREADS, power_of_two(count)), "threadIdx.x")
    else:
        each = min(max(count // BUSY_THREADS, 1), PER_THREAD) if isinstance(loop.extent, int) else 4
        plan.add(rfactor(plan.split(loop, THREADS * each)[0].name))


def _long_sum(
    kernel: Kernel, points: list[Binding], inner: list[list[Binding]], along: int
) -> list[Binding] | None:
    """The only inner nest, if it is a sum so long that several blocks should share it."""
    if len(inner) != 1 or inner[0][0] not in points[-1].blocks[0].bindings:
        return None
    (nest,), extents = inner, [extent_of(loop) for loop in inner[0]]
    is_long = expected(*extents) > 4 * along * PER_THREAD or not all(
        type(n) is int for n in extents
    )
    stores = [x for x in walk(nest[0]) if x.op is STORE]
    is_plain = not stores and not nest[0].attrs.get("second_stage")
    return nest if is_long and is_plain and all(map(kernel.is_known_at_launch, extents)) else None


def _bind_points(plan: Plan, loop: Axis, threads: int, axis: str) -> None:
    if isinstance(loop.extent, int) and loop.extent <= threads and axis == "threadIdx.x":
        plan.add(bind(loop.name, axis))
    elif threads == 1:
        plan.add(bind(loop.name, "blockIdx.x"))
    else:
        outer, inner = plan.split(loop, threads)
        plan.add(bind(outer.name, "blockIdx.x"), bind(inner.name, axis))


def _deal_out(plan: Plan, loop: Axis, threads: int, axis: str) -> None:
    """Thread t takes the iterations t, t + threads, t + 2 * threads and so on."""
    if isinstance(loop.extent, int) and loop.extent <= threads:
        plan.add(bind(loop.name, axis))
        return
    outer, inner = plan.split(loop, threads)
    plan.add(reorder(inner.name, outer.name), bind(inner.name, axis))
    if isinstance(outer.extent, int) and outer.extent <= PER_THREAD:
        plan.add(unroll(outer.name))
