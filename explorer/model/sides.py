"""The two sides of a comparison: the pinned session on the left, and the session itself."""

from __future__ import annotations

from compiler.errors import ArgumentError
from compiler.tooling.records.forward import in_forward_mode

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
