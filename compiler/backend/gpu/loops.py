"""The loops of a GPU's kernel: bound to an axis, dealt out among threads, unrolled or plain."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from compiler.backend.llvm.arithmetic import combine, convert, number
from compiler.backend.llvm.builder import Register
from compiler.ir.nodes import Binding
from compiler.kernels.evaluate import identity_of
from compiler.lowering.grids import ALL_THREADS, THREAD_AXES, axis_of, is_collective
from compiler.lowering.steps.step import extent_of, index_of

from .totals import across_threads

if TYPE_CHECKING:
    from .kernel import KernelEmitter

MAX_FLOAT32_TERMS = 256  # a thread adds up more than so many in float64
MAX_UNROLLED_FETCHES = 16


def write_loop(e: KernelEmitter, loop: Binding) -> list[Register]:
    (body,), axis, extent = loop.blocks, axis_of(loop), extent_of(loop)
    dtypes, hows = [result.type.dtype for result in loop.results], loop.attrs["combine"]
    wide = [_accumulator(loop, how, dtype) for how, dtype in zip(hows, dtypes)]
    totals = [e.f.variable(number(e.f, identity_of(how, t), t)) for how, t in zip(hows, wide)]

    def iteration(index: Register) -> None:
        with e.scope():
            e.values[index_of(loop)] = index
            e.bindings(body.bindings)
            e.at(loop)
            for total, how, term, dtype, own in zip(totals, hows, body.results, wide, dtypes):
                if dtype == own:
                    total.store(e.accumulate(how, total.load(), term, dtype))
                else:
                    total.store(combine(how, total.load(), e.operand(term, dtype), dtype))

    if axis == ALL_THREADS:
        _deal_out(e, loop.attrs["shape"][0], iteration)
    elif axis:
        iteration(e.position(axis))
    elif loop.attrs["unrolled"]:
        for k in range(loop.attrs["shape"][0]):
            iteration(e.size(k))
    else:
        with e.f.loop(0, e.size(extent)) as index:
            iteration(index)
    found = [convert(total.load(), old, new) for total, old, new in zip(totals, wide, dtypes)]
    if axis in THREAD_AXES:
        return [across_threads(e, axis, *each) for each in zip(hows, found, dtypes)]
    return found


def _accumulator(loop: Binding, how: str, dtype: np.dtype) -> np.dtype:
    """A tiled product keeps to float32, as every BLAS does: many GPUs are slow at float64."""
    extent = extent_of(loop)
    is_short = axis_of(loop) or (isinstance(extent, int) and extent <= MAX_FLOAT32_TERMS)
    if how != "sum" or dtype != np.float32 or is_short or is_collective(loop):
        return dtype
    return np.dtype("float64")


def _deal_out(e: KernelEmitter, count: int, iteration: Callable[[Register], None]) -> None:
    """Written out, so that a thread has all its loads under way before it waits for the first."""
    threads, first = math.prod(e.along.values()), e.number_in_block()
    if count > threads * MAX_UNROLLED_FETCHES:
        with e.f.loop(first, count, threads) as index:
            iteration(index)
        return
    for start in range(0, count - threads + 1, threads):
        iteration(first + start)
    if count % threads:
        with e.f.when(first < count % threads):
            iteration(first + (count - count % threads))
