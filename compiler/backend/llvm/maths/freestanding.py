"""What a CPU leaves to the C library, for a device that has none: fmod, and sin of a huge number.

Each is a function of float64 with the C library's name. For sin, cos and tan the argument is
reduced as Payne and Hanek do. With x = m · 2**e for a whole m, the bits of 2/π far to the left of
position e only add whole turns, and those far to the right add next to nothing. So 192 of them do.
"""

import math

from compiler.backend.llvm.builder import F64, I64, LLVMFunction, Register, Type, select

from . import trigonometric
from .floats import copysign, to_bits

TABLE_BITS, WINDOW_BITS, PIECE_BITS = 1216, 192, 48


def definitions(name: str) -> tuple[str, ...]:
    f = LLVMFunction(name, F64, True, **dict.fromkeys("xy" if name == "fmod" else "x", F64))
    if name == "fmod":
        f.ret(_fmod(*f.parameters))
        return (f.text("internal"),)
    f.ret(getattr(trigonometric, name)(*f.parameters, _reduce))
    return _table(), f.text("internal")


def _fmod(x: Register, y: Register) -> Register:
    """Long division. Each subtraction is exact, since its two terms are within a factor of two."""
    f, defined = x.function, (abs(x) < math.inf) & (abs(y) > 0)
    rest, step = f.variable(abs(x)), f.variable(abs(y))
    with f.when(defined & (abs(y) <= abs(x))):
        with f.repeat() as go_on_if:
            go_on_if(2 * step.load() <= rest.load())
            step.store(2 * step.load())
        with f.repeat() as go_on_if:
            go_on_if(step.load() >= abs(y))
            rest.store(select(rest.load() >= step.load(), rest.load() - step.load(), rest.load()))
            step.store(0.5 * step.load())
    return select(defined, copysign(rest.load(), x), math.nan)


def _table() -> str:
    """2/π in fixed point, lowest word first. π comes from Machin's formula."""
    one = 1 << (TABLE_BITS + 64)

    def arctan_of_inverse(n: int) -> int:
        return sum(
            (-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(TABLE_BITS // 4)
        )

    bits = (2 * one << TABLE_BITS) // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))
    words = [f"i64 {(bits >> 64 * k) % 2**64}" for k in range(TABLE_BITS // 64 + 4)]
    return f"@two_over_pi = internal constant [{len(words)} x i64] [{', '.join(words)}]"


def _reduce(size: Register) -> tuple[Register, Register, Register]:
    f, wide, wider = size.function, Type(f"i{WINDOW_BITS}"), Type(f"i{WINDOW_BITS + 64}")
    mantissa = to_bits(size) & (2**52 - 1) | 2**52
    exponent = select(size < math.inf, (to_bits(size) >> 52) - 1075, 0)
    shift = TABLE_BITS - (WINDOW_BITS - 2) - exponent
    words = f.emit(wider, f"load {wider}, {f.symbol('@two_over_pi', I64).at(shift >> 6)}, align 8")
    window = (words >> (shift & 63).cast("zext", wider)).cast("trunc", wide)
    turns = mantissa.cast("zext", wide) * window  # quarter turns, with two bits before the point
    nearest = (turns + 2 ** (WINDOW_BITS - 3)) >> (WINDOW_BITS - 2)
    rest = select(turns << 2 < 0, size.like(-1), 0)
    for k in range(1, WINDOW_BITS // PIECE_BITS + 1):
        piece = (turns << 2 >> (WINDOW_BITS - k * PIECE_BITS)).cast("trunc", I64) % 2**PIECE_BITS
        rest += piece.cast("sitofp", F64) * 2.0 ** (-k * PIECE_BITS)
    r = select(size < math.inf, rest * (math.pi / 2), math.nan)
    return r, r * r, nearest.cast("trunc", I64)
