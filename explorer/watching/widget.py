"""The widget: a panel of charts, and beneath it the explorer of whichever step was clicked."""

from __future__ import annotations

import sys
import time
import uuid
from collections.abc import Callable, Mapping
from operator import index
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import traitlets
from IPython import get_ipython
from IPython.display import display

from compiler.errors import UnsupportedError

from .. import assets, export
from ..errands import Errands
from ..model.program import describe
from ..model.session import Session
from ..views import VIEWS
from ..widget import Explorer
from .marks import Mark
from .moments import MOST_BYTES
from .picture import picture
from .record import Sizes
from .run import Run

WIDGET = "application/vnd.jupyter.widget-view+json"
REST = 0.3  # seconds between pictures, at least
FRACTION = 0.03  # of the time goes to making them, at most


class _Panel(anywidget.AnyWidget):
    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)
    picture = traitlets.Dict().tag(sync=True)


class Watch(ipywidgets.VBox):
    """What `watch` returns. Each call is a step, and the first is step 0."""

    def __init__(self, run: Run) -> None:
        self._run, self._due = run, 0.0
        self._panel = _Panel(
            model_id=(model_id := uuid.uuid4().hex),
            _id=model_id,
            _esm=assets.widget_module("watch/main.js"),
            _css=assets.styles(),
            picture=picture(run),
        )
        self._explorer: Explorer | None = None
        self._errands = Errands(lambda is_slow: self._panel.send({"slow": is_slow}))
        self._stills: list[Any] = []  # a handle on the picture beneath each display
        self._shell: Any = None  # while a cell that has made steps is running
        self._showed_itself = False  # in this cell
        super().__init__([self._panel])
        self.add_class("ae-watching")
        self._panel.on_msg(self._receive)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._run.step(args, kwargs)
        if self._shell is None and hasattr(shell := get_ipython(), "kernel"):
            self._join(shell)
        if self._shell is not None and time.monotonic() >= self._due:
            self._draw()
        return result

    def __inline__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(
            "a watched function cannot be called from compiled code",
            "It records each step in Python. Take `jit` off the function that calls it.",
        )

    @property
    def steps(self) -> np.ndarray:
        """The steps that `losses` and the sizes are for: all, until there are too many."""
        return self._run.record.sizes.steps.copy()

    @property
    def losses(self) -> np.ndarray:
        return self._run.record.sizes.rows[:, 0].copy()

    @property
    def value_sizes(self) -> Mapping[str, np.ndarray]:
        """By name, the root mean square of an activation or a weight at each step."""
        return Sizes(self._run.record, of_adjoints=False)

    @property
    def gradient_sizes(self) -> Mapping[str, np.ndarray]:
        """By name, the root mean square of its gradient at each step."""
        return Sizes(self._run.record, of_adjoints=True)

    @property
    def marks(self) -> list[Mark]:
        """What went wrong: each has a `.kind`, `.step`, `.name`, `.line` and `.text`."""
        return list(self._run.marks.found)

    def explore(self, step: int = -1) -> Explorer:
        """An explorer of the function, on the arguments that it had at that step."""
        step = self._run.step_number(index(step))
        session = self._run.session_at(step)
        if caution := self._run.caution(session, step):
            print(caution, file=sys.stderr)
        return _explorer_of(session)

    def close(self) -> None:
        """Takes it off the page, and frees the arguments that it has kept."""
        if getattr(self, "comm", None) is not None:
            for child in self.children:
                child.close()
            self._run.moments.shrink(0, ())
            super().close()

    def __repr__(self) -> str:
        return f"<Watch of {self._run.name}>"

    def _ipython_display_(self) -> None:
        if not self._showed_itself:
            self._draw()
            view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
            display({"text/plain": repr(self), WIDGET: view}, raw=True)
            self._stills.append(display(self._still(), raw=True, display_id=True))

    def _join(self, shell: Any) -> None:
        """At a cell's first step. A widget that is nowhere on the page appears by itself."""
        self._shell = shell
        shell.events.register("post_execute", self._rest)
        if not self._stills:
            self._ipython_display_()
            self._showed_itself = True

    def _rest(self) -> None:
        """The cell has ended, or was interrupted."""
        self._shell.events.unregister("post_execute", self._rest)
        self._shell, self._showed_itself = None, False
        self._draw()
        still = self._still()
        for handle in self._stills:
            handle.update(still, raw=True)

    def _draw(self) -> None:
        start = time.thread_time()
        self._panel.picture = picture(self._run)
        self._due = time.monotonic() + max(REST, (time.thread_time() - start) / FRACTION)

    def _still(self) -> dict[str, str]:
        from .still import still  # Only now is matplotlib needed.

        content = export.as_still(*still(self._run, self._shell is not None), self._panel._id)
        return {"text/html": content, "text/plain": f"<Picture of watching {self._run.name}>"}

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if "stop" in message:
            self._errands.stop()
        elif "removed" in message:  # A cell that runs again leaves its old widget behind.
            self._run.moments.shrink(MOST_BYTES // 16, self._run.marks.steps)
        else:
            self._errands.run(lambda: self._open(message["open"]))

    def _open(self, wanted: int) -> None:
        """The page may not know yet which steps have been dropped."""
        step = min(self._run.moments.steps, key=lambda kept: abs(kept - wanted))
        try:
            session = self._run.session_at(step, self._explorer and self._explorer.session)
            self._panel.send({"opened": step, "caution": self._run.caution(session, step)})
            if self._explorer is None:
                self._explorer = _explorer_of(session).add_class("ae-beneath")
                self.children = (self._panel, self._explorer)
            else:
                self._explorer._show(session)
        except (Exception, KeyboardInterrupt) as error:
            self._panel.send({"failed": describe(error)})


def _explorer_of(session: Session) -> Explorer:
    """It opens on the view that has the numbers."""
    explorer = Explorer(session, list(VIEWS), None)
    explorer.view = "adjoints"
    return explorer


def watch(fn: Callable[..., Any], wrt: Any = 0, has_aux: bool = False) -> Watch:
    """Stands in for `value_and_grad` in a training loop, and shows the run as it goes.

    It follows the loss, and the size and spread of each weight, each named value and their
    gradients. It marks gradients that vanish or explode, dead units, and the first NaN.
    """
    return Watch(Run(fn, wrt, has_aux))
