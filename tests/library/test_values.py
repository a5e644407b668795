"""Every function of the library against NumPy: all dtypes, special values, and symbolic sizes."""

import functools
import itertools
import sys
import types

import numpy as np
import pytest
from library.cases import (
    CASES,
    SIZES,
    assert_like_numpy,
    assert_same,
    every,
    numpy_refuses,
    plainly,
)
from library.inputs import arguments, draw, symbolic_types
from library.quirks import applies

import compiler as C
from compiler.frontend.arrays.arrays import Array, MemoryOrder
from compiler.ir import value as registry
from compiler.ir.pytrees.trees import tree_leaves
from compiler.library import register_optional
from compiler.library.maths.ufunc_methods import BINARY

KINDS = ["float32", "int32", "uint8", "bool", "special"]


def interpreted(case):
    return lambda *args: C.evaluate(C.capture(case, *args), *args)


@pytest.mark.parametrize("case", every())
def test_float64(case):
    plainly(case, arguments(case))  # so that no case passes because NumPy refuses it too
    assert_like_numpy(interpreted(case), case, arguments(case))


@pytest.mark.parametrize("case", every(3))
def test_other_dtypes_and_special_values(case):
    for kind in KINDS:
        if applies(case, kind):
            assert_like_numpy(interpreted(case), case, arguments(case, kind=kind))


def assert_right_at_every_size(compiled, case):
    for kind, n, m in SIZES:
        if applies(case, kind):
            assert_like_numpy(compiled, case, arguments(case, {"n": n, "m": m}))


@pytest.mark.parametrize("case", every(3))
def test_symbolic_sizes(case):
    module = C.capture(case, *symbolic_types(case))
    assert_right_at_every_size(functools.partial(C.evaluate, module), case)


@pytest.mark.parametrize("case", every(8))
def test_native_code(case):
    native = C.build(C.capture(case, *symbolic_types(case)))
    assert_right_at_every_size(native, case)
    if applies(case, "special"):
        assert_like_numpy(native, case, arguments(case, kind="special"))
    assert_like_numpy(native, case, arguments(case, {"n": 37, "m": 19}))


@pytest.mark.parametrize("case", every(23))
def test_empty_and_tiny_sizes_that_are_known_when_compiling(case):
    assert_right_at_every_size(lambda *args: C.build(C.capture(case, *args))(*args), case)


@pytest.mark.parametrize("case", every(6))
def test_printed_text_parses_back(case):
    module = C.capture(case, *symbolic_types(case))
    assert C.parse(str(module), module.constants) == module


@pytest.mark.parametrize("ufunc", BINARY, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_methods(ufunc):
    def at(x):
        y = x.copy()
        ufunc.at(y, [0, 2, 0], x[1])
        return y

    def folds(x):
        return list(itertools.accumulate(x, ufunc))

    # Each method, and the same as a plain fold: with AVX-512, NumPy's own `power.reduce` is wrong.
    methods = {
        lambda x: ufunc.reduce(x, 1): lambda x: folds(x.T)[-1],
        lambda x: ufunc.accumulate(x): folds,
        lambda x: ufunc.reduceat(x, [0, 3, 2]): lambda x: [
            folds(rows)[-1] for rows in (x[:3], x[3:4], x[2:])
        ],
        lambda x: ufunc.outer(x, x[0]): None,
        at: None,
    }
    for x in (draw("x") + 2, draw("x", kind="int32") % 3 + 1, draw("x", kind="bool")):
        for method, fold in methods.items():
            if method is at and x.dtype == bool:  # it may go through float16
                continue
            if fold and not numpy_refuses(method, [x]) and plainly(method, [x]).dtype == float:
                want = np.array(plainly(fold, [x.astype(float)]))
                assert_same(interpreted(method)(x), want, 1e-10)
            else:
                assert_like_numpy(interpreted(method), method, [x])


def test_every_function_of_the_library_has_a_case(monkeypatch):
    register_optional()
    untried, depth = set(), [0]

    def watched(key, staged):
        def call(*args, **kwargs):
            if not depth[0]:  # a call by the case itself, not by another composite
                untried.discard(key)
            depth[0] += 1
            try:
                return staged(*args, **kwargs)
            finally:
                depth[0] -= 1

        # As code of the compiler's own, which the front end need not watch.
        return types.FunctionType(call.__code__, {"__name__": "compiler"}, closure=call.__closure__)

    for table in (registry.FUNCTIONS, registry.METHODS, registry.ATTRIBUTES):
        for key, staged in list(table.items()):
            is_ours = ".library." in getattr(staged, "func", staged).__module__
            # `test_ufunc_methods` and test_distributions.py go through all of the others.
            if is_ours and not isinstance(key, tuple) and "Family." not in repr(staged):
                untried.add(key)
            monkeypatch.setitem(table, key, watched(key, staged))
    assert np.einsum in untried
    for case in CASES.values():
        C.capture(case, *symbolic_types(case))
    assert untried == {np.empty, np.empty_like}  # the front end turns these into zeros first


@pytest.mark.parametrize("case", every(usual=8))
def test_a_result_that_is_taken_to_be_in_c_order_is_so_in_numpy(case, monkeypatch):
    """That decides whether a write through its `ravel` reaches it."""
    capturing, results = sys.modules["compiler.frontend.entry.capture"], []
    pack = capturing.pack_result
    monkeypatch.setattr(capturing, "pack_result", lambda x: (results.append(x), pack(x))[1])
    C.capture(case, *arguments(case))
    pairs = zip(tree_leaves(results[-1]), tree_leaves(plainly(case, arguments(case))))
    claimed = [
        (x, y) for x, y in pairs if isinstance(x, Array) and x.layout is MemoryOrder.CONTIGUOUS
    ]
    assert [y.shape for x, y in claimed if x.ndim > 1 and not y.flags.c_contiguous] == []
