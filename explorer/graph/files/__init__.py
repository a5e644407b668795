"""A picture as a file: SVG, PNG or PDF, or DOT for those who would lay it out themselves."""

from __future__ import annotations

from collections.abc import Container
from functools import partial

from compiler.errors import ArgumentError
from compiler.tooling.ir import Module

from .formats import to_dot, to_figure, to_svg
from .sheet import MOST_ROWS, Data, sheet_of

FORMATS = {".svg": to_svg, ".dot": to_dot, ".gv": to_dot} | {
    f".{kind}": partial(to_figure, kind=kind) for kind in ("png", "pdf")
}


def graph_file(picture: Data, suffix: str, only: Container[int | None] | None = None) -> bytes:
    if suffix.lower() not in FORMATS:
        advice = "End the path in .svg, .png, .pdf or .dot."
        raise ArgumentError(f"cannot save a graph as {suffix!r}", advice)
    return FORMATS[suffix.lower()](sheet_of(picture, only))


def listing_file(title: str, module: Module, suffix: str, function: str | None) -> bytes:
    lines = str(module).rstrip().split("\n")
    spans = [span for (name, _), span in module.listing.lines.items() if name == function]
    if spans:
        lines = lines[min(first for first, _ in spans) : max(last for _, last in spans) + 1]
    shown = [{"text": line} for line in lines[:MOST_ROWS]]
    cell = {"side": "forward", "looks": ["quiet"], "lines": shown, "more": len(lines) - len(shown)}
    rows = [{"index": 0, "parent": -1, "cells": [cell]}]
    return graph_file({"titles": [(title, "")], "rows": rows}, suffix)
