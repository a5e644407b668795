"""Running an answer, and comparing what it gives with what the solution gives.

A result may be a tuple or a dict, so results are compared part by part:

    wanted (A, B), got (A, B.T)    →    one Difference, at the place (1,)
"""

from __future__ import annotations

import contextlib
import copy
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Place = tuple[Any, ...]  # the keys that lead to one part of a result
ROUND_OFF = 1e-12  # Differences below this never count, so that 1e-17 is as good as 0.
# An error that names the value `...` or its type, unlike NumPy's advice on indices and on einsum.
BLANK = re.compile(r"(?<!'\.\.\.' )(?<!part of an )\bellipsis\b(?! \()", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one answer did on one input."""

    value: Any = None
    error: Exception | None = None
    printed: str = ""

    @property
    def is_blank(self) -> bool:
        """Whether the answer ran into a `...` that is still to be filled in."""
        if self.error is None:
            return holds_blank(self.value)
        return isinstance(self.error, NotImplementedError) or bool(BLANK.search(self.problem))

    @property
    def problem(self) -> str:
        """The error's message, without the place where it happened."""
        return str(self.error or "").split("\n")[0]


@dataclass(frozen=True, eq=False)
class Difference:
    place: Place
    wanted: Any
    got: Any


@dataclass(frozen=True, eq=False)
class Trial:
    inputs: Mapping[str, Any]
    wanted: Any
    outcome: Outcome
    difference: Difference | None  # the first one

    @property
    def failed(self) -> bool:
        return self.outcome.error is not None or self.difference is not None


def attempt(run: Callable[..., Any], answer: Any, inputs: Sequence[Any]) -> Outcome:
    """Runs on a copy of the inputs, since an answer may write into them."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed), np.errstate(all="ignore"):
            value = run(answer, *copy.deepcopy(inputs))
    except Exception as error:
        return Outcome(error=error, printed=printed.getvalue())
    return Outcome(value, printed=printed.getvalue())


def holds_blank(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(holds_blank, value.values()))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return holds_blank(value.tolist())
    return any(map(holds_blank, value)) if isinstance(value, (tuple, list)) else value is ...


def differences(wanted: Any, got: Any, tolerance: float, place: Place = ()) -> Iterator[Difference]:
    keys: Any = None
    if isinstance(wanted, Mapping):
        keys = wanted if isinstance(got, Mapping) and got.keys() == wanted.keys() else None
    elif isinstance(wanted, (tuple, list)):
        is_sequence = isinstance(got, (tuple, list)) or (isinstance(got, np.ndarray) and got.ndim)
        keys = range(len(wanted)) if is_sequence and len(got) == len(wanted) else None
    elif _is_same(wanted, got, tolerance):
        return
    if keys is None:
        yield Difference(place, wanted, got)
    for key in keys or ():
        yield from differences(wanted[key], got[key], tolerance, (*place, key))


def is_same(wanted: Any, got: Any, tolerance: float) -> bool:
    return next(differences(wanted, got, tolerance), None) is None


def _is_same(wanted: Any, got: Any, tolerance: float) -> bool:
    if isinstance(wanted, str):
        return isinstance(got, str) and got.strip().casefold() == wanted.strip().casefold()
    ours, theirs = numbers(wanted), numbers(got)
    if ours is None or theirs is None:
        return ours is None and theirs is None and bool(wanted == got)
    return ours.shape == theirs.shape and bool(close(ours, theirs, tolerance).all())


def close(wanted: np.ndarray, got: np.ndarray, tolerance: float) -> np.ndarray:
    """Entry by entry. An entry that nearly cancels is held to the scale of its neighbours."""
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    slack = max(tolerance * scale / 10, ROUND_OFF)
    return np.isclose(got, wanted, rtol=tolerance, atol=slack, equal_nan=True)


def numbers(value: Any) -> np.ndarray | None:
    """`value` as an array of floats, or None if it is not made of real numbers."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    return array.astype(float) if array.dtype.kind in "biuf" else None
