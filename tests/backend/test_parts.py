"""Long programs: functions in parts, and programs in pieces."""

import numpy as np
import pytest
from backend.staging import assert_close, both_builds, stage
from backend.test_planning import random_program

import compiler as C
from compiler.backend import inspection
from compiler.backend.cpu.codegen import outlining
from compiler.backend.llvm import engine, pieces


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr(outlining, "MAX_WHOLE", 0)
    monkeypatch.setattr(outlining, "PART", 2)
    monkeypatch.setattr(pieces, "PIECE_LINES", 300)


@pytest.mark.parametrize("seed", range(6))
def test_values_and_buffers_cross_between_parts(tiny_parts, seed):
    size = [5, "n"][seed % 2]
    module = stage(random_program(seed), C.f64[size], C.f64[size])
    args = np.random.default_rng(seed).normal(size=(2, 5))
    for build in both_builds(module):
        assert_close(build(*args), C.evaluate(module, *args), 1e-9)


@C.function
def tree(x, k):
    if k == 0:
        return x
    return np.sin(tree(x, k - 1)) * x[k] + tree(x[::-1] * 2, k - 1)


def test_each_depth_of_a_recursion_has_its_own_cells(tiny_parts):
    x, k = np.linspace(0, 1, 4), np.int64(3)
    module = C.passes.Gradient()(C.capture(lambda x, k: tree(x, k).sum(), x, k))
    native = C.build(module)
    assert_close(native(x, k), C.evaluate(module, x, k), 1e-9)
    assert "program.0:" in inspection.assembly_of(native).text
    with pytest.raises(IndexError, match=r"x\[k\]"):
        native(x, np.int64(4))


def test_llvm_never_gets_much_at_once(monkeypatch):
    def f(x):
        for _ in [None] * 300:
            x = np.sin(x) if x[0] > 0 else -x
        return x

    lengths, compile_piece = [], engine._objects

    def measured(texts, *args):
        lengths.extend(text.count("\n") for text in texts)
        return compile_piece(texts, *args)

    monkeypatch.setattr(engine, "_objects", measured)
    monkeypatch.setattr(pieces, "PIECE_LINES", 500)
    x = np.linspace(-1, 1, 8)
    native = C.build(C.capture(f, x))
    assert_close(native(x), f(x))
    assert max(lengths) < 1500 < native.llvm_ir.count("\n") / 2
