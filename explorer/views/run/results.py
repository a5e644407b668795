"""Running the example: our results beside NumPy's, and the time that each takes.

The page calls `start`, and then `wait` until there is an answer; an export calls `measure`.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from compiler.tooling.builds import inspection
from compiler.tooling.calls import Same, as_object, as_tree_like, under_numpy
from compiler.tooling.ir import tree_paths
from explorer.model.session import Session

from ..comparison import compare
from ..jobs import Job, Stopped
from ..native import build_of
from .accesses import emulate
from .timing import comparison, heat

LIMIT = 5  # seconds, unless the user asks for more
POLL = 0.25  # seconds for which a request keeps the kernel from hearing a stop
MOST_RESULTS = 500
SHOWN_NUMBERS = 3


def start(session: Session, bound: bool = False, limit: float = LIMIT) -> dict[str, Any]:
    """A program has one job, so moving a slider stops the run for its last position."""
    memo = session.program.memo
    if Job in memo:
        memo[Job].stop(wait=1)  # The emulator keeps one trace at a time.
    memo[Job] = _job(session, bound, limit)
    return wait(session)


def wait(session: Session, stop: bool = False) -> dict[str, Any]:
    job = session.program.memo.get(Job)
    if job is None:  # The program has changed, and the page is about to ask again.
        return {"stopped": None}
    if stop:
        job.stop()
    return _outcome(job, POLL)


def measure(session: Session, bound: bool = False) -> dict[str, Any]:
    return _outcome(_job(session, bound, LIMIT), None)


def _outcome(job: Job, seconds: float | None) -> dict[str, Any]:
    try:
        return job.wait(seconds) or {"running": True}
    except Stopped:
        return {"stopped": job.limit if job.seconds_left <= 0 else None}


def _job(session: Session, bound: bool, limit: float) -> Job:
    """Compiles first: the limit is on running."""
    build, target = build_of(session, False), session.program.target.name
    if build.is_gpu:
        run = _on_device if target == "cuda" else _emulated
        return Job(
            partial(run, session, build.on_device if target == "cuda" else build.native), limit
        )
    natives = {"native": build.native}
    if bound:
        natives["bound"] = build_of(session, True).native
    return Job(partial(_on_cpu, session, natives), limit)


def _on_cpu(session: Session, natives: dict[str, Any], job: Job) -> dict[str, Any]:
    native, args = natives["native"], session.inputs(natives["native"].module)
    began = time.perf_counter()
    ours, workspace = job.call_native(native, args)
    first_call = time.perf_counter() - began
    used = {"workspace": workspace.used_bytes, "tape": workspace.tape_bytes}
    del workspace
    found = used | _beside_numpy(session, job, ours, args, natives)
    if 3 * first_call < job.seconds_left and not job.is_stopping:  # It makes two calls, unwatched.
        timed = inspection.time_kernels(native, *args)
        found["kernels"] = {id_: timing._asdict() for id_, timing in timed.items()}
    return found


def _on_device(session: Session, native: Any, job: Job) -> dict[str, Any]:
    args = session.inputs(native.module)
    return _beside_numpy(session, job, job.call_python(native, args), args, {"native": native})


def _emulated(session: Session, native: Any, job: Job) -> dict[str, Any]:
    """It is not timed: the emulator's speed says nothing of a GPU's."""
    args = session.inputs(native.module)
    ours, finding = emulate(session, job, args)
    if finding:
        return {"finding": finding}
    return {**_beside_numpy(session, job, ours, args, {}), "emulated": True}


def _beside_numpy(
    session: Session, job: Job, ours: Any, args: Sequence[Any], rivals: dict[str, Any]
) -> dict[str, Any]:
    """Our results beside NumPy's, and the times of the rivals beside NumPy's."""
    found: dict[str, Any] = {}
    theirs = None
    if printed := build_of(session, False).module_at("graph"):
        plain, objects = under_numpy(printed), as_object(tuple(args))
        try:
            theirs = as_tree_like(job.call_python(plain, objects), printed.interface.result)
            rivals = {**rivals, "numpy": lambda *_: plain(*objects)}
        except Stopped:
            found["no_numpy"] = "NumPy had not finished when the run was stopped."
        except Exception as error:
            found["no_numpy"] = f"NumPy gives no result: {type(error).__name__}: {error}"
    else:
        found["no_numpy"] = "This module is already lowered, so NumPy cannot run it."
    found |= _results(session, ours, theirs)
    if "native" in rivals:
        # A call that has ended once will end again, so it is timed with nothing around it.
        calls = {name: partial(each, *args) for name, each in rivals.items()}
        with contextlib.suppress(Stopped):  # The results stand without their times.
            found |= comparison([heat(calls, job.check) for _ in range(2)])
    return found


def _results(session: Session, ours: Any, theirs: Any) -> dict[str, Any]:
    named = dict(leaves(session, ours))
    rows: list[dict[str, Any]] = [
        {"name": name, "shape": shape_of(x), "ours": summary(x)} for name, x in named.items()
    ]
    found: dict[str, Any] = {}
    if theirs is not None:
        others = dict(leaves(session, theirs))
        others = {name: np.asarray(others[name], np.asarray(x).dtype) for name, x in named.items()}
        found["agreement"] = compare(list(others.values()), list(named.values()))["kind"]
        for row, x, y in zip(rows, named.values(), others.values()):
            row.update(numpy=summary(y), gap=gap(np.asarray(x), y))
    return {**found, "results": rows[:MOST_RESULTS], "more": max(len(rows) - MOST_RESULTS, 0)}


def leaves(session: Session, result: Any) -> Iterator[tuple[str, Any]]:
    parts = [("result", result)]
    if session.gradient:
        value, gradients = result
        parts = [("value", value), *zip((f"∂/∂{name}" for name in session.active), gradients)]
    for name, tree in parts:
        found = tree_paths(tree, name)
        yield from ((path, x) for path, x in found if x is not None and type(x) is not Same)


def gap(x: np.ndarray, y: np.ndarray) -> float | None:
    """The largest difference between two entries. NaN agrees with NaN."""
    if x.dtype.kind not in "biuf" or x.shape != y.shape:
        return None
    differ = (x != y) & ~(np.isnan(x) & np.isnan(y))
    return float(np.max(np.abs(x.astype(float) - y), initial=0, where=differ))


def shape_of(x: Any) -> str:
    return " × ".join(map(str, np.shape(x)))


def summary(x: Any) -> str:
    """A number, or the first few numbers of an array."""
    array = np.asarray(x)
    digits = 4 if array.ndim else 6
    first = array.flat[:SHOWN_NUMBERS].tolist()
    texts = [f"{v:.{digits}g}" if isinstance(v, float) else str(v) for v in first]
    return f"[{', '.join(texts + ['…'] * (array.size > len(first)))}]" if array.ndim else texts[0]
