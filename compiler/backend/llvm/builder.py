"""LLVM text, written with Python's operators.

    f = LLVMFunction("total", F32, x=pointer(F32), n=I64)
    x, n = f.parameters
    total = f.variable(f.constant(F32, 0))
    with f.loop(0, n) as i:
        total.store(total.load() + x[i] * 2)
    f.ret(total.load())
    f.text()  # define float @total(ptr %x, i64 %n) ...

Each operator appends one instruction and returns its result. A Python number takes the type of
the value beside it. Variables are stack slots, which LLVM's SROA pass turns into registers, so
nothing here writes a phi. Text is nine times quicker to build than `llvmlite.ir` objects.
"""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

_BITS = {"float": 32, "double": 64, "ptr": 64, "i64": 64}


class Type(NamedTuple):
    element: str  # "float", "i64", "ptr"
    lanes: int = 1
    pointee: Type | None = None  # LLVM's pointers are untyped; ours remember what they step over

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    @property
    def bits(self) -> int:
        return _BITS.get(self.element) or int(self.element[1:])

    def times(self, lanes: int) -> Type:
        return self if lanes == self.lanes else _interned(self.element, lanes, self.pointee)


_interned = functools.lru_cache(maxsize=256)(Type)  # quicker to find than to make
VOID, I1, I8, I32, I64, F32, F64 = map(Type, ("void", "i1", "i8", "i32", "i64", "float", "double"))


def pointer(pointee: Type) -> Type:
    return _interned("ptr", 1, pointee)


PTR = pointer(I8)


def float_type(dtype: DTypeLike) -> Type:
    return {"f": F32, "d": F64}[np.dtype(dtype).char]


Operand: TypeAlias = "Register | float"
_Operator: TypeAlias = "Callable[[Register, Operand], Register]"


def _binary(on_floats: str, on_integers: str, reflected: bool = False) -> _Operator:
    def operator(self: Register, other: Operand) -> Register:
        x, y = (self.like(other), self) if reflected else (self, self.like(other))
        opcode = on_floats if self.type.is_float else on_integers
        result = I1.times(self.type.lanes) if "cmp" in opcode else self.type
        return self.function.emit(result, f"{opcode} {x}, {y.name}")

    return operator


@dataclass(slots=True, eq=False)  # never changed, but a frozen one is slow to make
class Register:
    function: LLVMFunction
    type: Type
    name: str

    def __str__(self) -> str:
        element, lanes, _ = self.type
        return f"{element} {self.name}" if lanes == 1 else f"<{lanes} x {element}> {self.name}"

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is not known until the code runs: use `when` or `select`")

    def like(self, other: Operand) -> Register:
        return other if isinstance(other, Register) else self.function.constant(self.type, other)

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", True)
    # Division and >> are unsigned, which is quicker and suits sizes and bit patterns.
    __floordiv__, __rfloordiv__ = _binary("", "udiv"), _binary("", "udiv", True)
    __mod__, __lshift__, __rshift__ = _binary("", "urem"), _binary("", "shl"), _binary("", "lshr")
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lt__, __le__ = _binary("fcmp olt", "icmp slt"), _binary("fcmp ole", "icmp sle")
    __gt__, __ge__ = _binary("fcmp ogt", "icmp sgt"), _binary("fcmp oge", "icmp sge")
    eq, ne = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")

    def __neg__(self) -> Register:
        return self.function.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Register:
        return self ^ -1

    def __abs__(self) -> Register:
        return intrinsic("fabs", self) if self.type.is_float else maximum(self, -self)

    def cast(self, opcode: str, to: Type) -> Register:
        """Convert each lane with one of LLVM's casts: "bitcast", "fpext", "zext"."""
        to = to.times(self.type.lanes)
        return self.function.emit(to, f"{opcode} {self} to {to}")

    def any(self) -> Register:
        """Whether any lane of a comparison is true."""
        mask = Type(f"i{self.type.lanes}")
        return self.function.emit(mask, f"bitcast {self} to {mask}").ne(0)

    def splat(self, lanes: int) -> Register:
        single = f"insertelement <1 x {self.type}> poison, {self}, i32 0"
        name = self.function.emit(self.type, single).name
        spread = f"<1 x {self.type}> {name}, <1 x {self.type}> poison, <{lanes} x i32>"
        return self.function.emit(self.type.times(lanes), f"shufflevector {spread} zeroinitializer")

    def shuffle(self, other: Register, lanes: Iterable[int]) -> Register:
        """Pick lanes from `self` followed by `other`."""
        picks = list(map(str, lanes))
        text = f"shufflevector {self}, {other}, <{len(picks)} x i32> <i32 {', i32 '.join(picks)}>"
        return self.function.emit(self.type.times(len(picks)), text)

    # The rest is for pointers.

    @property
    def pointee(self) -> Type:
        assert self.type.pointee, f"{self} is not a pointer"
        return self.type.pointee

    def to(self, pointee: Type) -> Register:
        return Register(self.function, pointer(pointee), self.name)

    def at(self, index: Register | int) -> Register:
        step = str(index) if isinstance(index, Register) else f"i64 {index}"
        if step == "i64 0":
            return self
        return self.function.emit(self.type, f"getelementptr {self.pointee}, {self}, {step}")

    def load(self, lanes: int | None = None) -> Register:
        # An array is aligned to its elements only. LLVM would assume the whole vector.
        type = self.pointee.times(lanes) if lanes else self.pointee
        return self.function.emit(type, f"load {type}, {self}, align {max(type.bits // 8, 1)}")

    def store(self, value: Operand) -> None:
        if not isinstance(value, Register):
            value = self.function.constant(self.pointee, value)
        self.function.do(f"store {value}, {self}, align {max(value.type.bits // 8, 1)}")

    def load_where(self, mask: Register) -> Register:
        """Load the lanes that `mask` picks, and zeros for the rest, whose memory is not touched."""
        zeros = self.function.constant(self.pointee.times(mask.type.lanes), 0)
        return self.function.call(zeros.type, "@llvm.masked.load", self._aligned, mask, zeros)

    def store_where(self, mask: Register, value: Register) -> None:
        self.function.call(VOID, "@llvm.masked.store", value, self._aligned, mask)

    @property
    def _aligned(self) -> Register:
        return Register(
            self.function, self.type, f"align {max(self.pointee.bits // 8, 1)} {self.name}"
        )

    def watch(self) -> Register:
        """Load what another thread may be changing."""
        text = f"load atomic {self.pointee}, {self} seq_cst, align 8"
        return self.function.emit(self.pointee, text)

    def atomically(self, operation: str, value: Operand) -> Register:
        """Apply "add", "sub" or "xchg" in one step, and return what was there before."""
        if not isinstance(value, Register):
            value = self.function.constant(self.pointee, value)
        return self.function.emit(self.pointee, f"atomicrmw {operation} {self}, {value} seq_cst")

    def __getitem__(self, index: Register | int) -> Register:
        return self.at(index).load()

    def __setitem__(self, index: Register | int, value: Operand) -> None:
        self.at(index).store(value)


def intrinsic(name: str, x: Register, *others: Operand) -> Register:
    """Call one of LLVM's own functions, whose operands and result have one type."""
    return x.function.call(x.type, f"@llvm.{name}", x, *map(x.like, others))


def select(condition: Register, yes: Operand, no: Operand, *, by_data: bool = False) -> Register:
    """`yes if condition else no`, lane by lane. Two Python numbers are taken as i64.

    LLVM turns a scalar one into a branch, which is slow if the choice is made `by_data`.
    """
    f = condition.function
    typed = next((each for each in (yes, no) if isinstance(each, Register)), f.constant(I64, 0))
    hint = ", !unpredictable !{}" * (by_data and typed.type.lanes == 1)
    return f.emit(typed.type, f"select {condition}, {typed.like(yes)}, {typed.like(no)}{hint}")


def minimum(x: Register, limit: Operand) -> Register:
    """The smaller one. A NaN in `x` stays."""
    return select(x > limit, limit, x)


def maximum(x: Register, limit: Operand) -> Register:
    """The larger one. A NaN in `x` stays."""
    return select(x < limit, limit, x)


def first_lanes(count: Register, lanes: int) -> Register:
    """A mask of `lanes` lanes, of which the first `count` are true."""
    return count.function.vector(I32, range(lanes)) < count.cast("trunc", I32).splat(lanes)


def ceil_divide(x: Register, y: Register | int) -> Register:
    return (x + (y - 1)) // y


def multiply_add(x: Register, y: Operand, z: Operand) -> Register:
    """x * y + z, rounded once if the function is for a processor that can."""
    return intrinsic("fma", x, y, z) if x.function.has_fma else x * y + z


class Record:
    """Eight-byte fields in memory, by name: `job["rows"]` loads, and `job["rows"] = 4` stores."""

    def __init__(self, fields: Mapping[str, Type], address: Register) -> None:
        self.fields, self.address = fields, address.to(I64)

    def field(self, name: str) -> Register:
        return self.address.at(list(self.fields).index(name)).to(self.fields[name])

    def __getitem__(self, name: str) -> Register:
        return self.field(name).load()

    def __setitem__(self, name: str, value: Operand) -> None:
        self.field(name).store(value)

    def update(self, **values: Operand) -> None:
        for name, value in values.items():
            self[name] = value


def _spelled(type: Type, number: float) -> str:
    if not type.is_float:
        return "null" if type.pointee else str(int(number))
    rounded = float(np.float32(number)) if type.bits == 32 else number
    return "0x" + struct.pack(">d", rounded).hex()  # either width as the bits of a double


class LLVMFunction:
    """One LLVM function, being written from top to bottom."""

    def __init__(self, name: str, result: Type, has_fma: bool = False, /, **types: Type) -> None:
        self.name, self.result, self.has_fma = f"@{name}", result, has_fma
        self.parameters = [Register(self, type, f"%{each}") for each, type in types.items()]
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def text(self, linkage: str = "", attributes: str = "") -> str:
        parameters = ", ".join(map(str, self.parameters))
        head = ["define", linkage, f"{self.result} {self.name}({parameters}) nounwind", attributes]
        end = "  ret void" if self.result == VOID else "  unreachable"
        return "\n".join(
            [" ".join(filter(None, head)) + " {", *self._slots, *self._lines, end, "}"]
        )

    def declaration(self) -> str:
        types = ", ".join(str(each.type) for each in self.parameters)
        return f"declare {self.result} {self.name}({types}) nounwind"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, type: Type, instruction: str) -> Register:
        name = f"%t{next(self._numbers)}"
        self.do(instruction if type == VOID else f"{name} = {instruction}")
        return Register(self, type, name)

    def constant(self, type: Type, number: float) -> Register:
        text = _spelled(type, number)
        return Register(self, type, text if type.lanes == 1 else f"splat ({type.element} {text})")

    def vector(self, element: Type, numbers: Iterable[float]) -> Register:
        lanes = [f"{element.element} {_spelled(element, each)}" for each in numbers]
        return Register(self, element.times(len(lanes)), f"<{', '.join(lanes)}>")

    def symbol(self, name: str, pointee: Type = I8) -> Register:
        """The address of a global or a function."""
        return Register(self, pointer(pointee), name)

    def call(self, result: Type, callee: Register | str, *arguments: Register | int) -> Register:
        """Call a name or a pointer. A Python int is passed as i64."""
        listed = ", ".join([str(x) if isinstance(x, Register) else f"i64 {x}" for x in arguments])
        name = callee if isinstance(callee, str) else callee.name
        return self.emit(result, f"call {result} {name}({listed})")

    def stack(self, type: Type, count: int = 1) -> Register:
        name = f"%slot{next(self._numbers)}"
        self._slots.append(f"  {name} = alloca [{count} x {type}]")
        return Register(self, pointer(type), name)

    def variable(self, initial: Register | int) -> Register:
        slot = self.stack(initial.type if isinstance(initial, Register) else I64)
        slot.store(initial)
        return slot

    def ret(self, value: Operand | None = None) -> None:
        if isinstance(value, int | float):
            value = self.constant(self.result, value)
        self.do("ret void" if value is None else f"ret {value}")
        self._lines.append(f"{self._label()}:")  # nothing leads here, and LLVM drops it

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _jump(self, to: str, then_begin: str) -> None:
        self._lines += [f"  br label %{to}", f"{then_begin}:"]

    def _branch(self, condition: Register, otherwise: str, weights: str = "") -> None:
        inside = self._label()
        self._lines += [f"  br {condition}, label %{inside}, label %{otherwise}{weights}"]
        self._lines += [f"{inside}:"]

    @contextmanager
    def when(self, condition: Register, rarely: bool = False) -> Iterator[None]:
        after = self._label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self._branch(condition, after, weights)
        yield
        self._jump(after, after)

    @contextmanager
    def section(self) -> Iterator[Callable[[Register], None]]:
        """Yields `go_on_if(condition)`, which leaves the section from any depth when false."""
        after = self._label()
        yield lambda condition: self._branch(condition, after)
        self._jump(after, after)

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Register], None]]:
        """Loop for ever. Yields `go_on_if(condition)`, which leaves the loop when it is false."""
        top, after = self._label(), self._label()
        self._jump(top, top)
        yield lambda condition: self._branch(condition, after)
        self._jump(top, after)

    @contextmanager
    def loop(
        self,
        start: Register | int,
        stop: Register | int,
        step: Register | int = 1,
        *,
        empty: bool = True,
    ) -> Iterator[Register]:
        """`for i in range(start, stop, step)`. `empty=False` promises at least one iteration."""
        counter, top, after = self.variable(start), self._label(), self._label()
        if empty:
            self._branch(counter.load() < stop, after)
        self._jump(top, top)
        index = counter.load()
        yield index
        counter.store(index + step)
        self._lines += [f"  br {counter.load() < stop}, label %{top}, label %{after}", f"{after}:"]
