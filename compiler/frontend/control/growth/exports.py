"""A staged list on its way to Python, as a result, an effect or an argument of `print`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from compiler.ir.op import value
from compiler.ir.pytrees.trees import Container
from compiler.ir.value import Value

from ...state.state import capture_state
from ..collecting import StagedList
from ..joins import AbstractValue, split_object
from . import forms
from .contents import contents_of

Finder = Callable[[list[Value]], Any] | None


class Exported(NamedTuple):
    """The arguments of `ir.pytrees.columns.as_list`."""

    head: tuple[Any, ...]
    layout: Any
    length: Value  # of the columns
    columns: tuple[Value, ...]
    tail: tuple[Any, ...]


def exported(items: StagedList, finder: Finder = None) -> Exported:
    """`finder` gives what makes an item of an address and contents, from the address's columns."""
    columns: list[Value] = []
    x = contents_of(split_object(items)[1])  # type: ignore[index]
    if x.rows is None:
        return Exported(x.head, ("same", None), value(0), (), ())
    layout = _of_form(x.form, iter(x.readable().storage), columns, finder)
    return Exported(x.head, layout, value(x.rows.count), tuple(columns), x.tail)


def _of_form(
    form: AbstractValue, storage: Iterator[Value], columns: list[Value], finder: Finder
) -> Any:
    """It takes the storage in the order of `joins.leaves`."""
    address = [next(storage) for _ in range(form.address)]
    contents = functools.partial(_of_contents, replace(form, address=0), storage, columns, finder)
    if not (address and finder and (form.kind == "node" or form.detail.shape)):
        return contents()
    columns += address
    return finder(address), *["python"] * len(address), contents()


def _of_contents(
    form: AbstractValue, storage: Iterator[Value], columns: list[Value], finder: Finder
) -> Any:
    inner = functools.partial(_of_form, storage=storage, columns=columns, finder=finder)
    if form.kind == "static":
        return "same", form.value
    if form.kind == "maybe":
        columns.append(next(storage))
        return "optional", inner(form.parts[0])
    if form.kind == "node" and forms.is_grown(form):
        (grown,) = form.parts
        head, length = list(map(inner, grown.parts)), grown.detail.length
        columns.append(next(storage) if length is None else value(length - len(head)))
        before = len(columns)
        return (
            "list",
            inner(grown.detail.item),
            len(columns) - before,
            *head,
        )
    if form.kind == "node":
        return _like(form.detail, len(form.parts)), *map(inner, form.parts)
    own = [next(storage) for _ in forms.types_of(form)]
    is_mixed = form.variant is not None and form.variant.dtype.kind in "iu"
    columns += own[-1 - form.has_weak_path - is_mixed :]
    layout = "either" if form.has_weak_path else "python" if form.detail.weak else "numpy"
    if form.variant and is_mixed:
        return "integer", None if form.variant.weak else form.variant.dtype.name, layout
    return layout


def holds_things(items: StagedList) -> bool:
    """Whether its rows hold what can be changed."""
    x = contents_of(split_object(items)[1])  # type: ignore[index]
    return x.rows is not None and _is_changeable(x.form)


def _is_changeable(form: AbstractValue) -> bool:
    is_container = form.kind == "node" and not issubclass(form.detail.kind, tuple)
    return form.kind == "array" or is_container or any(map(_is_changeable, form.parts))


def _like(container: Container, count: int) -> Any:
    """Python's own containers can be written out in a module's text."""
    if container.kind not in (tuple, list, dict):
        return container.build
    return capture_state().register(container.build([None] * count))
