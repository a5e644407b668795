"""A list of numbers that comes in as arrays. The user's code gets it as a list that has grown."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.pytrees.packing import Packed, width_of
from compiler.ir.pytrees.trees import LIST, TUPLE
from compiler.ir.types import FLOAT, INT, Tensor

from ...arrays.callbacks import Callbacks
from ...arrays.weak_paths import NEVER, UNKNOWN
from ...state.slots import is_unlisted, real
from ...state.state import capture_state
from ..joins import AbstractValue
from . import forms
from .contents import Contents, contents_of
from .rows import Rows


def unpacked(x: Packed, name: str | None = None) -> list[Any]:
    """The real list. It is not registered, since it may stand for one from outside."""
    if any(column is None for column in x.values()):
        raise UnsupportedError("a part of this list has no derivative")
    columns = tuple(value(column).named(name) for column in x.values())
    form, count = _form_of(x.layout, iter(columns), 1), columns[0].shape[0]
    rows = Rows(forms.types_of(form), count, count, columns)
    made = [Contents((), rows, form, most=count, packed=x)]
    capture_state().list_names.update({id(made): name} if name else {})
    return made


def _form_of(layout: Any, columns: Iterator[Any], axis: int) -> AbstractValue:
    match layout:
        case ("tuple", *parts):
            return AbstractValue("node", TUPLE, tuple(_form_of(p, columns, axis) for p in parts))
        case ("list", inner):
            own = [next(columns) for _ in range(width_of(inner))]
            item, length = _form_of(inner, iter(own), axis + 1), own[0].shape[axis]
            grown = AbstractValue("grown", forms.Outline(item, length, length, length))
            return AbstractValue("node", LIST, (grown,))
    *_, column = (next(columns) for _ in range(width_of(layout)))
    if column.ndim != axis:  # as in a Jacobian
        raise UnsupportedError("this derivative by a list is no list of numbers")
    if layout == "mixed":
        return AbstractValue("number", FLOAT, variant=INT, weak=UNKNOWN)
    is_weak = layout == "python"
    return AbstractValue(
        "number", Tensor((), column.dtype, is_weak), weak=UNKNOWN if is_weak else NEVER
    )


def packed_floats(x: Any) -> Packed | None:
    """The columns of a list that came as such and is unchanged, if it holds only floats."""
    held = contents_of(x) if is_unlisted(x := real(x)) else Contents(())
    if held.packed is None or held.head or held.tail or held.rows.count != held.rows.capacity:  # type: ignore[union-attr]
        return None
    found = held.packed
    found = Packed.of("python", [found[1]]) if found.layout == "mixed" else found
    return found if all(column.dtype.kind == "f" for column in found.values()) else None


Callbacks.unpacked = unpacked
