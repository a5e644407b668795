"""The methods and operators of a list that has grown.

ys.append(y)          emits nothing: `y` waits in the tail
ys.extend(rows)       a loop of appends, and so is a slice
ys.remove(y)          Python's own, once the items are in the real list again
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.sizes import is_static, maximum, minimum
from compiler.ops.keys import Span, resolve_slice

from ...arrays import operations
from ...arrays.arrays import wrap
from ...arrays.callbacks import Callbacks
from ...state.long_sizes import as_variable
from ...state.slots import UNBOUND, force, real
from ...state.state import capture_state
from ..branches import Exits
from ..joins import describe
from ..loops import SHORT, Loop, run_for
from ..sequences import Indexable, is_walkable
from . import forms
from .contents import Contents, contents_of, leaves_of_item
from .lists import GrownList
from .rows import Rows


def attribute(items: GrownList, name: str) -> Any:
    if name == "__class__" or not hasattr(list, name):
        return getattr([], name)
    return functools.partial(METHODS.get(name) or functools.partial(by_python, name), items)


def _become(items: GrownList, contents: Contents) -> None:
    capture_state().check_resizable(items.real, items.name)
    items.real[:] = contents.as_items()


def _new(contents: Contents) -> Any:
    return force(capture_state().register(contents.as_items()))


def by_python(name: str, items: GrownList, /, *args: Any, **kwargs: Any) -> Any:
    plain = items.as_list(f"`.{name}`")
    if name not in ("index", "count"):
        _become(items, Contents(tuple(plain)))
        plain = items.real
    return Callbacks.call(getattr(plain, name), args, kwargs)


def append(items: GrownList, item: Any) -> None:
    _become(items, items.contents.appended(real(item)))


def extend(items: GrownList, more: Any) -> GrownList:
    more = copy(items) if more is items else more
    if is_walkable(more):
        run_for(more, Loop(functools.partial(append, items), Exits()), iter)
    elif isinstance(more := force(Callbacks.call(list, (more,), {})), Indexable):
        extend(items, more)
    else:
        _become(items, items.contents.appended(*more))
    return items


def copy(items: GrownList) -> Any:
    if items.contents.rows:
        items.contents.readable()
    return _new(replace(items.contents, reserved=None))


def added(a: Any, b: Any) -> Any:
    """`a + b`"""
    first = copy(a) if isinstance(a, GrownList) else capture_state().register([])
    made = first if isinstance(first, GrownList) else GrownList.of(first)
    for more in (b,) if isinstance(a, GrownList) else (a, b):
        extend(made, more)
    return force(made.real)


def sliced(items: GrownList, key: slice) -> Any:
    if all(part is None for part in (key.start, key.stop, key.step)):
        return copy(items)
    x, bounds = items.contents, (key.start, key.stop, key.step)
    start, stop, step = (None if part is None else ops.as_size(value(part)) for part in bounds)
    if step is not None and not (isinstance(step, int) and step):
        ops.require(value(step) > 0, "the step of this slice must be above zero", error="value")
    span = resolve_slice(start, stop, 1 if step is None else step, x.length)
    first, count = span.start, span.size
    if not isinstance(first, int):  # as sizes, these would nest deeper with each slice
        first, count = _as_variable(first), _as_variable(count)
    is_few = isinstance(count, int) and count <= SHORT
    if not is_few and (found := _rows_at(x, Span(first, count, span.step), items.name)):
        return _new(found)
    made = GrownList.of(capture_state().register([]))
    extend(made, Indexable(count, lambda i: items.item(first + span.step * i)))
    return force(made.real)


def _as_variable(size: Size) -> Size:
    return size if is_static(size) else maximum(as_variable(size), 0)


def _rows_at(x: Contents, span: Span, name: str) -> Contents | None:
    """A slice as one operation on each array, if the items that it may take are alike."""
    first, count, step = span
    if x.rows is None or not isinstance(step, int):
        return None
    if step > 0 and isinstance(first, int):
        skipped = min(first, len(x.head))
        x, first = replace(x, head=x.head[skipped:]), first - skipped
    if x.head or x.tail:
        if forms.cover_of(x, name).kind == "lost":
            return None
        # Only the rows in between are copied, to join the other items.
        rows = x.readable()
        ends = first - len(x.head), first - len(x.head) + step * (count - 1)
        low, high = ends if step > 0 else ends[::-1]
        low = _as_variable(minimum(maximum(low, 0), rows.count))
        size = _as_variable(maximum(minimum(high + 1, rows.count) - low, 0))
        between = Contents(x.head, rows.within(Span(low, size, 1)), x.form, x.tail)
        x, first = forms.as_rows(between, name), first - low
    return Contents((), x.readable().within(Span(first, count, step)), x.form, most=count)


def _edit(items: GrownList, change: Callable[[Contents, Rows], Rows], *new: Any) -> None:
    x = forms.as_rows(items.contents, items.name, *new)
    _become(items, replace(x, rows=change(x, x.readable())))


def set_item(items: GrownList, key: Any, new: Any) -> None:
    if type(key) is slice:
        name, args = ("__delitem__", ()) if new is UNBOUND else ("__setitem__", (new,))
        return by_python(name, items, key, *args)
    if new is UNBOUND:
        return pop(items, key)
    x, position = items.contents, items.position(key, "list assignment index out of range")
    if isinstance(position, int) and position < len(x.head):
        head = (*x.head[:position], new, *x.head[position + 1 :])
        _become(items, replace(x, head=head, recent=()))
    elif isinstance(place := position - x.stored, int) and place >= 0:
        _become(items, replace(x, tail=(*x.tail[:place], new, *x.tail[place + 1 :])))
    else:
        _edit(items, lambda x, rows: rows.put(position, leaves_of_item(x.form, new)), new)


def pop(items: GrownList, index: Any = -1) -> Any:
    x, position = items.contents, items.position(index, "pop index out of range")
    is_last = position == x.length - 1
    if x.rows is None and isinstance(position, int):
        _become(items, Contents((*x.head[:position], *x.head[position + 1 :])))
        return x.head[position]
    if is_last and x.tail:
        _become(items, replace(x, tail=x.tail[:-1]))
        return x.tail[-1]

    def shorter(_: Contents, rows: Rows) -> Rows:
        count = maximum(rows.count - 1, 0)
        if is_last:
            return replace(rows, count=count)
        return rows.moved(lambda k: k + (k >= position), count)

    found = items.item(position)
    _edit(items, shorter)
    return found


def insert(items: GrownList, index: Any, item: Any) -> None:
    last = items.count
    position = resolve_slice(ops.as_size(value(index)), None, 1, last).start
    append(items, item)
    if position != last:
        source = lambda k: np.where(k == value(position), value(last), k - (k > position))  # noqa: E731
        _edit(items, lambda _, rows: rows.moved(source, rows.count))


def reverse(items: GrownList) -> None:
    _edit(items, lambda _, rows: rows.moved(lambda k: value(rows.count - 1) - k, rows.count))


def _of_numbers(name: str, items: GrownList, /, *args: Any, **kwargs: Any) -> Any:
    """`index` and `count`, as array operations where those can do it."""
    if kwargs or len(args) != 1 or not holds_numbers(items):
        return by_python(name, items, *args, **kwargs)
    matches = value(operations.apply(operator.eq, (items.as_array(), *args)))
    if name == "count":
        return wrap(ops.weaken(matches.sum()))
    ops.require(matches.any(), "the item is not in the list", error="value")
    return wrap(ops.weaken(matches.argmax()))


def holds_numbers(x: Any) -> bool:
    if not isinstance(x, GrownList) or x.contents.rows is None:
        return False
    others = (describe(item, "") for item in (*x.contents.head, *x.contents.tail))
    return all(form.kind == "number" for form in (x.contents.form, *others))


def in_order(items: GrownList, order: Any) -> Any:
    """A new list, of the items at these positions."""
    return added([], Indexable(items.count, lambda i: items.item(ops.as_size(order[wrap(i)]))))


def sort(items: GrownList, **options: Any) -> None:
    _become(items, contents_of(real(Callbacks.call(sorted, (items,), options))))


def reorder(items: GrownList, order: Any) -> None:
    _become(items, contents_of(real(in_order(items, order))))


def _extend(items: GrownList, more: Any) -> None:
    extend(items, more)


METHODS: dict[str, Callable[..., Any]] = {
    "append": append,
    "clear": lambda items: _become(items, Contents(())),
    "copy": copy,
    "count": functools.partial(_of_numbers, "count"),
    "index": functools.partial(_of_numbers, "index"),
    "sort": sort,
    "extend": _extend,
    "insert": insert,
    "pop": pop,
    "reverse": reverse,
    "__iadd__": extend,
    "__len__": lambda items: wrap(items.count),
    "__getitem__": operator.getitem,
}
