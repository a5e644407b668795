"""One sweep on one run of the example: what the walk, the table and the sizes are all made from."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from compiler.errors import ArgumentError
from compiler.gradcheck.nonfinite import Trouble, find_trouble

from ...program import memoized
from ...session import Session
from .frames import Place, place_of, trace
from .summaries import size_of
from .sweep import Sweep, arguments, sweep_of
from .walker import Walker

MOST_STEPS = 20_000  # in the record of a sweep
KEPT = 3  # replays of one session. Each holds every value of its run.


@dataclass(frozen=True)
class Replay:
    sweep: Sweep
    walker: Walker
    trouble: Trouble | None


def attempt_replay(session: Session, mode: str, along: int = 0, pin: Place = ()) -> Replay | str:
    """The replay, or why there is none.

    `along` is the input that forward mode moves, and `pin` a frame not to be left out.
    """
    return _recent(session)(mode, along, pin)


def replay_of(session: Session, mode: str, along: int = 0, pin: Place = ()) -> Replay:
    found = attempt_replay(session, mode, along, pin)
    if isinstance(found, str):
        raise ArgumentError("there is no sweep to show", found)
    return found


@memoized
def _recent(session: Session) -> Callable[[str, int, Place], Replay | str]:
    return functools.lru_cache(KEPT)(functools.partial(_attempt, session))


def _attempt(session: Session, mode: str, along: int, pin: Place) -> Replay | str:
    if session.gradient is None:
        return session.no_gradient
    if (count := len(session.gradient.rewrites)) > MOST_STEPS:
        return (
            f"This sweep has {count:,} steps, and a walk holds {MOST_STEPS:,} at most. "
            "Explore a part of the program, or write its repeats as a loop over a `range`."
        )
    try:
        return _replay(session, sweep_of(session, mode), along, pin)
    except TimeoutError as slow:
        return (
            f"A walk reads every value as it is made, and {slow}. Try smaller inputs or fewer "
            "trips. The Check and Run views use native code, which is faster."
        )


def _replay(session: Session, sweep: Sweep, along: int, pin: Place) -> Replay:
    args = arguments(session, sweep, along)
    root, result = trace(sweep, args, [pin])
    trouble = None
    seen = (frame.read(var) for frame in root.walk() for var in frame.defines)
    if not all(math.isfinite(size_of(x) or 0) for x in (result, *seen)):
        trouble = find_trouble(sweep.stage.after, args)
    place = place_of(sweep, trouble.path) if trouble else ()
    if all(frame.place != place for frame in root.walk()):  # The walk must not leave that out.
        root, result = trace(sweep, args, [pin, place])
    return Replay(sweep, Walker(sweep, root, result), trouble)
