"""`zip`, `enumerate`, `map` and their kin. Over arrays and ranges they can stay one loop."""

from __future__ import annotations

import itertools
from typing import Any

from compiler.ir.offered import np

from ..arrays import operations, tables
from ..arrays.arrays import wrap
from ..control import collecting, sequences
from ..control.growth import methods
from ..control.growth.lists import GrownList
from ..control.sequences import Cursor, Indexable, as_walk, is_walkable
from ..state.libraries import replaces
from ..state.state import capture_state
from . import calls, comprehensions, library_calls, objects
from .value_guards import unwatched

replaces(range)(sequences.make_range)
replaces(tuple)(lambda x=(): tuple(objects.iterate(x)))


@replaces(list)
def _list(x: Any = ()) -> Any:
    if isinstance(x, comprehensions.Generator):
        return x.as_list()
    if isinstance(x, GrownList):
        return methods.copy(x)
    if isinstance(x, Cursor) and not isinstance(x.rest().count, int):
        x = x.take()
        if (rows := collecting.collect(x, lambda item: item, "i")) is not None:
            return rows
    if is_walkable(x) and not isinstance(sequences.count_of(x), int):
        return methods.added([], x)
    return capture_state().register(list(objects.iterate(x)))


@replaces(np.fromiter)
def _from_iter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = _list(iter) if count < 0 else list(itertools.islice(objects.iterate(iter), count))
    if count >= 0 and len(items) < count:
        raise ValueError(f"the iterator has {len(items)} items, and not {count}")
    return calls.call(np.array, (items, dtype), {})


@replaces(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if type(start) is int and type(step) is int:
        return Cursor(Indexable(2**62, lambda i: wrap(start + i * step)))
    return capture_state().register(itertools.count(start, step))


@replaces(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    if all(isinstance(x, (range, sequences.Range)) for x in iterables):
        return sequences.grid(iterables * repeat)
    return capture_state().register(
        itertools.product(*map(objects.iterate, iterables), repeat=repeat)
    )


@replaces(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(*map(sequences.make_range, sizes))


@replaces(np.ndenumerate)
def _ndenumerate(x: Any) -> Any:
    x = operations.apply(np.asarray, (x,))
    return _map(lambda position: (position, x[position]), _ndindex(x.shape))


@replaces(iter)
def _iter(x: Any) -> Any:
    return Cursor(as_walk(x)) if is_walkable(x) else capture_state().register(objects.iterate(x))


@replaces(next)
def _next(iterator: Any, *default: Any) -> Any:
    if not hasattr(iterator, "__next__"):
        next(iterator)
    return next(objects.iterate(iterator), *default)


@replaces(zip)
def _zip(*sequences_: Any, strict: bool = False) -> Any:
    cursors = [id(x) for x in sequences_ if isinstance(x, Cursor)]
    if sequences_ and all(map(is_walkable, sequences_)) and len(set(cursors)) == len(cursors):
        return sequences.zipped(sequences_, strict)
    return capture_state().register(zip(*map(objects.iterate, sequences_), strict=strict))


@replaces(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if is_walkable(iterable):
        return sequences.enumerated(iterable, start)
    return capture_state().register(enumerate(objects.iterate(iterable), start))


@replaces(reversed)
def _reversed(x: Any) -> Any:
    if isinstance(x, tables.Labelled):  # Python counts down, and pandas takes those for labels
        count = tables.values_of(x).sizes[0]
        return sequences.backwards(Indexable(count, lambda i: x[wrap(i)]))
    if is_walkable(x) and not isinstance(x, Cursor):
        return sequences.backwards(x)
    if method := objects.special(x, "__reversed__"):
        return method()
    if not isinstance(x, (list, tuple, dict)) and (get := objects.special(x, "__getitem__")):
        return capture_state().register(map(get, reversed(range(calls.call(len, (x,), {})))))
    if type(x) is list:
        return objects.ListIterator(x, reversed(x))
    return capture_state().register(reversed(unwatched(x)))


@replaces(map)
def _map(fn: Any, *iterables: Any) -> Any:
    rows = _zip(*iterables)
    if isinstance(rows, Cursor):
        walk = rows.take()
        return Cursor(Indexable(walk.count, lambda i: calls.call(fn, walk.item(i), {})))
    return capture_state().register(itertools.starmap(calls.walked(fn), rows))


def _calls_back(original: Any, position: int) -> None:
    def staged(*args: Any, **kwargs: Any) -> Any:
        items = [calls.walked(x) if i == position and x else x for i, x in enumerate(args)]
        return library_calls.call_python(original, items, kwargs)

    replaces(original)(staged)


for _original in (filter, itertools.starmap, itertools.takewhile, itertools.dropwhile):
    _calls_back(_original, 0)
_calls_back(itertools.accumulate, 1)
