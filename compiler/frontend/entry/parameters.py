"""A call's arguments, matched with the function's parameters and with our annotations on them.

def f(x: f64["n"], *rest, eps=0.1)        f(a, b, c)   →   x, rest0, rest1, eps
"""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from compiler.errors import ArgumentError, CompilerError
from compiler.ir.builder import current
from compiler.ir.module import Module
from compiler.ir.names import Namer, identifier
from compiler.ir.pytrees.trees import split, tree_leaves
from compiler.ir.types import Tensor, Type, type_of_tree

from ..state.limits import MAX_INPUTS, check_tree

EMPTY: Any = inspect.Parameter.empty
ANY = inspect.signature(lambda *args, **kwargs: None)


class Parameter(NamedTuple):
    name: str
    value: Any  # EMPTY if only the annotation stands for it
    annotation: Type | None
    by_keyword: bool
    default: Any = EMPTY


def innermost(fn: Any) -> Any:
    """The function that a method, a partial or a decorator stands for."""
    while True:
        fn = inspect.unwrap(fn)
        if not isinstance(fn, (MethodType, functools.partial)):
            return fn
        fn = fn.__func__ if isinstance(fn, MethodType) else fn.func


def pickled(fn: Any, recipe: tuple[Any, ...]) -> Any:
    """For `__reduce__`: by name, as any function is, or else by what makes it again."""
    name = getattr(fn, "__qualname__", "")
    found = sys.modules.get(fn.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is fn else (recipe[0], recipe[1:])


def name_for(fn: Any) -> str:
    name = getattr(fn, "__name__", None) or getattr(innermost(fn), "__name__", type(fn).__name__)
    return "f" if name == "<lambda>" else identifier(name)


def name_at_call(fn: Any) -> str:
    """A lambda goes by the name that the user's line calls it by."""
    origin, is_entry = current().origin, not current().functions
    if getattr(fn, "__name__", "") != "<lambda>" or (is_entry and not origin.stack):
        return name_for(fn)
    text = origin.stack[-1].text if origin.stack and not origin.composite else ""
    # `f(x)`, `self.f(x)` or `f[0](x)`; but `grad(f)(x)` and `map(f, xs)` call something else.
    found = re.match(r"(?:\w+\.)*?(\w+)(?:\[.*?\]|\.with_gradient\(.*?\))?\((?!.*\)\()", text)
    return identifier(found[1]) if found and not hasattr(builtins, found[1]) else "anonymous"


def require_function(fn: Any) -> None:
    if isinstance(fn, Module):
        advice = "`build` compiles a module, and `passes.Gradient()` differentiates one."
        raise ArgumentError("expected a function, not a Module", advice)
    if not callable(fn):
        raise ArgumentError(
            f"expected a function, not {type(fn).__name__} {fn!r:.40}",
            "Pass the function itself and not its result: `f`, not `f(x)`.",
        )


class Signature:
    def __init__(self, fn: Any) -> None:
        require_function(fn)
        self.fn, self.name = fn, name_for(fn)
        inner = innermost(fn)
        inner = inner if isinstance(inner, FunctionType) else type(inner).__call__
        self.inner = inner if isinstance(inner, FunctionType) else None
        self.stamp = self.current_stamp()
        self.signature = _inspect(fn) if self.inner else ANY
        # A decorator sees which arguments are given, and may supply others itself.
        self.is_wrapped = _has_own_wrapper(fn)
        namespace = {**self.inner.__globals__, **_closure(self.inner)} if self.inner else {}
        notes = {name: p.annotation for name, p in self.signature.parameters.items()}
        notes["return"] = self.signature.return_annotation
        self.annotations = {name: _our_type(note, namespace) for name, note in notes.items()}

    def is_stale(self) -> bool:
        return not all(map(operator.is_, self.stamp, self.current_stamp()))

    def current_stamp(self) -> tuple[Any, ...]:
        """What the signature was read from, which a reload or an assignment may replace."""
        f = self.inner
        return (f.__code__, f.__defaults__, *(f.__kwdefaults__ or {}).values()) if f else ()

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Parameter]:
        try:
            return self._bind(self.signature, args, kwargs)
        except TypeError as error:
            if self.is_wrapped:
                return self._bind(ANY, args, kwargs)
            names = ", ".join(self.signature.parameters)
            problem = f"cannot call `{self.name}` with these arguments: {error}"
            raise ArgumentError(problem, f"It takes ({names}).") from None

    def map(
        self, change: Callable[[Parameter], Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same call, with `change` of each argument."""
        parameters = self.bind(args, kwargs)
        by_name = {p.name: p for p in parameters}
        return tuple(map(change, parameters[: len(args)])), {k: change(by_name[k]) for k in kwargs}

    def check_sizes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Refuses an argument that is past a limit. This goes before any other walk of it."""
        for p in self.bind(args, kwargs) if any(map(split, (*args, *kwargs.values()))) else ():
            if isinstance(p.annotation, Tensor):  # it makes one array of a list, however long
                check_tree(p.value, f"`{p.name}`", math.inf, math.inf)
            else:
                check_tree(p.value, f"`{p.name}`", MAX_INPUTS)

    def _bind(
        self, signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> list[Parameter]:
        given = signature.bind_partial(*args, **kwargs).arguments
        found, namer, skipped = [], Namer([*signature.parameters, *kwargs]), False
        for name, p in signature.parameters.items():
            note = self.annotations.get(name)
            if p.kind is p.VAR_POSITIONAL:
                items = enumerate(given.get(name, ()))
                found += [Parameter(namer.fresh(f"{name}{i}"), x, note, False) for i, x in items]
            elif p.kind is p.VAR_KEYWORD:
                found += [Parameter(key, x, note, True) for key, x in given.get(name, {}).items()]
            elif name not in given and p.default is EMPTY and note is None:
                raise TypeError(f"`{name}` is missing")
            elif name not in given and p.default is not EMPTY and self.is_wrapped:
                skipped = True
            else:
                by_keyword = p.kind is p.KEYWORD_ONLY or skipped
                by_keyword = by_keyword or (self.is_wrapped and name in kwargs)
                found.append(
                    Parameter(name, given.get(name, p.default), note, by_keyword, p.default)
                )
        return found


def call_with(
    fn: Callable[..., Any], parameters: Sequence[Parameter], values: Iterable[Any]
) -> Any:
    """`fn(args, kwargs)`, with these values in the places of the parameters."""
    pairs = list(zip(parameters, values, strict=True))
    args = [x for parameter, x in pairs if not parameter.by_keyword]
    return fn(args, {parameter.name: x for parameter, x in pairs if parameter.by_keyword})


def without_annotations(fn: Any) -> Callable[..., Any]:
    """What has `fn`'s parameters but not their types, and sees a call just as it was written."""
    parameters = Signature(fn).signature.parameters.values()
    stand_in: Any = functools.wraps(fn, updated=())(lambda *args, **kwargs: None)
    stand_in.__signature__ = inspect.Signature([p.replace(annotation=EMPTY) for p in parameters])
    return stand_in


def _inspect(fn: Any) -> inspect.Signature:
    try:
        return inspect.signature(fn)
    except (TypeError, ValueError):
        return ANY


def _has_own_wrapper(fn: Any) -> bool:
    while hasattr(type(fn), "__inline__") and hasattr(fn, "__wrapped__"):
        fn = fn.__wrapped__
    return hasattr(fn, "__wrapped__")


def _closure(fn: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    return found


def _our_type(note: Any, namespace: dict[str, Any]) -> Type | None:
    """The type that an annotation gives, if it is one of ours, or a tree of them."""
    if isinstance(note, str):
        try:
            note = eval(note, namespace)
        except CompilerError:
            raise
        except Exception:  # another tool's annotation need not be valid at run time
            return None
    leaves = list(tree_leaves(note)) if not isinstance(note, type) else []
    is_ours = leaves and all(isinstance(leaf, Tensor) for leaf in leaves)
    return type_of_tree(note) if is_ours else None
