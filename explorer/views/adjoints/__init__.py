"""The Adjoints view: how each derivative came to be, step by step, on the example's numbers.

replay               the compiler's recorded sweep on one run, as a list of moves
ladder, equations    the user's statements as rows, to which the moves belong, and their formulas
*cards, masks        what is said about each move
walk, sizes, still   the parts of the view, as plain data; `summaries` shrinks arrays
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from explorer.model.session import Session

from ..view import OPTIONAL, Options, Question, View
from .replay import attempt_replay, sweep_of
from .sizes import sizes
from .still import still
from .walk import EXPORTED_DIRECTIONS, PAGE, close_up, page, walk


def _walk(
    session: Session, mode: str, along: int, most_pages: float = math.inf
) -> Iterator[Question]:
    """A walk, and the first pages of its cards."""
    params = {"mode": mode, "along": along, "pin": []}
    yield "adjoints.walk", params
    run = attempt_replay(session, mode, along)
    count = 0 if isinstance(run, str) else math.ceil(len(run.ladder.steps) / PAGE)
    for number in range(int(min(count, most_pages))):
        yield "adjoints.page", {**params, "number": number}


def _opening(session: Session, options: Options) -> Iterator[Question]:
    return _walk(session, options["mode"], 0, most_pages=1)


def _exported(session: Session) -> Iterator[Question]:
    yield from _walk(session, "reverse", 0)
    yield "adjoints.sizes", {}
    yield from _walk(session, "forward", 0)
    yield OPTIONAL
    directions = sweep_of(session, "reverse").directions if session.gradient else ()
    for along in range(1, min(len(directions), EXPORTED_DIRECTIONS)):
        yield from _walk(session, "forward", along)


VIEW = View("adjoints", "Adjoints", [walk, page, close_up, sizes], _opening, _exported, still)
