"""The picture in a saved notebook: the table, and then both sides statement by statement."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from compiler.tooling.text import shorten
from explorer.model.session import Session

from ..sheet import text_sheet
from ..view import Options
from .graph import graph
from .labels import sides
from .table import table

WIDTH = 42  # characters of one side


def still(session: Session, options: Options) -> str:
    lines = [["", *sides(session)["labels"], ""]]
    lines += [[x["title"], *x["cells"], x["change"]] for x in table(session)["columns"]]
    lines.append([""] * 4)
    for row in graph(session)["rows"]:
        left, right = (list(_texts(cell)) for cell in row["cells"])
        lines.append(["", left[0], right[0], "" if row["quiet"] else "differs"])
        lines += [["", left[1], right[1], ""]] * (not row["quiet"] and any((left[1], right[1])))
    rows = [[shorten(text, WIDTH) for text in line] for line in lines]
    return text_sheet(rows, ["dim", "text", "text", "dim"])


def _texts(cell: dict[str, Any] | None) -> Iterator[str]:
    """The statement, and its operations with brackets around each kernel."""
    yield f"{cell['lead']} {cell['head']}".strip() if cell else ""
    groups = []
    for group in cell["groups"] if cell else ():
        ops = " ".join(op for op, _ in group["ops"])
        groups.append(
            (f"[{ops}]" if group["kernel"] else ops) + f"×{group['times']}" * (group["times"] > 1)
        )
    yield "  " * bool(groups) + " ".join(groups)
