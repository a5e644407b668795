"""Lesson 3: the rules for arrays."""
# mypy: allow-untyped-defs

import numpy as np

from .. import Exercise
from .draws import array, sizes


def tanh_rule(g, x):
    return g * (1 - np.tanh(x) ** 2)


tanh = Exercise(
    "The rule for tanh",
    tanh_rule,
    inputs=lambda rng: array(rng, 2, *sizes(rng, 2)),
    mistakes=[
        (
            lambda g, x: 1 - np.tanh(x) ** 2,
            "The incoming gradient is ignored. That is the slope; the rule multiplies it by `g`.",
        ),
        (lambda g, x: g * (1 - x**2), "The slope is 1 − tanh(x)², and you have 1 − x²."),
        (
            lambda g, x: g * 1 - np.tanh(x) ** 2,
            "`g` must multiply the whole slope. It needs brackets.",
        ),
        (
            lambda g, x: g @ (1 - np.tanh(x) ** 2),
            "Each entry is on its own here, so multiply with `*`, and not with `@`.",
        ),
    ],
    hints=["As in lesson 2: the incoming adjoint times the slope, for all entries at once."],
)

bias_gradient = Exercise(
    "Predict the gradient of a bias",
    [4, 4, 4],
    mistakes=[
        ([1, 1, 1], "That is one row's share. In how many rows is `b[0]` used?"),
        ([3, 3, 3], "`b[0]` is added once to each row. How many rows are there?"),
        ([3, 3, 3, 3], "The gradient has the shape of `b`, which has three entries."),
        (4, "The right number. But `b` has three entries, so its gradient has three too."),
    ],
    hints=["Raise `b[0]` by 1. How many entries of `x + b` rise?"],
    explanation="Each entry of `b` is used in four rows, and the four shares add.",
)


def add_bias_rule(g, x, b):
    x_adjoint = g
    b_adjoint = g.sum(axis=0)
    return x_adjoint, b_adjoint


def _bias_inputs(rng):
    rows, columns = sizes(rng, 2)
    return array(rng, rows, columns), array(rng, rows, columns), array(rng, columns)


bias = Exercise(
    "The rule for adding a bias",
    add_bias_rule,
    inputs=_bias_inputs,
    mistakes=[
        (
            lambda g, x, b: (g, g),
            "The broadcast is not summed. `b` was used in every row, so add up the rows' shares.",
        ),
        (
            lambda g, x, b: (g, g.sum(axis=1)),
            "That sums along the wrong axis. `b` was copied down the rows, which is axis 0.",
        ),
        (lambda g, x, b: (g, g.sum()), "That sums too much. Each entry of `b` has its own column."),
        (lambda g, x, b: (g, g.mean(axis=0)), "Shares add. They are not averaged."),
        (
            lambda g, x, b: (np.ones_like(x), np.full(b.shape, len(x))),
            "The incoming gradient is ignored. `g` is all ones only if a plain sum comes next.",
        ),
        (
            lambda g, x, b: (g * b, (g * x).sum(axis=0)),
            "That is the rule for `x * b`. The slope of a sum is 1.",
        ),
    ],
    hints=[
        "`x[i, j]` is used once, with slope 1. So its adjoint is just `g[i, j]`.",
        "`b[j]` is used by the whole of column `j`. Its adjoint is the sum of that column of `g`.",
    ],
)


def row_mean_rule(g, x):
    return g[:, None] * np.ones_like(x) / x.shape[1]


def _mean_inputs(rng):
    rows, columns = sizes(rng, 2)
    return array(rng, rows), array(rng, rows, columns)


mean = Exercise(
    "The rule for the mean of each row",
    row_mean_rule,
    inputs=_mean_inputs,
    mistakes=[
        (
            lambda g, x: g[:, None] * np.ones_like(x),
            "That is the rule for a sum. A mean also divides by the length of a row.",
        ),
        (
            lambda g, x: g * np.ones_like(x) / x.shape[1],
            "`g` has an entry for each row, but NumPy lines it up with the columns. Make it a "
            "column with `g[:, None]`.",
        ),
        (
            lambda g, x: g[:, None] / x.shape[1],
            "The values are right. Now spread them out, since an adjoint has the shape of `x`.",
        ),
        (
            lambda g, x: g / x.shape[1],
            "An adjoint has the shape of `x`. Spread `g[i]` over row `i`.",
        ),
        (
            lambda g, x: g[:, None] * np.ones_like(x) / x.shape[0],
            "You divide by the number of rows. Each mean is over the columns: `x.shape[1]`.",
        ),
        (lambda g, x: np.ones_like(x) / x.shape[1], "The incoming gradient `g` is ignored."),
    ],
    hints=[
        "`x[i, j]` affects only `out[i]`, with slope 1 over the length of the row.",
        "`g[:, None] * np.ones_like(x)` copies `g[i]` along row `i`.",
    ],
)


def matmul_rule(g, a, b):
    a_adjoint = g @ b.T
    b_adjoint = a.T @ g
    return a_adjoint, b_adjoint


def _matmul_inputs(rng):
    m, k, n = sizes(rng, 3)
    return array(rng, m, n), array(rng, m, k), array(rng, k, n)


_TRANSPOSE = "A transpose is missing. On square matrices the shapes fit, and the numbers are wrong."
_ORDER = "The factors are in the wrong order. Write down the shapes: only one order fits them all."

matmul = Exercise(
    "The rule for a matrix product",
    matmul_rule,
    inputs=_matmul_inputs,
    mistakes=[
        (lambda g, a, b: (g @ b, a @ g), _TRANSPOSE),
        (lambda g, a, b: (b.T @ g, g @ a.T), _ORDER),
        (lambda g, a, b: (b @ g, g @ a), _ORDER),
        (
            lambda g, a, b: (g @ a.T, b.T @ g),
            "`a` and `b` are swapped. The slope for `a` is the other factor, `b`, as for `a * b`.",
        ),
        (
            lambda g, a, b: (b @ g.T, g.T @ a),
            "You have the transpose of what is wanted. An adjoint has the shape of its value.",
        ),
        (
            lambda g, a, b: (g * b, g * a),
            "That is the rule for `a * b`. Here each entry is used many times, so the rule must "
            "sum, which `@` does.",
        ),
        (lambda g, a, b: (b.T, a.T), "The incoming gradient `g` is ignored."),
    ],
    hints=[
        "`a_adjoint` has shape (m, k). You have `g`, which is (m, n), and `b`, which is (k, n). "
        "Which product of these two has that shape?",
        "`a[i, p]` is used by each `out[i, j]`, with slope `b[p, j]`. So its adjoint is the sum "
        "over `j` of `g[i, j] * b[p, j]`.",
    ],
)


def softmax_rule(g, p):
    return p * (g - np.sum(g * p))


def _softmax_inputs(rng):
    (n,) = sizes(rng, 1)
    return array(rng, n), (rng.multinomial(20 - n, np.ones(n) / n) + 1) / 20


softmax = Exercise(
    "The rule for softmax",
    softmax_rule,
    inputs=_softmax_inputs,
    mistakes=[
        (
            lambda g, p: g * p * (1 - p),
            "That counts only how `x[i]` moves `p[i]`. It moves all the others too, through the "
            "total, so the rule needs a sum.",
        ),
        (lambda g, p: g * p, "That is the path through `e[i]` alone. Add the one through `total`."),
        (lambda g, p: p * (1 - p), "The incoming gradient `g` is ignored."),
        (
            lambda g, p: p * (g + np.sum(g * p)),
            "A larger total makes every `p` smaller, so the share through it has a minus sign.",
        ),
        (
            lambda g, p: p * (g - np.sum(g)),
            "In the share through `total`, each `g[j]` is weighted by its own `p[j]`.",
        ),
    ],
    hints=[
        "`p = e / total` sends `g / total` to `e`, and `-np.sum(g * p) / total` to `total`.",
        "`total = np.sum(e)` passes its adjoint on to every entry of `e`. So `e_adjoint` is "
        "`(g - np.sum(g * p)) / total`.",
        "`e = np.exp(x)` has slope `e`. Multiply by it, and remember that `e / total` is `p`.",
    ],
    explanation="Its entries sum to 0, since adding a constant to all of `x` changes nothing.",
)
