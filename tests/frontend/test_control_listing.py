"""What tests and loops become in the module."""

import runpy

import numpy as np
from frontend.agree import VECTORS, agree, ops_of

import compiler as C


def test_sixteen_iterations_are_unrolled_and_seventeen_are_not():
    def repeat(iterations):
        def f(x):
            for _ in range(iterations):
                x = np.sin(x)
            return x

        return ops_of(agree(f, VECTORS))

    assert repeat(16) == ["sin"] * 16
    assert repeat(17) == repeat(1000) == ["for", "sin"]


def test_a_long_constant_while_stays_one_loop():
    def f(x):
        t = 0.0
        while t < 1:
            x = np.sin(x)
            t += 0.01
        return x

    assert ops_of(agree(f, VECTORS)).count("sin") == 1


def test_a_loop_carries_only_what_changes():
    def f(x):
        scale, total, out = x * 2, 0.0, np.zeros(len(x))
        for i in range(len(x)):
            t = scale[i] * 3
            row = scale * t
            total += row[0]
            out[i] = total
        return out

    loop = next(b for b in agree(f, VECTORS).main.body.bindings if b.op.name == "for")
    assert len(loop.results) == 2


def test_an_early_return_needs_no_flag():
    def f(x):
        if x[0] > 0:
            return x * 2
        return -x

    assert ops_of(agree(f, VECTORS)) == ["index", "greater", "if", "multiply", "negative"]


def test_a_weak_number_takes_the_dtype_of_the_other_side():
    def f(x):
        total = 0
        for v in x:
            total += v if v > 0 else 0.5
        return total

    agree(f, [x.astype(np.float32) for x in VECTORS[:2]])


def test_nested_constant_whiles_are_each_tried_once():
    def count(x, depth):
        k = 0
        while k < 30:
            x = count(x, depth - 1) if depth else np.sin(x)
            k += 1
        return x

    assert ops_of(C.capture(count, 1.0, 4)).count("while") == 5


def test_nested_loops_are_not_walked_twice_as_often_at_each_level(monkeypatch):
    def repeat(x, out, depth):
        for _ in range(20):
            x = repeat(x, out, depth - 1) if depth else np.sin(x)
            out[0] += x[0]
        return x

    monkeypatch.setattr("compiler.frontend.state.limits.MAX_STEPS", 500)
    module = C.capture(lambda x: repeat(x, np.zeros(1), 11), VECTORS[0])
    assert ops_of(module).count("for") == 12


def test_nor_are_those_whose_variables_may_have_no_value(tmp_path, monkeypatch):
    loops = "".join(f"{' ' * d}for i{d} in range(len(x)):\n" for d in range(1, 13))
    (file := tmp_path / "deep.py").write_text(f"def f(x):\n{loops}{' ' * 13}x = abs(x)\n return x")
    monkeypatch.setattr("compiler.frontend.state.limits.MAX_VALUES", 2000)
    assert ops_of(C.capture(runpy.run_path(str(file))["f"], C.f64["n"])).count("for") == 12
