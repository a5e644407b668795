"""What takes another way at a large size than at the small ones of the other tests."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.special
from oracle import assert_same
from scipy.spatial.distance import pdist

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


def test_a_count_in_bytes_does_not_wrap():
    def counts(m):
        return np.sum(m), np.sum(m, 0), np.sum(m, 1), np.sum(m, dtype=np.float32), np.mean(m[0])

    compiled = C.jit(counts)
    for m in (np.ones((300, 9001), bool), rng.random((300, 9001)) < 0.9):
        assert_same(compiled(m), counts(m), 1e-15)


@pytest.mark.parametrize("type_", [C.f64[3, 2500], C.f64[3, "n"]], ids=str)
def test_the_first_extreme_of_a_long_row_is_found_wherever_it_is(type_):
    def positions(x):
        return np.argmax(x, 1), np.argmin(-x[1]), np.argmin(x > 1)

    native = C.build(C.capture(positions, type_))
    for n in [2500] if type_.shape[1] == 2500 else [1, 511, 513, 2500]:
        for places in ([0], [511, 512], [1990, 2047], [2048, 2499], [2499], slice(None)):
            for peak in (2.0, np.nan, -np.inf):
                x = rng.random((3, 2500))
                x[1:, places], x[2, 700] = peak, np.inf
                assert_same(native(x[:, :n]), positions(x[:, :n]), 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_gcd_is_exact_on_both_sides_of_what_floats_hold(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    compiled = C.jit(lambda i, j: (np.gcd(i, j), np.lcm(i, j)))
    for limit in (100, 2**52 - 1, 2**53 + 9, high):
        ends = max(low, -limit), min(high, limit)
        i, j = rng.integers(*ends, (2, 200), dtype, endpoint=True)
        i[:5], j[:5] = [0, 0, ends[0], ends[1], ends[1]], [0, 6, 0, ends[1] - 1, 3]
        i[100:], j[100:] = i[100:] // 42 * 21, j[100:] // 42 * 14
        assert_same(compiled(i, j), (np.gcd(i, j), np.lcm(i, j)), 0)


def test_gamma_to_the_ends_of_its_range():
    edges = [0, -0.0, -1, -200, 1e-300, -1e-300, 171.6, 172, 1e300, np.inf, np.nan, -200.5]
    x = np.concatenate([edges, rng.uniform(-170, 171, 500), rng.uniform(-12, 12, 500)])
    gamma = C.jit(lambda x: scipy.special.gamma(x))
    np.testing.assert_allclose(gamma(x), scipy.special.gamma(x), rtol=5e-13)
    assert math.isclose(gamma(1e-10 - 175), math.gamma(1e-10 - 175), rel_tol=1e-12)
    x = np.append(x[len(edges) :].clip(-160, 160.5) + 0.01, [1, 2, 10, 20])
    slope = C.grad(lambda x: np.sum(scipy.special.gamma(x)))(x)
    np.testing.assert_allclose(slope, scipy.special.gamma(x) * scipy.special.digamma(x), rtol=1e-9)


def test_each_pair_has_its_place_in_pdist():
    native = C.build(C.capture(lambda x: pdist(x), C.f64["n", 2]))
    for n in (0, 1, 2, 3, 700):
        x = rng.random((n, 2))
        assert_same(native(x), pdist(x))


@pytest.mark.parametrize("lower", [False, True])
def test_a_large_triangular_system_goes_by_blocks(lower):
    def solve(a, b):
        return scipy.linalg.solve_triangular(a, b, lower=lower, check_finite=False)

    native = C.build(C.capture(solve, C.f64["n", "n"], C.f64["n", "m"]))
    for n, m in [(1, 1), (48, 3), (49, 0), (200, 70)]:
        a, b = rng.random((n, n)) / n + np.eye(n), rng.random((n, m))
        a[np.triu_indices(n, 1) if lower else np.tril_indices(n, -1)] = np.nan  # is never read
        b[n // 2, :1] = np.nan
        assert_same(native(a, b), solve(a, b))
    a[100, 100] = 0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        native(a, b)


def test_all_of_lstsq_is_one_call(monkeypatch):
    def fit(a, b):
        return np.linalg.lstsq(a, b)

    compiled = C.build(C.capture(fit, C.f64["m", "n"], C.f64["m"]))
    monkeypatch.delattr(np.linalg, "svdvals")
    for shape in [(9, 3), (3, 9), (0, 2), (2, 0)]:
        a, b = rng.normal(size=shape), rng.normal(size=shape[0])
        assert_same(compiled(a, b), fit(a, b))


def test_strided_arrays_are_padded_and_sorted():
    def both(x):
        return np.pad(x, ((1, 2), (3, 0)), constant_values=((1, 2), (3, 4))), np.sort(x, 0)

    x = rng.normal(size=(40, 50))
    for layout in (x, np.asfortranarray(x), x[::-1, ::2]):
        assert_same(C.jit(both)(layout), both(layout), 0)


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
