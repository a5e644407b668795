"""The functions that go through the C library one lane at a time, and division with a remainder.

`libm("fmod", x, y)` is a loop that calls `fmod` on each pair of lanes. It calls the float64
version for float32 too: that rounds better, and every platform has it.
"""

import math

from compiler.backend.llvm.builder import F64, Register, intrinsic, multiply_add, select

from .floats import copysign, in_float64


def declaration(name: str, operands: int) -> str:
    # Without `nobuiltin`, LLVM may swap the call for another that rounds differently.
    return f"declare double @{name}({', '.join(['double'] * operands)}) nounwind nobuiltin"


def libm(name: str, *operands: Register) -> Register:
    @in_float64
    def call(*wide: Register) -> Register:
        f, lanes = wide[0].function, wide[0].type.lanes
        if lanes == 1:
            return f.call(F64, f"@{name}", *wide)
        slots = [f.variable(each) for each in wide]
        with f.loop(0, lanes) as lane:
            slots[0].to(F64)[lane] = f.call(F64, f"@{name}", *(x.to(F64)[lane] for x in slots))
        return slots[0].load()

    return call(*operands)


@in_float64
def fmod(x: Register, y: Register) -> Register:
    """x - trunc(x / y) · y is exact in one fused step, if the quotient has no more digits than fit.

    Where x / y was rounded up to a whole number, that takes one y too many.
    """
    f, size, divisor = x.function, abs(x), abs(y)
    if not f.has_fma:
        return libm("fmod", x, y)
    quotient = size / divisor
    rest = multiply_add(-intrinsic("trunc", quotient), divisor, size)
    result = f.variable(copysign(select(rest < 0, rest + divisor, rest), x))
    with f.when((((quotient < 2.0**52) & (divisor < math.inf)) ^ 1).any(), rarely=True):
        result.store(libm("fmod", x, y))
    return result.load()


def _overshoots(rest: Register, y: Register) -> Register:
    """Whether C's quotient, rounded toward zero, is one more than Python's, rounded down."""
    return rest.ne(0) & ((rest < 0) ^ (y < 0))


def remainder(x: Register, y: Register) -> Register:
    rest = fmod(x, y)
    return select(rest.eq(0), copysign(rest, y), select(_overshoots(rest, y), rest + y, rest))


def floor_divide(x: Register, y: Register) -> Register:
    # Not floor(x / y): 1 / 0.1 rounds up to 10, but 0.1 goes into 1 only 9 times.
    rest = fmod(x, y)
    nearly = (x - rest) / y
    nearly = select(_overshoots(rest, y), nearly - 1, nearly)
    whole = intrinsic("floor", nearly)
    whole = select(nearly - whole > 0.5, whole + 1, whole)
    return select(y.eq(0), x / y, select(nearly.eq(0), copysign(nearly, x / y), whole))
