"""A user's kernel raises where Python would, and only there. It stays a kernel where it can."""

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

TYPES = C.f64["n"], C.f64["m"]


def capture(element, types=TYPES):
    return C.capture(lambda x, y: C.compute(len(x), lambda i: element(x, y, i)), *types)


def engines(module):
    return [lambda *args: C.evaluate(module, *args), C.build(module)]


def ops_of(module):
    return [binding.op.name for binding in module.main.body.bindings]


# element, sizes at which Python's answer is wanted, sizes at which an error is
FAILING = {
    "modulo_a_size": (lambda x, y, i: y[i % len(y)], [(5, 2), (0, 0)], (3, 0)),
    "over_a_size": (lambda x, y, i: 1.0 * (len(x) // len(y)), [(5, 2), (0, 0)], (3, 0)),
    "size_in_int8": (lambda x, y, i: 1.0 * (x[i].astype(np.int8) + len(y)), [(2, 9)], (2, 300)),
    "fourth_power": (lambda x, y, i: x[i] * i**4, [(300, 0)], (70_000, 0)),
    "inside_an_index": (lambda x, y, i: x[i * i * i * i % 7], [(300, 0)], (70_000, 0)),
    "in_a_sum": (
        lambda x, y, i: C.reduce_sum(2, lambda k: 1.0 * (i + k) ** 4),
        [(9, 0)],
        (70_000, 0),
    ),
    "power_of_two": (lambda x, y, i: x[i] * 2**i, [(63, 0)], (64, 0)),
    "hash": (lambda x, y, i: i * 6364136223846793005 % 1000 / 2, [(2, 0)], (3, 0)),
    "unequal_sizes": (lambda x, y, i: (x[1:] + y)[0], [(4, 3), (0, 5)], (3, 9)),
    "one_side_and_after": (
        lambda x, y, i: C.if_then_else(i < len(y), q := 6 // (len(y) - i), 0) + 1.0 * q,
        [(2, 2)],
        (3, 2),
    ),
}


@pytest.mark.parametrize("name", FAILING)
def test_an_error_of_python_is_an_error_in_a_kernel(name):
    element, good, bad = FAILING[name]
    for run in engines(capture(element)):
        for n, m in good:
            x, y = np.linspace(1, 2, n), np.linspace(3, 4, m)
            assert_same(run(x, y), np.array([element(x, y, i) for i in range(n)], float))
        with pytest.raises(C.CompilerError, match="test_kernel_checks"):
            run(*map(np.ones, bad))


def test_an_assertion_in_a_kernel_is_kept():
    def element(x, y, i):
        assert i < len(y), "too long"
        return C.if_then_else(i > 0, x[i], 0.0)

    for run in engines(capture(element)):
        with pytest.raises(Exception, match="too long"):
            run(np.ones(3), np.ones(2))


GUARDED = {
    "division": (lambda x, y, i: C.if_then_else(i > 0, 6 // i, -1), [-1, 6, 3]),
    "both_sides": (lambda x, y, i: C.if_then_else(i != 1, 6 // (i - 1), 6 % (i - 2)), [-6, 0, 6]),
    "sizes": (lambda x, y, i: C.if_then_else(len(y) > 0, len(x) // len(y), i), [0, 1, 2]),
    "extent": (
        lambda x, y, i: C.if_then_else(i > 0, C.reduce_sum(i - 1, lambda k: x[k]), 7.0),
        [7, 0, 1],
    ),
    "in_a_sum": (
        lambda x, y, i: C.if_then_else(i > 0, C.reduce_sum(2, lambda k: (k + 5) // i), -1),
        [-1, 11, 5],
    ),
    "nested": (
        lambda x, y, i: C.if_then_else(i > 0, C.if_then_else(i < 2, 6 // (i * (2 - i)), 1), 2),
        [2, 6, 1],
    ),
    "maximum": (lambda x, y, i: C.if_then_else(len(y) > 0, np.max(y), x[i]), [1, 1, 1]),
}


@pytest.mark.parametrize("name", GUARDED)
def test_the_side_that_is_not_taken_makes_no_check(name):
    element, want = GUARDED[name]
    module = capture(element)
    assert C.parse(str(module)) == module
    for run in engines(module):
        assert run(np.ones(3), np.ones(0)).tolist() == want


PLAIN = {
    "roll": lambda x, y, i: C.if_then_else(i > 0, x[(i + 1) % len(x)], 0.0),
    "flat_index": lambda x, y, i: C.reduce_sum(len(y), lambda k: x[i * len(y) + k]),
    "distance": lambda x, y, i: x[abs(i - 3)] * (abs(i - 3) + 1),
    "signs": lambda x, y, i: (-1) ** i * x[i ^ 1] * ((i >> 1) + 1),
}


@pytest.mark.parametrize("name", PLAIN)
def test_everyday_indices_need_no_check(name):
    assert ops_of(capture(PLAIN[name])) == ["compute"]


@pytest.mark.parametrize("name", ["modulo_a_size", "size_in_int8", "fourth_power", "in_a_sum"])
def test_a_check_that_needs_no_index_goes_before_the_kernel(name):
    assert ops_of(capture(FAILING[name][0]))[-2:] == ["check", "compute"]


def test_known_sizes_settle_it_when_compiling():
    assert ops_of(capture(FAILING["power_of_two"][0], [C.f64[40]] * 2)) == ["compute"]


def test_arithmetic_that_may_fail_stays_in_a_loop_of_no_iterations():
    def f(bits):
        total = 0
        for _ in range(bits):
            total += 1 << (int(bits) - 1)
        return total

    assert [C.jit(f)(np.int64(bits)) for bits in (0, 3)] == [0, 12]


def test_a_chain_of_choices_grows_by_one_link_at_a_time():
    def element(x, y, i):
        item = x[i]
        for k in list(range(40)):
            item = C.if_then_else(i > k, item / 2, item + 1)
        return item

    module, x = capture(element), np.ones(50)
    assert len(list(module.main.body.walk())) < 200
    assert_same(C.evaluate(module, x, x), np.array([element(x, x, i) for i in range(50)]))
