"""A sheet as rectangles, paths and text, in points from the top left."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from .sheet import GREY, Box, Line, Sheet

FONT = 12
LETTER, LINE = 0.602 * FONT, 16  # of a monospaced font
PADDING, MARGIN, ROW_GAP, COLUMN_GAP, LANE, TIP = 5, 10, 14, 26, 7, 5

Point = tuple[float, float]


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    wash: str | None
    outline: str | None


class Path(NamedTuple):
    points: list[Point]
    ink: str
    kind: str = "line"  # or "dotted", or "filled"


class Text(NamedTuple):
    x: float
    y: float  # of its baseline
    text: str
    ink: str
    is_bold: bool = False


@dataclass
class Drawing:
    width: float
    height: float
    shapes: list[Rectangle | Path | Text] = field(default_factory=list)

    def write(self, lines: Iterable[Line], x: float, y: float, is_bold: bool = False) -> None:
        for row, (text, note, ink) in enumerate(lines):
            baseline, indent = y + LINE * row + FONT, _length(f"{text}  ") if text else 0
            self.shapes += [Text(x, baseline, text, ink, is_bold)] * bool(text)
            self.shapes += [Text(x + indent, baseline, note, GREY)] * bool(note)

    def box(self, box: Box, x: float, y: float, width: float) -> None:
        self.shapes.append(Rectangle(x, y, width, _height(box), box.wash, box.outline))
        y += PADDING
        for lines, wash, outline in box.paragraphs:
            inset = x + PADDING, y, width - 2 * PADDING, LINE * len(lines) + 1
            self.shapes += [Rectangle(*inset, wash, outline)] * bool(wash)
            self.write(lines, x + PADDING + 3, y, is_bold=not box.outline)
            y += LINE * len(lines) + 2

    def arrow(self, points: list[Point], ink: str) -> None:
        (before_x, before_y), (x, y) = points[-2:]
        dx, dy = (TIP * ((a > b) - (a < b)) for a, b in ((x, before_x), (y, before_y)))
        tip = [(x, y), (x - dx - dy / 2, y - dy - dx / 2), (x - dx + dy / 2, y - dy + dx / 2)]
        self.shapes += [Path(points, ink), Path(tip, ink, "filled")]


def _length(text: str) -> float:
    return LETTER * (len(text) + sum(c >= "\u2e80" for c in text))  # East Asian letters take two.


def _width(lines: Iterable[Line]) -> float:
    return max((_length(f"{text}  {note}".rstrip()) for text, note, _ in lines), default=0)


def _height(box: Box | None) -> float:
    return sum(LINE * len(p.lines) + 2 for p in box.paragraphs) + 2 * PADDING - 1 if box else 0


def _lanes(arrows: Sequence[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """The arrows that pass rows by run beside the column. Those from one row share a lane."""
    spans: dict[int, range] = {}
    for tail, tip in arrows:
        rows = [tail, tip, *spans.get(tail, ())]
        spans[tail] = range(min(rows), max(rows) + 1)
    lane: dict[int, int] = {}
    for tail in sorted(spans, key=lambda tail: len(spans[tail])):
        taken = {lane[other] for other in lane if not set(spans[tail]).isdisjoint(spans[other])}
        lane[tail] = min(set(range(1, len(taken) + 2)) - taken)
    return {(tail, tip): lane[tail] for tail, tip in arrows}


def draw(sheet: Sheet) -> Drawing:
    """The first column has its lanes on its left, and any other on its right."""
    columns = list(zip(*sheet.rows))
    lanes = [
        _lanes([(a, b) for c, a, b in sheet.arrows if c == column and abs(a - b) > 1])
        for column in range(len(columns))
    ]
    gutters = [LANE * (max(each.values()) + 1) if each else 0 for each in lanes]
    widths = [
        max(_width(p.lines) for box in boxes if box for p in box.paragraphs) + 2 * PADDING + 6
        for boxes in columns
    ]
    steps = [width + COLUMN_GAP + gutter for width, gutter in zip(widths, [0, *gutters[1:]])]
    lefts = list(accumulate(steps, initial=MARGIN + gutters[0]))
    tops = list(accumulate((max(map(_height, row)) + ROW_GAP for row in sheet.rows), initial=2.0))
    width = max(lefts[-1] - COLUMN_GAP, lefts[0] + _width(sheet.legend)) + MARGIN
    drawing = Drawing(width, tops[-1] + LINE * len(sheet.legend) + MARGIN * bool(sheet.legend))
    for row, top in zip(sheet.rows, tops):
        if len(row) > 1 and all(box and box.outline for box in row):
            ends = [(x, top + LINE) for x in (lefts[0] + widths[0], lefts[1])]
            drawing.shapes.append(Path(ends, GREY, "dotted"))
        for box, left, width in zip(row, lefts, widths):
            if box:
                drawing.box(box, left, top, width)
    for column, tail, tip in sheet.arrows:
        boxes, left = columns[column], lefts[column]
        if lane := lanes[column].get((tail, tip)):
            edge, outwards = (left + widths[column], 1) if column else (left, -1)
            x, start, end = edge + outwards * LANE * (lane + 1), tops[tail] + 18, tops[tip] + 9
            points = [(edge, start), (x, start), (x, end), (edge, end)]
        else:
            upper, lower = sorted((tail, tip))
            points = [(left + 24, y) for y in (tops[upper] + _height(boxes[upper]), tops[lower])]
            points = points if tail == upper else points[::-1]
        drawing.arrow(points, boxes[tip].outline)
    drawing.write(sheet.legend, lefts[0], tops[-1])
    return drawing
