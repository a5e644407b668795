"""Running the user's program where it can be stopped: on a thread, with a time limit.

    job = Job(lambda job: job.call_native(native, args), limit=5)
    job.wait(0.25)        None while it runs
    job.stop()

A slider can make a `while` endless. The kernel stays free meanwhile, so it hears the Stop button,
and no interrupt is sent that might hit a cell of the user's instead.
"""

from __future__ import annotations

import contextvars
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import numpy as np

from compiler.tooling.builds import Workspace


class Stopped(Exception):
    """The job was stopped, or its time is up."""


class Job:
    def __init__(self, work: Callable[[Job], Any], limit: float) -> None:
        self.limit, self._deadline = limit, time.monotonic() + limit
        self._outcome: futures.Future[Any] = futures.Future()
        self._stopping = threading.Event()
        self._workspace: Workspace | None = None
        context = contextvars.copy_context()  # It holds the session's gradient rules.
        threading.Thread(target=context.run, args=[self._work, work], daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self, wait: float = 0) -> None:
        self._stopping.set()
        futures.wait([self._outcome], wait)

    def wait(self, seconds: float | None = None) -> Any:
        """What the work gave or raised, or None if it has not ended after so long."""
        futures.wait([self._outcome], seconds)
        return self._outcome.result() if self._outcome.done() else None

    def check(self) -> None:
        if self.is_stopping:
            raise Stopped

    def call_native(self, native: Any, args: Sequence[Any]) -> tuple[Any, Workspace]:
        """The result, and the workspace as the call left it."""
        self._workspace = workspace = native.new_workspace()
        workspace.keep = sys.maxsize
        try:
            return native.call_in(workspace, tuple(args), {}), workspace
        finally:
            self._workspace = None
            self.check()  # What a stopped call returns or raises means nothing.

    def call_python(self, fn: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Slower than a plain call, since it looks for a stop on every line."""

        def trace(*_: object) -> Any:
            self.check()
            return trace

        sys.settrace(trace)
        try:
            return fn(*args)
        finally:
            sys.settrace(None)

    def _work(self, work: Callable[[Job], Any]) -> None:
        try:
            with np.errstate(all="ignore"):
                self._outcome.set_result(work(self))
        except Exception as error:
            self._outcome.set_exception(error)
        self.stop()

    def _watch(self) -> None:
        self._stopping.wait(self.limit)
        self.stop()
        # A call that is just starting forgets an interrupt, so it is repeated until the work ends.
        while not futures.wait([self._outcome], 0.01).done:
            if workspace := self._workspace:
                workspace.interrupt()


def briefly(emulated: Callable[..., Any], args: Sequence[Any], limit: float) -> Any:
    """For what runs unasked: the emulator may need much longer than NumPy."""
    try:
        return Job(lambda job: job.call_python(emulated, args), limit).wait()
    except Stopped:
        raise TimeoutError(f"the emulator needs over {limit} s for this example") from None
