"""Whether a pass left the result on the example as it was.

Sums may be reordered, so a difference that rounding explains is told apart from a change.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler import build
from compiler.errors import CompilerError
from compiler.tooling.ir import memoized, tree_leaves

from ..model.program import Program, describe
from ..model.session import PATIENCE, Session, evaluate_briefly
from .jobs import briefly
from .native import general


@memoized
def result_at(session: Session, stage: int) -> Any:
    """The result of that stage's module, or the error that it raises."""
    found = session.program.stage(stage)
    module = found.after
    if stage and module is found.before:
        return result_at(session, stage - 1)
    try:
        if module.level in ("graph", "kernels"):
            return evaluate_briefly(module, session.inputs(module))
        # The passes that lower loops have no interpreter: what they made is built and run.
        if module.level == "grids":
            return briefly(general(session.program).native, session.inputs(module), PATIENCE)
        return _native(session.program, stage)(*session.inputs(module))
    except (CompilerError, TimeoutError, RecursionError) as error:
        return error.with_traceback(None)


def _native(program: Program, stage: int) -> Any:
    """To build a scheduled module is to plan its memory, which the Run view's build has done."""
    is_same = all(x.before.level == "loops" != x.after.level for x in program.lowered[stage + 1 :])
    is_whole = len(program.history) == len(program.names)
    return general(program).native if is_same and is_whole else build(program.stage(stage).after)


def verdict(session: Session, stage: int) -> dict[str, str]:
    for index in (0, max(stage - 1, 0), stage):  # Native code runs only if the source ends.
        if isinstance(slow := result_at(session, index), TimeoutError):
            return {"kind": "warn", "text": "not compared", "detail": f"Not compared: {slow}."}
    before, after = result_at(session, max(stage - 1, 0)), result_at(session, stage)
    if isinstance(after, Exception):
        kind = "warn" if type(before) is type(after) else "bad"
        text = "the example raises an error"
        return {"kind": kind, "text": text, "detail": describe(after), "raises": "yes"}
    if isinstance(before, Exception):
        return {"kind": "bad", "text": "an error is no longer raised", "detail": describe(before)}
    if stage == 0:
        return {"kind": "good", "text": "runs on the example"}
    if session.program.stage(stage) is session.gradient:
        return compare(before, after[0], "value")
    return compare(before, after)


def compare(before: Any, after: Any, noun: str = "results") -> dict[str, str]:
    olds, news = ([np.asarray(x) for x in tree_leaves(tree)] for tree in (before, after))
    if [(x.shape, x.dtype) for x in olds] != [(x.shape, x.dtype) for x in news]:
        return {"kind": "bad", "text": f"{noun} changed in shape or type"}
    largest = max((_size(x) for x in olds if x.dtype.kind == "f"), default=0.0)
    worst = 0.0
    for old, new in zip(olds, news):
        same = old == new
        if old.dtype.kind == "f":
            gap, eps = np.abs(old - new), float(np.finfo(old.dtype).eps)
            # An entry that cancels to nearly zero carries the rounding of larger numbers.
            allowed = eps**0.6 * _size(old) + 100 * eps * largest
            same = same | (np.isnan(old) & np.isnan(new)) | (gap <= allowed)
            worst = max(worst, _size(gap))
        if not np.all(same):
            at = np.argmin(same)
            return {"kind": "bad", "text": f"{noun} changed: {old.flat[at]} became {new.flat[at]}"}
    rounding = f", up to rounding ({worst:.0e})" if worst else ""
    return {"kind": "good", "text": f"{noun} unchanged{rounding}"}


def _size(x: np.ndarray) -> float:
    return float(np.max(np.abs(x), initial=0, where=np.isfinite(x)))
