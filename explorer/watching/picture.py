"""A run as the page draws it. The numbers travel as bytes, since they are sent again and again."""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.errors import Location
from compiler.tooling.training import ABSENT, Series

from .marks import Mark
from .record import QUANTILES
from .run import Run

MOST_POINTS = 512
NO_VALUE = -1e4  # in place of the logarithm of a size that is absent


def drawn_rows(run: Run) -> np.ndarray:
    """The rows of the table of sizes that are drawn: evenly spaced, marked, or the last.

    A run whose loss is NaN from some step on is drawn only as far as that.
    """
    table, stride = run.record.sizes, run.record.sizes.stride
    steps = table.steps[: np.flatnonzero(np.isfinite(table.rows[:, 0])).max(initial=-1) + 2]
    last = steps.max(initial=0)
    while last >= MOST_POINTS * stride:
        stride *= 2
    return np.flatnonzero((steps % stride == 0) | np.isin(steps, [*run.marks.steps, last]))


def _where(location: Location | None) -> str:
    return f"{location.source.file.rpartition('/')[2]}, line {location.line}" if location else ""


def _row(series: Series, run: Run, scales: list[float]) -> dict[str, Any]:
    made = series.made_at
    owner = f"{made.source.owner}: " if made and made.source.owner and not series.is_weight else ""
    return {
        "key": series.key,
        "code": owner + made.text if made else "",
        "where": _where(made),
        "weight": series.is_weight,
        "layer": series.is_layer or series.is_weight,
        "dead": run.marks.dead.get(series.key),
        "scales": scales,
    }


def describe(mark: Mark) -> dict[str, Any]:
    facts = {"kind": mark.kind, "step": mark.step, "last": mark.last, "name": mark.name}
    return {**facts, "text": mark.text, "where": _where(mark.location), "code": mark.code}


def picture(run: Run) -> dict[str, Any]:
    """`sizes` has logarithms, by series, side and step. `quantiles` are fractions of `scales`."""
    record, chosen = run.record, drawn_rows(run)
    rows, shape = record.sizes.rows[chosen], (len(record.shown), 2)
    sizes = rows[
        :, [1 + 2 * record.position[key] + side for key in record.shown for side in (0, 1)]
    ]
    quantiles = record.quantiles.rows.reshape(record.quantiles.count, *shape, len(QUANTILES))
    scales = np.max(abs(quantiles), (0, 3), where=np.isfinite(quantiles), initial=1e-300)
    with np.errstate(all="ignore"):
        logarithms = np.where(sizes == ABSENT, NO_VALUE, np.log10(sizes)).T
        fractions = (quantiles / scales[:, :, None]).transpose(1, 2, 3, 0)
    return {
        "name": run.name,
        "count": run.count,
        "steps": record.sizes.steps[chosen].tolist(),
        "sampled": record.quantiles.steps.tolist(),
        "kept": run.moments.steps,
        "marks": list(map(describe, run.marks.found)),
        "series": [_row(record.series[k], run, s) for k, s in zip(record.shown, scales.tolist())],
        "hidden": sum(not x.is_scalar for k, x in record.series.items() if k not in record.shown),
        "losses": rows[:, 0].astype("<f8").tobytes(),
        "sizes": logarithms.astype("<f4").tobytes(),
        "quantiles": fractions.astype("<f4").tobytes(),
    }
