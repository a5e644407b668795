"""What fusion must not do, however much it would gain."""

import numpy as np
import pytest
from lowering.fused import count, fuse, kernels, kernels_of, loads, lower, normal, reasons
from lowering.random_programs import random_program
from oracle import assert_same
from programs import as_loss

import compiler as C


def test_a_reduction_is_never_computed_twice():
    def f(x):
        sums = x.sum(axis=1)
        return sums[1:] * sums[:-1], sums[::-1] + 1

    stage = fuse(f, normal(20, 30))
    nested = [inner for kernel in kernels_of(stage) for inner in kernels(kernel.blocks[0])]
    assert len(nested) == 1
    assert "round" in reasons(stage)


def test_the_maximum_still_equals_one_of_its_inputs():
    def f(x, w):
        return np.sum((x[:, 1:] * w[0] + x[:, :-1] * w[1]).max(axis=0) ** 2)

    x, w = (normal(*shape).astype(np.float32) for shape in [(300, 70), (2,)])
    want = C.evaluate(C.passes.Gradient(1)(C.capture(f, x, w)), x, w)[1][0]
    assert_same(C.grad(f, 1)(x, w), want, tol=1e-4)


@pytest.mark.parametrize("read", [lambda row: row, lambda row: row * 2], ids=["view", "formula"])
def test_no_read_moves_past_a_write_in_place(read):
    def f(x):
        y = x * 1.5
        total = np.zeros(8)
        for i in range(1, len(x)):
            before = read(y[i].copy())
            y[i] = y[i - 1] * 0.5
            total = total + before
        return y, total

    (loop,) = [b for b in fuse(f, normal(30, 8)).after.main.body.bindings if b.op.name == "for"]
    body = loop.blocks[0].bindings
    (position,) = [k for k, binding in enumerate(body) if binding.op.name == "scatter"]
    base = body[position].operands[0]
    assert all(load.operands[0] is not base for load in loads(body[position]))
    assert all(base not in binding.uses for binding in body[position + 1 :])


def test_costly_work_does_not_move_into_a_loop_or_a_branch():
    def f(x, h):
        e = np.exp(x)
        for _ in range(20):
            h = h * 0.5 + e[::-1]
        return h

    stage = fuse(f, normal(5), normal(5))
    assert kernels_of(stage)[0].blocks[0].bindings[-1].op.name == "exp"
    assert "loop" in reasons(stage)


def test_a_read_stays_below_its_check_and_inside_a_loop_of_no_iterations():
    def f(x, steps):
        total = 0.0
        for _ in range(steps):
            total = total + np.exp(x[0])
        return total

    module = C.capture(f, C.f64["n"], C.i64[()])
    fused = lower(module, np.zeros(0), np.int64(0))[1].after
    assert all(binding.op.name != "load" for binding in fused.main.body.bindings)
    with pytest.raises(IndexError):
        C.evaluate(fused, np.zeros(0), np.int64(1))


def test_a_remainder_is_no_safe_index_until_its_divisor_is_checked():
    def f(x, k):
        total = 0.0
        for _ in range(len(x)):
            total = total / 2 + x[int(k) % len(x)]
        return total, C.compute(len(x), lambda i: x[5 % len(x)] * i)

    lower(C.capture(f, C.f64["n"], C.i64[()]), np.zeros(0), np.int64(3))


def test_an_error_is_not_lost_in_elements_that_nothing_reads():
    @C.kernel
    def pick(x, at):
        return C.compute(at.shape, lambda i: x[at[i]])

    stage = fuse(lambda x, at: pick(x, at)[:1] * 2, normal(4), np.array([0, 1]))
    with pytest.raises(IndexError):
        C.evaluate(stage.after, normal(4), np.array([0, 9]))


def test_a_check_of_the_reader_is_not_lost_with_the_array():
    @C.kernel
    def pick(x, at):
        return C.compute(at.shape, lambda i: x[at[i]])

    stage = fuse(lambda x, at: pick(np.exp(x[:2]), at), normal(4), np.array([0, 1]))
    with pytest.raises(IndexError):
        C.evaluate(stage.after, normal(4), np.array([0, 3]))


def test_padding_does_not_commute_with_a_reciprocal():
    x = np.array([1.0, 0.0, -2.0])
    with np.errstate(divide="ignore"):
        stage = fuse(lambda x: (np.pad(1 / x, 1) + 1, 1 / np.pad(x, 1)), x)
        assert_same(C.evaluate(stage.after, x), (np.pad(1 / x, 1) + 1, 1 / np.pad(x, 1)))


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (100, 3), (100, 9)])
def test_a_sum_starts_from_zero_however_it_is_written_out(shape):
    module = C.passes.Legalize()(C.capture(lambda x: x.sum(axis=1), C.f64[shape]))
    assert not np.signbit(C.build(module)(np.full(shape, -0.0))).any()


def test_a_checkpoint_is_still_computed_twice():
    layer = C.checkpoint(lambda x: np.tanh(np.exp(x)))
    stage = fuse(lambda x: np.sum(layer(x)), normal(50), wrt=0)
    assert count(stage, "exp") == 2
    assert len(kernels_of(stage)) >= 2


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1)])
def test_symbolic_sizes_may_be_zero(shape):
    def f(x, v):
        rows = np.exp(x).sum(axis=1, keepdims=True)
        return np.sum(np.sin(np.broadcast_to(rows, x.shape)) * v) + np.sum(x.sum(axis=0) ** 2)

    args = normal(*shape), normal(shape[1])
    stage = fuse(f, *args, wrt=(0, 1), types=[C.f64["n", "m"], C.f64["m"]])
    assert_same(C.build(stage.after)(*args), C.evaluate(stage.before, *args))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x * x + x,
        lambda x: x[::-1] + x.T,
        lambda x: x.reshape(4, 9).T.reshape(6, 6),
        lambda x: x.reshape(4, 9).T.reshape(6, 6) * 0.5,
    ],
    ids=["shared", "stencil", "reshapes", "reshapes_and_arithmetic"],
)
def test_the_text_grows_no_faster_than_the_program(step):
    def length(depth):
        def f(x):
            for _ in [None] * depth:
                x = step(x)
            return x

        return len(str(fuse(f, normal(6, 6) * 1e-3).after))

    assert length(60) < 3 * length(30)


def check_random_program(seed, folder):
    source, args, axes = random_program(seed)
    (folder / "program.py").write_text(source)
    scope = {"np": np, "C": C}
    exec(compile(source, folder / "program.py", "exec"), scope)
    symbolic = [C.Tensor(tuple(names), np.float64) for names in axes.values()]
    module = C.capture(scope["program"], *args)
    assert_same(C.evaluate(lower(module, *args)[1].after, *args), scope["program"](*args), tol=1e-7)
    try:
        module = C.capture(as_loss(scope["program"]), *symbolic)
        C.evaluate(module, *args)
    except C.CompilerError:  # it fits together only because two of its sizes happen to be equal
        module = C.capture(as_loss(scope["program"]), *args)
    lower(C.passes.Gradient()(module), *args)


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed, tmp_path):
    check_random_program(seed, tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(40, 400))
def test_more_random_programs(seed, tmp_path):
    check_random_program(seed, tmp_path)
