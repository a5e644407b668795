"""The little native library that every compiled program shares, and how each side calls it.

state.py lays out what a call works on, entry.py starts the call, memory.py allocates for it, and
signals.py lets it be interrupted.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from numpy._core._multiarray_umath import _ARRAY_API  # where NumPy's C headers look for it

from compiler.backend.llvm.engine import Code, Library, Routine, once

from . import entry, memory, signals


def _text() -> str:
    files = (memory, signals, entry)
    functions = [write().text() for file in files for write in file.FUNCTIONS]
    return "\n".join([*(file.DECLARATIONS for file in files), *functions])


def _set_up(code: Code) -> None:
    def name_main_thread() -> None:
        main = threading.main_thread().ident
        is_real = main in sys._current_frames()  # with green threads it is not, and 0 means any
        ctypes.c_uint32.from_address(code["main_thread"]).value = main if main and is_real else 0

    for name, kind in entry.TYPES.items():
        ctypes.c_uint64.from_address(code[name]).value = id(kind)
    name_main_thread()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=name_main_thread)


_LIBRARY = Library(_text, set_up=_set_up)


def _routine(result: str, name: str, parameters: str) -> Routine:
    return _LIBRARY.routine(f"@{name}", f"declare {result} @{name}({parameters}) nounwind")


RESERVE = _routine("ptr", "reserve", "ptr, ptr, i64")
FOLLOW = _routine("ptr", "follow", "ptr, ptr")
PUSH = _routine("ptr", "push", "ptr, i64")
REWIND = _routine("void", "rewind_tape", "ptr, ptr")
POLL = _routine("i32", "poll_signals", "ptr, i64")
USE_FUEL = _routine("i32", "use_fuel", "ptr, i64")
POLL_PRODUCT = _routine("i32", "poll_product", "ptr")
CALL_BACK = _routine("i32", "call_python", "ptr, i64")


class _MethodDefinition(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


@once
def _definition(name: str) -> _MethodDefinition:
    fastcall = 0x80
    return _MethodDefinition(name.encode(), _LIBRARY[name], fastcall, None)


@once
def entry_point(name: str = "enter") -> Callable[..., Any]:
    """A function of entry.py, as a builtin: ctypes would take ten times as long to call it."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    new: Any = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(_definition(name)), id(_ARRAY_API), None)


@once
def clearer() -> Callable[[int], None]:
    """What frees every frame and buffer of the state at an address."""
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(_LIBRARY["clear"])
