"""The body of one kernel, as an LLVM function.

    if j > 0:                  mask = j > 0
        t = x[j - 1]     →     if mask.any():  t = select(mask, masked_load(x, j - 1, mask), t)

An `if` whose test differs between lanes runs each side that some lane takes, with the others
switched off. An array that is made inside a kernel lives on the stack if it is small, and otherwise
in a buffer of the thread's own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from compiler.backend.cpu import runtime
from compiler.backend.cpu.runtime.signals import LONG_WORK
from compiler.backend.cpu.runtime.state import buffer_of
from compiler.backend.llvm.arithmetic import memory_type, number
from compiler.backend.llvm.builder import I1, Register, Type, intrinsic, select
from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.op import Op
from compiler.ir.polynomials import leaves_of
from compiler.ir.sizes import at_most
from compiler.ir.structured import if_
from compiler.kernels.ops import LOAD
from compiler.lowering.access import walk
from compiler.lowering.costs import work
from compiler.lowering.loops import EMPTY, LOOP, PREFETCH, STORE
from compiler.lowering.steps.jamming import written_out

from . import accesses, rows
from .emitter import LITTLE_BYTES, Emitter, Unit
from .loops import LoopWriter, lanes_of

MAX_STACK_BYTES = 3072  # for a kernel's rows; Windows needs a probe for larger frames

_ACCESSES: dict[Op, tuple[Callable, Callable]] = {
    LOAD: (accesses.load, rows.load),
    STORE: (accesses.store, rows.store),
    PREFETCH: (accesses.prefetch, rows.prefetch),
}


def may_be_long(kernel: Binding) -> bool:
    amount, inside = work(kernel), list(walk(kernel))
    if not isinstance(amount, int) or amount > LONG_WORK:
        return True
    # `work` only guesses at an extent that the kernel computes or reads from an array.
    computed = {result for each in inside for result in each.results}
    extents = (n for each in inside if each.op is LOOP for n in each.attrs["shape"])
    return any(leaf in computed for n in extents for leaf in leaves_of(n))


class KernelEmitter(Emitter):
    def __init__(self, unit: Unit, name: str, **parameters: Type) -> None:
        super().__init__(unit, name, **parameters)
        self.stack_bytes = 0
        self.buffers: dict[Var, int] = {}  # for the arrays that are too large for the stack
        self.polls = False

    def kernel(
        self, loop: Binding, chunk: tuple[Register, Register] | None = None
    ) -> list[Register]:
        """The whole loop or some of its iterations. Sums come out in their wide dtype."""
        self.polls = may_be_long(loop)
        self.fuel = self.f.variable(0)
        writer = LoopWriter(self, written_out(loop), self.block, self.polls)
        totals = writer.write(chunk, outermost=True)
        self.unit.frame_size = max(self.unit.frame_size, len(self.buffers))
        return totals

    def block(self, block: Block) -> None:
        self.bindings(block.bindings)

    def binding(self, binding: Binding) -> Sequence[Register]:
        op, jammed = binding.op, self.lanes.jammed
        if op in _ACCESSES:
            alone, in_rows = _ACCESSES[op]
            value = in_rows(self, jammed, binding) if jammed else alone(self, binding)
            return [value] if op is LOAD else []
        if op is LOOP and self.lanes.rows is not None:
            return rows.row_by_row(self, binding, lanes_of(binding, self.unit.target), self.loop)
        if op is LOOP:
            return self.loop(binding)
        if op is if_:
            return self.branch(binding)
        return [self.row(binding.result) if op is EMPTY else self.elementwise(binding)]

    def row(self, array: Var) -> Register:
        """Memory for an array that lives for one iteration."""
        type_, count = array.type, self.lanes.count
        self.per_lane = self.per_lane | {array} if count > 1 else self.per_lane - {array}
        size = type_.size * type_.dtype.itemsize * count
        small = isinstance(size, int) and self.stack_bytes + size <= MAX_STACK_BYTES
        if small and not self.unit.guarded:
            self.stack_bytes += size
            return self.f.stack(memory_type(type_.dtype).times(count), max(type_.size, 1))
        self.unit.may_grow |= not at_most(size, LITTLE_BYTES)
        link = self.state.field("threads").at(self.thread)
        frame = self.allocated(runtime.FOLLOW, link)
        buffer = buffer_of(frame, self.buffers.setdefault(array, len(self.buffers)))
        size = intrinsic("umin", self.bytes_of(type_), 1 << 54) * count
        return self.reserve(buffer, size)

    def branch(self, binding: Binding) -> list[Register]:
        test = self.operand(binding.operands[0], np.dtype(bool))
        dtypes = [result.type.dtype for result in binding.results]
        slots = [self.f.variable(number(self.f, 0, dtype, self.lanes.count)) for dtype in dtypes]
        for side, taken in zip(binding.blocks, (test, test ^ 1)):
            lanes = self.lanes
            if test.type.lanes > 1:
                mask = taken if lanes.mask is None else taken & lanes.mask
                lanes, taken = replace(lanes, mask=mask, live=None), mask.any()
            # Even what is the same for all lanes may be safe only if one of them gets here.
            harmless = test.type.lanes > 1 and not side.bindings
            with self.f.when(self.f.constant(I1, 1) if harmless else taken), self.scope(lanes):
                self.block(side)
                self.at(binding)
                for slot, result, dtype in zip(slots, side.results, dtypes):
                    value = self.splat(self.operand(result, dtype))
                    slot.store(select(mask, value, slot.load()) if test.type.lanes > 1 else value)
        return [slot.load() for slot in slots]

    def loop(self, loop: Binding) -> list[Register]:
        return LoopWriter(self, loop, self.block, self.polls).write()
