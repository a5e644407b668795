"""Derivatives that reach a value on some runs, and not on others.

    y = np.log(x)                    if t0:
    if x > 0:                            x_adjoint = y_adjoint / x
        return y                     else:
    return 0.0                           x_adjoint = 0.0

Note [Unreached values]. Where the branch is not taken, `y_adjoint` is a zero that only fills a
place, and zero times a slope that is infinite or NaN would be NaN. So such a derivative remembers
the test under which it is real, and a slope that might not be finite is used only under that test.
Branches and loops hand the test on as one more result, which is dropped if nothing needs it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import ops
from ..ir.nodes import Atom
from ..ir.op import value
from ..ir.types import BOOL
from ..ir.value import Value


class Test(NamedTuple):
    """That a boolean scalar is true, or that it is false."""

    atom: Atom
    holds: bool = True

    def opposite(self) -> Test:
        return Test(self.atom, not self.holds)


Reached = Test | bool  # when a derivative is real: under a test, always or never


class Maybe(Value):
    """A derivative that is zero, for want of any share, unless its test holds."""

    __slots__ = ("test",)

    def __init__(self, atom: Atom, test: Test) -> None:
        super().__init__(atom)
        self.test = test


def when_reached(derivative: Value | None, known: Collection[Test] = ()) -> Reached:
    """`known` are the tests that hold in the code being written."""
    if not isinstance(derivative, Maybe):
        return derivative is not None
    if derivative.test in known:
        return True
    return False if derivative.test.opposite() in known else derivative.test


def only_when(reached: Reached, derivative: Value) -> Value:
    return Maybe(derivative.atom, reached) if isinstance(reached, Test) else Value(derivative.atom)


def under_flags(flags: Mapping[int, Atom], derivatives: Iterable[Value]) -> list[Value]:
    """What a loop carries. Those that have a flag, by position, are real only when it is true."""
    return [Maybe(d.atom, Test(flags[k])) if k in flags else d for k, d in enumerate(derivatives)]


def as_flag(reached: Reached) -> Value:
    """As a Python bool, for a branch or a loop to hand on."""
    if isinstance(reached, bool):
        return value(reached)
    flag = Value(reached.atom)
    return ops.weaken(flag if reached.holds else np.logical_not(flag), BOOL)


def any_of(cases: Iterable[Reached]) -> Reached:
    """When a sum is real, given when each of its terms is."""
    cases = list(cases)
    tests = list(dict.fromkeys(case for case in cases if isinstance(case, Test)))
    if True in cases or any(test.opposite() in tests for test in tests):
        return True
    if len(tests) < 2:
        return tests[0] if tests else False
    flag = as_flag(tests[0])
    for test in tests[1:]:
        flag = flag | as_flag(test)
    return Test(flag.atom)


def after_branch(test: Atom, sides: Sequence[Reached]) -> Reached | None:
    """When a result of `if test` is real, given when each side's is. None if it takes a flag."""
    then, otherwise = sides
    if then == otherwise:
        return then
    both_plain = isinstance(then, bool) and isinstance(otherwise, bool)
    return Test(test, bool(then)) if both_plain else None
