"""The Adjoints view: how each derivative came to be, step by step, on the example's numbers.

sweep, frames        the steps of the derivative, and the numbers of one run
walker, replay       the one replayed on the other, as a list of moves
*cards, rules        what is said about each move; `formulas` and `loops` write its code
walk, table, sizes   the three parts of the view, as plain data; `summaries` shrinks arrays
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ...graph import picture
from ...session import Session
from ..view import Options, Question, View
from .replay import attempt_replay
from .sizes import sizes
from .still import still
from .sweep import directions
from .table import table
from .walk import EXPORTED_DIRECTIONS, PAGE, page, walk

OPENING_PAGES, EXPORTED_PAGES = 1, 10  # of the cards of one walk
ROOM = (140, 34)  # under each node, for its value and its derivative; board.js has the height too


def graph(session: Session, function: str, toggled: Sequence[str]) -> dict[str, Any]:
    return picture(session, session.source, function, toggled=toggled, room=ROOM)


def _walk(session: Session, mode: str, along: int, most_pages: int) -> Iterator[Question]:
    """A walk, its first pages, and the graphs of the functions that it goes through."""
    params = {"mode": mode, "along": along, "pin": []}
    yield "adjoints.walk", params
    run = attempt_replay(session, mode, along)
    if isinstance(run, str):
        return
    for number in range(min(math.ceil(len(run.walker.moves) / PAGE), most_pages)):
        yield "adjoints.page", {**params, "number": number}
    for function in dict.fromkeys(frame.function for frame in run.walker.root.walk()):
        yield "adjoints.graph", {"function": function, "toggled": []}


def _opening(session: Session, options: Options) -> Iterator[Question]:
    return _walk(session, options["mode"], 0, OPENING_PAGES)


def _exported(session: Session) -> Iterator[Question]:
    yield from _walk(session, "reverse", 0, EXPORTED_PAGES)
    if isinstance(attempt_replay(session, "reverse"), str):
        yield "adjoints.walk", {"mode": "forward", "along": 0, "pin": []}
        return
    yield "adjoints.table", {"mode": "reverse", "along": 0}
    yield "adjoints.sizes", {}
    for along in range(len(directions(session)[:EXPORTED_DIRECTIONS])):
        yield from _walk(session, "forward", along, EXPORTED_PAGES)
        yield "adjoints.table", {"mode": "forward", "along": along}


VIEW = View("adjoints", "Adjoints", [walk, page, table, sizes, graph], _opening, _exported, still)
