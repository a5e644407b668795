"""Products of vectors, matrices and tensors, as matmuls wherever they are one.

np.outer(u, v)   is   u[:, None] * v
"""

from __future__ import annotations

import operator
from typing import Any

from compiler.errors import ShapeError
from compiler.ir.offered import NUMPY, np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import as_axes, as_items, conform, require

from ..arguments import arrays, asarray, expect_ndim, promoted, stack
from ..arrays.creation import array
from ..arrays.shapes import ravel
from .einsum import Term, contract

TYPICAL = 1000  # what a symbolic size counts as, when the order of products is chosen


@implements(np.dot, method="dot")
def dot(a: Any, b: Any) -> Value:
    a, b = arrays([a, b])
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Value:
    return ravel(a) @ ravel(b)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Value:
    a, b = arrays([a, b])
    return dot(a, np.swapaxes(b, -1, -2) if a.ndim and b.ndim > 1 else b)


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Value:
    return ravel(a)[:, None] * ravel(b)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Value:
    a, b = promoted(a, b)
    if len(as_items(axes)) != 2:
        axes = range(-operator.index(axes), 0), range(operator.index(axes))
    of_a, of_b = as_axes(axes[0], a.ndim), as_axes(axes[1], b.ndim)
    if len(of_a) != len(of_b):
        raise ShapeError(f"cannot pair {len(of_a)} axes with {len(of_b)}")
    paired = dict(zip(of_b, of_a))
    b = conform(b, tuple(a.shape[paired[j]] if j in paired else n for j, n in enumerate(b.shape)))
    left, right = range(a.ndim), [paired.get(j, a.ndim + j) for j in range(b.ndim)]
    return contract([Term(a, left), Term(b, right)], [x for x in (*left, *right) if x not in of_a])


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Value:
    a, b = (np.moveaxis(x, axis, -1) for x in promoted(x1, x2))
    return cast(np.sum(a * conform(b, (*b.shape[:-1], a.shape[-1])), -1), a.dtype)


@implements(np.matvec)
def matvec(x1: Any, x2: Any, /) -> Value:
    return (expect_ndim(asarray(x1), 2) @ asarray(x2)[..., None])[..., 0]


@implements(np.vecmat)
def vecmat(x1: Any, x2: Any, /) -> Value:
    return (asarray(x1)[..., None, :] @ expect_ndim(asarray(x2), 2))[..., 0, :]


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Value:
    return asarray(x1) @ asarray(x2)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Value:
    if len(factors := list(arrays)) < 2:
        raise ShapeError("np.linalg.multi_dot needs at least two arrays")
    factors = [expect_ndim(asarray(x), 1, 2) if len(factors) > 2 else x for x in factors]
    return dot(*factors) if len(factors) == 2 else _in_cheapest_order(factors)


def _in_cheapest_order(factors: list[Value]) -> Value:
    """For each stretch of a chain of matrices, tries each place for its last product."""
    outer = [x.shape[end] if x.ndim == 2 else 1 for x, end in ((factors[0], 0), (factors[-1], 1))]
    inner = [expect_ndim(x, 2, 2).shape[0] for x in factors[1:-1]] + [factors[-1].shape[0]]
    n = [size if isinstance(size, int) else TYPICAL for size in (outer[0], *inner, outer[1])]
    best = {(i, i + 1): (0, i) for i in range(len(factors))}  # the cost, and the place
    for length in range(2, len(n)):
        for i, j in zip(range(len(n)), range(length, len(n))):
            costs = (
                (best[i, k][0] + best[k, j][0] + n[i] * n[k] * n[j], k) for k in range(i + 1, j)
            )
            best[i, j] = min(costs)

    def product(i: int, j: int) -> Value:
        return factors[i] if j == i + 1 else product(i, k := best[i, j][1]) @ product(k, j)

    return product(0, len(factors))


@implements(np.kron)
def kron(a: Any, b: Any) -> Value:
    rank = max(value(a).ndim, value(b).ndim)
    a, b = array(a, ndmin=rank), array(b, ndmin=rank)
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return np.reshape(blocks, [n * m for n, m in zip(a.shape, b.shape)])


def _components(x: Value, axis: Any) -> list[Value]:
    x = np.moveaxis(x, axis, 0)
    n = x.shape[0]
    if n != 2 or NUMPY >= (2, 5):  # which dropped the plane
        require(value(n) == 3, "np.cross takes vectors of 3 items, not {}", n, error="shape")
    return [x[i] for i in range(2 if n == 2 else 3)]


@implements(np.cross, np.linalg.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Value:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promoted(a, b)
    u, v = _components(a, axisa), _components(b, axisb)

    def term(i: int, j: int) -> Any:
        return u[i] * v[j] if i < len(u) and j < len(v) else 0

    if len(u) == len(v) == 2:
        return term(0, 1) - term(1, 0)
    return stack([term(i, j) - term(j, i) for i, j in ((1, 2), (2, 0), (0, 1))], axisc)
