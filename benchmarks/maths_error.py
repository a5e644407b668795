"""Measure the error and the speed of the vector maths, for docs/speed.md.

    python -m benchmarks.maths_error [--samples N] [NAME ...]

The error is in ULP: the distance from the true value, in units of the gap between floats there.
The true value comes from a wider type: float64 for float32, and `np.longdouble` for float64.
"""

import argparse
import ctypes
import functools
import time
from collections.abc import Callable

import mpmath
import numpy as np
import scipy.special

import compiler as C
from compiler.backend.llvm import engine, maths
from compiler.backend.llvm.builder import I64, VOID, LLVMFunction, float_type, pointer
from compiler.backend.target import Target, host

# The library's formulas: the function in mpmath, or the one that it inverts, and a range for that.
SPECIAL = {
    "erfc": (mpmath.erfc, -6, 6),
    "ndtr": (mpmath.ncdf, -8, 8),
    "erfinv": (mpmath.erf, -5, 5),
    "ndtri": (mpmath.ncdf, -30, 7),
}


def numpy_function(name: str) -> np.ufunc:
    return scipy.special.erf if name == "erf" else getattr(np, name)


def loop_text(name: str, dtype: type, lanes: int, target: Target) -> tuple[str, engine.Routine]:
    """A module whose function `apply` maps a routine over arrays."""
    routine = maths.routine(getattr(C.ops, name), dtype, lanes, target)
    array = pointer(float_type(dtype))
    f = LLVMFunction("apply", VOID, count=I64, out=array, x=array, y=array)
    count, out, *inputs = f.parameters
    with f.loop(0, count, lanes) as i:
        operands = [each.at(i).load(lanes) for each in inputs[: numpy_function(name).nin]]
        out[i] = f.call(operands[0].type, routine.name, *operands)
    return engine.prelude([routine]) + f.text(), routine


def native(name: str, dtype: type, lanes: int) -> Callable[..., np.ndarray]:
    """One of our functions, on arrays whose length is a multiple of `lanes`."""
    text, routine = loop_text(name, dtype, lanes, host())
    code = engine.load(text, ["apply"], [routine])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)

    def apply(*inputs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        assert all(len(each) % lanes == 0 and each.dtype == dtype for each in inputs)
        out = np.empty_like(inputs[0]) if out is None else out
        addresses = [each.ctypes.data for each in (out, inputs[0], inputs[-1])]
        signature(code["apply"])(len(out), *addresses)
        return out

    return apply


@np.errstate(all="ignore")
def samples(name: str, dtype: type, count: int) -> list[np.ndarray]:
    """Arguments from every binade, from the ranges that programs use, and from the hard places."""
    rng, limits, share = np.random.default_rng(0), np.finfo(dtype), count // 6

    def draw() -> np.ndarray:
        parts = [
            np.frombuffer(rng.bytes((count - 5 * share) * limits.bits // 8), dtype),
            rng.uniform(-2, 2, share),
            rng.uniform(-1, 1, share) * 2 ** rng.uniform(-30, 24, share),
            rng.uniform(-1.1, 1.1, share) * np.log(limits.max),
            1 + rng.uniform(-1, 1, share) * 2 ** rng.uniform(-limits.nmant, 0, share),
            np.rint(2 ** rng.uniform(0, 24, share)) * (np.pi / 2),
        ]
        drawn = rng.permutation(np.concatenate([part.astype(dtype) for part in parts]))
        return np.where(np.isnan(drawn), dtype(np.nan), drawn)  # no signalling NaNs

    inputs = [draw() for _ in range(numpy_function(name).nin)]
    if name == "power":  # spread half of the results over the whole range
        x, y = inputs
        y[::2] = (rng.uniform(-1.05, 1.05, count) * np.log(limits.max) / np.log(abs(x)))[::2]
    return inputs


@np.errstate(all="ignore")
def true_values(name: str, *inputs: np.ndarray) -> np.ndarray:
    if name in ("floor_divide", "remainder"):  # defined by NumPy's steps, in the type itself
        return numpy_function(name)(*inputs)
    if inputs[0].dtype == np.float32:
        return numpy_function(name)(*(each.astype(np.float64) for each in inputs))
    if name == "erf":  # SciPy has no long double version
        with mpmath.workdps(25):
            return np.array([str(mpmath.erf(x)) for x in inputs[0].clip(-9, 9)], np.longdouble)
    return numpy_function(name)(*(each.astype(np.longdouble) for each in inputs))


@np.errstate(all="ignore")
def ulp_errors(name: str, found: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
    """Each result's error. A wrong NaN or infinity is an infinite error."""
    true = true_values(name, *inputs)
    rounded = true.astype(found.dtype)
    size = abs(rounded)
    if name.startswith("logaddexp"):  # a sum, whose terms may cancel
        size = np.maximum(size, abs(np.maximum(*inputs)))
    errors = abs(found - true) / np.spacing(np.nextafter(size, 0))
    same = np.isnan(found) & np.isnan(rounded) | np.isinf(found) & (found == rounded)
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))


def best_time(run: Callable[[], object]) -> float:
    times = []
    for _ in range(30):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(name: str, dtype: type, count: int) -> tuple[float, float]:
    """The largest error, and how many times quicker than NumPy it is."""
    ours, theirs = native(name, dtype, 2 * host().lanes(dtype)), numpy_function(name)
    inputs = samples(name, dtype, count // 32 * 32)
    error = ulp_errors(name, ours(*inputs), *inputs).max()
    low, high = (1, 3) if name == "arccosh" else (0.01, 1)
    out, *usual = np.random.default_rng(0).uniform(low, high, (1 + theirs.nin, 2**18)).astype(dtype)
    mine, numpys = (best_time(functools.partial(f, *usual, out=out)) for f in (ours, theirs))
    return float(error), numpys / mine


def special_error(name: str) -> float:
    """The largest error in float64, over 2,000 arguments. That of an inverse is a Newton step."""
    true, low, high = SPECIAL[name]
    x, function = np.random.default_rng(0).uniform(low, high, 2000), getattr(scipy.special, name)
    if is_inverse := name in ("erfinv", "ndtri"):
        x = scipy.special.erf(x) if name == "erfinv" else scipy.special.ndtr(x)
    with mpmath.workdps(40):
        found = C.jit(lambda x: function(x))(x)
        errors = [
            (true(y) - at) / mpmath.diff(true, y) if is_inverse else true(at) - y
            for at, y in zip(x.tolist(), found.tolist())
        ]
    return float(np.max(abs(np.array(errors, float) / np.spacing(found))))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the vector maths.")
    names = sorted(op.name for op in maths.RECIPES)
    parser.add_argument("names", nargs="*", default=[*names, *SPECIAL])
    parser.add_argument("--samples", type=int, default=2_000_000)
    options = parser.parse_args()
    print("| Function | float32 ULP | float64 ULP | float32 speed | float64 speed |")
    print("|---|--:|--:|--:|--:|")
    for name in options.names:
        if name in SPECIAL:
            print(f"| `{name}` | | {special_error(name):.2f} | | |", flush=True)
            continue
        single, double = (measure(name, t, options.samples) for t in (np.float32, np.float64))
        cells = f"{single[0]:.2f} | {double[0]:.2f} | {single[1]:.1f}× | {double[1]:.1f}×"
        print(f"| `{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
