"""What the example costs: operations, bytes and time, for each kernel and for each subject.

    h = tanh(x @ w + b)       kernel  x @ w        →   the subject `@`
                              kernel  h            →   the subjects `+` and `tanh`

Operations and bytes go to the binding that they were counted for. The clock sees only whole
kernels, so a fused kernel's time is shared out by what each binding would take at the roof.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from compiler.errors import ArgumentError
from compiler.tooling.builds import Cost, get_num_threads, inspection, roofline
from compiler.tooling.ir import Binding
from explorer.model.session import Session

from ..jobs import Job, Stopped
from ..native import general
from .code import kernels_of
from .results import LIMIT
from .timing import heat

T = TypeVar("T")

# Scalar code is too short for the clock. It gets the time that the kernels leave, up to so many
# seconds for each addition or byte; the rest is that of the call itself.
SLOWEST_STEP = 2e-9


class Measured(NamedTuple):
    result: Any
    workspace: int  # bytes, with the tape
    seconds: float  # of a whole call
    costs: dict[int, Cost]


def in_time(work: Callable[[Job], T]) -> T:
    try:
        return Job(work, LIMIT).wait()
    except Stopped:
        problem = f"this example cannot be measured in {LIMIT} s"
        raise ArgumentError(problem, "Try a smaller one, and see that its loops end.") from None


def measured(session: Session) -> Measured:
    """It compiles and runs the program, so nothing asks for it before the user does."""
    if session.program.target.is_gpu:
        raise ArgumentError("costs are measured on the CPU", "Choose it in the Run view.")
    if Measured not in session.memo:
        native = general(session.program).native
        session.memo[Measured] = in_time(partial(_measure, native, session.inputs(native.module)))
    return session.memo[Measured]


def _measure(native: Any, args: tuple[Any, ...], job: Job) -> Measured:
    began = time.perf_counter()
    result, workspace = job.call_native(native, args)
    used = workspace.used_bytes
    del workspace
    if 3 * (time.perf_counter() - began) > job.seconds_left:  # The next calls are unwatched.
        raise Stopped
    seconds = heat({"native": partial(native, *args)}, job.check)["native"]
    return Measured(result, used, seconds, inspection.costs(native, *args))


def costs(session: Session, again: bool = False) -> dict[str, Any]:
    if again:
        session.memo.pop(Measured, None)
        roofline.forget_peaks()
    run, kernels = measured(session), kernels_of(session, False)
    between = _between_kernels(session)
    whole = inspection.together([*(run.costs[id_] for id_ in kernels), between])
    return {
        "kernels": {id_: figures(run.costs[id_]) for id_ in kernels},
        "whole": figures(whole),
        "between": figures(between),
        "subjects": by_subject(session),
        "threads": get_num_threads(),
    }


def _between_kernels(session: Session) -> Cost:
    run, kernels = measured(session), kernels_of(session, False)
    found = inspection.together(x for id_, x in run.costs.items() if id_ not in kernels)
    return found._replace(seconds=max(run.seconds - sum(x.seconds for x in run.costs.values()), 0))


def figures(cost: Cost) -> dict[str, Any]:
    names = "flops", "weighted", "bytes", "seconds", "calls", "exact"
    found = {name: getattr(cost, name) for name in names}
    if cost.bytes and cost.seconds:
        point = roofline.place(cost)
        found["roof"] = point._asdict() | {"bound": point.bound, "dtype": cost.dtype.name}
    return found


def by_subject(session: Session) -> Mapping[int, np.ndarray]:
    """Operations, bytes and seconds."""
    between = _between_kernels(session)
    seconds = min(between.seconds, SLOWEST_STEP * (between.weighted + between.bytes))
    kernels = (measured(session).costs[id_] for id_ in kernels_of(session, False))
    lineage = general(session.program).lineages[-1]
    found: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for cost in (*kernels, between._replace(seconds=seconds)):
        for binding, fraction in _fractions(cost):
            if (subject := lineage.author(binding)) is not None:
                parts = cost.parts
                found[subject] += (
                    parts.flops[binding],
                    parts.bytes[binding],
                    fraction * cost.seconds,
                )
    return found


def _fractions(cost: Cost) -> Iterator[tuple[Binding, float]]:
    weighted, bytes_ = cost.parts.weighted, cost.parts.bytes
    point = roofline.place(cost) if cost.bytes else None
    ridge = point.peak / point.bandwidth if point else 0  # operations in the time of one byte
    whole = cost.weighted + ridge * cost.bytes
    for binding in weighted | bytes_:
        yield binding, (weighted[binding] + ridge * bytes_[binding]) / whole
