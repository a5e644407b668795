"""One launch as an LLVM function, which every thread runs.

    for i in range(256):  # threadIdx.x          %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        y[i] = -x[i]                       →     %x = load ...;  %y = fneg %x;  store %y ...

The arithmetic is the CPU's, with one lane. What a CPU lacks is left to a subclass: a thread's
position, a barrier, a shuffle, shared memory, and the address of an element.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from compiler.backend.failures import MAX_NUMBERS, Problem, Site, out_of_bounds
from compiler.backend.llvm import maths
from compiler.backend.llvm.arithmetic import (
    below,
    combine,
    convert,
    from_memory,
    memory_type,
    number,
    to_memory,
)
from compiler.backend.llvm.builder import I1, I64, PTR, LLVMFunction, Record, Register, Type
from compiler.backend.llvm.engine import Routine
from compiler.backend.llvm.scalars import ScalarEmitter
from compiler.ir.nodes import Binding, Block, Var, type_of
from compiler.ir.op import Op
from compiler.ir.polynomials import Size, Symbol
from compiler.ir.structured import check, if_
from compiler.ir.types import INT, Tensor
from compiler.kernels.ops import LOAD
from compiler.lowering.access import indices_of, offset_of, walk
from compiler.lowering.grids import IS_FIRST, SCRATCH, SYNC, THREAD_AXES
from compiler.lowering.loops import LOOP, STORE, is_array, written

from .loops import write_loop

# Where kernels report an error. After a failed `check`, those that follow must not run at all.
STATUS = {"site": I64, "halted": I64, **{f"number{k}": I64 for k in range(MAX_NUMBERS)}}
_INT64, _BOOL = np.dtype("int64"), np.dtype(bool)


@dataclass
class Unit:
    """What the kernels of one program share while they are written."""

    may_halt: bool
    annotated: bool = False  # each instruction says which binding it is for
    routines: dict[Routine, None] = field(default_factory=dict)
    sites: dict[Site, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Memory:
    """An array as a kernel sees it. Inside a kernel there is a copy for each block or thread."""

    array: Var
    space: str  # "global", "shared" or "local"
    copies: Size = 1  # in all of global memory, or in one block's shared memory
    is_contested: bool = True  # whether one thread may write what another touches


class Window(NamedTuple):
    """The copy that this thread uses: it starts so many elements after `start`."""

    memory: Memory
    start: Register
    skipped: Register | int = 0


class Signature(NamedTuple):
    """A kernel's arguments, eight bytes each and in this order. The status comes last."""

    inputs: tuple[Var | Symbol, ...]
    by_address: frozenset[Var]  # the other inputs are integers
    results: tuple[Var, ...]
    scratch: tuple[Memory, ...]

    @property
    def types(self) -> list[Type]:
        inputs = [PTR if leaf in self.by_address else I64 for leaf in self.inputs]
        return inputs + [PTR] * (len(self.results) + len(self.scratch) + 1)


def threads_along(launch: Binding) -> dict[str, int]:
    return dict(zip(THREAD_AXES, (*launch.attrs["threads"], 1, 1)))


def signature_of(launch: Binding, on_device: set[Var]) -> Signature:
    made = (each for each in walk(launch) if each.op is SCRATCH)
    scratch = tuple(_memory_of(x, launch) for x in made if x.attrs["space"] == "global")
    return Signature(
        tuple(launch.reads), frozenset(on_device.intersection(launch.uses)), launch.results, scratch
    )


def _memory_of(scratch: Binding, launch: Binding) -> Memory:
    attrs, along = scratch.attrs, threads_along(launch)
    copies: Size = math.prod(along[axis] for axis in attrs["owners"])
    if attrs["space"] == "global":
        copies = copies * math.prod(launch.attrs["blocks"])
    return Memory(scratch.result, attrs["space"], copies, not attrs["private"])


class KernelEmitter(ScalarEmitter):
    def __init__(self, f: LLVMFunction, unit: Unit, launch: Binding, signature: Signature) -> None:
        super().__init__(f)
        self.unit, self.launch, self.signature = unit, launch, signature
        self.along = threads_along(launch)
        self.written = set(written(launch))
        self.windows: dict[Any, Window] = {}
        self.shared: dict[Var, tuple[Memory, int]] = {}  # each with its first byte
        self.shared_bytes = 0
        # Through which the threads of a block add up their totals.
        self.exchange = Var(Tensor((math.prod(self.along.values()),), _INT64), "exchange")
        self.current = launch

    @abstractmethod
    def position(self, axis: str) -> Register:
        """This thread's index along "threadIdx.x", or its block's along "blockIdx.x"."""

    @abstractmethod
    def barrier(self) -> None:
        """Waits for all the threads of the block."""

    @abstractmethod
    def shuffle(self, bits: Register, distance: int) -> Register:
        """Trades 32 bits with the lane of the warp whose number is this one's xor `distance`."""

    @abstractmethod
    def shared_memory(self) -> Register:
        """The address of the block's shared memory."""

    @abstractmethod
    def leave(self) -> None:
        """Ends this thread."""

    def address(self, window: Window, index: Register, access: str) -> Register:
        """Of an element, for a "read", a "write" or an "atomic" update."""
        return window.start.at(window.skipped).at(index)

    def write(self, arguments: Sequence[Register]) -> None:
        inputs, by_address, results, scratch = self.signature
        rest = iter(arguments)
        self.status = Record(STATUS, arguments[-1])
        self.at(self.launch)
        if self.unit.may_halt:
            with self.f.when(self.status["halted"].ne(0), rarely=True):
                self.leave()
        for leaf, argument in zip(inputs, rest):
            dtype = getattr(leaf, "type", INT).dtype
            if not isinstance(leaf, Var) or leaf not in by_address:
                self.values[leaf] = convert(argument, _INT64, dtype)
            elif is_array(leaf):
                memory = Memory(leaf, "global", 1, leaf in self.written)
                self.windows[leaf] = Window(memory, argument.to(memory_type(dtype)))
            else:
                self.values[leaf] = from_memory(argument.to(memory_type(dtype)).load(), dtype)
        cells = [next(rest) for _ in results]
        for memory, argument in zip(scratch, rest):
            self.windows[memory.array] = Window(memory, argument)
        (body,) = self.launch.blocks
        self.bindings(body.bindings)
        self.at(self.launch)
        if results:
            with self.f.when(self.number_in_block().eq(0)):
                for cell, result, atom in zip(cells, results, body.results):
                    cell.store(to_memory(self.operand(atom, result.type.dtype)))
        self.leave()

    def at(self, binding: Binding) -> None:
        super().at(binding)
        self.current = binding

    def binding(self, binding: Binding) -> Sequence[Register]:
        writers = {
            LOAD: self.load,
            STORE: self.store,
            LOOP: lambda loop: write_loop(self, loop),
            if_: self.branch,
            check: self.check,
            SCRATCH: self.scratch,
            SYNC: lambda _: self.barrier(),
            IS_FIRST: lambda test: [self.number_in_block(test.attrs["axes"]).eq(0)],
        }
        return writers.get(binding.op, lambda x: [self.elementwise(x)])(binding) or []

    def number_in_block(self, axes: Sequence[str] = THREAD_AXES) -> Register:
        """The thread's number among those that differ along these axes. x counts fastest."""
        total, stride = self.size(0), 1
        for axis in (axis for axis in THREAD_AXES if axis in axes and self.along[axis] > 1):
            total, stride = total + self.position(axis) * stride, stride * self.along[axis]
        return total

    def maths(self, op: Op, values: Sequence[Register]) -> Register:
        routine = maths.standalone(op, values[0].type)
        self.unit.routines[routine] = None
        return self.f.call(values[0].type, routine.name, *values)

    # Memory

    def exchanged(self, slot: Register, type_: Type, access: str) -> Register:
        """The address of one thread's slot, for a value of that type."""
        window = self.in_shared_memory(Memory(self.exchange, "shared"))
        return self.address(window, slot, access).to(type_)

    def in_shared_memory(self, memory: Memory, skipped: Register | int = 0) -> Window:
        """An array that is asked for again, as in an unrolled loop, gets the same memory."""
        type_ = memory.array.type
        if memory.array not in self.shared:
            self.shared[memory.array] = memory, self.shared_bytes
            self.shared_bytes += -(memory.copies * type_.size * type_.dtype.itemsize // -16) * 16
        memory, start = self.shared[memory.array]
        return Window(memory, self.shared_memory().at(start).to(memory_type(type_.dtype)), skipped)

    def scratch(self, binding: Binding) -> None:
        array, space = binding.result, binding.attrs["space"]
        element, size = memory_type(array.type.dtype), self.size(array.type.size)
        copy = self.number_in_block(binding.attrs["owners"])
        if space == "local":
            start = self.f.stack(element, max(array.type.size, 1))
            self.windows[array] = Window(_memory_of(binding, self.launch), start)
        elif space == "shared":
            memory = _memory_of(binding, self.launch)
            self.windows[array] = self.in_shared_memory(memory, copy * size)
        else:
            memory, start, _ = self.windows[array]
            block = self.size(0)
            for axis, count in reversed(list(zip("xyz", self.launch.attrs["blocks"]))):
                block = block * self.size(count) + self.position(f"blockIdx.{axis}")
            owners = math.prod(self.along[axis] for axis in binding.attrs["owners"])
            self.windows[array] = Window(memory, start.to(element), (block * owners + copy) * size)

    def load(self, binding: Binding) -> list[Register]:
        """A bad index is reported, and reads as 0: other threads may be waiting for this one."""
        array, dtype = binding.operands[0], binding.result.type.dtype

        def read() -> Register:
            where = self.address(self.windows[array], self.size(offset_of(binding)), "read")
            return from_memory(where.load(), dtype)

        if not binding.attrs["checked"]:
            return [read()]
        item = self.f.variable(number(self.f, 0, dtype))
        with self.f.section() as go_on_if, self.scope():
            for axis, (index, extent) in enumerate(zip(indices_of(binding), type_of(array).shape)):
                position, limit = self.size(index), self.size(extent)
                self.fail_if(below(position, limit) ^ 1, out_of_bounds(axis), position, limit)
                go_on_if(below(position, limit))
            item.store(read())
        return [item.load()]

    def store(self, binding: Binding) -> None:
        array, item = binding.operands[:2]
        window, index = self.windows[array], self.size(offset_of(binding))
        dtype, how = type_of(array).dtype, binding.attrs["combine"]
        value = self.operand(item, dtype)
        if binding.attrs.get("atomic"):
            where, value = self.address(window, index, "atomic"), to_memory(value)
            update = f"atomicrmw {_atomic_operation(how, dtype)} {where}, {value}"
            self.f.emit(value.type, f'{update} syncscope("device") monotonic')
            return
        if how:
            old = from_memory(self.address(window, index, "read").load(), dtype)
            value = combine(how, old, value, dtype)
        self.address(window, index, "write").store(to_memory(value))

    # Branches and errors

    def branch(self, binding: Binding) -> list[Register]:
        test = self.operand(binding.operands[0], _BOOL)
        otherwise = binding.blocks[1]
        dtypes = [result.type.dtype for result in binding.results]
        slots = [self.f.variable(number(self.f, 0, dtype)) for dtype in dtypes]

        def side(block: Block) -> None:
            self.bindings(block.bindings)
            self.at(binding)
            for slot, atom, dtype in zip(slots, block.results, dtypes):
                slot.store(self.operand(atom, dtype))

        if not otherwise.bindings:
            side(otherwise)
        with self.f.when(test), self.scope():
            side(binding.blocks[0])
        if otherwise.bindings:
            with self.f.when(test ^ 1), self.scope():
                side(otherwise)
        return [slot.load() for slot in slots]

    def check(self, binding: Binding) -> None:
        ok, *numbers = binding.operands
        with self.f.when(self.operand(ok, _BOOL) ^ 1, rarely=True), self.scope():
            problem = Problem(binding.attrs["error"], binding.attrs["message"])
            self.fail(problem, *(self.operand(atom, _INT64) for atom in numbers))
            self.status["halted"] = 1
            self.leave()

    def fail(self, problem: Problem, *numbers: Register) -> None:
        """Of all the threads that fail, the first to claim the status is the one that is heard."""
        site = self.unit.sites.setdefault(Site(problem, self.stack), len(self.unit.sites) + 1)
        claim = f"cmpxchg {self.status.field('site')}, i64 0, i64 {site} monotonic monotonic"
        pair = self.f.emit(Type("{i64, i1}"), claim)
        with self.f.when(self.f.emit(I1, f"extractvalue {pair}, 1")):
            for k, each in enumerate(numbers[:MAX_NUMBERS]):
                self.status[f"number{k}"] = each


def _atomic_operation(how: str, dtype: np.dtype) -> str:
    if how == "sum":
        return {"f": "fadd", "b": "or"}.get(dtype.kind, "add")
    return how if dtype.kind == "i" else f"u{how}"
