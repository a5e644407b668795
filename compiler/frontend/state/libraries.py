"""Who wrote a function: the user, whose code is walked, or a library, whose code is run."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

NUMERIC = {"numpy", "scipy", "math", "cmath", "statistics", "pandas", "sklearn", "torch", "jax"}
LIBRARIES = NUMERIC | {"compiler", "matplotlib", "tqdm", "IPython", "numba", "narwhals"}
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
SHOWING = {"debug", "info", "warn", "warning", "error", "critical", "log", "pprint", "pp"}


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
    return is_library_module(module_of(thing))


def is_library_module(module: str) -> bool:
    package = module.partition(".")[0]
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


# The versions of library functions that work on staged values, by the id of the original.
STAGED: dict[int, Callable[..., Any]] = {}


def replaces(*originals: Any) -> Callable[[Any], Any]:
    def register(staged: Any) -> Any:
        STAGED.update({id(original): staged for original in originals})
        return staged

    return register


# The ids of those functions of ours that get the front end's own arrays, in place of Values.
TAKE_ARRAYS: set[int] = set()


def takes_arrays(function: Any) -> Any:
    TAKE_ARRAYS.add(id(function))
    return function
