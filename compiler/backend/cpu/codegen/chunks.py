"""Cutting a kernel's outermost loop into chunks for the threads. All programs share this code.

    share(state, kernel, job, iterations, lanes, work)

calls `kernel(state, job, thread, chunk, start, stop)` for each chunk. The number of chunks follows
from the sizes alone, and their totals are added in order, so threads never change a result.

A job is a row of words: the fields below, the kernel's arguments, and then each chunk's totals.
"""

from __future__ import annotations

from compiler.backend.cpu import runtime, threads
from compiler.backend.cpu.runtime.state import DONE
from compiler.backend.llvm import engine
from compiler.backend.llvm.builder import (
    I1,
    I32,
    I64,
    PTR,
    LLVMFunction,
    Record,
    ceil_divide,
    intrinsic,
)
from compiler.lowering.costs import TUNING

MAX_CHUNKS = 32
JOB = {"chunks": I64, "step": I64, "iterations": I64, "state": PTR, "kernel": PTR}


def _poll() -> LLVMFunction:
    f = LLVMFunction("poll_job", I32, job=PTR)
    f.ret(f.call(I32, runtime.POLL.name, Record(JOB, f.parameters[0])["state"], 0))
    return f


def _run_chunk() -> LLVMFunction:
    f = LLVMFunction("run_chunk", I32, job=PTR, chunk=I64, thread=I64)
    (address, chunk, thread), job = f.parameters, Record(JOB, f.parameters[0])
    status = f.call(I32, runtime.POLL.name, job["state"], thread)
    with f.when(status.ne(DONE)):
        f.ret(status)
    start = chunk * job["step"]
    stop = intrinsic("smin", start + job["step"], job["iterations"])
    f.ret(f.call(I32, job["kernel"], job["state"], address, thread, chunk, start, stop))
    return f


def _share() -> LLVMFunction:
    f = LLVMFunction(
        "share", I32, state=PTR, kernel=PTR, job=PTR, iterations=I64, lanes=I64, work=I64
    )
    state, kernel, address, iterations, lanes, work = f.parameters
    job = Record(JOB, address)
    job["chunks"] = 0
    status = f.call(I32, runtime.USE_FUEL.name, state, work)
    with f.when(status.ne(DONE) | (iterations <= 0)):
        f.ret(status)
    # A power of two, which shares out evenly among the usual numbers of cores.
    wanted = intrinsic("umin", work // TUNING.chunk_work, MAX_CHUNKS) | 1
    doublings = 63 - f.call(I64, "@llvm.ctlz", wanted, f.constant(I1, 1))
    with f.when(doublings.eq(0)):
        job["chunks"] = 1
        f.ret(f.call(I32, kernel, state, address, 0, 0, 0, iterations))
    step = ceil_divide(iterations, lanes << doublings) * lanes  # whole vectors
    job.update(
        chunks=ceil_divide(iterations, step),
        step=step,
        iterations=iterations,
        state=state,
        kernel=kernel,
    )
    body, poll = f.symbol("@run_chunk"), f.symbol("@poll_job")
    f.ret(f.call(I32, threads.PARALLEL_FOR.name, body, address, job["chunks"], poll))
    return f


SHARE = engine.shared(
    "@share",
    "declare i32 @share(ptr, ptr, ptr, i64, i64, i64) nounwind",
    lambda: "\n".join([_poll().text("internal"), _run_chunk().text("internal"), _share().text()]),
    [runtime.POLL, runtime.USE_FUEL, threads.PARALLEL_FOR],
)
