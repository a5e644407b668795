"""Spending a number of runs on the inputs, so that every entry is moved by some probe.

    few entries               each in turn
    large inputs              random directions, and a sample of single entries
    very many inputs          several inputs along one direction

The budget comes from an estimate of the cost of a run, so every machine makes the same probes.
"""

from __future__ import annotations

import dataclasses
import math
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

import numpy as np

from ..ir.types import Tensor
from .compare import Comparison
from .differences import Status
from .probes import Input, Probe, Push, plan

GROUPS = 12  # directions, when many inputs must share them
ENOUGH = 3  # findings of one kind, after which the next ones are believed more readily


def survey(whole: Comparison, seconds: float, most: int) -> tuple[Input, ...]:
    """Probes every input: about `seconds` of runs if all is well, and `most` probes each."""
    rng, places = np.random.default_rng(1), list(whole.places())
    slots = [slot for slot, _, _ in places]
    affordable = int(seconds / (3 * whole.seconds_per_run))
    found: dict[int, list[Probe]] = defaultdict(list)
    if len(slots) > max(2 * affordable, 2 * GROUPS):
        pushes = [p for k in slots for p in plan(k, whole.leaves[k], whole.gradients[k], 1, rng)]
        for slot, probe in _together(whole, pushes):
            found[slot].append(probe)
    else:
        everything = sum(whole.leaves[slot].size for slot in slots) <= affordable
        count = most if everything else min(affordable // max(len(slots), 1), most)
        found.update((slot, list(_apart(whole, slot, count, rng))) for slot in slots)
    return tuple(
        Input(name, Tensor(whole.leaves[slot].shape, type_.dtype, type_.weak), tuple(found[slot]))
        for slot, name, type_ in places
    )


def _apart(whole: Comparison, slot: int, count: int, rng: np.random.Generator) -> Iterator[Probe]:
    x, gradient = whole.leaves[slot], whole.gradients[slot]
    pushes = deque(plan(slot, x, gradient, count, rng))
    tally: Counter[Status] = Counter()
    limit = whole.runner.runs + 4 * min(count, x.size) + 400
    while pushes:
        seen = [
            status for status in tally if status in ("wrong", "kink") and tally[status] > ENOUGH
        ]
        probe = whole.probe((pushes.popleft(),), seen)
        tally[probe.status] += 1
        yield probe
        if probe.status == "kink" and len(at := probe.pushes[0].at) > 1 and tally["kink"] <= ENOUGH:
            # Only a single entry shows whether what is claimed at a kink is a fair convention.
            pushes += plan(slot, x, gradient, 1, rng, at[[np.argmax(abs(gradient.ravel()[at]))]])
        if whole.runner.runs > limit and len(pushes) > 8:
            # These entries are hard to judge, which takes many runs. The rest go together.
            rest = np.unique(np.concatenate([push.at for push in pushes]))
            pushes, limit = deque(plan(slot, x, gradient, 8, rng, rest)), sys.maxsize


def _together(whole: Comparison, pushes: list[Push]) -> Iterator[tuple[int, Probe]]:
    """Pushes of like effect go together, so that none is drowned by the others."""

    def effect(push: Push) -> float:
        size = whole.claim((push,))[1] * push.scale
        return size if math.isfinite(size) else math.inf

    pushes, wrong = sorted(pushes, key=effect, reverse=True), 0
    length = len(pushes) // GROUPS + 1
    for start in range(0, len(pushes), length):
        group = pushes[start : start + length]
        joint = (dataclasses.replace(p, weights=p.weights * p.scale, scale=1.0) for p in group)
        probe = whole.probe(tuple(joint), ["wrong"] if wrong else [])
        if probe.status != "wrong":
            yield from ((slot, probe) for slot in dict.fromkeys(push.slot for push in group))
            continue
        # That does not say which of them is wrong. A few examples are enough to fail on.
        before = wrong
        for push in group if wrong < ENOUGH else ():
            alone = whole.probe((push,), ["wrong"] if wrong else [])
            wrong += alone.status == "wrong"
            yield push.slot, alone
            if wrong >= ENOUGH:
                break
        if before == wrong < ENOUGH:
            yield group[0].slot, probe
