"""What the user's code holds for a list that has grown: reading it.

ys[-1]            a variable that the loop carries
ys[k]             a row, or one of the items from before the loop
np.array(ys)      those items, and then the rows as they are
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.sizes import at_most, maximum
from compiler.ir.types import Tensor

from ...arrays import operations
from ...arrays.arrays import Array, Staged, fresh, wrap
from ...arrays.callbacks import Callbacks
from ...state import limits
from ...state.failures import better_peeled
from ...state.slots import StandIn
from ...state.state import capture_state
from ..branches import array_truth, choose
from ..collecting import MAX_LISTED, StagedList
from ..joins import AbstractValue
from ..picks import Picked
from ..sequences import Indexable
from .contents import Contents, contents_of
from .forms import ONE_TYPE, is_grown
from .rows import Rows


class GrownList(StagedList, StandIn):
    """It reads the real list afresh each time, and so is right whatever that now holds."""

    def __init__(self, real: list[Any]) -> None:
        self.real = real

    @staticmethod
    def of(real: list[Any]) -> GrownList:
        known = capture_state().stand_ins
        return known.setdefault(id(real), GrownList(real))

    @property
    def contents(self) -> Contents:
        return contents_of(self.real)

    @property
    def count(self) -> Size:  # type: ignore[override]
        return self.contents.length

    @property
    def name(self) -> str:
        name = capture_state().list_names.get(id(self.real))
        return f"`{name}`" if name else "this list"

    def item(self, position: Size) -> Any:
        """The position must be inside it."""
        x = self.contents
        if x.rows is None:
            return _pick(x.head, position)
        if isinstance(position, int) and position < len(x.head):
            return x.head[position]
        if isinstance(back := x.stored - position, int):
            if back <= 0 or back <= len(x.recent):
                return x.tail[-back] if back <= 0 else x.recent[-back]
            if x.reserved:
                x.reserved.will_look_back(back)

        def after_the_head() -> Any:
            stored = lambda: x.row(position - len(x.head))  # noqa: E731
            later = lambda: _pick(x.tail, position - x.stored)  # noqa: E731
            return _split_at(x.stored, position, stored, later) if x.tail else stored()

        if not x.head:
            return after_the_head()
        return _split_at(len(x.head), position, lambda: _pick(x.head, position), after_the_head)

    def position(self, key: Any, problem: str = "list index out of range") -> Size:
        index = ops.as_size(value(Callbacks.call(operator.index, (key,), {})))
        length = self.count
        if isinstance(index, int) and isinstance(length, int) and not -length <= index < length:
            raise better_peeled(IndexError(problem))
        if not (at_most(index + 1, length) and at_most(-index, length)):
            inside = (value(index) >= -length) & (value(index) < length)
            ops.require(inside, problem, error="index")
        if at_most(0, index) or at_most(index, -1):
            return index if at_most(0, index) else index + length
        with capture_state().scaffold():
            return ops.as_size(np.where(value(index) < 0, value(index + length), value(index)))

    def __getitem__(self, key: Any) -> Any:
        from . import methods

        return methods.sliced(self, key) if type(key) is slice else self.item(self.position(key))

    def preceded_by(self, items: list[Any]) -> GrownList:
        """`items + self`, only to be read. No row is copied."""
        x = self.contents
        return GrownList(replace(x, head=(*items, *x.head), recent=()).as_items())

    def walk(self) -> Indexable:
        """Python's loop would see what is added to the list on the way."""
        length = self.count

        def item(position: Size) -> Any:
            if self.count != length:
                problem = f"the length of {self.name} changes while a loop walks it"
                raise UnsupportedError(problem, "Use `while i < len(...)`, with an index.")
            return self.item(position)

        return Indexable(length, item)

    def __iter__(self) -> Iterator[Any]:
        def items(position: int = 0) -> Iterator[Any]:
            while position < len(self):
                yield self.item(position)
                position += 1

        if len(self) > MAX_LISTED:
            raise self.refusal("Python to take them one by one")
        return limits.counted(items(), len(self))

    def as_array(self) -> Array:
        x = self.contents
        if x.rows is None:
            return _array(x.head)
        parts = [_array(x.head)] if x.head else []
        parts += [_rows_as_array(x), *([_array(x.tail)] if x.tail else [])]
        return operations.apply(np.concatenate, (parts,)) if len(parts) > 1 else parts[0]


def _pick(items: tuple[Any, ...], position: Size) -> Any:
    if isinstance(position := 0 if len(items) == 1 else position, int):
        return items[position]
    if all(isinstance(item, Array) for item in items):  # the position needs no check
        problem = "this index is known only at run time, and the items that it may pick differ"
        return Picked(items, wrap(position), UnsupportedError(problem, ONE_TYPE)).force()
    return Callbacks.call(operator.getitem, (items, wrap(position)), {})


def _split_at(
    border: Size, position: Size, before: Callable[[], Any], after: Callable[[], Any]
) -> Any:
    if at_most(border, position) or at_most(position + 1, border):
        return after() if at_most(border, position) else before()
    try:
        return choose(array_truth(wrap(value(position) < border)), before, after)
    except UnsupportedError as error:  # the first item may be the odd one, such as `[0, 0]`
        raise better_peeled(error) from None


def _array(items: Any) -> Any:
    return Callbacks.call(np.array, (capture_state().register(list(items)),), {})


def _is_full(inner: AbstractValue) -> bool:
    """Whether an inner list is all of its array."""
    return not inner.parts and inner.detail.length == inner.detail.capacity is not None


def _rows_as_array(x: Contents) -> Array:
    rows = x.readable()
    form = x.form
    while form.kind == "node" and is_grown(form) and _is_full(form.parts[0]):
        form = form.parts[0].detail.item
    if isinstance(form.detail, Tensor):
        return fresh(rows.columns()[-1])  # any others are flags
    with capture_state().region():  # only for its type
        like: Staged = Callbacks.call(np.array, (x.row(0),), {})
    type_, count = Tensor(like.sizes, like.dtype), maximum(rows.count, 0)

    def row(position: Size) -> list[Any]:
        return [value(Callbacks.call(np.array, (x.row(position),), {}))]

    return fresh(Rows.empty([type_], count).extended(count, row).storage[0])
