"""Lowered code is printed as a student's loops, which still mean what the code means."""

import textwrap

import numpy as np
import programs
import pytest
from oracle import assert_same, leaves

import compiler as C
from compiler.passes import Fuse, Gradient, Legalize, Schedule

GROUPS = ["core", "breadth", "mutation", "control"]
PROGRAMS = [program for group in GROUPS for program in getattr(programs, group)]


def fused(fn, *args):
    return Fuse()(Legalize()(C.capture(fn, *args)))


def body(module):
    return textwrap.dedent(str(module).split("def ")[-1].partition("\n")[2]).strip()


def run(module, *args):
    namespace = module.constants
    exec(str(module), namespace)
    return namespace[module.entry](*args)


def test_a_layer_reads_as_three_loops():
    def layer(x, w1, b1):
        h = np.maximum(x @ w1 + b1, 0)
        return h

    expected = """
        h = np.empty((128, 32), np.float64)
        for i in range(128):
            for j in range(32):
                total = 0.0
                for k in range(64):
                    total += x[i, k] * w1[k, j]
                h[i, j] = np.maximum(total + b1[j], 0)
        return h
    """
    module = fused(layer, C.f64[128, 64], C.f64[64, 32], C.f64[32])
    assert body(module) == textwrap.dedent(expected).strip()


def test_a_total_does_not_take_a_name_of_the_users():
    module = fused(lambda total, x: x.sum(axis=1) + total, C.f64[20], C.f64[20, 30])
    assert "total2 += x[i, k]" in body(module) and "total2 + total[i]" in body(module)


def test_a_guarded_load_stays_behind_its_test():
    @C.kernel
    def shifted(x):
        return C.compute(x.shape, lambda i: C.if_then_else(i > 0, x[i - 1], 0.0))

    assert "= x[i - 1] if i > 0 else " in body(fused(shifted, C.f64[20]))


def test_arithmetic_is_written_once():
    assert body(fused(lambda x: np.sin(x + 1) ** 2, C.f64[20])).count("np.sin") == 1


def test_a_load_does_not_move_past_a_write():
    def swap(x):
        y = x * 2
        first, second = y[0], y[1]
        y[0] = second + 1
        y[1] = y[0] * 0 + np.sin(first)
        return y

    def carried(a, b):
        for _ in range(5):
            a, b = b + 1, a * 2
        return a - b

    x = np.arange(1.0, 21)
    assert_same(run(Schedule()(fused(swap, x)), x), swap(x))
    assert run(fused(carried, 1.0, 2.0), 1.0, 2.0) == carried(1.0, 2.0)


def test_every_binding_has_a_line():
    module = Schedule()(fused(lambda x: np.sum(np.tanh(x) * x, axis=0), C.f64[20, 30]))
    lines = str(module).split("\n")
    for binding in module.main.body.walk():
        first, last = module.listing.lines[module.entry, binding.id]
        assert first <= last
        assert binding.op.name != "tanh" or "np.tanh" in lines[first]


@pytest.mark.parametrize("program", PROGRAMS[::4], ids=lambda p: p.name)
def test_the_loops_of_a_gradient_run_under_numpy(program):
    args = program.inputs()
    module = Gradient(program.wrt)(C.capture(programs.as_loss(program.fn), *args))
    got = run(Fuse()(Legalize()(module)), *leaves(args))
    assert_same(leaves(got), leaves(C.evaluate(module, *args)), tol=1e-9)
