"""Whose a keyword is, in a call that takes both options and the arguments of a user's function.

explore(f, x, power=2)                  no option has that name: it is f's
explore(f, x, steps=100)                f has `steps`, and 100 is no schedule: it is f's
explore(f, x, masked=True)              f has `masked` too, with a default: an error
explore(f, x, masked=True, kwargs={})   with `kwargs`, it is the option
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from compiler.errors import ArgumentError
from compiler.ir.module import Module

from .parameters import EMPTY, Signature, name_for

Tool = TypeVar("Tool", bound=Callable[..., Any])


def passes_keywords(**options: Callable[[Any], bool]) -> Callable[[Tool], Tool]:
    """For `tool(fn, /, *args, ..., kwargs=None)`, which gets the function's keywords in `kwargs`.

    Each option comes with a test of whether a value could be meant for it.
    """

    def decorate(tool: Any) -> Any:
        @functools.wraps(tool)
        def sorting(fn: Any, /, *args: Any, kwargs: Any = None, **given: Any) -> Any:
            if not isinstance(kwargs, Mapping | None):
                problem = f"`kwargs` is a {type(kwargs).__name__}, and not a dict"
                raise ArgumentError(problem, "It holds the function's keyword arguments, by name.")
            theirs = {name: x for name, x in given.items() if name not in options}
            shared = given.keys() & options.keys() - (kwargs or {}).keys()
            for name, is_required in _unfilled(fn, args).items() if shared else ():
                if name in shared and (is_required or not options[name](given[name])):
                    theirs[name] = given[name]
                elif name in shared and kwargs is None:
                    raise _ambiguous(name, tool.__name__, fn)
            for name in theirs.keys() & (kwargs or {}).keys():
                raise ArgumentError(f"`{name}` was passed twice", "Leave it out of `kwargs`.")
            ours = {name: x for name, x in given.items() if name not in theirs}
            return tool(fn, *args, **ours, kwargs={**theirs, **(kwargs or {})})

        return sorting

    return decorate


def is_of(*kinds: Any) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, kinds)


def is_wrt(x: Any) -> bool:
    items = x if isinstance(x, (tuple, list, range)) else [x]
    return x is None or all(isinstance(item, (str, int)) for item in items)


def _unfilled(fn: Any, args: Sequence[Any]) -> dict[str, bool]:
    """The parameters that a keyword may still give, and whether each needs one."""
    if isinstance(fn, Module):
        return {name: name not in fn.interface.defaults for name in fn.interface.names[len(args) :]}
    if not callable(fn):
        return {}
    signature, kinds = Signature(fn), inspect.Parameter
    return {
        name: p.default is EMPTY and signature.annotations[name] is None
        for position, (name, p) in enumerate(signature.signature.parameters.items())
        if p.kind is kinds.KEYWORD_ONLY
        or (p.kind is kinds.POSITIONAL_OR_KEYWORD and position >= len(args))
    }


def _ambiguous(name: str, tool: str, fn: Any) -> ArgumentError:
    function = fn.entry if isinstance(fn, Module) else name_for(fn)
    return ArgumentError(
        f"`{name}` is both a parameter of `{function}` and an option of `{tool}`",
        f"For `{function}`, write `kwargs={{{name!r}: ...}}`. For `{tool}`, keep it, and add "
        "`kwargs={}`.",
    )
