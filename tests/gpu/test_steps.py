"""Schedules written by hand: what each step makes, and what it refuses."""

import numpy as np
import pytest
from gpu.schedules import emulated, fused, random_schedule, scheduled
from lowering.random_programs import random_program
from oracle import assert_same

import compiler as C
from compiler.errors import ArgumentError, ScheduleError
from compiler.steps import (
    barrier,
    bind,
    collapse,
    reorder,
    rfactor,
    split,
    stage,
    unroll,
    vectorize,
)

rng = np.random.default_rng(0)
A, B, V = rng.normal(size=(20, 37)), rng.normal(size=(37, 12)), rng.normal(size=37)
X, Y, BX, BY = "threadIdx.x", "threadIdx.y", "blockIdx.x", "blockIdx.y"

NEGATE = lambda a: -a, [A]
SUM = lambda v: np.sum(v * v), [V]
MATVEC = lambda a, v: a @ v, [A, V]
MATMUL = lambda a, b: a @ b, [A, B]
TILES = [split("i", 8), split("j", 8), reorder("j_outer", "i_inner"), split("k", 16)]
TILES += [bind("i_outer", BY), bind("j_outer", BX), bind("i_inner", Y), bind("j_inner", X)]


@pytest.mark.parametrize(
    ("program", "steps", "shows"),
    [
        (NEGATE, [], "launch(blocks=(1,), threads=(1,))"),
        (NEGATE, [bind("i", BX), bind("j", X)], "launch(blocks=(20,), threads=(37,))"),
        (NEGATE, [collapse("i", "j"), split("ij", 64), bind("ij_inner", X)], "in range(12)"),
        (NEGATE, [reorder("j", "i"), bind("j", BX), unroll("i")], "blocks=(37,)"),
        (SUM, [bind("k", X)], "threads=(37,)"),
        (SUM, [split("k", 8), rfactor("k_outer"), bind("k_outer", BX), ...], "blocks=(5,)"),
        (SUM, [split("k", 8), rfactor("k_outer", "shared"), bind("k_outer", X)], "barrier()"),
        (MATVEC, [bind("i", Y), bind("k", X)], "threads=(37, 20)"),
        (MATVEC, [reorder("k", "i"), bind("i", X)], "out[i] += a[i, k] * v[k]"),
        (MATMUL, [*TILES, stage("k_outer")], "b_tile = shared_memory("),
        (MATMUL, [*TILES, stage("k_outer", "a")], "a_tile = shared_memory("),
    ],
)
def test_a_schedule_keeps_the_result(program, steps, shows):
    fn, args = program
    native = emulated(fn, args, steps)
    assert shows in str(native.module)
    assert_same(native(*args), fn(*args))


@pytest.mark.parametrize(
    ("program", "steps", "reason"),
    [
        (NEGATE, [split("q", 2)], "there is no loop 'q'.*The loops are i, j"),
        (NEGATE, [split("i", 0)], "a whole number from 1"),
        (NEGATE, [bind("i", "x")], "'x' is not an axis"),
        (NEGATE, [bind("i", X), bind("j", X)], "already has threadIdx.x"),
        (NEGATE, [bind("i", X), split("i", 2)], "already bound to threadIdx.x"),
        (NEGATE, [split("j", 64), bind("i", Y), bind("j_inner", X)], "not 64 × 20"),
        (NEGATE, [collapse("j", "i")], "nested as i, j"),
        (NEGATE, [unroll("i"), unroll("j")], "740 copies"),
        (NEGATE, [rfactor("i")], "makes no total"),
        (NEGATE, [barrier("i")], "not inside a block"),
        (SUM, [bind("k", BX)], "blocks cannot wait for each other.*np.sum"),
        (MATVEC, [collapse("i", "k")], "not perfectly nested"),
        (MATVEC, [vectorize("k")], "a step for a CPU"),
        (MATMUL, [*TILES, stage("k_outer", "c")], "does not read 'c'"),
        (MATMUL, [*TILES, stage("j_inner")], "run side by side"),
        (MATMUL, [*TILES, stage("k_outer"), stage("a_fetch")], "run side by side"),
        ((NEGATE[0], [C.f64["n"]]), [bind("i", X)], "a block has a fixed size"),
    ],
)
def test_a_refusal_gives_its_reason(program, steps, reason):
    with pytest.raises(ScheduleError, match=f"(?s){reason}"):
        scheduled(*program, steps)


def test_mistakes_in_the_call():
    with pytest.raises(ArgumentError, match="takes the name of a loop first"):
        split(0, 4)
    with pytest.raises(ArgumentError, match="a schedule is a list of steps"):
        C.passes.Schedule([split], target="cuda")
    with pytest.raises(ArgumentError, match="has been scheduled for a GPU"):
        C.build(scheduled(*NEGATE[:1], [A], []))
    with pytest.raises(ArgumentError, match="'gpu' is not a target"):
        C.build(C.capture(NEGATE[0], A), target="gpu")


def test_the_automatic_schedule_can_be_written_by_hand():
    fn = lambda a, b: np.tanh(a @ b).sum()
    module = fused(C.capture(fn, C.f32[200, 300], C.f32[300, 100]))
    (stage_,) = C.history(module, [C.passes.Schedule(target="cuda")])
    steps = [each.detail for each in stage_.rewrites if type(each.detail) is type(split("i", 2))]
    assert {"split", "bind", "stage"} <= {each.rule.__name__ for each in steps}
    assert str(C.passes.Schedule(steps, target="cuda")(module)) == str(stage_.after)


def test_an_empty_axis_after_the_first():
    fn = lambda x: np.diag(x)[1:3, 1:3]
    assert emulated(fn, [V[:1]])(V[:1]).shape == (0, 0)


def check_random_schedule(seed, folder):
    source, args, _ = random_program(seed, length=4)
    (folder / "program.py").write_text(source)
    scope = {"np": np, "C": C}
    exec(compile(source, folder / "program.py", "exec"), scope)
    _, module = random_schedule(fused(C.capture(scope["program"], *args)), seed)
    assert_same(C.build(module, "cuda-emulator")(*args), scope["program"](*args), tol=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_steps_that_are_not_refused_keep_the_result(seed, tmp_path):
    check_random_schedule(seed, tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(10, 600))
def test_more_random_schedules(seed, tmp_path):
    check_random_schedule(seed, tmp_path)
