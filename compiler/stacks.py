"""Threads with a large stack. A capture and LLVM both recurse deeply, and an overflow is fatal."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STACK_BYTES = 32 << 20

lock = threading.Lock()  # over what the whole process shares, such as the size of new stacks
if hasattr(os, "register_at_fork"):  # a child must not inherit it while it is held
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


@contextmanager
def large_stacks() -> Iterator[None]:
    """For the threads that are started inside this."""
    with lock:
        usual = threading.stack_size(STACK_BYTES)
        try:
            yield
        finally:
            threading.stack_size(usual)


class RoomyThread(threading.Thread):
    def start(self) -> None:
        with large_stacks():
            super().start()
