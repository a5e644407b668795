"""The little native library that every compiled program shares.

A call works on a *state*: a record, then one word for each argument, size, constant and result.

    enter(state, x, w, n, out)     from Python: fills the words and runs the program
    reserve(state, buffer, bytes)  the buffer's memory, grown if it is too small
    push(state, bytes)             room on the tape
    spend(state, work)             counts work, and after enough of it polls
    poll_signals(state, thread)    lets go of the GIL, and now and then looks for Ctrl-C

Buffers come in *frames*, which form chains: one for the depths of a recursion, one for the pieces
of the tape, and one for each thread's rows. All are kept, so a second call allocates nothing.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.backend.jit import Code, Routine, load, once
from compiler.backend.ssa import (
    F64,
    I32,
    I64,
    PTR,
    VOID,
    Function,
    Record,
    Value,
    intrinsic,
    pointer,
    select,
)
from compiler.backend.target import CACHE_LINE
from compiler.backend.threads import MAX_THREADS

# What a compiled function returns, if it is not the number of a site: see failures.py.
DONE, FAILED, INTERRUPTED, TOO_DEEP, WRONG_LAYOUT, OUT_OF_MEMORY, FIRST_SITE = range(7)

POLL_WORK = 1 << 17  # a call that does less never lets go of the GIL
LONG_WORK = 1 << 27  # a kernel that does more polls as it goes
SIGNAL_MILLISECONDS = 20  # taking the GIL more often would be a wait on Python's other threads
ALIGNMENT = CACHE_LINE
MAX_NUMBERS = 16  # in one error message

STATE = {
    "program": PTR,
    "frame_size": I64,  # buffers in each frame
    "held": I64,  # bytes
    "tape_held": I64,  # the tape's part of them
    "tape_peak": I64,  # the most that the tape has used
    "limit": I64,
    "allocator": PTR,  # if set, it replaces malloc, and no memory is used twice
    "stack_limit": I64,
    "depth_limit": I64,
    "clock": PTR,  # for timing: the ticks and the calls of each kernel
    "interpreter": PTR,  # what CPython gave us in exchange for the GIL
    "work": I64,  # since the last poll
    "looked": I64,  # when it last looked for signals
    "stop": I64,
    "site": I64,  # of the first error that left numbers
    **{f"number{k}": I64 for k in range(MAX_NUMBERS)},
    "tape_piece": PTR,
    "tape_top": I64,
    "tape_end": I64,
    "tape_origin": I64,  # where the tape would start if it were all in one piece
    "calls": PTR,  # the first frame of each chain
    "tape": PTR,
    "threads": PTR,
}
FIELDS = {name: position for position, name in enumerate(STATE)}
FIRST_WORD = FIELDS["threads"] + MAX_THREADS
FRAME = {"next": PTR, "previous": PTR, "below": I64, "buffers": I64}
BUFFER = {"data": PTR, "capacity": I64, "allocated": PTR}  # the capacity is one too large, or 0


def buffer_of(frame: Value, number: Value | int) -> Value:
    return frame.to(I64).at(number * len(BUFFER) + (len(FRAME) - 1))


def _is_null(address: Value) -> Value:
    return address.eq(0)


def _reserve() -> Function:
    f = Function("reserve", PTR, state=PTR, buffer=PTR, bytes=I64)
    state, buffer = Record(STATE, f.parameters[0]), Record(BUFFER, f.parameters[1])
    size = f.parameters[2]
    with f.when(state["allocator"].ne(0), rarely=True):
        buffer["data"] = f.call(PTR, state["allocator"], buffer["data"], size)
        buffer["capacity"] = size + 1
        f.ret(buffer["data"])
    with f.when((size >= buffer["capacity"]) | (size < 0), rarely=True):
        with f.when((size < 0) | (size > state["limit"])):
            f.ret(0)
        old = intrinsic("smax", buffer["capacity"] - 1, 0)
        f.call(VOID, "@free", buffer["allocated"])
        buffer.update(data=0, capacity=0, allocated=0)
        held = state.field("held").atomically("sub", old) - old
        room = state["limit"] - held
        with f.when(size > room):
            f.ret(0)
        # By half at least, or an array that grows with each trip would be allocated in each.
        wanted = intrinsic("smax", size, intrinsic("smin", old + (old >> 1), room))
        allocated = f.call(PTR, "@malloc", wanted + ALIGNMENT)
        with f.when(_is_null(allocated)):
            f.ret(0)
        state.field("held").atomically("add", wanted)
        address = allocated.cast("ptrtoint", I64)
        data = allocated.at(-address & (ALIGNMENT - 1))
        buffer.update(data=data, capacity=wanted + 1, allocated=allocated)
        if sys.platform == "linux":  # ask for huge pages, as NumPy does
            with f.when(wanted >= 1 << 22):
                page = allocated.at(-address & 4095)
                f.call(I32, "@madvise", page, wanted - 4096, f.constant(I32, 14))
    f.ret(buffer["data"])
    return f


def _follow() -> Function:
    """The frame that a link points at, made if there is none yet."""
    f = Function("follow", PTR, state=PTR, link=pointer(PTR))
    state, link = Record(STATE, f.parameters[0]), f.parameters[1]
    with f.when(_is_null(link.load()), rarely=True):
        link.store(f.call(PTR, "@calloc", state["frame_size"] * len(BUFFER) + len(FRAME), 8))
    f.ret(link.load())
    return f


def _clear() -> Function:
    f = Function("clear", VOID, state=PTR)
    state = Record(STATE, f.parameters[0])
    with f.loop(FIELDS["calls"], FIRST_WORD) as chain:
        link = state.address.at(chain).to(PTR)
        with f.repeat() as go_on_if:
            frame = link.load()
            go_on_if(frame.ne(0))
            with f.loop(0, state["frame_size"]) as number:
                f.call(VOID, "@free", Record(BUFFER, buffer_of(frame, number))["allocated"])
            link.store(Record(FRAME, frame)["next"])
            f.call(VOID, "@free", frame)
    state.update(held=0, tape_held=0)
    return f


def _use_piece(state: Record, piece: Value) -> Value:
    buffer = Record(BUFFER, buffer_of(piece, 0))
    start = buffer["data"].cast("ptrtoint", I64)
    state.update(tape_piece=piece, tape_top=start, tape_end=start + buffer["capacity"] - 1)
    state["tape_origin"] = start - Record(FRAME, piece)["below"]
    return start


def _push() -> Function:
    f = Function("push", PTR, state=PTR, bytes=I64)
    state, size = Record(STATE, f.parameters[0]), f.parameters[1]
    with f.when((size < 0) | (size > state["limit"]), rarely=True):
        f.ret(0)
    with f.when(state["allocator"].ne(0), rarely=True):
        f.ret(f.call(PTR, state["allocator"], f.symbol("null"), size))
    with f.when(size >= state["tape_end"] - state["tape_top"], rarely=True):
        old = state["tape_piece"]
        link = select(_is_null(old), state.field("tape"), old.to(PTR))
        piece = f.call(PTR, "@follow", state.address, link)
        with f.when(_is_null(piece)):
            f.ret(0)
        Record(FRAME, piece).update(previous=old, below=state["tape_top"] - state["tape_origin"])
        # A new piece grows with the tape, so that a long tape is in few pieces.
        usual = intrinsic("smin", intrinsic("smax", state["tape_held"] >> 1, 1 << 14), 1 << 26)
        buffer = buffer_of(piece, 0)
        with f.when(size + ALIGNMENT >= Record(BUFFER, buffer)["capacity"]):
            wanted = intrinsic("smax", size + ALIGNMENT, usual) + (ALIGNMENT - 1) & -ALIGNMENT
            before = state["held"]
            with f.when(_is_null(f.call(PTR, "@reserve", state.address, buffer, wanted))):
                f.ret(0)
            state["tape_held"] += state["held"] - before
        _use_piece(state, piece)
    top = state["tape_top"]
    state["tape_top"] = top + (size + 31 & -32)
    used = state["tape_top"] - state["tape_origin"]
    state["tape_peak"] = intrinsic("smax", state["tape_peak"], used)
    f.ret(top.cast("inttoptr", PTR))
    return f


def _rewind() -> Function:
    """Frees all that was pushed since the tape's top was `mark`."""
    f = Function("rewind_tape", VOID, state=PTR, mark=PTR)
    state, mark = Record(STATE, f.parameters[0]), f.parameters[1].cast("ptrtoint", I64)
    with f.repeat() as go_on_if:
        piece = state["tape_piece"]
        go_on_if(piece.ne(0))
        with f.when((_use_piece(state, piece) <= mark) & (mark <= state["tape_end"] + 31)):
            state["tape_top"] = mark
            f.ret()
        state["tape_piece"] = Record(FRAME, piece)["previous"]
    state.update(tape_top=0, tape_end=0, tape_origin=0)
    return f


def _milliseconds(f: Function) -> Value:
    if sys.platform == "win32":
        return f.call(I64, "@GetTickCount64")
    now = f.stack(I64, 2)
    f.call(I32, "@clock_gettime", f.constant(I32, time.CLOCK_MONOTONIC), now)
    return now[0] * 1000 + now[1] // 1_000_000


def _on_main_thread(f: Function) -> Value:
    """Only that one hears signals. Another must not even ask for the GIL in mid-kernel: at exit,
    CPython would end it on the spot, while the workers still read their job from its stack.
    """
    main = f.symbol("@main_thread", I32).load()
    # The result is a C long, of which every platform has at least these 32 bits.
    return main.eq(0) | f.call(I32, "@PyThread_get_thread_ident").eq(main)


def _poll() -> Function:
    """Goes by the clock, since an addition that misses the cache is a hundred that do not."""
    f = Function("poll_signals", I32, state=PTR, thread=I64)
    state, thread = Record(STATE, f.parameters[0]), f.parameters[1]
    with f.when(thread.eq(0) & state.field("stop").watch().eq(0)):
        now = _milliseconds(f)
        with f.when(_is_null(state["interpreter"])):
            state.update(interpreter=f.call(PTR, "@PyEval_SaveThread"), looked=now)
        with f.when(now - state["looked"] >= SIGNAL_MILLISECONDS), f.when(_on_main_thread(f)):
            f.call(VOID, "@PyEval_RestoreThread", state["interpreter"])
            raised = f.call(I32, "@PyErr_CheckSignals").ne(0)
            state.update(interpreter=f.call(PTR, "@PyEval_SaveThread"), looked=_milliseconds(f))
            with f.when(raised):
                state.field("stop").atomically("xchg", INTERRUPTED)
    f.ret(state.field("stop").watch().cast("trunc", I32))
    return f


def _spend() -> Function:
    f = Function("spend", I32, state=PTR, work=I64)
    state, work = Record(STATE, f.parameters[0]), f.parameters[1]
    total = state["work"] + intrinsic("umin", work, LONG_WORK)
    state["work"] = select(total > POLL_WORK, 0, total)
    with f.when(total > POLL_WORK):
        f.ret(f.call(I32, "@poll_signals", state.address, 0))
    f.ret(DONE)
    return f


def _poll_product() -> Function:
    f = Function("poll_product", I32, state=PTR)
    f.ret(f.call(I32, "@poll_signals", f.parameters[0], 0))
    return f


def _enter() -> Function:
    """A Python builtin. Arrays are read as NumPy's own macros read them, which its ABI fixes."""
    f = Function("enter", PTR, self=PTR, objects=pointer(PTR), count=I64)
    (_, objects, count), head = f.parameters, object.__basicsize__

    def data_of(array: Value) -> Value:
        return array.at(head).to(PTR).load()

    def is_a(thing: Value, kind: type) -> Value:
        return thing.at(head - 8).to(I64).load().eq(id(kind))

    state = Record(STATE, data_of(objects[0]))
    with f.loop(1, count) as position:
        thing, word = objects[position], state.address.at(position + (FIRST_WORD - 1))
        with f.when(is_a(thing, np.ndarray)):
            in_order_and_aligned = 0x101
            flags = thing.at(head + 48).to(I32).load() & in_order_and_aligned
            with f.when(flags.ne(in_order_and_aligned)):
                f.ret(f.call(PTR, "@PyLong_FromLongLong", WRONG_LAYOUT))
            word.to(PTR).store(data_of(thing))
        with f.when(is_a(thing, float)):
            word.to(F64).store(f.call(F64, "@PyFloat_AsDouble", thing))
        with f.when(is_a(thing, int)):
            word.store(f.call(I64, "@PyLong_AsUnsignedLongLongMask", thing))
    state.update(work=0, stop=0, site=0, tape_piece=0, tape_top=0, tape_end=0, tape_origin=0)
    status = f.call(I32, state["program"], state.address)
    with f.when(state["interpreter"].ne(0)):
        f.call(VOID, "@PyEval_RestoreThread", state["interpreter"])
        state["interpreter"] = 0
    with f.when(state["stop"].eq(INTERRUPTED)):
        f.ret(0)  # the signal's handler has raised an exception
    f.ret(f.call(PTR, "@PyLong_FromLongLong", status.cast("sext", I64)))
    return f


_DECLARATIONS = """
@main_thread = global i32 0
declare i32 @PyThread_get_thread_ident()
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @madvise(ptr, i64, i32)
declare i32 @clock_gettime(i32, ptr)
declare i64 @GetTickCount64()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyLong_FromLongLong(i64)
declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare double @PyFloat_AsDouble(ptr)
"""
_PARTS = (_reserve, _follow, _clear, _push, _rewind, _poll, _spend, _poll_product, _enter)


@once
def _code() -> Code:
    functions = [write() for write in _PARTS]
    text = "\n".join([_DECLARATIONS, *(f.text() for f in functions)])
    code = load(text, ["main_thread", *(f.name[1:] for f in functions)])

    def name_main_thread() -> None:
        main = threading.main_thread().ident
        is_real = main in sys._current_frames()  # with green threads it is not, and 0 means any
        ctypes.c_uint32.from_address(code["main_thread"]).value = main if main and is_real else 0

    name_main_thread()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=name_main_thread)
    return code


def _routine(result: str, name: str, parameters: str) -> Routine:
    declaration = f"declare {result} @{name}({parameters}) nounwind"
    return Routine(f"@{name}", (declaration,), lambda: _code()[name])


RESERVE = _routine("ptr", "reserve", "ptr, ptr, i64")
FOLLOW = _routine("ptr", "follow", "ptr, ptr")
PUSH = _routine("ptr", "push", "ptr, i64")
REWIND = _routine("void", "rewind_tape", "ptr, ptr")
POLL = _routine("i32", "poll_signals", "ptr, i64")
SPEND = _routine("i32", "spend", "ptr, i64")
POLL_PRODUCT = _routine("i32", "poll_product", "ptr")


class _MethodDefinition(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


@once
def _definition() -> _MethodDefinition:
    fastcall = 0x80
    return _MethodDefinition(b"enter", _code()["enter"], fastcall, None)


@once
def entry_point() -> Callable[..., int]:
    """`enter`, as a builtin: ctypes would take ten times as long to call it."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    new: Any = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(_definition()), None, None)


@once
def clearer() -> Callable[[int], None]:
    """What frees every frame and buffer of the state at an address."""
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(_code()["clear"])
