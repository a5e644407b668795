"""Letting go of the GIL, and answering Ctrl-C.

    use_fuel(state, work)          counts work, and after enough of it polls
    poll_signals(state, thread)    lets go of the GIL, and now and then runs Python's handlers
    call_python(state, number)     takes the GIL, and has Python make that external call

All give DONE, or INTERRUPTED once Python has raised. Work is counted in additions.
"""

import sys
import time

from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    intrinsic,
    select,
)

from .state import DONE, INTERRUPTED, STATE

POLL_WORK = 1 << 17  # a call that does less never lets go of the GIL
LONG_WORK = 1 << 27  # a kernel that does more polls as it goes
SIGNAL_MILLISECONDS = 20  # taking the GIL more often would be a wait on Python's other threads

DECLARATIONS = """
@main_thread = global i32 0
declare i32 @clock_gettime(i32, ptr)
declare i64 @GetTickCount64()
declare i32 @PyThread_get_thread_ident()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare void @Py_DecRef(ptr)
"""


def _milliseconds(f: LLVMFunction) -> Register:
    if sys.platform == "win32":
        return f.call(I64, "@GetTickCount64")
    now = f.stack(I64, 2)
    f.call(I32, "@clock_gettime", f.constant(I32, time.CLOCK_MONOTONIC), now)
    return now[0] * 1000 + now[1] // 1_000_000


def _on_main_thread(f: LLVMFunction) -> Register:
    """Only that one hears signals. Another must not even ask for the GIL in mid-kernel: at exit,
    CPython would end it on the spot, while the workers still read their job from its stack.
    """
    main = f.symbol("@main_thread", I32).load()
    # The result is a C long, of which every platform has at least these 32 bits.
    return main.eq(0) | f.call(I32, "@PyThread_get_thread_ident").eq(main)


def _poll() -> LLVMFunction:
    """Goes by the clock, since an addition that misses the cache is a hundred that do not."""
    f = LLVMFunction("poll_signals", I32, state=PTR, thread=I64)
    state, thread = Record(STATE, f.parameters[0]), f.parameters[1]
    with f.when(thread.eq(0) & state.field("stop").watch().eq(0)):
        now = _milliseconds(f)
        with f.when(state["interpreter"].eq(0)):
            state.update(interpreter=f.call(PTR, "@PyEval_SaveThread"), looked=now)
        with f.when(now - state["looked"] >= SIGNAL_MILLISECONDS), f.when(_on_main_thread(f)):
            f.call(VOID, "@PyEval_RestoreThread", state["interpreter"])
            raised = f.call(I32, "@PyErr_CheckSignals").ne(0)
            state.update(interpreter=f.call(PTR, "@PyEval_SaveThread"), looked=_milliseconds(f))
            with f.when(raised):
                state.field("stop").atomically("xchg", INTERRUPTED)
    f.ret(state.field("stop").watch().cast("trunc", I32))
    return f


def _use_fuel() -> LLVMFunction:
    f = LLVMFunction("use_fuel", I32, state=PTR, work=I64)
    state, work = Record(STATE, f.parameters[0]), f.parameters[1]
    total = state["work"] + intrinsic("umin", work, LONG_WORK)
    state["work"] = select(total > POLL_WORK, 0, total)
    with f.when(total > POLL_WORK):
        f.ret(f.call(I32, "@poll_signals", state.address, 0))
    f.ret(DONE)
    return f


def _poll_product() -> LLVMFunction:
    f = LLVMFunction("poll_product", I32, state=PTR)
    f.ret(f.call(I32, "@poll_signals", f.parameters[0], 0))
    return f


def _call_python() -> LLVMFunction:
    """The GIL is kept afterwards, until the next poll."""
    f = LLVMFunction("call_python", I32, state=PTR, number=I64)
    state = Record(STATE, f.parameters[0])
    with f.when(state["interpreter"].ne(0)):
        f.call(VOID, "@PyEval_RestoreThread", state["interpreter"])
        state["interpreter"] = 0
    callback = f.call(PTR, "@PyTuple_GetItem", state["callbacks"], f.parameters[1])
    arguments, no_keywords = state.field("workspace"), f.constant(PTR, 0)
    result = f.call(PTR, "@PyObject_Vectorcall", callback, arguments, 2, no_keywords)
    f.call(VOID, "@Py_DecRef", result)
    with f.when(result.eq(0)):
        state["stop"] = INTERRUPTED
        f.ret(INTERRUPTED)
    f.ret(DONE)
    return f


FUNCTIONS = (_poll, _use_fuel, _poll_product, _call_python)
