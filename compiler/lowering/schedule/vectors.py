"""Choosing which loops run on vectors, by a rough count of instructions.

    for i in range(512):            along j, x[i, j] is one load for eight iterations;
        for j in range(64):         along i it would be eight loads
            y[i, j] = x[i, j]

Any loop may take the vectors, and the loops inside it then run on whole vectors. So a short inner
axis, such as the three coordinates of a point, does not leave most lanes idle. The number of lanes
is the back end's business, which keeps a schedule good for any processor.

That is outer-loop vectorization. Its inner loops may also run for each lane in turn, with vectors
of their own, while what lies between them, such as the `log` of each row's sum, is done for all
the rows at once.
"""

from __future__ import annotations

import math
from typing import Any

from compiler.ir.nodes import Binding, Block
from compiler.ir.polynomials import leaves_of
from compiler.ir.sizes import at_most, product
from compiler.kernels.ops import LOAD

from ..access import offset_of, walk
from ..costs import TUNING, iteration_cost, iterations_of, work
from ..loops import EMPTY, LOOP, STORE, is_array, with_bodies, with_body
from ..steps.marking import vectorize
from ..steps.names import name_of
from ..steps.step import Step, loops_in
from .legality import Varying, can_jam, can_vectorize, lane_dtype

Costed = tuple[float, Binding]


def use_vectors(kernel: Binding, runs: int = 1) -> list[Step]:
    """for j: y[j] = x[j]  →  a register's worth of j in each iteration

    Of the loops around each statement, the one that leaves the fewest instructions takes them.
    """
    return [_step_for(x) for x in loops_in(with_vectors(kernel, runs)) if x.attrs["interleave"]]


def with_vectors(binding: Binding, runs: int = 1) -> Binding:
    """The more often it runs in one call, the more code it is worth."""
    return _cheapest(binding, runs)[1]


def _step_for(loop: Binding) -> Step:
    """As a person would write it, with no argument that has its default."""
    attrs, options = loop.attrs, dict[str, Any]()
    options |= {"interleave": attrs["interleave"]} if attrs["interleave"] > 1 else {}
    options |= {"per_lane": True} if attrs["loops_per_lane"] else {}
    options |= {"rows": attrs["rows"]} if attrs["rows"] > 1 else {}
    return vectorize(name_of(loop), **options)


def _cheapest(binding: Binding, runs: int) -> Costed:
    if not binding.blocks:
        return binding.op.cost, binding
    inside = runs * iterations_of(binding) if binding.op is LOOP else runs
    chosen = [[_cheapest(each, inside) for each in block.bindings] for block in binding.blocks]
    cost = 1 + sum(cost for block in chosen for cost, _ in block)
    plain = with_bodies(binding, [[each for _, each in block] for block in chosen])
    if binding.op is not LOOP:
        return cost, plain
    options = [(iterations_of(binding) * cost, plain)]
    if iterations_of(binding) > 1:
        if can_vectorize(binding):
            options.append(_on_vectors(binding, runs))
        inner = [each for each in binding.blocks[0].bindings if each.op is LOOP]
        if inner and can_vectorize(binding, inner):
            options.append(_with_loops_per_lane(binding, chosen[0], runs))
    return _choose(options)


def _choose(options: list[Costed]) -> Costed:
    return min(options, key=lambda option: option[0])


def _on_vectors(loop: Binding, runs: int) -> Costed:
    (block,), counter = loop.blocks, _Counter(loop)
    cost = math.ceil(iterations_of(loop) / counter.lanes) * (counter.block(block) + 1)
    interleave = 1 if counter.shuffles else _interleave_count(loop, counter.lanes, runs)
    return cost + TUNING.lane_sum_cost * len(loop.results), with_body(
        loop, block.bindings, interleave=interleave
    )


def _with_loops_per_lane(loop: Binding, scheduled: list[Costed], runs: int) -> Costed:
    iterations, (rows,), body, inner = iterations_of(loop), loop.blocks, [], {}
    is_long = iterations >= 2 * TUNING.jammed_rows and not at_most(
        work(loop) * runs, TUNING.min_jam_work
    )
    for cost, each in scheduled:
        if each.op is LOOP:
            if is_long and _gains_from_jamming(each, rows) and can_jam(each, rows):
                interleave = min(each.attrs["interleave"], 2)
                each = with_body(
                    each, each.blocks[0].bindings, rows=TUNING.jammed_rows, interleave=interleave
                )
                cost *= TUNING.jammed_row_cost
            inner[each] = cost
        body.append(each)
    interleave = 2 if iterations > 64 and sum(inner.values()) < TUNING.short_row else 1
    loop = with_body(loop, body, interleave=interleave, loops_per_lane=True)
    counter = _Counter(loop, inner)
    groups = math.ceil(iterations / TUNING.jammed_rows) * TUNING.jammed_rows / counter.lanes
    cost = TUNING.outer_loop_penalty * groups * (counter.block(loop.blocks[0]) + 4)
    return cost + TUNING.lane_sum_cost * len(loop.results), loop


class _Counter:
    """The cost of one iteration with vectors along a loop."""

    def __init__(self, loop: Binding, per_lane: dict[Binding, float] | None = None) -> None:
        self.varying, self.shuffles = Varying(loop), False
        self.lanes = TUNING.vector_bytes // lane_dtype(loop).itemsize
        self.per_lane = per_lane or {}  # the loops that run for one lane at a time, and their costs

    def block(self, block: Block) -> float:
        return sum(map(self.binding, block.bindings))

    def binding(self, binding: Binding) -> float:
        if binding.op in (LOAD, STORE):
            return self.access(binding)
        if binding in self.per_lane:
            return self.lanes * (self.per_lane[binding] + 2)
        if binding.op is LOOP:
            return iterations_of(binding) * (1 + self.block(binding.blocks[0]))
        return 0 if binding.op is EMPTY else binding.op.cost + sum(map(self.block, binding.blocks))

    def access(self, access: Binding) -> float:
        if access.operands[0] in self.varying.values:
            return 2 * self.lanes if self.varying.leaves_of(access) or self.per_lane else 1
        stride = self.varying.stride_of(access)
        if stride in (0, 1, -1):
            return 1
        self.shuffles = True
        reach = TUNING.max_shuffled_stride if access.op is LOAD else 0
        return 2 * (abs(stride) if isinstance(stride, int) and abs(stride) <= reach else self.lanes)


def _gains_from_jamming(inner: Binding, rows: Block) -> bool:
    """Whether it is a short vector loop that sums, in which every row loads the same elements."""
    inside, along = list(walk(inner)), inner.blocks[0].params[-1]
    if not inner.attrs["interleave"] or inner.attrs["loops_per_lane"]:
        return False
    of_the_row = set(rows.defined())
    reads = ((x.operands[0], *leaves_of(offset_of(x))) for x in inside if x.op in (LOAD, STORE))
    return (
        len(inside) <= TUNING.max_jammed_bindings
        and any(each.attrs.get("combine") for each in inside)
        and any(along in each and of_the_row.isdisjoint(each) for each in reads)
    )


def _interleave_count(loop: Binding, lanes: int, runs: int) -> int:
    """How many vectors an iteration fills. Several sums at once hide the wait for each addition."""
    sums = [each for each in walk(loop) if each.op is LOOP and each.results]
    waiting = [
        s
        for s in sums
        if iterations_of(s) > TUNING.max_unrolled_iterations
        and iteration_cost(s) < TUNING.light_iteration
    ]
    if waiting:
        return 4 if max(len(each.results) for each in waiting) == 1 else 2
    if iteration_cost(loop) < TUNING.light_iteration:
        # A short row is best done with no loop at all, and bytes would leave a register idle.
        is_narrow = any(is_array(x) and x.type.dtype.itemsize <= 2 for x in loop.uses)
        return 4 if is_narrow or iterations_of(loop) <= 8 * lanes else 1
    extent = product(loop.attrs["shape"])
    if not isinstance(extent, int):  # it needs a tail, which would be as wide
        return 2 if iteration_cost(loop) >= TUNING.heavy_iteration else 1
    amount = runs * extent * iteration_cost(loop)
    if extent == 4 * lanes and amount >= TUNING.straight_work:
        return 4
    for count, least in TUNING.interleave_work:
        fills = extent % (count * lanes) == 0 or extent >= 8 * count * lanes
        if amount >= least and fills:
            return count
    return 1
