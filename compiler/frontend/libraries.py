"""Who wrote a function: the user, whose code is walked, or a library, whose code is run."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..errors import UnsupportedError

NUMERIC = {"numpy", "scipy", "math", "cmath", "statistics", "pandas", "sklearn", "torch", "jax"}
LIBRARIES = NUMERIC | {"compiler", "matplotlib", "tqdm", "IPython", "numba"}
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
RANDOM = ("numpy.random", "random", "_random", "secrets", "uuid")
SHOWING = {"debug", "info", "warn", "warning", "error", "critical", "log", "pprint", "pp"}
CHANGING = {"time", "datetime", "_io", "io", "os", "posix", "nt", "pathlib"}


def module_of(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, FunctionType):  # `functools.wraps` may have changed `__module__`
        return thing.__globals__.get("__name__") or ""
    owner = getattr(thing, "__self__", None) if isinstance(thing, BuiltinMethodType) else None
    if owner is not None and not isinstance(owner, ModuleType):
        return (owner if isinstance(owner, type) else type(owner)).__module__
    return getattr(thing, "__module__", None) or type(thing).__module__


def is_library(thing: Any) -> bool:
    """Whether a function, a class or a module is one that is run and not walked."""
    package = module_of(thing).partition(".")[0]
    if package in sys.stdlib_module_names:  # unless the user's file has taken its name
        file = getattr(sys.modules.get(package), "__file__", None) or STANDARD_LIBRARY
        return file.startswith(STANDARD_LIBRARY) or not file.endswith(".py")
    return package in LIBRARIES


def is_users(function: Any) -> bool:
    function = function.__func__ if isinstance(function, MethodType) else function
    return isinstance(function, FunctionType) and not is_library(function)


def is_numeric(thing: Any) -> bool:
    return isinstance(thing, np.ufunc) or module_of(thing).partition(".")[0] in NUMERIC


def only_shows(callee: Any) -> bool:
    """Whether a function only writes its arguments out for a person to read."""
    is_logger = module_of(callee) in ("logging", "warnings", "_warnings", "pprint")
    return callee is print or (is_logger and getattr(callee, "__name__", "") in SHOWING)


def draws_numbers(thing: Any) -> bool:
    is_random = type(thing).__module__.startswith(RANDOM)
    return is_random and type(thing).__name__ in ("Generator", "RandomState", "Random")


def check_repeatable(callee: Any, module: str) -> None:
    name = getattr(callee, "__name__", "")
    if module.startswith(RANDOM) or name == "rvs":
        raise UnsupportedError(
            "cannot draw random numbers in a compiled function",
            "It would use the same numbers on every call. Draw them outside, and pass them in as "
            "an argument.",
        )
    reads_a_file = module.startswith("numpy") and name.startswith(("load", "genfrom", "fromfile"))
    if reads_a_file or module in CHANGING or callee is input:
        raise UnsupportedError(
            f"cannot call `{name}` in a compiled function",
            "It would run once, when compiling. Call it outside, and pass in the result.",
        )


# The versions of library functions that work on staged values, by the id of the original.
STAGED: dict[int, Callable[..., Any]] = {}


def replaces(*originals: Any) -> Callable[[Any], Any]:
    def register(staged: Any) -> Any:
        STAGED.update({id(original): staged for original in originals})
        return staged

    return register
