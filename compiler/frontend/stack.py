"""Room for the recursion of a capture, which goes many frames deep for each call of the user's."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

PYTHON_FRAMES = 6_000
STACK_BYTES = 32 << 20

_lock = threading.Lock()
_limits: list[int] = []  # one entry for each capture under way: the limit from before them all

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock while it is held
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def with_room(action: Callable[[], T]) -> T:
    """Runs `action` under a higher recursion limit, on a stack that is large enough for it."""
    with _lock:
        _limits.append(_limits[0] if _limits else sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits[0], PYTHON_FRAMES))
    try:
        on_main = threading.current_thread() is threading.main_thread()
        return action() if on_main else _on_a_large_stack(action)
    finally:
        with _lock:
            before = _limits.pop()
            if not _limits:
                sys.setrecursionlimit(before)


def _on_a_large_stack(action: Callable[[], T]) -> T:
    """Any thread but the main one may have a small stack, and overflowing it is fatal."""
    with ThreadPoolExecutor(1) as pool:
        with _lock:
            before = threading.stack_size(STACK_BYTES)
            try:
                outcome = pool.submit(contextvars.copy_context().run, action)
            finally:
                threading.stack_size(before)
        return outcome.result()
