"""The Compare view: the pinned session on the left, and the session itself on the right.

alignment   which statements, and which subjects, of the two sides belong together
graph       each statement's operations, in their kernels
listings    the source, and the kernels' loops and assembly, as diffs
labels      what each side is called: by what sets it apart
table       results, time, memory, operations and bytes
"""

from __future__ import annotations

from collections.abc import Iterator

from explorer.model.session import Session

from ..view import OPTIONAL, Question, View
from .graph import graph
from .labels import sides
from .listings import code, groups, source
from .still import still
from .table import table


def _opening(session: Session, options: object) -> Iterator[Question]:
    yield from [("compare.sides", {}), ("compare.graph", {})]


def _exported(session: Session) -> Iterator[Question]:
    yield from _opening(session, None)
    yield from [("compare.table", {}), ("compare.source", {}), ("compare.groups", {})]
    numbers = range(len(groups(session)))
    yield from (("compare.code", {"group": number, "form": "loops"}) for number in numbers)
    yield OPTIONAL
    yield from (("compare.code", {"group": number, "form": "assembly"}) for number in numbers)


VIEW = View(
    "compare", "Compare", [sides, graph, source, groups, code, table], _opening, _exported, still
)
