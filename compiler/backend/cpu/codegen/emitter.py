"""What a CPU's kernels and the code between them have in common: errors, memory and polls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from compiler.backend.cpu import runtime
from compiler.backend.cpu.runtime.signals import POLL_WORK
from compiler.backend.cpu.runtime.state import BUFFER, DONE, FAILED, FIRST_SITE, STATE
from compiler.backend.failures import MAX_NUMBERS, NO_MEMORY, NO_TAPE, Problem, Site
from compiler.backend.llvm.arithmetic import below
from compiler.backend.llvm.builder import (
    I1,
    I32,
    I64,
    PTR,
    LLVMFunction,
    Record,
    Register,
    Type,
    intrinsic,
)
from compiler.backend.llvm.engine import Routine
from compiler.backend.llvm.overflow import may_overflow
from compiler.backend.llvm.scalars import AnnotatedFunction
from compiler.backend.target import Target
from compiler.ir.nodes import Atom, Binding
from compiler.ir.op import Op
from compiler.ir.polynomials import Poly

from . import maths_calls
from .lanes import VectorEmitter

INLINE_REPEATS = 200  # an `exp` that runs less often is called, and not written out
MAX_INLINED = 12  # in one function
MANY_INLINED = 40  # in one program. After each so many, an `exp` must run twice as often.
LITTLE_BYTES = 1 << 20  # for buffers of no more, a call does not ask how much memory is free


@dataclass
class Unit:
    """What the functions of one program share while they are written."""

    target: Target
    annotated: bool = False  # each instruction says which binding it is for
    guarded: bool = False  # each array is allocated on its own
    timed: bool = False
    routines: dict[Routine, None] = field(default_factory=dict)
    sites: dict[Site, int] = field(default_factory=dict)  # each with its status
    externals: list[Binding] = field(default_factory=list)  # the calls of Python, by number
    frame_size: int = 1
    may_grow: bool = False  # whether its buffers could take enough memory to matter
    inlined: int = 0  # copies of `exp` and its kind, in the kernels so far

    def function(self, name: str, **parameters: Type) -> LLVMFunction:
        kind = AnnotatedFunction if self.annotated else LLVMFunction
        return kind(name, I32, self.target.has_fma, **parameters)


class Emitter(VectorEmitter):
    def __init__(self, unit: Unit, name: str, **parameters: Type) -> None:
        super().__init__(unit.function(name, **parameters))
        self.unit = unit
        self.per_lane: set[Atom] = set()  # arrays made inside the vector loop
        self.skipped: dict[Any, int] = {}  # the elements that come before an array's address
        self.state = Record(STATE, self.f.symbol("null"))
        self.thread: Register | int = 0
        self.fuel: Register | None = None  # where the work since the last poll is counted
        self.may_fail = False
        self.inlined = 0  # calls of `exp` and its kind

    def call(self, result: Type, routine: Routine, *arguments: Register | int) -> Register:
        self.unit.routines[routine] = None
        return self.f.call(result, routine.name, *arguments)

    def bytes_of(self, type_: Any) -> Register:
        """An array's size in bytes. One that overflows comes out as the largest, and is refused."""
        size = type_.size * type_.dtype.itemsize
        if not may_overflow(size):
            return (
                intrinsic("smax", self.size(size), 0) if isinstance(size, Poly) else self.size(size)
            )
        total = self.size(type_.dtype.itemsize)
        for extent in type_.shape:
            extent = intrinsic("smax", self.size(extent), 0)
            total = self.f.call(I64, "@llvm.umul.fix.sat", total, extent, self.f.constant(I32, 0))
        return total

    # Failing

    def status_for(self, problem: Problem) -> int:
        sites, self.may_fail = self.unit.sites, True
        return sites.setdefault(Site(problem, self.stack), FIRST_SITE + len(sites))

    def fail(self, problem: Problem, *numbers: Register) -> None:
        status = self.status_for(problem)
        if numbers:
            claim = f"cmpxchg {self.state.field('site')}, i64 0, i64 {status} seq_cst seq_cst"
            pair = self.f.emit(Type("{i64, i1}"), claim)  # two threads may fail at once
            with self.f.when(self.f.emit(I1, f"extractvalue {pair}, 1")):
                for k, each in enumerate(numbers[:MAX_NUMBERS]):
                    self.state[f"number{k}"] = each
        self.f.ret(FAILED if numbers else status)

    def pass_on(self, status: Register) -> None:
        """Returns a status that is not DONE to the caller."""
        self.may_fail = True
        with self.f.when(status.ne(DONE), rarely=True):
            self.f.ret(status)

    def allocated(self, routine: Routine, *arguments: Register | int) -> Register:
        address = self.call(PTR, routine, self.state.address, *arguments)
        self.fail_if(address.eq(0), NO_TAPE if routine is runtime.PUSH else NO_MEMORY)
        return address

    def reserve(self, buffer: Register, size: Register) -> Register:
        """A growing buffer's memory. In a loop it nearly always has room, which saves the call."""
        if self.repeats == 1 or self.unit.guarded:
            return self.allocated(runtime.RESERVE, buffer, size)
        record = Record(BUFFER, buffer)
        with self.f.when(below(size, record["capacity"]) ^ 1, rarely=True):
            self.allocated(runtime.RESERVE, buffer, size)
        return record["data"]

    def use_fuel(self, amount: Register | int) -> None:
        """Counts work, and polls when enough has been done."""
        assert self.fuel is not None
        total = self.fuel.load() + (
            amount if isinstance(amount, Register) else min(amount, 1 << 62)
        )
        self.fuel.store(total)
        with self.f.when(below(total.like(POLL_WORK), total), rarely=True):
            self.fuel.store(0)
            self.pass_on(self.call(I32, runtime.POLL, self.state.address, self.thread))

    def maths(self, op: Op, values: Sequence[Register]) -> Register:
        often = INLINE_REPEATS << self.unit.inlined // MANY_INLINED
        inline = self.repeats >= often and self.inlined < MAX_INLINED
        self.inlined += inline
        return maths_calls.apply(op, values, self.unit.target, inline, self.call)
