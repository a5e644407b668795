"""One loop of a kernel, in LLVM.

A vector loop becomes a main loop over whole vectors, and one more iteration for what is left:

    for j in range(0, n - n % 8, 8):  y[j:j + 8] = f(x[j:j + 8])
    if n % 8:                         the same, with the lanes past the end switched off

A long sum is taken in blocks, whose totals are added in float64: one float32 accumulator would
stop growing at 2**24 times its items.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from compiler.backend.llvm.arithmetic import combine, convert, number
from compiler.backend.llvm.builder import I1, LLVMFunction, Register, first_lanes, intrinsic, select
from compiler.backend.target import Target
from compiler.ir.nodes import Atom, Binding, Block, type_of
from compiler.ir.polynomials import Opaque, leaves_of, size_of, terms_of
from compiler.ir.sizes import product
from compiler.kernels.evaluate import identity_of
from compiler.kernels.ops import LOAD
from compiler.lowering.access import offset_of
from compiler.lowering.costs import TUNING, iteration_cost, work_of_iteration
from compiler.lowering.loops import LOOP, STORE
from compiler.lowering.schedule.legality import lane_dtype
from compiler.ops import astype

from .emitter import INLINE_REPEATS, Emitter
from .lanes import Lanes
from .vectors import across_lanes, join, split

BLOCK_ITERATIONS = 32
BYTE_LANES = 32  # from which a count is quicker in bytes
POLL_ITERATIONS = 1024  # in a block of a loop that has no totals

Bound = Register | int


class Total(NamedTuple):
    """One result of a loop."""

    how: str
    dtype: np.dtype

    @property
    def wide(self) -> Total:
        """How the totals of blocks and chunks are combined."""
        is_inexact = self.how == "sum" and self.dtype.kind == "f"
        return Total(self.how, np.dtype("float64")) if is_inexact else self

    def start(self, f: LLVMFunction, lanes: int = 1) -> Register:
        return f.variable(number(f, identity_of(self.how, self.dtype), self.dtype, lanes))

    def add(self, variable: Register, item: Register) -> None:
        variable.store(combine(self.how, variable.load(), item, self.dtype))

    def widen(self, value: Register) -> Register:
        return convert(value, self.dtype, self.wide.dtype)

    def narrow(self, value: Register) -> Register:
        return convert(value, self.wide.dtype, self.dtype)


COUNT = Total("sum", np.dtype("uint8"))


def totals_of(loop: Binding) -> list[Total]:
    return [Total(how, x.type.dtype) for how, x in zip(loop.attrs["combine"], loop.results)]


def lanes_of(loop: Binding, target: Target) -> int:
    """How many iterations of the loop run at once."""
    registers, extent = loop.attrs["interleave"], product(loop.attrs["shape"])
    if not registers:
        return 1
    dtype = lane_dtype(loop)
    count = target.lanes(dtype) * registers
    one_iteration = target.lanes(dtype) * max(registers, 2)
    if isinstance(extent, int) and extent <= one_iteration and not loop.attrs["loops_per_lane"]:
        return max(1 << (extent - 1).bit_length(), 16 // dtype.itemsize)
    return count


class LoopWriter:
    def __init__(
        self, e: Emitter, loop: Binding, write_block: Callable[[Block], None], polls: bool
    ) -> None:
        self.e, self.f, self.loop, self.write_block = e, e.f, loop, write_block
        self.totals, self.extent = totals_of(loop), product(loop.attrs["shape"])
        if isinstance(self.extent, int):  # A copy of a triangular loop may end before it starts.
            self.extent = max(self.extent, 0)
        self.count = lanes_of(loop, e.unit.target)
        self.jammed = e.lanes.jammed if self.count > 1 else None
        self.rows = len(self.jammed.values) if self.jammed else 1
        self.width = self.count * self.rows * e.lanes.count  # of the vectors inside
        inner = (each for each in loop.blocks[0].walk() if each.op is LOOP)
        has_loops = any(not each.attrs["unrolled"] for each in inner)
        self.polls_each_iteration = polls and has_loops and not loop.attrs["unrolled"]
        self.polls_each_block = polls and not has_loops
        self.running, self.items = list(self.totals), list(loop.blocks[0].results)
        if self.count >= BYTE_LANES:
            self.count_in_bytes()
        # A long body hides the wait for one total, and needs the registers that several would take.
        is_heavy = not has_loops and iteration_cost(loop) >= TUNING.light_iteration
        registers = self.count // e.unit.target.lanes(lane_dtype(loop))
        is_plain = not self.jammed and self.running == self.totals
        self.folds = max(registers, 1) if is_heavy and is_plain else 1

    def count_in_bytes(self) -> None:
        """A sum is taken in blocks, so a lane that counts booleans never passes 255."""
        for each in self.loop.blocks[0].bindings:
            if each.op is astype and type_of(each.operands[0]).dtype == bool:
                for k, total in enumerate(self.totals):
                    if total.how == "sum" and self.items[k] is each.result:
                        self.running[k], self.items[k] = COUNT, each.operands[0]

    def write(
        self, chunk: tuple[Register, Register] | None = None, outermost: bool = False
    ) -> list[Register]:
        """The whole loop or a chunk of it. An outermost one gives totals in wide dtypes."""
        e, first, extent = self.e, self.loop.attrs["start"], self.extent
        start, stop = chunk or (
            n if isinstance(n, int) else e.size(n) for n in (first, first + extent)
        )
        if not e.lanes.jammed:
            self.divide_early()
        is_long = not isinstance(extent, int) or extent > 2 * BLOCK_ITERATIONS * self.count
        hows = self.loop.attrs["combine"]
        # An inner loop that only stores whole vectors is no longer than a row in memory.
        must_poll = self.polls_each_block and (hows or self.count == 1 or outermost)
        if is_long and (must_poll or "sum" in hows or self.may_stop_early):
            values = self.in_blocks(start, stop)
            return values if outermost else list(map(Total.narrow, self.totals, values))
        values = self.iterations(start, stop)
        return list(map(Total.widen, self.totals, values)) if outermost else values

    @property
    def may_stop_early(self) -> bool:
        """Whether it only takes the minimum of unsigned numbers, which is final once it is 0."""
        if [(total.how, total.dtype.kind) for total in self.totals] != [("min", "u")]:
            return False
        does_more = self.loop.has_effect or any(x.op is STORE for x in self.loop.blocks[0].walk())
        return self.width == self.count and not does_more

    def divide_early(self) -> None:
        """Computes the quotients that the loop does not change. LLVM would leave them in it."""
        accesses = (each for each in self.loop.blocks[0].bindings if each.op in (LOAD, STORE))
        for monomial, _ in (term for each in accesses for term in terms_of(offset_of(each))):
            for factor in monomial:
                leaves = leaves_of(size_of(factor)) if isinstance(factor, Opaque) else ()
                if leaves and all(leaf in self.loop.reads for leaf in leaves):
                    self.e.factor(factor)

    def in_blocks(self, start: Bound, stop: Bound) -> list[Register]:
        e, step = self.e, (BLOCK_ITERATIONS if self.totals else POLL_ITERATIONS) * self.count
        variables = [total.wide.start(self.f, self.width // self.count) for total in self.totals]
        with self.f.section() as go_on_if, self.f.loop(start, stop, step) as first, e.scope():
            end = intrinsic("smin", first + step, stop)
            if self.polls_each_block:
                e.use_fuel(e.size(work_of_iteration(self.loop)) * (end - first))
            parts = self.iterations(first, end)
            for total, variable, part in zip(self.totals, variables, parts):
                total.wide.add(variable, total.widen(part))
            if self.may_stop_early:
                go_on_if(variables[0].load().ne(0))
        return [variable.load() for variable in variables]

    def iterations(self, start: Bound, stop: Bound) -> list[Register]:
        """From `start` up to `stop`, which is a whole number of vectors or the end."""
        f, count, extent, (block,) = self.f, self.count, self.extent, self.loop.blocks
        self.variables = [total.start(f, self.width // self.folds) for total in self.running]
        # In a merged loop the last index counts on past its end, and the others stay at 0.
        self.e.values.update(dict.fromkeys(block.params[:-1], self.value(0)))
        if count == 1 or self.loop.attrs["loops_per_lane"]:
            self.main(start, stop, self.loop.attrs["unrolled"])
        elif isinstance(extent, int):
            live = extent % count
            end = stop - ((stop - start) & (count - 1)) if live else stop
            self.main(start, end, extent <= 2 * count and len(block.bindings) <= 4)
            if live:
                with f.when(end < stop) if isinstance(end, Register) else nullcontext():
                    self.iteration(
                        self.value(end), f.vector(I1, [k < live for k in range(count)]), live
                    )
        else:
            left = intrinsic("smax", self.value(stop - start), 0) & (count - 1)
            self.main(start, stop - left, False)
            with f.when(left > 0):
                self.iteration(stop - left, first_lanes(left, count))
        values = [
            convert(variable.load(), running.dtype, total.dtype)
            for variable, running, total in zip(self.variables, self.running, self.totals)
        ]
        if count == 1:
            return values
        steps = [partial(combine, total.how, dtype=total.dtype) for total in self.totals]
        return [across_lanes(value, step, self.rows) for value, step in zip(values, steps)]

    def value(self, bound: Bound) -> Register:
        return bound if isinstance(bound, Register) else self.e.size(bound)

    def main(self, start: Bound, stop: Bound, unroll: bool) -> None:
        self.stop, step = stop, self.count
        if isinstance(start, Register) or isinstance(stop, Register):
            with self.f.loop(start, stop, step) as index:
                self.iteration(index)
        elif unroll or stop - start <= step:
            for position in range(start, stop, step):
                self.iteration(self.value(position))
        else:
            with self.f.loop(start, stop, step, empty=False) as index:
                self.iteration(index)

    def iteration(
        self, index: Register, mask: Register | None = None, live: int | None = None
    ) -> None:
        e, count, extent, (block,) = self.e, self.count, self.extent, self.loop.blocks
        usual = max(extent // count, 1) if isinstance(extent, int) else INLINE_REPEATS
        repeats = usual if mask is None else 1
        e.values[block.params[-1]] = index
        lanes = Lanes(count, block.params[-1], index, mask, live)
        if self.loop.attrs[
            "loops_per_lane"
        ]:  # a tail would repeat the inner loops, so any iteration may be it
            lanes = replace(lanes, rows=count)
            if not isinstance(extent, int) or extent % count:
                left = intrinsic("smin", self.stop - index, count)
                mask = first_lanes(left, count)
                lanes = replace(lanes, rows=left, mask=mask)
        if self.jammed:
            lanes = Lanes(self.width, jammed=replace(self.jammed, lanes=lanes))
            mask = None if mask is None else join([mask] * self.rows)
        with e.scope(lanes if count > 1 else None, repeats):
            if self.polls_each_iteration:
                e.use_fuel(e.size(work_of_iteration(self.loop) * self.width))
            self.write_block(block)
            e.at(self.loop)
            for total, variable, item in zip(self.running, self.variables, self.items):
                self.add(total, variable, item, mask)

    def add(self, total: Total, variable: Register, item: Atom, mask: Register | None) -> None:
        e, (how, dtype) = self.e, total
        if self.folds == 1:
            new = e.accumulate(how, old := variable.load(), item, dtype)
            return variable.store(new if mask is None else select(mask, new, old))
        terms = e.splat(e.operand(item))
        if mask is not None:
            terms = select(mask, terms, number(self.f, identity_of(how, dtype), dtype, self.width))
        total.add(variable, reduce(partial(combine, how, dtype=dtype), split(terms, self.folds)))
