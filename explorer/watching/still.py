"""A run as a saved notebook keeps it: the three charts, and the marks in words."""

from __future__ import annotations

import html
import io
import re
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from compiler.tooling.training import spread

from ..export import image
from ..graph.words import plural
from .picture import describe, drawn_rows
from .record import Sizes
from .run import Run

MOST_LINES = 8
LEGEND: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
LEGEND |= {"handlelength": 1, "fontsize": 9}


def _drawable(numbers: np.ndarray) -> np.ndarray:
    """A run that explodes would overflow the ticks."""
    return np.where(abs(numbers) < 1e100, numbers, np.nan)


def _figure(run: Run) -> Figure:
    record, rows = run.record, drawn_rows(run)
    rows = np.array(spread(rows.tolist(), 200))
    steps, losses = record.sizes.steps[rows], _drawable(record.sizes.rows[rows, 0])
    series = [record.series[key] for key in record.shown]
    layers = [x for x in series if x.is_layer] or [x for x in series if not x.is_weight] or series
    layers = spread(layers, MOST_LINES)
    figure = Figure((9.2, 2.9), layout="constrained")
    first, *others = charts = figure.subplots(1, 3, sharex=True)
    dot: dict[str, Any] = {"marker": "o"} if len(steps) == 1 else {}
    first.plot(steps, losses, color="#14181f", **dot)
    known = losses[~np.isnan(losses)]
    if known.size and 0 < 30 * known.min() < known.max():
        first.set_yscale("log")
    for axes, colours in zip(others, ("Blues", "Oranges")):
        sizes = Sizes(record, of_adjoints=colours == "Oranges")
        for x, depth in zip(layers, np.linspace(0.4, 1, len(layers))):
            line = _drawable(sizes[x.key][rows])
            axes.plot(steps, line, color=colormaps[colours](depth), label=x.key, **dot)
        if any(np.any(line.get_ydata() > 0) for line in axes.lines):
            axes.set_yscale("log", nonpositive="mask")
        legend = axes.legend(axes.lines, [x.key for x in layers], **LEGEND)
        for text in legend.get_texts():
            text.set(parse_math=False)
    for axes, title in zip(charts, ("Loss", "Size of the values", "Size of their gradients")):
        axes.set_title(title, fontsize=11)
        axes.set_xlabel("step")
        axes.minorticks_off()
        axes.grid(color="#e4e6ea")
        for mark in run.marks.found:
            axes.axvline(mark.step, color="#b3261e", linestyle=":")
    return figure


def still(run: Run, is_running: bool) -> tuple[str, str]:
    """The picture, as HTML, and its caption. It is not drawn while more steps are coming."""
    if is_running or not run.count:
        return "", f"Watching {run.name}"
    caption, svg = f"{run.name}, over {plural(run.count, 'step')}", io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        _figure(run).savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    parts = [image(svg.getvalue(), caption)]
    for mark in map(describe, run.marks.found):
        text, where, code = (html.escape(mark[part]) for part in ("text", "where", "code"))
        text = re.sub("`([^`]*)`", r"<code>\1</code>", text)
        place = f" {where}: <code>{code}</code>" if where else ""
        parts.append(f"<div><b>Step {mark['step']:,}.</b> {text}{place}</div>")
    return "".join(parts), caption
