"""Both sides in figures: results, time, memory, operations and bytes, and how the right differs."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from compiler.errors import CompilerError
from compiler.tooling.builds import inspection
from explorer.model.program import describe
from explorer.model.session import Session
from explorer.model.sides import both

from ..comparison import compare, result_at
from ..native import general
from ..run.costs import Measured, by_subject, measured
from ..run.results import MOST_RESULTS, gap, leaves, shape_of, summary
from ..run.timing import comparison, heat
from .graph import rungs
from .labels import same_numbers

Data = dict[str, Any]
UNITS: dict[str, Any] = {  # each with the size of the first
    "Time": (1e-9, "ns", "µs", "ms", "s"),
    "Memory": (1, "B", "kB", "MB", "GB"),
    "Operations": (1, "FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"),
    "Bytes moved": (1, "B", "kB", "MB", "GB", "TB"),
    "Kernels": (1, ""),
}
COUNTS = ("Operations", "Bytes moved", "Kernels")
AS_FAST = 1.2  # Times closer than this cannot be told apart.


def table(session: Session, again: bool = False) -> Data:
    if again:
        for side in both(session):
            side.memo.pop(Measured, None)
    if again or table not in session.memo:
        session.memo[table] = _table(session)
    return session.memo[table]


def _table(session: Session) -> Data:
    sides = both(session)
    runs = list(map(_run, sides))
    speedup = None
    if all("Time" in run for run in runs):
        raced = _race(sides)
        speedup = raced["speedup"]
        runs = [run | {"Time": raced["times"][name]} for run, name in zip(runs, ("left", "right"))]
    named = _leaves(sides, runs)
    columns = [{"title": "Results", **_agreement(named)}]
    for title in UNITS:
        values = [run.get(title) for run in runs]
        rough = [title in run.get("estimates", ()) for run in runs]
        change = _faster(speedup) if title == "Time" else _change(*values)
        change = change.replace("less", "fewer") if title in COUNTS else change
        cells = ["–" if x is None else "≈" * k + _shown(title, x) for x, k in zip(values, rough)]
        columns.append({"title": title, "cells": cells, "values": values, "change": change})
    remarks = [f"{name}: {run['remark']}" for name, run in zip("AB", runs) if "remark" in run]
    remarks += [
        f"{name}'s passes stop at {side.history[-1].name}. It is measured after the default ones."
        for name, side, run in zip("AB", sides, runs)
        if "Time" in run and side.history[-1].after.level == "graph"
    ]
    remarks += ["The two sides have different inputs."] * (not same_numbers(*sides))
    return {
        "columns": columns,
        "remarks": remarks,
        "results": _results(named)[:MOST_RESULTS],
        "rows": _by_rung(session, runs),
    }


def _run(session: Session) -> Data:
    """What can be had of one side, and a remark on the rest."""
    found: Data = {}
    try:
        found["Kernels"] = len(general(session.program).kernels_at(-1))
        if session.program.target.is_gpu:
            result = result_at(session, len(session.history) - 1)
            if isinstance(result, Exception):
                return found | {"remark": describe(result)}
            return found | {"result": result, "remark": "costs are measured on the CPU alone."}
        run = measured(session)
    except CompilerError as error:
        return found | {"remark": describe(error)}
    whole = inspection.together(run.costs.values())
    found |= {"Time": run.seconds, "Memory": run.workspace, "result": run.result}
    found |= {"Operations": whole.flops, "Bytes moved": whole.bytes}
    return found | {"estimates": () if whole.exact else ("Operations", "Bytes moved")}


def _race(sides: tuple[Session, Session]) -> Data:
    """Both have ended once, so they are timed with nothing around them."""
    natives = [general(side.program).native for side in sides]
    left, right = (partial(x, *side.inputs(x.module)) for x, side in zip(natives, sides))
    calls = {"left": left, "right": right}
    return comparison([heat(calls, lambda: None) for _ in range(2)], "right", "left")


def _shown(title: str, value: float) -> str:
    first, *units = UNITS[title]
    value /= first
    while value >= 999.5 and units[1:]:
        value, units = value / 1000, units[1:]
    return f"{float(f'{value:.3g}') if units[0] else value:g} {units[0]}".strip()


def _times(ratio: float) -> str:
    return f"{float(f'{max(ratio, 1 / ratio):.2g}'):,g}"


def _faster(speedup: list[float] | None) -> str:
    if speedup is None:
        return ""
    if speedup[0] < AS_FAST and speedup[-1] > 1 / AS_FAST:
        return "about the same" if speedup[-1] < AS_FAST**2 * speedup[0] else "too noisy to say"
    ends = sorted(speedup, key=lambda ratio: abs(np.log(ratio)))
    return f"{'–'.join(map(_times, ends))}× {'faster' if speedup[0] > 1 else 'slower'}"


def _change(left: float | None, right: float | None) -> str:
    if left is None or right is None:
        return ""
    if left == right:
        return "the same"
    word = "more" if right > left else "less"
    if not left or not right:
        return word if right else "none"
    if not 0.5 < right / left < 2:
        return f"{_times(right / left)}× {word}"
    percent = 100 * abs(right / left - 1)
    return f"{percent:.2g}% {word}" if percent >= 0.1 else f"a little {word}"


def _leaves(sides: tuple[Session, Session], runs: list[Data]) -> list[dict[str, Any]]:
    """By name. As many results of the same shapes are the same results, whatever their names."""
    found = [
        dict(leaves(x, run["result"])) if "result" in run else {} for x, run in zip(sides, runs)
    ]
    if list(map(np.shape, found[0].values())) == list(map(np.shape, found[1].values())):
        names = found[0] if sides[0].gradient else found[1]
        return [dict(zip(names, side.values())) for side in found]
    if "value" in found[0] | found[1]:  # One side alone has a gradient.
        values = {"result": "value", "result[0]": "value"}  # The second is `Tangent`'s.
        return [{values.get(k, k): x for k, x in side.items()} for side in found]
    return found


def _agreement(found: list[dict[str, Any]]) -> Data:
    left, right = found
    cells = [summary(next(iter(side.values()))) if side else "–" for side in found]
    if not left or not right:
        return {"cells": cells, "change": ""}
    names = [x for x in left if x in right and np.shape(left[x]) == np.shape(right[x])]
    if not names:
        return {"cells": cells, "change": "other shapes", "kind": "warn"}
    # In the less exact of the two types, since that sets the rounding.
    dtypes = [min((np.asarray(x[k]).dtype for x in found), key=_precision) for k in names]
    olds, news = ([np.asarray(x[k], dtype) for k, dtype in zip(names, dtypes)] for x in found)
    if compare(olds, news)["kind"] != "good":
        return {"cells": cells, "change": "they differ", "kind": "warn"}
    is_exact = not any(gap(np.asarray(left[x]), np.asarray(right[x])) for x in names)
    change = "the same" if is_exact else "same to rounding"
    if not len(names) == len(left) == len(right):
        change = f"{len(names)} in common: the same"
    return {"cells": cells, "change": change, "kind": "good"}


def _precision(dtype: np.dtype) -> tuple[bool, int]:
    return dtype.kind != "f", dtype.itemsize if dtype.kind == "f" else -dtype.itemsize


def _results(found: list[dict[str, Any]]) -> list[Data]:
    left, right = found
    return [
        {
            "name": name,
            "cells": [(summary(x[name]), shape_of(x[name])) if name in x else None for x in found],
            "gap": gap(*map(np.asarray, (left[name], right[name])))
            if name in left and name in right
            else None,
        }
        for name in left | right
    ]


def _by_rung(session: Session, runs: list[Data]) -> list[list[Data | None]]:
    """For each row of the graph, each side's operations, bytes and seconds."""
    costs = [by_subject(side) if "Time" in run else {} for side, run in zip(both(session), runs)]

    def total(side: int, ids: list[int]) -> Data | None:
        found = [costs[side][id_] for id_ in ids if id_ in costs[side]]
        return dict(zip(("flops", "bytes", "seconds"), np.sum(found, axis=0))) if found else None

    return [
        [total(side, x.own[is_backward]) if x else None for side, x in enumerate(pair)]
        for pair, is_backward in rungs(session)
    ]
