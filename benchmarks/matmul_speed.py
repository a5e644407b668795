"""Time the matrix product alone, beside NumPy's BLAS and PyTorch, in GFLOP/s.

    python -m benchmarks.matmul_speed [--float64] [--alone] [256x784x512 64Tx1797x1 ...]

A shape is m×k×n, or batch×m×k×n. A T after m stores A transposed, and a T after n stores B so.
Each figure is the best of many calls.
"""

import argparse
import ctypes
import functools
import importlib.util
import time
from collections.abc import Callable

import numpy as np

from compiler.backend.cpu import gemm

SHAPES = """
    1x32x32 64x64x64 64Tx64x64 64x64x64T 64x64x10 64Tx64x10 64x10x64T 1797x64x1 64Tx1797x1
    256x784x512 784Tx256x512 256x512x256 256x256x512T 512Tx256x256 256x256x10 256Tx256x10
    128x256x256 128x256x1024 128x1024x256 128x1024x256T 1024Tx128x256 4x128x64x128T 4x128x128x64
    832x26x8x16 21632x72x16 72Tx21632x16 2048x2048x1 2048Tx2048x1 4x2048x2048 512x512x3 512x3x512T
    37x53x71 251x509x127 1001x333x777 1024x1024x1024
"""

EPILOGUE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * 5)
POLL = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 19)


def product(
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    accumulate: bool = False,
    epilogue: object = None,
    poll: object = None,
) -> Callable[[], int]:
    """A call of `c = a @ b`, ready to run. The leading axes that c lacks are summed over."""

    def strides(x: np.ndarray) -> list[int]:
        return [each // x.itemsize for each in x.strides]

    def address(callback: object) -> int:
        return ctypes.cast(callback, ctypes.c_void_p).value or 0

    batch_rank, sum_rank = c.ndim - 2, a.ndim - c.ndim
    c_strides = strides(c)[:-2] + [0] * sum_rank
    axes = np.array(list(zip(a.shape, strides(a), strides(b), c_strides)), np.int64)
    numbers = [
        *(*c.shape[-2:], a.shape[-1]),
        *(a.ctypes.data, *strides(a)[-2:], b.ctypes.data, *strides(b)[-2:]),
        *(c.ctypes.data, strides(c)[-2], accumulate, batch_rank, sum_rank, axes.ctypes.data),
        *(address(epilogue), 0, address(poll), 0),
    ]
    native = _SIGNATURE(gemm.routine(c.dtype).address())
    call = functools.partial(native, *map(ctypes.c_int64, numbers))
    call.keeps_alive = a, b, c, axes, epilogue, poll
    return call


def operands(shape: str, dtype: type) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    *batch, m, k, n = (int(each.rstrip("T")) for each in shape.split("x"))
    rng = np.random.default_rng(0)

    def matrix(rows: int, cols: int, transposed: bool) -> np.ndarray:
        if transposed:
            return matrix(cols, rows, False).mT
        return rng.standard_normal((*batch, rows, cols)).astype(dtype)

    a, b = matrix(m, k, "Tx" in shape), matrix(k, n, shape.endswith("T"))
    return a, b, matrix(m, n, False)


def best_time(run: Callable[[], object], seconds: float = 0.2) -> float:
    best, stop = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < stop:
        run()
        best = min(best, time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the matrix product.")
    parser.add_argument("shapes", nargs="*", default=SHAPES.split())
    parser.add_argument("--float64", action="store_true")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    dtype = np.float64 if options.float64 else np.float32
    start = time.perf_counter()
    gemm.routine(dtype).address()
    print(f"Compiled in {1e3 * (time.perf_counter() - start):.0f} ms")

    for shape in options.shapes:
        a, b, c = operands(shape, dtype)
        runs = {"ours": product(a, b, c)}
        if not options.alone:
            runs["NumPy"] = functools.partial(np.matmul, a, b, out=c)
        if not options.alone and importlib.util.find_spec("torch"):
            import torch

            x, y, z = map(torch.from_numpy, (a, b, c))
            runs["PyTorch"] = functools.partial(torch.matmul, x, y, out=z)
        line = f"{shape:16}"
        for name, run in runs.items():
            seconds = best_time(run)
            line += (
                f"{name:>9} {2e-9 * c.size * a.shape[-1] / seconds:6.1f} ({seconds * 1e6:7.1f} µs)"
            )
            time.sleep(0 if options.alone else 0.15)  # idle threads spin for a while
        print(line, flush=True)


if __name__ == "__main__":
    main()
