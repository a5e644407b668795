"""The full convolution of two large arrays, by the FFT.

    z = convolve(x, k)      x_adjoint = the middle of convolve(z_adjoint, np.flip(k))

The direct sum takes n·m steps, and this some multiple of (n + m)·log(n + m).
"""

from __future__ import annotations

import numpy as np

from compiler.ir.op import Op, Trait
from compiler.ir.types import Tensor
from compiler.ir.value import Value

from .delegation import routine_op


def plain_fft_convolve(x: np.ndarray, k: np.ndarray) -> np.ndarray:
    from scipy.signal import fftconvolve

    return fftconvolve(x, k)


def by_the_other_flipped(position: int, g: Value, z: Value, *operands: Value) -> Value:
    own, other = operands[position], operands[1 - position]
    middle = tuple(slice(m - 1, m - 1 + n) for n, m in zip(own.shape, other.shape))
    return fft_convolve(g, np.flip(other))[middle]


fft_convolve: Op = routine_op(
    "fft_convolve",
    plain_fft_convolve,
    lambda x, k: Tensor(tuple(n + m - 1 for n, m in zip(x.shape, k.shape, strict=True)), x.dtype),
    show=lambda show, types, x, k: f"{show.helper('fft_convolve')}({x}, {k})",
    read={"fft_convolve": lambda x, k: fft_convolve(x, k)},
    vjp=by_the_other_flipped,
    kind="multilinear",
    linear_in=(0, 1),
    traits=Trait.FINITE,
)
