"""Which array has come out of a join, as integers that pass the join beside its contents.

    for t in range(n):          the address of `self.x` is (the number of xs, 0, "[...]", t),
        self.x = xs[t]          so the effect can store that view of the caller's own array

An address is the number of a buffer, its age in iterations, and then each step of a view with its
indices. Zeros fill it up. Only a capture that stores such an array keeps them: see `effects/kin`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from compiler.ir.op import value

from ..arrays import operations
from ..arrays.arrays import Array, map_staged, staged_in, wrap
from ..arrays.callbacks import Callbacks
from ..arrays.views import ViewStep, is_position
from ..state.state import Kind, capture_state

WANTED = "an array that has passed a join is stored outside"  # a hint
MAX_LENGTH = 12
LOST = -1  # in place of the steps, if they do not fit
INDEX = object()  # in a step, for what the address gives


class Steps:
    """The steps of views, by their numbers. At the end of a call it takes them again."""

    def __init__(self, steps: Iterable[ViewStep]) -> None:
        blank = lambda tree: map_staged(lambda _: INDEX, tree)  # noqa: E731
        self.steps = [replace(s, args=blank(s.args), kwargs=blank(s.kwargs)) for s in steps]

    def __call__(self, array: Any, numbers: Iterable[int]) -> Any:
        rest = iter(numbers)
        for step in (self.steps[number - 1] for number in rest if number):
            args, kwargs = _filled(step.args, rest), _filled(step.kwargs, rest)
            array = operations.run(step.operation, (array, *args), kwargs)
            array = array if step.part is None else array[step.part]
        return array


def _filled(x: Any, indices: Iterator[int]) -> Any:
    if type(x) is slice:
        return slice(*_filled((x.start, x.stop, x.step), indices))
    if type(x) is dict:
        return {name: _filled(item, indices) for name, item in x.items()}
    if type(x) in (list, tuple):
        return type(x)([_filled(item, indices) for item in x])
    return next(indices) if x is INDEX else x


def address_of(x: Array) -> tuple[Any, ...]:
    outer = capture_state().outer
    x = outer.original(x)
    if x.parent is None or x.step is None:
        number = x.buffer.serial - outer.start  # One from outside is older than every loop.
        return x.buffer.address or (-number if id(x) in outer.sources else number, 0)
    before, indices = address_of(x.parent), staged_in((x.step.args, x.step.kwargs))
    if len(before) + len(indices) >= MAX_LENGTH or not all(map(is_position, indices)):
        return _lost(before)
    return *before, outer.steps.setdefault(x.step, len(outer.steps) + 1), *indices


def _lost(address: tuple[Any, ...]) -> tuple[Any, ...]:
    capture_state().outer.has_lost_steps = True
    return *address[:2], LOST


def _if_wanted(x: Array) -> tuple[Any, ...]:
    return address_of(x) if WANTED in capture_state().hints else ()


Callbacks.address_of = _if_wanted


def length_for(x: Array) -> int:
    return len(_if_wanted(x))


def fitted(x: Any, length: int, is_row: bool) -> tuple[Any, ...]:
    """The rows of a list do not age, so they can name only what is from outside."""
    found = address_of(x) if length and isinstance(x, Array) else ()
    found = found if len(found) <= length else _lost(found) if length > 2 else ()
    if found and is_row:
        with capture_state().scaffold():
            found = wrap(value(found[0]) * (value(found[0]) < 0)), *found[1:]
    return *found, *[0] * (length - len(found))


def grow_older(carried: Iterable[Any], start: int) -> None:
    """As an iteration begins, what earlier ones have made parts from what this one will make."""
    state = capture_state()
    loops = sum(region.kind is Kind.DATA and not region.assumes for region in state.regions)
    tick = 2 ** (14 * min(loops - 1, 3))  # so that the ages in nested loops stay apart
    for buffer in (x.buffer for x in carried if isinstance(x, Array) and x.buffer.address):
        number, age, *steps = buffer.address or ()
        with state.scaffold():
            older = value(age) + (value(number) > start - state.outer.start) * tick
        buffer.address = number, wrap(older), *steps
