"""A picture as a file. Graphviz lays the ladder out, and writes it as SVG, PNG or PDF."""

from __future__ import annotations

import contextlib
import html
import itertools
import os
import re
import textwrap
from collections.abc import Container, Iterator
from typing import Any

import graphviz
import pygraphviz

from compiler.errors import ArgumentError
from compiler.ir.module import Module

from .words import few, plural, unmarked

FORMATS = {".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "", ".gv": ""}
MOST_ROWS = 120
WIDTH = 72  # characters in a line
LEFT = 'align="left" balign="left"'
INKS = {"forward": "#156cad", "adjoint": "#b85a10", "added": "#05835f", "removed": "#ab4583"}
WASHES = {"forward": "#e3f0f9", "adjoint": "#fdeddd", "added": "#d4efe7", "removed": "#f7e1ee"}
SIGNS = {"added": "+ ", "removed": "− "}

Data = dict[str, Any]


def _text(words: str) -> str:
    """Users' text stays text: XML cannot hold every character, and DOT reads backslashes."""
    printable = "".join(c if c.isprintable() else " " for c in unmarked(words))
    lines = textwrap.wrap(printable, WIDTH, subsequent_indent="    ") or [" "]
    escaped = (html.escape(line).replace("\\", "\\\\").replace("]", "&#93;") for line in lines)
    return "<br/>".join(escaped)


def _dim(words: str) -> str:
    return f'  <font color="#666666" point-size="11">{_text(words)}</font>' if words else ""


def _lines(cell: Data) -> Iterator[str]:
    """The cells of a table, from the top."""
    if head := " ".join(filter(None, map(cell.get, ("tag", "lead", "head")))):
        yield f"<td {LEFT}>{_text(head)}{_dim(cell.get('count') or cell.get('type', ''))}</td>"
    for line in cell.get("lines", ()):
        mark = line.get("mark")
        wash = f' bgcolor="{WASHES[mark]}"' if mark in WASHES else ""
        words = _text(SIGNS.get(mark, "") + line["text"])
        words = f'<font color="#555555">{words}</font>' if mark == "aside-of" else words
        words += _dim(line.get("note", ""))
        yield f"<td {LEFT}{wash}>{words}</td>"
    if more := cell.get("more"):
        yield f"<td {LEFT}>{_dim(f'and {more} more')}</td>"
    for kernel in cell.get("kernels", ()):
        is_one = "together" in cell["looks"]
        parts = [
            "backward through " * (part["side"] == "adjoint")
            + f"{part['text']}:  "
            + " ".join(op if is_one else f"[{op}]" for op in few(part["ops"], 24))
            for part in kernel["parts"]
        ] + [f"and {kernel['more']} more"] * bool(kernel["more"])
        outline = ' border="2" color="black" bgcolor="white"' * is_one
        yield f"<td {LEFT}{outline}>{'<br/>'.join(map(_text, parts))}</td>"
        times = f"×{kernel['times']}, each " * (kernel["times"] > 1)
        traffic = f"{times}writes {kernel['bytes']} to {kernel['stored']}"
        yield f"<td {LEFT}>{_dim(traffic)}</td>"
    if cell.get("error"):
        yield f'<td {LEFT}><font color="#b3261e">{_text(cell["error"])}</font></td>'


def _around(rows: list[Data], row: Data) -> Iterator[int]:
    while row["parent"] >= 0:
        row = rows[row["parent"]]
        yield row["index"]


def to_dot(picture: Data, only: Container[int | None] | None = None) -> str:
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
    graph = graphviz.Digraph(
        graph_attr={"ranksep": "0.25", "nodesep": "0.4", "pad": "0.15", "nslimit": "8"},
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": "monospace"},
        edge_attr={"arrowsize": "0.7"},
    )
    if legend := " ".join(picture.get("legend", ())):
        graph.graph_attr.update(label=f"<{_dim(legend)}>", fontname="sans-serif")
    graph.node_attr.update(fontsize="13", margin="0.08,0.03", height="0")
    columns = range(len(picture["titles"]))
    ranks = [[f"title{side}" for side in columns]]
    for side, (title, remark) in enumerate(picture["titles"]):
        label = f"<<b>{_text(title)}</b>{_dim(remark)}>"
        graph.node(f"title{side}", label, shape="plain", style="", group=str(side))
    drawn = set()
    for row in shown[:MOST_ROWS]:
        cells = (is_open[row["index"]] and row.get("opened")) or row["cells"]
        inside = sum(row["index"] in _around(rows, other) for other in shown[:MOST_ROWS])
        if inside and cells[0]:  # A file has no frame around a group.
            cells = [
                cells[0] | {"type": "", "count": f"the next {plural(inside, 'row')}"},
                *cells[1:],
            ]
        ranks.append([f"row{row['index']}_{side}" for side in columns])
        for side, (name, cell) in enumerate(zip(ranks[-1], cells)):
            if not (body := "".join(f"<tr>{line}</tr>" for line in _lines(cell or {}))):
                graph.node(name, "", style="invis", group=str(side))
                continue
            drawn.add(name)
            wash = "white" if "quiet" in cell.get("looks", ()) else WASHES[cell["side"]]
            label = f'<<table border="0" cellspacing="1" cellpadding="2">{body}</table>>'
            graph.node(name, label, color=INKS[cell["side"]], fillcolor=wash, group=str(side))
    if rest := shown[MOST_ROWS:]:
        graph.node("rest", f"and {len(rest)} more rows", shape="plain", style="")
        ranks.append(["rest"])
    for upper, lower in itertools.pairwise(ranks):
        for pair in zip(upper, lower):
            graph.edge(*pair, style="invis", weight="100")
    for rank in (rank for rank in ranks if len(rank) > 1):
        with graph.subgraph(graph_attr={"rank": "same"}) as same:
            style = "dotted" if drawn.issuperset(rank) else "invis"
            same.edge(*rank, style=style, dir="none", color="#888888")
    wires = {
        (f"row{shown_as[source]}_{side}", f"row{shown_as[row['index']]}_{side}"): cell["side"]
        for row in rows
        for side, (sources, cell) in enumerate(zip(row.get("reads", ()), row["cells"]))
        for source in sources
        if cell and shown_as[source] != shown_as[row["index"]]
    }
    for pair, side in wires.items():
        if drawn.issuperset(pair):
            top, bottom = sorted(pair, key=lambda name: int(re.split("row|_", name)[1]))
            direction = "forward" if top == pair[0] else "back"
            graph.edge(top, bottom, dir=direction, color=INKS[side])
    return graph.source


def graph_file(picture: Data, suffix: str, only: Container[int | None] | None = None) -> bytes:
    if suffix.lower() not in FORMATS:
        advice = "End the path in .svg, .png, .pdf or .dot."
        raise ArgumentError(f"cannot save a graph as {suffix!r}", advice)
    source, kind = to_dot(picture, only), FORMATS[suffix.lower()]
    if not kind:
        return source.encode()
    graph = pygraphviz.AGraph(string=source)
    graph.graph_attr.update({"dpi": "192"} if kind == "png" else {})  # sharp on a slide
    with _quietly():
        return graph.draw(format=kind, prog="dot")


def listing_file(title: str, module: Module, suffix: str, function: str | None) -> bytes:
    lines = str(module).rstrip().split("\n")
    spans = [span for (name, _), span in module.listing.lines.items() if name == function]
    if spans:
        lines = lines[min(first for first, _ in spans) : max(last for _, last in spans) + 1]
    shown = [{"text": line} for line in lines[:MOST_ROWS]]
    cell = {"side": "forward", "looks": ["quiet"], "lines": shown, "more": len(lines) - len(shown)}
    rows = [{"index": 0, "parent": -1, "cells": [cell]}]
    return graph_file({"titles": [(title, "")], "rows": rows}, suffix)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The font library in Graphviz's wheel warns of newer settings, which a notebook would show."""
    kept = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
