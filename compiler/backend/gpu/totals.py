"""Adding up one value from each thread along an axis, so that every one of them has the total.

Within a warp the lanes trade registers, in five rounds that each halve the distance:

    lane 0 with 16, 1 with 17, ...;   0 with 8, 1 with 9, ...;   ...;   0 with 1, 2 with 3, ...

Between warps, and along y or z, the values go through shared memory. The order is fixed, so a sum
has the same bits on every run.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from compiler.backend.llvm.arithmetic import combine, from_memory, memory_type, to_memory
from compiler.backend.llvm.builder import I32, I64, Register, Type
from compiler.lowering.grids import THREAD_AXES, WARP

if TYPE_CHECKING:
    from .kernel import KernelEmitter


def across_threads(
    e: KernelEmitter, axis: str, how: str, value: Register, dtype: np.dtype
) -> Register:
    count, lanes = e.along[axis], 1
    if axis == THREAD_AXES[0] and math.prod(e.along.values()) % WARP == 0:
        lanes = math.gcd(count, WARP)  # so many neighbours are sure to be in one warp
    distance = lanes // 2
    while distance:
        value = combine(how, value, _shuffled(e, value, distance), dtype)
        distance //= 2
    if lanes == count:
        return value

    stride = math.prod(e.along[each] for each in THREAD_AXES[: THREAD_AXES.index(axis)])
    own, type_ = e.number_in_block(), memory_type(dtype)
    first = own - e.position(axis) * stride
    e.exchanged(own, type_, "write").store(to_memory(value))
    e.barrier()
    total = e.f.variable(from_memory(e.exchanged(first, type_, "read").load(), dtype))
    with e.f.loop(lanes, count, lanes) as other:
        term = from_memory(e.exchanged(first + other * stride, type_, "read").load(), dtype)
        total.store(combine(how, total.load(), term, dtype))
    e.barrier()  # before the next total uses the same slots
    return total.load()


def _shuffled(e: KernelEmitter, value: Register, distance: int) -> Register:
    """A shuffle moves 32 bits, so a wider value goes in two halves."""
    type_ = value.type
    integer = Type(f"i{type_.bits}")
    bits = value.cast("bitcast", integer)
    if type_.bits == 64:
        low, high = (e.shuffle(x.cast("trunc", I32), distance) for x in (bits, bits >> 32))
        bits = low.cast("zext", I64) | high.cast("zext", I64) << 32
    elif type_.bits == 32:
        bits = e.shuffle(bits, distance)
    else:
        bits = e.shuffle(bits.cast("zext", I32), distance).cast("trunc", integer)
    return bits.cast("bitcast", type_)
