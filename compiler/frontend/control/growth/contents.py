"""What a list holds once Python cannot hold its items.

    xs = [x0]                     head:    x0, which is still the very object
    for ...: xs.append(x)         rows:    each x
    xs.append(y)                  tail:    y, until paths next meet

The real list stays, so every reference to it sees each change. Its one item is this record.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.pytrees.packing import Packed
from compiler.ir.pytrees.trees import LIST, Leaf, split, tree_leaves
from compiler.ir.types import Shape, Tensor
from compiler.ir.value import Value

from ...arrays.weak_paths import NEVER, UNKNOWN
from ...state.slots import Lost, Unlisted, is_unlisted
from ...state.state import Poison, capture_state
from .. import joins
from . import forms, freezing
from .rows import Rows

if TYPE_CHECKING:
    from ..collecting import CollectedList
    from ..joins import AbstractValue
    from .plans import Reservation


@dataclass(frozen=True, eq=False, repr=False)
class Contents(Unlisted, Leaf):
    head: tuple[Any, ...]
    rows: Rows | None = None
    form: Any = None  # of each of the rows
    tail: tuple[Any, ...] = ()
    recent: tuple[Any, ...] = ()  # the last items before the tail, which a loop also carries
    most: Size | None = None  # a bound on any length that it has had, without the tail
    reserved: Reservation | None = None  # by a loop that is being staged
    packed: Packed | None = None  # what the rows came in as, if they are an input

    def stand_in(self, holder: list[Any]) -> Any:
        from .lists import GrownList

        return GrownList.of(holder)

    @property
    def stored(self) -> Size:
        """The number of items before the tail."""
        return len(self.head) + (self.rows.count if self.rows else 0)

    @property
    def length(self) -> Size:
        return self.stored + len(self.tail)

    def appended(self, *items: Any) -> Contents:
        if self.rows is None:
            return Contents((*self.head, *items))
        return replace(self, tail=(*self.tail, *items))

    def readable(self) -> Rows:
        """The rows, in arrays."""
        assert self.rows is not None
        if self.reserved:
            self.reserved.will_read()
        return self.rows

    def row(self, position: Size) -> Any:
        return item_from(self.form, self.readable().get(position))

    def leaves(self) -> list[Any]:
        """With a zero for each column."""
        zeros = [type_.dtype.type(0) for type_ in self.rows.leaves] if self.rows else []
        return list(tree_leaves((self.head, zeros, self.tail)))

    def as_items(self) -> list[Any]:
        """What the real list holds."""
        return list(self.head) if self.rows is None else [self]


def contents_of(items: Any) -> Contents:
    """Of a real list, or of the value of its slot."""
    if not is_unlisted(items):
        return Contents(tuple(items))
    return items[0].why.force() if isinstance(items[0], Lost) else items[0]


def of_collected(x: CollectedList) -> Contents | Lost:
    """The rows of a long comprehension are those of a list that a loop has filled."""
    for column in x.columns:
        if isinstance(column.buffer.cell_contents, Poison):
            return Lost(column.buffer.cell_contents)
    columns = tuple(map(value, x.columns))
    form = _form_of(x.like, iter([column.shape[1:] for column in columns]))
    return Contents(
        (), Rows(forms.types_of(form), x.length, x.length, columns), form, most=x.length
    )


def _form_of(like: Any, shapes: Iterator[Shape]) -> AbstractValue:
    if parts := split(like):
        return joins.AbstractValue("node", parts[0], tuple(_form_of(x, shapes) for x in parts[1]))
    shape = next(shapes)
    if isinstance(like, Tensor):
        weak = UNKNOWN if like.weak else NEVER
        return joins.AbstractValue("array" if shape else "number", like, weak=weak)
    outline = forms.Outline(_form_of(like.like, iter([shape[1:]])), shape[0], shape[0], shape[0])
    return joins.AbstractValue("node", LIST, (joins.AbstractValue("grown", outline),))


def item_from(form: AbstractValue, leaves: list[Value]) -> Any:
    return freezing.freeze(joins.rebuild(form, iter(leaves), None))


def leaves_of_item(form: AbstractValue, item: Any, is_row: bool = True) -> list[Value]:
    with capture_state().scaffold():
        return [joins.convert(x, type_) for type_, x in joins.leaves(form, item, is_row)]
