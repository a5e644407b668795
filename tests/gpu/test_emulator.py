"""The emulator runs the device's code: each fault that is planted in it is found and named."""

import random

import numpy as np
import pytest
from fuzz.generate import generate
from fuzz.gpu import check_on_gpu
from fuzz.planted import planted
from gpu.schedules import emulated
from oracle import assert_same

import compiler as C
from compiler.errors import KernelError
from compiler.steps import barrier, bind, rfactor, split, stage

rng = np.random.default_rng(0)
X, BX = "threadIdx.x", "blockIdx.x"


def squares(x):
    return np.sum(x * x)


def finding(fn, args, steps=(...,)):
    with pytest.raises(KernelError) as caught:
        emulated(fn, args, steps)(*args)
    return caught.value


def test_a_missing_barrier_is_a_race():
    args = [np.arange(64.0)]
    steps = [split("k", 8), rfactor("k_outer", "shared"), bind("k_outer", X, check=False)]
    error = finding(squares, args, steps)
    assert error.kind == "race" and len(set(error.threads)) == 2
    assert "`partial[1]` in shared memory" in str(error) and "np.sum(x * x)" in str(error)
    assert emulated(squares, args, [*steps, barrier("k_outer")])(*args) == squares(*args)


def histogram(i):
    counts = np.zeros(4)
    np.add.at(counts, i, 1.0)
    return counts


@pytest.mark.parametrize("axis", [X, BX])
def test_a_scatter_races_unless_it_is_atomic(axis):
    i = np.array([0, 3, 1, 3, 2])
    loop = str(emulated(histogram, [i], []).module).split("for ")[-1].split()[0]
    assert_same(emulated(histogram, [i], [bind(loop, axis)])(i), histogram(i))
    unchecked = emulated(histogram, [i], [bind(loop, axis, check=False)])
    with pytest.raises(KernelError, match=r"(?s)a race.*np\.add\.at") as caught:
        unchecked(i)
    assert {max(*block, *thread) for block, thread in caught.value.threads} == {1, 3}
    unique = np.arange(4)
    assert_same(emulated(histogram, [unique], [bind(loop, axis, check=False)])(unique), np.ones(4))


def test_an_epilogue_that_no_thread_owns_is_caught():
    """TVM bound the reduction to threads, and left the axis of a broadcast epilogue to them all."""
    fn = lambda w, x, b: w @ x + b
    args = rng.normal(size=(6, 64)), rng.normal(size=64), rng.normal(size=(3, 6))
    assert_same(emulated(fn, args)(*args), fn(*args))
    with planted("lowering.gpu.launches:store_once", "or not axes", "or True"):
        error = finding(fn, args)
    assert error.kind == "race" and "w @ x + b" in str(error)
    assert [thread[0] for _, thread in error.threads] == [0, 1]


def test_a_split_without_its_guard_strays():
    with planted("lowering.steps.nests:is_below", "atom_of_size(extent)", "atom_of_size(999)"):
        error = finding(lambda x: -x, [np.ones(300)])
    assert error.kind == "stray"
    assert "thread 44 of block 1 reads element 300 of `x`, which has 300" in str(error)


def test_shared_memory_that_nobody_filled():
    fn, args = lambda w, x: w @ x, [np.ones((4, 16)), np.ones(16)]
    steps = [split("k", 8), bind("i", X), stage("k_outer", "x")]
    with planted("lowering.steps.staging:_tile", "count, origin)", "count - 1, origin)"):
        error = finding(fn, args, steps)
    assert error.kind == "unset" and "thread 0 of block 0 reads `x_tile[7, 0]`" in str(error)


def test_a_barrier_that_only_some_threads_reach():
    fn, args = lambda x: x.sum(axis=1), [np.ones((9, 40))]
    steps = [split("i", 4), bind("i_inner", "threadIdx.y"), bind("k", X)]
    assert_same(emulated(fn, args, steps)(*args), fn(*args))
    with planted("lowering.gpu.launches:launch", ", keep_threads_together)", ")"):
        assert finding(fn, args, steps).kind == "divergence"


def test_the_last_of_several_writes_wins():
    def fn(i, values):
        out = np.zeros(7)
        out[i] = values
        return out

    args = rng.integers(-6, 6, 3000), rng.normal(size=3000)
    assert_same(emulated(fn, args)(*args), fn(*args))


def test_one_tiled_product_serves_every_size():
    fn = lambda a, b: np.tanh(a @ b)
    native = emulated(fn, [C.f64["n", "k"], C.f64["k", "m"]])
    assert "shared_memory" in str(native.module)
    for shape in [(1, 1, 1), (33, 70, 65), (130, 17, 64), (0, 5, 3), (40, 0, 40)]:
        args = rng.normal(size=shape[:2]), rng.normal(size=shape[1:])
        assert_same(native(*args), fn(*args))


def test_a_long_sum_takes_several_blocks():
    x = np.float32(rng.uniform(size=300_001))
    native = emulated(squares, [x])
    assert str(native.module).count("with launch") == 2
    assert_same(native(x), np.float32(squares(np.float64(x))), tol=1e-6)


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(k, marks=pytest.mark.exhaustive) for k in range(12, 300))]
)
def test_random_program(seed):
    check_on_gpu(generate(random.Random(seed), 6))
