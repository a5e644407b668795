"""Python's builtins on single values, where those may be known only at run time.

float(x[0])                 a Python float, and so weak, whose value is an operand
isinstance(x, np.ndarray)   answers for the object that NumPy would have there
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import ArgumentError, UnsupportedError
from compiler.ir.op import value
from compiler.ir.types import FLOAT, INT
from compiler.ir.value import Value
from compiler.text.reader import SYNTAX_OPERATORS

from ..arrays import operations, tables
from ..arrays.arrays import Array, Staged, is_known, wrap
from ..arrays.logs import Log
from ..arrays.promotion import variant_of
from ..control.branches import as_python_bool, negate
from ..control.collecting import StagedList
from ..control.joins import convert
from ..control.sequences import Indexable, Range, as_walk
from ..state.known import find
from ..state.libraries import replaces
from ..state.slots import UNBOUND
from ..state.state import capture_state
from . import attributes, calls, objects, subscripts
from .value_guards import unwatched

replaces(bool, operator.truth)(lambda x=False: as_python_bool(objects.truth(x)))
replaces(abs, operator.abs)(lambda x: objects.unary(abs, x))
replaces(operator.getitem)(lambda x, key: subscripts.get_item(x, key))
replaces(operator.setitem)(lambda x, key, new: subscripts.set_item(x, key, new))
replaces(setattr)(lambda x, name, new: attributes.set_attribute(x, name, new))
replaces(delattr)(lambda x, name: attributes.set_attribute(x, name, UNBOUND))
replaces(object.__setattr__)(lambda x, name, new: attributes.store_attribute(x, name, new))
replaces(object.__delattr__)(lambda x, name: attributes.store_attribute(x, name, UNBOUND))
replaces(functools.partial)(lambda *a, **k: capture_state().register(functools.partial(*a, **k)))
for _syntax, _function in SYNTAX_OPERATORS.items():
    _protocol = objects.unary if issubclass(_syntax, ast.unaryop) else objects.binary
    replaces(_function)(functools.partial(_protocol, _function))


@replaces(locals, globals, eval, exec, breakpoint)
def _looks_at_frames(*_: Any, **__: Any) -> None:
    raise UnsupportedError(
        "`eval`, `exec`, `locals`, `globals` and `breakpoint` are not supported",
        "Write the code out, and name the variables.",
    )


@replaces(len)
def _len(x: Any) -> Any:
    x = tables.values_of(x) if isinstance(x, tables.Labelled) else x
    if isinstance(x, Indexable) or (isinstance(x, Array) and x.ndim):
        return wrap(as_walk(x).length)
    method = x.length if isinstance(x, Log) else objects.special(x, "__len__")
    return method() if method else len(unwatched(x))


def _one_number(x: Any, name: str) -> Any:
    if is_known(x):
        return find(x)
    if x.ndim:
        problem = f"`{name}` takes one number, and {x.describe()} is a {value(x).type}"
        raise ArgumentError(
            problem, f"For each element, use `.astype({name})` or NumPy's function."
        )
    return x


@replaces(float)
def _float(x: Any = 0.0) -> Any:
    if isinstance(x, Staged) and isinstance(x := _one_number(x, "float"), Staged):
        return wrap(convert(x, FLOAT))
    return method() if (method := objects.special(x, "__float__")) else float(x)


@replaces(int)
def _int(x: Any = 0, *base: Any, **kwargs: Any) -> Any:
    if isinstance(x, Staged) and isinstance(x := _one_number(x, "int"), Staged):
        if x.dtype.kind == "f":
            problem = "cannot convert NaN, an infinity or a number beyond 64 bits to an integer"
            ops.require(abs(value(x)) < 2.0**63, problem, error="value")
        return wrap(convert(x, INT))
    return method() if (method := objects.special(x, "__int__")) else int(x, *base, **kwargs)


@replaces(operator.index)
def _index(x: Any) -> Any:
    if not isinstance(x, Staged):
        return operator.index(x)
    operator.index(operations.example(x))  # raises what Python would
    return _int(x)


@replaces(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if method := objects.special(number, "__round__"):
        return method(*() if ndigits is None else (ndigits,))
    if not isinstance(number, Staged) or not isinstance(x := _one_number(number, "round"), Staged):
        return round(find(number), ndigits)
    if value(x).type == FLOAT and type(ndigits) is int and 0 < ndigits <= 10:
        return wrap(convert(_round_decimal(value(x), 10.0**ndigits), FLOAT))
    rounded = operations.apply(np.round, (x, ndigits or 0))
    return _int(rounded) if ndigits is None else wrap(convert(rounded, value(x).type))


def _round_decimal(x: Value, scale: float) -> Value:
    """Python rounds 2.675 down, as it is a little less than that; `x * scale` hides as much."""
    scaled, high = x * scale, ops.cast(ops.cast(x, np.float32), np.float64)
    lost = (high * scale - scaled) + (x - high) * scale  # both products are exact
    is_tie = scaled - np.floor(scaled) == 0.5
    whole = np.rint(np.where(is_tie, scaled + np.sign(lost) / 2, scaled))
    return np.where(abs(scaled) < 2.0**53, whole / scale, x)


@replaces(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return objects.binary(operator.pow, base, exp)
    return pow(*map(operator.index, (base, exp, mod)))


@replaces(divmod)
def _divmod(a: Any, b: Any) -> Any:
    if method := objects.special(a, "__divmod__"):
        return method(b)
    return objects.binary(operator.floordiv, a, b), objects.binary(operator.mod, a, b)


def like(x: Any) -> Any:
    """An object of the class that Python would have in the place of `x`."""
    if isinstance(x, Staged):
        return operations.example(x)
    if isinstance(x, tables.Labelled):
        return tables.example(x)
    if hasattr(type(x), "__example__"):
        return x.__example__()
    return range(0) if isinstance(x, Range) else [] if isinstance(x, StagedList) else x


@replaces(isinstance)
def _isinstance(x: Any, kinds: Any) -> Any:
    found, variant = isinstance(like(x), kinds), variant_of(x)
    if variant and variant.type == INT and isinstance(0, kinds) != found:  # an int on some paths
        is_int = objects.truth(variant.flag)
        return as_python_bool(negate(is_int) if found else is_int)
    return found


replaces(type)(lambda x, *more: type(like(x), *more))


@replaces(getattr)
def _getattr(x: Any, name: str, *default: Any) -> Any:
    try:
        if isinstance(x, Staged):
            getattr(operations.example(x), name)
        return attributes.get_attribute(x, name)
    except AttributeError:
        if default:
            return default[0]
        raise


@replaces(hasattr)
def _hasattr(x: Any, name: str) -> bool:
    if isinstance(x, Staged):
        return hasattr(operations.example(x), name)
    return _getattr(x, name, UNBOUND) is not UNBOUND


@replaces(vars)
def _vars(x: Any) -> Any:
    if capture_state().is_inside(x) and not isinstance(x, type):
        return attributes.get_attribute(x, "__dict__")
    return attributes.as_dict(x)


@replaces(id)
def _id(x: Any) -> int:
    """An optimiser may keep its state by the `id` of each parameter."""
    outer, guards = capture_state().outer, capture_state().guards
    if source := outer.source_of(x := outer.original(x)):
        guards.expect_same(source.path(), x := source.thing)
    elif id(x) in guards.located:
        guards.constant(x)
    return id(x)


@replaces(dataclasses.replace)
def _replace(x: Any, /, **changes: Any) -> Any:
    kept = {field.name: getattr(x, field.name) for field in dataclasses.fields(x) if field.init}
    return calls.call(type(x), (), kept | changes)
