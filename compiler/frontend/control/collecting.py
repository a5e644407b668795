"""A long list comprehension, as one loop that fills an array.

    [f(row) for row in x]        →        for i in range(n):
                                              items[i] = f(x[i])

The list holds the rows of that array, and `np.array` or `sum` of the list takes the array itself.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.builder import current
from compiler.ir.nodes import Block, Var, index_var, leaves_in
from compiler.ir.op import emit, value
from compiler.ir.polynomials import Size, size_of
from compiler.ir.pytrees.trees import split, tree_leaves, tree_refill
from compiler.ir.structured import for_loop
from compiler.ir.types import Tensor
from compiler.ir.value import Value

from ..arrays import operations, promotion
from ..arrays.arrays import Array, Staged, fresh, needs_no_walk, wrap
from ..state.limits import MAX_STEPS, MAX_UNROLLED, counted
from ..state.slots import force, tick
from ..state.state import Kind, capture_state
from . import joins
from .sequences import Indexable

LONG = 32  # a comprehension of more items than this is not unrolled, if it works on data
MAX_LISTED = 2_000  # beyond this, the rows are not put in a Python list
UNKNOWN = "has a length that is known only at run time, which is too late"
# The axis along which each joins its items, and the shape that it first gives to each.
JOINS: dict[Any, Any] = {
    np.concatenate: None,
    np.block: None,
    np.hstack: (1, lambda *sizes: sizes or (1,)),
    np.vstack: (0, lambda *sizes: (1,) * (2 - len(sizes)) + sizes),
    np.column_stack: (1, lambda *sizes: sizes + (1,) * (2 - len(sizes))),
    np.dstack: (2, lambda *sizes: (1,) * (2 - len(sizes)) + sizes + (1,) * (len(sizes) < 3)),
}


class StagedList(Indexable):
    """A list whose items Python does not hold."""

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def as_array(self) -> Array:
        raise NotImplementedError

    @property
    def is_listable(self) -> bool:
        return isinstance(self.count, int) and self.count <= MAX_LISTED

    def as_list(self, use: str) -> list[Any]:
        """A new real list of the same items."""
        if not self.is_listable:
            raise self.refusal(use)
        return capture_state().register(list(self))

    def refusal(self, use: str) -> UnsupportedError:
        why = f"has {self.length:,} items, too many" if isinstance(self.length, int) else UNKNOWN
        return UnsupportedError(
            f"this list {why} for {use}", "Make an array of it, with `np.array(...)`."
        )


class CollectedList(StagedList):
    """A list whose items are the rows of arrays: one array for each leaf of an item."""

    def __init__(self, count: Size, like: Any, columns: list[Array]) -> None:
        super().__init__(count, lambda i: self[wrap(i)])
        self.like, self.columns = like, columns  # `like` is an item, with types for its leaves

    def __getitem__(self, key: Any) -> Any:
        return _fleeting(self.make(key))

    def make(self, key: Any) -> Any:
        picked = [column[key] for column in self.columns]
        if isinstance(key, slice):
            return CollectedList(picked[0].sizes[0], self.like, picked)
        items = map(_as_item, picked, tree_leaves(self.like))
        return wrap(tree_refill(self.like, items))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(name)
        raise self.refusal(f"`.{name}`")

    def as_array(self) -> Array:
        def stacked(part: Any) -> Any:
            if not isinstance(part, (list, tuple)):
                return part
            return operations.apply(np.stack, ([stacked(item) for item in part], 1))

        return stacked(tree_refill(self.like, self.columns))


def _fleeting(item: Any) -> Any:
    """An item is made anew for each read, so a change to its lists or dicts would be lost."""
    if parts := split(item):
        capture_state().fleeting.add(id(item))
        for part in parts[1]:
            _fleeting(part)
    return item


def _as_item(x: Any, type_: Tensor | _Nested) -> Any:
    if isinstance(type_, _Nested):
        return listed(CollectedList(x.sizes[0], type_.like, [x]))
    return ops.weaken(value(x)) if type_.weak else x


class _Nested:
    """In `Rows.like`: an inner list that is itself the rows of an array."""

    def __init__(self, like: Any) -> None:
        self.like = like


def collect(walk: Indexable, element: Callable[[Any], Any], name: str, key: Hashable = None) -> Any:
    """`[element(item) for item in walk]`, or None if it cannot be one loop, or need not be.

    The rows are copies. If a write shows that to matter, `key` becomes a hint to unroll it.
    """
    state, index, start = capture_state(), index_var(walk.count, name), tick()
    origin = current().origin
    with state.region(Kind.DATA, start) as region:
        item = element(walk.item(size_of(index)))
        can_unroll = key is not None and isinstance(walk.count, int) and walk.count <= MAX_UNROLLED
        if not _is_made_anew(item, start, set(), can_unroll):
            return None
        item = _fold_inner(item)
        leaves = list(tree_leaves(item))
        found = [x.columns[0] if isinstance(x, CollectedList) else x for x in leaves]
        if not found or not all(isinstance(x, (Staged, *joins.NUMBERS)) for x in found):
            return None
        for x in filter(promotion.narrow_variant, found):  # a column has one dtype
            if can_unroll:
                return None
            promotion.forbid_variant(x)
        values = [value(x) for x in found]
    current().origin = origin
    body = Block((index,), tuple(region.bindings), tuple(x.atom for x in values))
    changes = [slot for slot, x in region.changes.items() if x is not region.saved[slot]]
    sizes = {leaf for x in values for leaf in leaves_in(x.type)}
    if changes or not sizes.isdisjoint(body.defined()):
        return None
    if (
        isinstance(walk.count, int)
        and walk.count < MAX_STEPS // 4
        and not any(map(_is_data, body.reads))
    ):
        return None  # Python can work the items out, and may need to know them
    types = [Tensor((walk.length, *x.shape), x.dtype) for x in values]
    params = [Var(type_) for type_ in types]
    with state.inside(region):
        filled = [ops.assign(Value(p), value(index), x).atom for p, x in zip(params, values)]
    block = Block((index, *params), tuple(region.bindings), tuple(filled))
    with state.scaffold():
        empty = [ops.zeros(type_.shape, type_.dtype) for type_ in types]
        results = emit(for_loop, types, [walk.count, *empty], [block], reverse=False)
    columns = [fresh(result) for result in results]
    arrays = [(column, x) for column, x in zip(columns, found) if isinstance(x, Array)]
    for column, x in arrays:
        reach = {x.buffer, *x.buffer.aliases}
        older = {buffer for buffer in reach if buffer.born < start}
        column.buffer.may_alias(older | {other.buffer for other, y in arrays if y.buffer in reach})
        column.buffer.hint, column.buffer.overlaps = key, bool(older) or x.buffer.overlaps
        column.buffer.address = () if column.buffer.overlaps or column.buffer.aliases else None
        column.layout = x.layout
    like = (
        _Nested(x.like) if isinstance(x, CollectedList) else v.type for x, v in zip(leaves, values)
    )
    return listed(CollectedList(walk.length, tree_refill(item, like), columns))


def _is_made_anew(item: Any, start: int, seen: set[int], can_unroll: bool) -> bool:
    """Whether no part of an item is one object with a part of another item, or of itself."""
    if isinstance(item, Array):
        return item.born > start or not can_unroll
    parts = split(item)
    if parts and not isinstance(item, tuple):
        if capture_state().birth(item) < start or id(item) in seen:
            return False
        seen.add(id(item))
    return not parts or all(_is_made_anew(x, start, seen, can_unroll) for x in parts[1])


def _is_data(leaf: Any) -> bool:
    binding = current().definitions.get(leaf)
    return binding is None or binding.id not in capture_state().scaffolding or bool(binding.uses)


def _fold_inner(item: Any) -> Any:
    """An item, with Rows in place of each inner list that was collected into one array."""
    rows = rows_of(item)
    if isinstance(rows, CollectedList):
        return rows if not split(rows.like) else _fold_inner(list(rows))
    parts = split(item)
    return item if parts is None else parts[0].build(map(_fold_inner, parts[1]))


def listed(rows: CollectedList) -> Any:
    """A real list, where its length allows."""
    if not isinstance(rows.count, int) or not rows.is_listable:
        return capture_state().register(rows)
    with capture_state().scaffold():
        items = capture_state().register(
            list(counted(map(rows.make, range(rows.count)), rows.count))
        )
    capture_state().collected[id(items)] = rows, tuple(tree_leaves(items))
    return items


def rows_of(x: Any) -> StagedList | None:
    """The arrays behind a list that `collect` made, unless the list has changed since."""
    if id(x := force(x)) not in capture_state().collected:
        return x if isinstance(x, StagedList) else None
    rows, before = capture_state().collected[id(x)]
    after = tuple(tree_leaves(x))
    return rows if len(before) == len(after) and all(map(operator.is_, before, after)) else None


def holds_arrays(x: Any) -> bool:
    """Of a list that `collect` has just made."""
    rows = rows_of(x)
    return isinstance(rows, CollectedList) and any(column.ndim > 1 for column in rows.columns)


def for_numpy(function: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The same call of NumPy, with one array in place of each staged list."""
    kwargs.update({key: as_arrays(x) for key, x in kwargs.items()})
    if function in JOINS and args and (rows := rows_of(args[0])) is not None:
        options = dict(zip(("axis", "out"), args[1:])) | kwargs
        axis = options.pop("axis", 0)
        if options or function is np.block:
            return function, [list(rows), *args[1:]]
        kwargs.clear()
        return np.asarray, [_joined(function, rows.as_array().copy(), axis)]
    return function, list(map(as_arrays, args))


def as_arrays(x: Any) -> Any:
    x = list(x) if isinstance(x, deque) else x
    if type(x) not in (list, tuple) and not isinstance(x, StagedList):
        return x
    if (rows := rows_of(x)) is not None:
        return rows.as_array().copy()
    items = x if needs_no_walk(x) else list(map(as_arrays, x))
    return x if all(map(operator.is_, items, x)) else type(x)(items)


def _joined(function: Any, whole: Any, axis: Any) -> Any:
    """`function` of the rows of an array."""
    count, rank = whole.shape[0], whole.ndim - 1
    if function is np.concatenate and axis is None:
        return whole.reshape(-1)
    if function is np.concatenate and not rank:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    if function is not np.concatenate:
        axis, widen = JOINS[function]
        whole = whole.reshape(count, *widen(*whole.shape[1:]))
        axis = min(axis, whole.ndim - 2)
    axis = ops.as_axis(axis, whole.ndim - 1)
    sizes = list(whole.shape[1:])
    sizes[axis] = sizes[axis] * count
    return operations.apply(np.moveaxis, (whole, 0, axis)).reshape(*sizes)
