"""Schedules for a CPU, drawn at random from the steps that are not refused."""

import random

import compiler as C
from compiler import steps as S
from compiler.errors import ScheduleError
from compiler.lowering.steps.names import name_of
from compiler.lowering.steps.step import loops_in


def _draw(pick, loops, is_late):
    """Loops are reshaped before they are marked, as a person would do it."""
    loop = pick.choice(loops)
    name, inside = name_of(loop), [name_of(x) for x in loops_in(loop)[1:]] or [name_of(loop)]
    arrays = [str(var.name) for var in loop.uses if var.type.shape] or ["x"]
    several = pick.sample([name, *inside], min(3, 1 + len(inside)))
    reshaping = [
        *[S.split(name, pick.choice([1, 2, 3, 4, 8, 32]))] * 3,
        *[S.reorder(pick.choice(inside), name)] * 3,
        *[S.compute_at(pick.choice(arrays), name) for _ in range(4)],
        S.reorder(*several),
        S.collapse(name, inside[0]),
        S.rfactor(name, pick.choice(["global", "shared"])),
        S.rfactor(name, parts=pick.choice([1, 3, 16])),
        S.tensorize(name, epilogue=pick.random() < 0.3),
    ]
    marking = [
        *[S.vectorize(name, pick.choice([1, 1, 2, 4, 8]), per_lane=pick.random() < 0.3)] * 3,
        S.vectorize(name, rows=pick.choice([2, 4])),
        S.unroll(name),
        *[S.unroll(name, jam=True)] * 2,
        *[S.parallel(name)] * 2,
        S.prefetch(name),
    ]
    return pick.choice(marking if (pick.random() < 0.85) == is_late else reshaping)


def random_schedule(module, seed, tries=40):
    """The steps, and the module that they make of one that is ready for `Schedule`."""
    pick, steps = random.Random(seed), []
    result = C.passes.Schedule([])(module)
    for turn in range(tries):
        loops = [x for f in result.functions.values() for b in f.body.bindings for x in loops_in(b)]
        if not loops:
            break
        step = _draw(pick, loops, turn > tries // 2)
        try:
            result = C.passes.Schedule([*steps, step])(module)
        except ScheduleError:
            continue
        steps.append(step)
    if pick.random() < 0.3:
        steps.append(...)
    return steps, C.passes.Schedule(steps)(module)
