"""What the text of a module imports, beside NumPy, so that it runs as plain Python.

These names are part of the stored format: text printed by one release must run in every later one.

    f32, f64, i8 to u64, boolean, Tape   types; `float`, `int` and `bool` are Python's weak numbers
    static(value)                        a compile-time value
    record, instance, dict_like          a dataclass, any other object, and a subclass of `dict`
    same(up, down), linked(result)       a second place of an object's part, so many levels up and
                                         then down by those positions; a result with such places.
                                         With a third argument, `True`, it holds the transpose
    updated(x, key, v), added_at         a copy of `x` after `x[key] = v`, or after `np.add.at`
    span(start, size, step)              a slice, given by its length
    pack(...), unpack(tape, *types)      a tape
    check(ok, *numbers), check_python    raise unless `ok`; raise where Python's numbers would
    effect("self.h = {}", h)             a statement for the end of a call under `@with_effects`,
                                         which may only assign, delete and append
    external(callee, types, *args)       a call of Python, such as a draw or a `print`
    applied(name, *args)                 an argument of one that Python computes, as by `format`
    true_positions(mask, count)          `np.flatnonzero(mask)`, which has `count` items
    declared                             an op that a user made with `primitive`

`as_operand`, `kernel`, `with_gradient`, `checkpoint`, `barrier` and `stop_gradient` are marks that
do nothing under NumPy. The rest, such as `erf` and `fft_convolve`, are ops that NumPy lacks.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum
from typing import Any

import numpy as np

from .ir.effects.statements import write_back
from .ir.module import Effect
from .ir.pytrees.records import Same as same
from .ir.pytrees.records import as_object, attributes_of
from .ir.pytrees.trees import Container, Leaf, Record, split, tree_map
from .ir.structured import fail_unless as check
from .ir.types import FAMILIES, FLOAT, Tensor
from .ops.algorithms.convolution import plain_fft_convolve as fft_convolve
from .ops.algorithms.decompositions import plain_eigh as scipy_eigh
from .ops.algorithms.decompositions import plain_undetermined as undetermined
from .ops.algorithms.incomplete import plain_incomplete as incomplete
from .ops.algorithms.least_squares import plain_lstsq as least_squares
from .ops.algorithms.matrices import solve_triangular
from .ops.algorithms.odes import ode_adjoint_of, ode_solution
from .ops.algorithms.searching import plain_true_positions as true_positions
from .ops.externals.calls import apply_printed as applied
from .ops.externals.calls import run_printed as external
from .ops.keys import Span
from .ops.python_checks import run_in_python as check_python
from .ops.transcendental import plain_erf as erf
from .ops.user_ops import declared

__all__ = [
    "Tape",
    "added_at",
    "applied",
    "as_operand",
    "barrier",
    "boolean",
    "check",
    "check_python",
    "checkpoint",
    "declared",
    "dict_like",
    "effect",
    "erf",
    "external",
    "f32",
    "f64",
    "fft_convolve",
    "i8",
    "i16",
    "i32",
    "i64",
    "incomplete",
    "instance",
    "kernel",
    "least_squares",
    "linked",
    "ode_adjoint_of",
    "ode_solution",
    "pack",
    "record",
    "same",
    "scipy_eigh",
    "solve_triangular",
    "span",
    "static",
    "stop_gradient",
    "true_positions",
    "u8",
    "u16",
    "u32",
    "u64",
    "undetermined",
    "unpack",
    "updated",
    "with_effects",
    "with_gradient",
]

f32, f64, boolean = FAMILIES["f32"], FAMILIES["f64"], FAMILIES["boolean"]
i8, i16, i32, i64 = (FAMILIES[f"i{bits}"] for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (FAMILIES[f"u{bits}"] for bits in (8, 16, 32, 64))


def updated(x: Any, key: Any, v: Any) -> np.ndarray:
    y = np.array(x)
    y[key] = v
    return y


def added_at(x: Any, key: Any, v: Any) -> np.ndarray:
    y = np.array(x)
    np.add.at(y, key, v)
    return y


def span(start: int, size: int, step: int) -> slice:
    """The slice that takes `size` positions."""
    return Span(start, size, step).as_slice()


def record(kind: type, /, **fields: Any) -> Any:
    """A dataclass with these fields, made without running its `__init__`."""
    return Container(kind, tuple(fields)).build(fields.values())


instance = record  # of any other class


def linked(tree: Any) -> Any:
    """A gradient with what each `same` in it stands for."""

    def with_records(x: Any) -> Any:
        if parts := split(x):
            return parts[0].build(map(with_records, parts[1]))
        is_value = isinstance(x, (type, Enum, Leaf)) or not attributes_of(x)
        return x if is_value else with_records(Record(type(x), attributes_of(x).items()))

    return as_object(with_records(tree))


def dict_like(kind: type, items: dict, factory: Callable[[], Any] | None = None) -> Any:
    """A subclass of `dict` with these items, made without running its `__init__`."""
    return Container(kind, tuple(items), factory).build(items.values())


class Tape:
    """Values saved for the backward pass."""

    def __init__(self, *fields: Any) -> None:
        self.fields = fields


pack = Tape


def unpack(tape: Tape, *types: Any) -> tuple:
    """What was packed. The empty tape stands for zeros."""

    def zero(type_: Any) -> Any:
        if isinstance(type_, Tensor):
            return np.zeros(type_.shape, type_.dtype)[()]
        return type_() if isinstance(type_, type) else type_

    return tape.fields or tree_map(zero, types)


def barrier(*values: Any) -> tuple:
    return values


def with_gradient(function: Callable[..., Any], rule: str, /, **_: Any) -> Callable[..., Any]:
    return function


_effects: ContextVar[list[tuple[str, tuple]]] = ContextVar("effects")


def effect(statement: str, *values: Any, outside: bool = False, was: Any = None) -> None:
    """A statement for the end of the call, with a `{}` for each value.

    `was` tells the compiler what an array held before, so that it can write only the changed rows.
    """
    if not outside and (found := _effects.get(None)) is not None:
        own = tuple(x.copy() if isinstance(x, np.ndarray) else x for x in values)  # and no views
        found.append((statement, own))


def with_effects(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs the function, and then the statements of its effects."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(function).bind(*args, **kwargs)
        given.apply_defaults()
        token = _effects.set(found := list[tuple[str, tuple]]())
        try:
            result = function(*args, **kwargs)
        finally:
            _effects.reset(token)
        effects = tuple(Effect(statement, (FLOAT,) * len(values)) for statement, values in found)
        values = [x for _, each in found for x in each]
        return write_back(effects, tuple(given.arguments))(given.args, result, values)

    return call


def _mark(x: Any) -> Any:
    """Means something to the compiler, and nothing to NumPy."""
    return x


as_operand = checkpoint = kernel = static = stop_gradient = _mark
