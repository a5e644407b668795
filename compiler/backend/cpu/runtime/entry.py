"""The way in from Python.

enter(state, x, w, n, out)     fills the state's words, runs the program, and gives its status
"""

import numpy as np

from compiler.backend.llvm.builder import (
    F64,
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    pointer,
)

from .state import FIRST_WORD, INTERRUPTED, STATE, WRONG_LAYOUT

DECLARATIONS = """
declare ptr @PyLong_FromLongLong(i64)
declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare double @PyFloat_AsDouble(ptr)
"""


def _enter() -> LLVMFunction:
    """A Python builtin. Arrays are read as NumPy's own macros read them, which its ABI fixes."""
    f = LLVMFunction("enter", PTR, self=PTR, objects=pointer(PTR), count=I64)
    (_, objects, count), head = f.parameters, object.__basicsize__

    def data_of(array: Register) -> Register:
        return array.at(head).to(PTR).load()

    def is_a(thing: Register, kind: type) -> Register:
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
        f.ret(0)  # a signal's handler or an external function has raised an exception
    f.ret(f.call(PTR, "@PyLong_FromLongLong", status.cast("sext", I64)))
    return f


FUNCTIONS = (_enter,)
