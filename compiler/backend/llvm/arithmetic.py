"""NumPy's elementwise functions as LLVM instructions, on scalars and vectors alike.

    np.maximum(x, y)   →   select (x > y or x is NaN), x, y

Where LLVM leaves something undefined, NumPy's answer is spelled out: `x // 0` is 0, and a shift
past the width gives 0. No instruction carries a fast-math flag, so the same formula gives the same
bits in every kernel.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.op import Op
from compiler.ir.types import TAPE
from compiler.ops.reductions import COMBINERS

from .builder import (
    F32,
    F64,
    I1,
    I8,
    I32,
    I64,
    PTR,
    LLVMFunction,
    Register,
    Type,
    intrinsic,
    select,
)

Rule = Callable[..., Register]
_INT128 = Type("i128")


@functools.cache
def register_type(dtype: np.dtype) -> Type:
    if dtype.kind == "f":
        return F32 if dtype.itemsize == 4 else F64
    return I1 if dtype.kind == "b" else Type(f"i{8 * dtype.itemsize}")


def memory_type(dtype: np.dtype) -> Type:
    return I8 if dtype.kind == "b" else register_type(dtype)


def type_in_register(type_: Any) -> Type:
    """An array or a tape is known by its address."""
    return PTR if type_ == TAPE or type_.shape else register_type(type_.dtype)


def to_memory(value: Register) -> Register:
    """A bool is a bit in a register, and a byte in memory."""
    return value.cast("zext", I8) if value.type.element == "i1" else value


def from_memory(value: Register, dtype: np.dtype) -> Register:
    return value.ne(0) if dtype.kind == "b" else value


def number(f: LLVMFunction, value: float, dtype: np.dtype, lanes: int = 1) -> Register:
    """A constant, converted as NumPy would."""
    type_ = register_type(dtype).times(lanes)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return f.constant(type_, float(dtype.type(value)))
    if dtype.kind == "b":
        return f.constant(type_, bool(value))
    half = 1 << (type_.bits - 1)
    return f.constant(type_, (int(value) + half) % (2 * half) - half)


def convert(x: Register, old: np.dtype, new: np.dtype) -> Register:
    """`astype`."""
    to = register_type(new)
    if to.element == x.type.element:
        return x
    if new.kind == "b":
        return x.ne(0)
    if old.kind != "f":
        signed = old.kind == "i"
        if new.kind == "f":
            return x.cast("sitofp" if signed else "uitofp", to)
        return x.cast("trunc" if to.bits < x.type.bits else "sext" if signed else "zext", to)
    if new.kind == "f":
        return x.cast("fpext" if to.bits > x.type.bits else "fptrunc", to)
    # What does not fit becomes the least integer, as on x86, and not LLVM's "poison".
    wide = I64 if new.itemsize == 8 or new == np.uint32 else I32
    limit = 1 << (wide.bits - 1)
    whole = select(abs(x) < limit, x.cast("fptosi", wide), -limit)
    if new == np.uint64:
        whole = select((x >= limit) & (x < 2 * limit), x.cast("fptoui", wide), whole)
    return whole if wide == to else whole.cast("trunc", to)


def _instruction(opcode: str) -> Rule:
    def rule(x: Register, y: Register) -> Register:
        type_ = I1.times(x.type.lanes) if "cmp" in opcode else x.type
        return x.function.emit(type_, f"{opcode} {x}, {x.like(y).name}")

    return rule


def _intrinsic(name: str) -> Rule:
    return lambda *operands: intrinsic(name, *operands)


def _always(truth: bool) -> Rule:
    return lambda x: x.function.constant(I1.times(x.type.lanes), truth)


def _same(x: Register) -> Register:
    return x


def _truth(x: Register) -> Register:
    return x if x.type.element == "i1" else x.ne(0)


def _quotient(x: Register, y: Register) -> tuple[Register, Register]:
    """Signed division toward zero, and its remainder. Dividing by 0, or the least by -1, traps."""
    safe = select(y.eq(0) | y.eq(-1), 1, y)
    quotient = _instruction("sdiv")(x, safe)
    return select(y.eq(0), 0, select(y.eq(-1), -x, quotient)), x - quotient * safe


def floor_divmod(x: Register, y: Register) -> tuple[Register, Register]:
    quotient, rest = _quotient(x, y)
    crossed = rest.ne(0) & ((rest ^ y) < 0)
    return select(crossed, quotient - 1, quotient), select(crossed, rest + y, rest)


def unsigned_divmod(x: Register, y: Register) -> tuple[Register, Register]:
    safe = select(y.eq(0), 1, y)
    return select(y.eq(0), 0, x // safe), x % safe


def _integer_power(x: Register, y: Register) -> Register:
    f = x.function
    result, base, rest = f.variable(x.like(1)), f.variable(x), f.variable(y)
    with f.repeat() as go_on_if:
        go_on_if(rest.load().ne(0).any())
        result.store(select((rest.load() & 1).ne(0), result.load() * base.load(), result.load()))
        base.store(base.load() * base.load())
        rest.store(rest.load() >> 1)
    return result.load()


below = _instruction("icmp ult")  # a negative index is not below any size

_ANY: dict[Op, Rule] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.negative: operator.neg,
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.greater: operator.gt,
    ops.greater_equal: operator.ge,
    ops.equal: Register.eq,
    ops.not_equal: Register.ne,
    ops.logical_and: lambda x, y: _truth(x) & _truth(y),
    ops.logical_or: lambda x, y: _truth(x) | _truth(y),
    ops.logical_not: lambda x: _truth(x) ^ 1,
    ops.where: lambda test, x, y: select(_truth(test), x, y, by_data=True),
}
_FLOAT: dict[Op, Rule] = _ANY | {
    ops.divide: operator.truediv,
    ops.maximum: lambda x, y: select(x.ne(x), x, select(x > y, x, y)),
    ops.minimum: lambda x, y: select(x.ne(x), x, select(x < y, x, y)),
    ops.absolute: abs,
    ops.sign: lambda x: select(x > 0, 1, select(x < 0, -1, select(x.eq(0), 0, x))),
    ops.sqrt: _intrinsic("sqrt"),
    ops.copysign: _intrinsic("copysign"),
    ops.isnan: lambda x: x.ne(x),
    ops.isinf: lambda x: abs(x).eq(np.inf),
    ops.isfinite: lambda x: abs(x) < np.inf,
    ops.signbit: lambda x: x.cast("bitcast", Type(f"i{x.type.bits}")) < 0,
}
_INTEGER: dict[Op, Rule] = _ANY | {
    ops.power: _integer_power,
    ops.bitwise_and: operator.and_,
    ops.bitwise_or: operator.or_,
    ops.bitwise_xor: operator.xor,
    ops.invert: operator.invert,
    ops.left_shift: lambda x, y: select(below(y, x.type.bits), x << y, 0),
    ops.isnan: _always(False),
    ops.isinf: _always(False),
    ops.isfinite: _always(True),
    **dict.fromkeys((ops.floor, ops.ceil, ops.rint, ops.trunc), _same),
}
_SIGNED: dict[Op, Rule] = _INTEGER | {
    ops.floor_divide: lambda x, y: floor_divmod(x, y)[0],
    ops.remainder: lambda x, y: floor_divmod(x, y)[1],
    ops.fmod: lambda x, y: _quotient(x, y)[1],
    ops.maximum: _intrinsic("smax"),
    ops.minimum: _intrinsic("smin"),
    ops.absolute: abs,
    ops.sign: lambda x: intrinsic("smax", intrinsic("smin", x, 1), -1),
    ops.signbit: lambda x: x < 0,
    ops.right_shift: lambda x, y: _instruction("ashr")(x, intrinsic("umin", y, x.type.bits - 1)),
}
_UNSIGNED: dict[Op, Rule] = _INTEGER | {
    ops.less: below,
    ops.less_equal: _instruction("icmp ule"),
    ops.greater: _instruction("icmp ugt"),
    ops.greater_equal: _instruction("icmp uge"),
    ops.floor_divide: lambda x, y: unsigned_divmod(x, y)[0],
    ops.remainder: lambda x, y: unsigned_divmod(x, y)[1],
    ops.fmod: lambda x, y: unsigned_divmod(x, y)[1],
    ops.maximum: _intrinsic("umax"),
    ops.minimum: _intrinsic("umin"),
    ops.absolute: _same,
    ops.sign: lambda x: intrinsic("umin", x, 1),
    ops.signbit: _always(False),
    ops.right_shift: lambda x, y: select(below(y, x.type.bits), x >> y, 0),
}
_BOOL: dict[Op, Rule] = _UNSIGNED | {
    **dict.fromkeys((ops.add, ops.maximum), operator.or_),
    **dict.fromkeys((ops.multiply, ops.minimum), operator.and_),
}
RULES = {"f": _FLOAT, "i": _SIGNED, "u": _UNSIGNED, "b": _BOOL}


def combine(how: str, total: Register, item: Register, dtype: np.dtype) -> Register:
    """One step of a reduction."""
    return RULES[dtype.kind][COMBINERS[how]](total, item)


def compare_mixed(op: Op, x: Register, y: Register, kinds: tuple[str, str]) -> Register:
    """A comparison of int64 with uint64, which no common dtype of NumPy's can make."""
    casts = ["sext" if kind == "i" else "zext" for kind in kinds]
    return _SIGNED[op](x.cast(casts[0], _INT128), y.cast(casts[1], _INT128))


def small_power(x: Register, exponent: float) -> Register | None:
    """`x ** exponent` without logarithms, where that is as good."""
    if exponent == -1:
        return 1 / x
    if exponent not in (2, 3, 4):
        return None
    square = x * x
    return square if exponent == 2 else square * (x if exponent == 3 else square)
