"""The views, as plain data: nothing here knows of a browser, so all of it is tested without one."""

from __future__ import annotations

import json
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from compiler.tooling.calls import collector_paused, using_rules

from ..model.program import describe
from ..model.session import Session
from . import adjoints, check, compare, passes, run, schedule, shell
from .view import Options, Question, key_of, plain

VIEWS = {part.VIEW.name: part.VIEW for part in (passes, adjoints, check, run, schedule)}

EVERY_VIEW = VIEWS | {"compare": compare.VIEW}  # That one comes and goes with the pin.

REQUESTS = {f"{v.name}.{fn.__name__}": fn for v in EVERY_VIEW.values() for fn in v.requests}


def attempt(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The value or the error: the page waits for one of them, and shows either."""
    try:
        with np.errstate(all="ignore"):
            return {"value": plain(fn(*args, **kwargs))}
    except (Exception, SystemExit) as error:
        found = {"message": describe(error), "line": getattr(error, "edited_line", None)}
        return {"error": {**found, "trace": traceback.format_exc()}}


def answer(session: Session, name: str, params: Mapping[str, Any]) -> dict[str, Any]:
    if (failure := session.program.failure) and not name.startswith("passes."):
        return {"error": {"message": describe(failure), "trace": ""}}
    with using_rules(session.program.rules):
        return attempt(lambda: REQUESTS[name](session, **params))


def answers(session: Session, questions: Callable[[], Iterable[Question]]) -> dict[str, Any]:
    """If listing the questions fails, the page meets the same error when it asks."""
    found: dict[str, Any] = {}

    def collect() -> None:
        for name, params in questions():
            if (key := key_of(name, params)) not in found:
                found[key] = answer(session, name, params)

    with using_rules(session.program.rules):
        attempt(collect)
    return found


def shown(session: Session, views: Iterable[str]) -> list[str]:
    return [*views, *["compare"] * (session.pinned is not None)]


def state(session: Session, options: Options) -> dict[str, Any]:
    tabs = [(name, VIEWS[name].title) for name in options["views"]]
    return plain({**shell.state(session), "tabs": tabs, "options": {"mode": options["mode"]}})


@collector_paused()
def snapshot(session: Session, options: Options) -> str:
    """All that the page needs to paint the open view, with no further word from the kernel."""
    opening = answers(session, lambda: EVERY_VIEW[options["view"]].opening(session, options))
    revision = options.get("revision", 0)
    return json.dumps({"state": state(session, options), "answers": opening, "revision": revision})
