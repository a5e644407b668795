"""The abstract value of a list whose length differs between paths, or between iterations.

    [a]   and   [a, b, c]       →       head: a       each row: b or c       length: carried

Its parts are the forms of the head. Its leaves are theirs, then the number of rows unless that is
known, the storage, and the last few items if a loop reads them.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from compiler import ops
from compiler.ir.nodes import leaves_in
from compiler.ir.op import value
from compiler.ir.polynomials import Size, leaves_of
from compiler.ir.sizes import at_most, is_short, maximum
from compiler.ir.structured import branch
from compiler.ir.types import BOOL, INT, Tensor
from compiler.ir.value import Value

from ...arrays import promotion
from ...state.slots import UNSET
from ...state.state import Poison, capture_state
from .. import joins
from . import boxes, contents, freezing
from .rows import GATHERING, STORING, Rows, doing, storage_types

if TYPE_CHECKING:
    from ..joins import AbstractValue
    from .contents import Contents
    from .plans import Plan, Reservation

ONE_TYPE = "The items that a loop or a branch adds to a list need one shape and one dtype."


@dataclass(frozen=True, eq=False)
class Outline:
    """The `detail` of such a form."""

    item: AbstractValue  # it covers all that follows the head
    length: Size | None  # None if it is carried
    most: Size | None  # as in `Contents`
    capacity: Size | None  # None for a tape
    reserved: Reservation | None = None
    local: Collection[Any] = ()  # of one path: the variables that cannot be mentioned outside it
    sides: tuple[Outline, ...] = ()  # of a join: what has met in it
    plan: Plan | None = None  # of what a loop carries, and then it decides all the sizes

    def outside(self, size: Size | None) -> Size | None:
        """The size, if what follows may build on it. A long one would grow with each join."""
        if size is None or not is_short(size):
            return None
        return None if any(x in self.local for x in leaves_of(size)) else size


def describe(
    x: Contents, name: str, local: Collection[Any], form_of: Callable[[Any], AbstractValue]
) -> AbstractValue:
    assert x.rows is not None
    if _mentions(x.form, local):
        problem = f"the size of the items of {name} depends on a branch or a loop"
        return joins.AbstractValue("lost", Poison(problem, ONE_TYPE))
    most = None if x.most is None else x.most + len(x.tail)
    outline = Outline(_cover([x.form, *map(form_of, x.tail)], name), x.length, most, None)
    outline = replace(outline, reserved=x.reserved, local=local)
    sizes = (outline.outside(size) for size in (x.rows.capacity, x.rows.count))
    capacity = next((size + len(x.tail) for size in sizes if size is not None), None)
    return _made(replace(outline, capacity=capacity), list(map(form_of, x.head)), x)


def _made(outline: Outline, head: list[AbstractValue], *x: Any) -> AbstractValue:
    lost = (form for form in (*head, outline.item) if form.kind == "lost")
    return next(lost, None) or joins.AbstractValue("grown", outline, tuple(head), *x)


def _mentions(form: AbstractValue, local: Collection[Any]) -> bool:
    own: tuple[Any, ...] = (form.detail,) if isinstance(form.detail, Tensor) else ()
    parts = form.parts
    if form.kind == "grown":
        own, parts = (form.detail.length or 0, form.detail.capacity), (*parts, form.detail.item)
    return any(x in local for x in leaves_in(own)) or any(_mentions(p, local) for p in parts)


def _cover(forms: list[AbstractValue], name: str) -> AbstractValue:
    """The form of a row that can hold each of these. It is the first one, if that will do."""
    made = forms[0]
    for form in forms[1:]:
        if form is not made:
            made = joins.join_values(made, _as_row(form, name), f"an item of {name}")
    if made.kind == "lost" and made.detail.advice == joins.SAME_TYPE:
        problem = made.detail.problem.replace(" on one path and ", " and another is ")
        return replace(made, detail=Poison(problem.removesuffix(" on another"), ONE_TYPE))
    return made


def _as_row(form: AbstractValue, name: str) -> AbstractValue:
    """With every number and array as a leaf."""
    if form.kind in ("static", "lost"):
        return form
    if promotion.is_subclassed(form.value):
        return joins.AbstractValue("static", value=form.value)
    if form.kind == "grown":
        if (form := join(form, form, name)).kind == "lost":
            return form
        if form.detail.capacity is None or form.detail.reserved:
            problem = f"the items of {name} are lists of different lengths"
            return joins.AbstractValue("lost", Poison(problem, ONE_TYPE))
    parts = tuple(_as_row(part, name) for part in form.parts)
    lost = next((part for part in parts if part.kind == "lost"), None)
    kind = "array" if form.kind == "contents" else form.kind
    return lost or replace(form, kind=kind, parts=parts, value=joins.VARIES, is_old=False)


def is_grown(node: AbstractValue) -> bool:
    return len(node.parts) == 1 and node.parts[0].kind == "grown"


def of_list(node: AbstractValue) -> AbstractValue:
    """The form of what a list holds, from that of the list."""
    if is_grown(node):
        return node.parts[0]
    count = len(node.parts)
    return joins.AbstractValue("grown", Outline(joins.NOTHING, count, count, 0), node.parts, None)


def join(a: AbstractValue, b: AbstractValue, name: str) -> AbstractValue:
    """It gives `a` itself if that covers `b`."""
    head = [joins.join_values(p, q, name) for p, q in zip(a.parts, b.parts)]
    old, new, count = a.detail, b.detail, len(head)
    item = _cover([old.item, *a.parts[count:], *b.parts[count:], new.item], name)
    if old.plan:
        old.plan.end, old.plan.head = new, count
        outline = replace(old, item=item)
    else:
        lengths = {side.outside(side.length) for side in (old, new)}
        most = _larger(old.outside(old.most), new.outside(new.most))
        capacity = _larger(*(_room(form, count) for form in (a, b)))
        reserved = _common(old.reserved, new.reserved)
        length = lengths.pop() if len(lengths) == 1 else None
        outline = Outline(item, length, most, capacity, reserved, sides=(old, new))
    sizes = operator.attrgetter("length", "most", "capacity", "reserved")
    is_same = item is old.item and count == len(a.parts) and sizes(old) == sizes(outline)
    if is_same and a.value is joins.VARIES and all(map(operator.is_, head, a.parts)):
        return a
    return _made(outline, head)


def _common(a: Reservation | None, b: Reservation | None) -> Reservation | None:
    """Only an elastic one holds both without a copy, so any other becomes that in its next pass."""
    if a is b:
        return a
    for reserved in filter(None, (a, b)):
        reserved.is_replaced = True
    return next(filter(is_boxed, (a, b)), None)


def _larger(a: Size | None, b: Size | None) -> Size | None:
    return None if a is None or b is None else maximum(a, b)


def _room(form: AbstractValue, head: int) -> Size | None:
    return None if form.detail.capacity is None else form.detail.capacity + len(form.parts) - head


def loosen(form: AbstractValue) -> AbstractValue:
    if form.value is joins.VARIES:
        return form
    made = join(form, form, "this list")
    if made.kind == "lost":
        return made
    return _made(replace(made.detail, sides=()), list(map(joins.loosen, made.parts)))


def types_of(form: AbstractValue) -> tuple[Tensor, ...]:
    return tuple(type_ or BOOL for type_, _ in joins.leaves(form))


def capacity_of(form: AbstractValue) -> Size | None:
    reserved = form.detail.reserved
    return reserved.room(len(form.parts)) if reserved else form.detail.capacity


def is_boxed(reserved: Reservation | None) -> bool:
    return reserved is not None and reserved.is_boxed


def _storage_types(form: AbstractValue) -> list[Any]:
    of = boxes.box_types if is_boxed(form.detail.reserved) else storage_types
    return of(types_of(form.detail.item), capacity_of(form))


def depth_of(form: AbstractValue) -> int:
    return form.detail.reserved.depth if form.detail.reserved else 0


def recent_form(form: AbstractValue, name: str = "this list") -> AbstractValue:
    """Of the last few items, which at first are those of the head."""
    return _cover([form.detail.item, *form.parts[-depth_of(form) :]], name)


def leaves(form: AbstractValue, x: Any, is_row: bool = False) -> Iterator[tuple[Any, Any]]:
    outline, depth = form.detail, depth_of(form)
    for k, part in enumerate(form.parts):
        yield from joins.leaves(part, x if x is UNSET else x.head[k], is_row)
    counts = [INT] * ((outline.plan or outline).length is None)
    types = [*counts, *_storage_types(form)]
    types += types_of(recent_form(form)) * depth if depth else ()
    if x is UNSET:
        yield from ((type_, UNSET) for type_ in types)
        return
    # These are read first, so that the rows are dead afterwards and can be written in place.
    recent = [y for back in range(depth, 0, -1) for y in _from_the_end(x, back, recent_form(form))]
    rows = stored(form, x)
    storage = boxes.boxed(rows, capacity_of(form)) if is_boxed(outline.reserved) else rows.storage
    found = [*[value(rows.count)] * len(counts), *storage, *recent]
    yield from zip(types, found, strict=True)


def to_store(form: AbstractValue, x: Contents) -> tuple[Any, ...]:
    """The items of which the join makes copies."""
    return *x.head[max(len(form.parts) - depth_of(form), 0) :], *x.tail


def stored(form: AbstractValue, x: Contents) -> Rows:
    """All that follows the head of `form`, as rows of its kind."""
    item, capacity, extra = form.detail.item, capacity_of(form), x.head[len(form.parts) :]
    is_alike = x.rows is not None and joins.join_values(x.form, item, "") is x.form
    if is_boxed(form.detail.reserved):  # any capacity will do
        has_arrays = x.rows is not None and x.rows.capacity is not None
        is_kept = has_arrays and is_alike and not extra
        if x.rows and is_kept and (capacity is not None or not x.tail):
            return _with_items(boxes.with_room(x.rows, len(x.tail)), item, x.tail)
        capacity = maximum(x.length - len(form.parts), 0)
    is_own = x.reserved is form.detail.reserved or capacity is not None  # a tape is read only once
    if x.rows and is_alike and is_own and not extra and x.rows.capacity == capacity:
        rows = x.rows
    else:
        rows = Rows.empty(types_of(item), capacity)
        rows = _with_items(rows, item, extra)
        if x.rows:
            rows = _with_old_rows(rows, x, item, is_alike, x.reserved is form.detail.reserved)
    return _with_items(rows, item, x.tail)


def _with_items(rows: Rows, form: AbstractValue, items: tuple[Any, ...]) -> Rows:
    with doing(STORING):
        for item in items:
            rows = rows.appended(contents.leaves_of_item(form, item))
    return rows


def _with_old_rows(
    rows: Rows, x: Contents, item: AbstractValue, is_alike: bool, takes_over: bool
) -> Rows:
    old = x.rows if takes_over else x.readable()
    assert old is not None
    old = old.in_arrays(old.count) if old.capacity is None else old
    if is_alike:
        return rows.followed_by(old)
    return rows.extended(
        old.count, lambda i: contents.leaves_of_item(item, contents.item_from(x.form, old.get(i)))
    )


def _from_the_end(x: Contents, back: int, form: AbstractValue) -> list[Value]:
    """The leaves of `x[-back]`, or zeros if there is no such item."""
    leaves_of = functools.partial(contents.leaves_of_item, form, is_row=False)
    at_hand = (*x.recent, *x.tail) if x.rows else x.head
    if back <= len(at_hand) or x.rows is None:
        return leaves_of(at_hand[-back] if back <= len(at_hand) else UNSET)
    back, count = back - len(x.tail), x.rows.count

    def with_at_most(rows: int) -> list[Value]:
        def found() -> list[Value]:
            if rows == back:
                return leaves_of(x.row(count - back))
            return leaves_of(x.head[rows - back] if back - rows <= len(x.head) else UNSET)

        if at_most(rows, count):
            return found()
        if at_most(count + 1, rows):
            return with_at_most(rows - 1)
        with capture_state().scaffold():
            return branch(value(count) >= rows, found, lambda: with_at_most(rows - 1))

    return with_at_most(back)


def rebuild(form: AbstractValue, operands: Iterator[Value], name: str | None) -> Contents:
    outline, now = form.detail, form.detail.plan or form.detail

    def take(count: int, label: str) -> list[Value]:
        return [next(operands).named(name and name + label) for _ in range(count)]

    head = [joins.rebuild(p, operands, name and f"{name}_{k}") for k, p in enumerate(form.parts)]
    counts = take(now.length is None, "_count")
    count = maximum(ops.as_size(counts[0]), 0) if counts else now.length - len(head)
    types, capacity = types_of(outline.item), capacity_of(form)
    plan, in_a_box, recent = outline.plan, is_boxed(outline.reserved), []
    storage = take(1, "_room") + take(1, "_tape") if in_a_box and types else []
    arrays = take(len(_storage_types(form)) - len(storage), "_tape" * (capacity is None))
    rows, storage = Rows(types, count, capacity, tuple(arrays)), storage + arrays
    for back in range(depth_of(form), 0, -1):
        last = recent_form(form)
        found = take(len(types_of(last)), "_last" if back == 1 else f"_last{back}")
        recent.append(contents.item_from(last, found))
    reserved = plan.in_force if plan else outline.reserved
    if plan and not plan.loop.is_over:  # an iteration begins only while the rows are in the slots
        plan.begin(len(head), counts, storage, rows)
    elif in_a_box or (capacity is None and reserved is None):
        with doing(GATHERING):
            if in_a_box:
                rows = boxes.unboxed(types, count, capacity, storage)
            rows = rows if reserved else rows.trimmed() if in_a_box else rows.in_arrays(count)
        for column in rows.storage:
            column.named(name)
    most = len(head) + count if now.most is None and reserved is None else now.most
    return contents.Contents(tuple(head), rows, outline.item, (), tuple(recent), most, reserved)


def cover_of(x: Contents, name: str, *others: Any) -> AbstractValue:
    forms = [joins.describe(item, name) for item in (*x.head, *x.tail, *others)]
    return _cover([x.form or joins.NOTHING, *forms], name)


def as_rows(x: Contents, name: str, *others: Any) -> Contents:
    """The same items, all of them in rows, which could hold these others too."""
    if x.rows:
        x.readable()
    if (item := cover_of(x, name, *others)).kind == "lost":
        item.detail.force()
    freezing.freeze((*x.head, *x.tail, *others))
    reserved = None if x.head else x.reserved
    has_room = x.rows and not x.head and not x.tail
    capacity = x.rows.capacity if x.rows and has_room else x.length
    rows = stored(_made(Outline(item, None, None, capacity, reserved), []), x)
    most = x.length if x.rows is None else None if x.most is None else x.most + len(x.tail)
    return contents.Contents((), rows, item, most=most, reserved=reserved)
