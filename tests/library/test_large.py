"""What takes another way at a large size than at the small ones of the other tests."""

import numpy as np
import pytest
import scipy.signal
from oracle import assert_same

import compiler as C
from benchmarks.library import every_case
from compiler.ir.op import OPS

rng = np.random.default_rng(0)


def test_the_benchmark_has_a_case_for_each_entry():
    missing = []
    assert len(list(every_case(missing))) > 500
    assert missing == []


def questions(m):
    flat = np.ravel(m)
    return m.any(), (~m).all(), m.any(1), m.all(0), np.count_nonzero(m), np.flatnonzero(flat)


@pytest.mark.parametrize("type_", [C.printed.boolean[130, 4101], C.printed.boolean["n", "m"]])
def test_one_true_element_is_found_wherever_it_is(type_):
    native = C.build(C.capture(questions, type_))
    for place in ([], [0], [1023], [1024], [300_000], [-1], slice(None), slice(5, None, 7)):
        m = np.zeros((130, 4101), bool)
        m.ravel()[place] = True
        assert_same(native(m), questions(m), 0)


def test_a_search_that_could_stop_still_checks_its_indices_and_stores():
    x, at = np.ones(5000), np.arange(5000)
    at[-1] = 5000
    with pytest.raises(IndexError):
        C.jit(lambda x, at: np.any(C.compute((5000,), lambda i: x[at[i]]) > 0))(x, at)
    found, doubled = C.jit(lambda x: (np.any(x > 0), 2 * x))(x)
    assert found and (doubled == 2).all()


def test_membership_among_many():
    def members(x, table):
        return np.isin(x, table), np.isin(x.astype(int), table[:700], invert=True)

    x, table = rng.integers(2000, size=(2, 60, 70)) / 2
    table = np.append(table, np.nan)
    module = C.capture(members, x, table)
    assert C.parse(str(module)) == module
    assert_same(C.build(module)(x, table), members(x, table), 0)
    batch = np.stack([x, x + 1])
    assert_same(C.vmap(np.isin, (0, None))(batch, table), np.isin(batch, table), 0)


def test_a_derivation_shows_the_mask_and_not_its_positions():
    def positive_part(x):
        return np.sum(x[x > 0] ** 2)

    assert "np.sum(x[mask] ** 2)" in str(C.derive(positive_part, np.arange(-2.0, 3)))
    assert "np.flatnonzero(mask)" in str(C.derive(positive_part, np.eye(3)))


def test_repeat_with_runs_of_none():
    compiled = C.jit(lambda x, counts: np.repeat(x, counts, axis=1))
    x = rng.normal(size=(2, 6))
    for counts in ([0, 0, 3, 0, 1, 0], [0] * 6, [2, 1, 0, 0, 0, 4]):
        for dtype in (np.int64, np.uint8):
            assert_same(compiled(x, np.array(counts, dtype)), np.repeat(x, counts, axis=1), 0)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("shapes", [((3001,), (900,)), ((900,), (3001,)), ((120, 101), (50, 52))])
def test_a_long_filter_goes_through_the_fft(shapes, mode):
    x, k = (rng.normal(size=shape) for shape in shapes)

    def correlate(x, k):
        return scipy.signal.correlate(x, k, mode, method="fft")

    module = C.capture(correlate, x, k)
    assert any(each.op is OPS["fft_convolve"] for each in module.main.body.walk())
    assert C.parse(str(module)) == module
    y = correlate(x, k)
    assert_same(C.build(module)(x, k), y, 1e-11)
    # It is linear in each operand, so a derivative along a direction is its value at that one.
    g, dx, dk = (rng.normal(size=each.shape) for each in (y, x, k))
    by_x, by_k = C.grad(lambda x, k: np.sum(g * correlate(x, k)), (0, 1))(x, k)
    assert np.isclose(np.sum(by_x * dx), np.sum(g * correlate(dx, k)))
    assert np.isclose(np.sum(by_k * dk), np.sum(g * correlate(x, dk)))
    tangent = C.evaluate(C.passes.Tangent((0, 1))(module), x, k, dx, dk)[1]
    assert_same(tangent, correlate(dx, k) + correlate(x, dk), 1e-11)
