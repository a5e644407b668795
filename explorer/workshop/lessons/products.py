"""Lesson 12: a fast matrix product. A schedule is judged by its loops, and never by the clock."""
# mypy: allow-untyped-defs

import functools
from typing import NamedTuple

import compiler as C
from compiler.steps import parallel, reorder, split, unroll, vectorize
from compiler.tooling.builds import (
    LOOP,
    PRODUCT,
    Touches,
    extent_of,
    gathers_in,
    loops_in,
    name_of,
    touches,
    work,
)
from compiler.tooling.ir import Binding

from .. import Exercise
from .steps import RIGHT, schedule_exercise

N = 256
LANES, REGISTERS = 8, 16  # of the processor on which every answer is judged, whatever this one is


def product(a, b):
    c = a @ b
    return c


@functools.cache
def _unscheduled():
    module = C.capture(product, C.f32[N, N], C.f32[N, N])
    return C.passes.Fuse()(C.passes.Legalize()(module))


class _Loops(NamedTuple):
    outermost: Binding
    arrays: dict[str, Touches]


def _lanes(loop):
    return 1 if loop.attrs["loops_per_lane"] else LANES * loop.attrs["interleave"] or 1


def _judged_by(*tests):
    """Each test is given the loops that multiply, and says what is wrong with them, if anything."""

    def fault(steps):
        try:
            bindings = C.passes.Schedule(steps)(_unscheduled()).main.body.bindings
        except C.CompilerError as error:
            return f"{error.problem}. {error.advice}"
        if any(each.op is PRODUCT for each in bindings):
            return "`tensorize` hands the work to the library. Here the loops are yours to write."
        kernel = max((each for each in bindings if each.op is LOOP), key=work)
        loops = _Loops(kernel, {x.name: own for x, own in touches(kernel, {}, _lanes).items()})
        return next(filter(None, (test(loops) for test in tests)), RIGHT)

    return fault


def _unless_along_rows(loops):
    for name, own in loops.arrays.items():
        if own.is_wasteful(loops.arrays.values()):
            return (
                f"It goes down the columns of `{name}`, and uses {own.used_of_a_line} of the "
                f"{own.per_line} numbers in each cache line. Which loop should be innermost?"
            )
    return None


def _unless_in_vectors(loops):
    around = (x for x in loops_in(loops.outermost) if any(var.name == "b" for var in x.uses))
    loop = next((x for x in around if _lanes(x) > 1), None)
    if loop is None:
        return "The multiplications still come one at a time. `vectorize` a loop around them."
    if extent_of(loop) < LANES:
        return f"`{name_of(loop)}` is too short to fill a vector of {LANES}."
    for access in gathers_in(loop):
        return (
            f"The lanes of `{name_of(loop)}` are not neighbours in "
            f"`{access.operands[0].name}`, so each is fetched by itself."
        )
    return None


def _unless_in_registers(loops):
    a, b = loops.arrays["a"], loops.arrays["b"]
    if any(own.is_written and 8 * own.points > b.points for own in loops.arrays.values()):
        return "Every product is added to `c` in memory. With `k` innermost, a sum is a register."
    rows, columns = sorted((a.at_once, b.at_once))
    tile = f"Yours has a tile of {rows} × {columns} sums"
    if rows * columns > REGISTERS * LANES:
        return f"{tile}, and {REGISTERS} registers of {LANES} cannot hold so many."
    if (reuse := rows * columns / (rows + columns)) < 3:
        advice = (
            "Give it more rows, or more columns."
            if rows > 1
            else "Take several rows at once: split `i`, and jam."
        )
        return f"{tile}, so it makes {reuse:.2g} products for each number that it loads. {advice}"
    return None


def _unless_on_threads(loops):
    if not loops.outermost.attrs["threads"]:
        return "One core does all the work. `parallel` takes the outermost loop."
    if (count := extent_of(loops.outermost)) < 8:
        return f"The parallel loop has only {count} iterations, so at most {count} cores get work."
    return None


operations = Exercise(
    "Predict the operations and the bytes",
    (2 * N**3, 3 * N**2 * 4),
    mistakes=[
        ((N**3, 3 * N**2 * 4), "Each term of a sum is two operations: a product and an addition."),
        ((2 * N**2, 3 * N**2 * 4), "Each entry of `c` is a sum of 256 terms."),
        ((2 * N**3, 3 * N**2), "Count bytes, not numbers: each number takes 4."),
        ((2 * N**3, 2 * N**2 * 4), "Besides reading `a` and `b`, it has to write `c`."),
        ((2 * N**3, 3 * N**2 * 8), "A `float32` has 4 bytes, not 8."),
    ],
    tolerance=0.02,
    hints=["How often does the innermost line run, and what does it do?", "There are 3 matrices."],
    explanation="That is about 43 operations for each byte. Few programs have so many.",
)

lines = Exercise(
    "Predict the cache lines",
    (16, 256),
    mistakes=[
        ((256, 256), "The numbers from `a[0, 0]` to `a[0, 15]` share one line."),
        ((16, 16), "How far apart are `b[0, 0]` and `b[1, 0]`?"),
        ((256, 16), "The other way round. It is a row whose numbers lie side by side."),
        ((4, 256), "A line holds 64 bytes, which is 16 numbers."),
    ],
    hints=["`c[0, 0]` needs a row of `a` and a column of `b`, each of 256 numbers."],
    explanation="Each number of the column is in another line, so 64 bytes come for every 4.",
)

rows = schedule_exercise(
    "Go along the rows",
    [reorder("k", "j")],
    _judged_by(_unless_along_rows),
    mistakes=[
        (
            [reorder("i", "j", "k")],
            "`k` is still innermost, and goes down a column of `b`. `reorder` takes the order "
            "that you want, the outermost first.",
        ),
        (
            [reorder("k", "j", "i")],
            "Now it goes down a column of `a`, as `i` changes. Which index is the last one of "
            "both `b` and `c`?",
        ),
    ],
    hints=[
        "The innermost loop should be the one whose index comes last in `b[k, j]` and `c[i, j]`.",
        '`reorder("y", "x")` puts the loop `y` outside the loop `x`.',
    ],
    explanation="With `j` innermost, `b` and `c` go along their rows, and `a[i, k]` stays put.",
)

vectors = schedule_exercise(
    "Use vectors",
    [reorder("k", "j"), vectorize("j")],
    _judged_by(_unless_in_vectors, _unless_along_rows),
    mistakes=[
        (
            [vectorize("k")],
            "Those are vectors, but each is gathered from a column of `b`, a cache line for each "
            "lane. Give the lanes neighbours.",
        ),
        (
            [reorder("k", "j"), vectorize("k")],
            "All the lanes would add to the same `c[i, j]` at once, so the compiler refuses. "
            "Which loop's iterations write different elements?",
        ),
        (
            [vectorize("j")],
            "Good lanes. But with `k` innermost it still goes down `b`, half a cache line at a "
            "time. Keep your `reorder`.",
        ),
        (
            [reorder("k", "j"), vectorize("j_start")],
            "No product is made in a vector yet. `vectorize` a loop around the multiplication.",
        ),
    ],
    hints=[
        "Keep your `reorder`, and add one step.",
        "The lanes should lie side by side in memory.",
    ],
    explanation="One instruction now multiplies `a[i, k]` by a stretch of a row of `b`.",
)

_ROWS = [split("i", 4), reorder("j", "i_inner")]
_TILE = [*_ROWS, unroll("i_inner", jam=True), vectorize("j", interleave=2)]
_TILED = _unless_in_vectors, _unless_in_registers

tile = schedule_exercise(
    "Keep a tile in registers",
    _TILE,
    _judged_by(*_TILED),
    mistakes=[
        (
            [reorder("k", "j"), vectorize("j")],
            "The sums are in memory, so every product loads and stores `c`. Leave `k` innermost "
            "this time, and each sum is a register.",
        ),
        (
            [*_ROWS, unroll("i_inner"), vectorize("j", interleave=2)],
            "The rows still run one after another, each with a loop `k` and loads of its own. "
            "They share those once `i` is split, and its inner part unrolled with `jam=True`.",
        ),
        (
            [*_ROWS, unroll("i_inner", jam=True), vectorize("j")],
            "Nearly: a tile of 4 × 8 makes 32 products of 12 numbers. Make it twice as wide, "
            "with `interleave=2`.",
        ),
    ],
    hints=[
        "Start again from the plain loops. `k` stays innermost.",
        'Four rows at once: `split("i", 4)`, and `unroll("i_inner", jam=True)`.',
        'Sixteen columns at once: `vectorize("j", interleave=2)`.',
    ],
    explanation="A 4 × 16 tile, for one, makes 64 products from 4 numbers of `a` and 16 of `b`.",
)

cores = schedule_exercise(
    "Use all the cores",
    [*_TILE, parallel("i_outer")],
    _judged_by(_unless_on_threads, *_TILED),
    mistakes=[
        (
            [*_TILE, parallel("j")],
            "The threads would start and stop for every four rows. Share out the outermost loop.",
        ),
        (
            [*_TILE, parallel("k")],
            "The iterations of `k` all add to the same sums. Which loop's do not?",
        ),
        ([parallel("i")], "The cores are busy, but with the plain loops. Keep your tile's steps."),
    ],
    hints=["Add one step to those of your tile.", "After the `split`, the outermost is `i_outer`."],
    explanation="Each core takes its own rows of `c`, so no two write the same element.",
)
