"""The memory that one call works in, which the next call uses again.

A call takes a workspace from its function's list of idle ones and puts it back, so two threads
never share one, and a forked child only loses those that were in use. When a new one is made
and the idle ones of all functions hold too much, those of the oldest functions are dropped.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import sys
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

import numpy as np

from compiler.backend import machine
from compiler.backend.failures import MAX_NUMBERS, PYTHONS_OWN, Site, exception_for
from compiler.backend.machine import memory_limit

from . import runtime
from .runtime.state import ALIGNMENT, FAILED, FIELDS, FIRST_WORD, OUT_OF_MEMORY

RECYCLED_BYTES = 1 << 16  # from here up, malloc may hand out pages that must each be faulted in
LIMIT_SECONDS = 0.1  # for which a reading of the free memory is trusted; one takes 0.1 ms
STACK_MARGIN = 24 << 10  # at least: for kernels, malloc and signal handlers, below the deepest call

# All of memory as one buffer, since an array at an offset is the quickest kind to make. It
# starts at 1, because NumPy takes a null pointer for a request to allocate.
MEMORY = memoryview((ctypes.c_char * (sys.maxsize - 1)).from_address(1)).cast("B")


class Workspace:
    def __init__(self, program: int, frame_size: int, words: int) -> None:
        drop_idle(keeping=machine.total_memory() // 8)
        self.state = np.zeros(FIRST_WORD + words, np.int64)
        self.fields = self.state.data  # quicker to index than the array
        self.words = self.state[FIRST_WORD:]
        self.set(program=program, frame_size=frame_size)
        self.renew_limit()
        self.scalars = {code: self.words.view(code) for code in "?bBhHiIlLqQfd"}
        self.spares: dict[int, tuple[tuple[np.ndarray, int, int], ...]] = {}  # memory, start, size
        self.keep = machine.total_memory() // 20  # more than this is given back after the call
        weakref.finalize(self, _clear, self.state).atexit = False

    def clear(self) -> None:
        _clear(self.state)
        self.renew_limit()

    def renew_limit(self) -> None:
        """Other cells and other kernels take memory and give it back between two calls."""
        self.set(limit=self.fields[FIELDS["held"]] + memory_limit())
        self.limit_expires = time.monotonic() + LIMIT_SECONDS

    def set(self, **fields: int) -> None:
        for name, value in fields.items():
            self.fields[FIELDS[name]] = value

    def interrupt(self) -> None:
        """From another thread, ends the call that works here, as if one of its own had failed."""
        self.set(stop=OUT_OF_MEMORY)

    @property
    def used_bytes(self) -> int:
        """Without the end of the tape's last piece, whose pages nothing has touched."""
        return self.fields[FIELDS["held"]] - self.fields[FIELDS["tape_held"]] + self.tape_bytes

    @property
    def kept_bytes(self) -> int:
        spares = [memory for each in list(self.spares.values()) for memory, _, _ in each]
        return self.fields[FIELDS["held"]] + sum(map(len, spares))

    @property
    def tape_bytes(self) -> int:
        return self.fields[FIELDS["tape_peak"]]

    def allow_recursion(self) -> None:
        """As deep as this thread's stack allows, but not so deep that arrays fill the memory."""
        stack = machine.stack()
        margin = max(STACK_MARGIN, len(stack) // 16)
        self.set(stack_limit=stack.start + margin, depth_limit=10 * sys.getrecursionlimit())

    def result(
        self, position: int, shape: tuple[int, ...], dtype: np.dtype, size: int
    ) -> np.ndarray:
        """An array for a result of `size` bytes: an earlier one's memory, if nobody holds that."""
        if size < RECYCLED_BYTES:
            return np.empty(shape, dtype)
        spares = self.spares.get(position, ())
        for spare in spares:
            # Every view of an array counts as a reference to it.
            if sys.getrefcount(spare[0]) == _UNUSED and size <= spare[2] <= 2 * size:
                return np.ndarray(shape, dtype, spare[0], spare[1])
        if not _is_modest(size):
            _require_room(shape, dtype, size)
            return np.empty(shape, dtype)
        memory = np.empty(size + ALIGNMENT, np.uint8)
        start = -_address(memory) % ALIGNMENT
        # Two are kept: `y = f(x)` holds the last as the next is made.
        self.spares[position] = (memory, start, size), *spares[:1]
        return np.ndarray(shape, dtype, memory, start)

    def reported(self, position: int, ndim: int, dtype: np.dtype) -> np.ndarray:
        """A copy of a result whose shape only the call could tell."""
        address, *shape = self.words[position : position + 1 + ndim].tolist()
        _require_room(shape, dtype, math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, MEMORY, address and address - 1).copy()

    def fail(self, status: int, sites: Mapping[int, Site]) -> NoReturn:
        if status == FAILED:
            status = self.fields[FIELDS["site"]]
        numbers = self.state[FIELDS["number0"] :][:MAX_NUMBERS].tolist()
        if sites[status].problem.error in PYTHONS_OWN:
            drop_idle(keeping=0)
            self.clear()  # it has grown far past what a call that ends would need
        raise exception_for(sites[status], numbers)


class Idle(list[Workspace]):
    """The workspaces of one function that no call is using."""

    def __init__(self) -> None:
        _idle[next(_serials)] = self


_idle: weakref.WeakValueDictionary[int, Idle] = weakref.WeakValueDictionary()
_serials = itertools.count()


def drop_idle(keeping: int) -> None:
    """Frees idle workspaces, of the oldest functions first, until they hold only so many bytes."""
    lists = [idle for reference in _idle.valuerefs() if (idle := reference())]
    excess = sum(each.kept_bytes for idle in lists for each in idle[:]) - keeping
    for idle in lists:
        with suppress(IndexError):  # to pop one is to own it, whatever other threads do
            while excess > 0:
                excess -= idle.pop().kept_bytes


def _is_modest(size: int) -> bool:
    return size < machine.total_memory() // 80


def _require_room(shape: Sequence[int], dtype: np.dtype, size: int) -> None:
    """The system would grant more than it has, and kill the process as the pages are written."""
    if size >= RECYCLED_BYTES and not _is_modest(size) and size > memory_limit():
        raise MemoryError(f"cannot allocate a result of shape {tuple(shape)} and dtype {dtype}")


def _address(array: np.ndarray) -> int:
    return ctypes.c_void_p.from_address(id(array) + object.__basicsize__).value or 0


def _clear(state: np.ndarray) -> None:
    runtime.clearer()(_address(state))


_UNUSED = next(sys.getrefcount(spares[0]) for spares in [[np.empty(0)]])
