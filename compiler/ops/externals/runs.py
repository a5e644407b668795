"""What one run of a program knows about its external calls, and how it makes them.

A derivative may run a stretch of the program twice: for a checkpoint, or for each row of a
Jacobian. Its draws must not happen twice, so the first time is recorded, and the others replay it.

    saved = record();  y = f(x);  end()             f draws
    replay(saved);  y, tape = f_forward(x);  end()  and here it gets the same numbers
"""

from __future__ import annotations

import ast
import copy
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from compiler.errors import CompilerError, DTypeError, Location, ShapeError, Stack, UnsupportedError
from compiler.ir.cached import cached
from compiler.ir.pytrees.trees import Leaf, tree_map
from compiler.ir.types import DTYPE_NAMES, Tensor

Expected = Sequence[tuple[tuple[int, ...], np.dtype]]  # the shape and the dtype of each result

RETRY_BYTES = 1 << 20  # of results that every run keeps, in case it has to start again


@dataclass(frozen=True, repr=False)
class Callee(Leaf):
    """A Python function that compiled code calls.

    "pure"     its results follow from its arguments, which it sees in place and must not keep
    "user"     anything at all; it gets copies
    "draw"     uses a random generator; it gets the run first
    "output"   shows something to a person, or asserts; it gets the site, and a rehearsal skips it
    "marker"   tells the run to record or to replay; it gets the run first
    """

    name: str
    fn: Callable[..., Any] = field(hash=False)
    kind: Literal["pure", "user", "draw", "output", "marker"] = "pure"
    is_named: bool = False  # whether a module's text gives its name, and needs no constant for it

    @property
    def is_ordered(self) -> bool:
        """Whether each call must happen exactly once, and in its turn."""
        return self.kind != "pure"

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """For a derivation, which is plain Python. No array is shared with `fn`."""
        args, keywords = tree_map(_copied, (args, keywords))
        return tree_map(_copied, self.fn(*args, **keywords))

    def __repr__(self) -> str:
        return f"<external {self.name}>"


NAMED: dict[str, Callee] = {}


def named(name: str, kind: Any = "pure") -> Callable[[Callable[..., Any]], Callee]:
    """Makes a callee of a function, under a name that stored modules can use."""

    def register(fn: Callable[..., Any]) -> Callee:
        NAMED[name] = Callee(name, fn, kind, is_named=True)
        return NAMED[name]

    return register


class CallSite:
    """A callee, and the line that calls it."""

    def __init__(self, callee: Callee, stack: Stack) -> None:
        self.callee, self.stack = callee, stack

    @cached
    def caller(self) -> Callable[..., Any]:
        return caller_at(self.stack[-1] if self.stack else None)

    def blame(self, error: CompilerError) -> None:
        error.at(self.stack).may_retry = False


class Recording:
    """The results of the ordered calls in a stretch of a run, unless they pass `room` bytes."""

    def __init__(self, room: float = np.inf) -> None:
        self.calls: list[tuple[str, list[Any]]] = []
        self.room = room
        self.made: list[Any] = []  # the generators that the program has made

    def add(self, callee: Callee, results: list[Any]) -> None:
        if self.room < 0:
            return
        self.room -= 100
        for x in results:
            self.room -= getattr(x, "nbytes", 8)
        is_theirs = callee.kind == "user"  # and may be written later
        self.calls.append((callee.name, list(map(_copied, results)) if is_theirs else results))
        if self.room < 0:
            self.calls.clear()


@dataclass
class _Replay:
    calls: Iterator[tuple[str, list[Any]]]
    may_go_on: bool  # past the end of the recording


_Start = tuple[Recording | None, Recording | None]  # what a run replays, and where it records
_start: ContextVar[_Start | None] = ContextVar("start", default=None)
_is_rehearsal: ContextVar[bool] = ContextVar("rehearsal", default=False)
_states: ContextVar[dict[Any, Any] | None] = ContextVar("states", default=None)


@contextmanager
def _with(variable: ContextVar, setting: Any) -> Iterator[None]:
    token = variable.set(setting)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def recorded() -> Iterator[Recording]:
    """Records the run that is made inside."""
    with _with(_start, (None, recording := Recording())):
        yield recording


def resumed(earlier: Recording | None) -> Any:
    """A run begins with what a recording holds, and only then makes calls of its own."""
    _, recording = _start.get() or (None, None)
    return _with(_start, (copy.copy(earlier), recording))


def rehearsal() -> Any:
    """Runs inside it draw from copies of the generators, and show nothing."""
    return _with(_is_rehearsal, True)


def noting_states(states: dict[Any, Any]) -> Any:
    """Runs inside it note, by generator, the state in which they found each that they draw from."""
    return _with(_states, states)


class Run:
    def __init__(self) -> None:
        earlier, recording = _start.get() or (None, None)
        self.recording = recording or Recording(RETRY_BYTES)
        # The innermost last. None lets the calls inside it pass by the others.
        self.frames: list[Recording | _Replay | None] = [self.recording]
        if earlier is not None:
            self.frames.insert(0, _Replay(iter(earlier.calls), may_go_on=True))
            self.recording.calls, self.recording.made = [], list(earlier.made)
        self.is_rehearsal, self.states = _is_rehearsal.get(), _states.get()
        self.saved: dict[int, Recording] = {}
        self.recordings = 0
        self.generators: dict[Any, Any] = {}  # by their sources
        self.copies: dict[int, Any] = {}  # the memo of those that are copied

    def call(self, site: CallSite, args: Any, keywords: Any, expected: Expected) -> list[Any]:
        """The results, which have the shapes and the dtypes that are expected."""
        callee, recordings, results = site.callee, [], None
        try:
            if callee.kind in ("pure", "marker"):
                args = (self, *args) if callee.kind == "marker" else args
                return checked(callee, callee.fn(*args, **keywords), expected)
            for frame in self.frames[::-1]:
                if type(frame) is not Recording:
                    results = _replayed(frame, callee, expected) if type(frame) is _Replay else None
                    break
                recordings.append(frame)
            if results is None:
                results = checked(callee, self.perform(site, args, keywords), expected)
        except CompilerError as error:
            site.blame(error)
            raise
        for recording in recordings:
            recording.add(callee, results)
        return results

    def perform(self, site: CallSite, args: Any, keywords: dict[str, Any]) -> Any:
        callee = site.callee
        if callee.kind == "output":
            return None if self.is_rehearsal else callee.fn(site, *args, **keywords)
        if callee.kind == "draw":
            return site.caller(callee.fn, (self, *args), keywords)
        if _start.get() is None:
            return site.caller(callee.fn, args, keywords)
        with _with(_start, None):  # it is not meant for a run that the callee starts
            return site.caller(callee.fn, args, keywords)


def _copied(x: Any) -> Any:
    return x.copy() if isinstance(x, np.ndarray) else x


def _replayed(replay: _Replay, callee: Callee, expected: Any) -> list[Any] | None:
    name, results = next(replay.calls, (None, []))
    if name is None and replay.may_go_on:
        return None
    if name != callee.name or [np.shape(x) for x in results] != [shape for shape, _ in expected]:
        raise UnsupportedError(
            f"this line ran again for a derivative, but its `{callee.name}` had not run before",
            "A test on the way to it is so close to its boundary that rounding decides it.",
        )
    return results


def checked(callee: Callee, given: Any, expected: Expected) -> list[Any]:
    if len(expected) != 1:
        results = list(given) if expected else []
        if len(results) != len(expected):
            problem = f"`{callee.name}` returned {len(results)} results, not {len(expected)}"
            raise ShapeError(problem)
        for x, wanted in zip(results, expected):
            checked(callee, x, (wanted,))
        return results
    (shape, dtype), kind = expected[0], type(given)
    if kind is np.ndarray:
        is_right = given.shape == shape and given.dtype == dtype
    else:
        is_right = not shape and (kind is dtype.type or (kind is float and dtype.kind == "f"))
    if not is_right:
        _check_result(callee, given, shape, dtype)
    return [given]


def _check_result(callee: Callee, x: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Python's numbers are weak, as in NumPy: they take a dtype of their kind, or a wider kind."""
    if isinstance(x, (np.ndarray, np.generic)) and not isinstance(x, np.ma.MaskedArray):
        found = x.dtype.newbyteorder("=")
        if x.shape == shape and found == dtype:
            return
        got = Tensor(x.shape, found) if found in DTYPE_NAMES else f"an array of {found}"
        kind = ShapeError if x.shape != shape else DTypeError
    elif type(x) in (bool, int, float) and not shape and _takes(dtype, type(x)()):
        if dtype.kind not in "iu" or x in _range_of(dtype):
            return
        got, kind = "an int that does not fit", DTypeError
    else:
        got, kind = "None" if x is None else f"a {type(x).__name__}", DTypeError
    raise kind(
        f"`{callee.name}` returned {got}, but the compiled code expects {Tensor(shape, dtype)}",
        "Say what it returns, with `external(fn, returns=...)`." * (callee.kind == "user"),
    )


@functools.lru_cache(maxsize=None, typed=True)
def _takes(dtype: np.dtype, zero: float) -> bool:
    return np.result_type(zero, dtype) == dtype


@functools.cache
def _range_of(dtype: np.dtype) -> range:
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


@functools.lru_cache(maxsize=1024)
def caller_at(place: Location | None) -> Callable[..., Any]:
    """Makes a call that a traceback, a warning and a log all take to come from the user's line."""
    tree = ast.parse("lambda function, args, keywords: function(*args, **keywords)", mode="eval")
    if place is None:
        return eval(compile(tree, "<compiled function>", "eval"), {"__name__": "__main__"})
    for node in ast.walk(tree):
        vars(node).update(lineno=place.line, end_lineno=place.end_line)
        vars(node).update(col_offset=place.column, end_col_offset=place.end_column)
    path, modules = place.source.path or place.source.file, list(sys.modules.items())
    names = (name for name, x in modules if getattr(x, "__dict__", {}).get("__file__") == path)
    caller = eval(compile(tree, path, "eval"), {"__name__": next(names, "__main__")})
    caller.__code__ = caller.__code__.replace(co_name=place.source.function)
    return caller


@named("record", "marker")
def record(run: Run) -> int:
    run.recordings += 1
    run.frames.append(run.saved.setdefault(run.recordings, Recording()))
    return run.recordings


@named("replay", "marker")
def replay(run: Run, number: int, last: bool = False) -> None:
    recording = run.saved.pop(number) if last else run.saved[number]
    run.frames.append(_Replay(iter(recording.calls), may_go_on=False))


def resumption(earlier: Recording) -> Callee:
    """Like `replay`, for what another run recorded. The calls after those are made."""

    def resume(run: Run) -> None:
        run.frames.append(_Replay(iter(earlier.calls), may_go_on=True))

    return Callee("resume", resume, "marker")


@named("aside", "marker")
def aside(run: Run) -> None:
    """The calls up to the `end` are no part of the stretch that is recorded or replayed."""
    run.frames.append(None)


@named("end", "marker")
def end(run: Run) -> None:
    run.frames.pop()
