"""The pictures of the two passes whose work is no graph: `Schedule` and `PlanMemory`.

The Passes view steps through them, and the Run view shows their final state.
"""

from __future__ import annotations

from collections.abc import Iterator

from explorer.model.session import Session

from ..view import Question

PICTURES = {"loops": "run.nests", "grids": "run.nests", "buffers": "run.buffers"}  # by level


def questions(session: Session, stage: int) -> Iterator[Question]:
    """What the picture of that stage asks, if it is one of these."""
    found = session.program.stage(stage)
    if found.before.level != found.after.level and found.after.level in PICTURES:
        yield PICTURES[found.after.level], {"stage": stage}
