"""Text. `print` runs when compiling, so it shows the type of a value that is not yet known.

    print("loss %.3f" % loss)        loss <f64[()]>  (printed at compile time)

Text that is made for any other use needs the value itself.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..arrays.arrays import map_staged, staged_in
from ..state.libraries import replaces
from ..state.state import capture_state
from . import calls, objects
from .oversight import is_inert, overseen
from .value_guards import pin

NUMBER_FORMAT = re.compile(r"%%|(%(?:\([^)]*\))?)[-+ #0-9.]*[diouxXeEfFgG]")


@replaces(print)
def _print(*args: Any, **kwargs: Any) -> None:
    texts = [calls.call(str, (x,), {}) for x in args]
    kwargs["end"] = "  (printed at compile time)" + (kwargs.get("end") or "\n")
    capture_state().show(functools.partial(print, *texts, **kwargs))


def log(callee: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """A call of `warnings.warn`, of a logger or of `pprint`."""
    args, kwargs = list(args), map_staged(str, dict(kwargs))
    if callee.__module__ != "pprint" and args and isinstance(args[0], str):
        args[0] = _as_words(args[0]) if staged_in(args) else args[0]
        args[0] += "  (at compile time, whether or not this line runs)"
    capture_state().show(functools.partial(callee, *map_staged(str, args), **kwargs))


def percent(template: str, items: Any) -> str:
    """`template % items`"""
    if capture_state().displaying and staged_in(items):
        return _as_words(template) % map_staged(str, items)
    return by_python(operator.mod, template, items)


def by_python(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Text may show all that an object holds, so it is watched, unless only a person reads it."""
    given = [*args, *kwargs.values()]
    if not capture_state().displaying and not is_inert(given):
        pin(given)
    with overseen(*given):
        return function(*args, **kwargs)


def _as_words(template: str) -> str:
    """With `%s` for each `%.3f`, so that a type can stand in for the number."""
    return NUMBER_FORMAT.sub(lambda found: f"{found[1]}s" if found[1] else found[0], template)


def _to_text(original: Any, methods: Sequence[str], *args: Any, **kwargs: Any) -> Any:
    for name in methods if args else ():
        if method := objects.special(args[0], name):
            return method(*args[1:] if name == "__format__" else ())
    return by_python(original, *args, **kwargs)


replaces(str)(functools.partial(_to_text, str, ("__str__", "__repr__")))
replaces(repr)(functools.partial(_to_text, repr, ("__repr__",)))
replaces(ascii)(functools.partial(by_python, ascii))
replaces(format)(functools.partial(_to_text, format, ("__format__", "__str__", "__repr__")))
