"""`sum`, `max`, `any` and the other builtins that make one result of many items.

max(a, b)     is `b if b > a else a`: the first wins a tie, and a NaN is not contagious
sum(items)    is a loop with a running total, so its length may be symbolic
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import ArgumentError, UnsupportedError
from compiler.ir.op import value
from compiler.ir.sizes import maximum, minimum
from compiler.ir.types import INT, Tensor

from ..arrays import operations, promotion
from ..arrays.arrays import Array, Scalar, needs_no_walk, wrap
from ..arrays.weak_paths import NEVER, WeakPath, join_numbers, weak_path
from ..control.branches import Exits, as_python_bool, branch, choose, negate
from ..control.collecting import as_arrays, rows_of
from ..control.growth import methods
from ..control.growth.lists import GrownList
from ..control.identity import identical
from ..control.joins import common_type, convert, held
from ..control.sequences import as_walk, is_walkable
from ..state.libraries import replaces
from ..state.slots import UNBOUND, force, new_slot
from ..state.state import capture_state
from . import calls, comprehensions, objects, subscripts
from .oversight import overseen

NAN_IN_SORTED = (
    "cannot sort a NaN as Python would: its order then depends on where the NaN stood\n"
    "Use `np.sort` or `np.argsort`, which put it last."
)


def _fold(iterable: Any, step: Callable[[Any, Any], Any], start: Any, name: str) -> Any:
    """`functools.reduce`, as a loop that may depend on data. `start` is None for "no item yet"."""
    state, total = capture_state(), new_slot(start, name)

    def consume(item: Any) -> None:
        old = held(total.read())
        is_first = identical(old, None)
        state.store(total, choose(is_first, lambda: item, lambda: step(force(old), force(item))))

    if start is None and is_walkable(iterable):  # the first item starts it
        walk = as_walk(iterable)
        ops.require(value(walk.count) > 0, f"`{name}` of an empty sequence", error="value")
        total.write(walk.item(0))
        iterable = walk.after(1)
    comprehensions.each(iterable, consume, Exits())
    return held(total.read())


def _staged_twin(original: Any, staged: Callable[..., Any]) -> None:
    """Python folds a list of plain values by itself, however long it is."""

    @replaces(original)
    def fold(*args: Any, **kwargs: Any) -> Any:
        is_list = len(args) == 1 and not kwargs and type(args[0]) in (list, tuple)
        return (original if is_list and needs_no_walk(args[0]) else staged)(*args, **kwargs)


def _sum(iterable: Any, start: Any = 0) -> Any:
    def add(total: Any, item: Any) -> Any:
        is_zero = total is start and type(start) is int and start == 0
        if is_zero and isinstance(item, Scalar) and item.dtype != bool:
            return item
        return objects.binary(operator.add, total, item)

    if (rows := rows_of(iterable)) is not None:
        iterable = rows
    if isinstance(iterable, Array) and iterable.dtype.kind == "f" and _may_have_rows(iterable):
        return add(start, operations.apply(np.sum, (iterable,), {"axis": 0}))
    return _fold(iterable, add, start, "total")


def _may_have_rows(x: Array) -> bool:
    return x.ndim > 0 and x.sizes[0] != 0


@replaces(math.fsum)
def _fsum(iterable: Any, /) -> Any:
    items = iterable if isinstance(iterable, Array) else force(calls.call(list, (iterable,), {}))
    return operations.apply(math.fsum, (as_arrays(items),))


@replaces(functools.reduce)
def _reduce(fn: Any, iterable: Any, initial: Any = None) -> Any:
    return _fold(iterable, calls.walked(fn), initial, "reduce")


def _extreme(name: str, beats: Any, *args: Any, key: Any = None, default: Any = UNBOUND) -> Any:
    measure = calls.walked(key) if key else lambda x: x

    def better(best: Any, item: Any) -> Any:
        wins = objects.binary(beats, measure(item), measure(best))
        if isinstance(wins, Array) and any(size != 1 for size in wins.sizes):
            advice = f"For each element, use `np.{name}imum(a, b)`. For one number, `np.{name}(x)`."
            raise ArgumentError(f"Python's `{name}` cannot compare whole arrays", advice)
        test = objects.truth(wins)
        if not isinstance(test, bool) and all(map(_is_plain_number, (best, item))):
            a, b = value(best), value(item)
            if a.type == b.type == INT and key is None:
                return wrap(SIZES[name](ops.as_size(a), ops.as_size(b)))
            type_ = common_type(a.type, b.type) or Tensor((), np.result_type(a.dtype, b.dtype))
            if not any(x.type == INT and x.constant is None for x in (a, b)) or type_.is_float:
                return _select(test, item, best, type_)
        return choose(test, lambda: item, lambda: best)

    iterable = args[0] if len(args) == 1 else args
    iterable = iterable if (rows := rows_of(iterable)) is None else rows
    if default is not UNBOUND and is_walkable(iterable):
        walk = as_walk(iterable)
        found = functools.partial(_fold, walk, better, None, name)
        return choose(objects.truth(walk), found, lambda: default)
    best = _fold(iterable, better, None, name)
    if default is not UNBOUND:
        return choose(identical(best, None), lambda: default, lambda: force(best))
    if best is None:
        raise ValueError(f"`{name}` of an empty sequence")
    return force(best)


def _is_plain_number(x: Any) -> bool:
    return objects.is_number(x) and not promotion.is_subclassed(x)


def _select(test: Scalar, a: Any, b: Any, type_: Tensor) -> Any:
    """`a if test else b` for two numbers, with no branch."""
    variants = [v.type for v in map(promotion.variant_of, (a, b)) if v]
    variant = promotion.variant_type(
        type_, (value(a).type, value(b).type, *variants), (a, b, *variants)
    )
    made = wrap(convert(ops.where(test.value, convert(a, type_), convert(b, type_)), type_))
    if variant:
        with capture_state().scaffold():
            flags = (promotion.has_type(x, variant) for x in (a, b))
            made.variant = promotion.Variant(variant, Scalar(ops.where(test.value, *flags)))
    weak_flags, numbers = zip(weak_path(a), weak_path(b))
    if not type_.weak and (number := join_numbers(*numbers)) is not NEVER:
        with capture_state().scaffold():
            made.weak_path = WeakPath(Scalar(ops.where(test.value, *weak_flags)), number)
    return made


SIZES = {"max": maximum, "min": minimum}
_staged_twin(sum, _sum)
_staged_twin(max, functools.partial(_extreme, "max", operator.gt))
_staged_twin(min, functools.partial(_extreme, "min", operator.lt))


def _search(wanted: bool, iterable: Any) -> Any:
    """`any` looks for a true item and `all` for a false one, and each stops when it has one."""
    if isinstance(iterable, Array) and iterable.ndim == 1:
        found = objects.truth(operations.apply(np.any if wanted else np.all, (iterable,)))
        return as_python_bool(found)
    exits = Exits()

    def consume(item: Any) -> None:
        test = objects.truth(item)
        branch(test if wanted else negate(test), lambda: exits.leave(exits.stop), lambda: None)

    comprehensions.each(iterable, consume, exits)
    return as_python_bool(exits.stop.read() if wanted else negate(exits.stop.read()))


_staged_twin(any, functools.partial(_search, True))
_staged_twin(all, functools.partial(_search, False))


@replaces(sorted)
def _sorted(iterable: Any, *, key: Any = None, reverse: bool = False) -> Any:
    if isinstance(iterable, GrownList):
        keys = methods.added([], calls.call(map, (key, iterable), {})) if key else iterable
        if methods.holds_numbers(keys):
            return methods.in_order(iterable, _order(calls.call(np.array, (keys,), {}), reverse))
    items = list(objects.iterate(iterable))
    keys = list(map(calls.walked(key), items)) if key else list(items)
    try:
        with capture_state().scaffold(), overseen(keys):
            places = sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
        return capture_state().register([items[i] for i in places])
    except UnsupportedError:  # a comparison depends on data
        if not all(map(objects.is_number, keys)):
            problem = "this order depends on data, and the keys are not single numbers"
            raise UnsupportedError(
                problem, "Give `key=` one number, or use `np.argsort`."
            ) from None
    order = _order(operations.apply(np.array, (keys,)), reverse)
    return capture_state().register([subscripts.pick(items, position) for position in order])


def _order(keys: Array, reverse: bool) -> Array:
    with capture_state().scaffold():
        has_nan = np.any(np.isnan(value(operations.apply(np.array, (keys, float)))))
        ops.require(~has_nan, NAN_IN_SORTED, error="value")
    # Sorting the reversed keys and reversing the result keeps ties in order, as Python does.
    order = operations.apply(np.argsort, (keys[::-1] if reverse else keys,), {"kind": "stable"})
    return (keys.shape[0] - 1 - order)[::-1] if reverse else order


def index(items: Any, wanted: Any) -> Any:
    """`items.index(wanted)`"""
    found: Any = -1
    for position, item in reversed(list(enumerate(items))):
        found = choose(objects.equal(item, wanted), lambda k=position: k, lambda k=found: k)  # type: ignore[misc]
    ops.require(value(found) >= 0, "the item is not in the list", error="value")
    return found


def sort(items: list[Any], **options: Any) -> None:
    items[:] = _sorted(items, **options)


METHODS: dict[str, Callable[..., Any]] = {"index": index, "sort": sort}  # of lists and tuples
