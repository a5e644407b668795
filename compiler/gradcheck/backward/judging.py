"""A hand-written gradient beside the true one: which arrays are wrong, how, and from which line.

The compiler's gradient says which entries differ, and finite differences have the last word on
those, since at a kink another convention is as good as ours.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import CompilerError
from ...frontend.entry.parameters import name_for
from ...ir.types import Tensor, TupleType, Type
from ..compare import Comparison
from ..delivered import Delivered
from ..mistakes import common_factor, find_mistake, steady, swapped
from ..probes import Input, plan
from ..report import Remark, listed
from .adjoints import TrueAdjoints
from .calling import Backward
from .lines import first_astray
from .matching import Keys, Matching, Node, Wanted
from .tracing import Tracer

# Wide enough for the 1e-7 in a textbook's `np.log(p + 1e-7)`, which its backward pass leaves out.
TOLERANCE, IN_FLOAT32 = 1e-4, 5e-4
FEW = 32  # entries. A small one among these has its own scale; among more, its terms may cancel
MOST_PROBED = 12  # entries of one array that are put to finite differences
MOST_TOLD = 6


@dataclass(frozen=True)
class Reading:
    """One run of the backward function, and one way to pair its results with the parameters."""

    pairs: dict[int, Node]
    judged: list[int]  # the parameters that it is taken to be about
    right: list[int]
    after_forward: bool
    is_left: bool

    @property
    def merit(self) -> tuple[int, int]:
        return len(self.right), sum(node.array is not None for node in self.pairs.values())


class Judge:
    def __init__(
        self, backward: Backward, whole: Comparison, delivered: Delivered, is_chosen: bool
    ) -> None:
        """`is_chosen` says that `wrt` was given, so that every argument in it needs a gradient."""
        self.backward, self.whole, self.delivered = backward, whole, delivered
        self.is_chosen, self.name = is_chosen, name_for(backward.function)
        self.places = list(whole.places())
        keys = [k for part in whole.parts for k in _float_keys(part.type, part.keys)]
        exact = [whole.widened_gradients[slot] for slot, _, _ in self.places]
        self.wanted = list(map(Wanted, keys, exact))
        self.tolerance = IN_FLOAT32 if delivered.is_narrow else TOLERANCE
        epsilon = float(np.finfo(np.float32 if delivered.is_narrow else float).eps)
        # A gradient that is 0 in exact arithmetic is round-off, on the scale of the others.
        self.floor = (100 * epsilon + 1e-11) * max(map(_largest, exact))
        self.reading = self.read()

    def close(self, wanted: np.ndarray, got: np.ndarray) -> np.ndarray:
        slack: Any = self.tolerance * _largest(wanted) / 5
        if wanted.size <= FEW:
            slack = np.where(abs(wanted) > self.floor, np.fmin(slack, abs(wanted) / 20), slack)
        return np.isclose(got, wanted, self.tolerance, slack + self.floor, equal_nan=True)

    def agrees(self, place: int, got: np.ndarray | None) -> bool:
        exact = self.wanted[place].exact
        return got is not None and got.shape == exact.shape and bool(self.close(exact, got).all())

    def read(self) -> Reading:
        """It may need what the function leaves in `self`, or be misled by what that changes."""
        readings, errors = [], []
        for after_forward in (True, False):
            try:
                given = self.backward.run(after_forward)
            except CompilerError:
                raise
            except Exception as error:
                errors.append(error)
                continue
            readings.append(self.best_reading(given, after_forward))
            if readings[-1].right == readings[-1].judged:
                break
        if not readings:
            raise errors[0]
        return max(readings, key=lambda reading: reading.merit)

    def best_reading(self, given: Node, after_forward: bool) -> Reading:
        matching, readings = Matching(self.wanted, self.agrees), []
        ways = len(self.whole.wrt) == 1, len(self.whole.wrt) > 1
        found = [matching.of(node, way) for node in self.without_value(given) for way in ways]
        for pairs in [*found, *filter(None, [matching.of_layer(given)])]:
            owners = {self.wanted[k].keys[0] for k, x in pairs.items() if x.kind != "None"}
            owners = owners or {self.wanted[0].keys[0]}
            judged = [k for k, x in enumerate(self.wanted) if self.is_chosen or x.keys[0] in owners]
            right = [k for k in judged if k in pairs and self.agrees(k, pairs[k].array)]
            readings.append(Reading(pairs, judged, right, after_forward, given.is_left))

        def fit(reading: Reading) -> tuple[int, ...]:
            arrays = {k: x.array for k, x in reading.pairs.items() if x.array is not None}
            shaped = sum(x.shape == self.wanted[k].exact.shape for k, x in arrays.items())
            return len(reading.right), len(arrays), shaped

        return max(readings, key=fit)

    def without_value(self, given: Node) -> Iterator[Node]:
        """`return loss, grads` is as good as `return grads`."""
        parts, value = list(given.parts.values()), self.whole.outputs
        for at in (0, len(parts) - 1) if given.is_ordered and len(parts) > 1 else ():
            x, rest = parts[at].array, parts[:at] + parts[at + 1 :]
            if x is not None and x.size == value.size and np.allclose(x.ravel(), value, 1e-3, 0):
                yield replace(given, parts=dict(enumerate(rest)))
                yield from rest if len(rest) == 1 else ()
        yield given

    def verdict(self, inputs: Sequence[Input]) -> tuple[tuple[Input, ...], tuple[Remark, ...]]:
        """The compiler's own findings, as they stand for the user's gradient, and the diagnosis."""
        found = {k: self.judge(k, inputs[k]) for k in self.reading.judged}
        wrong = [k for k, x in found.items() if x.verdict == "fail" and k not in self.reading.right]
        remarks = list(self.missing([k for k in wrong if k not in self.reading.pairs]))
        wrong = [k for k in wrong if k in self.reading.pairs]
        arrays = [self.reading.pairs[k].array for k in wrong]
        moved = swapped([[self.agrees(k, x) for k in wrong] for x in arrays[:50]])
        told: dict[str, list[str]] = {}
        for i, k in enumerate(wrong):
            other = (
                moved.get(i) if i in moved and self.wanted[wrong[moved[i]]].exact.any() else None
            )
            how = self.how(k) if other is None else _swap(self.places[wrong[other]][1])
            told.setdefault(how, []).append(self.places[k][1])
        for how, names in list(told.items())[:MOST_TOLD]:
            whose = "each of " * (len(names) > 1) + listed(names)
            remarks.append(Remark(f"Your gradient for {whose} {how}"))
        if astray := [k for i, k in enumerate(wrong) if i not in moved and arrays[i] is not None]:
            remarks += self.first_line(astray)
        return tuple(found.values()), tuple(remarks)

    def judge(self, place: int, found: Input) -> Input:
        (slot, _, type_), exact = self.places[place], self.wanted[place].exact
        node = self.reading.pairs.get(place)
        if place in self.reading.right:
            return found
        if node is None or node.kind == "None":
            self.reading.pairs.pop(place, None)
            is_setting = type_.weak and len(self.wanted[place].keys) > 1  # such as `self.rate`
            is_spare = is_setting or self.agrees(place, np.zeros(exact.shape))
            return replace(found, probes=(), problem="" if is_spare else "missing", is_given=False)
        if node.array is None or node.array.shape != exact.shape:
            what = node.kind if node.array is None else f"its shape is {node.array.shape}"
            return replace(found, probes=(), problem=f"wrong: {what}")
        got, x = node.array.astype(float), self.whole.leaves[slot]
        with np.errstate(all="ignore"):
            miss = np.where(self.close(exact, got), 0, np.nan_to_num(abs(got - exact), nan=np.inf))
        differing = np.argsort(-miss.ravel(), kind="stable")[: np.count_nonzero(miss)]
        # The worst may all be kinks, so some are taken from all down the list.
        spread = differing[:: max(len(differing) // MOST_PROBED, 1)]
        entries = np.array([*dict.fromkeys([*differing[:3], *spread, differing[-1]])])
        self.whole.gradients[slot] = got
        probes = [p for p in found.probes if p.status == "agrees" and p.index is not None]
        probes = [p for p in probes if not miss[p.index]]
        for push in plan(slot, x, got, len(entries), np.random.default_rng(0), entries):
            probes.append(self.whole.probe((push,), ()))
            if probes[-1].status == "wrong":
                break
        if any(p.status in ("round-off", "cut") for p in probes) and found.verdict == "pass":
            return replace(found, probes=(), problem="wrong: it is not the compiler's gradient")
        return replace(found, probes=tuple(probes))

    def missing(self, places: list[int]) -> Iterator[Remark]:
        if not places:
            return
        names = listed([self.places[k][1] for k in places])
        advice = "If that is not a parameter, say which are with `wrt`."
        if self.reading.is_left:
            advice = (
                "It returns `None`. Is a `return` missing?" if not self.reading.pairs else advice
            )
        elif len(self.reading.pairs) == 0:
            advice = "It must return what `grad` would: gradients in the shape of the arguments."
        yield Remark(f"`{self.name}` gives no gradient for {names}. {advice}")

    def how(self, place: int) -> str:
        node, exact = self.reading.pairs[place], self.wanted[place].exact
        slot, name, _ = self.places[place]
        if node.array is None:
            return f"is {node.kind}, where an array of shape {exact.shape} is wanted."
        got = node.array.astype(float)
        if mistake := find_mistake([(exact, got)], self.close):
            return f"{mistake.how}. {mistake.advice or self.count_like(mistake.factor)}".strip()
        if got.shape != exact.shape:
            return f"has the shape {got.shape}, and should have {exact.shape}."
        x, near = self.whole.leaves[slot], self.close(exact, got)
        weight = common_factor(
            x, got - exact, lambda a, b: np.isclose(a, b, 1e-2, 1e-3 * _largest(a))
        )
        if weight and x.size > 2:
            how = "lacks a term" if weight < 0 else "has a term too many"
            return f"{how}, `{steady(abs(weight), 3)} * {name}`. Is it the penalty's?"
        if near.any():
            return f"is wrong in {np.count_nonzero(~near)} of its {near.size} entries."
        return "does not match finite differences."

    def count_like(self, factor: float) -> str:
        """A factor that is the length of an axis comes from a mean."""
        count = max(abs(factor), 1 / abs(factor))
        if round(count) < 2 or not math.isclose(count, round(count), rel_tol=self.tolerance):
            return ""
        if any(round(count) in (*x.shape, x.size) for x in self.whole.leaves):
            how = "missing" if abs(factor) > 1 else "made once too often"
            return f"Is a division by {round(count)} {how}?"
        return ""

    def first_line(self, wrong: list[int]) -> list[Remark]:
        given = self.backward.run(self.reading.after_forward, Tracer())
        reading = self.best_reading(given, self.reading.after_forward)
        lines = {k: node.line for k, node in reading.pairs.items() if node.line}
        if not lines.keys() & wrong:
            return []
        truth = TrueAdjoints(self.whole, self.delivered.args, self.tolerance)
        right = [lines[k] for k in reading.right if k in lines and self.wanted[k].exact.any()]
        pairs = ([(self.wanted[k].exact, reading.pairs[k].array)] for k in lines.keys() & wrong)
        mistakes = (find_mistake(pair, self.close) for pair in pairs)
        factors = [x.factor for x in mistakes if x and x.factor != 1]
        found = first_astray([lines[k] for k in wrong if k in lines], right, truth, factors)
        return [Remark(found.text, line=found.location)] if found else []


def _swap(other: str) -> str:
    return f"is that of `{other}`. They are swapped: return them in the order of the arguments."


def _largest(x: np.ndarray) -> float:
    return float(abs(x[np.isfinite(x)]).max(initial=0.0))


def _float_keys(type_: Type, keys: Keys) -> Iterator[Any]:
    if isinstance(type_, TupleType):
        for key, field in zip(type_.container.keys or range(len(type_.fields)), type_.fields):
            yield from _float_keys(field, (*keys, key))
    elif isinstance(type_, Tensor) and type_.is_float:
        yield keys
