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
