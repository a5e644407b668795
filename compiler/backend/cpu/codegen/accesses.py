"""Loads and stores, for one element or for all lanes of a vector loop.

The stride of the offset along the vector's index picks the instruction:

    x[i]          0      one scalar
    x[i, j]       1      one vector load
    p[j, 0]       3      the whole stretch, and then a shuffle
    x[j, i]       other  one load for each lane
    x[rows[j]]    none   a gather

A lane that is switched off touches no memory.
"""

from __future__ import annotations

from compiler.backend.failures import TOO_MANY_BITS, out_of_bounds
from compiler.backend.llvm.arithmetic import below, combine, from_memory, memory_type, to_memory
from compiler.backend.llvm.builder import I1, I8, I32, I64, VOID, Register, select
from compiler.backend.target import CACHE_LINE
from compiler.ir.nodes import Binding, type_of
from compiler.ir.polynomials import Size, leaves_of
from compiler.lowering.access import indices_of, offset_of, split_offset
from compiler.lowering.costs import TUNING

from .emitter import Emitter


def load(e: Emitter, binding: Binding) -> Register:
    return Access(e, binding).read()


def store(e: Emitter, binding: Binding) -> None:
    access, how = Access(e, binding), binding.attrs["combine"]
    item, dtype = binding.operands[1], access.dtype
    if how and not binding.attrs["scattered"]:
        access.write(e.accumulate(how, access.read(), item, dtype))
    else:
        value = e.splat(e.operand(item, dtype))
        access.write(combine(how, access.read(), value, dtype) if how else value)


def prefetch(e: Emitter, binding: Binding) -> None:
    start = Access(e, binding).start.to(I8)
    size = e.lanes.count * type_of(binding.operands[0]).dtype.itemsize
    for offset in range(0, size, CACHE_LINE) if e.lanes.mask is None else ():
        read, keep, data = (e.f.constant(I32, flag) for flag in (0, 2, 1))
        e.f.call(VOID, "@llvm.prefetch", start.at(offset), read, keep, data)


def _check(e: Emitter, binding: Binding) -> None:
    shape = type_of(binding.operands[0]).shape
    for axis, (index, extent) in enumerate(zip(indices_of(binding), shape)):
        limit = e.size(extent)
        position, limits = e.splat_all([e.size(index, TOO_MANY_BITS), limit])
        bad = below(position, limits) ^ 1
        if position.type.lanes > 1 and e.lanes.mask is not None:
            bad &= e.lanes.mask
        with e.f.when(bad.any() if position.type.lanes > 1 else bad, rarely=True):
            if position.type.lanes > 1:
                position = e.f.call(I64, "@llvm.vector.reduce.umax", select(bad, position, 0))
            e.fail(out_of_bounds(axis), position, limit)


class Access:
    """Either `start` and a `stride` from lane to lane, or a vector of `offsets` from `start`."""

    def __init__(self, e: Emitter, binding: Binding) -> None:
        if binding.attrs["checked"]:
            _check(e, binding)
        array, offset, lanes = binding.operands[0], offset_of(binding), e.lanes
        if array in e.skipped:
            offset -= e.skipped[array]
        self.e, self.f, self.dtype = e, e.f, type_of(array).dtype
        self.start = e.values[array].to(memory_type(self.dtype))
        self.stride: Size = 0
        self.offsets: Register | None = None
        self.mask, self.live = lanes.mask, lanes.count if lanes.mask is None else lanes.live
        moving = [leaf for leaf in leaves_of(offset) if e.varies(leaf)]
        if array in e.per_lane and lanes.rows is not None:  # one lane's array after another's
            apart = type_of(array).size
            steps = e.f.vector(I64, range(lanes.count)) * e.splat(e.size(apart))
            self.offsets = e.splat(e.size(offset)) + steps
        elif array in e.per_lane:  # its last axis, which the program does not see, is the lane
            if moving:
                self.offsets = e.size(offset) * lanes.count + e.f.vector(I64, range(lanes.count))
            else:
                self.start, self.stride = self.start.at(e.size(offset * lanes.count)), 1
                self.live = self.live and lanes.count
        elif not moving:
            self.start = self.start.at(e.size(offset, None))
        elif moving == [lanes.index] and (parts := split_offset(offset, lanes.index)):
            assert lanes.first is not None
            self.stride, rest = parts
            step = lanes.first if self.stride == 1 else lanes.first * e.size(self.stride)
            self.start = self.start.at(e.size(rest)).at(step)
        else:
            self.offsets = e.size(offset)

    def read(self) -> Register:
        return from_memory(self._read(), self.dtype)

    def _read(self) -> Register:
        f, start, stride, live = self.f, self.start, self.stride, self.live
        count = self.e.lanes.count
        zeros = f.constant(start.pointee.times(count), 0)
        if self.offsets is None and stride == 0:
            return start.load()
        if self.offsets is None and live is not None:
            if not isinstance(stride, int) or abs(stride) > TUNING.max_shuffled_stride or live == 1:
                for lane in range(live):
                    item = start[self.e.size(stride * lane)]
                    zeros = f.emit(zeros.type, f"insertelement {zeros}, {item}, i32 {lane}")
                return zeros
            lowest = min(stride * (live - 1), 0)
            span = abs(stride) * (live - 1) + 1
            stretch = start.at(lowest).load(span)
            if stride == 1 and live == count:
                return stretch
            picks = [stride * lane - lowest if lane < live else span for lane in range(count)]
            return stretch.shuffle(stretch.like(0), picks)
        if self.offsets is None and stride == 1:
            assert self.mask is not None
            return start.load_where(self.mask)
        return f.call(zeros.type, "@llvm.masked.gather", self._addresses(), self._mask(), zeros)

    def write(self, value: Register) -> None:
        f, start, stride, live = self.f, self.start, self.stride, self.live
        value, count = to_memory(value), value.type.lanes
        if count == 1 or (self.offsets is None and stride == 1 and live == count):
            start.store(value)
        elif self.offsets is not None or (live is None and stride != 1):
            f.call(VOID, "@llvm.masked.scatter", value, self._addresses(), self._mask())
        elif live is None:
            start.store_where(self._mask(), value)
        elif stride in (1, -1) and live > 1:
            order = range(live) if stride == 1 else reversed(range(live))
            start.at(0 if stride == 1 else 1 - live).store(value.shuffle(value, order))
        else:
            for lane in range(live):
                item = f.emit(start.pointee, f"extractelement {value}, {f.constant(I32, lane)}")
                start[self.e.size(stride * lane)] = item

    def _mask(self) -> Register:
        return self.f.constant(I1.times(self.e.lanes.count), 1) if self.mask is None else self.mask

    def _addresses(self) -> Register:
        count, start, offsets = self.e.lanes.count, self.start, self.offsets
        if offsets is None:
            offsets = self.f.vector(I64, range(count)) * self.e.splat(self.e.size(self.stride))
        text = f"getelementptr {start.pointee}, {start}, {offsets}"
        addresses = self.f.emit(start.type.times(count), text)
        return Register(self.f, addresses.type, f"align {self.dtype.itemsize} {addresses.name}")
