"""What a file shows of a ladder: a grid of boxes of text, and the arrows within each column."""

from __future__ import annotations

import textwrap
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from ..words import few, plural, unmarked

MOST_ROWS = 120
WIDTH = 72  # characters in a line
BLACK, GREY, RED = "#14181f", "#5c6169", "#b3261e"
INKS = {"forward": "#156cad", "adjoint": "#b85a10"}
WASHES = {"forward": "#e3f0f9", "adjoint": "#fdeddd", "added": "#d4efe7", "removed": "#f7e1ee"}
SIGNS = {"added": "+ ", "removed": "− "}

Data = dict[str, Any]


class Line(NamedTuple):
    text: str
    note: str = ""  # follows it, in grey
    ink: str = BLACK


class Paragraph(NamedTuple):
    lines: list[Line]
    wash: str | None = None
    outline: str | None = None


class Box(NamedTuple):
    paragraphs: list[Paragraph]
    wash: str | None = None
    outline: str | None = None


class Sheet(NamedTuple):
    rows: list[list[Box | None]]  # the titles come first
    arrows: list[tuple[int, int, int]]  # a column, and the rows at the tail and at the tip
    legend: list[Line]


def _wrapped(words: str, note: str = "", ink: str = BLACK, width: int = WIDTH) -> list[Line]:
    """XML cannot hold every character."""
    words, note = (
        "".join(c if c.isprintable() else " " for c in unmarked(x)) for x in (words, note)
    )
    *above, last = textwrap.wrap(words, width, subsequent_indent="    ") or [""]
    notes = textwrap.wrap(note, width) or [""]
    beside = notes.pop(0) if len(last + notes[0]) < width + 16 else ""
    lines = [*(Line(text, "", ink) for text in above), Line(last, beside, ink)]
    return lines + [Line("", text) for text in notes]


def _paragraphs(cell: Data) -> Iterator[Paragraph]:
    if head := " ".join(filter(None, map(cell.get, ("tag", "lead", "head")))):
        note = "becomes float64" if cell.get("widens") else cell.get("count") or cell.get("type")
        yield Paragraph(_wrapped(head, note or ""))
    for line in cell.get("lines", ()):
        mark = line.get("mark")
        words, ink = SIGNS.get(mark, "") + line["text"], GREY if mark == "aside-of" else BLACK
        yield Paragraph(_wrapped(words, line.get("note") or "", ink), WASHES.get(mark))
    if more := cell.get("more"):
        yield Paragraph(_wrapped("", f"and {more} more"))
    for kernel in cell.get("kernels", ()):
        is_one = "together" in cell["looks"]
        parts = [
            "backward through " * (part["side"] == "adjoint")
            + f"{part['text']}:  "
            + " ".join(op if is_one else f"[{op}]" for op in few(part["ops"], 24))
            for part in kernel["parts"]
        ] + [f"and {kernel['more']} more"] * bool(kernel["more"])
        lines = [line for part in parts for line in _wrapped(part)]
        yield Paragraph(lines, "white", BLACK) if is_one else Paragraph(lines)
        times = f"×{kernel['times']}, each " * (kernel["times"] > 1)
        yield Paragraph(_wrapped("", f"{times}writes {kernel['bytes']} to {kernel['stored']}"))
    if cell.get("error"):
        yield Paragraph(_wrapped(cell["error"], ink=RED))


def _box(cell: Data | None) -> Box | None:
    if not cell or not (paragraphs := list(_paragraphs(cell))):
        return None
    wash = "white" if "quiet" in cell.get("looks", ()) else WASHES[cell["side"]]
    return Box(paragraphs, wash, INKS[cell["side"]])


def _around(rows: list[Data], row: Data) -> Iterator[int]:
    while row["parent"] >= 0:
        row = rows[row["parent"]]
        yield row["index"]


def sheet_of(picture: Data, only: Container[int | None] | None = None) -> Sheet:
    """The rows that are in sight when the picture opens, or those of them that hold `only`."""
    rows, shown_as = picture["rows"], dict[int, int]()
    focus = {index for at in picture.get("focus", ()) for index in _around(rows, rows[at])}
    is_open: dict[int, bool] = {-1: True}
    for row in rows:
        index, parent = row["index"], row["parent"]
        shown_as[index] = index if is_open[parent] else shown_as[parent]
        is_open[index] = is_open[parent] and bool(row.get("open") or index in focus)
    shown = [row for row in rows if shown_as[row["index"]] == row["index"]]
    if only is not None:
        wanted = {shown_as[row["index"]] for row in rows if row["index"] in only}
        shown = [row for row in shown if row["index"] in wanted]
    shown, rest, count = shown[:MOST_ROWS], shown[MOST_ROWS:], len(picture["titles"])
    grid: list[list[Box | None]] = [[Box([Paragraph(_wrapped(*x))]) for x in picture["titles"]]]
    for row in shown:
        first, *others = (is_open[row["index"]] and row.get("opened")) or row["cells"]
        inside = sum(row["index"] in _around(rows, other) for other in shown)
        if inside and first:  # A file has no frame around a group.
            first = first | {"type": "", "count": f"the next {plural(inside, 'row')}"}
        grid.append([*map(_box, [first, *others, *[None] * count][:count])])
    if rest:
        grid.append([Box([Paragraph([Line(f"and {len(rest)} more rows")])]), *[None] * (count - 1)])
    position = {row["index"]: at for at, row in enumerate(shown, 1)}
    arrows = {
        (column, position.get(shown_as[source], 0), position.get(shown_as[row["index"]], 0))
        for row in rows
        for column, sources in enumerate(row.get("reads", ())[:count])
        for source in sources
    }
    drawn = [(c, a, b) for c, a, b in arrows if a != b and a and b and grid[a][c] and grid[b][c]]
    legend = " ".join([*picture.get("warnings", ()), *picture.get("legend", ())])
    return Sheet(grid, sorted(drawn), _wrapped(legend, ink=GREY, width=96) if legend else [])
