"""Legalize leaves only kernels, scalars and control flow, under the names that the user gave."""

import numpy as np
import programs
import pytest
from lowering.fused import assert_prints, lower, normal, rules

import compiler as C
from compiler.ir.types import TAPE, Tensor

LEGAL = {"compute", "scatter", "load", "constant", "if", "for", "while", "call", "check"}
LEGAL |= {"pack", "unpack", "barrier"}
GROUPS = ["core", "breadth", "structure", "mutation", "control", "models"]
PROGRAMS = [program for group in GROUPS for program in getattr(programs, group)]


def legalize(fn, *args):
    return lower(C.capture(fn, *args), *args)[0]


def test_an_array_operation_becomes_a_formula_for_one_element():
    def f(x, b):
        y = x + b
        return y

    expected = """
        y = np.empty((2, 3), np.float64)
        for i0 in range(2):
            for i1 in range(3):
                y[i0, i1] = x[i0, i1] + b[i1]
        return y
    """
    stage = legalize(f, normal(2, 3), normal(3))
    assert_prints(stage, expected)
    assert stage.after.main.body.results == stage.before.main.body.results
    (rewrite,) = [rewrite for rewrite in stage.rewrites if rewrite.rule == "lower_add"]
    assert "def lower" in rewrite.source


def test_trees_become_their_arrays_and_static_values_go():
    def f(params, mode):
        return {"mode": mode, "pair": (params["b"], params["w"][1])}

    stage = legalize(f, {"w": (normal(2), normal(3)), "b": normal(4)}, "sum")
    main = stage.after.main
    assert [param.type.shape for param in main.params] == [(2,), (3,), (4,)]
    assert not main.body.bindings
    assert main.body.results == (main.params[2], main.params[1])


def test_only_recursive_calls_stay_and_they_take_flat_arguments():
    @C.function
    def double(pair):
        return pair[0] * 2, pair[1]

    @C.function
    def shrink(pair):
        if np.sum(pair[0]) < 1:
            return pair
        return shrink((pair[0] / 2, pair[1] + 1))

    stage = legalize(lambda x: shrink(double((x, x))), np.ones(3))
    assert set(stage.after.functions) == {stage.after.entry, "shrink"}
    assert len(stage.after.functions["shrink"].params) == 2
    assert len(stage.after.functions["shrink"].body.results) == 2


def test_stop_gradient_is_no_copy():
    stage = legalize(lambda x: C.stop_gradient(x), normal(3))
    assert not stage.after.main.body.bindings


def test_only_loads_that_could_miss_keep_their_check():
    @C.kernel
    def pick(x, at):
        return C.compute(at.shape, lambda i: x[at[i]])

    stage = legalize(pick, normal(4), np.array([3, 0]))
    checks = [b.attrs["checked"] for b in stage.after.main.body.walk() if b.op.name == "load"]
    assert checks == [False, True]
    assert "drop_proven_check" in rules(stage)


GUARDS = {
    "and": (lambda x, i, n: C.if_then_else((i > 0) & (i <= n), x[i - 1], 0.0), True),
    "chain": (lambda x, i, n: x[i - 1] if 0 < i <= n else 0.0, True),
    "or": (lambda x, i, n: 0.0 if i < 1 or i > n else x[i - 1], True),
    "not": (lambda x, i, n: 0.0 if not (i >= 1 and i - 1 < n) else x[i - 1], True),
    "ends": (lambda x, i, n: 0.0 if i == 0 or i == n + 1 else x[i - 1], True),
    "not_ends": (lambda x, i, n: x[i - 1] if i != 0 and i != n + 1 else 0.0, True),
    "not_an_end": (lambda x, i, n: 0.0 if i == 0 or i == n else x[i - 1], False),
    "one_end": (lambda x, i, n: x[i - 1] if i > 0 else 0.0, False),
    "off_by_one": (lambda x, i, n: x[i - 1] if 0 <= i <= n else 0.0, False),
    "either": (lambda x, i, n: x[i - 1] if i > 0 or i <= n else 0.0, False),
    "wrong_side": (lambda x, i, n: 0.0 if 0 < i <= n else x[i - 1], False),
}


@pytest.mark.parametrize("name", GUARDS)
def test_a_test_around_a_load_may_prove_it(name):
    element, is_safe = GUARDS[name]

    @C.kernel
    def pad(x):
        return C.compute(len(x) + 2, lambda i: element(x, i, len(x)))

    module = C.passes.Legalize()(C.capture(pad, C.f64["n"]))
    assert any(binding.has_effect for binding in module.main.body.bindings) != is_safe
    if is_safe:
        assert C.build(module)(np.ones(2)).tolist() == [0, 1, 1, 0]
    else:
        with pytest.raises(IndexError):
            C.build(module)(np.ones(2))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("extra", [0, 1])
def test_a_window_is_inside_for_every_size_that_gives_it_a_place(stride, extra):
    def correlate(x, w):
        size = max((len(x) - len(w)) // stride + 1 + extra, 0)
        return C.compute(size, lambda i: C.reduce_sum(len(w), lambda k: x[stride * i + k] * w[k]))

    module = C.passes.Legalize()(C.capture(correlate, C.f64["n"], C.f64["m"]))
    assert any(b.attrs.get("checked") for b in module.main.body.walk()) == bool(extra)
    for n, m in [] if extra else [(7, 3), (2, 5), (0, 0)]:
        args = normal(n), normal(m)
        np.testing.assert_allclose(C.evaluate(module, *args), correlate(*args))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_an_adjoint_lowers_with_no_other_pass_before(program):
    args = program.inputs()
    adjoint = C.passes.Gradient(program.wrt)(C.capture(programs.as_loss(program.fn), *args))
    for stage in lower(adjoint, *args):
        for binding in stage.after.main.body.walk():
            types = [var.type for var in binding.results]
            assert all(isinstance(type_, Tensor) or type_ == TAPE for type_ in types)
            is_scalar = binding.op.kind == "elementwise" and not types[0].shape
            assert is_scalar or binding.op.name in LEGAL
