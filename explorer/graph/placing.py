"""Places for boxes and curves for edges, from Graphviz's `dot`.

It is asked for geometry alone: the boxes have no labels, so fonts and users' text never reach it,
and graphs of one shape, such as those of like layers, share one layout. It cannot be interrupted,
so it is given small graphs only.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any

import graphviz

from .dot import lay_out

MARGIN = 8

Size = tuple[int, int]


@functools.lru_cache(maxsize=4096)
def place(
    sizes: tuple[Size, ...], edges: tuple[tuple[int, int], ...], chain: tuple[int, ...] = ()
) -> dict[str, Any]:
    """The boxes in `chain` go one beneath another. The y axis points down.

    A curve is the control points of a cubic spline, and then the arrow's tip.
    """
    graph = graphviz.Digraph(
        graph_attr={"nodesep": "0.16", "ranksep": "0.24", "nslimit": "8"},
        node_attr={"shape": "box", "label": "", "fixedsize": "true"},
        edge_attr={"arrowsize": "0.6"},
    )
    for i, (width, height) in enumerate(sizes):
        column = "chain" if i in chain else ""
        graph.node(str(i), width=f"{width / 72:.3f}", height=f"{height / 72:.3f}", group=column)
    for i, (source, target) in enumerate(edges):
        graph.edge(str(source), str(target), id=str(i))
    for upper, lower in itertools.pairwise(chain):
        if (upper, lower) not in edges:
            graph.edge(str(upper), str(lower), id="chain", style="invis", weight="100")
    found = lay_out(graph.source)
    left, bottom, right, top = map(float, found["bb"].split(","))
    centres = {item["name"]: item["pos"] for item in found["objects"]}
    splines = {item["id"]: item["pos"] for item in found.get("edges", ())}

    def point(text: str) -> tuple[int, int]:
        x, y = map(float, text.split(",")[-2:])
        return round(x - left + MARGIN), round(top - y + MARGIN)

    def box(i: int) -> tuple[float, ...]:
        (x, y), (width, height) = point(centres[str(i)]), sizes[i]
        return x - width // 2, y - height // 2, width, height

    def curve(i: int) -> list[tuple[int, int]]:
        tip, *points = splines[str(i)].split()
        return [*map(point, points), point(tip)]

    return {
        "width": round(right - left + 2 * MARGIN),
        "height": round(top - bottom + 2 * MARGIN),
        "boxes": [box(i) for i in range(len(sizes))],
        "curves": [curve(i) for i in range(len(edges))],
    }
