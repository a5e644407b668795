"""The vector maths against wider arithmetic, and against NumPy at the edges."""

import itertools

import numpy as np
import pytest

import compiler as C
from benchmarks.maths_error import loop_text, native, numpy_function, samples, ulp_errors
from compiler.backend import target
from compiler.backend.llvm import engine, maths

NAMES = sorted(op.name for op in maths.RECIPES)
FLOATS = [np.float32, np.float64]
BOUNDS = {  # in ULP
    **dict.fromkeys(["floor", "ceil", "rint", "trunc", "fmod", "remainder", "floor_divide"], 0),
    **dict.fromkeys(["log2", "log10"], 1.01),
    **dict.fromkeys(["exp", "exp2", "log", "power"], 1.3),
    **dict.fromkeys(["erf", "log1p", "cbrt", "hypot"], 1.7),
    **dict.fromkeys(["expm1", "sin", "cos", "tanh", "sinh", "cosh"], 2.7),
    **dict.fromkeys(
        ["arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh"], 3.2
    ),
    "tan": 4.5,
    "logaddexp": 40,  # x - y is rounded first, as in NumPy
}


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, limits.eps, 0.1, 0.5, 1, 1.5, 2, 3, 10, 1e4]
    sizes += [1 - limits.epsneg, 2.0**limits.nmant + 1, 1e22, limits.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def check_errors(name, dtype, count):
    if dtype == np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("this platform has no type wider than float64")
    inputs = samples(name, dtype, count)
    errors = ulp_errors(name, native(name, dtype, target.host().lanes(dtype))(*inputs), *inputs)
    assert errors.max() <= BOUNDS[name], [each[errors.argmax()] for each in inputs]


@np.errstate(all="ignore")
def check_edges(name, dtype):
    inputs = np.array(list(itertools.product(edges(dtype), repeat=2))).T.copy()
    inputs = inputs[: numpy_function(name).nin]
    found, expected = native(name, dtype, 4)(*inputs), numpy_function(name)(*inputs)
    eps = np.finfo(dtype).eps
    cancels = eps if name.startswith("logaddexp") else 0
    np.testing.assert_allclose(found, expected, rtol=8 * eps, atol=cancels)
    numbers = abs(expected) >= cancels
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", NAMES)
def test_errors_and_edges(name, dtype):
    check_errors(name, dtype, 9600)
    check_edges(name, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "log1p", "power", "sin", "floor"])
def test_without_fused_multiply_add(name, dtype, monkeypatch):
    monkeypatch.setenv(target.LIMIT_VARIABLE, "sse2")
    check_errors(name, dtype, 9600)
    check_edges(name, dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize("limit", ["", "avx2", "sse2"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", NAMES)
def test_many_more_arguments(name, dtype, limit, monkeypatch):
    monkeypatch.setenv(target.LIMIT_VARIABLE, limit)
    check_errors(name, dtype, 48_000 if name == "erf" else 480_000)
    check_edges(name, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "cos", "power", "arctan2"])
def test_the_bits_do_not_depend_on_the_number_of_lanes(name, dtype):
    inputs = samples(name, dtype, 4800)
    results = [native(name, dtype, lanes)(*inputs) for lanes in (1, 3, 8, 32)]
    assert len({np.where(np.isnan(each), 0, each).tobytes() for each in results}) == 1


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_a_remainder_is_exact_beside_a_multiple(name, dtype):
    rng = np.random.default_rng(0)
    y = (rng.normal(size=9600) * 10 ** rng.uniform(-20, 10, 9600)).astype(dtype)
    multiples = (y * np.rint(2 ** np.linspace(0, 54, 9600))).astype(dtype)
    for x in (
        multiples,
        np.nextafter(multiples, dtype(0)),
        -np.nextafter(multiples, 2 * multiples),
    ):
        assert native(name, dtype, 4)(x, y).tobytes() == numpy_function(name)(x, y).tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_that_people_know_by_heart_are_exact(dtype):
    def ours(name, *inputs):
        return native(name, dtype, 1)(*(np.array(each, dtype) for each in inputs)).tolist()

    assert ours("exp", [0]) == ours("cos", [0]) == ours("tanh", [30]) == ours("erf", [9]) == [1]
    assert ours("log", [1]) == [0]
    assert ours("log10", [10**n for n in range(11)]) == list(range(11))
    assert ours("log2", [2.0**n for n in range(-140, 120)]) == list(range(-140, 120))
    pairs = [(x, n) for x in range(-40, 41) for n in range(24) if abs(x) ** n < 2**24]
    assert ours("power", *zip(*pairs)) == [x**n for x, n in pairs]
    assert ours("power", [n * n for n in range(999)], [0.5] * 999) == list(range(999))


@pytest.mark.parametrize("other", [target.AARCH64, target.AVX512], ids=["aarch64", "avx512"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_common_functions_are_vector_code_on_other_processors(other, dtype):
    for name in ["exp", "expm1", "log", "log1p", "tanh", "sin"]:
        text, _ = loop_text(name, dtype, other.lanes(dtype), other)
        assert ("zmm" if other.is_x86 else "fmla\tv") in engine.assembly(text, other)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_everyday_functions_are_one_library(dtype):
    def f(x):
        return [g(y) for g in (np.exp, np.log, np.tanh, np.sin, np.cos) for y in (x, x[1])]

    x = np.array([0.3, 1.5, 20, 0.01, 7], dtype)
    built = C.build(C.capture(f, x))
    for found, expected in zip(built(x), f(x), strict=True):
        np.testing.assert_allclose(found, expected, 4 * np.finfo(dtype).eps)
    libraries = [each.library() for each in built.unit.routines if ".shared" in each.name]
    assert len(libraries) == 10 and len(set(libraries)) == 1
