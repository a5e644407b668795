"""NumPy's elementwise functions as LLVM instructions, on scalars and vectors alike.

    np.maximum(x, y)   →   select (x > y or x is NaN), x, y

Where LLVM leaves something undefined, NumPy's answer is spelled out: `x // 0` is 0, and a shift
past the width gives 0. No instruction carries a fast-math flag, so the same formula gives the same
bits in every kernel.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.ir.types import TAPE

from .builder import F32, F64, I1, I8, I32, I64, PTR, Function, Type, Value, intrinsic, select
from .maths import ROUNDINGS

Rule = Callable[..., Value]
_INT128 = Type("i128")


def register_type(dtype: np.dtype) -> Type:
    if dtype.kind == "f":
        return F32 if dtype.itemsize == 4 else F64
    return I1 if dtype.kind == "b" else Type(f"i{8 * dtype.itemsize}")


def memory_type(dtype: np.dtype) -> Type:
    return I8 if dtype.kind == "b" else register_type(dtype)


def type_in_register(type_: Any) -> Type:
    """An array or a tape is known by its address."""
    return PTR if type_ == TAPE or type_.shape else register_type(type_.dtype)


def to_memory(value: Value) -> Value:
    """A bool is a bit in a register, and a byte in memory."""
    return value.cast("zext", I8) if value.type.element == "i1" else value


def from_memory(value: Value, dtype: np.dtype) -> Value:
    return value.ne(0) if dtype.kind == "b" else value


def number(f: Function, value: float, dtype: np.dtype, lanes: int = 1) -> Value:
    """A constant, converted as NumPy would."""
    type_ = register_type(dtype).times(lanes)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return f.constant(type_, float(dtype.type(value)))
    if dtype.kind == "b":
        return f.constant(type_, bool(value))
    half = 1 << (type_.bits - 1)
    return f.constant(type_, (int(value) + half) % (2 * half) - half)


def convert(x: Value, old: np.dtype, new: np.dtype) -> Value:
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
    def rule(x: Value, y: Value) -> Value:
        type_ = I1.times(x.type.lanes) if "cmp" in opcode else x.type
        return x.function.emit(type_, f"{opcode} {x}, {x.like(y).name}")

    return rule


def _intrinsic(name: str) -> Rule:
    return lambda *operands: intrinsic(name, *operands)


def _always(truth: bool) -> Rule:
    return lambda x: x.function.constant(I1.times(x.type.lanes), truth)


def _same(x: Value) -> Value:
    return x


def _truth(x: Value) -> Value:
    return x if x.type.element == "i1" else x.ne(0)


def _quotient(x: Value, y: Value) -> tuple[Value, Value]:
    """Signed division toward zero, and its remainder. Dividing by 0, or the least by -1, traps."""
    safe = select(y.eq(0) | y.eq(-1), 1, y)
    quotient = _instruction("sdiv")(x, safe)
    return select(y.eq(0), 0, select(y.eq(-1), -x, quotient)), x - quotient * safe


def floor_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    quotient, rest = _quotient(x, y)
    crossed = rest.ne(0) & ((rest ^ y) < 0)
    return select(crossed, quotient - 1, quotient), select(crossed, rest + y, rest)


def unsigned_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    safe = select(y.eq(0), 1, y)
    return select(y.eq(0), 0, x // safe), x % safe


def _integer_power(x: Value, y: Value) -> Value:
    f = x.function
    result, base, rest = f.variable(x.like(1)), f.variable(x), f.variable(y)
    with f.repeat() as go_on_if:
        go_on_if(rest.load().ne(0).any())
        result.store(select((rest.load() & 1).ne(0), result.load() * base.load(), result.load()))
        base.store(base.load() * base.load())
        rest.store(rest.load() >> 1)
    return result.load()


below = _instruction("icmp ult")  # a negative index is not below any size

_ANY: dict[str, Rule] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Value.eq,
    "not_equal": Value.ne,
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "logical_not": lambda x: _truth(x) ^ 1,
    "where": lambda test, x, y: select(_truth(test), x, y, by_data=True),
}
_FLOAT: dict[str, Rule] = _ANY | {
    "divide": operator.truediv,
    "maximum": lambda x, y: select(x.ne(x), x, select(x > y, x, y)),
    "minimum": lambda x, y: select(x.ne(x), x, select(x < y, x, y)),
    "absolute": abs,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, select(x.eq(0), 0, x))),
    "sqrt": _intrinsic("sqrt"),
    "copysign": _intrinsic("copysign"),
    "isnan": lambda x: x.ne(x),
    "isinf": lambda x: abs(x).eq(np.inf),
    "isfinite": lambda x: abs(x) < np.inf,
    "signbit": lambda x: x.cast("bitcast", Type(f"i{x.type.bits}")) < 0,
}
_INTEGER: dict[str, Rule] = _ANY | {
    "power": _integer_power,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda x, y: select(below(y, x.type.bits), x << y, 0),
    "isnan": _always(False),
    "isinf": _always(False),
    "isfinite": _always(True),
    **dict.fromkeys(ROUNDINGS, _same),
}
_SIGNED: dict[str, Rule] = _INTEGER | {
    "floor_divide": lambda x, y: floor_divmod(x, y)[0],
    "remainder": lambda x, y: floor_divmod(x, y)[1],
    "fmod": lambda x, y: _quotient(x, y)[1],
    "maximum": _intrinsic("smax"),
    "minimum": _intrinsic("smin"),
    "absolute": abs,
    "sign": lambda x: intrinsic("smax", intrinsic("smin", x, 1), -1),
    "signbit": lambda x: x < 0,
    "right_shift": lambda x, y: _instruction("ashr")(x, intrinsic("umin", y, x.type.bits - 1)),
}
_UNSIGNED: dict[str, Rule] = _INTEGER | {
    "less": below,
    "less_equal": _instruction("icmp ule"),
    "greater": _instruction("icmp ugt"),
    "greater_equal": _instruction("icmp uge"),
    "floor_divide": lambda x, y: unsigned_divmod(x, y)[0],
    "remainder": lambda x, y: unsigned_divmod(x, y)[1],
    "fmod": lambda x, y: unsigned_divmod(x, y)[1],
    "maximum": _intrinsic("umax"),
    "minimum": _intrinsic("umin"),
    "absolute": _same,
    "sign": lambda x: intrinsic("umin", x, 1),
    "signbit": _always(False),
    "right_shift": lambda x, y: select(below(y, x.type.bits), x >> y, 0),
}
_BOOL: dict[str, Rule] = _UNSIGNED | {
    **dict.fromkeys(("add", "maximum"), operator.or_),
    **dict.fromkeys(("multiply", "minimum"), operator.and_),
}
RULES = {"f": _FLOAT, "i": _SIGNED, "u": _UNSIGNED, "b": _BOOL}
COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def combine(how: str, total: Value, item: Value, dtype: np.dtype) -> Value:
    """One step of a reduction."""
    return RULES[dtype.kind][COMBINERS[how]](total, item)


def compare_mixed(name: str, x: Value, y: Value, kinds: tuple[str, str]) -> Value:
    """A comparison of int64 with uint64, which no common dtype of NumPy's can make."""
    casts = ["sext" if kind == "i" else "zext" for kind in kinds]
    return _SIGNED[name](x.cast(casts[0], _INT128), y.cast(casts[1], _INT128))


def small_power(x: Value, exponent: float) -> Value | None:
    """`x ** exponent` without logarithms, where that is as good."""
    if exponent == -1:
        return 1 / x
    if exponent not in (2, 3, 4):
        return None
    square = x * x
    return square if exponent == 2 else square * (x if exponent == 3 else square)
