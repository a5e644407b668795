"""One sweep on one run of the example: what the walk and the sizes are both made from."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compiler.derive import Derivation, derive_stage
from compiler.errors import ArgumentError
from compiler.gradcheck.nonfinite import Trouble, find_trouble
from compiler.ir.pytrees.trees import tree_leaves
from compiler.tooling.sweeps.frames import Place, place_of, trace
from compiler.tooling.sweeps.sweep import Sweep, arguments, sweep_of
from compiler.tooling.sweeps.walker import Walker
from explorer.model.program import memoized
from explorer.model.session import Session

from ...graph.places import derivation, outline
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
    args = arguments(session, sweep, along)
    root, result = trace(sweep, args, [pin])
    trouble = None
    seen = [frame.read(var) for frame in root.walk() for var in frame.defines]
    if not _is_finite([result, seen]):
        trouble = find_trouble(sweep.stage.after, args)
    place = place_of(sweep, trouble.path) if trouble else ()
    if all(frame.place != place for frame in root.walk()):  # The walk must not leave that out.
        root, result = trace(sweep, args, [pin, place])
    walker = Walker(sweep, root, result)
    ladder = Ladder(sweep, outline(session.program), root, walker.moves)
    return Replay(_derivation(session), sweep, walker, ladder, trouble)


@memoized
def _derivation(session: Session) -> Derivation:
    """Formulas leave out the masks that finite inputs do not need."""
    if _is_finite(session.args):
        return derivation(session.program)
    return derive_stage(session.program.stage(1), session.args)


def _is_finite(tree: Any) -> bool:
    floats = (x for x in tree_leaves(tree) if isinstance(x, (float, np.ndarray, np.floating)))
    return all(np.isfinite(x).all() for x in floats)
