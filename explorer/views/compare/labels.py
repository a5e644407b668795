"""What each side is called: its function's name, and whatever sets it apart from the other.

network, without Fuse        network
layer, x: f64[n, 64]         layer, x: f64[128, 64]
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from compiler import passes
from compiler.tooling.ir import tree_leaves
from compiler.tooling.records import pass_name
from compiler.tooling.text import type_text
from explorer.graph.words import few, plural
from explorer.model.session import Session
from explorer.model.sides import opened

from .. import shell

TARGETS = {"cpu": "on the CPU", "cuda-emulator": "on the emulator", "cuda": "on the GPU"}


def sides(session: Session) -> dict[str, Any]:
    left, right = opened(session)
    apart = [list(_apart(left, right, "first")), list(_apart(right, left, "second"))]
    names = [side.source.entry for side in (left, right)]
    if names[0] == names[1] and not any(apart) and left.source != right.source:
        apart = [["the first program"], ["the second program"]]
    return {
        "labels": [", ".join([name, *few(own, 3)]) for name, own in zip(names, apart)],
        "alike": names[0] == names[1] and not any(apart),
    }


def _apart(own: Session, other: Session, which: str) -> Iterator[str]:
    if own.source.entry == other.source.entry and _text(own) != _text(other):
        edits = bool(own.texts), bool(other.texts)
        yield {(True, False): "edited", (False, True): "as written"}.get(edits, f"{which} text")
    yield from _passes(own, other)
    yield from _settings(own, other)
    if own.gradient and own.program.masked < other.program.masked:
        yield "unmasked"
    theirs = dict(_inputs(other))
    for name, text in _inputs(own):
        if theirs.get(name, text) != text:
            yield f"{name}{text}"
    if not same_numbers(own, other) and dict(_inputs(own)) == theirs:
        yield f"the {which} example"


def _text(session: Session) -> list[str]:
    return [x["text"] for each in shell.source(session.program)["sources"] for x in each["lines"]]


def _passes(own: Session, other: Session) -> Iterator[str]:
    ours, theirs = own.program.names, other.program.names
    if own.gradient and own.mode != other.mode:
        yield f"{own.mode} mode"
    elif bool(own.gradient) != bool(other.gradient):
        yield "with its gradient" if own.gradient else "no gradient"
    if own.gradient and other.gradient and own.active != other.active:
        yield f"by {' and '.join(few(own.active, 3))}"
    usual = [type(run).__name__ for run in passes.default_passes(own.source)]
    is_alike = own.program.target.is_gpu == other.program.target.is_gpu
    yield from (f"without {x}" for x in usual if is_alike and x in theirs and x not in ours)
    added = (x for x in ours if x not in (*theirs, *usual, "Gradient"))
    yield from (f"with {name}" for name in added)
    order, their_order = ([x for x in a if x in b] for a, b in ((ours, theirs), (theirs, ours)))
    for name, instead in zip(order, their_order):
        if name != instead:
            yield f"{name} before {instead}"
            return


def _settings(own: Session, other: Session) -> Iterator[str]:
    """Of the passes that both sides run."""
    if own.program.target.name != other.program.target.name:
        yield TARGETS[own.program.target.name]
    elif repr(own.program.target.steps) != repr(other.program.target.steps):
        count = sum(step is not ... for step in own.program.target.steps)
        if count:
            yield f"{plural(count, 'step')} by hand"
        else:
            yield "automatic schedule" if own.program.target.steps else "plain loops"
    ours, theirs, usual = (
        {pass_name(run): repr(getattr(run, "__dict__", None)) for run in runs}
        for runs in (*map(_runs, (own, other)), passes.default_passes(own.source))
    )
    for name, settings in ours.items():
        if name != "Schedule" and theirs.get(name, settings) != settings:
            yield f"the usual {name}" if settings == usual.get(name) else f"its own {name}"


def _runs(session: Session) -> list[Any]:
    return [step.run for step in session.program.steps]


def _inputs(session: Session) -> Iterator[tuple[str, str]]:
    """Each size, and each input's type, or its value if it is one number."""
    yield from ((name, f" = {size}") for name, size in session.example.current_sizes().items())
    for (path, type_, _), value in zip(session.example.inputs(), tree_leaves(session.args)):
        yield path, f": {type_text(type_)}" if np.ndim(value) else f" = {value}"


def same_numbers(left: Session, right: Session) -> bool:
    ours, theirs = (list(map(np.asarray, tree_leaves(side.args))) for side in (left, right))
    return len(ours) == len(theirs) and all(
        np.array_equal(x, y, equal_nan=x.dtype.kind == y.dtype.kind == "f")
        for x, y in zip(ours, theirs)
    )
