"""Other versions of NumPy and SciPy. `make test-newest` and `make test-lowest` run on real ones."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import compiler as C

DROPPED = """
import warnings, numpy as np, scipy.linalg, scipy.special, scipy.stats
for name in '''fix amax poly1d polyval vander trapezoid ndenumerate array_repr piecewise nanprod
        conjugate fabs acos cumulative_sum hamming ediff1d r_ isneginf'''.split():
    delattr(np, name)
del np.linalg.multi_dot, scipy.special.entr, scipy.linalg.block_diag, scipy.stats.laplace
sinc, usual = np.sinc, np.__getattr__
del np.sinc
np.__getattr__ = lambda name: warnings.warn("old") or sinc if name == "sinc" else usual(name)
warnings.simplefilter("error")
import compiler as C
def f(x):
    return np.max(scipy.special.expit(x)) + np.sum(sinc(0 * x))
print(C.value_and_grad(f)(np.zeros(1)))
"""


def test_a_name_that_is_dropped_or_deprecated_stops_nothing():
    root = Path(C.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", DROPPED], cwd=root, capture_output=True, text=True)
    assert done.stdout == "(np.float64(1.5), array([0.25]))\n", done.stderr


@pytest.mark.skipif("descending" not in str(inspect.signature(np.sort)), reason="before NumPy 2.5")
@pytest.mark.parametrize("dtype", [float, np.int8, np.uint8, bool])
def test_a_descending_order(dtype):
    def ordered(x):
        order = np.argsort(x, stable=True, descending=True)
        return np.sort(x, descending=True), order, np.partition(x, 2, descending=True)[2]

    x = np.array([3, -128, 0, 3, 7, 0]).astype(dtype)
    x[1] = np.nan if dtype is float else x[1]
    np.testing.assert_equal(C.jit(ordered)(x), ordered(x))
