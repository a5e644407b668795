"""The distances between all pairs of points, from `scipy.spatial.distance`.

cdist(x, y, "cityblock")   is   np.sum(abs(x[:, None] - y), -1)
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.sizes import floordiv
from compiler.ir.value import Value, implements
from compiler.ops.checks import conform

from ..arguments import asarray, choose_from, count_up, expect_ndim


def _root(square: Value) -> Value:
    """A point stays at 0 from itself however it moves, so the derivative there is 0 and not NaN."""
    return np.where(square == 0, 0, np.sqrt(np.where(square == 0, 1, square)))


def _cosine(u: Value, v: Value) -> Value:
    lengths = np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1)
    return 1 - np.clip(np.sum(u * v, -1) / lengths, -1, 1)


METRICS: dict[str, Callable[[Value, Value], Value]] = {
    "euclidean": lambda u, v: _root(np.sum((u - v) ** 2, -1)),
    "sqeuclidean": lambda u, v: np.sum((u - v) ** 2, -1),
    "cityblock": lambda u, v: np.sum(abs(u - v), -1),
    "chebyshev": lambda u, v: np.max(np.fmax(abs(u - v), -1), -1, initial=0),  # NaN never wins
    "cosine": _cosine,
}


def cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> Value:
    choose_from("metric", metric, METRICS)
    x, y = (expect_ndim(asarray(points, float), 2, 2) for points in (XA, XB))
    return METRICS[metric](x[:, None], conform(y, (y.shape[0], x.shape[1])))


def pdist(X: Any, metric: Any = "euclidean") -> Value:
    choose_from("metric", metric, METRICS)
    x = expect_ndim(asarray(X, float), 2, 2)
    # Both triangles on vectors take less time than one does by gathering its pairs.
    if metric == "euclidean":
        return _root(_above_the_diagonal(METRICS["sqeuclidean"](x[:, None], x)))
    return _above_the_diagonal(METRICS[metric](x[:, None], x))


def _above_the_diagonal(table: Value) -> Value:
    """Item k lies in the last row i that starts by then, at `i * (2 * n - 1 - i) / 2`. The rows up
    to that one have left out `(i + 1) * (i + 2) / 2` items."""
    n = table.shape[0]
    k, odd = asarray(count_up(floordiv(n * (n - 1), 2)), float), asarray(value(2 * n - 1), float)
    i = np.floor((odd - np.sqrt(odd * odd - 8 * k)) / 2)
    return np.ravel(table)[asarray(k + (i + 1) * (i + 2) / 2, np.int64)]


def register(distance: ModuleType) -> None:
    for staged in (cdist, pdist):
        implements(getattr(distance, staged.__name__))(staged)
