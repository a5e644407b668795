"""The Schedule view: one kernel's steps, and after each of them its loops, memory and time.

frames   the kernels, their steps, and the loops that each step leaves
fields   what the page asks for, to make a step
memory   the order in which those loops touch a corner of each array
timing   their time beside the automatic schedule's, and their place under the roof
"""

from __future__ import annotations

from collections.abc import Iterator

from explorer.model.session import Session

from ..view import OPTIONAL, Question, View
from .frames import frames, kernels, still
from .memory import memory
from .timing import timing


def _opening(session: Session, options: object) -> Iterator[Question]:
    yield "schedule.kernels", {}
    if (first := kernels(session).get("first")) is not None:
        yield "schedule.frames", {"kernel": first}
        yield "schedule.memory", {"kernel": first, "count": len(frames(session, first)) - 1}


def _exported(session: Session) -> Iterator[Question]:
    yield from _opening(session, None)
    yield OPTIONAL
    for kernel in sorted(kernels(session)["kernels"], key=lambda each: not each["by_hand"]):
        yield "schedule.frames", {"kernel": kernel["id"]}
        for count in reversed(range(len(frames(session, kernel["id"])))):
            place = {"kernel": kernel["id"], "count": count}
            yield "schedule.memory", place
            yield from [("schedule.timing", place)] * kernel["by_hand"]  # Each is a build.


VIEW = View("schedule", "Schedule", [kernels, frames, memory, timing], _opening, _exported, still)
