"""Symbolic sizes mean what the same arithmetic on integers means."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compiler as C
from compiler.ir import sizes
from compiler.ir.interpreter import evaluate_size
from compiler.ir.nodes import index_var
from compiler.ir.polynomials import Symbol, show_size, size_of, symbol, weight_of
from compiler.ir.sizes import at_most, floordiv, in_range, maximum, minimum, mod, recombine
from compiler.ir.types import INT, read_size
from compiler.ops.keys import resolve_slice

n, m = symbol("n"), symbol("m")
POINTS = [
    {Symbol("n"): a, Symbol("m"): b} for a, b in itertools.product((0, 1, 2, 5, 12), repeat=2)
]

# Each example is a size, and the same expression as a function of plain integers.
LEAVES = st.sampled_from([(n, lambda n, m: n), (m, lambda n, m: m)]) | st.integers(-4, 6).map(
    lambda k: (k, lambda n, m: k)
)
BINARY = [
    (lambda a, b: a + b, lambda a, b: a + b),
    (lambda a, b: a - b, lambda a, b: a - b),
    (lambda a, b: a * b, lambda a, b: a * b),
    (maximum, max),
    (minimum, min),
    (lambda a, b: floordiv(a, maximum(b, 1)), lambda a, b: a // max(b, 1)),
    (lambda a, b: mod(a, maximum(b, 1)), lambda a, b: a % max(b, 1)),
]


def combined(parts):
    (build, plain), (a, f), (b, g) = parts
    return build(a, b), lambda n, m: plain(f(n, m), g(n, m))


SIZES = st.recursive(
    LEAVES,
    lambda inner: st.tuples(st.sampled_from(BINARY), inner, inner).map(combined),
    max_leaves=6,
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(SIZES)
def test_the_normal_form_keeps_the_value_and_the_prover_is_sound(example):
    size, plain = example
    values = [plain(*point.values()) for point in POINTS]
    assert [evaluate_size(size, point) for point in POINTS] == values
    assert not at_most(0, size) or min(values) >= 0
    assert not at_most(size, 0) or max(values) <= 0
    if not isinstance(size, int):
        assert read_size(show_size(size)) == size


@pytest.mark.parametrize("step", [1, 2, 3, -1, -2])
def test_a_symbolic_slice_selects_what_python_selects(step):
    ends = [None, 0, 1, 3, -1, -3, m, -m, m - 2]
    for start, stop in itertools.product(ends, repeat=2):
        span = resolve_slice(start, stop, step, n)
        for point in POINTS:
            first, size = (evaluate_size(part, point) for part in span[:2])
            a, b = (None if end is None else evaluate_size(end, point) for end in (start, stop))
            assert [first + step * k for k in range(size)] == list(range(point[Symbol("n")]))[
                a:b:step
            ]


def test_slices_of_equal_length_have_equal_sizes():
    found = {resolve_slice(a, b, 1, n).size for a, b in [(2, None), (1, -1), (None, -2)]}
    assert found == {maximum(n - 2, 0)}


def test_loop_indices_are_known_to_be_in_range():
    i, j = size_of(index_var(n)), size_of(index_var(m))
    assert in_range(i * m + j, n * m) and not in_range(i + 1, n)
    assert (floordiv(i * m + j, m), mod(i * m + j, m)) == (i, j)
    assert recombine(4 * floordiv(i, 4) + mod(i, 4)) == i


def test_a_sum_of_many_maxima_is_not_multiplied_out():
    total = sum(maximum(symbol(f"n{k}") - 1, 0) for k in range(40))
    assert maximum(total, total + 1) == total + 1
    assert weight_of(maximum(total, n)) == weight_of(total) + 1


def test_a_hard_claim_is_given_up():
    sizes._search.cache_clear()
    total = sum(minimum(*(symbol(f"n{k}_{j}") for j in range(8))) for k in range(8))
    at_most(0, total)  # its 8**8 cases all hold, but are too many
    assert sizes._search.cache_info().misses < 2 * sizes.PROOF_DEPTH * sizes.PROOF_STEPS


def test_slices_of_slices_stay_short():
    def f(x, k, depth=8):
        for _ in range(depth):
            x = np.concatenate([x[k:-k], x[len(x) // 2 :][:k]])
        return x * x

    module = C.capture(f, C.f64["n"], INT)
    x = np.arange(40.0)
    assert np.array_equal(C.evaluate(module, x, 2), f(x, 2))
    for one in C.passes.default_passes(module):
        module = one.run(module)
    assert len(str(module)) < 100_000


@pytest.mark.parametrize("text", ["n +", "2.5", "-1", "f(n)", "__import__('os')"])
def test_text_that_is_no_size_is_refused(text):
    with pytest.raises(C.CompilerError, match="is not a size"):
        C.f64[text]


@pytest.mark.parametrize("size", [n, n + 2, n * m - 2, floordiv(n, 2) + m])
@pytest.mark.parametrize("k", [0, 1, -2, 2, np.int64(3)])
def test_a_constant_keeps_the_normal_form(size, k):
    assert size + k == size + (m + k) - m
    assert size * k == size * (m + k) - size * m
