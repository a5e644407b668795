"""What each rule of Fuse makes of a small program. Every result is also checked against NumPy."""

import numpy as np
import pytest
from lowering.fused import (
    assert_prints,
    count,
    fuse,
    kernels,
    kernels_of,
    loads,
    normal,
    reasons,
    rules,
)

import compiler as C


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def test_a_chain_fuses_into_its_reduction():
    def f(x):
        square = x * x
        total = np.sum(np.exp(square))
        return total

    expected = """
        total = 0.0
        for i0 in range(5):
            square_i = x[i0] * x[i0]
            total += np.exp(square_i)
        return total
    """
    stage = fuse(f, normal(5))
    assert_prints(stage, expected)
    assert "inline_producer" in rules(stage)


def test_index_maps_become_indices():
    def f(x):
        y = np.exp(x.T[::-1, None, 1:])
        return y

    expected = """
        y = np.empty((4, 1, 2), np.float64)
        for i0 in range(4):
            for i1 in range(1):
                for i2 in range(2):
                    y[i0, i1, i2] = np.exp(x[i2 + 1, 3 - i0])
        return y
    """
    assert_prints(fuse(f, normal(3, 4)), expected)


def test_softmax_goes_row_by_row():
    expected = """
        out = np.empty((40, 50), np.float64)
        for i0 in range(40):
            largest = -np.inf
            for i1 in range(50):
                largest = np.maximum(largest, x[i0, i1])
            e_row = np.empty((50,), np.float64)
            total = 0.0
            for i2 in range(50):
                a = np.exp(x[i0, i2] - largest)
                e_row[i2] = a
                total += a
            out_row = np.empty((50,), np.float64)
            for i2 in range(50):
                out_row[i2] = e_row[i2] / total
            out[i0] = out_row
        return out
    """
    assert_prints(fuse(softmax, normal(40, 50)), expected)


@pytest.mark.parametrize("types", [None, [C.f64["n"]]], ids=["bound", "symbolic"])
def test_a_value_and_its_gradient_take_one_pass(types):
    stage = fuse(lambda x: np.sum(np.tanh(x) / (1 + np.exp(-x))), normal(300), wrt=0, types=types)
    (kernel,) = kernels_of(stage)
    assert sorted(kernel.attrs["combine"], key=str) == [None, "sum"]
    assert (count(stage, "tanh"), count(stage, "exp"), count(stage, "load")) == (1, 1, 1)


@pytest.mark.parametrize("symbolic", [False, True])
def test_column_sums_join_the_pass_over_the_rows(symbolic):
    def loss(gain, x):
        return np.sum(np.sin(softmax(gain * x / np.sqrt(np.mean(x * x, -1, keepdims=True)))))

    types = [C.f64["m"], C.f64["n", "m"]] if symbolic else None
    stage = fuse(loss, normal(200), normal(30, 200), wrt=0, types=types)
    (kernel,) = kernels_of(stage)
    assert kernel.attrs["combine"] == ("sum", "sum")
    assert count(stage, "exp") == 1


def test_a_matrix_is_read_in_one_pass_for_a_product_with_a_vector_and_its_adjoint():
    stage = fuse(lambda x, w: np.sum(np.tanh(w @ x)), normal(200), normal(50, 200), wrt=0)
    assert len(kernels_of(stage)) == 1


def test_pairs_of_points_need_no_array_of_pairs():
    def energy(points):
        offsets = points[:, None] - points[None]
        return np.sum(1 / np.sqrt(np.sum(offsets * offsets, -1) + 0.1))

    stage = fuse(energy, normal(100, 3), wrt=0)
    assert all(var.type.size <= 300 for kernel in kernels_of(stage) for var in kernel.results)
    assert count(stage, "sqrt") == 1
    assert "split_short_axis" in rules(stage)


def test_siblings_share_their_reads():
    stage = fuse(lambda x: (np.sum(x), np.max(x), np.exp(x)), normal(100))
    (kernel,) = kernels_of(stage)
    assert len(kernel.results) == 3 and len(loads(kernel)) == 1


def test_what_is_cheap_is_computed_again_and_what_is_costly_is_stored():
    def reading_twice(producer):
        def f(x):
            y = producer(x)
            return y[1:] * y[:-1]

        return fuse(f, normal(100))

    cheap, costly = reading_twice(lambda x: x + 1), reading_twice(lambda x: 1 / x)
    assert (len(kernels_of(cheap)), count(cheap, "add")) == (1, 2)
    assert (len(kernels_of(costly)), count(costly, "divide")) == (2, 1)
    assert "recompute_cheap" in rules(cheap)
    assert "more than once" in reasons(costly)


def test_nothing_is_computed_under_a_broadcast():
    stage = fuse(lambda x, v: x * np.exp(v), normal(30, 40), normal(40))
    assert [kernel.attrs["shape"] for kernel in kernels_of(stage)] == [(40,), (30, 40)]
    assert "broadcast" in reasons(stage)


def test_a_product_takes_strides_and_an_epilogue_but_no_arithmetic_in_its_operands():
    def f(x, w, b):
        return np.tanh((x + 1) @ w.T[:, ::2] + b)

    stage = fuse(f, normal(20, 30), normal(40, 30), normal(20))
    _, layer = kernels_of(stage)
    (terms,) = kernels(layer.blocks[0])
    assert [b.op.name for b in terms.blocks[0].bindings] == ["load", "load", "multiply"]
    assert layer.blocks[0].bindings[-1].op.name == "tanh"
    assert "attach_epilogue" in rules(stage) and "matrix product" in reasons(stage)


def test_an_operand_with_no_strides_is_copied_as_it_lies():
    stage = fuse(lambda x, g: x[:, 1:].reshape(-1, 8).T @ g, normal(5, 7, 8), normal(30, 4))
    assert [kernel.attrs["shape"] for kernel in kernels_of(stage)] == [(30, 8), (8, 4)]


def test_a_sum_of_long_products_accumulates_and_short_ones_share_a_kernel():
    def f(x, u, v, w):
        return x @ u + x @ v + x @ w

    assert len(kernels_of(fuse(f, normal(20, 32), *[normal(32, 20)] * 3))) == 3
    assert len(kernels_of(fuse(f, normal(20, 8), *[normal(8, 20)] * 3))) == 1


def test_the_taps_of_a_convolution_share_a_kernel():
    def f(x, w):
        return np.maximum(sum(x[i : i + 20] @ w[i] for i in range(3)), 0)

    assert len(kernels_of(fuse(f, normal(22, 32), normal(3, 32, 20)))) == 1


def test_invariants_leave_kernels_and_loops():
    @C.kernel
    def scaled(x, s):
        return C.compute(x.shape, lambda i: x[i] * np.exp(s) / C.reduce_max(9, lambda k: x[k]))

    def f(x, w, s):
        for _ in range(20):
            x = np.sin(x * np.cos(w))
        return scaled(x, s)

    stage = fuse(f, normal(9), normal(9), np.float64(0.5))
    names = [binding.op.name for binding in stage.after.main.body.bindings]
    assert names == ["compute", "for", "exp", "compute", "compute"]
    assert len(kernels(stage.after.main.body.bindings[1].blocks[0])) == 1


def test_each_iteration_of_a_simulation_and_of_its_adjoint_is_one_kernel():
    def swing(angle):
        speed = np.zeros(16)
        for _ in range(50):
            speed = speed - 1e-3 * np.sin(angle)
            angle = angle + 1e-3 * speed
        return np.sum(angle)

    body = fuse(swing, normal(16), wrt=0).after.main.body
    assert [len(kernels(b.blocks[0])) for b in body.bindings if b.op.name == "for"] == [1, 1]


def test_a_choice_with_a_known_outcome_is_made():
    stage = fuse(lambda x, y: np.concatenate([x, y])[3:] * np.ones(4), normal(3), normal(4))
    (kernel,) = kernels_of(stage)
    assert [binding.op.name for binding in kernel.blocks[0].bindings] == ["load"]


def test_every_pair_that_stays_apart_has_a_reason():
    def loss(w, x, labels):
        return -np.mean(np.log(softmax(np.tanh(x @ w) @ w.T)[np.arange(len(x)), labels]))

    stage = fuse(loss, normal(20, 30), normal(40, 20), np.arange(40) % 20, wrt=0)
    left = kernels_of(stage)
    pairs = {(a, b) for a in left for b in left if set(a.results) & set(b.uses)}
    explained = {refusal.bindings for refusal in stage.refusals}
    assert len(pairs) > 5 and pairs <= explained
    assert all(rewrite.identity and rewrite.source for rewrite in stage.rewrites)
