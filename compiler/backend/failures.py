"""How compiled code fails, and the exception that Python makes of it.

Each place that may fail is a *site*, which has the message and the user's line. The code only
returns the site's number as its status. If the message quotes numbers, such as a bad index, the
code leaves them in the state with the site, and returns FAILED.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from compiler.errors import CompilerError, Stack
from compiler.ir.structured import fail_unless

MAX_NUMBERS = 16  # in one error message
PYTHONS_OWN: dict[str, type[Exception]] = {"memory": MemoryError, "recursion": RecursionError}


class Problem(NamedTuple):
    error: str  # a name as in a `check`, or "memory" or "recursion"
    message: str  # advice follows its first line, and each `{}` stands for a number


class Site(NamedTuple):
    problem: Problem
    stack: Stack = ()


NO_MEMORY = Problem(
    "memory",
    "there is not enough free memory\nUse smaller arrays, or work through them in batches.",
)
NO_TAPE = Problem(
    "memory",
    "there is not enough free memory for the values that the gradient needs\n"
    "Some are kept from every iteration of a loop and from every call. Check that the loop ends. "
    "If it does, put `checkpoint` around a stretch of it.",
)
TOO_LARGE = Problem("memory", "an array would have more than 2**63 elements")
TOO_DEEP = Problem(
    "recursion",
    "maximum recursion depth exceeded in a compiled function\n"
    "Check that it reaches its base case. If it does, raise the limit with "
    "`sys.setrecursionlimit`, or write a loop.",
)
TOO_MANY_BITS = Problem(
    "value",
    "a Python integer grew past 64 bits\nCompiled code keeps Python's integers in 64 bits. "
    "Use floats, or np.int64 if the number may wrap around.",
)


def out_of_bounds(axis: int) -> Problem:
    problem = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    return Problem("index", f"{problem}\nA kernel's indices never wrap. Guard with `if_then_else`.")


def exception_for(site: Site, numbers: Sequence[int]) -> Exception:
    error, message = site.problem
    try:
        fail_unless(False, *numbers, error=error, message=message)
    except CompilerError as failure:
        ours = failure.at(site.stack).with_traceback(None)
    if error not in PYTHONS_OWN:
        return ours
    # Not a CompilerError, since it is no fault of the program's text. It only reads like one.
    exception = PYTHONS_OWN[error](str(ours))
    shown = f"{type(exception).__name__}: {exception}"
    vars(exception)["_render_traceback_"] = shown.splitlines
    return exception
