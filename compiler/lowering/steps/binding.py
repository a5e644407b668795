"""Binding a loop to the blocks of a grid, or to the threads of a block.

    for j in range(64):  # threadIdx.x          thread 5 runs the iteration j = 5, and no other

Iterations then run at the same time. The threads of a block can wait for each other, so they can
share a sum or an array. Blocks cannot: all that they have in common is the end of the kernel.
"""

from __future__ import annotations

import math

from ...errors import ScheduleError
from ...ir.nodes import Binding, type_of
from ..access import walk
from ..grids import (
    BLOCK_AXES,
    MAX_THREADS,
    MAX_THREADS_ALONG,
    SCRATCH,
    THREAD_AXES,
    axis_of,
    sync,
)
from ..loops import EMPTY, STORE
from .dependence import collisions, refusal
from .names import name_of
from .step import Kernel, extent_of, loops_in, rewritten, step


@step
def bind(kernel: Kernel, loop: str, axis: str, check: bool = True) -> list[Binding]:
    """for i in range(n)  →  i = threadIdx.x, or another axis of the grid

    Iterations that add to one element do so atomically, and barriers are put where threads need
    each other's results. With `check=False` none of that happens, and races are left in.
    """
    kernel.require(gpu=True)
    old = kernel.find_plain(loop)
    if axis not in (*BLOCK_AXES, *THREAD_AXES):
        axes = ", ".join((*BLOCK_AXES, *THREAD_AXES))
        raise ScheduleError(f"{axis!r} is not an axis", f"The axes are {axes}.")
    for other in (*kernel.around(old), *loops_in(old)):
        if axis_of(other) == axis:
            raise ScheduleError(f"`{name_of(other)}`, in the same nest, already has {axis}")
    (_require_blocks if axis in BLOCK_AXES else _require_threads)(kernel, old, axis)
    colliding = collisions(old) if check else []
    for store in colliding:
        if not _can_be_atomic(store):
            advice = "Threads would race for it. Leave this loop unbound, or `rfactor` it."
            raise refusal(old, store, advice)
    (new,) = rewritten(old, lambda x: [x.with_attrs(atomic=True)] if x in colliding else None)
    return kernel.replace(old, [new.with_attrs(axis=axis, unchecked=not check)])


@step
def barrier(kernel: Kernel, after: str) -> list[Binding]:
    """for i: ...  →  for i: ...; barrier()"""
    kernel.require(gpu=True)
    loop = kernel.find(after)
    if loop is kernel.root or axis_of(loop) in BLOCK_AXES:
        advice = "A barrier holds the threads of one block. Only a kernel's end waits for all."
        raise ScheduleError(f"`{after}` is not inside a block", advice)
    return kernel.replace(loop, [loop, sync(loop.origin)])


def threads_of(kernel: Binding) -> tuple[int, ...]:
    """How many threads a block has along x, y and z: enough for the longest loop on each."""
    loops = loops_in(kernel)
    along = ([x.attrs["shape"][0] for x in loops if axis_of(x) == axis] for axis in THREAD_AXES)
    return tuple(max([1, *extents]) for extents in along)


def _can_be_atomic(store: Binding) -> bool:
    how, is_float = store.attrs["combine"], type_of(store.operands[0]).is_float
    return how == "sum" or (how in ("max", "min") and not is_float)


def _require_threads(kernel: Kernel, loop: Binding, axis: str) -> None:
    name, extent = name_of(loop), extent_of(loop)
    advice = f'Split it first, as in `split("{name}", 256)`, and bind `{name}_inner`.'
    if not isinstance(extent, int):
        raise ScheduleError(
            f"a block has a fixed size, and `{name}` has {extent} iterations", advice
        )
    position, threads = THREAD_AXES.index(axis), list(threads_of(kernel.root))
    threads[position] = max(threads[position], extent)
    if math.prod(threads) > MAX_THREADS or extent > MAX_THREADS_ALONG[position]:
        shape = " × ".join(map(str, threads))
        limit = f"at most {MAX_THREADS} threads, and {MAX_THREADS_ALONG[2]} along z"
        raise ScheduleError(f"a block has {limit}, not {shape}", advice)
    if any(each.op is SCRATCH for each in walk(loop)):
        raise ScheduleError(f"`{name}` has tiles inside it", "Do `stage` last.")


def _require_blocks(kernel: Kernel, loop: Binding, axis: str) -> None:
    name, inside = name_of(loop), set(walk(loop))
    if loop.results:
        advice = f'Let each block leave its part in memory first, with `rfactor("{name}")`.'
        raise ScheduleError(
            f"`{name}` makes a total, and blocks cannot wait for each other", advice
        )
    if not kernel.is_known_at_launch(extent_of(loop)):
        raise ScheduleError(f"the length of `{name}` is not known until the kernel runs")
    outside = [each for each in walk(kernel.root) if each not in inside]
    if kernel.root.results or any(each.op in (STORE, EMPTY) for each in outside):
        advice = "Bind an outer loop to blocks, and this one to threads."
        raise ScheduleError(f"every block would repeat what is written outside `{name}`", advice)
