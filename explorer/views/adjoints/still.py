"""The picture in a saved notebook: the graph after the whole sweep, with numbers on its nodes.

It must be the same on every machine, so it has few digits, and none for what may be round-off.
"""

from __future__ import annotations

from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from compiler.ir.types import Tensor

from ...graph import picture, standalone
from ...session import Session
from ..view import Options
from .replay import attempt_replay
from .summaries import size_of

ROOM = (150, 22)


def still(session: Session, options: Options) -> str:
    run = attempt_replay(session, options["mode"])
    if isinstance(run, str):
        return standalone(picture(session, session.source)["svg"])
    drawn = picture(session, session.source, room=ROOM)
    root, numbers = run.walker.root, Element("g", {"font-size": "13", "text-anchor": "middle"})
    named = {var.name: var for var in root.defines if isinstance(var.type, Tensor)}
    for node in drawn["nodes"]:
        var = named.get(node["vars"][-1]) if node["vars"] and node["kind"] != "carried" else None
        if var is not None and node["room"]:
            place = {"x": f"{node['x'] + node['w'] / 2:g}", "y": f"{node['y'] + node['h'] - 9:g}"}
            text = SubElement(numbers, "text", place)
            SubElement(text, "tspan", style="fill: var(--ae-forward)").text = _few(root.read(var))
            if derivative := _few(run.walker.get(root, var)):
                style = "fill: var(--ae-adjoint); font-weight: 700"
                arrow = "←" if options["mode"] == "reverse" else "→"
                SubElement(text, "tspan", style=style).text = f" {arrow} {derivative}"
    return standalone(drawn["svg"].replace("</svg>", tostring(numbers, "unicode") + "</svg>"))


def _few(x: Any) -> str:
    """A number, or the size of an array's entries."""
    size = size_of(x)
    if size is None:
        return ""
    if size < 1e-12:
        return "≈0" if size else "0"
    return f"±{size:.1g}" if np.ndim(x) else f"{float(f'{x:.5g}'):.3g}"
