"""The widget: it holds a session, and carries questions and commands from the browser to it."""

from __future__ import annotations

import json
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Number
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from IPython.display import display

from compiler.errors import ArgumentError, CompilerError
from compiler.tooling.calls import is_of, is_wrt, passes_keywords, using_rules
from compiler.tooling.ir import Module
from compiler.tooling.records import Stage

from . import assets, export
from .errands import Errands
from .model.commands import COMMANDS, beside, update
from .model.program import describe
from .model.session import Session, open_session
from .views import VIEWS, answer, attempt, shown, snapshot
from .views.passes import saved
from .views.view import Options

MODES = ("reverse", "forward")


class _StageIndex(traitlets.Any):
    """A position in the history, which may be set by a stage's name."""

    def validate(self, obj: Explorer, value: int | str) -> int:
        program = obj.session.program
        names = program.names
        index = names.index(str(value)) if value in names else value
        if isinstance(index, Integral) and -len(names) <= int(index) < len(names):
            program.stage(int(index) % len(names))  # raises if a pass before it failed
            return int(index) % len(names)
        raise ArgumentError(f"there is no stage {value!r}", f"The stages are: {', '.join(names)}.")


class Explorer(anywidget.AnyWidget):
    """What `explore` returns. `stage` and `view` follow the page, and the page follows them."""

    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)
    _snapshot = traitlets.Unicode().tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)  # of its model, which main.js needs
    stage = _StageIndex(0).tag(sync=True)
    view = traitlets.Unicode().tag(sync=True)

    def __init__(self, session: Session, views: Sequence[str], stage: int | str | None) -> None:
        self._session: Session | None = session
        self._views = tuple(views)
        self._name = session.source.entry
        self._errands = Errands(lambda is_slow: self.send({"slow": is_slow}))
        view = "compare" if session.pinned else views[0]
        self._stills: list[Any] = []  # a handle on the picture beneath each display
        self._revision = 0  # tells the page of new arguments, which may not show in the open view
        transformed = session.program.names[1:2] in (["Gradient"], ["Vmap"])
        first = int(transformed) if stage is None else stage
        index = _StageIndex().validate(self, 0 if session.program.failure else first)
        super().__init__(
            model_id=(model_id := uuid.uuid4().hex),
            _id=model_id,
            _esm=assets.widget_module(),
            _css=assets.styles(),
            _snapshot=snapshot(session, self._options(view, index)),
            stage=index,
            view=view,
        )
        self.on_msg(self._receive)

    @property
    def session(self) -> Session:
        if self._session is None:
            raise ArgumentError("this explorer is closed", "Call `explore` again.")
        return self._session

    @property
    def history(self) -> list[Stage]:
        """The source, and then each pass that ran."""
        return list(self.session.history)

    @property
    def module(self) -> Module:
        """The module at the chosen stage."""
        return self.session.program.stage(self.stage).after

    @property
    def steps(self) -> list[Any]:
        """The schedule, with any changes made on the page, as `build` and `explore` take it."""
        return list(self.session.program.target.steps)

    @property
    def error(self) -> CompilerError | None:
        """Why the function does not compile, if it is drawn only up to the line that fails."""
        return self.session.program.failure

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        """Shows the same function at new arguments, on the same view, pass and selection.

        What it reads from outside is read again. After an error, the old arguments stay.
        """
        self._show(update(self.session, args, kwargs))

    def to_html(self, path: str | os.PathLike[str], *, complete: bool = False) -> None:
        """Writes one page that needs no kernel and no network.

        It holds all the stepping. Of the rest, such as machine code, it holds what is quick to
        make, or everything if `complete`.
        """
        export.check_page_path(Path(path))
        with using_rules(self.session.program.rules):
            page = export.page(self.session, self._options(self.view, self.stage), complete)
        Path(path).write_text(page, encoding="utf-8")

    def save_graph(self, path: str | os.PathLike[str], function: str | None = None) -> None:
        """Writes the picture of the chosen stage: SVG, PNG, PDF or DOT, by the path's ending."""
        file, session = Path(path), self.session
        file.write_bytes(saved(session.program, self.stage, file.suffix, function, session.args))

    def close(self) -> None:
        """Takes the explorer off the page, and frees its modules and its native code."""
        if getattr(self, "comm", None) is not None:
            self.on_msg(self._receive, remove=True)
            self.layout.close()
            super().close()
            self._snapshot = self._esm = ""
        self._session = None

    def __repr__(self) -> str:
        return f"<Explorer of {self._name}>"

    def _ipython_display_(self) -> None:
        # Two outputs: a widget with no kernel behind it hides the rest of its own output.
        display(self._repr_mimebundle_()[0], raw=True)  # type: ignore[index]
        self._stills.append(display(self._still(), raw=True, display_id=True))

    def _still(self) -> dict[str, str]:
        with using_rules(self.session.program.rules):
            still = export.still(self.session, self._options(self.view, self.stage), self._id)
        return {"text/html": still, "text/plain": f"<Picture of {self._name}>"}

    @traitlets.validate("view")
    def _is_shown(self, proposal: dict[str, Any]) -> str:
        return _one_of(shown(self.session, self._views), proposal["value"], "view")

    def _options(self, view: str, stage: int) -> Options:
        return {"views": self._views, "view": view, "stage": stage, "mode": self.session.mode}

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if "stop" in message:
            self._errands.stop()
        else:
            self._errands.run(lambda: self._handle(message))

    def _handle(self, message: dict[str, Any]) -> None:
        if "removed" in message:
            # A cell that runs again leaves its old explorer in `Out`, where nobody closes it.
            pinned = self.session.pinned and replace(self.session.pinned)
            for side in filter(None, (pinned, self.session)):
                side.program.forget()
            self._session = replace(self.session, pinned=pinned)
            return
        if "rested" in message:  # The notebook is to be saved with the picture last seen.
            for handle in self._stills:
                handle.update(self._still(), raw=True)
            return
        try:
            if "command" in message:
                reply = attempt(self._obey, message["command"], message["params"])
            else:
                reply = answer(self.session, message["request"], message["params"])
        except KeyboardInterrupt:
            reply = {"error": {"message": "Interrupted.", "interrupted": True}}
        self.send({"id": message["id"], "answer": json.dumps(reply)})

    def _obey(self, command: str, params: dict[str, Any]) -> None:
        self._show(COMMANDS[command](self.session, **params))

    def _show(self, new: Session) -> None:
        names, name = new.program.names, self.session.program.names[self.stage]
        stage = min(self.stage, len(names) - 1)
        if names[stage] != name and name in names:
            stage = names.index(name)
        stage = new.program.reached(stage)
        view = self.view if self.view in shown(new, self._views) else self._views[0]
        view = "compare" if new.pinned and not self.session.pinned else view
        self._revision += 1
        opening = snapshot(new, {**self._options(view, stage), "revision": self._revision})
        with self.hold_sync():
            self._session, self._snapshot, self.stage, self.view = new, opening, stage, view


def _one_of(choices: Iterable[str], value: str, what: str) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        advice = f"Choose from: {', '.join(map(repr, choices))}."
        raise ArgumentError(f"there is no {what} {value!r}", advice)
    return value.lower()


def _are_steps(x: Any) -> bool:
    """Whether it may be a list of passes, of rules or of a schedule's steps, and not data."""
    data = (Number, str, list, tuple, np.ndarray)
    return isinstance(x, (list, tuple)) and not any(isinstance(item, data) for item in x)


def _is_among(names: Iterable[str]) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, str) and x.lower() in names


@passes_keywords(
    wrt=is_wrt,
    passes=_are_steps,
    rules=_are_steps,
    steps=_are_steps,
    view=_is_among(VIEWS),
    stage=is_of(int, str),
    mode=_is_among(MODES),
    masked=is_of(bool),
    target=_is_among(("cpu", "cuda", "cuda-emulator")),
)
def explore(
    fn: Callable[..., Any] | Module,
    /,
    *args: Any,
    wrt: int | str | Sequence[int | str] | None = None,
    passes: Iterable[Any] | None = None,
    rules: Iterable[Any] = (),
    view: str | Sequence[str] | None = None,
    stage: int | str | None = None,
    mode: str = "reverse",
    masked: bool = True,
    target: str | None = None,
    steps: Iterable[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> Explorer:
    """Shows a function's passes, adjoints, gradient check and native code.

    args     an example value or a type for each parameter; a type gets seeded random values
    wrt      the parameters to differentiate, by name or position: by default all that hold floats,
             and with `()` none
    passes   the passes to run after `Gradient`; `...` among them stands for the default ones
    rules    your own rewrite rules, which `Simplify` runs beside the built-in ones
    view     "passes", "adjoints", "check", "run" or "schedule", or several, to show only those
    stage    the pass to open on
    mode     "reverse" or "forward": the sweep that the Adjoints view opens on; see also `compare`
    masked   as `passes.Gradient` takes it: False shows the NaN that other systems give
    target   "cpu", "cuda-emulator" or "cuda": what the program is scheduled for, and runs on
    steps    a schedule, written with `compiler.steps`; `...` stands for the automatic one
    kwargs   keyword arguments for the function; one that is not named above can be given as it is

    A function that does not compile is drawn up to the line that fails, and its error is printed.
    """
    names = [view] if isinstance(view, str) else view
    views = [_one_of(VIEWS, name, "view") for name in names or VIEWS]
    session = open_session(
        fn,
        args,
        wrt,
        passes,
        tuple(rules),
        machine=target,
        steps=steps,
        masked=masked,
        kwargs=kwargs,
    )
    if failure := session.program.failure:
        print(describe(failure), file=sys.stderr)
        views = list(dict.fromkeys(["passes", *views]))
    session = replace(session, original=fn, mode=_one_of(MODES, mode, "mode"))
    return Explorer(session, views, stage)


def compare(a: Explorer, b: Explorer) -> Explorer:
    """Sets two explorers' programs side by side, with one selection.

    The result is a new explorer of `b`'s program with `a`'s pinned, so its edits and sliders change
    the right side. If just one was opened with `mode="forward"`, it takes its gradient that way.
    """
    for given in (a, b):
        if not isinstance(given, Explorer):
            advice = "Pass two explorers: `compare(explore(f, x), explore(g, x))`."
            raise ArgumentError(f"cannot compare a {type(given).__name__}", advice)
    return Explorer(beside(a.session, b.session), b._views, None)
