"""Choosing which loops run on vectors, by a rough count of instructions.

    for i in range(512):            along j, x[i, j] is one load for eight trips;
        for j in range(64):         along i it would be eight loads
            y[i, j] = x[i, j]

Any loop may take the vectors, and the loops inside it then run on whole vectors. So a short inner
axis, such as the three coordinates of a point, does not leave most lanes idle. The number of lanes
is the back end's business, which keeps a schedule good for any processor.

A loop over rows may also run *by rows*: the loops inside it keep their own vectors and take one
row after another, while what lies between them, such as the `log` of each row's sum, is done for
all the rows at once.
"""

from __future__ import annotations

import math

import numpy as np

from compiler.ir.nodes import Binding, Block, leaves_in
from compiler.ir.polynomials import leaves_of
from compiler.ir.sizes import at_most, product
from compiler.kernels.ops import LOAD

from ..access import offset_of, stride_of, typical, walk, work
from ..loops import EMPTY, LOOP, STORE, is_array, with_bodies, with_body
from .jamming import rows_share_loads

TYPICAL_VECTOR_BYTES = 32
MAX_SHUFFLED_STRIDE = 4  # up to here, load the whole stretch and pick from it
MAX_UNROLLED_TRIPS = 4
BY_ROWS_PENALTY = 1.15  # eight rows at a time need eight times the cache
HEAVY = 1 << 24  # from this much work, two chains of instructions repay compiling both
TOGETHER, TOGETHER_GAIN = 4, 0.6  # rows that share their loads, and what a row then costs
MIN_TOGETHER_WORK = 1 << 15  # less does not repay compiling four rows
SHORT_ROW = 500  # twice as many such rows still fit in the cache, and hide more waiting
LIGHT = 16  # a trip that costs less waits for the sum of the trip before
FINISH = 8  # the cost of adding up a vector's lanes

Costed = tuple[float, Binding]


def use_vectors(binding: Binding) -> Binding:
    """for j: y[j] = x[j]  →  a register's worth of j in each trip

    Of the loops around each statement, the one that leaves the fewest instructions takes them.
    """
    return _cheapest(binding)[1]


def _cheapest(binding: Binding) -> Costed:
    if not binding.blocks:
        return binding.op.cost, binding
    chosen = [[_cheapest(each) for each in block.bindings] for block in binding.blocks]
    cost = 1 + sum(cost for block in chosen for cost, _ in block)
    plain = with_bodies(binding, [[each for _, each in block] for block in chosen])
    if binding.op is not LOOP:
        return cost, plain
    options = [(trips_of(binding) * cost, plain)]
    if trips_of(binding) > 1:
        options.append(_on_vectors(binding))
        if any(each.op is LOOP for _, each in chosen[0]):
            options.append(_by_rows(binding, chosen[0]))
    return _choose(options)


def _choose(options: list[Costed]) -> Costed:
    return min(options, key=lambda option: option[0])


def _on_vectors(loop: Binding) -> Costed:
    (block,), counter = loop.blocks, _Counter(loop)
    cost = math.ceil(trips_of(loop) / counter.lanes) * (counter.block(block) + 1)
    registers = 1 if counter.shuffles else _registers(loop, counter.lanes)
    return cost + FINISH * len(loop.results), with_body(loop, block.bindings, registers=registers)


def _by_rows(loop: Binding, scheduled: list[Costed]) -> Costed:
    trips, body, inner = trips_of(loop), [], {}
    is_long = trips >= 2 * TOGETHER and not at_most(work(loop), MIN_TOGETHER_WORK)
    for cost, each in scheduled:
        if each.op is LOOP:
            if is_long and rows_share_loads(each, loop.blocks[0]):
                registers = min(each.attrs["registers"], 2)
                each = with_body(each, each.blocks[0].bindings, rows=TOGETHER, registers=registers)
                cost *= TOGETHER_GAIN
            inner[each] = cost
        body.append(each)
    registers = 2 if trips > 64 and sum(inner.values()) < SHORT_ROW else 1
    loop = with_body(loop, body, registers=registers, by_rows=True)
    counter = _Counter(loop, inner)
    groups = math.ceil(trips / TOGETHER) * TOGETHER / counter.lanes
    cost = BY_ROWS_PENALTY * groups * (counter.block(loop.blocks[0]) + 4)
    return cost + FINISH * len(loop.results), loop


def _trip_cost(loop: Binding) -> int:
    return sum(binding.op.cost for binding in loop.blocks[0].walk())


def trips_of(loop: Binding) -> int:
    return max(typical(product(loop.attrs["shape"])), 1)


def lane_dtype(loop: Binding) -> np.dtype:
    """The dtype that fills a register: the widest float, or else the widest in memory."""
    scalars = [var.type for each in walk(loop) for var in each.results if not var.type.weak]
    arrays = [var.type for var in loop.uses if is_array(var)]
    dtypes = [type_.dtype for type_ in scalars + arrays]
    widest = max(dtypes, key=lambda d: (d.kind == "f", d.itemsize), default=np.dtype("int64"))
    return widest if widest.itemsize >= 4 else np.dtype("int32")


class _Counter:
    """The cost of one trip with vectors along a loop: infinite if lanes would get in the way."""

    def __init__(self, loop: Binding, by_rows: dict[Binding, float] | None = None) -> None:
        self.index = loop.blocks[0].params[-1]
        self.lanes = TYPICAL_VECTOR_BYTES // lane_dtype(loop).itemsize
        self.by_rows = by_rows or {}  # the loops that run for one lane at a time, with their costs
        self.varying: set = {self.index}
        self.shuffles = False

    def block(self, block: Block) -> float:
        cost = 0.0
        for binding in block.bindings:
            cost += self.binding(binding)
            if binding.blocks or binding.op is EMPTY or not self.varying.isdisjoint(binding.reads):
                self.varying.update(binding.results)
        return cost

    def binding(self, binding: Binding) -> float:
        if binding.op in (LOAD, STORE):
            return self.access(binding)
        if binding.op is EMPTY:  # each lane gets its own
            return 0 if self.varying.isdisjoint(binding.reads) else math.inf
        if binding in self.by_rows:
            return self.lanes * (self.by_rows[binding] + 2)
        if binding.op is not LOOP:
            return binding.op.cost + sum(map(self.block, binding.blocks))
        bounds = (*binding.attrs["shape"], binding.attrs["start"])
        ordered = any(each.attrs.get("scattered") for each in walk(binding))
        if self.by_rows or ordered or not self.varying.isdisjoint(leaves_in(bounds)):
            return math.inf
        return trips_of(binding) * (1 + self.block(binding.blocks[0]))

    def access(self, access: Binding) -> float:
        offset = offset_of(access)
        moving = [leaf for leaf in leaves_of(offset) if leaf in self.varying]
        if access.operands[0] in self.varying:
            return 2 * self.lanes if moving or self.by_rows else 1
        stride = None if moving not in ([], [self.index]) else stride_of(offset, self.index)
        if access.op is STORE:
            distinct = isinstance(stride, int) if access.attrs["scattered"] else stride is not None
            if stride == 0 or not distinct:
                return math.inf
        if stride in (0, 1, -1):
            return 1
        self.shuffles = True
        if access.op is LOAD and isinstance(stride, int) and abs(stride) <= MAX_SHUFFLED_STRIDE:
            return 2 * abs(stride)
        return 2 * self.lanes


def _registers(loop: Binding, lanes: int) -> int:
    """How many registers a trip fills. Several sums at once hide the wait for each addition."""
    sums = [each for each in walk(loop) if each.op is LOOP and each.results]
    waiting = [s for s in sums if trips_of(s) > MAX_UNROLLED_TRIPS and _trip_cost(s) < LIGHT]
    if waiting:
        return 4 if max(len(each.results) for each in waiting) == 1 else 2
    if _trip_cost(loop) < LIGHT:  # a short row is best done with no loop at all
        return 4 if trips_of(loop) <= 8 * lanes else 1
    trips = product(loop.attrs["shape"])
    return 2 if (trips if isinstance(trips, int) else 1 << 18) * _trip_cost(loop) >= HEAVY else 1
