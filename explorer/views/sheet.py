"""Columns of text as an SVG file, for a notebook that is read with no kernel."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from compiler.tooling.text import shorten

from .. import assets

MOST_LINES, LONGEST = 40, 120
LETTER, LINE, MARGIN = 7.9, 19, 12  # pixels


def text_sheet(lines: Sequence[Sequence[str]], colours: Sequence[str]) -> str:
    """Each column has one of the theme's colours."""
    rows = [[shorten(text, LONGEST) for text in line] for line in lines[:MOST_LINES]]
    if len(lines) > MOST_LINES:
        rows.append([f"and {len(lines) - MOST_LINES} more lines", *[""] * (len(colours) - 1)])
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "class": "ae-theme"})
    svg.set("style", "background: var(--ae-paper)")
    SubElement(svg, "style").text = assets.read("theme.css")
    left = MARGIN
    for column, colour in zip(zip(*rows), colours):
        style = f"fill: var(--ae-{colour}); font: 13px var(--ae-mono); white-space: pre"
        for row, text in enumerate(column, 1):
            if text:
                SubElement(svg, "text", x=str(left), y=str(LINE * row + 3), style=style).text = text
        left += round(LETTER * max(map(len, column))) + 2 * MARGIN
    svg.attrib.update(width=str(left - MARGIN), height=str(LINE * len(rows) + 16))
    return tostring(svg, "unicode")
