"""A sheet in each kind of file. SVG needs no Matplotlib, whose import would delay each explorer."""

from __future__ import annotations

import html
import io
import itertools
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import graphviz

from .shapes import FONT, Path, Rectangle, Text, draw
from .sheet import GREY, Box, Line, Sheet

FONTS = "Menlo, 'DejaVu Sans Mono', 'Liberation Mono', 'Courier New', monospace"  # of one width
DPI = 192  # sharp on a slide
MOST_PIXELS = 30_000  # along a side; a larger picture gets fewer to the inch


def to_svg(sheet: Sheet) -> bytes:
    drawing = draw(sheet)
    width, height = round(drawing.width), round(drawing.height)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.attrib.update(width=str(width), height=str(height), style=f"font: {FONT}px {FONTS}")

    def add(tag: str, **attributes: Any) -> Element:
        texts = {k: f"{x:.1f}" if isinstance(x, float) else str(x) for k, x in attributes.items()}
        return SubElement(svg, tag, {k.replace("_", "-"): text for k, text in texts.items()})

    add("rect", width=width, height=height, rx=6, fill="white")
    for shape in drawing.shapes:
        match shape:
            case Rectangle(x, y, across, down, wash, outline):
                paints = {"fill": wash or "none", "stroke": outline or "none"}
                add("rect", x=x, y=y, width=across, height=down, rx=4, **paints)
            case Path(points, ink, kind):
                listed = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
                fill, dashes = ink if kind == "filled" else "none", "1 3" * (kind == "dotted")
                add("polyline", points=listed, stroke=ink, fill=fill, stroke_dasharray=dashes or 0)
            case Text(x, y, text, ink, is_bold):
                style = "white-space: pre" + "; font-weight: bold" * is_bold
                add("text", x=x, y=y, fill=ink, style=style).text = text
    return tostring(svg, "utf-8", xml_declaration=True)


def to_figure(sheet: Sheet, kind: str) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.patches import FancyBboxPatch, Polygon

    drawing = draw(sheet)
    figure = Figure(inches := (drawing.width / 72, drawing.height / 72), facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, drawing.width), ylim=(drawing.height, 0))
    axes.set_axis_off()
    for shape in drawing.shapes:
        match shape:
            case Rectangle(x, y, across, down, wash, outline):
                box = FancyBboxPatch((x, y), across, down, "round,pad=0,rounding_size=4")
                axes.add_artist(box).set(facecolor=wash or "none", edgecolor=outline or "none")
            case Path(points, ink, style):
                pen = {"color": ink, "linestyle": ":" if style == "dotted" else "-"}
                axes.add_artist(Polygon(points, closed=False, fill=style == "filled", **pen))
            case Text(x, y, text, ink, is_bold):
                label = axes.text(x, y, text, color=ink, parse_math=False, family="monospace")
                label.set(size=FONT, weight=700 if is_bold else 400)
    figure.savefig(file := io.BytesIO(), format=kind, dpi=min(DPI, MOST_PIXELS / max(inches)))
    return file.getvalue()


def _dot_text(lines: list[Line]) -> str:
    def coloured(text: str, ink: str) -> str:
        """Users' text stays text, though DOT reads backslashes."""
        escaped = html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")
        return f'<font color="{ink}">{escaped} </font>'

    return "<br/>".join(coloured(text, ink) + coloured(note, GREY) for text, note, ink in lines)


def _dot_node(box: Box | None) -> dict[str, str]:
    if box is None:
        return {"style": "invis"}
    cells = "".join(
        f'<tr><td align="left" balign="left" bgcolor="{wash or "none"}" '
        f'border="{2 * bool(outline)}">{_dot_text(lines)}</td></tr>'
        for lines, wash, outline in box.paragraphs
    )
    label = f'<<table border="0" cellspacing="1" cellpadding="2">{cells}</table>>'
    return {"label": label, "color": box.outline or "none", "fillcolor": box.wash or "none"}


def to_dot(sheet: Sheet) -> bytes:
    graph = graphviz.Digraph(
        graph_attr={"ranksep": "0.25", "label": f"<{_dot_text(sheet.legend or [Line('')])}>"},
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": "monospace"},
    )
    names = [[f"row{r}_{c}" for c in range(len(row))] for r, row in enumerate(sheet.rows)]
    for row, boxes in zip(names, sheet.rows):
        with graph.subgraph(graph_attr={"rank": "same"}) as same:
            for column, (name, box) in enumerate(zip(row, boxes)):
                same.node(name, group=str(column), **_dot_node(box))
            for pair in itertools.pairwise(row):
                same.edge(*pair, style="invis")
    for upper, lower in itertools.pairwise(names):
        for pair in zip(upper, lower):
            graph.edge(*pair, style="invis", weight="100")
    for column, tail, tip in sheet.arrows:
        above, below = (names[row][column] for row in sorted((tail, tip)))
        graph.edge(above, below, dir="forward" if tail < tip else "back")
    return graph.source.encode()
