"""The two sides of a comparison: the pinned session on the left, and the session itself."""

from __future__ import annotations

from dataclasses import replace

from compiler.errors import ArgumentError
from compiler.tooling.ir import memoized
from compiler.tooling.records import ForwardMode

from .program import Program
from .session import Session


def opened(session: Session) -> tuple[Session, Session]:
    """As the user has them."""
    if session.pinned is None:
        raise ArgumentError("nothing is pinned to compare with")
    return session.pinned, session


def both(session: Session) -> tuple[Session, Session]:
    """As they are compiled and run. Only a difference in mode calls for forward sweeps."""
    left, right = opened(session)
    if left.mode == right.mode:
        return left, right
    if left.mode == "forward":
        return in_forward_mode(left), right
    return left, in_forward_mode(right)


@memoized
def in_forward_mode(session: Session) -> Session:
    """The same source and passes, with `ForwardMode` in the place of `Gradient`."""
    if session.gradient is None:
        return session
    program = _forward_program(session.program, session.active)
    if isinstance(program.gradient, str):
        raise ArgumentError(f"`{session.source.entry}` has no forward mode", program.gradient)
    return replace(session, program=program, pinned=None)


@memoized
def _forward_program(program: Program, wrt: tuple[str, ...]) -> Program:
    return replace(program, differentiation=ForwardMode(program.stage(1).after, wrt))
