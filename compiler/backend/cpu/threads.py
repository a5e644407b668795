"""One loop, shared among the processor's cores.

    i32 @parallel_for(ptr %body, ptr %context, i64 %chunks, ptr %poll)

calls `i32 body(context, chunk, thread)` once for each chunk. With 8 chunks and 2 threads, the
caller (thread 0) starts on chunks 0 to 3 and a worker on 4 to 7. Whoever finishes first takes
what is left of the other's share. So the loop ends even if no worker ever wakes, as after a fork.
A body that returns anything but 0 cancels the chunks not yet begun, and the loop returns it.
So does `i32 poll(context)`, unless null, which the caller calls while it waits for the workers.

Which thread runs a chunk varies. Choose the chunks from the sizes alone and keep one partial
result for each, and the answer is the same on every run, with any number of threads.

The pool is native code, so it never needs the GIL. It borrows CPython's portable threads and locks.
"""

import ctypes
import operator
import os
import sys
from collections.abc import Callable

from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    minimum,
    select,
)
from compiler.backend.llvm.engine import Code, Library
from compiler.backend.machine import available_cores
from compiler.backend.target import host

__all__ = ["NUM_THREADS", "PARALLEL_FOR", "get_num_threads", "set_num_threads"]

COUNT_VARIABLE = "ADJOINT_EXPLORER_THREADS"
MAX_THREADS = 256
SPINS = 8192  # about 200 µs of waiting awake, which bridges the gap from one kernel to the next
_YIELD = "@SwitchToThread" if sys.platform == "win32" else "@sched_yield"

_chosen: int | None = None
_loaded: list[Code] = []  # the pool, once some code has needed it


def get_num_threads() -> int:
    """How many threads a large kernel runs on."""
    if _chosen is not None:
        return _chosen
    text = os.environ.get(COUNT_VARIABLE, "").strip()
    if text and not (text.isdecimal() and int(text) >= 1):
        raise ValueError(f"{COUNT_VARIABLE} is {text!r}. Set it to 1 or more, or unset it.")
    return min(int(text) if text else available_cores(), MAX_THREADS)


def set_num_threads(count: int | None) -> None:
    """Run large kernels on `count` threads, or on all available cores if it is None.

    It applies to code that is already compiled, and changes no result.
    """
    global _chosen
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"cannot run on {count} threads. Ask for 1 or more, or None for all.")
    _chosen = None if count is None else min(operator.index(count), MAX_THREADS)
    for code in _loaded:
        _publish_count(code)


# The pool's memory is a row of records, 128 bytes apart so that no two share a cache line: first
# the pool's own, then a seat for each thread. All zeros is a pool with no workers.
_POOL = {
    "busy": I64,  # a loop is running
    "workers": I64,  # how many have been started
    "round": I64,  # counts up as each loop opens, and again as it closes
    "inside": I64,  # workers that may be reading the fields below
    "body": PTR,
    "context": PTR,
    "threads": I64,
    "status": I64,
}
_SEAT = {
    "next": I64,  # this thread's share of the chunks
    "end": I64,
    "invited": I64,  # the round that it is asked to join
    "asleep": I64,
    "alarm": PTR,  # the lock that it sleeps on
}
_RECORD_BYTES = 128
_STATE_BYTES = _RECORD_BYTES * (1 + MAX_THREADS)


def _pool(f: LLVMFunction) -> Record:
    return Record(_POOL, f.symbol("@state"))


def _seat(thread: Register) -> Record:
    return Record(_SEAT, thread.function.symbol("@state").at((thread + 1) * _RECORD_BYTES))


def _relax(f: LLVMFunction, spins: Register, meanwhile: Callable[[], None] = lambda: None) -> None:
    """One iteration of a waiting loop. Now and then it offers the core to whoever else wants it."""
    if host().is_x86:
        f.call(VOID, "@llvm.x86.sse2.pause")
    elif host().triple.startswith(("aarch64", "arm64")):
        f.call(VOID, "@llvm.aarch64.isb", f.constant(I32, 15))
    spins.store(spins.load() + 1)
    with f.when((spins.load() % 128).eq(0)):
        f.call(I32, _YIELD)
        meanwhile()


def _cancel_unless_zero(status: Register) -> None:
    f = status.function
    with f.when(status.ne(0)):
        _pool(f).field("status").atomically("xchg", status.cast("sext", I64))


def _drain() -> str:
    """Run chunks until none is left: this thread's share first, then the others'."""
    f = LLVMFunction("drain", VOID, thread=I64)
    [thread], pool = f.parameters, _pool(f)
    with f.loop(0, pool["threads"]) as step:
        seat = _seat((thread + step) % pool["threads"])
        with f.repeat() as go_on_if:
            chunk = seat.field("next").atomically("add", 1)
            go_on_if((chunk < seat["end"]) & pool.field("status").watch().eq(0))
            _cancel_unless_zero(f.call(I32, pool["body"], pool["context"], chunk, thread))
    return f.text("internal")


def _worker() -> str:
    f = LLVMFunction("worker", VOID, number=PTR)
    thread = f.parameters[0].cast("ptrtoint", I64)
    pool, seat = _pool(f), _seat(thread)
    invited, asleep, seen = seat.field("invited"), seat.field("asleep"), f.variable(0)
    with f.repeat():
        spins = f.variable(0)
        with f.repeat() as go_on_if:
            go_on_if(invited.watch().eq(seen.load()) & (spins.load() < SPINS))
            _relax(f, spins)
        with f.when(invited.watch().eq(seen.load())):
            # Whoever clears `asleep` decides. If the caller does, it also rings the alarm, once.
            asleep.atomically("xchg", 1)
            sleep = f.variable(invited.watch().eq(seen.load()))
            with f.when(~sleep.load()):
                sleep.store(asleep.atomically("xchg", 0).eq(0))
            with f.when(sleep.load()):
                f.call(I32, "@PyThread_acquire_lock", seat["alarm"], f.constant(I32, 1))
        seen.store(invited.watch())
        # Step inside, then look: either the caller waits for us, or we see that it has closed.
        pool.field("inside").atomically("add", 1)
        with f.when(pool.field("round").watch().eq(seen.load())):
            f.call(VOID, "@drain", thread)
        pool.field("inside").atomically("sub", 1)
    return f.text("internal")


def _start_workers(f: LLVMFunction, wanted: Register) -> None:
    """Start as many as are missing, or as many as the system allows."""
    pool = _pool(f)
    with f.repeat() as go_on_if:
        thread = pool["workers"] + 1
        go_on_if(thread <= wanted)
        seat = _seat(thread)
        with f.when(seat["alarm"].eq(0)):
            seat["alarm"] = f.call(PTR, "@PyThread_allocate_lock")
        go_on_if(seat["alarm"].ne(0))
        f.call(I32, "@PyThread_acquire_lock", seat["alarm"], f.constant(I32, 0))
        number = thread.cast("inttoptr", PTR)
        # The result is a C long, of which every platform has at least these 32 bits.
        go_on_if(f.call(I32, "@PyThread_start_new_thread", f.symbol("@worker"), number).ne(-1))
        pool["workers"] = thread


def _parallel_for() -> str:
    f = LLVMFunction("parallel_for", I32, body=PTR, context=PTR, chunks=I64, poll=PTR)
    (body, context, chunks, poll), pool = f.parameters, _pool(f)

    def look_around() -> None:
        with f.when(poll.ne(0) & pool.field("status").watch().eq(0)):
            _cancel_unless_zero(f.call(I32, poll, context))

    wanted = minimum(f.call(I64, "@num_threads"), chunks)
    with f.when(wanted > 1), f.when(pool.field("busy").atomically("xchg", 1).eq(0)):
        _start_workers(f, wanted - 1)
        threads = minimum(wanted, pool["workers"] + 1)
        pool.update(body=body, context=context, threads=threads, status=0)
        share, extra = chunks // threads, chunks % threads
        with f.loop(0, threads) as thread:
            start = thread * share + minimum(thread, extra)
            _seat(thread).update(next=start, end=start + share + select(thread < extra, 1, 0))

        opened = pool.field("round").atomically("add", 1) + 1
        with f.loop(1, threads) as thread:
            seat = _seat(thread)
            seat.field("invited").atomically("xchg", opened)
            with f.when(seat.field("asleep").atomically("xchg", 0).ne(0)):
                f.call(VOID, "@PyThread_release_lock", seat["alarm"])
        f.call(VOID, "@drain", 0)
        pool.field("round").atomically("add", 1)

        spins = f.variable(0)
        with f.repeat() as go_on_if:
            go_on_if(pool.field("inside").watch().ne(0))
            _relax(f, spins, look_around)
        status = pool["status"].cast("trunc", I32)
        pool.field("busy").atomically("xchg", 0)
        f.ret(status)

    with f.loop(0, chunks) as chunk:  # one thread is enough, or the pool is taken
        status = f.call(I32, body, context, chunk, 0)
        with f.when(status.ne(0)):
            f.ret(status)
    f.ret(0)
    return f.text()


_DECLARATIONS = f"""
@state = global [{_STATE_BYTES} x i8] zeroinitializer, align {_RECORD_BYTES}
@count = global i64 1, align {_RECORD_BYTES}
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i32 @PyThread_start_new_thread(ptr, ptr)
declare i32 {_YIELD}()
define i64 @num_threads() nounwind {{
  %count = load atomic i64, ptr @count monotonic, align 8
  ret i64 %count
}}
"""


def _text() -> str:
    return "\n".join([_DECLARATIONS, _drain(), _worker(), _parallel_for()])


def _set_up(code: Code) -> None:
    _publish_count(code)
    _loaded.append(code)
    if hasattr(os, "register_at_fork"):  # a child has none of its parent's workers
        os.register_at_fork(after_in_child=lambda: ctypes.memset(code["state"], 0, _STATE_BYTES))


def _publish_count(code: Code) -> None:
    ctypes.c_int64.from_address(code["count"]).value = get_num_threads()


_LIBRARY = Library(_text, set_up=_set_up)
PARALLEL_FOR = _LIBRARY.routine(
    "@parallel_for", "declare i32 @parallel_for(ptr, ptr, i64, ptr) nounwind"
)
NUM_THREADS = _LIBRARY.routine("@num_threads", "declare i64 @num_threads() nounwind")
