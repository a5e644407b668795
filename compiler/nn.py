"""Layers of neural networks, in PyTorch's layouts.

    loss = nn.cross_entropy(nn.relu(x @ w1) @ w2, labels)

Each is a few lines of NumPy, and the same lines serve twice: on arrays they compute, and inside a
compiled function they are staged under the layer's name.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import ops
from .errors import ArgumentError, DTypeError, ShapeError
from .ir.builder import is_staging
from .ir.op import value
from .ir.structured import fail_unless
from .ir.value import implements, overridable
from .library.arguments import asarray, choose_from, count_up
from .library.arrays.windows import TOO_LONG, Window, slide
from .library.maths import exponentials, special_functions
from .ops.checks import as_items

__all__ = [
    "avg_pool2d",
    "conv2d",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "max_pool2d",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
]

F = TypeVar("F", bound=Callable[..., Any])


def _layer(function: F) -> F:
    public = overridable(function)
    implements(public)(function)
    return public


# The few steps that NumPy cannot dispatch by itself.


def _array(x: Any, dtype: Any = None) -> Any:
    return asarray(x, dtype) if is_staging() else np.asarray(x, dtype)


def _floats(x: Any) -> Any:
    x = _array(x)
    return x if x.dtype.kind == "f" else _array(x, float)


def _arange(n: Any) -> Any:
    return count_up(n) if is_staging() else np.arange(n)


def _number(size: Any) -> Any:
    return value(size) if is_staging() else size


def _require(ok: Any, message: str, *numbers: Any, error: str = "shape") -> None:
    if is_staging():
        ops.require(ok, message, *numbers, error=error)
    else:
        fail_unless(ok, *numbers, error=error, message=message)


@_layer
def relu(x: Any) -> Any:
    """`max(x, 0)`. Its derivative at 0 is 0, as in PyTorch."""
    x = _array(x)
    return np.where(x <= 0, 0, x)[()]


@_layer
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, with a finite derivative however far out x is."""
    return special_functions.expit(_floats(x))


@_layer
def silu(x: Any) -> Any:
    """`x * sigmoid(x)`."""
    return _floats(x) * sigmoid(x)


@_layer
def gelu(x: Any, approximate: str = "none") -> Any:
    """`x` times the normal distribution function, or its approximation by "tanh"."""
    choose_from("approximate", approximate, ("none", "tanh"))
    x = _floats(x)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    erf: Any = ops.erf if is_staging() else ops.erf.evaluate
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@_layer
def softmax(x: Any, axis: Any = -1) -> Any:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return exponentials.softmax(_floats(x), axis)


@_layer
def log_softmax(x: Any, axis: Any = -1) -> Any:
    """`log(softmax(x))`, which stays finite where the softmax underflows."""
    return exponentials.log_softmax(_floats(x), axis)


@_layer
def logsumexp(x: Any, axis: Any = -1, keepdims: bool = False) -> Any:
    """`log(sum(exp(x)))` along `axis`, without overflow."""
    return exponentials.logsumexp(_floats(x), axis, keepdims)[0]


@_layer
def cross_entropy(logits: Any, labels: Any, reduction: str = "mean") -> Any:
    """The loss of `logits[batch, classes, ...]`, reduced by "mean", "sum" or "none".

    `labels` holds class numbers and lacks the axis of classes, or holds probabilities and has it.
    """
    choose_from("reduction", reduction, ("mean", "sum", "none"))
    logits, labels = _floats(logits), _array(labels)
    axis = min(logits.ndim - 1, 1)
    log_p, numbered = log_softmax(logits, axis), labels.dtype.kind != "f"
    shape = logits.shape[:axis] + logits.shape[axis + numbered :]
    advice = "Give a class number for each example, or floats with the shape of the logits."
    if labels.ndim != len(shape):
        raise ShapeError(f"labels of shape {labels.shape} do not fit logits {logits.shape}", advice)
    for have, want in zip(labels.shape, shape):
        problem = f"the labels have an axis of {{}} where the logits have {{}}\n{advice}"
        _require(_number(have) == want, problem, have, want)
    if numbered:
        classes, labels = logits.shape[axis], _array(labels, np.int64)
        ok = np.all((labels >= 0) & (labels < classes))
        _require(ok, "a label is outside 0 to {}", classes - 1, error="index")
        # A comparison, not an index: its gradient needs no scatter, so it fuses with the softmax.
        each = np.reshape(_arange(classes), (classes,) + (1,) * (logits.ndim - 1 - axis))
        losses = -np.sum(np.where(np.expand_dims(labels, axis) == each, log_p, 0), axis)
    else:
        losses = -np.sum(labels * log_p, axis)
    return losses if reduction == "none" else getattr(np, reduction)(losses)


@_layer
def rms_norm(x: Any, weight: Any = None, eps: Any = 1e-6) -> Any:
    """`x` over its root mean square, taken over the axes of `weight` or else the last."""
    x = _floats(x)
    x = x / np.sqrt(np.mean(x * x, _axes_of(weight), keepdims=True) + eps)
    return x if weight is None else x * weight


@_layer
def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Any:
    """`x` with mean 0 and variance 1, over the axes of `weight` or else the last."""
    x = _floats(x)
    x = rms_norm(x - np.mean(x, _axes_of(weight), keepdims=True), weight, eps)
    return x if bias is None else x + bias


def _axes_of(weight: Any) -> tuple[int, ...]:
    return tuple(range(-max(0 if weight is None else _array(weight).ndim, 1), 0))


def _pair(name: str, given: Any, least: int) -> list[int]:
    pair = [operator.index(n) for n in as_items(given)]
    if len(pair) not in (1, 2) or min(pair) < least:
        raise ArgumentError(f"`{name}` must be one or two integers from {least} up, not {given!r}")
    return [pair[0], pair[-1]]


def _patches(x: Any, size: Any, stride: Any, borders: Any, dilation: Any, fill: float) -> Any:
    """`x[..., height, width]`, padded, as windows: `[..., rows, columns, i, j]`."""
    if x.ndim not in (3, 4):
        raise ShapeError(f"expected images as [batch, channels, height, width], not {x.shape}")
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + borders, constant_values=fill)
    (down, across), (tall, wide) = _pair("stride", stride, 1), dilation
    if is_staging():
        axes = x.ndim - 2, x.ndim - 1
        return slide(x, [Window(*w) for w in zip(axes, size, (down, across), dilation)])
    reach = [(n - 1) * step + 1 for n, step in zip(size, dilation)]
    for needed, n in zip(reach, x.shape[-2:]):
        _require(needed <= n, TOO_LONG, needed, n)
    windows = sliding_window_view(x, reach, (-2, -1))
    return windows[..., ::down, ::across, ::tall, ::wide]


@_layer
def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Correlates `x[batch, channels, h, w]` with `weight[out, channels / groups, kh, kw]`."""
    x, weight, groups = _array(x), _array(weight), operator.index(groups)
    if weight.ndim != 4:
        raise ShapeError(f"expected a weight as [out, channels, height, width], not {weight.shape}")
    if groups < 1:
        raise ArgumentError(f"`groups` must be 1 or more, not {groups}")
    outputs, inputs, *size = weight.shape
    dilation = _pair("dilation", dilation, 1)
    if isinstance(padding, str):
        choose_from("padding", padding, ("valid", "same"))
        if padding == "same" and _pair("stride", stride, 1) != [1, 1]:
            raise ArgumentError('padding="same" needs a stride of 1')
        totals = [_number((n - 1) * step * (padding == "same")) for n, step in zip(size, dilation)]
        borders = [(total // 2, total - total // 2) for total in totals]
    else:
        borders = [(n, n) for n in _pair("padding", padding, 0)]
    patches = _patches(x, size, stride, borders, dilation, 0)
    *batch, channels, rows, columns = patches.shape[:-2]
    problem = "the images have {} channels, and the weight takes {}"
    _require(_number(channels) == inputs * groups, problem, channels, inputs * groups)
    problem = "{} output channels do not make {} equal groups"
    _require(_number(outputs) % groups == 0, problem, outputs, groups)
    # One column for each pixel of the result, so that the whole layer is one matmul.
    depth = inputs * size[0] * size[1]
    patches = np.moveaxis(patches, (-2, -1), (-4, -3))
    patches = np.reshape(patches, (*batch, groups, depth, rows * columns))
    out = np.reshape(weight, (groups, _number(outputs) // groups, depth)) @ patches
    out = np.reshape(out, (*batch, outputs, rows, columns))
    if bias is None:
        return out
    if (bias := _array(bias)).ndim != 1:
        raise ShapeError(f"expected a bias for each output channel, not one of shape {bias.shape}")
    return out + bias[:, None, None]


def _pools(x: Any, size: Any, stride: Any, padding: Any, dilation: Any, fill: float) -> Any:
    size, padding = _pair("kernel_size", size, 1), _pair("padding", padding, 0)
    if any(2 * border > n for border, n in zip(padding, size)):
        raise ArgumentError("the padding of a pool can be at most half of its kernel")
    borders, stride = [(n, n) for n in padding], size if stride is None else stride
    return _patches(x, size, stride, borders, _pair("dilation", dilation, 1), fill)


@_layer
def max_pool2d(
    x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1
) -> Any:
    """The largest item of each window. The stride is the kernel's size unless it is given."""
    x = _array(x)
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf if x.dtype != bool else 0
    return np.max(_pools(x, kernel_size, stride, padding, dilation, lowest), (-2, -1))


@_layer
def avg_pool2d(x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0) -> Any:
    """The mean of each window, in which the padding counts as zeros."""
    return np.mean(_pools(_floats(x), kernel_size, stride, padding, 1, 0), (-2, -1))


def _scrambled(bits: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014): each bit upsets all the others."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


@_layer
def dropout(x: Any, rate: Any, seed: Any) -> tuple[Any, Any]:
    """Zeroes each item with probability `rate` and scales up the rest. Returns `(out, mask)`.

    The mask is a hash of the seed and of each item's position, so it is the same compiled or not.
    """
    x, seed = _floats(x), _array(seed)
    if seed.ndim or seed.dtype.kind not in "iu":
        raise DTypeError("the seed of dropout must be one integer")
    _require((rate >= 0) & (rate <= 1), "the rate of dropout must be from 0 to 1", error="value")
    start = _scrambled(np.reshape(seed, 1).astype(np.uint64))
    counter = (_arange(x.size) + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    uniform = (_scrambled(start + counter) >> 11).astype(np.int64) * 2.0**-53
    mask = np.reshape(uniform >= rate, x.shape)
    return np.where(mask, x / _array(1 - rate + (rate == 1), x.dtype), 0), mask
