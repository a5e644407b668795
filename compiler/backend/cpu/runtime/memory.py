"""Buffers, frames and the tape. Each routine that gives memory gives null when there is none.

reserve(state, buffer, bytes)  the buffer's memory, grown if it is too small
follow(state, link)            the next frame of a chain
push(state, bytes)             room on the tape
rewind_tape(state, mark)       gives that room back
clear(state)                   frees it all
"""

import sys

from compiler.backend.llvm.arithmetic import below
from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    intrinsic,
    pointer,
    select,
)

from .state import ALIGNMENT, BUFFER, FIELDS, FIRST_WORD, FRAME, STATE, buffer_of

DECLARATIONS = """
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @madvise(ptr, i64, i32)
"""


def _reserve() -> LLVMFunction:
    f = LLVMFunction("reserve", PTR, state=PTR, buffer=PTR, bytes=I64)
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
        # By half at least, or an array that grows with each iteration would be allocated in each.
        wanted = intrinsic("smax", size, intrinsic("smin", old + (old >> 1), room))
        allocated = f.call(PTR, "@malloc", wanted + ALIGNMENT)
        with f.when(allocated.eq(0)):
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


def _follow() -> LLVMFunction:
    """The frame that a link points at, made if there is none yet."""
    f = LLVMFunction("follow", PTR, state=PTR, link=pointer(PTR))
    state, link = Record(STATE, f.parameters[0]), f.parameters[1]
    with f.when(link.load().eq(0), rarely=True):
        link.store(f.call(PTR, "@calloc", state["frame_size"] * len(BUFFER) + len(FRAME), 8))
    f.ret(link.load())
    return f


def _clear() -> LLVMFunction:
    f = LLVMFunction("clear", VOID, state=PTR)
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


def _use_piece(state: Record, piece: Register) -> Register:
    buffer = Record(BUFFER, buffer_of(piece, 0))
    start = buffer["data"].cast("ptrtoint", I64)
    state.update(tape_piece=piece, tape_top=start, tape_end=start + buffer["capacity"] - 1)
    state["tape_origin"] = start - Record(FRAME, piece)["below"]
    return start


def needs_a_piece(state: Record, size: Register) -> Register:
    return ~below(size, intrinsic("smax", state["tape_end"] - state["tape_top"], 0))


def take_room(state: Record, size: Register) -> Register:
    """From the piece in use, which has enough."""
    top = state["tape_top"]
    state["tape_top"] = end = top + (size + 31 & -32)
    state["tape_peak"] = intrinsic("smax", state["tape_peak"], end - state["tape_origin"])
    return top.cast("inttoptr", PTR)


def _push() -> LLVMFunction:
    f = LLVMFunction("push", PTR, state=PTR, bytes=I64)
    state, size = Record(STATE, f.parameters[0]), f.parameters[1]
    with f.when((size < 0) | (size > state["limit"]), rarely=True):
        f.ret(0)
    with f.when(state["allocator"].ne(0), rarely=True):
        f.ret(f.call(PTR, state["allocator"], f.symbol("null"), size))
    with f.when(needs_a_piece(state, size), rarely=True):
        old = state["tape_piece"]
        link = select(old.eq(0), state.field("tape"), old.to(PTR))
        piece = f.call(PTR, "@follow", state.address, link)
        with f.when(piece.eq(0)):
            f.ret(0)
        Record(FRAME, piece).update(previous=old, below=state["tape_top"] - state["tape_origin"])
        # A new piece grows with the tape, so that a long tape is in few pieces.
        usual = intrinsic("smin", intrinsic("smax", state["tape_held"] >> 1, 1 << 14), 1 << 26)
        buffer = buffer_of(piece, 0)
        with f.when(size + ALIGNMENT >= Record(BUFFER, buffer)["capacity"]):
            wanted = intrinsic("smax", size + ALIGNMENT, usual) + (ALIGNMENT - 1) & -ALIGNMENT
            before = state["held"]
            with f.when(f.call(PTR, "@reserve", state.address, buffer, wanted).eq(0)):
                f.ret(0)
            state["tape_held"] += state["held"] - before
        _use_piece(state, piece)
    f.ret(take_room(state, size))
    return f


def _rewind() -> LLVMFunction:
    """Frees all that was pushed since the tape's top was `mark`."""
    f = LLVMFunction("rewind_tape", VOID, state=PTR, mark=PTR)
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


FUNCTIONS = (_reserve, _follow, _clear, _push, _rewind)
