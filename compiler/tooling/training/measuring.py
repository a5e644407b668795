"""The step that is compiled: the gradient, and a few numbers about each value and its adjoint.

They are computed in the same native call, where fusion puts most of them into loops that run
anyway. No activation is ever copied out.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from compiler import ops
from compiler.errors import Location
from compiler.ir.op import value
from compiler.ir.sizes import at_most
from compiler.ir.structured import branch
from compiler.ir.value import Value
from compiler.named import Inside, looking_inside

from .series import Followed, Series, followed

T = TypeVar("T")

MOST_SHOWN = 48  # weights, and as many other values. The sizes of all are kept.
EXTREME = 1e140  # beyond this size, or its inverse, the entries are scaled before they are squared
ABSENT = -1.0  # the size of what a step did not compute
# Where the entries that stand for a distribution lie: one in each 256th part of the array.
PLACES = (np.arange(256) + np.random.default_rng(0).random(256)) / 256


@dataclass(frozen=True)
class Plan:
    """What one build of the step measures."""

    series: tuple[Series, ...]
    shown: tuple[int, ...]  # the positions of those that are drawn, and so sampled
    mortal: tuple[tuple[int, int], ...]  # of those whose units can die, each with their number
    returns_at: Location | None  # the line that makes the loss

    @functools.cached_property
    def weights(self) -> tuple[Series, ...]:
        """They come first."""
        return tuple(x for x in self.series if x.is_weight)

    @functools.cached_property
    def layers(self) -> list[int]:
        """Their positions. Of a loop, the first and the last iteration stand for all."""
        ends = {x.key for x, after in itertools.pairwise(self.series) if after.row == 0}
        return [k for k, x in enumerate(self.series) if x.is_layer and x.key not in ends]


class Measured(NamedTuple):
    plan: int  # its number
    sizes: Any  # the root mean square of each series: of its value, of its adjoint
    samples: Any  # for each shown series: entries of its value, of its adjoint
    alive: Any  # for each unit of the mortal series: whether it is anything but 0
    examples: Any  # over which that is asked


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most so many, evenly from the first to the last."""
    count = min(len(items), most)
    return [items[round(k * (len(items) - 1) / max(count - 1, 1))] for k in range(count)]


def measured_step(fn: Any, wrt: Any, has_aux: bool, plans: dict[Plan, int]) -> Any:
    """`fn`'s signature, for `(output, aux, gradients, Measured)`. `plans` learns their numbers."""
    return looking_inside(fn, wrt, has_aux, functools.partial(_measured, plans))


def _measured(plans: dict[Plan, int], inside: Inside) -> tuple[Any, Any, Any, Measured]:
    every = followed(inside)
    series = tuple(each.series for each in every)
    weights = [k for k, x in enumerate(series) if x.is_weight]
    others = [k for k, x in enumerate(series) if not x.is_weight]
    others = [k for k in others if not series[k].is_scalar] or others
    shown = (*spread(weights, MOST_SHOWN), *spread(others, MOST_SHOWN))
    sizes = [x for each in every for x in _of_both(each, _size, np.float64(ABSENT))]
    nothing = np.full(len(PLACES), np.nan)
    samples = [x for k in shown for x in _of_both(every[k], _sample, nothing)]
    alive, mortal, examples = [], [], []
    for k, each in enumerate(every):
        if (axis := each.series.unit_axis) is not None:
            x = value(each.reading.value)
            alive.append(np.any(x != 0, axis=tuple(i for i in range(-x.ndim, 0) if i != axis)))
            mortal.append((k, cast(int, x.shape[axis])))
            examples.append(value(x.size) // x.shape[axis])
    ends = (b for b in inside.block.walk() if set(b.results) & set(inside.block.results))
    returns_at = next((b.origin.stack[-1] for b in ends if b.origin.stack), None)
    number = plans.setdefault(Plan(series, shown, tuple(mortal), returns_at), len(plans))
    found = Measured(
        number,
        np.stack(sizes),
        np.stack(samples),
        np.concatenate(alive) if alive else None,
        functools.reduce(np.minimum, examples) if alive else 0,
    )
    return inside.output, inside.aux, inside.gradients, found


def _of_both(each: Followed, measure: Callable[[Value], Value], absent: Any) -> list[Value]:
    """Of the value and its adjoint. A loop may not run, nor a branch, and an array may be empty."""
    row, (x, adjoint, times) = each.series.row, each.reading

    def numbers() -> list[Value]:
        return [measure(value(y) if row is None else value(y)[row]) for y in (x, adjoint)]

    size = value(x).size
    if at_most(size, 0):
        return [value(absent)] * 2
    if isinstance(times, int) and at_most(1, size):
        return numbers()
    return branch((value(times) > 0) & (value(size) > 0), numbers, lambda: [absent] * 2)


def _size(x: Value) -> Value:
    """In float64, which holds the square of any float32. Its own may overflow, or underflow."""

    def scaled(by: Any) -> Value:
        wide = ops.cast(x, np.float64) * by
        return np.sqrt(np.sum(wide * wide) / value(x.size)) / by

    size = scaled(1.0)
    if x.dtype != np.float64:
        return size
    is_sound = (size > 1 / EXTREME) & (size < EXTREME)
    by = np.where(size > 1, 2.0**-600, 2.0**600)
    return branch(is_sound, lambda: [size], lambda: [scaled(by)])[0]


def _sample(x: Value) -> Value:
    flat = ops.cast(x, np.float64).reshape(-1)
    return flat[(PLACES * (x.size if isinstance(x.size, int) else value(x.size))).astype(np.int64)]
