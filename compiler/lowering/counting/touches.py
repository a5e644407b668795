"""The order in which a kernel starts to touch memory, read off its loops without running it.

    for j in range(2):                      moment    0     1     2     3
        for k in range(2):                  a        0,0   0,1   0,0   0,1      along a row
            ... a[0, k] * b[k, j] ...       b        0,0   1,0   0,1   1,1      down a column

A moment is one pass through a stretch of code with no loop in it. The lanes of a vector and the
copies of a jammed loop share a moment. Threads are left out: this is the order on one of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from compiler.ir.interpreter import evaluate_atom, evaluate_elementwise
from compiler.ir.nodes import Binding, Var, leaves_in
from compiler.ir.sizes import product
from compiler.ir.structured import if_
from compiler.kernels.ops import LOAD

from ..access import offset_of
from ..loops import LOOP, STORE

MOST_POINTS = 1 << 15  # moments times lanes, for which one statement is followed
MOST_LANES = 1024
LINE_BYTES = 64

Lanes = Callable[[Binding], int]  # of a loop's vectors, which the processor decides


@dataclass(frozen=True)
class Touches:
    """What a kernel does to one array. They are in order, and each pair occurs once."""

    shape: tuple[int, ...]
    per_line: int  # elements in a cache line
    moments: np.ndarray
    elements: np.ndarray  # in row-major order
    points: int  # how often it is touched, if each lane and each copy counts
    is_written: bool
    is_whole: bool  # unless data choose some of its elements, which are then left out

    def is_new(self, unit: int = 1) -> np.ndarray:
        """For each touch, whether it is the first of its moment in a block of so many elements,
        and the array's moment before was elsewhere."""
        turns, blocks = np.unique(self.moments, return_inverse=True)[1], self.elements // unit
        span = int(blocks.max(initial=0)) + 1
        pairs = turns * span + blocks
        return (np.diff(pairs, prepend=-1) != 0) & ~np.isin(pairs - span, pairs)

    @cached_property
    def lines(self) -> int:
        """How often it moves on to another cache line."""
        return int(self.is_new(self.per_line).sum())

    @cached_property
    def used_of_a_line(self) -> int:
        """How many elements it goes through for each cache line that it moves on to."""
        return min(round(int(self.is_new().sum()) / max(self.lines, 1)), self.per_line)

    def is_wasteful(self, others: Iterable[Touches]) -> bool:
        """Whether it uses at most half of each line, and takes enough lines for that to matter."""
        most = max(each.lines for each in others)
        return 0 < 2 * self.used_of_a_line <= self.per_line and 2 * self.lines > most

    @property
    def at_once(self) -> int:
        """The most elements in one moment."""
        return int(np.unique(self.moments, return_counts=True)[1].max(initial=0))


@dataclass(frozen=True)
class _Points:
    """The first runs of a block: a row for each moment, and a column for each lane."""

    values: dict[Any, Any]  # of the integers that data do not decide
    live: np.ndarray
    clock: tuple[np.ndarray, ...]  # in turn a place in a block and an iteration, which sort them


def _evaluated(thing: Any, values: Mapping[Any, Any]) -> Any:
    if not all(leaf in values for leaf in leaves_in(thing)):
        return None
    return thing if isinstance(thing, int) else evaluate_atom(thing, values)


class _Tracer:
    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.accesses: list[tuple[Binding, _Points, Any]] = []  # each with its elements
        self.horizons: list[tuple[int, ...]] = []  # clocks from which a loop was not followed

    def block(self, bindings: Sequence[Binding], points: _Points, place: int = 0) -> int:
        for binding in bindings:
            here = replace(points, clock=(*points.clock, np.full(len(points.live), place)))
            if binding.op is LOOP:
                self.block(binding.blocks[0].bindings, self.inside(binding, here))
                place += 1
            elif binding.op is if_:
                test = _evaluated(binding.operands[0], points.values)
                for block, side in zip(binding.blocks, (True, False)):
                    live = points.live & (test is None or np.equal(test, side))
                    place = self.block(block.bindings, replace(points, live=live), place)
            elif binding.op in (LOAD, STORE):
                self.accesses.append((binding, here, _evaluated(offset_of(binding), points.values)))
            elif binding.op.dtypes and not binding.result.type.is_float:
                operands = [_evaluated(atom, points.values) for atom in binding.operands]
                if all(x is not None for x in operands):
                    points.values[binding.result] = evaluate_elementwise(binding, operands)
        return place

    def width(self, loop: Binding) -> int:
        """How many of its iterations share a moment."""
        if loop.attrs.get("jammed"):
            return max(loop.attrs["shape"][0], 1)
        if loop.attrs["loops_per_lane"]:
            return max((x.attrs.get("rows", 1) for x in loop.blocks[0].bindings), default=1)
        return self.lanes(loop)

    def inside(self, loop: Binding, outer: _Points) -> _Points:
        ends = loop.attrs["start"], product(loop.attrs["shape"])
        start, extent = (_evaluated(size, outer.values) for size in ends)
        shape = outer.live.shape
        width = min(self.width(loop), max(MOST_LANES // shape[1], 1))
        extents = outer.live * (1 if extent is None else np.maximum(extent, 0))
        room = MOST_POINTS // (shape[1] * width)
        counts = np.minimum(-(-extents.max(axis=1, initial=0) // width), room + 1)
        firsts = np.cumsum(counts) - counts
        turns = np.arange(min(counts.sum(), room + 1))
        rows = np.searchsorted(firsts, turns, side="right") - 1
        turns -= firsts[rows]
        if len(rows) > room:
            self.horizons.append((*(x[rows[-1]] for x in outer.clock), turns[-1]))

        def spread(x: Any) -> Any:
            return np.repeat(np.broadcast_to(x, shape)[rows], width, axis=1) if np.ndim(x) else x

        steps = width * turns[:, None] + np.tile(np.arange(width), shape[1])
        values = {key: spread(x) for key, x in outer.values.items()}
        if start is not None and extent is not None:
            *others, last = loop.blocks[0].params  # In a flat loop the last counts on past its end.
            values |= dict.fromkeys(others, 0) | {last: spread(start) + steps}
        return _Points(values, steps < spread(extents), (*(x[rows] for x in outer.clock), turns))

    def moments(self) -> Iterator[np.ndarray]:
        """For each access, the moment of each row, or -1 where the trace is no longer whole."""
        clocks = [np.stack(points.clock, 1) for _, points, _ in self.accesses]
        clocks += [np.array([horizon]) for horizon in self.horizons]
        depth = max(clock.shape[1] for clock in clocks)
        padded = [np.pad(x, [(0, 0), (0, depth - x.shape[1])], constant_values=-1) for x in clocks]
        whole = np.concatenate(padded)
        order = np.lexsort(whole.T[::-1])
        ranks = np.empty(len(whole), int)
        ranks[order] = np.cumsum(np.diff(whole[order], axis=0, prepend=-2).any(axis=1)) - 1
        ranks[ranks >= ranks[len(whole) - len(self.horizons) :].min(initial=len(whole))] = -1
        return iter(np.split(ranks, np.cumsum([len(clock) for clock in clocks])))


def touches(kernel: Binding, sizes: Mapping[Any, int], lanes: Lanes) -> dict[Var, Touches]:
    """For each array, in the order of the code. Any other integer from outside is taken as 0."""
    outside = (x for x in kernel.reads if not isinstance(x, Var) or _is_integer(x))
    tracer = _Tracer(lanes)
    with np.errstate(all="ignore"):
        first = _Points({x: sizes.get(x, 0) for x in outside}, np.ones((1, 1), bool), ())
        tracer.block([kernel], first)
    by_array: dict[Any, list[Any]] = defaultdict(list)
    for access, moments in zip(tracer.accesses, tracer.moments() if tracer.accesses else ()):
        by_array[access[0].operands[0]].append((*access, moments))
    return {array: _of_array(array, own) for array, own in by_array.items()}


def _is_integer(var: Var) -> bool:
    return not var.type.shape and var.type.dtype.kind in "iu"


def _of_array(array: Var, accesses: list[tuple[Binding, _Points, Any, np.ndarray]]) -> Touches:
    extents = (_evaluated(size, accesses[0][1].values) for size in array.type.shape)
    shape = tuple(0 if n is None else int(np.max(n, initial=0)) for n in extents)
    pairs = [np.zeros((2, 0), int)]
    for _, points, elements, moments in (x for x in accesses if x[2] is not None):
        both = np.broadcast_arrays(moments[:, None], elements, points.live)[:2]
        is_inside = (both[1] >= 0) & (both[1] < np.prod(shape))
        pairs.append(np.stack(both)[:, points.live & (both[0] >= 0) & is_inside])
    every = np.concatenate(pairs, axis=1)
    every = every[:, np.lexsort(every[::-1])]
    moments, elements = every[:, np.diff(every, prepend=-1).any(axis=0)]
    return Touches(
        shape,
        LINE_BYTES // array.type.dtype.itemsize,
        moments,
        elements,
        every.shape[1],
        is_written=any(access.op is STORE for access, *_ in accesses),
        is_whole=all(x[2] is not None for x in accesses),
    )
