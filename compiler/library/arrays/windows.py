"""Sliding windows, and the convolutions that are sums over them.

    sliding_window_view(x, 3)[i, j]   is   x[i + j]

That is one kernel which only loads. Fusion puts it inside whatever reads the windows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.lib.stride_tricks import sliding_window_view

from compiler.errors import ShapeError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.value import Value, implements
from compiler.kernels.build import compute, load
from compiler.ops.casts import cast
from compiler.ops.checks import as_axis, as_items, as_shape, as_size, conform, require

from ..arguments import asarray, choose_from, count_up, expect_items, expect_ndim, promoted
from .shapes import atleast_1d

TOO_LONG = "a window of {} items does not fit in an axis of {}"


class Window(NamedTuple):
    axis: int
    size: Size
    stride: int = 1  # between windows
    dilation: int = 1  # between the items of one


def slide(x: Value, windows: Sequence[Window]) -> Value:
    """`x` with the windows' positions along their axes, and one more axis for each one's items."""
    shape = list(x.shape)
    for axis, size, stride, dilation in windows:
        reach = (size - 1) * dilation + 1
        require(value(reach) <= shape[axis], TOO_LONG, reach, shape[axis], error="shape")
        shape[axis] = sizes.maximum(sizes.floordiv(shape[axis] - reach, stride) + 1, 0)

    def item(*indices: Value) -> Value:
        at = list(indices[: x.ndim])
        for window, offset in reversed(list(zip(windows, indices[x.ndim :]))):
            at[window.axis] = at[window.axis] * window.stride + offset * window.dilation
        return load(x, *at, checked=True)

    return compute((*shape, *[window.size for window in windows]), item)


@implements(sliding_window_view)
def sliding_windows(x: Any, window_shape: Any, axis: Any = None) -> Value:
    x, shape = asarray(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(a, x.ndim) for a in as_items(axis)]
    if len(axes) != len(shape):
        raise ShapeError(f"a window of {len(shape)} axes cannot slide along {len(axes)}")
    return slide(x, [Window(axis, size) for axis, size in zip(axes, shape)])


def _correlate(a: Value, v: Value, mode: str, lean: Size) -> Value:
    """Part of the full correlation. `lean` is 1 where an uneven "same" keeps the later part."""
    n, k = a.size, v.size
    expect_items(n * k, "an operand of the convolution")
    short, long = sizes.minimum(n, k), sizes.maximum(n, k)
    start, count = {
        "full": (0, n + k - 1),
        "same": (sizes.floordiv(short - 1 + lean, 2), long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    before, after = (sizes.maximum(pad, 0) for pad in (k - 1 - start, start + count - n))
    padded = np.pad(a, (before, after))
    terms = slide(padded, [Window(0, k)]) * v
    if padded.size != n:  # the padding is no part of the sum, even against an infinity in `v`
        at = count_up(terms.shape[0], 1) + count_up(k) - before
        terms = np.where((at >= 0) & (at < n), terms, a.dtype.type(0))
    return conform(cast(np.sum(terms, 1), a.dtype), (sizes.maximum(count, 0),))


def _signals(a: Any, v: Any, mode: str) -> list[Value]:
    choose_from("mode", mode, ("full", "same", "valid"))
    return [expect_ndim(atleast_1d(x), 1, 1) for x in promoted(a, v)]


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Value:
    a, v = _signals(a, v, mode)
    a, v = (v, a) if sizes.at_most(a.size + 1, v.size) else (a, v)
    return _correlate(a, v[::-1], mode, 0)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Value:
    a, v = _signals(a, v, mode)
    return _correlate(a, v, mode, sizes.minimum(sizes.maximum(v.size - a.size, 0), 1))


def _taper(M: Any, *weights: float) -> Value:
    """A sum of cosines over `M` points."""
    n = sizes.maximum(as_size(M), 0)
    phase = np.pi * (2 * count_up(n) + 1 - n) / sizes.maximum(n - 1, 1)
    return value(sum(w * np.cos(i * phase) for i, w in enumerate(weights)))


implements(np.hanning)(lambda M: _taper(M, 0.5, 0.5))
implements(np.hamming)(lambda M: _taper(M, 0.54, 0.46))
implements(np.blackman)(lambda M: _taper(M, 0.42, 0.5, 0.08))
