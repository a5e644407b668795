"""Which array or container has come out of a join, as integers that pass it beside its contents.

    for t in range(n):          the address of `self.x` is (the number of xs, 0, "[...]", t + 1, t),
        self.x = xs[t]          so the effect can store that view of the caller's own array

An address is the number of a memory and the iteration that made it, and then the same for each step
of a view, with its indices. Zeros fill it up, and are all of one that is not known. Only a capture
that stores such a thing keeps them: see `effects/kin`.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.op import value

from ..arrays import operations
from ..arrays.arrays import Array, Staged, staged_in, wrap
from ..arrays.callbacks import Callbacks
from ..arrays.views import is_position
from ..state.holders import is_holder
from ..state.slots import Memory, Slot, new_slot, real
from ..state.state import Kind, Region, capture_state

WANTED = "what has passed a join is stored outside"  # a hint
MAX_LENGTH = 20
LOST = -1  # in place of the steps, if they do not fit


def are_wanted() -> bool:
    """None leaves a function of the module but the entry."""
    state = capture_state()
    return WANTED in state.hints and all(r.kind is not Kind.SEALED for r in state.regions[1:])


def memory_of(x: Any) -> Memory:
    return x.buffer if isinstance(x, Array) else capture_state().memory_of(real(x))


def has_identity(x: Any) -> bool:
    return isinstance(x, Array) or is_holder(real(x))


def number_of(x: Any) -> int:
    return memory_of(x).serial - capture_state().outer.start


def address_of(x: Any) -> tuple[Any, ...]:
    state = capture_state()
    outer, x = state.outer, state.outer.original(real(x))
    if not isinstance(x, Array) or x.parent is None or x.step is None:
        if (memory := memory_of(x)).address is not None:
            return memory.address or (0, 0)
        return number_of(x), _iteration_at(memory.born)
    is_first = x.parent.parent is None and id(outer.original(x.parent)) not in outer.sources
    with state.scaffold():
        shape = x.parent.shape if is_first else None
    before, indices = address_of(x.parent), staged_in((shape, x.step.args, x.step.kwargs))
    if len(before) + 2 + len(indices) > MAX_LENGTH or not all(map(is_position, indices)):
        return lost(before)
    number, _ = outer.steps.setdefault(x.step, (len(outer.steps) + 1, shape))
    return *before, number, _iteration_at(x.born), *indices


def _iteration_at(time: int) -> Any:
    """What was made in a loop that has ended has passed a join, so only the open ones count."""
    loops = (r for r in reversed(capture_state().regions) if r.clock and r.start < time)
    return next((loop.iteration for loop in loops), 0)


def lost(address: tuple[Any, ...]) -> tuple[Any, ...]:
    """That of some part of the same memory, which it is an error to store."""
    capture_state().outer.has_lost_steps = True
    return *address[:2], LOST


def if_wanted(x: Any) -> tuple[Any, ...]:
    return address_of(x) if are_wanted() and has_identity(x) else ()


Callbacks.address_of = if_wanted


def length_for(*things: Any) -> int:
    return max(len(if_wanted(x)) for x in things)


def fitted(x: Any, length: int) -> tuple[Any, ...]:
    found = address_of(x) if length and has_identity(x) else ()
    found = found if len(found) <= length else lost(found) if length > 2 else ()
    return *found, *[0] * (length - len(found))


def note_row(x: Any) -> None:
    """`x` goes into the rows of a list. They are all apart while each is new, and goes in once."""
    if has_identity(x):
        state, memory = capture_state(), memory_of(x)
        loops = (r.start for r in state.regions if r.kind is Kind.DATA and not r.assumes)
        is_old = memory.born < max(loops, default=0) or memory in state.outer.in_rows
        state.outer.rows_may_share |= is_old or memory.address is not None
        state.outer.in_rows.add(memory)


def new_clock() -> Slot | None:
    """A count of iterations for a loop. Those of a nest share one, so no two get the same count."""
    if not are_wanted():
        return None
    running = (region.clock for region in capture_state().regions if region.clock)
    return next(running, None) or new_slot(0, "iteration")


def begin_iteration(region: Region, clock: Slot) -> None:
    state = capture_state()
    with state.scaffold():
        region.clock, region.iteration = clock, wrap(value(clock.read()) + 1)
    state.store(clock, region.iteration)


def copy_likewise(x: Any, made: Any, earlier: Iterable[tuple[Any, Any]]) -> None:
    """In a deep copy, `made` is the copy of an earlier thing if `x` is that thing."""
    address = if_wanted(made)
    for other, copy in earlier if address else ():
        pairs = itertools.zip_longest(address_of(x), address_of(other), fillvalue=0)
        with capture_state().scaffold():
            tests = [value(address_of(x)[0]) != 0, *(value(a) == value(b) for a, b in pairs)]
            is_same = functools.reduce(operator.and_, tests)
            choices = zip(map(value, address_of(copy)), map(value, address))
            address = tuple(wrap(ops.weaken(np.where(is_same, a, b))) for a, b in choices)
    memory_of(made).address = address


class Steps:
    """The steps of views, by their numbers. At the end of a call it takes them again."""

    def __init__(self) -> None:
        self.steps = [
            (_filler(shape), _filler(step.args), _filler(step.kwargs), step.operation, step.part)
            for step, (_, shape) in capture_state().outer.steps.items()
        ]

    def __call__(self, array: Any, numbers: Iterable[int]) -> Any:
        for number in filter(None, rest := iter(numbers)):
            shape, args, kwargs, operation, part = self.steps[number - 1]
            _ = next(rest), shape(rest)  # its iteration, and the shape that it starts from
            array = operations.run(operation, (array, *args(rest)), kwargs(rest))
            array = array if part is None else array[part]
        return array

    def whole_shape(self, numbers: Iterable[int]) -> tuple[int, ...] | None:
        """Of the array that they start from, unless that is from outside."""
        number, _ = next(filter(None, rest := iter(numbers))), next(rest)
        return self.steps[number - 1][0](rest)


def _filler(x: Any) -> Callable[[Iterator[int]], Any]:
    """What makes `x` again, with the next integer in place of each staged one."""
    if isinstance(x, Staged):
        return next
    if not staged_in(x):
        return lambda _: x
    if type(x) is dict:
        named = {name: _filler(item) for name, item in x.items()}
        return lambda indices: {name: fill(indices) for name, fill in named.items()}
    parts = list(map(_filler, (x.start, x.stop, x.step) if type(x) is slice else x))
    make: Any = (lambda ends: slice(*ends)) if type(x) is slice else type(x)
    return lambda indices: make([fill(indices) for fill in parts])
