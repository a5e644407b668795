"""What a call works on: a record, then one word for each argument, size, constant and result.

Buffers come in *frames*, which form chains: one for the depths of a recursion, one for the pieces
of the tape, and one for each thread's rows. All are kept, so a second call allocates nothing.
"""

from compiler.backend.cpu.threads import MAX_THREADS
from compiler.backend.failures import MAX_NUMBERS
from compiler.backend.llvm.builder import I64, PTR, Register
from compiler.backend.target import CACHE_LINE

# What a compiled function returns, if it is not the number of a site: see failures.py.
DONE, FAILED, INTERRUPTED, TOO_DEEP, WRONG_LAYOUT, OUT_OF_MEMORY, FIRST_SITE = range(7)

ALIGNMENT = CACHE_LINE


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
    "callbacks": PTR,  # a tuple of Python functions, one for each external call of the program
    "workspace": PTR,  # this and the next are their two arguments
    "run": PTR,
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


def buffer_of(frame: Register, number: Register | int) -> Register:
    return frame.to(I64).at(number * len(BUFFER) + (len(FRAME) - 1))
