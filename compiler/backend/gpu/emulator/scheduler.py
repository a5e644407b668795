"""Running blocks, one after another, and the threads of each in turn.

    for each epoch:
        for each warp:
            run each lane until it waits; while they wait at a shuffle, trade values and go on
        all threads now wait at one barrier, or have all ended

Threads that stop at different places would hang a GPU, or worse. Here that is a finding.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from compiler.backend.llvm import engine
from compiler.backend.llvm.builder import I64, PTR, VOID, LLVMFunction, Record, Register, minimum
from compiler.lowering.grids import WARP

from .shadow import report, stamp
from .state import DIVERGENCE, FRAME, MACHINE, UNSET


def _run_blocks() -> LLVMFunction:
    f = LLVMFunction("run_blocks", VOID, machine=PTR, kernel=PTR, start=I64, stop=I64)
    address, kernel, start, stop = f.parameters
    machine = Record(MACHINE, address)
    threads, frames, words = machine["threads"], machine["frames"], machine["frame_words"]

    def frame(number: Register | int) -> Record:
        return Record(FRAME, frames.at(words * number))

    def require_together(one: Register, other: Register) -> None:
        here, there = frame(one)["waits_at"], frame(other)["waits_at"]
        with f.when(here.ne(there), rarely=True):
            stamps = stamp(machine, one, here), stamp(machine, other, there)
            report(machine, DIVERGENCE, access=stamps[0], other_access=stamps[1])
            f.ret()

    def run_warp(first: Register) -> None:
        end = minimum(first + WARP, threads)
        with f.repeat() as go_on_if:
            with f.loop(first, end) as lane:
                frame(lane)["waits_at"] = f.call(I64, kernel, frame(lane).address)
                with f.when(machine["finding"] > UNSET, rarely=True):
                    f.ret()
                require_together(lane, first)
            go_on_if((frame(first)["waits_at"] & 1).ne(0))
            with f.loop(first, end) as lane:
                frame(lane)["received"] = frame(lane ^ frame(lane)["distance"])["offered"]

    with f.loop(start, stop) as block:
        across, down = machine["blocks.x"], machine["blocks.y"]
        machine["blockIdx.x"], machine["blockIdx.y"] = block % across, block // across % down
        machine["blockIdx.z"] = block // across // down
        machine["first_epoch"] = machine["first_epochs"][block] = machine["epoch"] + 1
        with f.repeat() as go_on_if:
            machine["epoch"] += 1
            with f.loop(0, threads, WARP) as first:
                run_warp(first)
                require_together(first, first.like(0))
            with f.when(machine["finding"].ne(0), rarely=True):
                f.ret()
            go_on_if(frame(0)["waits_at"].ne(0))
    return f


@engine.once
def _code() -> engine.Code:
    return engine.load(_run_blocks().text(), ["run_blocks"])


def scheduler() -> Callable[[int, int, int, int], None]:
    """`run(machine, kernel, start, stop)` runs those blocks, or stops at the first finding."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(_code()["run_blocks"])
