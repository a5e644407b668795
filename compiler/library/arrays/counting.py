"""Counting and sets: bins, histograms, distinct items and membership.

    np.bincount(i, w)   is   np.add.at(zeros, i, w)

The size of such a result often depends on the data, and is then known only at run time.
"""

from __future__ import annotations

from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value, implements
from compiler.ops.algorithms.merge_sort import precedes
from compiler.ops.algorithms.searching import isin_op
from compiler.ops.algorithms.sorting import FEW
from compiler.ops.checks import as_extent, as_size, conform, require
from compiler.ops.subscripts import accumulate_at, assign

from ..arguments import (
    asarray,
    choose_from,
    common_dtype,
    count_up,
    expect_ndim,
    is_plain,
    promoted,
)
from .creation import linspace, zeros
from .indexing import integers
from .shapes import ravel
from .sorting import argsort, searchsorted


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Value:
    bins = expect_ndim(integers(x), 1, 1)
    least, largest = np.min(bins, initial=0), np.max(bins, initial=-1)
    require(least >= 0, "an item of np.bincount is negative", error="value")
    size = sizes.maximum(as_size(largest) + 1, as_extent(minlength))
    amounts = asarray(1) if weights is None else conform(asarray(weights, float), bins.shape)
    if bins.size == 0:  # NumPy then never looks at the weights' dtype
        return zeros(size, int)
    if weights is not None:
        problem = "np.bincount of no items gives integers, but with weights this one gives floats"
        require(value(bins.size) > 0, f"{problem}\nUse `np.add.at` on zeros.", error="value")
    return accumulate_at(zeros(size, amounts.dtype), bins, amounts)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Value:
    bins, side = expect_ndim(asarray(bins), 1, 1), "left" if right else "right"
    rising, falling = np.all(bins[1:] >= bins[:-1]), np.all(bins[1:] <= bins[:-1])
    require(rising | falling, "the bins must rise or fall throughout", error="value")
    found = searchsorted(np.where(rising, bins, bins[::-1]), x, side)
    return np.where(rising, found, bins.size - found)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Value:
    if isinstance(bins, str):
        raise UnsupportedError(f"bins={bins!r} is not supported", "Give their number or edges.")
    if value(bins).ndim:
        edges = expect_ndim(asarray(bins), 1, 1)
        require(np.all(edges[1:] >= edges[:-1]), "the bins must rise throughout", error="value")
        return edges
    x = ravel(a)
    require(value(bins) > 0, "the number of bins must be positive", error="value")
    if range is not None and is_plain([bins, range]):  # to the last bit, for items on an edge
        return asarray(np.histogram_bin_edges(np.zeros(0, x.dtype), bins, range))
    if range is None:  # an empty array has the range 0 to 1
        padded = np.append(x, np.arange(2).astype(x.dtype))[: sizes.maximum(x.size, 2)]
        padded = np.where(value(x.size) == 1, padded[0], padded)
        range = np.min(padded), np.max(padded)
    low, high = map(value, range)
    ok = np.isfinite(low) & np.isfinite(high) & (low <= high)
    require(ok, "the range of a histogram must be finite and in order", error="value")
    low, high, dtype = low * 1.0, high * 1.0, common_dtype(low, high, x, 1.0)
    margin = 0.5 * (low == high) if low.type.weak else asarray(low == high, low.dtype) / 2
    return linspace(low - margin, high + margin, as_extent(bins) + 1, dtype=dtype)


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Value, Value]:
    x, edges = ravel(a), histogram_bin_edges(a, bins, range)
    amounts = asarray(1) if weights is None else ravel(conform(asarray(weights), value(a).shape))
    # The first and the last slot take what falls outside. The last bin includes its right edge.
    slots = searchsorted(edges, x, "right") - (x == edges[-1])
    counts = accumulate_at(zeros(edges.size + 1, amounts.dtype), slots, amounts)[1:-1]
    return counts / np.diff(asarray(edges, float)) / np.sum(counts) if density else counts, edges


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    choose_from("axis", axis, (None,))
    if value(ar).dtype.kind == "f":
        choose_from("equal_nan", equal_nan, (True,))
    x = ravel(ar)
    order, i = argsort(x) if return_index or return_inverse else None, count_up(x.size)
    ordered = np.sort(x) if order is None else x[order]
    is_new = (i == 0) | precedes(ordered[i - 1], ordered)
    starts = np.flatnonzero(is_new)
    found = [ordered[starts]]
    if order is not None and return_index:
        found.append(order[starts])
    if return_inverse:
        inverse = assign(zeros(x.size, int), order, np.cumsum(is_new) - 1)
        found.append(np.reshape(inverse, value(ar).shape))
    if return_counts:
        found.append(np.append(starts, x.size)[count_up(starts.size) + 1] - starts)
    return found[0] if len(found) == 1 else tuple(found)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False
) -> Value:
    x, table = promoted(element, ravel(test_elements))
    if sizes.at_most(8 * FEW, x.size + table.size):
        found = isin_op(x, table)
    else:
        table = np.sort(table)
        found = (searchsorted(table, x, "right") > searchsorted(table, x)) & ~np.isnan(x)
    return ~found if invert else found


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Value:
    return unique(np.concatenate([value(ar1), value(ar2)], None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Value:
    """An item is in both if it has a twin, once the two sets are sorted together."""
    sets = [ravel(x) if assume_unique else unique(x) for x in (ar1, ar2)]
    both = np.sort(np.concatenate(sets))
    return both[:-1][both[1:] == both[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Value:
    x = ravel(ar1) if assume_unique else unique(ar1)
    return x[isin(x, ar2, invert=True)]
