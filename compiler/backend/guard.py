"""A build for finding faults of memory: a stray access kills the process, and is not missed.

    check = guarded(native.module)
    check(x, w)        the same result as native(x, w)

Every argument, result, buffer, row and tape entry lies between two pages that may not be touched.
An array seldom fills its pages, so the call runs twice: with each array ending at the page after
it, and starting at the page before it. Fresh memory holds NaNs, and none is used twice.
"""

from __future__ import annotations

import ctypes
import math
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.backend.target import host
from compiler.ir.module import Module
from compiler.ir.pytrees.arguments import captured_array
from compiler.ir.pytrees.trees import tree_leaves

from .cpu.codegen.emitter import Unit
from .cpu.native import Native, call_converted, with_globals

__all__ = ["guarded"]

POISON = 0xFF  # NaN in a float, -1 in an integer
_Allocator = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


def fenced(shape: tuple[int, ...], dtype: Any, at_end: bool) -> np.ndarray:
    """A poisoned array that touches the forbidden page after it, or the one before."""
    page, size = mmap.PAGESIZE, math.prod(shape) * np.dtype(dtype).itemsize
    inside = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    memory[page : page + inside] = POISON
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    for start in (0, page + inside):
        if protect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0):
            raise OSError(ctypes.get_errno(), "cannot protect a page")
    return np.ndarray(shape, dtype, memory, page + (inside - size) * at_end)


def guarded(module: Module) -> Callable[..., Any]:
    """Compiles a module of buffers for checking. It needs `mprotect`, so not Windows."""
    native = Native(module, Unit(host(), guarded=True))

    def call(*args: Any, **kwargs: Any) -> Any:
        first, second = (_run(native, args, kwargs, at_end) for at_end in (True, False))
        for a, b in zip(tree_leaves(first), tree_leaves(second), strict=True):
            np.testing.assert_array_equal(a, b, "the result depends on where its arrays lie")
        return first

    return call


def _run(native: Native, args: tuple, kwargs: dict[str, Any], at_end: bool) -> Any:
    blocks: dict[int | None, np.ndarray] = {}

    def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return fenced(tuple(map(int, shape)), dtype, at_end)

    def copy(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        moved = empty(array.shape, array.dtype.newbyteorder("="))
        moved[...] = array
        return moved

    @_Allocator
    def allocate(old: int | None, size: int) -> int | None:
        try:
            block = empty((size,), np.uint8)
        except (OSError, OverflowError, ValueError):
            return None
        blocks.pop(old, None)
        blocks[block.ctypes.data] = block
        return block.ctypes.data

    workspace: Any = native.new_workspace()
    workspace.set(allocator=ctypes.cast(allocate, ctypes.c_void_p).value)
    workspace.result = lambda position, shape, dtype, size: empty(shape, dtype)
    constants = {id(data): copy(data.array) for data in native.layout.own}
    for key, array in constants.items():
        workspace.words[native.layout.constants[key]] = array.ctypes.data
    changes = {"empty": empty, "captured_array": lambda *which: copy(captured_array(*which))}
    call = with_globals(native.attempt, idle=[workspace], **changes)
    return call_converted(native.module, lambda *leaves: call(*map(copy, leaves)), args, kwargs)
