"""What `wrt` names: a parameter, or a variable that the function reads, and a path into it.

"self.layers[0].w"   →   Target("self", (Attribute("layers"), 0, Attribute("w")))
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Sequence
from numbers import Integral
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

from compiler.errors import ArgumentError, GradientError

from ..state.failures import nearest
from ..state.holders import Attribute, is_object


class Target(NamedTuple):
    text: str
    root: str
    steps: tuple[Any, ...] = ()


def targets_of(wrt: Any, names: Sequence[str]) -> list[Target]:
    """`wrt` is a position, a name, a path, or a tuple of them."""
    found = [_target(x, names) for x in (wrt if isinstance(wrt, (tuple, list, range)) else [wrt])]
    if not found:
        raise GradientError("there is nothing to differentiate: `wrt` is empty", _takes(names))
    return found


def require_apart(targets: Sequence[Target], wrt: Any) -> None:
    paths = sorted((x.root, *map(repr, x.steps)) for x in targets)
    if any(b[: len(a)] == a for a, b in itertools.pairwise(paths)):
        raise ArgumentError(f"wrt={wrt!r} names an argument twice")


def _target(item: Any, names: Sequence[str]) -> Target:
    if isinstance(item, Integral) and -len(names) <= int(item) < len(names):
        item = names[int(item)]
    if isinstance(item, str) and item in names:
        return Target(item, item)
    try:
        return Target(item, *_parse(ast.parse(item.strip(), mode="eval").body))
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        raise unknown(item, names) from None


def _parse(node: ast.expr) -> tuple[str, tuple[Any, ...]]:
    match node:
        case ast.Name(name):
            return name, ()
        case ast.Attribute(inner, name):
            step: Any = Attribute(name)
        case ast.Subscript(inner, key):
            hash(step := ast.literal_eval(key))
        case _:
            raise ValueError
    root, steps = _parse(inner)
    return root, (*steps, step)


def _takes(names: Sequence[str]) -> str:
    return f"The arguments are ({', '.join(names)})."


def unknown(item: Any, names: Sequence[str], has_variables: bool = True) -> ArgumentError:
    variables = ", or a variable that the function reads" * has_variables
    more = f" It can also be a path into one{variables}."
    advice = _takes(names) + more * isinstance(item, str)
    return ArgumentError(f"wrt={item!r:.80} is not an argument of the function", advice)


def key_in(entries: dict[Any, Any], kind: type, step: Any, target: Target) -> Any:
    """The key among the stored `entries` of a `kind` that one step of a path means."""
    if issubclass(kind, tuple) and getattr(step, "name", None) in getattr(kind, "_fields", ()):
        step = kind._fields.index(step.name)  # type: ignore[attr-defined]
    elif issubclass(kind, (list, tuple)) and type(step) is int and step < 0:
        step += sum(type(key) is int for key in entries)
    if step not in entries:
        what = (
            f"stores no `{step.name}`" if isinstance(step, Attribute) else f"has no item {step!r}"
        )
        known = [key.name if isinstance(key, Attribute) else str(key) for key in entries]
        advice = nearest(str(getattr(step, "name", step)), known)
        noun = "array" if kind.__name__ in ("Array", "Tensor") else kind.__name__
        raise ArgumentError(f"wrt={target.text!r}: this {noun} {what}", advice)
    return step


class Variable(NamedTuple):
    """Where a function finds a name that is none of its parameters."""

    holder: Any  # its globals or a cell; or the object itself, for the `self` of a bound method
    is_bound: bool
    is_mentioned: bool  # by the function's own text, and not only by a helper's

    def value(self, name: str) -> Any:
        if self.is_bound:
            return self.holder
        return self.holder.cell_contents if type(self.holder) is CellType else self.holder[name]


def variable_of(fn: Any, target: Target, names: Sequence[str]) -> Variable:
    owner = None
    while not isinstance(fn, FunctionType) or hasattr(fn, "__wrapped__"):
        if isinstance(fn, MethodType) or (is_object(fn) and not hasattr(fn, "__wrapped__")):
            owner, fn = (
                (fn.__self__, fn.__func__) if type(fn) is MethodType else (fn, type(fn).__call__)
            )
        elif (fn := getattr(fn, "__wrapped__", None) or getattr(fn, "func", None)) is None:
            raise unknown(target.text, names)
    code, name = fn.__code__, target.root
    if owner is not None and code.co_varnames[:1] == (name,):
        return Variable(owner, True, True)
    if name in code.co_freevars:
        return Variable((fn.__closure__ or ())[code.co_freevars.index(name)], False, True)
    if name not in fn.__globals__:
        raise unknown(target.text, names)
    return Variable(fn.__globals__, False, name in code.co_names)
