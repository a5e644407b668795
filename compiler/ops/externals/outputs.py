"""What only shows something to a person, or asserts: `print`, warnings, logs and `np.testing`.

    external("print", (), applied("format", loss, ".3f"))

Each runs when the program gets to it, and seems to be called from the user's own line.
"""

from __future__ import annotations

import functools
import pkgutil
import re
import warnings
from contextlib import nullcontext
from typing import Any

from compiler.errors import Stack

from .runs import Callee, caller_at

NAMES = re.compile(
    r"print|pprint\.pp(rint)?|warnings\.warn"
    r"|logging\.(Logger(Adapter)?\.)?(debug|info|warn|warning|error|critical|fatal|log)"
    r"|np\.testing\.assert_(?!raises|warns|no_)\w*"
)


@functools.lru_cache(maxsize=256)
def find(name: str) -> Callee | None:
    if not NAMES.fullmatch(name):
        return None
    return Callee(name, functools.partial(_show, name), "output", is_named=True)


@functools.cache
def function_of(name: str) -> Any:
    return print if name == "print" else pkgutil.resolve_name(re.sub(r"^np\.", "numpy.", name))


def _show(name: str, stack: Stack, /, *args: Any, **keywords: Any) -> None:
    """`filters` are those that the compiled function has set up for its own warnings."""
    level, filters = keywords.pop("stacklevel", 1), keywords.pop("filters", ())
    place = stack[-min(max(level, 1), len(stack))] if stack else None
    with warnings.catch_warnings() if filters else nullcontext():
        for each in reversed(filters):
            warnings.filterwarnings(*each)
        caller_at(place)(function_of(name), args, keywords)


def say_nothing(*args: Any, **keywords: Any) -> None:
    """Stands for an output in a program that is only being looked at."""
