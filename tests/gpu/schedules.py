"""Schedules for tests: written out, or drawn at random from the steps that are not refused."""

import random

import compiler as C
from compiler import steps as S
from compiler.errors import ScheduleError
from compiler.lowering.grids import BLOCK_AXES, THREAD_AXES, axis_of
from compiler.lowering.loops import LOOP
from compiler.lowering.steps.names import name_of


def fused(module):
    for one in C.passes.default_passes(module, "cuda")[:-1]:
        module = one(module)
    return module


def scheduled(fn, args, steps):
    return C.passes.Schedule(steps, target="cuda")(fused(C.capture(fn, *args)))


def emulated(fn, args, steps=(...,)):
    return C.build(scheduled(fn, args, steps), target="cuda-emulator")


def _draw(pick, module):
    loops = [x for f in module.functions.values() for x in f.body.walk() if x.op is LOOP]
    loop = pick.choice([x for x in loops if not axis_of(x)] or loops)
    name, inside = name_of(loop), [name_of(x) for x in loop.blocks[0].walk() if x.op is LOOP]
    inner = pick.choice(inside[:2] or [name])
    return pick.choice(
        [
            *[S.split(name, pick.choice([1, 2, 3, 4, 8, 32, 40]))] * 3,
            *[S.bind(name, pick.choice(THREAD_AXES))] * 4,
            *[S.bind(name, pick.choice(BLOCK_AXES))] * 2,
            S.collapse(name, inner),
            S.reorder(inner, name),
            S.unroll(name, jam=pick.random() < 0.5),
            S.rfactor(name, pick.choice(["global", "shared"])),
            S.stage(name),
            S.barrier(name),
        ]
    )


def random_schedule(module, seed, tries=30):
    """The steps, and the module that they make of a fused one."""
    pick, steps = random.Random(seed), []
    result = C.passes.Schedule([], target="cuda")(module)
    for _ in range(tries if " in range(" in str(result) and "launch" in str(result) else 0):
        step = _draw(pick, result)
        try:
            result = C.passes.Schedule([*steps, step], target="cuda")(module)
        except ScheduleError:
            continue
        steps.append(step)
    return steps, result
