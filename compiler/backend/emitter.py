"""What kernels and the code between them have in common: values, sizes, errors and polls.

An `Emitter` writes one LLVM function, and knows the LLVM value of each variable in scope. Inside
a vector loop a value is either one scalar for all lanes, or a vector:

    y[i, j] = x[i, j] * s[i]        along j:  `s[i]` is a scalar, `x[i, j]` and the product vectors

Scalars are spread over the lanes only when they meet a vector.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compiler.backend import functions, runtime
from compiler.backend.arithmetic import (
    RULES,
    below,
    combine,
    compare_mixed,
    convert,
    floor_divmod,
    number,
    small_power,
    unsigned_divmod,
)
from compiler.backend.failures import NO_MEMORY, NO_TAPE, TOO_LARGE, TOO_MANY_BITS, Problem, Site
from compiler.backend.jit import Routine
from compiler.backend.overflow import may_overflow
from compiler.backend.runtime.signals import POLL_WORK
from compiler.backend.runtime.state import BUFFER, DONE, FAILED, FIRST_SITE, MAX_NUMBERS, STATE
from compiler.backend.ssa import (
    I1,
    I32,
    I64,
    PTR,
    Function,
    Record,
    Type,
    Value,
    intrinsic,
    multiply_add,
)
from compiler.backend.target import Target
from compiler.errors import Stack, UnsupportedError
from compiler.ir.nodes import Atom, Binding, Const, type_of
from compiler.ir.polynomials import Factor, Opaque, Poly, Size
from compiler.ir.sizes import at_most

INLINE_REPEATS = 200  # an `exp` that runs less often is called, and not written out
MAX_INLINED = 12  # in one function
MANY_INLINED = 40  # in one program. After each so many, an `exp` must run twice as often.
_INT64 = np.dtype("int64")


@dataclass
class Unit:
    """What the functions of one program share while they are written."""

    target: Target
    annotated: bool = False  # each instruction says which binding it is for
    guarded: bool = False  # each array is allocated on its own
    timed: bool = False
    routines: dict[Routine, None] = field(default_factory=dict)
    sites: dict[Site, int] = field(default_factory=dict)  # each with its status
    frame_size: int = 1
    inlined: int = 0  # copies of `exp` and its kind, in the kernels so far

    def function(self, name: str, **parameters: Type) -> Function:
        kind = AnnotatedFunction if self.annotated else Function
        return kind(name, I32, self.target.has_fma, **parameters)


class AnnotatedFunction(Function):
    """Gives each instruction a debug location, whose line number is a binding's id plus one."""

    line = 0

    def do(self, instruction: str) -> None:
        super().do(f"{instruction}, !dbg !DILocation(line: {self.line}, scope: !SCOPE)")


@dataclass(frozen=True)
class Lanes:
    """The vector loop that is being written."""

    count: int = 1
    index: Any = None  # its variable
    first: Value | None = None  # the index of the first lane
    mask: Value | None = None  # which lanes run, if not all
    live: int | None = None  # if the mask is known to be the first so many
    rows: Value | int | None = None  # if inner loops run for one lane at a time: for how many
    together: Rows | None = None


@dataclass(frozen=True)
class Rows:
    """Rows that go through a loop together."""

    values: list[dict[Any, Value]]  # what differs from row to row
    real: list[Value]  # whether each exists; empty if all do
    lanes: Lanes = Lanes()  # of one row


class Emitter(ABC):
    def __init__(self, unit: Unit, name: str, **parameters: Type) -> None:
        self.unit, self.f = unit, unit.function(name, **parameters)
        self.values: MutableMapping[Any, Value] = {}  # of variables and symbols
        self.known: dict[Any, Value] = {}  # sizes that are already computed here
        self.factors: dict[Atom, tuple[Value, Value]] = {}  # of the products in this scope
        self.lanes = Lanes()
        self.per_lane: set[Atom] = set()  # arrays made inside the vector loop
        self.skipped: dict[Any, int] = {}  # the elements that come before an array's address
        self.state = Record(STATE, self.f.symbol("null"))
        self.thread: Value | int = 0
        self.work: Value | None = None  # where the work since the last poll is counted
        self.checks_overflow = False
        self.may_fail = False
        self.repeats = 1  # about how often the code that is being written runs in one call
        self.inlined = 0  # calls of `exp` and its kind
        self.stack: Stack = ()

    def bindings(self, bindings: Sequence[Binding]) -> None:
        for binding in bindings:
            self.at(binding)
            self.values.update(zip(binding.results, self.binding(binding)))

    @abstractmethod
    def binding(self, binding: Binding) -> Sequence[Value]:
        """Writes its code, and gives the values of its results."""

    def at(self, binding: Binding) -> None:
        """Says which binding the next instructions are for."""
        self.stack = binding.origin.stack
        if isinstance(self.f, AnnotatedFunction):
            self.f.line = binding.id + 1

    @contextmanager
    def scope(self, lanes: Lanes | None = None, trips: int = 1) -> Iterator[None]:
        """For code that may not run, or runs again: what it computes is not known outside."""
        outer = self.known, self.factors, self.lanes, self.repeats
        self.repeats *= trips
        self.known, self.factors, self.lanes = dict(self.known), {}, lanes or self.lanes
        yield
        self.known, self.factors, self.lanes, self.repeats = outer

    def call(self, result: Type, routine: Routine, *arguments: Value | int) -> Value:
        self.unit.routines[routine] = None
        return self.f.call(result, routine.name, *arguments)

    # Values

    def here(self, value: Value) -> Value:
        """The value, which another part of this function may have computed."""
        return value

    def spread(self, value: Value) -> Value:
        count = self.lanes.count
        if value.type.lanes == count:
            return value
        if not value.name.startswith("%"):
            return Value(self.f, value.type.times(count), f"splat ({value})")
        return value.splat(count)

    def together(self, values: Sequence[Value]) -> Sequence[Value]:
        mixed = any(value.type.lanes > 1 for value in values)
        return [self.spread(value) for value in values] if mixed else values

    def leaf(self, leaf: Any) -> Value:
        if leaf is not self.lanes.index:
            return self.values[leaf]
        if leaf not in self.known:
            assert self.lanes.first is not None
            steps = self.f.vector(I64, range(self.lanes.count))
            self.known[leaf] = self.spread(self.lanes.first) + steps
        return self.known[leaf]

    def varies(self, leaf: Any) -> bool:
        return leaf is self.lanes.index or self.values[leaf].type.lanes > 1

    def operand(self, atom: Atom, dtype: np.dtype | None = None) -> Value:
        """An operand's value, converted to `dtype` if one is given."""
        if isinstance(atom, Const):
            dtype = atom.type.dtype if dtype is None else dtype
            if atom.type.dtype.kind != "f" or dtype.kind in "fb":
                return number(self.f, atom.value, dtype)
            value = number(self.f, atom.value, atom.type.dtype)
        else:
            value = self.size(atom, TOO_MANY_BITS) if isinstance(atom, Poly) else self.leaf(atom)
        return value if dtype is None else convert(value, type_of(atom).dtype, dtype)

    # Sizes

    def size(self, size: Size, error: Problem | None = TOO_LARGE) -> Value:
        """Outside kernels an overflow raises that error, unless the size is only an estimate."""
        if not isinstance(size, Poly):
            return number(self.f, size, _INT64)
        error = error if self.checks_overflow and may_overflow(size) else None
        if (size, error) not in self.known:
            total = None
            for monomial, coefficient in size.terms:
                term = None if coefficient == 1 and monomial else self.size(coefficient)
                for factor in monomial:
                    value = self.factor(factor, error)
                    term = value if term is None else self.exactly("mul", term, value, error)
                assert term is not None
                total = term if total is None else self.exactly("add", total, term, error)
            assert total is not None
            self.known[size, error] = total
        return self.known[size, error]

    def factor(self, factor: Factor, error: Problem | None = None) -> Value:
        if not isinstance(factor, Opaque):
            return self.leaf(factor)
        if (factor, error) not in self.known:
            result, *others = self.together([self.size(arg, error) for arg in factor.args])
            if factor.kind in ("min", "max"):
                for other in others:
                    result = intrinsic(f"s{factor.kind}", result, other)
            else:
                divide = unsigned_divmod if at_most(0, factor.args[0]) else floor_divmod
                result = divide(result, others[0])[factor.kind == "%"]
            self.known[factor, error] = result
        return self.known[factor, error]

    def exactly(self, opcode: str, x: Value, y: Value, error: Problem | None) -> Value:
        x, y = self.together([x, y])
        if error is None:
            return x * y if opcode == "mul" else x + y
        pair = self.f.call(Type("{i64, i1}"), f"@llvm.s{opcode}.with.overflow", x, y)
        self.fail_if(self.f.emit(I1, f"extractvalue {pair}, 1"), error)
        return self.f.emit(I64, f"extractvalue {pair}, 0")

    def bytes_of(self, type_: Any) -> Value:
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

    def fail_if(self, bad: Value, problem: Problem, *numbers: Value) -> None:
        with self.f.when(bad, rarely=True):
            self.fail(problem, *numbers)

    def fail(self, problem: Problem, *numbers: Value) -> None:
        status = self.status_for(problem)
        if numbers:
            claim = f"cmpxchg {self.state.field('site')}, i64 0, i64 {status} seq_cst seq_cst"
            pair = self.f.emit(Type("{i64, i1}"), claim)  # two threads may fail at once
            with self.f.when(self.f.emit(I1, f"extractvalue {pair}, 1")):
                for k, each in enumerate(numbers[:MAX_NUMBERS]):
                    self.state[f"number{k}"] = each
        self.f.ret(FAILED if numbers else status)

    def pass_on(self, status: Value) -> None:
        """Returns a status that is not DONE to the caller."""
        self.may_fail = True
        with self.f.when(status.ne(DONE), rarely=True):
            self.f.ret(status)

    def allocated(self, routine: Routine, *arguments: Value | int) -> Value:
        address = self.call(PTR, routine, self.state.address, *arguments)
        self.fail_if(address.eq(0), NO_TAPE if routine is runtime.PUSH else NO_MEMORY)
        return address

    def reserve(self, buffer: Value, size: Value) -> Value:
        """A growing buffer's memory. In a loop it nearly always has room, which saves the call."""
        if self.repeats == 1 or self.unit.guarded:
            return self.allocated(runtime.RESERVE, buffer, size)
        record = Record(BUFFER, buffer)
        with self.f.when(below(size, record["capacity"]) ^ 1, rarely=True):
            self.allocated(runtime.RESERVE, buffer, size)
        return record["data"]

    def spend(self, amount: Value | int) -> None:
        """Counts work, and polls when enough has been done."""
        assert self.work is not None
        total = self.work.load() + (amount if isinstance(amount, Value) else min(amount, 1 << 62))
        self.work.store(total)
        with self.f.when(below(total.like(POLL_WORK), total), rarely=True):
            self.work.store(0)
            self.pass_on(self.call(I32, runtime.POLL, self.state.address, self.thread))

    # Elementwise ops

    def accumulate(self, how: str, total: Value, item: Atom, dtype: np.dtype) -> Value:
        factors = [self.spread(x) for x in self.factors.get(item, ())]
        return self.add_to(how, total, self.spread(self.operand(item)), factors, dtype)

    def add_to(
        self, how: str, total: Value, item: Value, factors: list[Value], dtype: np.dtype
    ) -> Value:
        """Only here are a product and a sum rounded together: a sum's last bits are free anyway."""
        if how == "sum" and factors:
            return multiply_add(factors[0], factors[1], total)
        return combine(how, total, item, dtype)

    def elementwise(self, binding: Binding) -> Value:
        name, atoms, result = binding.op.name, binding.operands, binding.result.type.dtype
        if name in ("astype", "stop_gradient"):
            return self.operand(atoms[0], result)
        if binding.op.dtypes is None or binding.result.type.shape:
            problem = f"`{name}` cannot be compiled as it stands"
            raise UnsupportedError(problem, "Run Legalize first.", binding.origin.stack)
        *dtypes, _ = binding.op.dtypes(*map(type_of, atoms))
        values = self.together([self.operand(atom, dtype) for atom, dtype in zip(atoms, dtypes)])
        dtype = dtypes[-1]
        if name != "where" and {each.kind for each in dtypes} == {"i", "u"}:
            return compare_mixed(name, values[0], values[1], (dtypes[0].kind, dtype.kind))
        if name == "multiply" and dtype.kind == "f":
            self.factors[binding.result] = values[0], values[1]
        if name in RULES[dtype.kind]:
            return RULES[dtype.kind][name](*values)
        if name == "power" and isinstance(atoms[1], Const):
            quick = small_power(values[0], atoms[1].value)
            if quick is not None:
                return quick
        often = INLINE_REPEATS << self.unit.inlined // MANY_INLINED
        inline = self.repeats >= often and self.inlined < MAX_INLINED
        self.inlined += inline
        return functions.apply(name, values, self.unit.target, inline, self.call)
