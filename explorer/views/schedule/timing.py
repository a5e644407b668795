"""A kernel after its first so many steps, timed in turns with its automatic schedule.

Both run inside the whole program, so the kernel gets its real inputs and a cache as warm as ever.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from compiler.tooling.builds import Cost, get_num_threads, inspection
from explorer.model import schedules
from explorer.model.schedules import Scheduled
from explorer.model.session import Session

from ..comparison import compare
from ..jobs import Job, Stopped
from ..run.costs import figures
from ..run.results import LIMIT
from ..run.timing import comparison, heat
from .frames import build_of

HEATS = 2
CALLS = 4  # in a heat, at most, of a slow program. They cannot be stopped.

Rival = tuple[Any, list[int]]  # native code, and the ids of the kernels that count


def timing(session: Session, kernel: int, count: int) -> dict[str, Any]:
    program = session.program
    whole, _ = schedules.accepted(program)
    course = whole.courses[kernel]
    steps = [*whole.steps_beside([kernel]), *course.steps[:count]]
    own = whole if count == len(course.steps) else schedules.scheduled(program, steps)
    rivals = {
        name: (build_of(program, each).native, _ids(each, list(course.formulas)))
        for name, each in {"native": own, "automatic": schedules.automatic(program)}.items()
    }
    args = session.inputs(whole.stage.after)
    try:
        agreement, heats = Job(partial(_race, rivals, args), LIMIT).wait()
    except Stopped:
        return {"limit": LIMIT}
    best = {name: min((each[name] for each in heats), key=lambda x: x.seconds) for name in rivals}
    if not all(cost.seconds for cost in best.values()):
        return {"idle": True}
    seconds = [{name: cost.seconds for name, cost in each.items()} for each in heats]
    return {
        "cost": figures(best["native"]),
        "automatic": figures(best["automatic"]),
        "speedup": comparison(seconds, rival="automatic")["speedup"],
        "agrees": agreement == "good",
        "threads": get_num_threads(),
    }


def _ids(schedule: Scheduled, positions: Sequence[int]) -> list[int]:
    courses = (schedule.courses[k] for k in positions if k in schedule.courses)
    return [each.id for course in courses for each in course.kernels(len(course.steps))]


def _race(
    rivals: Mapping[str, Rival], args: Sequence[Any], job: Job
) -> tuple[str, list[dict[str, Cost]]]:
    began = time.perf_counter()
    ours, theirs = (job.call_native(native, args)[0] for native, _ in rivals.values())
    once = time.perf_counter() - began
    heats: list[dict[str, Cost]] = []
    while len(heats) < HEATS and CALLS * once < job.seconds_left:
        heats.append({name: _cost(*rival, args, job) for name, rival in rivals.items()})
    if not heats:
        raise Stopped
    return compare(theirs, ours)["kind"], heats


def _cost(native: Any, ids: Sequence[int], args: Sequence[Any], job: Job) -> Cost:
    """On a busy machine the kernels' times add up to more than the best call, and are cut to it."""
    call = heat({"call": partial(native, *args)}, job.check)["call"]
    costs = inspection.costs(native, *args)
    fraction = call / max(call, sum(cost.seconds for cost in costs.values()))
    own = [costs[id_] for id_ in ids if id_ in costs]
    whole, calls = inspection.together(own), max((cost.calls for cost in own), default=0)
    return Cost(whole.parts, fraction * whole.seconds, calls)
