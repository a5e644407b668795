"""The line at which a wrong gradient went astray: the first whose value is no true adjoint.

Only the lines that the wrong gradient was computed from are suspects. And a right function has
lines that match nothing either, so these are excused:

    dz = a - y              it leads to a right gradient, once that is divided by m
    dz[rows, y] -= 1        the next line scales it
    slope = s * (1 - s)     no adjoint goes into it: it is judged where it is used
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...errors import Location
from ..mistakes import steady
from .adjoints import Match, Role, TrueAdjoints
from .matching import MARK, subjects
from .tracing import Line


class Astray(NamedTuple):
    text: str
    location: Location | None


def first_astray(
    wrong: list[Line], right: list[Line], truth: TrueAdjoints, factors: list[float]
) -> Astray | None:
    """`factors` are those by which gradients are known to be off."""

    @functools.cache
    def find(line: Line) -> Match | None:
        found = truth.find(line.shape, line.sketches)
        is_wrong = any(np.array_equal(line.sketches[0], x.sketches[0]) for x in wrong)
        # `2 * z` is a step on the way to an adjoint, and minus an adjoint may be that of `-z`.
        if found and (is_wrong or (found.factor == 1 and found.role is Role.STEP)):
            return truth.find(line.shape, line.sketches, factors) or found
        return found

    suspects = _ancestors(wrong)
    sound = [x for x in suspects if (m := find(x)) and m.is_adjoint and m.factor == 1]
    excused = set(_ancestors([*right, *sound])) - set(wrong)
    # A factor that a right gradient has shed is a habit, such as leaving 1 / m to the end.
    habits = [m.factor for x in excused if (m := find(x))]
    carries: set[Line] = set()  # the lines that an adjoint has gone into
    later: dict[Line, list[Line]] = {}
    for line in suspects:
        for read in line.reads:
            later.setdefault(read, []).append(line)
            if read in carries or ((m := find(read)) and m.is_adjoint):
                carries.add(line)

    def is_unexplained(line: Line) -> bool:
        match = find(line)
        if line in excused or not line.location or not (line.sketches[0].any() or line in wrong):
            return False
        if match is None or match.factor == 1:
            return match is None
        rescaled = (find(x) for x in later.get(line, ()))
        is_rescaled = any(m and m.is_adjoint and not _alike(m, match.factor) for m in rescaled)
        return line in wrong or not (is_rescaled or any(_alike(match, f) for f in habits))

    unexplained = list(filter(is_unexplained, suspects))
    for line in unexplained:
        if truth.names.get(line.name) == line.shape and not find(line) and line not in carries:
            text = (
                f"The forward pass is repeated wrongly: this `{line.name}` is not the function's."
            )
            return Astray(text, line.location)
    plain = [x for x in unexplained if x in carries or find(x)]
    named = [x for x in unexplained if _is_gradient(x.name, truth)]
    if plain:  # What is called a gradient but has no adjoint in it may be a sound derivative.
        named = [x for x in named if _leads_alone(x, plain[0], carries)]
    culprit = min([*plain, *named], key=lambda line: line.order, default=None)
    if culprit is None:
        made = [line for line in wrong if line.location]
        return Astray("It is computed here.", made[0].location) if made else None
    if not culprit.name and not any(_is_gradient(x.name, truth) for x in suspects):
        return Astray("It is computed here.", culprit.location)
    return _explain(culprit, find(culprit), [(x, find(x)) for x in culprit.reads if x.name])


def _explain(line: Line, match: Match | None, reads: list[tuple[Line, Match | None]]) -> Astray:
    what = f"`{line.name}`" if line.name else "this value"
    adjoints = [(x, m) for x, m in reads if m and m.is_adjoint and x.name != line.name]
    if match is None and len(adjoints) == 1 and adjoints[0][1].role is Role.CONTRIBUTION:
        (part, found), text = adjoints[0], "The first value that matches no true adjoint is"
        if not part.is_update and not line.is_update:
            advice = "A value that is used twice gets the sum of both gradients."
            text += f" `{part.name}`: it is only a part of the adjoint of `{found.subject}`."
            return Astray(f"{text} {advice}", part.location)
    text = f"The first value that matches no true adjoint is {what.replace('this value', 'here')}"
    if match:
        times = "minus" if abs(match.factor + 1) < 1e-4 else f"{steady(match.factor, 4)} times"
        return Astray(f"{text}: it is {times} {_role(match)}.", line.location)
    given = [f"`{x.name}` is {_role(m)}" for x, m in adjoints if m.factor == 1][:2]
    return Astray(
        f"{text}. Before it, {' and '.join(given)}." if given else f"{text}.", line.location
    )


def _role(match: Match) -> str:
    return "a part of " * (match.role is Role.CONTRIBUTION) + f"the adjoint of `{match.subject}`"


def _alike(match: Match, factor: float) -> bool:
    return abs(match.factor - factor) < 1e-3 * abs(factor)


def _ancestors(lines: Iterable[Line]) -> list[Line]:
    """These lines and all that they were computed from, in the order in which they ran."""
    found, pending = set(), list(lines)
    while pending:
        if (line := pending.pop()) not in found:
            found.add(line)
            pending += line.reads
    return sorted(found, key=lambda line: line.order)


def _leads_alone(line: Line, first: Line, carries: set[Line]) -> bool:
    """Whether `first` got its gradient from this line, since no adjoint came its way."""
    return first not in carries and line in _ancestors([first])


def _is_gradient(name: str, truth: TrueAdjoints) -> bool:
    """`dz`, `grads['W1']` and `delta` are named like gradients. `diff` and `gate` are not."""
    if re.search(f"{MARK}|err", name, re.IGNORECASE):
        return True
    known = {re.sub(r"[_\d]+$", "", x).casefold() for x in truth.names}
    words = (word for word in re.findall(r"[^\W\d]\w*", name) if word not in truth.names)
    stems = (re.sub(r"[_\d]+$", "", x).casefold() for word in words for x in subjects(word))
    return any(len(stem) <= 1 or stem in known or stem in ("out", "loss") for stem in stems)
