"""A staged list on its way to Python, as a result, an effect or an argument of `print`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from compiler.ir.op import value
from compiler.ir.pytrees.trees import Container
from compiler.ir.value import Value

from ...state.state import capture_state
from ..collecting import StagedList
from ..joins import AbstractValue, split_object
from . import forms
from .contents import contents_of


class Exported(NamedTuple):
    """The arguments of `ir.pytrees.columns.as_list`."""

    head: tuple[Any, ...]
    layout: Any
    length: Value  # of the columns
    columns: tuple[Value, ...]
    tail: tuple[Any, ...]


def exported(items: StagedList) -> Exported:
    columns: list[Value] = []
    x = contents_of(split_object(items)[1])  # type: ignore[index]
    if x.rows is None:
        return Exported(x.head, ("same", None), value(0), (), ())
    layout = _of_form(x.form, iter(x.readable().storage), columns)
    return Exported(x.head, layout, value(x.rows.count), tuple(columns), x.tail)


def _of_form(form: AbstractValue, storage: Iterator[Value], columns: list[Value]) -> Any:
    """It takes the storage in the order of `joins.leaves`."""
    if form.kind == "static":
        return "same", form.value
    if form.kind == "maybe":
        columns.append(next(storage))
        return "optional", _of_form(form.parts[0], storage, columns)
    if form.kind == "node" and forms.is_grown(form):
        (grown,) = form.parts
        head, length = [_of_form(p, storage, columns) for p in grown.parts], grown.detail.length
        columns.append(next(storage) if length is None else value(length - len(head)))
        before = len(columns)
        return (
            "list",
            _of_form(grown.detail.item, storage, columns),
            len(columns) - before,
            *head,
        )
    if form.kind == "node":
        return _like(form.detail, len(form.parts)), *(
            _of_form(part, storage, columns) for part in form.parts
        )
    own = [next(storage) for _ in forms.types_of(form)]
    columns += own[-1 - form.has_weak_path :]
    return "either" if form.has_weak_path else "python" if form.detail.weak else "numpy"


def _like(container: Container, count: int) -> Any:
    """Python's own containers can be written out in a module's text."""
    if container.kind not in (tuple, list, dict):
        return container.build
    return capture_state().register(container.build([None] * count))
