"""PlanMemory: random programs of loops, branches, writes and tapes against the interpreter."""

import random

import numpy as np
import pytest
from backend.staging import assert_close, both_builds, rules_of, stage

import compiler as C
from compiler import ops
from compiler.ir.structured import barrier, branch, pack, repeat, repeat_while, unpack_as


def random_program(seed):
    """Shuffles vectors of one size through everything that moves arrays between buffers."""

    def steps(rng, live, depth):
        live = list(live)
        for _ in range(rng.randint(1, 4)):
            live += rng.choice(MOVES[: 6 if depth > 2 else None])(rng, live, depth + 1)
        return live

    def some(rng, live, count):
        return [rng.choice(live[-6:]) for _ in range(count)]

    def mixed(rng, live, depth):
        x, y = some(rng, live, 2)
        return [np.sin(x) + y[::-1]]

    def written(rng, live, depth):
        x, y = some(rng, live, 2)
        return [ops.assign(x, rng.randrange(3), y[rng.randrange(3)] + 1)]

    def shifted(rng, live, depth):
        x, y = some(rng, live, 2)
        return [ops.assign(x, slice(1, None), y[:-1] * 0.5)]

    def renamed(rng, live, depth):
        return [*barrier(rng.choice(live)), rng.choice(live)[None][0]]

    def wider(rng, live, depth):
        x, y = some(rng, live, 2)
        (table,) = barrier(x[:, None] * y)
        return [np.tanh(table.sum(0))]

    def saved(rng, live, depth):
        fields = some(rng, live, 2)
        (tape,) = barrier(pack(*fields))
        return unpack_as(tape, [x.type for x in fields])

    def branched(rng, live, depth):
        count = rng.randint(1, 3)

        def side():
            return some(rng, steps(rng, live, depth), count)

        return branch(rng.choice(live)[0] > rng.choice(live)[1], side, side)

    def counted(rng, live, depth):
        def body(i, *carried):
            return some(rng, steps(rng, [*live, *carried], depth), len(carried))

        return repeat(rng.randint(0, 3), some(rng, live, rng.randint(1, 3)), body)

    def until(rng, live, depth):
        def body(k, *carried):
            return k < 2, k + 1, *some(rng, steps(rng, [*live, *carried], depth), len(carried))

        return repeat_while(True, [np.int64(0), *some(rng, live, 2)], body)[1:]

    def taped(rng, live, depth):
        def forward(i, x, tape):
            y, kept = some(rng, steps(rng, [*live, x], depth), 2)
            return y, pack(tape, kept)

        def backward(i, x, tape):
            earlier, kept = unpack_as(tape, [tape.type, x.type])
            return rng.choice([kept, np.cos(x) + kept]), earlier

        x, tape = repeat(3, [rng.choice(live), pack()], forward)
        return repeat(rng.choice([3, 4]), [x, tape], backward)[:1]

    MOVES = [mixed, written, shifted, renamed, wider, saved, branched, counted, until, taped]

    def program(x, y):
        rng = random.Random(seed)
        return some(rng, steps(rng, steps(rng, [x, y], 0), 1), 3)

    return program


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(24, 400))]
)
def test_random_programs(seed):
    size = [5, "n"][seed % 2]
    module = stage(random_program(seed), C.f64[size], C.f64[size])
    args = np.random.default_rng(seed).normal(size=(2, 5))
    before, want = args.copy(), C.evaluate(module, *args)
    native, checked = both_builds(module)
    for build in (native, native, checked):
        got = build(*args)
        assert_close(got, want, 1e-9)
        arrays = [*got, args]
        assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])
    assert_close(args, before, 0)


def ops_in_the_loop(native):
    (loop,) = [b for b in native.module.main.body.bindings if b.op.name == "for"]
    return [b.op.name for b in loop.blocks[0].walk()]


def test_a_chain_needs_two_buffers():
    def chain(x):
        for _ in range(12):
            (x,) = barrier(np.sin(x[::-1]))
        return x.sum()

    x = np.ones(1000)
    assert x.nbytes < C.build(stage(chain, x)).workspace_bytes(x) < 2.2 * x.nbytes


def test_a_write_in_a_loop_and_a_branch_copies_nothing():
    def fill(x):
        def body(i, out):
            return branch(x[i] > 0, lambda: [ops.assign(out, i, out[i - 1] + x[i])], lambda: [out])

        return repeat(x.shape[0], [x * 0], body)[0]

    module = stage(fill, C.f64["n"])
    assert "update_in_place" in rules_of(module, "PlanMemory")
    native = C.build(module)
    assert "assign" not in ops_in_the_loop(native)
    assert_close(native(np.ones(100_000)), np.arange(1.0, 100_001))


def test_a_tape_that_dies_in_each_iteration_does_not_grow():
    def f(x, iterations):
        def body(i, x):
            (tape,) = barrier(pack(np.sin(x)))
            return [unpack_as(tape, [x.type])[0] + 1]

        return repeat(ops.as_size(iterations), [x], body)[0]

    x = np.ones(500)
    native = C.build(stage(f, x, np.int64(0)))
    assert native.workspace_bytes(x, np.int64(2000)) == native.workspace_bytes(x, np.int64(2))


def test_a_write_waits_for_a_later_read_of_the_old_array():
    def f(x):
        def body(i, out, total):
            return ops.assign(out, i, x[i] + 1), total + out[i - 1]

        return repeat(x.shape[0], [x * 0, np.float64(0)], body)

    native = C.build(stage(f, C.f64["n"]))
    assert "assign" not in ops_in_the_loop(native)
    assert_close(native(np.ones(5)), [np.full(5, 2.0), np.float64(8)])


def test_a_checkpoint_in_a_loop_frees_its_tape_in_each_iteration():
    def stretch(x):
        for _ in range(20):
            x = np.sin(x)
        return x

    def workspace(step):
        def f(x):
            for _ in range(20):
                x = step(x)
            return x.sum()

        return C.build(C.passes.Gradient()(C.capture(f, x))).workspace_bytes(x) / x.nbytes

    x = np.ones(1000)
    assert workspace(C.checkpoint(stretch)) < 50 and 400 <= workspace(stretch) < 420
