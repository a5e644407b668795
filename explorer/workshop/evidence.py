"""Draws a counterexample: its inputs, what the answer gave, and what was wanted.

Small arrays are grids of numbers, shaded by size, with the wrong entries crossed.
A function of one number is also drawn as a curve.
"""

from __future__ import annotations

import html
import pprint
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler import CompilerError

from .charts import plot
from .trials import Place, Trial, close, numbers

LARGEST_GRID = 8  # rows or columns


def simplest(failed: Sequence[Trial]) -> Trial | None:
    """The smallest, since it can be worked by hand. A wrong value says more than an error."""

    def rank(trial: Trial) -> tuple[bool, int]:
        return trial.outcome.error is not None, sum(map(_size, trial.inputs.values()))

    return min(failed, key=rank, default=None)


def _size(value: Any) -> int:
    return sum(map(_size, value)) if isinstance(value, (tuple, list)) else np.size(value)


def as_text(trial: Trial, advise: bool) -> list[str]:
    shown = [*trial.inputs.items(), *_results(trial)]
    return [f"{name}: {_text(value)}" for name, value in shown] + _remarks(trial, advise)


def as_html(trial: Trial, tolerance: float, advise: bool) -> str:
    rows = ["".join(_figure(name, value) for name, value in trial.inputs.items())]
    if results := _results(trial):
        (yours, got), (theirs, wanted) = results
        rows.append(_figure(yours, got, _wrong(wanted, got, tolerance)) + _figure(theirs, wanted))
    remarks = map(html.escape, _remarks(trial, advise))
    rows += [f'<pre style="margin:.4em 0">{text}</pre>' for text in remarks]
    return "".join(f"<div>{row}</div>" for row in rows if row)


def curves(trials: Sequence[Trial]) -> str:
    """A chart of the answer beside the solution, if both take one float and give one number."""
    points = []
    for trial in trials:
        x, *others = [*trial.inputs.values()] or [None]
        wanted, got = numbers(trial.wanted), numbers(trial.outcome.value)
        if others or not isinstance(x, float) or wanted is None or got is None:
            return ""
        if wanted.ndim or got.ndim:
            return ""
        points.append((x, float(wanted), float(got)))
    if len(points) < 8:
        return ""
    xs, solution, answer = zip(*sorted(points))
    chart = plot({"wanted": solution, "yours": answer}, xs, xlabel=next(iter(trials[0].inputs)))
    return f"<div>{chart._repr_html_()}</div>"


def _results(trial: Trial) -> list[tuple[str, Any]]:
    """Yours and the wanted one. A prediction has no inputs, and is not given away."""
    if not trial.difference or not trial.inputs:
        return []
    where = _name(trial.difference.place)
    return [(f"yours{where}", trial.difference.got), (f"wanted{where}", trial.difference.wanted)]


def _name(place: Place) -> str:
    return "".join(f", result {key + 1}" if isinstance(key, int) else f", {key}" for key in place)


def _remarks(trial: Trial, advise: bool) -> list[str]:
    remarks = []
    if error := trial.outcome.error:
        remarks.append(f"{type(error).__name__}: {_message(error, advise)}")
    if printed := trial.outcome.printed.rstrip():
        remarks.append(f"It printed:\n{printed[:2000]}")
    return remarks


def _message(error: Exception, advise: bool) -> str:
    """The compiler's advice is for its users at large, so a lesson's own hint takes its place."""
    if isinstance(error, CompilerError):  # It quotes the line itself.
        return str(error if advise else CompilerError(error.problem, "", error.stack))
    lines = [
        traceback.FrameSummary(frame.f_code.co_filename, number, "").line
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == "__main__"
    ]
    return f"{error}\n  at your line:  {lines[-1]}" if lines and lines[-1] else str(error)


def _wrong(wanted: Any, got: Any, tolerance: float) -> np.ndarray | None:
    ours, theirs = numbers(wanted), numbers(got)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return None
    return ~close(ours, theirs, tolerance)


def _text(value: Any) -> str:
    if callable(value):
        return getattr(value, "__name__", "a function")
    if isinstance(value, (float, np.floating)):
        return f"{value + 0.0:.7g}"
    if isinstance(value, (np.ndarray, np.generic)):
        return np.array2string(np.asarray(value), precision=4, threshold=40, edgeitems=2)
    if isinstance(value, tuple) and any(isinstance(x, (np.ndarray, np.generic)) for x in value):
        return f"({', '.join(map(_text, value))})"
    return value if isinstance(value, str) else pprint.pformat(value, width=50)[:2000]


def _figure(name: str, value: Any, wrong: np.ndarray | None = None) -> str:
    caption = f"<b>{html.escape(name)}</b>"
    body = f'<pre style="margin:0">{html.escape(_text(value))}</pre>'
    if isinstance(value, np.ndarray) and value.ndim:
        caption += f"&ensp;<small>shape {value.shape}</small>"
        grid = numbers(value)
        if grid is not None and grid.ndim <= 2 and 0 < max(grid.shape) <= LARGEST_GRID:
            body = _grid(grid, np.zeros(grid.shape, bool) if wrong is None else wrong)
    style = "display:inline-block;vertical-align:top;margin:.3em 1.8em .3em 0"
    return f'<div style="{style}">{caption}{body}</div>'


def _grid(grid: np.ndarray, wrong: np.ndarray) -> str:
    scale = np.abs(grid[np.isfinite(grid)]).max(initial=0) or 1
    rows = []
    for row, marks in zip(np.atleast_2d(grid), np.atleast_2d(wrong)):
        cells = []
        for x, is_wrong in zip(row, marks):
            strength = 0.3 * abs(x) / scale if np.isfinite(x) else 0
            shade = "rgba(229,54,46,0.25)" if is_wrong else f"rgba(128,128,128,{strength:.2f})"
            style = f"background-color:{shade};border:1px solid #8885;padding:.2em .5em"
            text = f"<b>✗ {x + 0.0:.5g}</b>" if is_wrong else f"{x + 0.0:.5g}"
            cells.append(f'<td style="{style}">{text}</td>')
        rows.append(f'<tr style="background:none">{"".join(cells)}</tr>')
    return f'<table style="margin:.2em 0;font-size:1em;table-layout:auto">{"".join(rows)}</table>'
