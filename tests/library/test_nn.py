"""The layers: against their definitions, compiled against plain, and at symbolic batch sizes."""

import itertools

import numpy as np
import pytest
from oracle import assert_same, numeric_gradient
from scipy import special

import compiler as C
from compiler import nn


def windows(x, size, stride, padding, fill, dilation=1):
    """Each window's place in the result, and its items, by plain loops."""
    x = np.pad(x, [(0, 0), (0, 0), *[(n, n) for n in padding]], constant_values=fill)
    reach = [(n - 1) * dilation + 1 for n in size]
    starts = [range(0, x.shape[2 + a] - reach[a] + 1, stride[a]) for a in (0, 1)]
    return np.array(
        [
            [x[:, :, i : i + reach[0] : dilation, j : j + reach[1] : dilation] for j in starts[1]]
            for i in starts[0]
        ]
    ).transpose(2, 3, 0, 1, 4, 5)


def convolution(x, w, stride=(1, 1), padding=(0, 0), dilation=1, groups=1):
    parts = np.split(windows(x, w.shape[2:], stride, padding, 0, dilation), groups, 1)
    pairs = zip(parts, np.split(w, groups))
    return np.concatenate([np.einsum("nchwij,ocij->nohw", a, b) for a, b in pairs], 1)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def first_positions(z):
    return np.arange(len(z)) % 3


# name: the layer, its definition, and the shapes of its arguments
LAYERS = {
    "relu": (lambda x: nn.relu(x), lambda x: np.maximum(x, 0), [("n", 4)]),
    "sigmoid": (lambda x: nn.sigmoid(x), special.expit, [("n", 4)]),
    "silu": (lambda x: nn.silu(x), lambda x: x * special.expit(x), [("n", 4)]),
    "gelu": (lambda x: nn.gelu(x), lambda x: x * special.ndtr(x), [("n", 4)]),
    "gelu_by_tanh": (
        lambda x: nn.gelu(x, approximate="tanh"),
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        [("n", 4)],
    ),
    "softmax": (lambda x: nn.softmax(x, 0), lambda x: special.softmax(x, 0), [("n", 4)]),
    "log_softmax": (lambda x: nn.log_softmax(x), lambda x: special.log_softmax(x, 1), [("n", 4)]),
    "logsumexp": (lambda x: nn.logsumexp(x), lambda x: special.logsumexp(x, 1), [("n", 4)]),
    "cross_entropy": (
        lambda z: nn.cross_entropy(z, first_positions(z)),
        lambda z: -special.log_softmax(z, 1)[np.arange(len(z)), first_positions(z)].mean(),
        [("n", 4)],
    ),
    "cross_entropy_of_probabilities": (
        lambda z, p: nn.cross_entropy(z, p, reduction="none"),
        lambda z, p: -np.sum(p * special.log_softmax(z, 1), 1),
        [("n", 4, 2), ("n", 4, 2)],
    ),
    "layer_norm": (
        lambda x, w, b: nn.layer_norm(x, w, b),
        lambda x, w, b: standardized(x, (1, 2)) * w + b,
        [("n", 2, 3), (2, 3), (2, 3)],
    ),
    "rms_norm": (
        lambda x: nn.rms_norm(x),
        lambda x: x / np.sqrt(np.mean(x * x, 1, keepdims=True) + 1e-6),
        [("n", 4)],
    ),
    "conv2d": (
        lambda x, w, b: nn.conv2d(x, w, b, stride=(2, 1), padding=(0, 2), dilation=2, groups=2),
        lambda x, w, b: convolution(x, w, (2, 1), (0, 2), 2, 2) + b[:, None, None],
        [("n", 2, 5, 3), (4, 1, 2, 3), (4,)],
    ),
    "conv2d_same": (
        lambda x, w: nn.conv2d(x, w, padding="same"),
        lambda x, w: convolution(x, w, padding=(1, 1))[:, :, 1:],
        [(1, 2, "n", 4), (3, 2, 2, 3)],
    ),
    "max_pool2d": (
        lambda x: nn.max_pool2d(x, 3, 2, padding=1),
        lambda x: windows(x, (3, 3), (2, 2), (1, 1), -np.inf).max((4, 5)),
        [("n", 1, 5, 4)],
    ),
    "avg_pool2d": (
        lambda x: nn.avg_pool2d(x, (2, 3), padding=1),
        lambda x: windows(x, (2, 3), (2, 3), (1, 1), 0).mean((4, 5)),
        [("n", 1, 5, 4)],
    ),
}


def draw(shapes, n, dtype=float):
    rng = np.random.default_rng(n)
    return [
        rng.normal(size=[n if s == "n" else s for s in shape]).astype(dtype) for shape in shapes
    ]


@pytest.mark.parametrize("name", LAYERS)
def test_value(name):
    layer, definition, shapes = LAYERS[name]
    for n, dtype in itertools.product((1, 3), (np.float32, np.float64)):
        args, tol = draw(shapes, n, dtype), 100 * np.finfo(dtype).eps
        module = C.capture(layer, *[C.Tensor(shape, dtype) for shape in shapes])
        assert_same(layer(*args), definition(*args), tol)
        assert_same(C.evaluate(module, *args), definition(*args), tol)


@pytest.mark.parametrize("name", LAYERS)
def test_native_gradient(name):
    layer, definition, shapes = LAYERS[name]
    module = C.capture(lambda args: np.sum(np.sin(layer(*args))), [C.f64[s] for s in shapes])
    args = draw(shapes, 2)
    want = numeric_gradient(lambda args: np.sum(np.sin(definition(*args))), (args,), (0,))
    assert_same(C.build(C.passes.Gradient()(module))(args)[1], want, 1e-6)


def test_dropout_gives_the_same_mask_compiled_or_not():
    x, compiled = np.ones((40, 50), np.float32), C.jit(lambda *args: nn.dropout(*args))
    for rate, seed in [(0.25, 0), (0.25, -3), (0.0, 1), (1.0, 2), (0.5, np.uint64(2**63))]:
        out, mask = nn.dropout(x, rate, seed)
        assert_same(compiled(x, rate, seed), (out, mask), tol=0)
        assert abs(mask.mean() - (1 - rate)) < 0.04


def test_the_masks_of_neighbouring_seeds_are_unrelated():
    a, b = (nn.dropout(np.ones(20_000), 0.5, seed)[1] for seed in (7, 8))
    for shift in range(-2, 3):
        assert abs(np.mean(a == np.roll(b, shift)) - 0.5) < 0.02


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda x: nn.cross_entropy(x[0, 0], np.array([0, 1, -1, 0])), "label is outside"),
        (lambda x: nn.cross_entropy(x[0, 0], np.array([0])), "labels have an axis of 1"),
        (lambda x: nn.conv2d(x, np.ones((1, 3, 2, 2))), "2 channels"),
        (lambda x: nn.conv2d(x, np.ones((1, 2, 5, 5))), "does not fit"),
        (lambda x: nn.conv2d(x, x, groups=0), "groups"),
        (lambda x: nn.conv2d(x, x, np.ones((1, 1, 1))), "bias"),
        (lambda x: nn.max_pool2d(x, 0), "kernel_size"),
        (lambda x: nn.dropout(x, 1.5, 0), "rate"),
        (lambda x: nn.gelu(x, "fast"), "approximate"),
    ],
)
def test_a_mistake_is_named_compiled_or_not(call, words):
    x = np.ones((1, 2, 4, 4))
    for run in (call, lambda x: C.evaluate(C.capture(call, x), x)):
        with pytest.raises(C.CompilerError, match=words):
            run(x)


def test_every_layer_has_a_case():
    assert set(nn.__all__) - set(LAYERS) == {"dropout"}
