"""Errors that say what went wrong, where, why, and the way out.

    raise ShapeError("cannot add f32[3] and f32[4]", "The last axes must agree.")

Whoever raises gives the first line and the advice. Whoever knows the user's line adds it with
`error.at(stack)`, so that rules and type checks never handle source positions.
"""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, slots=True)
class Source:
    """The text of one user function, kept because a notebook cell may be edited later."""

    file: str  # as the user knows it: "In [3]" or "model.py"
    function: str
    first_line: int
    lines: tuple[str, ...]
    owner: str = ""  # the class, if it is a method
    path: str = field(default="", compare=False)  # the file as Python knows it


@dataclass(frozen=True, slots=True)
class Location:
    """A stretch of a source. Lines are the file's, from 1; columns count characters, from 0."""

    source: Source
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.source.file}, line {self.line}, in {self.source.function}"

    @property
    def lines(self) -> tuple[str, ...]:
        start = self.source.first_line
        return self.source.lines[max(self.line - start, 0) : max(self.end_line - start + 1, 0)]

    @property
    def text(self) -> str:
        """The stretch itself, on one line."""
        lines = list(self.lines)
        if not lines:
            return ""
        lines[-1] = lines[-1][: self.end_column]
        lines[0] = lines[0][self.column :]
        return " ".join(line.strip() for line in lines)

    def quote(self) -> str:
        """The lines, with carets under the stretch if it fits on one."""
        lines = self.lines
        if len(lines) != 1:
            return textwrap.dedent("\n".join(line.expandtabs(4) for line in lines[:6]))
        indent = len(lines[0]) - len(lines[0].lstrip())
        before = lines[0][indent : self.column].expandtabs(4)
        carets = " " * len(before) + "^" * max(len(self.text), 1)
        return f"{lines[0].strip().expandtabs(4)}\n{carets}"


Stack = tuple[Location, ...]  # the outermost call first


class CompilerError(Exception):
    """Base of all the errors of this package."""

    captured: Any = None  # from `capture`: a Module of what came before the error
    operands: tuple[Any, ...] = ()  # the atoms that the failing operation was given
    may_retry = True  # whether the run that failed can be started again, with nothing done twice
    recording: Any = None  # of the draws and outputs that it had made by then

    def __init__(self, problem: str, advice: str = "", stack: Stack = ()) -> None:
        super().__init__(problem, advice, stack)
        self.problem, self.advice, self.stack = problem, advice, stack

    def at(self, stack: Stack) -> Self:
        """Places the error, unless something nearer to its cause already has."""
        self.stack = self.stack or stack
        return self

    def __str__(self) -> str:
        parts = [self.problem, textwrap.indent(_describe(self.stack), "  "), self.advice]
        return "\n\n".join(part for part in parts if part)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through the compiler."""
        return f"{type(self).__name__}: {self}".split("\n")


def _describe(stack: Stack) -> str:
    if not stack:
        return ""
    here, *callers = reversed(stack)
    lines = [str(here), textwrap.indent(here.quote(), "  ")]
    lines += [f"called from {caller}" for caller in callers[:8]]
    if len(callers) > 8:
        lines.append(f"and {len(callers) - 8} more calls")
    return "\n".join(line for line in lines if line)


class ShapeError(CompilerError, ValueError):
    """Shapes or sizes that do not fit together."""


class DTypeError(CompilerError, TypeError):
    """A dtype that an operation does not take, or that the compiler does not have."""


class BoundsError(CompilerError, IndexError):
    """An index out of range."""


class DomainError(CompilerError, ValueError):
    """A value that an operation does not take, such as the logarithm of a negative number."""


class DivisionByZero(DomainError, ZeroDivisionError):
    """A division of Python's own numbers by zero."""


class FloatOverflow(DomainError, OverflowError):
    """A result of `**` or of `math` that is too large for a Python float."""


class LinAlgError(DomainError, np.linalg.LinAlgError):
    """A matrix that is singular, or not positive definite."""


class FailedAssertion(CompilerError, AssertionError):
    """An `assert` of the user's that failed at run time."""


class ArgumentError(CompilerError, TypeError):
    """An argument that a compiled function, a transform or a pass cannot take."""


class UnsupportedError(CompilerError):
    """Valid Python or NumPy that the compiler does not take."""

    missing = ""  # the name of a function that it has no version of
    is_sealed = False  # whether it is about a change that cannot leave a function of the module


class GradientError(CompilerError):
    """A derivative that is missing, ill-formed or not defined."""


class ParseError(CompilerError):
    """Text that is not a printed module."""


class VerifyError(CompilerError):
    """A pass or a rule made a module that breaks the laws of the IR."""


class ScheduleError(CompilerError, ValueError):
    """A step of a schedule that would change what a kernel computes, or that cannot be taken."""

    step: Any = None  # the one that was refused


class DeviceError(CompilerError, RuntimeError):
    """A GPU that is not there, or that could not do as it was asked."""


class KernelError(CompilerError):
    """What the emulator caught a GPU's kernel doing."""

    kind = ""  # "race", "unset", "stray" or "divergence"
    threads: tuple[Any, ...] = ()  # each as (its block, its place in the block)
    kernel = -1  # the id of its launch
    bindings: tuple[int, ...] = ()  # the id of what each thread was at, or -1 if it had ended


# What a `check` in a program may raise, by the name that the IR and its text use.
RUN_TIME_ERRORS: dict[str, type[CompilerError]] = {
    "shape": ShapeError,
    "index": BoundsError,
    "value": DomainError,
    "assertion": FailedAssertion,
    "linalg": LinAlgError,
    "zero": DivisionByZero,
    "overflow": FloatOverflow,
}
PYTHONS_ERRORS: dict[type[Exception], str] = {
    IndexError: "index",
    AssertionError: "assertion",
    np.linalg.LinAlgError: "linalg",
    ZeroDivisionError: "zero",
    OverflowError: "overflow",
    ValueError: "value",
}


def run_time_name(error: Exception) -> str:
    """The name under which a `check` raises the nearest thing to `error`."""
    return next((name for kind, name in PYTHONS_ERRORS.items() if isinstance(error, kind)), "value")
