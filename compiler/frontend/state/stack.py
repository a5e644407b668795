"""Room for the recursion of a capture, which goes many frames deep for each call of the user's."""

from __future__ import annotations

import contextvars
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from compiler.stacks import RoomyThread, large_stacks, lock

T = TypeVar("T")

PYTHON_FRAMES = 6_000

_limits: list[int] = []  # one entry for each capture under way: the limit from before them all


def with_room(action: Callable[[], T]) -> T:
    """Runs `action` under a higher recursion limit, on a stack that is large enough for it."""
    with lock:
        _limits.append(_limits[0] if _limits else sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits[0], PYTHON_FRAMES))
    try:
        thread = threading.current_thread()
        has_room = thread is threading.main_thread() or isinstance(thread, RoomyThread)
        return action() if has_room else _on_a_large_stack(action)
    finally:
        with lock:
            before = _limits.pop()
            if not _limits:
                sys.setrecursionlimit(before)


def _on_a_large_stack(action: Callable[[], T]) -> T:
    """Any other thread may have a small stack, and overflowing it is fatal."""
    with ThreadPoolExecutor(1) as pool:
        with large_stacks():
            outcome = pool.submit(contextvars.copy_context().run, action)
        return outcome.result()
