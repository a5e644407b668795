"""Calling `exp` and its kind: written out where speed counts, and otherwise from a shared copy.

LLVM takes milliseconds over each `exp` that is inlined. A tail, a small kernel or a scalar would
never win that back, so they call a copy that is compiled once for all programs:

    <16 x float> x   →   @exp.shared(x[:8]), @exp.shared(x[8:])

Both are the same arithmetic, and give the same bits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from compiler import ops
from compiler.backend.llvm import maths
from compiler.backend.llvm.builder import LLVMFunction, Register, Type, float_type
from compiler.backend.llvm.engine import Library, Routine, prelude, shared
from compiler.backend.target import Target
from compiler.ir.op import Op

from .vectors import join

EVERYDAY = (ops.exp, ops.log, ops.tanh, ops.sin, ops.cos)  # compiled together


def apply(
    op: Op,
    operands: Sequence[Register],
    target: Target,
    inline: bool,
    call: Callable[..., Register],
) -> Register:
    """`call(type, routine, *operands)` writes one call."""
    type_ = operands[0].type
    dtype, count = np.dtype(f"float{type_.bits}"), type_.lanes
    routine = maths.routine(op, dtype, count, target)
    if routine.address is None and (inline or op in maths.ROUNDINGS):
        return call(type_, routine, *operands)
    width = 1 if count == 1 else target.lanes(dtype)
    routine = _shared_copy(op, dtype, width, len(operands), target)
    if count == width:
        return call(type_, routine, *operands)
    parts = []
    for start in range(0, count, width):
        lanes = [min(lane, count - 1) for lane in range(start, start + width)]
        parts.append(call(type_.times(width), routine, *(x.shuffle(x, lanes) for x in operands)))
    return join(parts) if count > width else parts[0].shuffle(parts[0], range(count))


@functools.cache
def _shared_copy(op: Op, dtype: np.dtype, lanes: int, arity: int, target: Target) -> Routine:
    routine = maths.routine(op, dtype, lanes, target)
    if routine.address is not None:
        return routine
    f = _caller(routine, float_type(dtype).times(lanes), arity)
    if op in EVERYDAY:
        return _everyday(dtype, target).routine(f.name, f.declaration())
    return shared(f.name, f.declaration(), f.text, [routine])


@functools.cache
def _everyday(dtype: np.dtype, target: Target) -> Library:
    """On vectors and on scalars. Apart, each would pay again for a module and a link."""

    def text(lanes: int) -> str:
        routines = [maths.routine(op, dtype, lanes, target) for op in EVERYDAY]
        callers = (_caller(each, float_type(dtype).times(lanes), 1).text() for each in routines)
        return prelude(routines) + "\n".join(callers)

    return Library(lambda: [text(target.lanes(dtype)), text(1)])


def _caller(routine: Routine, type_: Type, arity: int) -> LLVMFunction:
    f = LLVMFunction(f"{routine.name[1:]}.shared", type_, **dict.fromkeys("xy"[:arity], type_))
    f.ret(f.call(type_, routine.name, *f.parameters))
    return f
