"""Subscripts as users write them, turned into a key and its operands.

x[..., 1:]      the ellipsis is spelled out, and the slice is resolved against the shape
x[mask]         a mask becomes the positions of its true elements, counted at run time
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..errors import BoundsError, DomainError, DTypeError, UnsupportedError
from ..ir.builder import current
from ..ir.op import value
from ..ir.sizes import maximum
from ..ir.types import Shape, Tensor
from ..ir.value import Value, implements
from ..kernels.build import load
from .algorithms.searching import true_positions
from .casts import cast, weaken
from .checks import as_size, broadcast_together, conform, require
from .indexing import OUT_OF_BOUNDS, add_at, index, update
from .keys import TAKE, Key, Span, layout, resolve_slice, taken_axes, whole
from .operators import fit_python_int
from .shapes import fit_to, reshape, strong


def _entry(item: Any) -> Any:
    """None, the ellipsis, a slice, a span, or a value of integers or booleans."""
    if item is None or item is Ellipsis or isinstance(item, (slice, Span)):
        return item
    if isinstance(item, (list, tuple, range)) and not len(item):
        item = np.zeros(0, np.int64)
    x = value(item)
    if x.dtype.kind == "f":
        advice = "Use `//` in place of `/`, or convert it with `int(...)` or `.astype(int)`."
        raise DTypeError(f"an index must be an integer, but {x.describe()} is {x.type}", advice)
    if x.dtype == bool and not x.shape:
        advice = "Convert it with `int(...)` to index by 0 or 1."
        raise UnsupportedError("a single boolean as an index is not supported", advice)
    return x


def _axes_used(entry: Any) -> int:
    if isinstance(entry, Value):
        return entry.ndim if entry.dtype == bool else 1
    return int(isinstance(entry, (slice, Span)))


def _span(entry: slice, extent: Any) -> Span:
    start, stop, step = (
        None if x is None else as_size(x) for x in (entry.start, entry.stop, entry.step)
    )
    if step == 0:
        raise DomainError("a slice's step cannot be zero")
    if step is not None and not isinstance(step, int):
        message = "a slice's step is {}\nOne that is known only at run time must be positive."
        require(value(step) > 0, message, step, error="value")
        step = maximum(step, 1)
    return resolve_slice(start, stop, step or 1, extent)


def read_subscript(x: Value, subscript: Any) -> tuple[Key, list[Value]]:
    items = subscript if type(subscript) is tuple else (subscript,)
    entries = [_entry(item) for item in items]
    spare = x.ndim - sum(map(_axes_used, entries))
    dots = [position for position, entry in enumerate(entries) if entry is Ellipsis]
    if spare < 0 or len(dots) > 1:
        problem = f"too many indices for {x.describe()}, a {x.type}"
        raise BoundsError(problem if spare < 0 else "a subscript may have only one `...`")
    cut = dots[0] if dots else len(entries)
    if not spare and 1 < cut < len(entries) - 1 and not isinstance(entries[0], Value):
        around = entries[cut - 1], entries[cut + 1]
        if all(isinstance(e, Value) for e in around) and any(e.shape for e in around):
            raise UnsupportedError("an empty `...` between index arrays", "Leave it out.")
    entries[cut : cut + 1] = [slice(None)] * spare
    key: list = []
    indices: list[Value] = []
    axis = 0
    for entry in entries:
        extents = x.shape[axis : axis + _axes_used(entry)]
        if not isinstance(entry, Value):
            key.append(_span(entry, extents[0]) if isinstance(entry, slice) else entry)
        elif entry.dtype == bool:
            indices += _nonzero(conform(entry, extents))
            key += [TAKE] * entry.ndim
        else:
            indices.append(entry)
            key.append(TAKE)
        axis += len(extents)
    return tuple(key), broadcast_together(*indices, verb="index with")


def _checked_subscript(x: Value, subscript: Any) -> tuple[Key, list[Value]]:
    """Also raises now for an index that is a number known to be out of range."""
    key, indices = read_subscript(x, subscript)
    for i, axis in zip(indices, taken_axes(key)):
        if i.constant is not None and isinstance(n := x.shape[axis], int):
            at = int(i.constant)
            require(-n <= at < n, OUT_OF_BOUNDS.format(axis=axis), at, n, error="index")
    return key, indices


@implements(operator.getitem)
def _getitem(array: Any, subscript: Any) -> Value:
    x = strong(array)
    items = subscript if type(subscript) is tuple else (subscript,)
    if current().in_kernel and len(items) == x.ndim:
        entries = [_entry(item) for item in items]
        if all(isinstance(entry, Value) and not entry.shape for entry in entries):
            return load(x, *map(weaken, entries), checked=True)
    key, indices = _checked_subscript(x, subscript)
    return x if key == tuple(map(whole, x.shape)) else index(x, *indices, key=key)


def _to_write(v: Any, dtype: np.dtype, shape: Shape) -> Value:
    v = cast(fit_python_int(value(v), dtype), dtype)
    extra = v.ndim - len(shape)
    if extra > 0 and shape and all(n == 1 for n in v.shape[:extra]):
        v = reshape(v, shape=v.shape[extra:])
    return fit_to(v, shape)


def assign(x: Value, subscript: Any, v: Any) -> Value:
    """What `x` holds after `x[subscript] = v`."""
    v = value(v)
    subscript = mask = subscript if isinstance(subscript, tuple) else _entry(subscript)
    if isinstance(mask, Value) and mask.dtype == bool and mask.ndim <= x.ndim - v.ndim:
        chosen, rest = x.shape[: mask.ndim], x.shape[mask.ndim :]  # each place gets the same
        mask = conform(mask, chosen).reshape(chosen + (1,) * len(rest))
        return np.where(mask, _to_write(v, x.dtype, rest), x)
    key, indices = _checked_subscript(x, subscript)
    v = _to_write(v, x.dtype, _selected(x, indices, key))
    if key == tuple(map(whole, x.shape)):
        return np.broadcast_to(v, x.shape)
    return update(x, v, *indices, key=key)


def accumulate_at(x: Value, subscript: Any, v: Any) -> Value:
    """What `x` holds after `np.add.at(x, subscript, v)`, with `v` cast to the dtype of `x`."""
    v = value(v)
    if v.type.is_float and not x.type.is_float:
        raise DTypeError(f"cannot add {v.type} into {x.type}", "Make the array a float one.")
    key, indices = _checked_subscript(x, subscript)
    return add_at(x, _to_write(v, x.dtype, _selected(x, indices, key)), *indices, key=key)


def _selected(x: Value, indices: list[Value], key: Key) -> Shape:
    types: list[Tensor] = [i.type for i in indices]
    return layout(x.type, types, key).shape


@implements(np.flatnonzero)
def _flatnonzero(a: Any) -> Value:
    x, builder = value(a), current()
    # One mask gives one size within a block, so `x[mask] * y[mask]` needs no check.
    block, found = builder.cache.get((np.flatnonzero, x.atom), (None, None))
    if block is builder.bindings:
        return found
    definition = x.definition
    if definition and definition[0].name == "constant" and not x.attrs["data"].external:
        return value(np.flatnonzero(x.attrs["data"].array))
    mask = cast(x, bool).reshape(-1)
    count = maximum(as_size(weaken(mask.sum()).named("count")), 0)
    found = true_positions(mask, size=count)
    builder.cache[np.flatnonzero, x.atom] = builder.bindings, found
    return found


@implements(np.nonzero, method="nonzero")
def _nonzero(a: Any) -> tuple[Value, ...]:
    x = value(a)
    if not x.shape:
        raise DomainError("np.nonzero needs an array of at least one dimension")
    flat, found = _flatnonzero(x), []
    for extent in x.shape[:0:-1]:
        found.append(flat % extent)
        flat = flat // extent
    return (flat, *reversed(found))
