"""Lesson 10: threads on a GPU. A schedule is judged by what the emulator sees it do."""
# mypy: allow-untyped-defs

import math

import numpy as np

import compiler as C
from compiler.steps import barrier, bind, reorder, rfactor, split
from compiler.tooling.builds import gpu_inspection

from .. import Exercise
from .steps import RIGHT, schedule_exercise

BLOCKS, THREADS = "blockIdx.x", "threadIdx.x"


def _emulated(fn, x, steps):
    """The last kernel's grid, as (blocks, threads), and its trace."""
    passes = [C.passes.Legalize(), C.passes.Fuse(), C.passes.Schedule(list(steps), target="cuda")]
    native = C.build(C.history(C.capture(fn, x), passes)[-1].after, target="cuda-emulator")
    traces, last = gpu_inspection.trace(native, x), gpu_inspection.kernels(native)[-1]
    trace = next((each for each in traces.values() if each.finding), None) or traces[last.id]
    return (math.prod(trace.blocks), math.prod(last.threads)), trace


def _grid(blocks, threads):
    return f"Yours has {blocks} block{'s' * (blocks > 1)} of {threads} thread{'s' * (threads > 1)}."


def _unless_coalesced(trace):
    for touch in trace.touches:
        sectors, least = touch.sectors()
        if touch.space == "global" and sectors > least:
            return (
                f"The result is right, but a warp needs {sectors} sectors of `{touch.array.name}` "
                f"where {least} would do. Give neighbouring threads neighbouring elements."
            )
    return RIGHT


idle = Exercise(
    "Predict the blocks and the idle threads",
    (4, 24),
    mistakes=[
        ((3, 0), "Three blocks reach only 768 of the numbers. The count is rounded up."),
        ((3, 232), "232 numbers are left over after three blocks, and they need a fourth."),
        ((4, 0), "All blocks have the same size, so four of them have 1,024 threads."),
        ((4, 232), "Those are the threads of the last block that have work. How many have none?"),
    ],
    hints=["Every block has all 256 threads, whether or not there is a number for each."],
    explanation="Four blocks have 1,024 threads. An `if` keeps the last 24 away from the arrays.",
)


def brighten(x):
    y = 2 * x + 1
    return y


def _spread_fault(steps):
    grid, trace = _emulated(brighten, np.ones(5000), steps)
    if grid != (40, 128):
        return f"{_grid(*grid)} Blocks of 128 threads need 40 blocks for 5,000 numbers."
    return _unless_coalesced(trace)


spread = schedule_exercise(
    "Give each number a thread",
    [split("i", 128), bind("i_outer", BLOCKS), bind("i_inner", THREADS)],
    _spread_fault,
    mistakes=[
        (
            [bind("i", THREADS)],
            "5,000 threads do not fit in one block. `split` the loop in two first.",
        ),
        (
            [split("i", 128)],
            "`split` only makes two loops of one, and one thread still runs both. Now `bind` them.",
        ),
        (
            [split("i", 128), bind("i_inner", THREADS)],
            "That is one block, which goes round the outer loop 40 times. Bind that loop too.",
        ),
        (
            [split("i", 128), bind("i_outer", THREADS), bind("i_inner", BLOCKS)],
            "You have 128 blocks of 40 threads. It is the inner loop that has 128 iterations.",
        ),
    ],
    hints=[
        '`split("i", 128)` makes the loops `i_outer` and `i_inner`.',
        'One of them goes to `"blockIdx.x"`, and the other to `"threadIdx.x"`.',
    ],
    explanation="Thread `t` of block `b` takes the number `128 * b + t`.",
)

sectors = Exercise(
    "Predict the sectors that a warp reads",
    32,
    mistakes=[
        (8, "That is for 32 neighbours. But these threads are in 32 different rows."),
        (1, "Each thread reads a number of its own, and the rows lie 512 bytes apart."),
        (512, "A thread reads one number at a time, and not its whole row at once."),
    ],
    hints=["At first, thread `i` reads `image[i, 0]`. How far apart are two of those?"],
    explanation="Each number is in another sector, so 32 bytes move for every 8 that are wanted.",
)


def darken(image):
    dark = image / 2
    return dark


def _coalesce_fault(steps):
    (blocks, threads), trace = _emulated(darken, np.ones((32, 64)), steps)
    if blocks * threads < 32 * 64 or threads < 32:
        return f"{_grid(blocks, threads)} Give each pixel a thread, and each block a whole warp."
    return _unless_coalesced(trace)


coalesce = schedule_exercise(
    "Make the reads coalesce",
    [bind("i", BLOCKS), bind("j", THREADS)],
    _coalesce_fault,
    mistakes=[
        (
            [bind("j", BLOCKS), bind("i", THREADS)],
            "Each pixel has a thread, but the threads of a warp still go down a column. Which "
            "index steps to the very next number in memory?",
        ),
        (
            [bind("j", THREADS)],
            "The reads coalesce. But one block does all the rows in turn: give each row a block.",
        ),
    ],
    hints=[
        "`image[i, j]` and `image[i, j + 1]` are neighbours in memory.",
        "Bind one loop to the threads, and the other to the blocks.",
    ],
    explanation="The last index belongs to `threadIdx.x`. That is the first rule of GPU code.",
)


def tally(votes):
    counts = np.zeros(4)
    np.add.at(counts, votes, 1)
    return counts


def _race_fault(steps):
    _, trace = _emulated(tally, np.arange(64) % 4, steps)
    if trace.finding:
        return RIGHT
    if any(touch.kind == "atomic" for touch in trace.touches):
        return "The compiler saw the danger, and made the update atomic. Tell it not to check."
    return "No two threads meet. Bind the loop whose iterations add to the same count."


race = schedule_exercise(
    "Make a race",
    [bind("i2", THREADS, check=False)],
    _race_fault,
    mistakes=[
        (
            [bind("i2", THREADS)],
            "That is correct code: the compiler made the update atomic. Add `check=False`.",
        ),
        (
            [bind("i", THREADS, check=False)],
            "No two threads touch the same element there. It is the last kernel that counts.",
        ),
    ],
    hints=["The loop that adds to the counts is `i2`.", "`bind` takes `check=False`."],
    explanation="Two threads can read one count, and both write it back plus 1. A vote is lost.",
)


def total(x):
    s = np.sum(x)
    return s


def _reduction_fault(steps):
    grid, trace = _emulated(total, np.ones(4096), steps)
    if trace.finding:
        return "The emulator finds a race. Explore your steps to see its two lines."
    if not any(touch.space == "shared" for touch in trace.touches):
        return 'No thread writes to shared memory. Keep the parts there: `rfactor(..., "shared")`.'
    if grid != (1, 64):
        return f"{_grid(*grid)} It should have one block of 64."
    return _unless_coalesced(trace)


_DEALT = [split("k", 64), reorder("k_inner", "k_outer"), rfactor("k_inner", "shared")]

reduction = schedule_exercise(
    "Write a reduction in shared memory",
    [*_DEALT, bind("k_inner", THREADS, check=False), barrier("k_inner")],
    _reduction_fault,
    mistakes=[
        (
            [*_DEALT, bind("k_inner", THREADS, check=False)],
            "A race: one thread reads the parts while others still write them. All must wait at "
            "a `barrier`, after the loop that writes the parts.",
        ),
        (
            [split("k", 64), rfactor("k_outer", "shared"), bind("k_outer", THREADS)],
            "The sum is right, but each thread has a stretch of its own, so the reads do not "
            "coalesce. Thread `t` should take `t`, `t + 64`, `t + 128`: that is `k_inner`.",
        ),
        (_DEALT, "No two threads share the parts yet. Bind the loop that writes them."),
    ],
    hints=[
        "After the `split`, the index is `64 * k_outer + k_inner`. Which loop walks neighbours?",
        "That loop must be the outer one before its parts can be kept: `reorder` the two.",
        "The five steps are `split`, `reorder`, `rfactor`, `bind` and `barrier`, in that order.",
    ],
    explanation="Each thread sums every 64th number, and the barrier holds all 64 until every "
    "part is written.",
)
