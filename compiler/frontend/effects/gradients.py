"""The gradient of a model: an object of the same class, as it was before the call.

A float that the call did not read gets zeros, and what is no float gets None. A part is made only
when compiled code reads it. Whatever reaches the caller unread is made at the end of each call, by
a walk of the real model, so its logs and caches may have any size. So that the walk stays short, a
long container that the call did not read gets None.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.ir.pytrees.records import attributes_of
from compiler.ir.pytrees.trees import blank

from ..arrays import operations
from ..arrays.arrays import Array, Staged
from ..arrays.logs import Log
from ..arrays.outside import Outside, reference
from ..arrays.views import likewise, whole_of
from ..control.joins import OptionalValue
from ..state.holders import entries_of, is_holder, put
from ..state.slots import Deferred, tick
from ..state.state import capture_state
from ..state.ties import tie_of
from .twins import is_float
from .variations import Place, Variation

MOST_WALKED = 100  # items of a container that was not read


class Gradients:
    def __init__(self, variation: Variation, values: Sequence[Any], leading: tuple) -> None:
        """`values` are those of the twins. A Jacobian's have the `leading` axes in front."""
        self.variation, self.state, self.leading = variation, variation.state, leading
        self.found = dict.fromkeys(variation.found) | dict(zip(variation.own_twins(), values))
        self.made: dict[Any, Any] = {}
        self.memo = self.state.register({})  # which the walks at the end of a call share
        self.born = tick()  # all of it, however late it is made

    def of(self, x: Any, place: Place) -> Any:
        """For what that place held before the call."""
        if isinstance(x, Log):
            return Later(self, x.outside, place)
        if isinstance(x, Deferred):
            return self.of(x.value if isinstance(x, OptionalValue) else x.force(), place)
        if isinstance(x, tuple):
            return tuple.__new__(type(x), (self.of(y, (*place, k)) for k, y in enumerate(x)))
        key = self.variation.identity(x) if isinstance(x, Array) or is_holder(x) else place
        if key not in self.made and (whole := self.variation.around(x)) is not None:
            same_view = functools.partial(likewise, x, whole)
            positions = functools.partial(operations.apply, np.arange, (whole.size,))
            self.made[key] = _part_of(self.of(whole, place), whole.shape, same_view, positions)
        if isinstance(x, Array) and is_float(x):
            keep_apart(x)
        if key in self.found:
            return self.found[key]
        if key not in self.made and is_float(x):
            self.made[key] = self.zeros(x)
        elif key not in self.made and is_holder(x) and not isinstance(x, set):
            self.fill(x, key)
        return self.made.get(key)

    def zeros(self, x: Any) -> Any:
        is_staged = isinstance(x, (Staged, np.generic))
        shape, dtype = (x.shape, x.dtype) if is_staged else ((), np.float64)
        made = operations.apply(np.zeros, ((*self.leading, *shape), dtype))
        made.born = made.buffer.born = self.born
        return made if made.ndim else made.dtype.type(0)

    def fill(self, x: Any, key: Any) -> None:
        made = self.made[key] = _empty_like(x)
        self.state.births[id(made)] = self.born, made
        source = self.state.outer.sources.get(id(x))
        entries = self.variation.before.get(key, source.before if source else entries_of(x))
        if self.state.is_inside(x):
            for step, item in entries.items():
                put(made, step, self.of(item, (key, step)))
            return
        guards, real = self.state.guards, entries_of(x)
        names = f"list({guards.constant(attributes_of)}({guards.root(x).variable}))"
        guards.expect(f"{names} == {guards.constant([step.name for step in real])}")
        for step, item in entries.items():
            if step not in real or item is not real[step] or isinstance(item, tuple):
                is_real = item is real.get(step, ...)
                found = self.of(reference(x).attribute(step.name) if is_real else item, (key, step))
            elif is_holder(item) or isinstance(item, np.ndarray):
                found = Later(self, reference(x).attribute(step.name), (key, step))
            else:
                path = reference(x).attribute(step.name).path
                guards.expect(f"type({path.variable}) is {guards.constant(type(item))}")
                found = self.of(item, (key, step))
            put(made, step, found)

    def table(self) -> tuple[tuple, tuple, tuple]:
        """The gradients of the real arrays; those of the numbers in real holders; and the long
        containers that were read."""
        outer, arrays, numbers = self.state.outer, [], []
        places = {id(s.thing): s.stand_in for s in outer.all_sources() if not s.is_argument}
        places |= {key: x for key, x in self.variation.members.items() if is_holder(x)}
        for key, gradient in (self.made | self.found).items():
            if isinstance(key, int) and isinstance(x := places.get(key), Array):
                keep_apart(x)
                arrays.append((x, gradient))
            elif isinstance(key, tuple) and key in self.found and key[0] in places:
                holder = places[key[0]]
                holder = self.variation.now(holder) if not self.state.is_inside(holder) else holder
                if not self.state.birth(holder):
                    numbers.append((holder, key[1:], gradient))
        read = (s.stand_in for s in outer.all_sources() if _is_long(s.thing) and not s.is_argument)
        return tuple(arrays), tuple(numbers), tuple(x for x in read if not isinstance(x, Log))


class Later(Deferred):
    """The gradient of something from outside."""

    def __init__(self, gradients: Gradients, outside: Outside, place: Place) -> None:
        self.gradients, self.outside, self.place = gradients, outside, place

    def force(self) -> Any:
        found = self.outside.force()
        return self.gradients.of(list(found) if isinstance(found, Log) else found, self.place)

    def can_wait(self) -> bool:
        """Whether a walk of the real thing, at the end of the call, would make the same."""
        state, thing = self.gradients.state, self.outside.thing
        now = self.gradients.variation.now(thing)
        is_made = self.gradients.variation.identity(now) in self.gradients.made
        is_pristine = self.gradients.variation.is_pristine or isinstance(now, Log)
        return (
            is_pristine and not is_made and (state.guards.history is not None or type(now) is Log)
        )

    def as_call(self) -> tuple[Any, ...]:
        own = self.gradients
        tied = dict.fromkeys(id(whole_of(x.stand_in)) for x in own.state.outer.views.values())
        bases = tuple(own.state.outer.sources[key].stand_in for key in tied)
        return gradient_like, self.outside, own.leading, *own.table(), bases, own.memo


def keep_apart(x: Array) -> None:
    """Two arrays that later became one would be one parameter."""
    state = capture_state()
    source = state.outer.sources.get(id(state.outer.original(x)))
    if source and not source.is_argument:
        state.guards.apart[source.path().variable] = None


def _part_of(gradient: Any, shape: tuple, view: Callable, positions: Callable) -> Any:
    """What a view gets of the gradient of its array. A Jacobian has more axes in front."""
    if leading := gradient.shape[: gradient.ndim - len(shape)]:
        return gradient.reshape(*leading, -1)[..., view(positions().reshape(shape))]
    return view(gradient)


def _empty_like(x: Any) -> Any:
    made: Any = deque((), x.maxlen) if type(x) is deque else blank(type(x))
    if isinstance(x, defaultdict):
        made.default_factory = x.default_factory
    return made


def _is_long(x: Any) -> bool:
    return isinstance(x, (list, deque, dict)) and len(x) > MOST_WALKED


def gradient_like(
    model: Any, leading: tuple, arrays: tuple, numbers: tuple, read: tuple, bases: tuple, made: dict
) -> Any:
    """Runs at the end of a call, before its changes are stored."""
    made.update((id(x), gradient) for x, gradient in arrays)
    known = {}
    for holder, (step, *inner), gradient in numbers:  # An item of a log counts from its end.
        is_from_the_end = isinstance(holder, (list, deque)) and type(step) is int and step < 0
        known[id(holder), step + len(holder) if is_from_the_end else step, *inner] = gradient
    with_numbers, pending = {place[0] for place in known}, []

    def of(x: Any, place: Place) -> Any:
        if id(x) in made:
            return made[id(x)]
        if isinstance(x, np.ndarray):
            is_float = x.dtype.kind == "f"
            if is_float and any(x.base is base for base in bases) and (tie := tie_of(x)):
                base: Any = x.base
                part = _part_of(
                    of(base, place), base.shape, tie.__call__, lambda: np.arange(base.size)
                )
                return made.setdefault(id(x), part)
            return made.setdefault(
                id(x), np.zeros(leading + x.shape, x.dtype) if is_float else None
            )
        if isinstance(x, (float, np.floating)):
            return known[place] if place in known else np.zeros(leading, np.result_type(x))[()]
        if isinstance(x, tuple):
            return tuple.__new__(type(x), [of(y, (*place, k)) for k, y in enumerate(x)])
        if x is None or type(x) in (int, str, bool) or not is_holder(x) or isinstance(x, set):
            return known.get(place)
        if _is_long(x) and not any(x is y for y in read):
            return None
        pending.append(x)
        return made.setdefault(id(x), _empty_like(x))

    root = of(model, ())
    while pending:
        x = pending.pop()
        is_log = type(x) is list and not leading and id(x) not in with_numbers
        if is_log and {float, np.float64}.issuperset(map(type, x)):
            made[id(x)] += [np.float64(0)] * len(x)
        else:
            for step, item in entries_of(x).items():
                put(made[id(x)], step, of(item, (id(x), step)))
    return root
