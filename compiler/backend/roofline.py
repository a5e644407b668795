"""The roofline model: the most that this machine can do for a kernel, on all our threads.

    operations ┤      ┌──────────  peak arithmetic
    a second   ┤    ╱
               ┤  ╱  peak bandwidth × intensity
               └──────┴──────────  intensity, in operations for each byte
                    ridge

Left of the ridge a kernel waits for memory, and right of it for arithmetic. Both peaks are
measured when they are first needed. Bandwidth depends on which cache holds the kernel's data.
"""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .cpu import threads
from .inspection import Cost
from .llvm import engine
from .llvm.builder import I32, I64, PTR, LLVMFunction, float_type, multiply_add, pointer
from .machine import memory_limit
from .target import CACHE_LINE, Target, host

CHAINS = 12  # sums that do not wait for each other, enough to fill the arithmetic units
ITERATIONS = 50_000
STREAMS = 4  # that each thread reads side by side
SECONDS = 0.1  # for each peak. Other work only adds time, so the best trial counts.
WORKING_SETS = [1 << power for power in range(14, 29, 2)]  # bytes, from 16 kB to 268 MB


class Point(NamedTuple):
    """A kernel under its roof. Operations are weighted by their time: see `Cost.weighted`."""

    intensity: float  # operations for each byte
    rate: float  # operations a second
    peak: float  # the same, at best
    bandwidth: float  # bytes a second, at best, for its working set
    working_set: int  # the bytes at which that was measured
    fraction: float  # of the roof, which it reaches

    @property
    def bound(self) -> str:
        return "memory" if self.intensity * self.bandwidth < self.peak else "arithmetic"

    @property
    def limit(self) -> float:
        """The height of the roof above it."""
        return min(self.intensity * self.bandwidth, self.peak)


def place(cost: Cost) -> Point:
    room = min(cost.bytes // max(cost.calls, 1), memory_limit() // 2)
    working_set = max((size for size in WORKING_SETS if size <= room), default=WORKING_SETS[0])
    peak, bandwidth = peak_flops(cost.dtype), peak_bandwidth(working_set)
    least, seconds = max(cost.weighted / peak, cost.bytes / bandwidth), max(cost.seconds, 1e-9)
    intensity = cost.weighted / cost.bytes if cost.bytes else float("inf")
    return Point(intensity, cost.weighted / seconds, peak, bandwidth, working_set, least / seconds)


def peak_flops(dtype: DTypeLike = np.float32) -> float:
    """A fused multiply-add counts as two operations."""
    computed_in = np.promote_types(dtype, np.float32)
    return _peak_flops(computed_in, host(), threads.get_num_threads())


def peak_bandwidth(size: int) -> float:
    """For reading `size` bytes again and again, from whichever cache holds that many."""
    return _peak_bandwidth(size, host(), threads.get_num_threads())


def forget_peaks() -> None:
    """They are measured again: the machine may have been busy."""
    _peak_flops.cache_clear()
    _peak_bandwidth.cache_clear()


@functools.cache
def _peak_flops(dtype: np.dtype, target: Target, count: int) -> float:
    lanes, data = target.lanes(dtype), pointer(float_type(dtype))
    f = LLVMFunction("body", I32, target.has_fma, data=data, chunk=I64, thread=I64)
    slots = [f.parameters[0].at(i * lanes) for i in range(CHAINS)]
    sums = [f.variable(slot.load(lanes)) for slot in slots]
    with f.loop(0, ITERATIONS):
        for total in sums:
            total.store(multiply_add(total.load(), 0.75, 0.75))
    for slot, total in zip(slots, sums):
        slot.store(total.load())
    f.ret(0)
    seconds = _best_time(engine.load(f.text(), ["body"]), np.ones(CHAINS * lanes, dtype), count)
    return 2 * CHAINS * lanes * ITERATIONS * count / seconds


@functools.cache
def _peak_bandwidth(size: int, target: Target, count: int) -> float:
    stream = max(size // (count * STREAMS * CACHE_LINE), 1) * CACHE_LINE
    read = count * STREAMS * stream
    passes = max(1, 10_000_000 // read)
    memory = np.ones(read + CACHE_LINE, np.uint8)
    start = memory.ctypes.data + -memory.ctypes.data % CACHE_LINE
    return passes * read / _best_time(_reader(target), np.array([start, stream, passes]), count)


@engine.once
def _reader(target: Target) -> engine.Code:
    """Its context holds the address of the memory, the length of a stream and the passes."""
    f = LLVMFunction("body", I32, context=pointer(I64), chunk=I64, thread=I64)
    (context, chunk, _), width = f.parameters, target.vector_bytes
    stream = context[1]
    share = context.to(PTR).load().at(chunk * STREAMS * stream)
    starts = [share.at(stream * each) for each in range(STREAMS)]
    seen = f.variable(share.load(width))
    with f.loop(0, context[2]), f.loop(0, stream, width) as i:
        parts = [start.at(i).load(width) for start in starts]
        seen.store(seen.load() | (parts[0] | parts[1] | (parts[2] | parts[3])))
    share.store(seen.load())
    f.ret(0)
    return engine.load(f.text(), ["body"])


def _best_time(code: engine.Code, context: np.ndarray, count: int) -> float:
    """Of running its `body` once on each thread."""
    assert threads.PARALLEL_FOR.address
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)
    loop: Callable[..., int] = signature(threads.PARALLEL_FOR.address())
    arguments = code["body"], context.ctypes.data, count, 0
    best, stop = float("inf"), time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < stop or best == float("inf"):
        loop(*arguments)
        best = min(best, time.perf_counter() - start)
    return best
