"""A CPU's schedule, written by hand: what each step makes, and what it refuses."""

import random

import numpy as np
import pytest
from lowering.random_programs import random_program
from lowering.random_schedules import random_schedule
from oracle import assert_same

import compiler as C
from compiler.backend.cpu.threads import set_num_threads
from compiler.backend.guard import guarded
from compiler.errors import ArgumentError, BoundsError, ScheduleError
from compiler.lowering.costs import TUNING
from compiler.passes import Fuse, Legalize, PlanMemory, Schedule
from compiler.steps import (
    bind,
    collapse,
    compute_at,
    parallel,
    prefetch,
    reorder,
    rfactor,
    split,
    tensorize,
    unroll,
    vectorize,
)

rng = np.random.default_rng(0)
A, B, V = rng.normal(size=(20, 37)), rng.normal(size=(37, 12)), rng.normal(size=37)
PICKS = rng.integers(0, 5, size=(20, 37))


def matmul(a, b):
    c = a @ b
    return c


def blur(a):
    light = np.exp(np.sin(a))
    return light[:-2] + light[1:-1] + light[2:]


def last_wins(a, picks):
    y = np.zeros(5)
    y[picks] = a
    return y


def recurrence(a):
    h = a[0]
    for t in range(len(a)):
        h = np.tanh(h + a[t])
    return h


def triangle(v):
    return C.compute((7,), lambda i: C.reduce_sum(i + 1, lambda k: v[k] * v[i]))


def softmax(a):
    e = np.exp(a - a.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


NEGATE = lambda a: -a, [A]
MATMUL, BLUR, LAST_WINS = (matmul, [A, B]), (blur, [A]), (last_wins, [A, PICKS])
LAYER = lambda a, b: np.tanh(a @ b).sum(), [A, B]
SCALED = lambda a: (a / a.max(1, keepdims=True)).sum(0), [np.tile(A, (1, 2))]
TILES = [split("i", 4), reorder("j", "i_inner"), unroll("i_inner", jam=True), vectorize("j", 2)]


def fused(fn, args):
    return Fuse()(Legalize()(C.capture(fn, *args)))


@pytest.mark.parametrize(
    ("program", "steps", "shows"),
    [
        (MATMUL, [], "        for k in range(37):\n"),
        (MATMUL, [reorder("i", "k", "j"), vectorize("j")], "c[i, j] += a[i, k] * b[k, j]"),
        (MATMUL, [reorder("k", "j"), reorder("k", "i")], "for i_start in range(20)"),
        (MATMUL, [split("k", 8), reorder("k_outer", "i", "j"), ...], "c[i, j] += total"),
        (MATMUL, [*TILES, parallel("i_outer")], "range(4):  # unrolled and jammed"),
        (MATMUL, [tensorize("k")], "tiled matrix product"),
        (LAYER, [reorder("k", "j")], "np.tanh(totals[j_rest])"),
        ((lambda a, b: np.tanh(a @ b), [A, B]), [tensorize("k", epilogue=True)], "in tiles"),
        (NEGATE, [collapse("i", "j"), vectorize("ij")], "as one loop ij, vectors"),
        (NEGATE, [collapse("i", "j"), split("ij", 64), vectorize("ij_inner")], "in range(12)"),
        (NEGATE, [split("i", np.int64(3)), ...], "vectors"),
        (SCALED, [rfactor("i", parts=3), parallel("i_part"), split("i", 2)], "(3):  # threads"),
        (BLUR, [split("i1", 4), compute_at("light", "i1_outer"), vectorize("j")], "((6, 37)"),
        (BLUR, [compute_at("light", "j1")], "light = np.empty((3, 1)"),
        (LAST_WINS, [split("i2", 3), unroll("i2_inner")], "unrolled"),
        ((triangle, [V]), [unroll("i", jam=True), vectorize("k")], "vectors"),
    ],
)
def test_a_schedule_keeps_the_result(program, steps, shows):
    fn, args = program
    module = Schedule(steps)(fused(fn, args))
    assert shows in str(module)
    assert_same(guarded(PlanMemory()(module))(*args), fn(*args))


def test_one_schedule_serves_every_size():
    product = C.build(C.capture(matmul, C.f64["n", "p"], C.f64["p", "m"]), steps=TILES)
    steps = [split("i1", 4), compute_at("light", "i1_outer"), parallel("i1_outer")]
    blurred = C.build(C.capture(blur, C.f64["n", "m"]), steps=steps)
    product, blurred = guarded(product.module), guarded(blurred.module)
    for n, p, m in [(20, 37, 12), (7, 1, 3), (2, 0, 5), (0, 3, 0)]:
        assert_same(product(A[:n, :p], B[:p, :m]), A[:n, :p] @ B[:p, :m])
        assert_same(blurred(A[:n, :p]), blur(A[:n, :p]))


@pytest.mark.parametrize(
    ("program", "steps", "reason"),
    [
        (MATMUL, [split("q", 2)], "there is no loop 'q'.*The loops are i, j, k"),
        (MATMUL, [parallel("k")], "every iteration of `k` adds to one total"),
        (MATMUL, [parallel("j")], "only a kernel's outermost loop"),
        (MATMUL, [parallel("i"), reorder("j", "i")], r"^reorder.*`i` is inside `j`"),
        (
            MATMUL,
            [reorder("k", "i", "j"), parallel("k")],
            "two iterations of `k` may update the same element of `c`.*c = a @ b",
        ),
        (MATMUL, [reorder("k", "j"), vectorize("k")], "`k` may update the same element of `c`"),
        (MATMUL, [vectorize("j"), vectorize("k")], "one of them can have the lanes"),
        (MATMUL, [vectorize("j", 3)], "`interleave` is 1, 2, 4 or 8"),
        (MATMUL, [vectorize("k", rows=4)], "has no rows to serve"),
        (MATMUL, [vectorize("j"), split("j", 2)], "already vectorized"),
        (MATMUL, [split("i", 2), tensorize("k")], "must be its kernel's first step"),
        (MATMUL, [tensorize("j")], "`j` is not the sum of a matrix product"),
        (MATMUL, [rfactor("k", parts=2)], "outermost loop that adds to an array"),
        (MATMUL, [prefetch("i")], "has time to fetch"),
        (MATMUL, [bind("i", "threadIdx.x")], "a step for a GPU"),
        (MATMUL, [unroll("i"), unroll("j")], "240 copies"),
        (MATMUL, [split("i" + "_inner" * n, 1) for n in range(500)], "over 32 loops"),
        (LAST_WINS, [reorder("j1", "i2")], "`i2` may overwrite the same element.*y\\[picks\\] = a"),
        (LAST_WINS, [parallel("i2")], "`i2` may overwrite the same element"),
        (LAST_WINS, [vectorize("j1")], "`j1` may overwrite the same element"),
        ((recurrence, [A]), [parallel("t")], "each iteration of `t` needs the `h"),
        ((triangle, [V]), [vectorize("i")], "the length of `k` depends on `i`"),
        ((triangle, [V]), [reorder("k", "i")], "the length of `k` depends on an outer loop"),
        ((softmax, [np.tile(A, (1, 2))]), [reorder("j", "i")], "that its inner loops share"),
        ((softmax, [np.tile(A, (1, 2))]), [reorder("j", "k")], "run one after the other"),
        (BLUR, [compute_at("a", "i")], "not made by an earlier kernel"),
        (BLUR, [compute_at("dark", "i1")], "does not read 'dark'"),
    ],
)
def test_a_refusal_gives_its_reason(program, steps, reason):
    with pytest.raises(ScheduleError, match=f"(?s){reason}") as caught:
        Schedule(steps)(fused(*program))
    assert any(caught.value.step is step for step in steps)


def test_an_array_that_others_need_stays_whole():
    def both(a):
        light = np.exp(np.sin(a))
        return light[:-2] + light[2:], light

    with pytest.raises(ScheduleError, match="`light` is a result"):
        Schedule([compute_at("light", "i1")])(fused(both, [A]))


def test_a_read_from_a_piece_is_still_checked():
    def gather(v, picks):
        light = np.exp(np.sin(v))
        return C.compute(picks.shape, lambda p: light[picks[p]] + light[p])

    module = Schedule([compute_at("light", "i2")])(Legalize()(C.capture(gather, V, PICKS[0])))
    assert_same(C.build(module)(V, PICKS[0]), gather(V, PICKS[0]))
    with pytest.raises(BoundsError):
        C.build(module)(V, PICKS[0] + 35)


def test_threads_never_change_a_result():
    x, results = rng.normal(size=(700, 900)), []
    fn = lambda x: (SCALED[0](x), np.sum(np.sin(x.T.ravel())))
    module = C.capture(fn, x)
    loops = [step.loop for step in Schedule().steps_for(module) if step.is_a(parallel)]
    native = C.build(module, steps=[rfactor("i", parts=7), *map(parallel, loops)])
    assert str(native.module).count("threads") == 2
    try:
        for count in (1, 2, 5):
            set_num_threads(count)
            results.append(np.append(*native(x)))
    finally:
        set_num_threads(None)
    assert np.all(results == results[0])
    assert_same(results[0], np.append(*fn(x)))


def test_mistakes_in_the_call():
    with pytest.raises(ArgumentError, match="has a schedule already"):
        C.build(Schedule()(fused(*NEGATE)), steps=[])
    with pytest.raises(ArgumentError, match="takes the name of a loop"):
        compute_at("light", 0)


def network(w, x):
    z = np.tanh(x @ w)
    return np.sum(softmax(z) ** 2) + np.sum(np.sqrt(np.sum(x[:, :3] ** 2, 1))) + np.sum(z.sum(0))


@pytest.mark.parametrize("rows", [700, "n"])
def test_the_automatic_schedule_is_a_list_of_steps(rows):
    module = C.passes.Gradient("w")(C.capture(network, C.f32[64, 1024], C.f32[rows, 64]))
    (automatic,) = [stage for stage in C.history(module) if stage.name == "Schedule"]
    steps = Schedule().steps_for(module)
    assert steps == [each.detail for each in automatic.rewrites if each.detail]
    assert {"tensorize", "vectorize", "parallel"} <= {x.rule.__name__ for x in steps}
    copied = eval(str(steps), vars(C.steps))
    assert str(Schedule(copied)(automatic.before)) == str(automatic.after)
    # A step changes no name in another kernel, so any one can be left out or changed.
    first = next(step for step in steps if step.rule.__name__ == "tensorize")
    changed = Schedule([step for step in steps if step is not first])(automatic.before)
    assert str(changed).count("tiled") == str(automatic.after).count("tiled") - 1


def check_random_schedule(seed, folder, monkeypatch):
    source, args, axes = random_program(seed, length=5)
    (folder / "program.py").write_text(source)
    scope, pick = {"np": np, "C": C}, random.Random(seed)
    exec(compile(source, folder / "program.py", "exec"), scope)
    monkeypatch.setattr(TUNING, "min_prefetched_bytes", 0)
    monkeypatch.setattr(TUNING, "min_prefetched_row_bytes", 0)
    module = C.capture(scope["program"], *args)
    if pick.random() < 0.3:
        try:
            module = C.capture(scope["program"], *(C.f64[tuple(x)] for x in axes.values()))
        except C.CompilerError:
            pass  # Its sizes agree only by chance.
    module = Legalize()(C.passes.DCE()(C.passes.Inline()(module)))
    module = Fuse()(module) if pick.random() < 0.6 else module
    replayed = Schedule(Schedule().steps_for(module))(module)
    assert str(replayed) == str(Schedule()(module))
    steps, scheduled = random_schedule(module, seed)
    print(source, steps, scheduled, sep="\n")
    assert_same(guarded(PlanMemory()(scheduled))(*args), scope["program"](*args), tol=1e-7)


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(12, 600))]
)
def test_steps_that_are_not_refused_keep_the_result(seed, tmp_path, monkeypatch):
    check_random_schedule(seed, tmp_path, monkeypatch)
