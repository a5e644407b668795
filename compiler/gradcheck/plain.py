"""The compiled value beside that of the user's own function, run as plain Python.

Finite differences run the compiled program, so they cannot see that it is the wrong program.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..frontend.entry.capture import copy_arrays
from ..ir.module import Module
from ..ir.pytrees.trees import tree_leaves, tree_map
from ..jit import Jitted, jit
from ..ops.externals.holding import draws_afresh, rewound
from .undoing import undone

MOST_LINES = 1_000_000  # of the user's, which take about a second
_OURS = ("compiler.", "numpy", "scipy", "pandas", "llvmlite")


class NotRun(Exception):
    """Says why there is no value to compare with."""


class _TooLong(BaseException):
    """Not an Exception, which the user's code might catch."""


def by_position(fn: Callable[..., Any], keywords: Sequence[str]) -> Callable[..., Any]:
    """`fn`, with its last arguments passed on under these names."""
    while isinstance(fn, Jitted) and fn.recipe[0] is jit:
        fn = fn.recipe[1]
    return functools.partial(_call, fn, tuple(keywords)) if keywords else fn


def _call(fn: Callable[..., Any], keywords: Sequence[str], *values: Any) -> Any:
    return fn(*values[: -len(keywords)], **dict(zip(keywords, values[-len(keywords) :])))


def differs_from_python(fn: Callable[..., Any], args: Sequence[Any], value: Any) -> str | None:
    """A sentence on how `value` differs from `fn(*args)`. None if it does not, or that fails."""
    try:
        return compare_with_python(fn, args, value)
    except NotRun:
        return None


def compare_with_python(
    fn: Callable[..., Any], args: Sequence[Any], value: Any, module: Module | None = None
) -> str | None:
    """`module` gave the value. Python gets the draws that it holds."""
    if module is not None and draws_afresh(module):
        raise NotRun("it makes a generator with no seed, so it would draw other numbers")
    with contextlib.nullcontext() if module is None else rewound(module):
        return _compare(fn, args, value)


def _compare(fn: Callable[..., Any], args: Sequence[Any], value: Any) -> str | None:
    ours, theirs = _numbers(value), _numbers(plain := _run(fn, args))
    if ours.size != theirs.size:
        return f"The compiled function gives {ours.size} numbers, and plain Python {theirs.size}."
    floats = [x for x in map(np.asarray, _numeric((args, value, plain))) if x.dtype.kind == "f"]
    epsilon = max((float(np.finfo(x.dtype).eps) for x in floats), default=0.0)
    # Python may overflow where we do not, as in `np.log(1 + np.exp(1000))`.
    is_judged = ~np.isinf(theirs) | np.isinf(ours)
    with np.errstate(all="ignore"):
        miss = np.where(
            (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, abs(ours - theirs)
        )
        size = np.nan_to_num(abs(theirs), posinf=0.0)
        wrong = is_judged & ~(miss <= epsilon**0.6 * size + 100 * epsilon * size.max(initial=1.0))
        if wrong.any() and epsilon:
            wrong &= ~(miss <= 30 * _sensitivity(fn, args, theirs, 8 * epsilon))
    if not wrong.any():
        return None
    at = np.argmax(np.where(wrong, np.nan_to_num(miss, nan=np.inf), -1))
    digits = next(n for n in range(4, 18) if f"{ours[at]:.{n}g}" != f"{theirs[at]:.{n}g}")
    where = f" as number {at} of its result" if ours.size > 1 else ""
    return (
        f"The compiled function gives {ours[at]:.{digits}g}{where}, but the same function run as "
        f"plain Python gives {theirs[at]:.{digits}g}."
    )


def _sensitivity(fn: Any, args: Sequence[Any], exact: np.ndarray, error: float) -> np.ndarray:
    """How far Python's own result moves when the arguments are a few bits off."""
    rng, spread = np.random.default_rng(0), np.zeros(exact.shape)

    def nudged(x: Any) -> Any:
        if (
            type(x) not in (float, np.ndarray, np.float32, np.float64)
            or np.result_type(x).kind != "f"
        ):
            return x
        y = (x * (1 + error * rng.choice([-1, 1], np.shape(x)))).astype(np.result_type(x))
        return float(y) if type(x) is float else y

    for _ in range(4):
        with contextlib.suppress(NotRun):
            moved = _numbers(_run(fn, tree_map(nudged, tuple(args))))
            spread = np.fmax(spread, abs(moved - exact)) if moved.shape == exact.shape else spread
    return spread


def _numeric(tree: Any) -> Iterator[Any]:
    kinds = (int, float, np.number, np.bool_, np.ndarray)
    return (
        x for x in tree_leaves(tree) if isinstance(x, kinds) and np.asarray(x).dtype.kind in "biuf"
    )


def _numbers(tree: Any) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, _numeric(tree))])


def _run(fn: Any, args: Sequence[Any]) -> Any:
    """A copy of its result. What it changes and draws is taken back."""
    lines, outer = 0, sys.gettrace()

    def count(frame: Any, event: str, _: Any) -> Any:
        nonlocal lines
        if event == "call" and str(frame.f_globals.get("__name__")).startswith(_OURS):
            return None
        lines += 1
        if lines > MOST_LINES:
            raise _TooLong
        return count

    fn = by_position(fn, ())
    with undone(fn, args), quietly():
        sys.settrace(count)
        try:
            return copy_arrays(fn(*args))
        except _TooLong:
            raise NotRun("it would take too long") from None
        except Exception as error:
            first = str(error).partition("\n")[0]
            raise NotRun(f"there it raises `{type(error).__name__}: {first:.100}`") from None
        finally:
            sys.settrace(outer)


class _OtherThreadsOnly:
    """Stands in for `sys.stdout`, and drops what the thread that made it prints."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.muted else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with (
        np.errstate(all="ignore"),
        np.printoptions(),
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(_OtherThreadsOnly(sys.stdout)),
        contextlib.redirect_stderr(_OtherThreadsOnly(sys.stderr)),
        contextlib.ExitStack() as later,
    ):
        later.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        yield
