"""What only shows something to a person, or asserts: `print`, warnings, logs and `np.testing`.

    external("print", (), applied("format", loss, ".3f"))

Each runs when the program gets to it, and seems to be called from the user's own line.
"""

from __future__ import annotations

import functools
import pkgutil
import re
import warnings
from typing import Any

import numpy as np

from .runs import Callee, CallSite, caller_at

NAMES = re.compile(
    r"print|pprint\.pp(rint)?|warnings\.warn|np\.set_printoptions"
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


def _show(name: str, site: CallSite, /, *args: Any, **keywords: Any) -> None:
    """`filters` and `printoptions` are those that the compiled function has set up around it."""
    if options := keywords.pop("printoptions", None):
        with np.printoptions(**options):
            return _show(name, site, *args, **keywords)
    level, filters = keywords.pop("stacklevel", 1), keywords.pop("filters", ())
    outer = site.stack[-level:] if level > 1 else ()
    caller = caller_at(outer[0]) if outer else site.caller
    if not filters:
        caller(function_of(name), args, keywords)
        return
    with warnings.catch_warnings():
        for each in reversed(filters):
            warnings.filterwarnings(*each)
        caller(function_of(name), args, keywords)


def say_nothing(*args: Any, **keywords: Any) -> None:
    """Stands for an output in a program that is only being looked at."""
