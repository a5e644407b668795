"""The Check view: autodiff against finite differences, and a close look at any one comparison.

The verdict is `check_gradient`'s own. A close look is what a person would plot next: the function
along the entry that was pushed, and the error of a finite difference at every step size.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from compiler import check_gradient
from compiler.tooling.calls import as_object, frozen
from compiler.tooling.checks import (
    Input,
    NotRun,
    Probe,
    Remark,
    Report,
    by_position,
    compare_with_python,
    summary,
    telling,
)
from compiler.tooling.ir import memoized
from compiler.tooling.sweeps import rule_source

from ..graph.ladders import source_picture
from ..graph.places import outline, words
from ..model.editing import editable_text
from ..model.program import Program
from ..model.session import Session
from .comparison import result_at
from .sheet import text_sheet
from .view import OPTIONAL, Options, Question, View

MOST_POINTS = 1500  # in the scatter plot
EXPORTED_LOOKS, EXPORT_SECONDS = 24, 1.0


@memoized
def _report(session: Session) -> Report:
    """The module is checked, since to capture the function again might give another."""
    masked = session.program.masked
    found = check_gradient(session.source, *session.args, wrt=session.wrt, masked=masked)
    if found.delivered.error:
        return found
    try:
        return replace(found, mismatch=_mismatch(session, found.delivered.value))
    except NotRun as why:
        return replace(found, not_run=str(why))


def _mismatch(session: Session, value: Any) -> str | None:
    """Python gets copies, since the function may write to its arguments and its globals."""
    args = session.args[: len(session.args) - len(session.variables)]
    if session.variables and (session.axes or session.example.scalars):
        raise NotRun("Python would read its variables as they were given")
    fn = session.fn and by_position(frozen(session.fn), list(session.as_call(args)[1]))
    return fn and compare_with_python(
        fn, frozen(as_object(session.as_given(args))), value, session.source
    )


def python(session: Session) -> str | None:
    """How the value that every view shows differs from plain Python's, if it does."""
    if session.fn is None or isinstance(value := result_at(session, 0), Exception):
        return None
    with contextlib.suppress(NotRun):
        return _mismatch(session, value)
    return None


def report(session: Session) -> dict[str, Any]:
    """The verdict, every input with its probes, and the rules at fault."""
    if session.gradient is None:
        return {"absent": session.no_gradient}
    found = _report(session)
    room = max(MOST_POINTS // max(len(found.inputs), 1), 8)
    return {
        "verdict": found.verdict,
        "headline": _headline(found),
        "inputs": [_input(x, room) for x in found.inputs],
        "featured": next(_worth_a_look(found), None),
        "remarks": [_remark(session.program, remark) for remark in found.remarks],
        "where": _where(session.program, found),
        "rules": _rules(session, found),
    }


def _headline(found: Report) -> str:
    if found.mismatch:
        return "The value is not the one that Python gives."
    if found.delivered.error:
        return "The gradient raises an error."
    if any(x.verdict == "fail" for x in found.inputs):
        return "The gradient is wrong."
    return {
        "fail": "A rule is wrong, though this example hides it.",
        "pass": "Autodiff agrees with finite differences.",
        "inconclusive": "There was too little to judge.",
    }[found.verdict]


def look(session: Session, input: int, probe: int) -> dict[str, Any]:
    """One probe up close."""
    chosen = _report(session).inputs[input].probes[probe]
    line = chosen.line
    # Not powers of two, as the check's own steps are: those hide round-off in simple functions.
    unit = 10.0 ** round(math.log10(line.scale))
    top = 0.0 if 1e-9 <= unit < 1 else math.log10(unit)
    steps = 10.0 ** np.linspace(top - 0.5, math.log10(unit) - 13.5, 22)
    steps = steps[steps > 0]
    right, left = (np.array([line.rise(sign * float(h)) for h in steps]) for sign in (1, -1))
    size = _first_usable(max(line.size, abs(chosen.numeric)), abs(chosen.numeric), line.size)
    reference = line.claim if math.isfinite(line.claim) else chosen.numeric
    with np.errstate(all="ignore"):
        central, forward, backward = (right - left) / (2 * steps), right / steps, -left / steps
        one_sided = np.maximum(abs(forward - reference), abs(backward - reference))
        return {
            "steps": steps,
            "central": abs(central - reference) / (size or 1.0),
            "oneSided": one_sided / (size or 1.0),
            "relative": bool(size),
            "best": _best_step(central, steps, line.noise()[0]),
            "profile": _profile(chosen),
        }


def _first_usable(*sizes: float) -> float:
    return next((size for size in sizes if 0 < size < math.inf), 0.0)


def _best_step(central: np.ndarray, steps: np.ndarray, noise: float) -> int:
    """Where truncation hands over to round-off, found without looking at autodiff's answer."""
    change = abs(np.diff(central))
    if np.all(change[:3] <= noise / steps[1:4]):  # a line or a parabola
        return 0
    drowned = np.flatnonzero(change <= noise / steps[1:] / 16)  # `noise` is a cautious bound
    return int(drowned[0]) if len(drowned) else len(steps) - 1


def _profile(probe: Probe) -> dict[str, Any]:
    """How the function rises on both sides of the point."""
    smooth = probe.status in ("agrees", "wrong", "cut")
    reach = probe.line.scale / 2 if smooth else max(probe.line.scale, 1.0) / 16
    shifts = np.sort([*np.linspace(-1, 1, 17), -1e-3, 1e-3]) * reach
    return {"shifts": shifts, "rises": [probe.line.rise(float(t)) if t else 0.0 for t in shifts]}


def _is_measurable(probe: Probe) -> bool:
    """Two zeros that agree have no relative error."""
    return probe.status == "wrong" or (
        probe.status == "agrees" and probe.autodiff * probe.numeric != 0
    )


def _input(found: Input, room: int) -> dict[str, Any]:
    judged = [p.error for p in found.probes if _is_measurable(p)]
    # If not all fit, those that did not simply agree come first.
    order = sorted(range(len(found.probes)), key=lambda i: found.probes[i].status == "agrees")
    shown = {*order[:room], *_notable(found)}
    return {
        "name": found.name,
        "type": str(found.type),
        "summary": summary(found),
        "verdict": found.verdict,
        "error": float(np.max(judged)) if judged else None,
        "featured": next(_notable(found), None),
        "count": len(found.probes),
        "probes": [_probe(found, number) for number in sorted(shown)],
    }


def _probe(found: Input, number: int) -> dict[str, Any]:
    probe = found.probes[number]
    place = ", random direction" if probe.index is None else str(list(probe.index) or "")
    return {
        "number": number,
        "label": found.name + place,
        "autodiff": probe.autodiff,
        "numeric": probe.numeric,
        "status": probe.status,
    }


def _notable(found: Input) -> Iterator[int]:
    """The probes of one input that teach most: a wrong one, each kind of obstacle, the steepest."""
    probes = found.probes
    if worst := telling(found):
        yield next(i for i, probe in enumerate(probes) if probe is worst)
    for status in ("kink", "jump", "cut", "agrees", "round-off", "undefined"):
        alike = [i for i, probe in enumerate(probes) if probe.status == status]
        if alike:
            yield max(alike, key=lambda i: (probes[i].index is not None, abs(probes[i].autodiff)))


def _worth_a_look(found: Report) -> Iterator[list[int]]:
    """[input, probe], the most telling first."""
    rank = {"wrong": 0, "kink": 1, "jump": 1, "cut": 1, "agrees": 2}
    notable = [[i, number] for i, x in enumerate(found.inputs) for number in _notable(x)]
    yield from sorted(notable, key=lambda at: rank.get(found.inputs[at[0]].probes[at[1]].status, 3))


def _remark(program: Program, remark: Remark) -> dict[str, Any]:
    location, about = remark.location, [remark.binding] if remark.binding else []
    return {
        "text": words(program).reworded(remark.text, about),
        "place": location and str(location),
        "quote": location and location.quote(),
        "subjects": [binding.id for binding in about],
    }


def _where(program: Program, found: Report) -> dict[str, Any] | None:
    """The user's statements, marked where a rule is at fault, or else where a NaN was made."""
    rows = outline(program).by_id
    blamed = [(fault.binding, f"the rule {fault.rule} is wrong") for fault in found.faults]
    if not blamed and found.verdict == "fail" and (trouble := found.trouble):
        # What lies inside a kernel has no row, but the call of the kernel has.
        around = [binding for binding, _ in trouble.path] + [trouble.binding]
        blamed = [(b, "not finite from here") for b in around if b and b.id in rows][-1:]
    reasons: dict[int, dict[str, None]] = defaultdict(dict)
    for binding, reason in blamed:
        if binding.id in rows:
            reasons[rows[binding.id].index][f"✗ {reason}"] = None
    if not reasons:
        return None
    picture = source_picture(program)
    marked = list(picture["rows"])
    for index, own in reasons.items():
        cell = {**marked[index]["cells"][0], "looks": ["fault"], "error": "\n".join(own)}
        marked[index] = {**marked[index], "cells": [cell], "opened": None, "open": False}
    return {**picture, "rows": marked, "focus": list(reasons)}


def _rules(session: Session, found: Report) -> list[dict[str, Any]]:
    """Those at fault, as they are written, and where the editor has each."""
    sources = {fault.rule: rule_source(fault.binding) for fault in found.faults}
    text = editable_text(session) or ""
    headings = {name: re.search(r"def \w+\(", source) for name, source in sources.items()}
    return [
        {"source": sources[name], "heading": at[0] if at and at[0] in text else None}
        for name, at in headings.items()
        if sources[name]
    ]


def _questions(session: Session, looks: int) -> Iterator[Question]:
    yield "check.report", {}
    if session.gradient is None:
        return
    found = _report(session)
    looks = max(min(looks, int(EXPORT_SECONDS / (60 * found.seconds_per_run))), 1)
    chosen = list(_worth_a_look(found))
    everything = [[i, n] for i, x in enumerate(found.inputs) for n in range(len(x.probes))]
    if len(everything) <= looks:
        chosen = everything
    for input_, probe in chosen[:looks]:
        yield "check.look", {"input": input_, "probe": probe}


def _still(session: Session, options: Options) -> str:
    """The report's own text, which is the same on every machine."""
    text = session.no_gradient
    if session.gradient:
        found = _report(session)
        text = words(session.program).reworded(repr(found), [x.binding for x in found.faults])
    return text_sheet([[line] for line in text.split("\n")], ["text"])


VIEW = View(
    "check",
    "Check",
    requests=[report, look, python],
    opening=lambda session, options: _questions(session, 1),
    exported=lambda session: chain([OPTIONAL], _questions(session, EXPORTED_LOOKS)),
    picture=_still,
)
