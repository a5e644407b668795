"""Counts of operations and bytes, against numbers derived by hand, and the roofline."""

import numpy as np
import pytest

import compiler as C
from compiler import passes
from compiler.backend import inspection, roofline

N, M, K = 48, 40, 32
VECTOR, MATRIX = np.linspace(0.1, 1, N), np.ones((N, M))


def cost_of(fn, *args, types=None, fused=True):
    module = C.capture(fn, *(types or args))
    if not fused:
        module = passes.Schedule()(passes.Legalize()(module))
    return inspection.together(inspection.costs(C.build(module), *args).values())


def softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@C.kernel
def running_total(x):
    return C.compute(x.shape, lambda i: C.reduce_sum(i + 1, lambda k: x[k]))


@C.kernel
def differences(x):
    return C.compute(x.shape, lambda i: C.if_then_else(i > 0, x[i] - x[i - 1], 0.0))


def halve(x):
    while x[0] > 0.01:  # 0.1 takes four halvings
        x = x * 0.5
    return x[1]


def prefixes(x, n):
    total = 0.0
    for i in range(n):
        total += np.sum(x[:i])
    return total


CASES = {  # the function and its arguments; the operations; the elements read and written
    "axpy": (lambda x, y: 2 * x + y, [VECTOR, VECTOR], 2 * N, 3 * N),
    "an element that is read twice": (lambda x: np.sum(x * x), [VECTOR], 2 * N, N),
    "a broadcast": (lambda a, x: a * x[:, None], [MATRIX, VECTOR], N * M, 2 * N * M + N),
    "a tiled product": (np.matmul, [MATRIX, np.ones((M, K))], 2 * N * M * K, N * M + M * K + N * K),
    "a small product": (np.matmul, [np.ones((2, 3)), np.ones((3, 5))], 60, 6 + 15 + 10),
    "a stride": (lambda x: -x[::3], [VECTOR], N // 3, 2 * N // 3),
    "a stencil": (lambda x: x[2:] - x[:-2], [VECTOR], N - 2, N + N - 2),
    "a transpose": (lambda a: a.T.copy(), [MATRIX], 0, 2 * N * M),
    "two sides": (differences, [VECTOR], N - 1, 2 * N),
    "a triangle": (running_total, [VECTOR], N * (N + 1) // 2, 2 * N),
    "rows that stay in the kernel": (softmax, [MATRIX], 5 * N * M, 2 * N * M),
    "scalars": (lambda a, b: np.sin(a) * b + 1, [1.0, 2.0], 3, 0),
    "integers": (lambda i: i * 2 + 1, [np.arange(N)], 0, 2 * N),
    "nothing": (lambda x: x + 1, [np.ones(0)], 0, 0),
    "sizes that change": (prefixes, [VECTOR, 10], 45 + 10, 45),
}


@pytest.mark.parametrize("name", CASES)
def test_the_counts_are_those_derived_by_hand(name):
    fn, args, flops, elements = CASES[name]
    cost = cost_of(fn, *args, types=[C.f64[N], C.i64[()]] if fn is prefixes else None)
    assert (cost.flops, cost.bytes, cost.exact) == (flops, 8 * elements, True)


def test_fusion_saves_bytes_and_no_operations():
    x = VECTOR.astype(np.float32)
    fused, apart = (cost_of(lambda x: np.tanh(x * x + 1), x, fused=way) for way in (True, False))
    assert (fused.flops, fused.bytes, fused.weighted) == (3 * N, 4 * 2 * N, 26 * N)
    assert (apart.flops, apart.bytes, apart.dtype) == (3 * N, 4 * 6 * N, np.float32)


def test_a_symbolic_size_and_a_loop_on_data_count_as_they_ran():
    assert cost_of(halve, VECTOR, types=[C.f64["n"]]).flops == 4 * N


def test_an_epilogue_adds_its_operations_and_moves_nothing_twice():
    types = C.f64["n", M], C.f64[M, K], C.f64[K]
    cost = cost_of(lambda a, w, b: a @ w + b, MATRIX, np.ones((M, K)), np.ones(K), types=types)
    assert (cost.flops, cost.bytes) == (2 * N * M * K + N * K, 8 * (N * M + M * K + K + N * K))


def test_what_data_decide_is_marked_as_an_estimate():
    gather = cost_of(lambda x, i: x[i] * 2, VECTOR, np.array([3, 3, 5]))
    assert (gather.flops, gather.exact) == (3, False)
    long = cost_of(prefixes, np.ones(1000), 1000, types=[C.f64[1000], C.i64[()]])
    assert not long.exact and long.flops == pytest.approx(500_500, rel=0.02)


def test_the_roof_says_what_a_kernel_waits_for(monkeypatch):
    assert roofline.peak_flops(np.float64) > 0 and roofline.peak_bandwidth(1 << 14) > 0
    monkeypatch.setattr(roofline, "peak_flops", lambda dtype: 4e9)
    monkeypatch.setattr(roofline, "peak_bandwidth", lambda size: 2e9)
    add = roofline.place(cost_of(np.add, VECTOR, VECTOR)._replace(seconds=24e-9 * N))
    assert add.bound == "memory"
    assert (add.intensity, add.limit, add.fraction) == pytest.approx((1 / 24, 2e9 / 24, 0.5))
    product = roofline.place(cost_of(np.matmul, MATRIX, MATRIX.T.copy()))
    assert (product.bound, product.limit) == ("arithmetic", 4e9)


def test_llvms_passes_are_shown_one_by_one_with_each_lines_binding():
    native = C.build(C.capture(lambda x: np.sum(x * x), C.f64["n"]))
    (kernel,) = inspection.kernels(native)
    forms = inspection.llvm_passes(native, kernel.id)
    assert ["alloca" in form.text for form in forms.values()] == [True, True, False, False, False]
    last = forms["SimplifyCFG"]
    assert "!dbg" not in last.text and last.text.count("\n") < forms["SROA"].text.count("\n")
    inside = {binding.id for binding in kernel.binding.blocks[0].walk()}
    loads = [id_ for line, id_ in zip(last.text.split("\n"), last.bindings) if "= load <" in line]
    assert loads and set(loads) <= inside
