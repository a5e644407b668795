"""Which thread touches which element, from the emulator's trace of each kernel's first block.

threads   0 1 2 3 4 5 6 7            0     1     2     3
          │ │ │ │ │ │ │ │            │     │     │     │
memory   [■ ■ ■ ■|■ ■ ■ ■]          [■···][■···][■···][■···]       in sectors of 32 bytes
             coalesced                      strided
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.errors import ArgumentError, KernelError
from compiler.tooling.builds import SCRATCH, WARP, Reader, gpu_inspection
from compiler.tooling.ir import within
from explorer.model.session import Session

from ..jobs import Job
from ..native import general
from .code import kernels_of

MOST_WARPS = 8
BANKS, BANK_BYTES = 32, 4  # of shared memory


def emulate(session: Session, job: Job, args: Sequence[Any]) -> tuple[Any, dict[str, Any] | None]:
    """The result, or else what the emulator found. The traces are kept for `threads`."""
    build = general(session.program)
    traces = session.memo[gpu_inspection.Trace] = job.call_python(
        gpu_inspection.trace, [build.native, *args]
    )
    error = next((trace.finding for trace in traces.values() if trace.finding), None)
    if error is None:
        return job.call_python(build.native, args), None
    subjects = set().union(*(build.subjects.get(id_, ()) for id_ in error.bindings))
    return None, {**_finding(error), "subjects": sorted(subjects)}


def _finding(error: KernelError) -> dict[str, Any]:
    at = error.stack[-1] if error.stack else None
    return {
        "kernel": error.kernel,
        "problem": f"{error.problem[0].upper()}{error.problem[1:]}.",
        "advice": error.advice,
        "source": at and {"where": str(at), "text": at.text},
        "places": [(id_, str(thread)) for id_, thread in zip(error.bindings, error.threads)],
    }


def threads(session: Session, kernel: int | None) -> dict[str, Any]:
    """Each load and store of a kernel. One that was unrolled is shown by its first copy."""
    if kernel is None:
        return {"remark": "Choose a kernel, to see which of its threads touches which element."}
    if session.program.target.name != "cuda-emulator":
        return {"remark": "Only the emulator sees each access. Choose it as the target."}
    if gpu_inspection.Trace not in session.memo:
        raise ArgumentError("the emulator has not finished a run of this example")
    if kernel not in session.memo[gpu_inspection.Trace]:
        return {"remark": "This kernel was not launched on this example."}
    trace, (reader, launch) = (
        session.memo[gpu_inspection.Trace][kernel],
        kernels_of(session, False)[kernel],
    )
    # Two threads that name the same element of one of these may mean different copies.
    apart = {x.result for x in within([launch]) if x.op is SCRATCH and x.attrs["owners"]}
    copies: dict[int, list[gpu_inspection.Touch]] = {}
    for touch in trace.touches:
        copies.setdefault(touch.binding.id, []).append(touch)
    count = math.prod(launch.attrs["threads"])
    return {
        "accesses": [_access(reader, each, each[0].array in apart) for each in copies.values()],
        "threads": count,
        "warps": min(-(-count // WARP), MOST_WARPS),
        "stopped": trace.finding is not None,
    }


def _access(reader: Reader, copies: list[gpu_inspection.Touch], is_apart: bool) -> dict[str, Any]:
    touch = copies[0]
    warps = range(min(-(-len(touch.elements) // WARP), MOST_WARPS))
    times = range(min(int(touch.counts.max()), touch.elements.shape[1]))
    return {
        "array": reader.name(touch.array),
        "subjects": reader.subjects(touch.binding),
        "kind": touch.kind,
        "space": "own" if is_apart else touch.space,
        "shape": touch.shape,
        "bytes": touch.itemsize,
        "times": int(np.sum([each.counts for each in copies], axis=0).max()),
        "warps": [[_moment(touch, warp, time) for time in times] for warp in warps],
    }


def _moment(touch: gpu_inspection.Touch, warp: int, time: int) -> dict[str, Any]:
    """One access by one warp: what it costs, in sectors or in turns, and the least it could."""
    elements = touch.elements[WARP * warp : WARP * (warp + 1), time]
    is_shared = touch.space == "shared"
    cost, least = (_turns(elements, touch.itemsize), 1) if is_shared else touch.sectors(warp, time)
    return {"elements": elements, "cost": cost, "least": least}


def _turns(elements: np.ndarray, itemsize: int) -> int:
    """How many words the busiest bank gives. Elements of 8 bytes go half a warp at a time."""
    served = WARP * BANK_BYTES // max(itemsize, BANK_BYTES)
    groups = (group[group >= 0] for group in np.split(elements, range(served, WARP, served)))
    words = (np.unique(group * itemsize // BANK_BYTES) for group in groups)
    return max(max(Counter(each % BANKS).values(), default=0) for each in words)
