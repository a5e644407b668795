"""Whether a kernel may run as its loops are marked. This follows every step that a user wrote.

A later step can spoil an earlier one, as when `reorder` puts a parallel loop inside another. So the
whole kernel is judged each time, and no step needs to know of the others.
"""

from __future__ import annotations

from ...errors import ScheduleError
from ...ir.nodes import Binding
from ..access import walk
from ..loops import EMPTY, LOOP, STORE
from ..schedule.legality import can_jam, obstacles_to_vectors
from .dependence import called, collisions, refusal
from .names import name_of
from .step import extent_of, loops_in

MAX_DEPTH = 32  # of loops in one another
MAX_UNROLLED = 64  # copies of any one statement
MAX_WRITTEN = 8000  # statements, counting each copy: LLVM needs seconds for that many


def check(kernel: Binding) -> None:
    _visit(kernel, ())
    if _copies(kernel) > MAX_UNROLLED:
        problem = f"it would make {_copies(kernel)} copies of a statement"
        raise ScheduleError(problem, f"The limit is {MAX_UNROLLED}. Split the loop first.")
    if _written(kernel) > max(MAX_WRITTEN, 16 * len(list(walk(kernel)))):
        problem = f"it would write the kernel out as {_written(kernel):,} statements"
        raise ScheduleError(problem, f"The limit is {MAX_WRITTEN:,}. Unroll or interleave less.")


def _visit(binding: Binding, around: tuple[Binding, ...]) -> None:
    if binding.op is LOOP:
        if sum(each.op is LOOP for each in around) >= MAX_DEPTH:
            raise ScheduleError(f"it would put over {MAX_DEPTH} loops in one another")
        if binding.attrs["threads"]:
            _check_threads(binding, around)
        if binding.attrs["interleave"]:
            _check_vectors(binding, around)
        if binding.attrs.get("jammed"):
            _check_jam(binding)
    if binding.op is LOOP or loops_in(binding):
        for each in (each for block in binding.blocks for each in block.bindings):
            _visit(each, (*around, binding))


def _check_threads(loop: Binding, around: tuple[Binding, ...]) -> None:
    name = name_of(loop)
    for store in collisions(loop):
        advice = "Threads would race for it. Choose a loop whose iterations write apart"
        can_factor = store.attrs["combine"] and not around
        raise refusal(loop, store, f"{advice}{', or `rfactor` this one' * bool(can_factor)}.")
    if around:
        root = name_of(around[0])
        problem = f"`{name}` is inside `{root}`, and threads share only a kernel's outermost loop"
        if loop.results:
            problem = f"every iteration of `{name}` adds to one total, which `{root}` waits for"
        raise ScheduleError(problem, f"Make `{root}` parallel, or `reorder` the loops first.")
    if loop.attrs.get("jammed"):
        raise ScheduleError(f"`{name}` cannot be both parallel and jammed", "Split it first.")


def _check_vectors(loop: Binding, around: tuple[Binding, ...]) -> None:
    name, is_per_lane = name_of(loop), loop.attrs["loops_per_lane"]
    per_lane = [x for x in loop.blocks[0].bindings if x.op is LOOP] if is_per_lane else []
    for each in obstacles_to_vectors(loop, per_lane):
        if each.op is STORE and each in collisions(loop):
            raise refusal(loop, each, "The lanes of a vector all write at once.")
        if each.op is STORE and each.attrs["scattered"]:
            problem = f"the places that `{name}` writes in {called(each.operands[0])} are uneven"
            raise ScheduleError(problem, "Vectorize another loop.", each.origin.stack)
        if each.op is EMPTY:
            problem = f"the size of {called(each.result)} depends on `{name}`"
            raise ScheduleError(problem, "Vectorize a loop inside it.")
        if each.op is LOOP:
            raise _inner_loop_refusal(loop, each)
    for inner in loops_in(loop)[1:] if not is_per_lane else ():
        if inner.attrs["interleave"]:
            problem = f"`{name_of(inner)}` is inside `{name}`, and one of them can have the lanes"
            advice = f'Leave one plain, or write `vectorize("{name}", per_lane=True)`.'
            raise ScheduleError(problem, advice)
    if loop.attrs["rows"] > 1:
        if is_per_lane or not around or not around[-1].attrs.get("loops_per_lane"):
            advice = "The loop around it needs `per_lane=True`, and this one must not have it."
            raise ScheduleError(f"`{name}` has no rows to serve", advice)
        if not can_jam(loop, around[-1].blocks[0]):
            problem = f"the rows of `{name_of(around[-1])}` cannot go through `{name}` together"
            raise ScheduleError(problem, "They may differ only in plain numbers and addresses.")


def _inner_loop_refusal(loop: Binding, inner: Binding) -> ScheduleError:
    name, other = name_of(loop), name_of(inner)
    if loop.attrs["loops_per_lane"]:
        problem = f"`{other}` is under a test, so it cannot run for each lane of `{name}`"
        return ScheduleError(problem, "Leave out `per_lane`.")
    for store in (each for each in walk(inner) if each.attrs.get("scattered")):
        problem = f"`{other}` must write {called(store.operands[0])} in order, for each `{name}`"
        return ScheduleError(problem, "Vectorize the innermost loop.", store.origin.stack)
    advice = f'Vectorize `{other}`, or write `vectorize("{name}", per_lane=True)`.'
    return ScheduleError(f"the length of `{other}` depends on `{name}`", advice)


def _check_jam(loop: Binding) -> None:
    if any(each.op is EMPTY for each in walk(loop)):
        raise ScheduleError(f"each iteration of `{name_of(loop)}` makes an array of its own")
    for store in collisions(loop):
        if not store.attrs["combine"]:
            raise refusal(loop, store, "The last write must stay the last.")


def _times(binding: Binding) -> int:
    count = extent_of(binding) if binding.attrs.get("unrolled") else 1
    assert isinstance(count, int)
    return count


def _copies(binding: Binding) -> int:
    inside = (_copies(x) for block in binding.blocks for x in block.bindings)
    return _times(binding) * max(inside, default=1)


def _written(binding: Binding) -> int:
    attrs, inside = binding.attrs, (x for block in binding.blocks for x in block.bindings)
    is_wide = binding.op is LOOP and attrs["interleave"] and not attrs["loops_per_lane"]
    registers = attrs["interleave"] * attrs["rows"] if is_wide else 1
    return 1 + _times(binding) * registers * sum(map(_written, inside))
