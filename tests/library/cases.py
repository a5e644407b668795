"""All the cases, and how one is judged against NumPy."""

import copy
import warnings

import numpy as np
import pytest
from library import array_cases, number_cases
from oracle import assert_same

import compiler as C
from compiler.ir.pytrees.trees import tree_leaves

GROUPS = {
    name.lower(): cases
    for module in (array_cases, number_cases)
    for name, cases in vars(module).items()
    if name.isupper()
}
CASES = {f"{group}-{i}": case for group, cases in GROUPS.items() for i, case in enumerate(cases)}
SIZES = [("usual", 5, 3), ("tiny", 1, 1), ("tiny", 2, 4), ("empty", 0, 2), ("empty", 3, 0)]


def every(usual=1):
    """All the cases as parameters. Only one in `usual` is part of the default run."""
    return [
        pytest.param(case, id=name, marks=[pytest.mark.exhaustive] if position % usual else [])
        for position, (name, case) in enumerate(CASES.items())
    ]


def plainly(case, args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return case(*copy.deepcopy(args))


def dtypes_of(tree):
    return {np.asarray(leaf).dtype.name for leaf in tree_leaves(tree)}


def numpy_refuses(case, args):
    """Whether NumPy raises, or gives float16, which compiled code does not have."""
    try:
        return "float16" in dtypes_of(plainly(case, args))
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return True


def assert_like_numpy(compiled, case, args):
    if numpy_refuses(case, args):
        with pytest.raises(C.CompilerError):
            compiled(*args)
    else:
        want = plainly(case, args)
        assert_same(compiled(*args), want, 1e-4 if "float32" in dtypes_of([want, args]) else 1e-10)
