"""Answering a widget's messages so that slow work can be stopped, whichever thread they come on.

Jupyter's Interrupt reaches only the main thread, and JupyterLab 4.4 to 4.6 deliver messages on
another. There each message gets a thread of its own, which leaves that one free to hear a Stop.
"""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import threading
from collections.abc import Callable

from compiler.tooling.calls import RoomyThread

SLOW_SECONDS = 2


class Errands:
    """Runs work in the order in which it came. `tell` hears when some is slow, and when it ends."""

    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell, self._lock = tell, threading.Lock()
        self._latest: threading.Thread | None = None
        self._stoppable: int | None = None  # the thread whose work is slow

    def run(self, work: Callable[[], None]) -> None:
        if threading.current_thread() is threading.main_thread():
            return work()
        arguments = self._in_turn, self._latest, work
        self._latest = RoomyThread(target=contextvars.copy_context().run, args=arguments)
        self._latest.daemon = True
        self._latest.start()

    def stop(self) -> None:
        """Raises KeyboardInterrupt in the slow work, as Interrupt would on the main thread."""
        with self._lock:
            if self._stoppable is not None:
                thread, error = ctypes.c_ulong(self._stoppable), ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)

    def _in_turn(self, earlier: threading.Thread | None, work: Callable[[], None]) -> None:
        if earlier:
            earlier.join()
        timer = threading.Timer(SLOW_SECONDS, self._note_slow, [threading.get_ident()])
        timer.start()
        with contextlib.suppress(KeyboardInterrupt):  # if it comes just as the work ends
            try:
                work()
            finally:
                timer.cancel()
                timer.join()
                self._note_slow(None)

    def _note_slow(self, thread: int | None) -> None:
        with self._lock:
            if thread != self._stoppable:
                self._stoppable = thread
                self._tell(thread is not None)
