"""The linear filters of `scipy.signal` and `scipy.ndimage`: pad, slide a window, and sum.

convolve2d(x, k, "valid")   is   np.sum(sliding_window_view(x, k.shape) * np.flip(k), (2, 3))
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from compiler.errors import DTypeError, ShapeError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.types import Shape
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.convolution import fft_convolve
from compiler.ops.casts import cast, stop_gradient
from compiler.ops.checks import as_axis, as_extent, as_items, require

from ..arguments import asarray, choose_from, count_up, expect_items, expect_ndim, known, promoted
from ..arrays.creation import full
from ..arrays.windows import Window, slide

# What `np.pad` calls each way to continue an image.
BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
MODES = {
    "constant": "constant",
    "wrap": "wrap",
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
}
FFT_STEPS = 256  # terms of a direct sum that take as long as the FFT does for one element
SPREAD_BY_FFT = (
    "there is a NaN or an infinity here, and how far SciPy spreads it depends on the sizes\n"
    'Replace it first, with `np.nan_to_num`, or use `method="direct"` at fixed sizes.'
)


def _windows(x: Value, shape: Shape, widths: Sequence[Any], padding: str, fill: Any) -> Value:
    expect_items(sizes.product(shape), "the filter")
    options = {"constant_values": fill} if padding == "constant" else {}
    padded = np.pad(x, widths, padding, **options)
    return slide(padded, [Window(axis, k) for axis, k in enumerate(shape)])


def _weighted_sum(windows: Value, weights: Value) -> Value:
    axes = tuple(range(weights.ndim, 2 * weights.ndim))
    return cast(np.sum(windows * weights, axes), windows.dtype)


def _centred(shape: Sequence[Size], lean: int) -> list[tuple[Size, Size]]:
    """The padding that keeps the size. With a `lean` of 1, an even filter reaches further ahead."""
    halves = [sizes.floordiv(k - lean, 2) for k in shape]
    return [(half, k - 1 - half) for half, k in zip(halves, shape)]


def _signal(a: Any, b: Any, mode: str, boundary: str, fill: Any, lean: int = 0) -> Value:
    choose_from("mode", mode, ("full", "same", "valid"))
    choose_from("boundary", boundary, BOUNDARIES)
    x, k = promoted(a, b)
    expect_ndim(k, x.ndim, x.ndim)
    if mode == "valid" and all(map(sizes.at_most, x.shape, k.shape)):
        x, k = k, x
    widths = [(n - 1, n - 1) if mode == "full" else (0, 0) for n in k.shape]
    widths = _centred(k.shape, lean) if mode == "same" else widths
    return _weighted_sum(_windows(x, k.shape, widths, BOUNDARIES[boundary], fill), np.flip(k))


def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Value:
    choose_from("method", method, ("auto", "direct", "fft"))
    choose_from("mode", mode, ("full", "same", "valid"))
    x, k = promoted(in1, in2)
    if x.type.is_float and x.ndim == k.ndim and not _is_direct(x, k, mode, method):
        finite = np.all(np.isfinite(x)) & np.all(np.isfinite(k))
        require(finite, SPREAD_BY_FFT, error="value")
        if _gains_by_fft(x.shape, k.shape, mode):
            return fft_convolve(x, k)[tuple(_part(n, m, mode) for n, m in zip(x.shape, k.shape))]
    elif x.ndim == k.ndim == 1 and (mode != "same" or sizes.at_most(k.size, x.size)):
        return np.convolve(x, k, mode)  # as SciPy does: there the padding is no part of the sum
    elif mode == "full" and sizes.at_most(x.size + 1, k.size):
        x, k = k, x
    return _signal(x, k, mode, "fill", 0)


def _gains_by_fft(a: Any, b: Any, mode: str) -> bool:
    """Whether the direct sum would be the slower. SciPy turns to the FFT sooner than we need to."""
    if not all(isinstance(n, int) and n > 0 for n in a + b):
        return False
    if mode == "valid" and len({n > m for n, m in zip(a, b) if n != m}) > 1:
        return False  # neither fits in the other, which is an error
    kept, full = (
        math.prod(part.stop - part.start for part in map(_part, a, b, [how] * len(a)))
        for how in (mode, "full")
    )
    terms = math.prod(b) if mode == "same" else min(math.prod(a), math.prod(b))
    return kept * terms > FFT_STEPS * max(full, 1000)


def _part(n: Any, m: Any, mode: str) -> slice:
    """What a mode keeps of the full convolution, along one axis."""
    count = {"full": n + m - 1, "same": n, "valid": abs(n - m) + 1}[mode]
    start = (n + m - 1 - count) // 2
    return slice(start, start + count)


def _is_direct(x: Value, k: Value, mode: str, method: str) -> bool:
    """Whether SciPy is known to take the plain sum, and which operand it takes for the filter."""
    from scipy.signal import choose_conv_method

    if not all(isinstance(n, int) for n in x.shape + k.shape):
        return method == "direct" and (mode == "valid" or (x.ndim == 1) == (mode == "full"))
    if method == "auto" and x.size and k.size:
        method = choose_conv_method(*(np.broadcast_to(0.0, y.shape) for y in (x, k)), mode)
    return method != "fft"


def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Value:
    return convolve(in1, np.flip(asarray(in2)), mode, method)


def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Value:
    return _signal(expect_ndim(asarray(in1), 2, 2), in2, mode, boundary, fillvalue)


def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Value:
    x = expect_ndim(asarray(in1), 2, 2)
    return _signal(x, np.flip(asarray(in2)), mode, boundary, fillvalue, lean=1)


def _image(x: Any) -> Value:
    x = expect_ndim(asarray(x), 1)
    if x.dtype.kind != "f":
        advice = "SciPy would cut the result down to integers. Use `.astype(float)` first."
        raise DTypeError(f"cannot filter an image of {x.dtype}", advice)
    return x


def _neighbours(x: Value, shape: Shape, mode: str, cval: Any, lean: int = 0) -> Value:
    choose_from("mode", mode, MODES)
    return _windows(cast(x, float), shape, _centred(shape, lean), MODES[mode], cval)


def _filter_image(x: Any, weights: Any, mode: str, cval: Any, lean: int = 0) -> Value:
    """SciPy leaves out the weights that are NaN or next to 0, so no NaN spreads through them."""
    x = _image(x)
    k = expect_ndim(asarray(weights, float), x.ndim, x.ndim)
    windows, counts = _neighbours(x, k.shape, mode, cval, lean), abs(k) > np.finfo(float).eps
    windows = np.where(counts | np.isfinite(windows), windows, 0)
    k = np.where(np.isnan(k), 0, k - stop_gradient(np.where(counts, 0, k)))  # 0 has a gradient
    return cast(_weighted_sum(windows, k), x.dtype)


def correlate_image(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    return _filter_image(input, weights, mode, cval)


def convolve_image(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    return _filter_image(input, np.flip(asarray(weights)), mode, cval, lean=1)


def _along(x: Value, weights: Any, axis: int, mode: str, cval: Any) -> Value:
    k = asarray(weights, float)
    shape = _line(x, axis, k.size)
    return cast(_weighted_sum(_neighbours(x, shape, mode, cval), np.reshape(k, shape)), x.dtype)


def _line(x: Value, axis: int, size: Size) -> Shape:
    return tuple(size if a == axis else 1 for a in range(x.ndim))


def _per_axis(given: Any, x: Value) -> list[Any]:
    items = list(as_items(given))
    if len(items) not in (1, x.ndim):
        raise ShapeError(f"expected one width, or one for each of {x.ndim} axes, not {len(items)}")
    return (items * x.ndim)[: x.ndim]


def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
) -> Value:
    x, reach = _image(input), truncate * known(sigma) + 0.5
    radius = as_extent(cast(reach, int) if isinstance(reach, Value) else int(reach))
    distance = count_up(2 * radius + 1) - radius
    bell = np.exp(-((distance / np.maximum(asarray(sigma, float), 1e-15)) ** 2) / 2)
    return _along(x, bell / np.sum(bell), as_axis(axis, x.ndim), mode, cval)


def gaussian_filter(
    input: Any, sigma: Any, *, mode: str = "reflect", cval: Any = 0.0, truncate: Any = 4.0
) -> Value:
    x = _image(input)
    for axis, width in enumerate(_per_axis(sigma, x)):
        x = gaussian_filter1d(x, width, axis, mode=mode, cval=cval, truncate=truncate)
    return x


def uniform_filter(input: Any, size: Any = 3, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    x = _image(input)
    for axis, width in enumerate(_per_axis(size, x)):
        n = sizes.maximum(as_extent(width), 1)
        if n == 1:
            continue
        # SciPy keeps a running sum, which is NaN from where an infinity or a NaN leaves it.
        first = _neighbours(x, _line(x, axis, n), mode, cval)[(..., *[0] * x.ndim)]
        leaves = ~np.isfinite(first) & (value(n) > 1)
        has_left = np.cumsum(leaves, axis) > leaves
        x = np.where(has_left, np.nan, _along(x, full((n,), 1.0) / n, axis, mode, cval))
    return x


def laplace(input: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    x = _image(input)
    first, *rest = [_along(x, [1, -2, 1], axis, mode, cval) for axis in range(x.ndim)]
    return sum(rest, first)


def sobel(input: Any, axis: Any = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    x = _image(input)
    axis = as_axis(axis, x.ndim)
    x = _along(x, [-1, 0, 1], axis, mode, cval)
    for other in range(x.ndim):
        x = x if other == axis else _along(x, [1, 2, 1], other, mode, cval)
    return x


def register_signal(signal: ModuleType) -> None:
    for staged in (convolve, correlate, convolve2d, correlate2d):
        implements(getattr(signal, staged.__name__))(staged)


def register_ndimage(ndimage: ModuleType) -> None:
    for staged in (gaussian_filter, gaussian_filter1d, uniform_filter, laplace, sobel):
        implements(getattr(ndimage, staged.__name__))(staged)
    implements(ndimage.convolve)(convolve_image)
    implements(ndimage.correlate)(correlate_image)
