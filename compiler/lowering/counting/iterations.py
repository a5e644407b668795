"""How often a statement in a nest of loops runs, and how many distinct elements it reaches.

    for i in range(4):
        for k in range(i + 1):          1 + 2 + 3 + 4 iterations, which reach 4 elements of x
            ... x[i - k] ...

Independent loops multiply. Those that are tied, by a bound or by a guard, are enumerated as a grid
of NumPy indices. Where data decide, or the grid is too large, the answer is marked as inexact.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from compiler.ir.interpreter import evaluate_atom, evaluate_elementwise, evaluate_size
from compiler.ir.nodes import Atom, Binding, Var, leaves_in
from compiler.ir.polynomials import Size, leaves_of
from compiler.ir.sizes import substitute_size

from ..access import stride_of

MOST_POINTS = 1 << 22  # of a grid
DATA = "data"  # among the indices that a value depends on: it also depends on an array or a float

Answer = tuple[int, bool]  # a number, and whether it is exact


class TooIrregular(Exception):
    """The iterations cannot be enumerated."""


@dataclass(frozen=True)
class Nest:
    """The loops and the guards around a statement."""

    known: Mapping[Any, int]  # the integers outside the kernel
    loops: Mapping[Var, tuple[Size, Size]] = field(default_factory=dict)  # start and extent
    guards: tuple[tuple[Atom, bool], ...] = ()
    definitions: dict[Var, Binding] = field(default_factory=dict)  # shared by a kernel's nests

    def inside(self, loop: Binding) -> Nest:
        ranges = zip(loop.blocks[0].params, loop.attrs["shape"])
        return replace(
            self, loops={**self.loops, **{i: (loop.attrs["start"], n) for i, n in ranges}}
        )

    def when(self, test: Atom, side: bool) -> Nest:
        return replace(self, guards=(*self.guards, (test, side)))

    def given(self, sizes: Mapping[Var, Size]) -> Nest:
        values = {var: evaluate_size(size, self.known) for var, size in sizes.items()}
        return replace(self, known={**self.known, **values})

    def indices_in(self, thing: Any) -> set[Any]:
        found: set[Any] = set()
        waiting = list(leaves_in(thing))
        for leaf in waiting:
            binding = self.definitions.get(leaf)
            if leaf in self.loops:
                found.add(leaf)
            elif binding and binding.op.dtypes:
                waiting += [x for x in leaves_in(binding.operands) if x not in waiting]
            elif leaf not in self.known:
                found.add(DATA)
        return found

    @cached_property
    def _tests(self) -> list[tuple[Atom, bool, set[Any]]]:
        """The guards that indices decide. Of the others, both sides count."""
        found = [(test, side, self.indices_in(test)) for test, side in self.guards]
        return [guard for guard in found if DATA not in guard[2]]

    @cached_property
    def _ties(self) -> list[set[Any]]:
        """The indices, in groups that do not depend on each other."""
        bounds = [{index} | self.indices_in(ends) for index, ends in self.loops.items()]
        return _merged([*bounds, *(indices for _, _, indices in self._tests)])

    def tied_to(self, indices: set[Any]) -> set[Any]:
        return indices.union(*(group for group in self._ties if group & indices))

    def extent_of(self, group: set[Any]) -> int | None:
        """If the group is one plain loop."""
        if len(group) != 1 or DATA in group or any(group & x for _, _, x in self._tests):
            return None
        return max(int(self.value(self.loops[next(iter(group))][1], dict(self.known))), 0)

    def value(self, thing: Any, env: dict[Any, Any]) -> Any:
        """Of a size or an operand, at each point of a grid."""
        for leaf in leaves_in(thing):
            if leaf not in env:
                binding = self.definitions[leaf]
                operands = [self.value(atom, env) for atom in binding.operands]
                env[leaf] = evaluate_elementwise(binding, operands)
        return thing if isinstance(thing, int) else evaluate_atom(thing, env)

    def grid(self, indices: set[Any]) -> tuple[dict[Any, Any], np.ndarray]:
        """The values of those indices, each along an axis of its own, and which points run."""
        if DATA in indices:
            raise TooIrregular
        order = [index for index in self.loops if index in indices]
        env, live = dict(self.known), np.ones((1,) * len(order), bool)
        for axis, index in enumerate(order):
            start, extent = (self.value(size, env) for size in self.loops[index])
            longest = int(np.max(extent, initial=0))
            if longest * live.size > MOST_POINTS:
                raise TooIrregular
            steps = np.arange(longest).reshape(longest, *[1] * (len(order) - axis - 1))
            env[index], live = start + steps, live & (steps < extent)
        for test, side, own in self._tests:
            if own <= indices:
                live = live & (np.asarray(self.value(test, env), bool) == side)
        return env, live

    def points(self, group: set[Any]) -> Answer:
        if (extent := self.extent_of(group)) is not None:
            return extent, True
        try:
            return int(np.count_nonzero(self.grid(group)[1])), True
        except TooIrregular:
            return self._estimate(group), False

    def _estimate(self, group: set[Any]) -> int:
        """Each loop is as long as it is in the middle iteration of those around it."""
        env, total = dict(self.known), 1
        for index, ends in self.loops.items():
            is_known = DATA not in self.indices_in(ends)
            start, extent = (int(self.value(x, env)) for x in ends) if is_known else (0, 1)
            env[index] = start + extent // 2
            total *= max(extent, 0) if index in group else 1
        return total

    @cached_property
    def iterations(self) -> Answer:
        total, exact = _product(map(self.points, self._ties))
        return total, exact and len(self._tests) == len(self.guards)


def _merged(sets: Iterable[set[Any]]) -> list[set[Any]]:
    """With those that overlap joined."""
    groups: list[set[Any]] = []
    for new in sets:
        groups = [x for x in groups if not x & new] + [new.union(*(x for x in groups if x & new))]
    return groups


def _product(answers: Iterable[Answer]) -> Answer:
    found = list(answers)
    return math.prod(n for n, _ in found), all(exact for _, exact in found)


def distinct_elements(
    shape: tuple[int, ...], accesses: Sequence[tuple[tuple[Size, ...], Nest]]
) -> Answer:
    """How many elements of an array those accesses reach together."""
    size, accesses = math.prod(shape), [x for x in accesses if x[1].iterations[0]]
    answers = []
    for position, nest in accesses:
        answers.append(_reached(shape, position, nest))
        if answers[-1] == (size, True):
            return size, True
    most, exact = min(sum(n for n, _ in answers), size), all(exact for _, exact in answers)
    if len(accesses) <= 1 or not exact:
        return most, exact
    try:
        return _enumerated(shape, accesses), True
    except TooIrregular:
        return most, False


def _reached(shape: tuple[int, ...], position: tuple[Size, ...], nest: Nest) -> Answer:
    """Axes that share no index multiply."""
    uses = [nest.tied_to(nest.indices_in(index)) for index in position]

    def along(group: set[Any]) -> Answer:
        axes = [axis for axis, own in enumerate(uses) if own & group]
        extents, indices = tuple(shape[a] for a in axes), tuple(position[a] for a in axes)
        plain = (substitute_size(index, nest.known) for index in indices)
        if (extent := nest.extent_of(group)) and any(_walks(x, *group) for x in plain):
            return min(extent, math.prod(extents)), True
        try:
            return _enumerated(extents, [(indices, nest)]), True
        except TooIrregular:
            return math.prod(extents), False

    found, exact = _product(map(along, _merged(filter(None, uses))))
    return min(found, nest.iterations[0]), exact


def _walks(size: Size, index: Var) -> bool:
    """Whether it takes another value in each iteration."""
    return leaves_of(size) == (index,) and stride_of(size, index) not in (0, None)


def _enumerated(shape: tuple[int, ...], accesses: Sequence[tuple[tuple[Size, ...], Nest]]) -> int:
    if math.prod(shape) > 8 * MOST_POINTS:
        raise TooIrregular
    seen = np.zeros(shape, bool)
    for position, nest in accesses if seen.size else ():
        env, live = nest.grid(nest.tied_to(nest.indices_in(position)))
        values = (nest.value(index, env) % extent for index, extent in zip(position, shape))
        seen[tuple(np.broadcast_to(x, live.shape)[live] for x in values)] = True
    return int(np.count_nonzero(seen))
