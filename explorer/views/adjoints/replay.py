"""One sweep on one run of the example: what the walk and the sizes are both made from."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from compiler import history, passes
from compiler.errors import ArgumentError
from compiler.tooling.ir import memoized
from compiler.tooling.sweeps import (
    Derivation,
    Place,
    Sweep,
    Trouble,
    Walker,
    not_finite_among,
    replayed,
)
from compiler.tooling.text import Words
from explorer.model.session import Session

from ...graph.places import derivation, outline, words
from .ladder import Ladder

MOST_STEPS = 20_000  # in the record of a sweep
KEPT = 3  # replays of one session. Each holds every value of its run.


@dataclass(frozen=True)
class Replay:
    derivation: Derivation  # of the gradient
    sweep: Sweep
    walker: Walker
    ladder: Ladder
    trouble: Trouble | None
    memo: dict[Hashable, Any] = field(default_factory=dict)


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
            "iterations. The Check and Run views use native code, which is faster."
        )


def _replay(session: Session, sweep: Sweep, along: int, pin: Place) -> Replay:
    program, args = session.program, session.inputs(sweep.stage.after)
    if sweep.mode == "forward":
        args = (*session.args, *sweep.tangents(along, session.example.current_sizes()))
    walker, trouble = replayed(sweep, args, pin)
    ladder = Ladder(sweep, outline(program), walker.root, walker.moves)
    derived = derivation(program, not_finite_among(session.args))
    return Replay(derived, sweep, walker, ladder, trouble)


@memoized
def sweep_of(session: Session, mode: str) -> Sweep:
    stage, names = session.gradient, words(session.program)
    if mode == "forward":
        (stage,) = history(session.source, [passes.Tangent(session.wrt)])
        names = Words(stage.before, stage.after)
    assert stage is not None
    return Sweep(mode, stage, session.active, names)
