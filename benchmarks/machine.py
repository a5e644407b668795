"""The most that this machine can do on all our threads, in arithmetic and in reading memory."""

import ctypes
import platform
import re
import time
from pathlib import Path

import numpy as np

from compiler.backend.cpu import threads
from compiler.backend.llvm import engine
from compiler.backend.llvm.builder import F32, I32, I64, PTR, LLVMFunction, multiply_add, pointer
from compiler.backend.target import host

CHAINS = 12  # sums that do not wait for each other, enough to fill the arithmetic units


def describe() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = model[1] if model else platform.processor()
    vectors = f"{host().cpu}, {8 * host().vector_bytes}-bit vectors"
    return f"{name} ({vectors}), {threads.get_num_threads()} threads, {platform.system()}"


def _best_time(body: LLVMFunction, context: np.ndarray) -> float:
    """Of running `body` once on each thread."""
    code = engine.load(body.text(), ["body"])
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)
    loop = signature(threads.PARALLEL_FOR.address())
    arguments = code["body"], context.ctypes.data, threads.get_num_threads(), 0
    best, stop = float("inf"), time.perf_counter() + 0.4
    while (start := time.perf_counter()) < stop:
        loop(*arguments)
        best = min(best, time.perf_counter() - start)
    return best


def peak_flops() -> float:
    iterations, lanes = 200_000, host().lanes(np.float32)
    f = LLVMFunction("body", I32, host().has_fma, data=pointer(F32), chunk=I64, thread=I64)
    homes = [f.parameters[0].at(i * lanes) for i in range(CHAINS)]
    sums = [f.variable(home.load(lanes)) for home in homes]
    with f.loop(0, iterations):
        for total in sums:
            total.store(multiply_add(total.load(), 0.75, 0.75))
    for home, total in zip(homes, sums):
        home.store(total.load())
    f.ret(0)
    seconds = _best_time(f, np.ones(CHAINS * lanes, np.float32))
    return 2 * CHAINS * lanes * iterations * threads.get_num_threads() / seconds


def peak_bandwidth(size: int) -> float:
    """For reading `size` bytes again and again, from whichever cache holds that many."""
    width, streams, count = host().vector_bytes, 4, threads.get_num_threads()
    stream = size // (count * streams * 64) * 64
    passes = max(1, 10_000_000 // size)
    f = LLVMFunction("body", I32, data=PTR, chunk=I64, thread=I64)
    data, chunk, _ = f.parameters
    share = data.at(chunk * (streams * stream))
    seen = f.variable(share.load(width))
    with f.loop(0, passes), f.loop(0, stream, width) as i:
        parts = [share.at(i + each * stream).load(width) for each in range(streams)]
        seen.store(seen.load() | (parts[0] | parts[1] | (parts[2] | parts[3])))
    share.store(seen.load())
    f.ret(0)
    memory = np.ones(size + 64, np.uint8)
    return passes * count * streams * stream / _best_time(f, memory[-memory.ctypes.data % 64 :])
