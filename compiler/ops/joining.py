"""Joining arrays along an axis and splitting them again: each is the other's adjoint."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import DTypeError, ShapeError
from ..ir.op import Op, value
from ..ir.polynomials import Size
from ..ir.sizes import floordiv
from ..ir.types import Shape, Tensor
from ..ir.value import Value, implements
from ..kernels.build import compute, load, select
from .batching import one_axis_later
from .casts import cast
from .checks import (
    as_axis,
    as_items,
    as_size,
    conform,
    plainly_differ,
    refuse_keywords,
    require,
    simplest,
    size_advice,
)
from .elementwise import SIGNED, UNIT
from .indexing import along, index, update
from .keys import Span, resolve_slice
from .logic import common_dtype
from .shapes import strong, zeros_like

MAX_SELECTED = 4  # more parts than this are written one by one, not chosen between in one kernel


def _resized(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _spans(sizes: Sequence[Size]) -> list[Span]:
    starts = itertools.accumulate(sizes, initial=0)
    return [Span(start, size, 1) for start, size in zip(starts, sizes)]


def _infer_concatenate(*parts: Tensor, axis: int) -> Tensor:
    if len({(_resized(x.shape, axis, 0), x.dtype, x.ndim) for x in parts}) != 1:
        raise ShapeError(f"cannot join {', '.join(map(str, parts))} along axis {axis}")
    return Tensor(_resized(parts[0].shape, axis, sum(x.shape[axis] for x in parts)), parts[0].dtype)


def _lower_concatenate(*parts: Value, axis: int) -> Value:
    whole = _infer_concatenate(*[x.type for x in parts], axis=axis)
    pieces = list(zip(parts, _spans([x.shape[axis] for x in parts])))
    if len(parts) > MAX_SELECTED:
        result = zeros_like(whole)
        for x, span in pieces:
            result = update(result, x, key=along(whole.shape, axis, span))
        return result

    def element(at: Sequence[Value], first: int) -> Value:
        x, (start, size, _) = pieces[first]

        def read() -> Value:
            return load(x, *at[:axis], as_size(at[axis]) - start, *at[axis + 1 :])

        if first == len(pieces) - 1:
            return read()
        return select(at[axis] < start + size, read, lambda: element(at, first + 1))

    return compute(whole.shape, lambda *at: element(at, 0))


def its_own_stretch(i: int, g: Value, z: Value, *parts: Value, axis: int) -> Value:
    """Each part gets the stretch of the gradient where it went."""
    start = sum(x.shape[axis] for x in parts[:i])
    return index(g, key=along(g.shape, axis, Span(start, parts[i].shape[axis], 1)))


concatenate: Op = Op(
    "concatenate",
    infer=_infer_concatenate,
    evaluate=lambda *parts, axis: np.concatenate(parts, axis),
    show=lambda show, types, *parts, axis: f"np.concatenate([{', '.join(parts)}], axis={axis})",
    read={
        "concatenate": lambda parts, axis=0: concatenate(*parts, axis=as_axis(axis, parts[0].ndim))
    },
    vjp=its_own_stretch,
    kind="linear",
    pattern="join",
    batch=one_axis_later,
    lower=_lower_concatenate,
    samples=[
        (lambda x, y: np.concatenate([x, y[:, 1:], x], axis=1), SIGNED, UNIT),
        (lambda x, y: np.concatenate([x, y] * 3), SIGNED, UNIT),
    ],
)


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Value:
    refuse_keywords("np.concatenate", out=out)
    given = [value(x) for x in arrays]
    parts = [strong(x).reshape(-1) if axis is None else strong(x) for x in given]
    if not parts or not all(x.ndim == parts[0].ndim > 0 for x in parts):
        types = ", ".join(str(x.type) for x in parts[:6]) or "no arrays"
        advice = "They need the same number of axes, at least one. `np.stack` adds an axis."
        raise ShapeError(f"cannot concatenate {types}", advice)
    axis = as_axis(axis or 0, parts[0].ndim)
    shape = tuple(simplest(sizes) for sizes in zip(*[x.shape for x in parts]))
    for x in parts:
        for k, (has, wants) in enumerate(zip(x.shape, shape)):
            if k != axis and plainly_differ(has, wants):
                advice = f"Axis {k} must agree: {x.describe()} has `{has}`, and another `{wants}`."
                problem = f"cannot concatenate along axis {axis}"
                raise ShapeError(problem, advice + size_advice(has, wants))
    dtype = common_dtype(*{x.type for x in given}) if dtype is None else np.dtype(dtype)
    for x in given:
        if not x.type.weak and not np.can_cast(x.dtype, dtype, "same_kind"):
            advice = "NumPy refuses this too. Convert the result with `.astype(...)`."
            raise DTypeError(
                f"cannot join {x.describe()}, a {x.type}, into an array of {dtype}", advice
            )
    parts = [conform(cast(x, dtype), _resized(shape, axis, x.shape[axis])) for x in parts]
    return concatenate(*parts, axis=axis) if len(parts) > 1 else parts[0]


def _show_split(show: Any, types: Any, x: str, sizes: Sequence[Size], axis: int) -> str:
    cuts = ", ".join(show(span.start) for span in _spans(sizes)[1:])
    return f"np.split({x}, [{cuts}], axis={axis})"


def _read_split(x: Value, cuts: Any, axis: int = 0) -> Sequence[Value]:
    if not isinstance(cuts, list):
        return _split(x, cuts, axis)
    axis = as_axis(axis, x.ndim)
    ends = [0, *map(as_size, cuts), x.shape[axis]]
    return split(x, sizes=tuple(b - a for a, b in itertools.pairwise(ends)), axis=axis)


def _parts(x: Value, spans: Sequence[Span], axis: int) -> list[Value]:
    return [index(x, key=along(x.shape, axis, span)) for span in spans]


# Its last size is what the others leave, so that binding a symbol cannot make them disagree.
split = Op(
    "split",
    infer=lambda x, sizes, axis: [Tensor(_resized(x.shape, axis, n), x.dtype) for n in sizes],
    evaluate=lambda x, sizes, axis: np.split(x, np.cumsum(sizes[:-1], dtype=int), axis),
    has_many_results=True,
    show=_show_split,
    read={"split": _read_split},
    vjp=[lambda g, z, x, sizes, axis: concatenate(*g, axis=axis)],
    kind="linear",
    pattern="split",
    batch=one_axis_later,
    lower=lambda x, sizes, axis: _parts(x, _spans(sizes), axis),
    samples=[(lambda x: np.split(x, [1, 2], axis=1)[::2], SIGNED)],
)


@implements(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Value]:
    x = strong(ary)
    axis = as_axis(axis, x.ndim)
    n = x.shape[axis]
    if isinstance(indices_or_sections, (list, tuple, range)) or value(indices_or_sections).shape:
        ends = [None, *map(as_size, as_items(indices_or_sections)), None]
        spans = [resolve_slice(a, b, 1, n) for a, b in itertools.pairwise(ends)]
    else:
        count = value(indices_or_sections).__index__()
        require(count > 0, "the number of sections must be positive", error="value")
        size = floordiv(n, count)
        require(value(size * count) == n, f"cannot split {{}} into {count} equal parts", n)
        spans = _spans([size] * count)
    sizes = tuple(span.size for span in spans)
    if spans == _spans(sizes) and sum(sizes) == n:
        return split(x, sizes=sizes, axis=axis)
    return _parts(x, spans, axis)
