"""The picture in a saved notebook: the ladder after the whole sweep, as a table of text.

It must be the same on every machine, so it has few digits, and none for what may be round-off.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from compiler.tooling.sweeps import size_of
from compiler.tooling.text import shorten
from explorer.model.session import Session

from ..sheet import text_sheet
from ..view import Options
from .equations import formulas_of
from .replay import Replay, attempt_replay

WIDEST = 60  # characters of code


def still(session: Session, options: Options) -> str:
    run = attempt_replay(session, options["mode"])
    if isinstance(run, str):
        return text_sheet([[run]], ["text"])
    sweep = "Backward ↑" if options["mode"] == "reverse" else "Tangents ↓"
    lines = [["Forward ↓", "value", run.sweep.noun, sweep], *_lines(run)]
    return text_sheet(lines, ["text", "forward", "adjoint", "adjoint"])


def _lines(run: Replay) -> Iterator[list[str]]:
    for row in run.ladder.top.rows:
        numbers = [[_few(slot.value), _few(slot.derivative)] for slot in row.slots]
        if row.kind == "inputs":
            yield from ([x.name, *own, ""] for x, own in zip(row.slots, numbers))
            continue
        formulas = [formula.cut(WIDEST) for formula in formulas_of(run, row)]
        first = [shorten(row.code, WIDEST), *(numbers[-1] if numbers else ["", ""])]
        yield [*first, *(formulas[:1] or [""])]
        yield from (["", "", "", text] for text in formulas[1:])


def _few(x: Any) -> str:
    """A number, or the size of an array's entries."""
    size = size_of(x)
    if size is None:
        return ""
    if size < 1e-12:
        return "≈0" if size else "0"
    return f"±{size:.1g}" if np.ndim(x) else f"{float(f'{x:.5g}'):.3g}"
