"""The library functions that may run when compiling: those that are known to be pure.

    math.comb(5, 2)        gives the same on every call, so its result becomes a constant
    datetime.now()         is not on the list, and is refused

A pure function's result follows from its arguments, which the guards watch. What is not listed is
refused, so that nothing is frozen on a guess.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError

from .libraries import is_library, module_of

ANY = ".*"


def _but(names: str) -> str:
    return f"(?!({names})$).*"


# By module, with its submodules: a pattern for the names of the functions, classes and methods.
# The longest module that matches decides. A leading underscore is dropped, as from `_heapq`.
PURE: dict[str, str] = {
    **dict.fromkeys(
        """abc array base64 binascii bisect calendar cmath collections collections_abc colorsys copy
        dataclasses decimal difflib enum fractions functools graphlib hashlib heapq itertools
        keyword math numbers operator re statistics string struct textwrap tqdm types typing
        unicodedata zlib matplotlib.colors sklearn.metrics""".split(),  # noqa: SIM905
        ANY,
    ),
    **dict.fromkeys(
        """scipy.cluster scipy.constants scipy.differentiate scipy.fft scipy.fftpack scipy.integrate
        scipy.interpolate scipy.linalg scipy.ndimage scipy.optimize scipy.signal scipy.sparse
        scipy.spatial scipy.special scipy.stats""".split(),  # noqa: SIM905
        _but("rvs|sample|rand|random.*|(load|save)_npz"),
    ),
    **dict.fromkeys(("scipy.stats._qmc", "scipy.stats._sampling", "scipy.stats._unuran"), ""),
    **dict.fromkeys(("posixpath", "ntpath"), "join|split|splitext|basename|dirname|normpath"),
    **dict.fromkeys(("numpy.random", "numpy.ctypeslib", "numpy.lib._datasource"), ""),
    **dict.fromkeys(("pandas.io", "pandas.plotting", "pandas._config"), ""),
    "argparse": "Namespace|__.*",
    "ast": "literal_eval",
    "builtins": _but("open|input|help|exit|quit|dir|compile|__import__"),
    "configparser": "get.*|has_.*|sections|options|items|keys|values|__.*",
    "contextlib": _but("chdir|redirect_.*"),
    "datetime": _but("now|today|utcnow"),
    "inspect": "is.*|signature|getfullargspec|bind.*|apply_defaults",
    "json": "loads|dumps",
    "logging": "getLogger|isEnabledFor",
    "numpy": _but(
        "load.*|save.*|genfromtxt|from(file|regex)|tofile|dump|.*memmap|[gs]et_?(err|print|buf).*"
    ),
    "pandas": _but(
        "read_.*|to_(?!numpy|list|dict|frame|series|records|numeric|datetime|time|period).*"
        "|now|today|utcnow|plot|hist|boxplot|info|eval|[gs]et_option"
        "|insert|pop|update|isetitem|__(set|del)(item|attr)__|__i(?!ter|n).*__"
    ),
    "pathlib": r"\w*Path|joinpath|with_.*|as_posix|relative_to|is_(absolute|relative_to)|__.*",
    "sklearn": "(inverse_)?transform|predict.*|decision_function|score_samples",
    "warnings": "catch_warnings|simplefilter|filterwarnings|__enter__|__exit__",
}
RANDOM = ("numpy.random", "random", "secrets", "uuid")
SEEDS = ("seed", "rng", "random_state")
DATES = {"datetime64", "array", "asarray", "Timestamp", "Period", "to_datetime", "date_range"}


def _rule(module: str) -> str:
    parts = module.removeprefix("_").split(".")
    prefixes = (".".join(parts[:end]) for end in range(len(parts), 0, -1))
    return next((PURE[prefix] for prefix in prefixes if prefix in PURE), "")


def is_listed(module: str, name: str) -> bool:
    return bool(name and re.fullmatch(_rule(module), name))


def is_transparent(kind: type) -> bool:
    """Whether an instance keeps all its state where the guards can find it."""
    return not is_library(kind) or bool(_rule(kind.__module__))


def identify(callee: Any) -> tuple[str, str]:
    """The module that defines a callable, and its name there."""
    if isinstance(callee, np.ufunc):
        return "numpy", callee.__name__
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", None)
    if isinstance(callee, MethodType) and isinstance(callee.__func__, FunctionType):
        return identify(callee.__func__)
    if name and owner is not None and not isinstance(owner, ModuleType):
        kinds = filter(is_library, (*getattr(owner, "__mro__", ()), *type(owner).__mro__))
        return next((k for k in kinds if name in vars(k)), type(owner)).__module__, name
    if isinstance(callee, FunctionType):
        inner = inspect.unwrap(callee)
        return module_of(inner if is_library(inner) else callee), callee.__name__
    return module_of(getattr(callee, "__objclass__", callee)), name or "__call__"


def is_pure(callee: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> bool:
    module, name = identify(callee)
    owner = callee.__self__ if isinstance(callee, (MethodType, BuiltinMethodType)) else None
    if isinstance(callee, type) and issubclass(callee, BaseException):
        return True
    if not is_listed(module, name) or not is_transparent(type(owner)):
        return False
    texts = [x for x in (*args, *(kwargs or {}).values()) if isinstance(x, str)]
    reads_the_clock = name in DATES and not {"now", "today"}.isdisjoint(texts)
    reads_variables = name == "query" and any("@" in text for text in texts)
    writes = module.startswith("pandas") and bool((kwargs or {}).get("inplace"))
    return not (reads_the_clock or reads_variables or writes or _lacks_a_seed(callee, kwargs or {}))


def _lacks_a_seed(callee: Any, kwargs: Mapping[str, Any]) -> bool:
    """A function that takes a seed draws numbers, and they repeat only for a given integer."""
    module, name = identify(callee)
    # A distribution only keeps its seed, and an iterative solver only starts from its draw.
    if name == "__call__" or module.startswith("scipy.sparse.linalg"):
        return False
    if not module.startswith(("scipy", "pandas", "sklearn", "statistics")):
        return False
    try:
        parameters = inspect.signature(callee).parameters
    except (TypeError, ValueError):
        return False
    is_seeded = any(type(kwargs.get(seed)) is int for seed in SEEDS)
    return not is_seeded and not parameters.keys().isdisjoint(SEEDS)


def require_pure(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    if not is_pure(callee, args, kwargs):
        raise refusal_of(callee, kwargs)


def refusal_of(callee: Any, kwargs: Mapping[str, Any]) -> UnsupportedError:
    """For a callee that is not pure."""
    module, name = identify(callee)
    module = RANDOM[0] if _lacks_a_seed(callee, kwargs) else module
    return impure(module, type(callee).__name__ if name == "__call__" else name)


def impure(module: str, name: str) -> UnsupportedError:
    if module.removeprefix("_").startswith(RANDOM) or name == "rvs":
        error = UnsupportedError(
            "cannot draw random numbers in code that runs only when compiling",
            "They would be the same on every call. Draw them in your own code, from a "
            "generator, or outside the function.",
        )
    else:
        error = UnsupportedError(
            f"cannot call `{name}` in a compiled function",
            "It would run once, when compiling, and it is not known to give the same result each "
            "time. Call it outside, and pass in the result.",
        )
    error.missing = name or "fn"
    return error


def draws_numbers(thing: Any) -> bool:
    is_random = type(thing).__module__.startswith(RANDOM)
    return is_random and type(thing).__name__ in ("Generator", "RandomState", "Random")
