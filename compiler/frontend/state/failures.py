"""Python's own exceptions, raised by captured code, as errors that quote the user's line.

A `KeyError` stays a `KeyError`, so the caller's `except` clause still works, and it becomes a
`CompilerError` too, so a notebook shows the user's line in place of the compiler's frames.
"""

from __future__ import annotations

import ast
import difflib
import functools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from compiler.errors import CompilerError, Stack
from compiler.ir.builder import current

WHY_NONE = (
    "Is a `return` missing from the function that it came from? "
    "Methods such as `.append` and `.sort` also give None."
)
NOT_AN_ARRAY = "A list or a tuple is not an array. Convert it with `np.array(...)`."
LACKING = "not supported|supported only|cannot be called like this|: got an unexpected keyword"
NO_LABELS = "Only a pandas object has labels, and this is a NumPy array."
# For the messages of Python and NumPy that leave a beginner guessing.
WAYS_OUT = {
    "as a data type": "A shape needs brackets of its own, as in `np.zeros((5, 3))`.",
    r"^array\(\) takes": "The items need brackets of their own, as in `np.array([1, 2, 3])`.",
    "sequence of integers|'float' .* as an integer": "Divide with `//`, or use `int(...)`.",
    "operand type.*'(list|tuple)'|multiply sequence|only concatenate": NOT_AN_ARRAY,
}


def stack_of(error: BaseException) -> Stack:
    """Where the user's code was when `error` was first seen."""
    return vars(error).setdefault("user_stack", current().origin.stack)


def located(error: Exception) -> Exception:
    if isinstance(error, CompilerError):
        return with_way_out(error.at(stack_of(error)))
    if isinstance(error, MemoryError):
        return error
    problem = f"there is no key {error}" if type(error) is KeyError else str(error)
    if type(error) is RecursionError:
        problem = "a list or an object here holds itself, or is nested too deep"
    kind = _with_location(type(error))  # type: ignore[arg-type]
    made = kind(problem or type(error).__name__, _advice(error), stack_of(error))
    vars(made).update({k: v for k, v in vars(error).items() if k not in vars(made)})
    return made


def with_way_out(error: CompilerError) -> CompilerError:
    """Whatever is not supported can still run as Python."""
    is_lacking = getattr(error, "missing", "") or re.search(LACKING, error.problem)
    if is_lacking and "external(" not in error.advice:
        name = _as_called(error)
        way = (
            f"call `C.external({name}, returns=...)` in its place"
            if name
            else "put it in a function `fn` of arrays, and call `C.external(fn, returns=...)`"
        )
        error.advice = (
            f"{error.advice}\nTo have Python run it when the program runs, {way}. Its gradient is "
            "then yours to give, by `.with_gradient`."
        ).strip()
    return error


def _as_called(error: CompilerError) -> str:
    """The function that is missing, as the user's line spells it, if `external` can take it."""
    name, text = getattr(error, "missing", ""), error.stack[-1].text if error.stack else ""
    if not name or name.startswith("ndarray.") or "complex" in error.advice:
        return ""
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError:
        return ""
    spelled = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    return spelled if spelled.rpartition(".")[2] == name.rpartition(".")[2] else ""


def advised(error: Exception, advice: str) -> Exception:
    """One of Python's exceptions, which the user's code may catch, with a way out."""
    vars(error)["way_out"] = advice
    return error


def better_peeled(error: Exception) -> Exception:
    """An error that may be a loop's first iteration's alone. Such a loop runs that one apart."""
    vars(error)["peels"] = True
    return error


def nearest(name: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(name, [x for x in known if not x.startswith("_")], 1, 0.7)
    return f"Did you mean `{matches[0]}`?" if matches else ""


def _advice(error: Exception) -> str:
    if "way_out" in vars(error):
        return vars(error)["way_out"]
    if isinstance(error, AttributeError) and error.name:
        return _for_attribute(error.obj, error.name)
    known = WAYS_OUT.items() if isinstance(error, TypeError) else ()
    return next((advice for pattern, advice in known if re.search(pattern, str(error))), "")


def _for_attribute(owner: Any, name: str) -> str:
    if owner is None:
        return WHY_NONE
    if isinstance(owner, dict) and name in owner:
        return f"It is a key, so write `[{name!r}]`."
    if isinstance(owner, np.ndarray) and hasattr(np, name):
        return f"It is a function and not a method: `np.{name}(x, ...)`."
    if isinstance(owner, np.ndarray) and name in ("values", "to_numpy", "iloc", "loc", "columns"):
        return NO_LABELS
    if isinstance(owner, (list, tuple)) and hasattr(np.ndarray, name):
        return NOT_AN_ARRAY
    return nearest(name, dir(owner))


@functools.lru_cache(maxsize=64)
def _with_location(kind: type[Exception]) -> type[CompilerError]:
    def start(self: CompilerError, problem: str, advice: str, stack: Stack) -> None:
        Exception.__init__(self, problem)
        self.problem, self.advice, self.stack = problem, advice, stack

    members = {"__init__": start, "__new__": BaseException.__new__, "__module__": kind.__module__}
    try:
        made = type(kind.__name__, (CompilerError, kind), members)
        made("", "", ())
    except TypeError:  # a class whose instances cannot be made in this way
        return CompilerError
    return made
