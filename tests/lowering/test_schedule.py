"""Schedule takes apart the axes that a reshape has joined, and records only what it changes."""

import numpy as np
import pytest
from lowering.fused import normal
from oracle import assert_same

import compiler as C
from compiler.backend.guard import guarded

JOINED = {
    "tile": lambda x: np.tile(x, (2, 1, 3)),
    "flat_transpose": lambda x: np.exp(x.T.reshape(-1)),
    "sum_of_heads": lambda x: np.sin(x.swapaxes(0, 1).reshape(x.shape[1], len(x) * 2)).sum(1),
}


@pytest.mark.parametrize("name", JOINED)
def test_no_index_is_divided_by_a_symbolic_size(name):
    module = C.build(C.capture(JOINED[name], C.f64["n", "m", 2])).module
    assert "//" not in str(module) and "%" not in str(module)
    native = guarded(module)
    for n, m in [(3, 17), (1, 1), (0, 4), (4, 0)]:
        assert_same(native(normal(n, m, 2)), JOINED[name](normal(n, m, 2)))


def test_a_program_without_kernels_is_shown_as_unchanged():
    @C.function
    def halve(x):
        return x if x < 1 else halve(x / 2)

    stages = {stage.name: stage for stage in C.history(C.capture(halve, 5.0))}
    (step,) = stages["Schedule"].rewrites
    assert not step.consumed and not step.produced


def distances(p, q):
    return np.sum(np.sqrt(np.sum((p[:, None] - q[None]) ** 2, axis=-1)))


@pytest.mark.parametrize("sizes", [(200, 150), ("n", "m")])
def test_a_column_that_is_read_for_every_row_is_packed(sizes):
    module = C.build(C.capture(distances, *(C.f64[n, 3] for n in sizes))).module
    assert "column = " in str(module)
    native = guarded(module)
    for n, m in [(200, 150), (0, 5), (5, 0), (3, 37)][: 1 if sizes[0] == 200 else None]:
        assert_same(native(normal(n, 3), normal(m, 3)), distances(normal(n, 3), normal(m, 3)))


def test_a_column_that_is_read_once_is_not():
    assert "column" not in str(C.build(C.capture(lambda p: np.exp(p[:, 0]), C.f64["n", 3])).module)


def flat_window(x, g):
    return x[:, 1:, 2:].reshape(-1, 5).T @ g


def two_windows(x, g):
    return x[:, 1:, 2:].reshape(-1, 5).T @ g[:, :27].reshape(-1, 7)


def test_a_thin_product_reads_a_reshaped_slice_in_place():
    x, g = normal(4, 4, 32, 5), normal(360, 7)
    native = C.build(C.capture(flat_window, x, g))
    assert native.workspace_bytes(x, g) == 0 and "tiled matrix product" in str(native.module)
    assert_same(guarded(native.module)(x, g), flat_window(x, g))


def test_operands_that_are_cut_differently_still_make_a_product():
    x, g = normal(3, 4, 32, 5), normal(10, 28, 7)
    native = C.build(C.capture(two_windows, x, g))
    assert "tiled matrix product" in str(native.module)
    assert_same(guarded(native.module)(x, g), two_windows(x, g))


def iterate(w, v):
    for _ in range(40):
        v = np.tanh(w @ v) * 0.9
    return v


def test_a_loop_multiplies_by_the_transpose_of_a_small_matrix():
    w, v = normal(19, 19) / 5, normal(19)
    module = C.build(C.capture(iterate, w, v)).module
    assert "transposed = " in str(module).partition("range(40)")[0]
    assert_same(guarded(module)(w, v), iterate(w, v))
