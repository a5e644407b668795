"""Every elementwise op on every dtype, at the awkward values, in vectors and one at a time."""

import itertools

import numpy as np
import pytest
from backend.staging import stage

import compiler as C
from compiler import ops
from compiler.backend.llvm import maths
from compiler.backend.llvm.arithmetic import RULES
from compiler.ir.types import DTYPE_NAMES
from compiler.ops.elementwise import UFUNCS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def awkward(dtype):
    if dtype.kind == "f":
        return np.array([0.0, -0.0, 1, -1, 2.5, -7.5, 1e30, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    info = np.iinfo(dtype)
    numbers = [0, 1, 2, 3, 7, -1, -2, -7, info.bits - 1, info.bits, info.min, info.max]
    return np.array([n for n in numbers if info.min <= n <= info.max], dtype)


def pairs(first, second):
    x, y = np.meshgrid(awkward(first), awkward(second))
    return x.ravel(), y.ravel()


def assert_identical(got, want, name):
    np.testing.assert_array_equal(got, want, err_msg=name, strict=True)
    if want.dtype.kind == "f" and name not in ("maximum", "minimum"):
        numbers = ~np.isnan(want)
        assert (np.signbit(got) == np.signbit(want))[numbers].all(), name


def expected(dtype, x, y):
    for ufunc in UFUNCS:
        if UFUNCS[ufunc] in RULES[dtype.kind] and ufunc is not np.power:
            try:
                result = ufunc(*(x, y)[: ufunc.nin])
            except TypeError:
                continue
            if (
                result.dtype in DTYPE_NAMES
                and ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))[0] in DTYPE_NAMES
            ):
                yield ufunc, result


def test_every_op_has_an_instruction_or_a_routine():
    known = set(maths.RECIPES).union(*RULES.values())
    assert all(op in known for op in UFUNCS.values())


@pytest.mark.parametrize("dtype", DTYPE_NAMES, ids=str)
def test_ops_agree_with_numpy(dtype):
    x, y = pairs(dtype, dtype)
    wanted = dict(expected(dtype, x, y))

    def apply_all(x, y):
        return [UFUNCS[ufunc](*(x, y)[: ufunc.nin]) for ufunc in wanted]

    vectors = C.build(stage(apply_all, *[C.Tensor("n", dtype)] * 2))(x, y)
    scalar = C.build(stage(apply_all, x[0], y[0]))
    scalars = zip(*[scalar(a, b) for a, b in zip(x, y)])
    for (ufunc, want), many, single in zip(wanted.items(), vectors, scalars, strict=True):
        assert_identical(many, want, ufunc.__name__)
        assert_identical(np.array(single), want, ufunc.__name__)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_integer_powers_wrap(dtype):
    x, y = pairs(np.dtype(dtype), np.dtype(dtype))
    x, y = x[y >= 0], y[y >= 0]
    assert_identical(C.build(stage(ops.power, x, y))(x, y), x**y, "power")


def test_signed_and_unsigned_compare_exactly():
    x, y = pairs(np.dtype("int64"), np.dtype("uint64"))

    def compare(x, y):
        return [x < y, x == y, y <= x, y > -1, x.astype(np.uint8) < 300]

    for got, want in zip(C.build(stage(compare, x, y))(x, y), compare(x, y)):
        assert_identical(got, want, "compare")


@pytest.mark.parametrize("old", DTYPE_NAMES, ids=str)
def test_casts(old):
    x = np.array([0, 1, 2.75, 100.5, -0.5], old) if old.kind == "f" else awkward(old)

    def cast(x):
        return [x.astype(new) for new in DTYPE_NAMES]

    for got, want in zip(C.build(stage(cast, x))(x), cast(x)):
        assert_identical(got, want, f"{old} to {want.dtype}")


def test_a_product_and_a_sum_are_rounded_apart():
    x = np.random.default_rng(0).normal(size=(3, 1001))

    def f(x):
        return x[0] * x[1] + x[2]

    assert_identical(C.build(stage(f, x))(x), f(x), "multiply, add")


@pytest.mark.parametrize("name, bad", list(itertools.product(["max", "min", "sum"], [0, 17, 99])))
def test_reductions_keep_a_nan(name, bad):
    x = np.arange(100.0)
    x[bad] = np.nan
    assert np.isnan(C.build(stage(getattr(np, name), x))(x))
