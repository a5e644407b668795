"""How large the gradient is at each layer, at each iteration of a loop, and down a recursion.

Each layer multiplies the gradient by its own derivatives, so sizes tend to change by a factor per
layer. Factors below 1 make it vanish towards the inputs, and factors above 1 make it explode.

Only layers are compared. What follows the last one is the loss, and a gradient that is small from
there on says that the model fits, not that anything vanishes.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from compiler import ops
from compiler.tooling.ir import Var
from compiler.tooling.sweeps import carried, size_of
from explorer.model.provenance import subject_of
from explorer.model.session import Session

from .ladder import Page, Row
from .replay import Replay, attempt_replay

STRIKING = 1e3  # a change in size from one end to the other that is worth a word

Course = Sequence[tuple[str, float]]  # places and their sizes, in the order of the forward pass


def sizes(session: Session) -> dict[str, Any]:
    run = attempt_replay(session, "reverse")
    if isinstance(run, str):
        return {"absent": run}
    groups, courses = [], []
    for title, rows in _blocks(run):
        names = dict(zip(rows, _numbered([row.slots[0].name for row in rows])))
        bars = [_bar(names[r], _size(r), [b.id for b in r.bindings]) for r in rows]
        groups.append({"title": title, "rows": bars})
        courses.append([(f"`{names[row]}`", _size(row)) for row in _layers(rows)])
    slots = run.ladder.slots.of(run.walker.root, *run.sweep.inputs)
    inputs = [x for x in slots if x.derivative is not None]
    bars = [_bar(x.name, size_of(x.derivative), [subject_of(session, x.var)]) for x in inputs]
    groups.append({"title": "Inputs", "rows": bars})
    findings = [_finding(course) for course in courses]
    plots = [*_iterations(run), *_levels(run)]
    for plot in plots:
        unit, order = plot["unit"], -1 if plot["unit"] == "level" else 1
        lines = ([(f"{unit} {k}", size) for k, size in line["points"]] for line in plot["lines"])
        findings.append(next(filter(None, (_finding(line[::order]) for line in lines)), ""))
    return {
        "groups": [group for group in groups if group["rows"]],
        "loops": plots,
        "findings": list(dict.fromkeys(filter(None, findings))),
    }


def _bar(name: str, size: float | None, subjects: list[int]) -> dict[str, Any]:
    return {"name": name, "size": size, "subjects": subjects}


def _size(row: Row) -> float:
    return size_of([slot.derivative for slot in row.slots]) or 0.0


def _numbered(names: list[str]) -> list[str]:
    """A name that is assigned again and again is counted."""
    totals, seen = Counter(names), Counter[str]()
    return [f"{x} ({seen.update([x]) or seen[x]})" if totals[x] > 1 else x for x in names]


def _statements(page: Page) -> Iterator[Row]:
    """Those that have an adjoint, with runs and unrolled loops spread out."""
    for row in page.rows:
        if row.kind in ("run", "iteration", "loop") and row.pages and not row.pages[0].title:
            yield from _statements(row.pages[0])
        elif row.kind != "inputs" and any(slot.derivative is not None for slot in row.slots):
            yield row


def _blocks(run: Replay) -> Iterator[tuple[str, list[Row]]]:
    """The function's own values, and those of each helper or call that has more layers."""
    top = list(_statements(run.ladder.top))
    if len(top) < 3:  # Its statements are long, then, and their parts say more.
        top = [x for row in top for x in (_parts(row) or [row])]
    yield "Values, from the first to the last", top
    most, seen = max(len(_layers(top)), 2), set()
    for row in run.ladder.rows:
        if row.kind in ("statement", "call", "operation") and row.pages and row.key not in seen:
            seen.add(row.key)
            inner = list(_statements(row.pages[0]))
            if len(_layers(inner)) > most and not set(inner) <= set(top):
                yield f"Inside {row.code}", inner


def _parts(row: Row) -> list[Row]:
    return list(_statements(row.pages[0])) if row.pages and not row.pages[0].title else []


def _layers(rows: list[Row]) -> list[Row]:
    """The longest chain of rows, up to the last that multiplies matrices, calls, or has a twin."""
    arrays = [row for row in rows if any(getattr(x.value, "ndim", 0) for x in row.slots)]
    lengths: dict[Row, int] = {}
    before: dict[Row, Row | None] = {}
    makers = {slot: row for row in arrays or rows for slot in row.slots}
    for row in arrays or rows:
        sources = (makers[slot] for slot in row.reads if makers.get(slot) in lengths)
        source = before[row] = max(sources, key=lengths.__getitem__, default=None)
        lengths[row] = lengths[source] + 1 if source else 1
    chain, last = [], max(lengths, key=lengths.__getitem__, default=None)
    while last:
        chain.append(last)
        last = before[last]
    forms = {row: tuple(binding.op for binding in row.bindings) for row in chain}
    counts = Counter(forms.values())
    is_layer = [counts[x] > 1 or ops.matmul in x or ops.call in x for x in forms.values()]
    return chain[is_layer.index(True) :][::-1] if any(is_layer) else []


def _iterations(run: Replay) -> Iterator[dict[str, Any]]:
    seen = set()
    for step in run.ladder.steps:
        move, loop = step.move, step.move.binding
        if move.kind != "loop" or not (loop and move.rewrite and step.row) or loop in seen:
            continue
        if len(noted := move.frame.sizes.get(loop.id, {})) > 1:
            seen.add(loop)
            points: dict[Var, list[Any]] = defaultdict(list)
            for var, (k, *_) in carried(move.rewrite).items():
                for number, all_sizes in sorted(noted.items()):
                    if var in loop.blocks[0].params and k is not None and all_sizes[k] is not None:
                        points[var].append([number + 1, all_sizes[k]])
            names = [run.sweep.names()(var) for var in points]
            lines = [{"name": name, "points": own} for name, own in zip(names, points.values())]
            if lines:
                yield {"title": f"Along {step.row.code}", "unit": "iteration", "lines": lines}


def _levels(run: Replay) -> Iterator[dict[str, Any]]:
    """For each recursive function, the adjoint that its result gets, down one chain of calls."""
    deepest: dict[str, list[Any]] = {}
    for frame in run.walker.root.walk():
        chain = [f for f in frame.chain()[1:] if f.is_call and f.function == frame.function]
        deepest[frame.function] = max(deepest.get(frame.function, []), chain, key=len)
    for function, calls in deepest.items():
        found = [size_of(run.walker.get(each.parent, each.binding.result)) for each in calls]
        points = [[level, size] for level, size in enumerate(found, 1) if size is not None]
        if len(points) > 2:
            title = f"Down the recursion of {function}"
            if (total := run.walker.root.depths[function]) > len(calls) + 1:
                title += f": the first {len(points)} of its {total:,} levels"
            line = {"name": "its result", "points": points}
            yield {"title": title, "unit": "level", "lines": [line]}


def _finding(course: Course) -> str:
    known = [(name, size) for name, size in course if not math.isnan(size)]
    while known and not known[-1][1]:
        known.pop()
    if len(known) < 2:
        return ""
    (first, start), (last, end) = known[0], known[-1]
    if not start:
        dead = [name for name, size in known if not size][-1]
        return f"The gradient vanishes: at {dead} it is exactly 0, though at {last} it is not."
    if math.isinf(start) or math.isinf(end):
        return "" if math.isinf(end) else f"The gradient explodes: at {first} it is infinite."
    decades = math.log10(start) - math.log10(end)
    if abs(decades) < math.log10(STRIKING):
        return ""
    verb, change = ("explodes", "larger") if decades > 0 else ("vanishes", "smaller")
    power = str(round(abs(decades))).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"The gradient {verb}: at {first} it is about 10{power} times {change} than at {last}."
