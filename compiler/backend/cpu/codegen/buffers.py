"""The code for the memory plan: buffers, swaps and the tape.

A function's fixed buffers lie end to end in one allocation, so each is a constant offset from one
pointer, unless it is ever swapped. A growing buffer is asked for its memory each time an array
is put in it.

A tape is the address of a record with one word for each field: a scalar, or the address of an array
that lasts as long. The empty tape is null.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate

from compiler.backend.cpu import runtime
from compiler.backend.cpu.runtime.memory import needs_a_piece, take_room
from compiler.backend.cpu.runtime.state import ALIGNMENT, BUFFER, buffer_of
from compiler.backend.llvm.arithmetic import type_in_register
from compiler.backend.llvm.builder import I1, I8, I64, PTR, VOID, Register
from compiler.ir.nodes import Binding, type_of
from compiler.ir.op import Op
from compiler.ir.structured import call, pack, unpack
from compiler.lowering.loops import is_array
from compiler.lowering.memory.buffers import ASSIGN, MARK, PLACE, REWIND, SWAP, Slot

from .emitter import LITTLE_BYTES, Emitter
from .registers import Variables


def slots_in(bindings: Sequence[Binding]) -> list[Slot]:
    """The buffers of a function's own."""
    found: dict[Slot, None] = {}
    for binding in bindings:
        found.update(dict.fromkeys(binding.attrs.get("slots", ())))
        if binding.op is PLACE:
            found[binding.attrs["slot"]] = None
    return [slot for slot in found if slot.kind in ("fixed", "growing")]


def _padded(size: int) -> int:
    """Arrays that start a multiple of 4096 bytes apart would compete for the same cache lines."""
    lines = -(-size // ALIGNMENT)
    return (lines + 5 * (size >= 4096)) * ALIGNMENT


class Slots:
    def __init__(
        self,
        e: Emitter,
        bindings: Sequence[Binding],
        link: Register,
        outputs: Mapping[int, Register],
        spills: int,
    ) -> None:
        """`memory` starts with so many spare words, for the parts of a long function."""
        self.e, self.outputs = e, outputs
        slots = slots_in(bindings)
        fixed = [slot for slot in slots if slot.kind == "fixed" and not e.unit.guarded]
        growing = [slot for slot in slots if slot.kind == "growing" or e.unit.guarded]
        self.numbers = {slot: number for number, slot in enumerate(growing, start=1)}
        e.unit.frame_size = max(e.unit.frame_size, len(growing) + 1)
        if places := [each for each in bindings if each.op is PLACE]:
            # If these allocations fail, the error quotes the line of the largest array.
            e.stack = max(places, key=lambda place: place.attrs["slot"].capacity).origin.stack
        if slots or spills or any(binding.op is call for binding in bindings):
            self.frame = e.allocated(runtime.FOLLOW, link)
        sizes = (_padded(slot.capacity) for slot in fixed)
        # No allocation of 2**62 bytes succeeds, and a larger number might not be one of LLVM's.
        *starts, total = (min(n, 1 << 62) for n in accumulate(sizes, initial=_padded(8 * spills)))
        self.offsets = dict(zip(fixed, starts))
        e.unit.may_grow |= bool(growing) or total > LITTLE_BYTES
        if fixed or spills:
            self.memory = e.allocated(runtime.RESERVE, buffer_of(self.frame, 0), total)
        swapped = {slot for each in bindings if each.op is SWAP for slot in each.attrs["slots"]}
        self.pointers = {
            slot: e.f.variable(self.memory.at(offset))
            for slot, offset in self.offsets.items()
            if slot in swapped
        }
        self.variables: Variables | None = None  # while a loop keeps its state in registers
        self.writers: dict[Op, Callable[[Binding], list[Register]]] = {
            PLACE: self.place,
            ASSIGN: self.assign,
            SWAP: self.swap,
            MARK: self.mark,
            REWIND: self.rewind,
            pack: self.pack,
            unpack: self.unpack,
        }

    def buffer(self, slot: Slot) -> Register:
        """The record of a growing buffer."""
        if slot.kind == "return":
            return self.e.here(self.outputs[slot.number])
        return buffer_of(self.e.here(self.frame), self.numbers[slot])

    def fixed(self, slot: Slot) -> Register:
        """The address of a fixed buffer."""
        if self.variables and slot in self.variables.now:
            return self.variables.now[slot]
        if slot in self.pointers:
            return self.e.here(self.pointers[slot]).load()
        return self.memory.at(self.offsets[slot])

    @contextmanager
    def in_registers(self, slots: Sequence[Slot]) -> Iterator[None]:
        self.variables = Variables(self.e.f, {slot: self.fixed(slot) for slot in slots})
        with self.variables.in_use():
            yield
        self.variables = None

    def push(self, size: Register) -> Register:
        """Room on the tape. A call would spill the registers, so only a new piece makes one."""
        e = self.e
        if not self.variables:
            return e.allocated(runtime.PUSH, size)
        address, is_full = e.f.stack(PTR), needs_a_piece(e.state, size)
        with e.f.section() as go_on_if:
            with e.f.when(is_full, rarely=True):
                address.store(e.allocated(runtime.PUSH, size))
                go_on_if(~is_full)
            address.store(take_room(e.state, size))
        return address.load()

    def place(self, binding: Binding) -> list[Register]:
        e, slot, type_ = self.e, binding.attrs["slot"], binding.result.type
        if slot in self.offsets:
            return [self.fixed(slot)]
        if slot.kind == "result":
            return [e.here(self.outputs[slot.number])]
        if slot.kind == "tape":
            return [self.push(e.bytes_of(type_))]
        if not binding.attrs["fresh"]:
            return [self.buffer(slot).to(PTR).load()]
        return [e.reserve(self.buffer(slot), e.bytes_of(type_))]

    def assign(self, binding: Binding) -> list[Register]:
        target, source = map(self.e.operand, binding.operands)
        size = self.e.bytes_of(type_of(binding.operands[0]))
        self.e.f.call(VOID, "@llvm.memcpy", target, source, size, self.e.f.constant(I1, 0))
        return []

    def swap(self, binding: Binding) -> list[Register]:
        a, b = binding.attrs["slots"]
        if self.variables and a in self.variables.now:
            self.variables.swap(a, b)
            return []
        if a in self.pointers:
            pairs = [(self.e.here(self.pointers[a]), self.e.here(self.pointers[b]))]
        else:
            x, y = self.buffer(a).to(I64), self.buffer(b).to(I64)
            pairs = [(x.at(k), y.at(k)) for k in range(len(BUFFER))]
        for x, y in pairs:
            first, second = x.load(), y.load()
            x.store(second)
            y.store(first)
        return []

    def mark(self, binding: Binding) -> list[Register]:
        return [self.e.state.field("tape_top").to(PTR).load()]

    def rewind(self, binding: Binding) -> list[Register]:
        e, mark = self.e, self.e.operand(binding.operands[0])
        with e.f.when(
            e.state.field("tape_top").to(PTR).load().ne(mark), rarely=bool(self.variables)
        ):
            e.call(VOID, runtime.REWIND, e.state.address, mark)
        return []

    def pack(self, binding: Binding) -> list[Register]:
        if not binding.operands:
            return [self.e.f.symbol("null")]
        record = self.push(self.e.size(8 * len(binding.operands)))
        for position, value in enumerate(map(self.e.operand, binding.operands)):
            record.to(I64).at(position).to(value.type).store(value)
        return [record]

    def unpack(self, binding: Binding) -> list[Register]:
        e, f, record = self.e, self.e.f, self.e.operand(binding.operands[0])
        results = binding.results
        slots = [f.variable(f.constant(type_in_register(x.type), 0)) for x in results]
        with f.when(record.ne(0)):
            for position, slot in enumerate(slots):
                slot.store(record.to(I64).at(position).to(slot.pointee).load())
        if any(map(is_array, results)):
            with f.when(record.eq(0), rarely=True), e.scope():
                e.values.update(zip(results, (slot.load() for slot in slots)))
                for slot, array in zip(slots, results):
                    if is_array(array):
                        size = e.bytes_of(array.type)
                        slot.store(e.allocated(runtime.PUSH, size))
                        zero, volatile = f.constant(I8, 0), f.constant(I1, 0)
                        f.call(VOID, "@llvm.memset", slot.load(), zero, size, volatile)
        return [slot.load() for slot in slots]
