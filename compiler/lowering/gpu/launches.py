"""From a kernel whose loops are bound to a launch that is right with all its threads at once.

Every thread runs every statement that is not inside a loop bound to threads. So a store there is
left to the first thread, and an array that is made there is shared by the threads that fill it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

from ...errors import ScheduleError
from ...ir.nodes import Binding, Block, Var, fresh_id, index_var
from ...ir.polynomials import Size, leaves_of, size_of
from ...ir.record import record
from ...ir.substitute import Substitution
from ...ir.types import BOOL
from ..access import walk
from ..grids import (
    ALL_THREADS,
    BLOCK_AXES,
    IS_FIRST,
    LAUNCH,
    MAX_SHARED_BYTES,
    SCRATCH,
    THREAD_AXES,
    axis_of,
    scratch,
)
from ..loops import EMPTY, STORE, with_bodies, written
from ..steps.binding import threads_of
from ..steps.nests import guarded, when
from ..steps.step import extent_of, index_of, loops_in
from .barriers import add_barriers
from .predicates import keep_threads_together

MAX_LOCAL_BYTES = 1024  # for one array of one thread

Axes = tuple[str, ...]


def launch(kernel: Binding, function: str) -> Binding:
    """for i in range(n):  # blockIdx.x  →  with launch(blocks=(n,), threads=...)"""
    for rule in (fill_the_block, place_arrays, store_once, add_barriers, keep_threads_together):
        changed = rule(kernel)
        if changed is not kernel:
            record(rule, function, [kernel], [changed])
        kernel = changed
    extents = {axis_of(loop): extent_of(loop) for loop in loops_in(kernel)}
    blocks = tuple(extents.get(axis, 1) for axis in BLOCK_AXES)
    attrs = {"blocks": _trimmed(blocks), "threads": _trimmed(threads_of(kernel))}
    totals = tuple(Var(result.type) for result in kernel.results)
    block = Block((), (dataclasses.replace(kernel, results=totals, id=fresh_id()),), totals)
    made = Binding(kernel.results, LAUNCH, (), attrs, (block,), kernel.origin, kernel.id)
    record(launch, function, [kernel], [made])
    return made


def _trimmed(counts: tuple[Size, ...]) -> tuple[Size, ...]:
    return _trimmed(counts[:-1]) if len(counts) > 1 and counts[-1] == 1 else counts


def within_axes(kernel: Binding, change: Callable[[Binding, Axes], list[Binding]]) -> Binding:
    """Changes each binding inside a kernel, given the thread axes that are bound around it."""

    def visit(binding: Binding, bound: Axes) -> Binding:
        axis = axis_of(binding)
        bound += THREAD_AXES if axis == ALL_THREADS else (axis,) * (axis in THREAD_AXES)
        blocks = ([visit(each, bound) for each in block.bindings] for block in binding.blocks)
        return with_bodies(
            binding, [[y for x in body for y in change(x, bound)] for body in blocks]
        )

    return visit(kernel, ())


def fill_the_block(kernel: Binding) -> Binding:
    """for j in range(10), in a block of 32  →  for j in range(32): if j < 10"""
    threads = dict(zip(THREAD_AXES, threads_of(kernel)))

    def fill(loop: Binding) -> Binding:
        count = threads.get(axis_of(loop))
        if count is None or count == extent_of(loop):
            return loop
        index = index_var(count, index_of(loop).name)
        index.settled = True
        block = dataclasses.replace(loop.blocks[0], params=())
        block = Substitution({index_of(loop): index}).block(block)
        body = guarded((block.bindings, block.results), size_of(index), extent_of(loop), loop)
        return loop.with_blocks((Block((index,), *body),)).with_attrs(shape=(count,))

    return fill(within_axes(kernel, lambda each, _: [fill(each)]))


def place_arrays(kernel: Binding) -> Binding:
    """row = np.empty(m)  →  in a thread's own memory, or in memory that its block shares"""
    threads = dict(zip(THREAD_AXES, threads_of(kernel)))
    tiles = [each.result.type for each in walk(kernel) if each.op is SCRATCH]
    room = MAX_SHARED_BYTES - sum(type_.size * type_.dtype.itemsize for type_ in tiles)
    loops = (loop for loop in loops_in(kernel) if axis_of(loop) in THREAD_AXES)
    filled_together = {array for loop in loops for array in written(loop)}

    def place(binding: Binding, bound: Axes) -> list[Binding]:
        nonlocal room
        if binding.op is not EMPTY:
            return [binding]
        array = binding.result
        size, private = array.type.size * array.type.dtype.itemsize, array not in filled_together
        if not all(leaf in kernel.reads for leaf in leaves_of(size)):
            problem = "this kernel makes an array whose size differs from one element to the next"
            advice = "A GPU's thread cannot allocate. Use the largest size, or the CPU target."
            raise ScheduleError(problem, advice, binding.origin.stack)
        owners, space = THREAD_AXES if private else bound, "global"
        together = size * math.prod(threads[axis] for axis in owners)
        if private and isinstance(size, int) and size <= MAX_LOCAL_BYTES:
            space = "local"
        elif not private and isinstance(together, int) and together <= room:
            space, room = "shared", room - together
        made = scratch(array, binding.origin, space, owners, private)
        return [made.with_id(binding.id)]

    return within_axes(kernel, place)


def store_once(kernel: Binding) -> Binding:
    """y[i] = total  →  if threadIdx.x == 0: y[i] = total"""
    used = [axis for axis, count in zip(THREAD_AXES, threads_of(kernel)) if count > 1]
    private = {x.result for x in walk(kernel) if x.op is SCRATCH and x.attrs["private"]}

    def guard(binding: Binding, bound: Axes) -> list[Binding]:
        axes, origin = tuple(axis for axis in used if axis not in bound), binding.origin
        if binding.op is not STORE or not axes or binding.operands[0] in private:
            return [binding]
        test = Binding((Var(BOOL),), IS_FIRST, (), {"axes": axes}, (), origin)
        return [test, when(test.result, ((binding,), ()), (), origin)]

    return within_axes(kernel, guard)
