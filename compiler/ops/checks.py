"""Sizes, axes and shapes as users give them, and what to do when two sizes should be equal.

n against n           equal
n against m, or 3     an error now: the caller may choose them freely
n against x[:k]       a check at run time, and then a reshape to the shape that was wanted
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import DTypeError, ShapeError, UnsupportedError
from ..ir.builder import current
from ..ir.nodes import size_of_atom
from ..ir.op import OPS, value
from ..ir.polynomials import Poly, Size, leaves_of
from ..ir.pytrees.trees import Leaf
from ..ir.sizes import at_most, is_static, maximum
from ..ir.structured import check, fail_unless
from ..ir.types import INT, Shape, Tensor
from ..ir.value import Value

RECENT = 64  # bindings


def require(ok: Any, message: str, *integers: Any, error: str = "shape") -> None:
    """Fails unless `ok`: now if that is known, else at run time. A `{}` stands for an integer."""
    ok = value(ok)
    if ok.constant is None:
        check(ok, *map(as_size, integers), error=error, message=message)
    else:
        sizes = () if ok.constant else map(as_size, integers)
        fail_unless(ok.constant, *sizes, error=error, message=message)


@dataclass(frozen=True, eq=False)
class Provided(Leaf):
    """One of several results, which is an error unless `ok`, but only if the user reads it."""

    result: Value
    ok: Value
    problem: str


def as_size(x: Any) -> Size:
    """An integer scalar as a size, which may be negative."""
    if isinstance(x, (Poly, Integral)):
        return x if isinstance(x, Poly) else int(x)
    x = value(x)
    if not isinstance(x.type, Tensor) or x.shape or x.dtype.kind not in "iub":
        advice = "Use `//` in place of `/`, or convert it with `int(...)`."
        raise DTypeError(f"expected an integer, but {x.describe()} is a {x.type}", advice)
    if x.type != INT and x.constant is None:
        x = _as_python_int(x)
    return size_of_atom(x.atom)


def _as_python_int(x: Value) -> Value:
    """The same variable as a moment ago, so that the sizes in `y[:k] += x[:k]` come out equal."""
    astype, attrs = OPS["astype"], {"dtype": INT.dtype, "weak": True}
    for binding in current().bindings[-RECENT:]:
        if binding.op is astype and binding.operands[0] is x.atom and binding.attrs == attrs:
            return Value(binding.result)
    return astype(x, **attrs)


def as_extent(x: Any) -> Size:
    size = as_size(x)
    if at_most(0, size):
        return size
    require(value(size) >= 0, "a size cannot be negative, but this one is {}", size)
    return maximum(size, 0)


def as_items(x: Any) -> list[Any]:
    """The items of a shape or of a list of axes, which may also be given as one number."""
    is_sequence = isinstance(x, (tuple, list, range)) or getattr(x, "ndim", 0) > 0
    return list(x) if is_sequence else [x]


def as_shape(shape: Any) -> Shape:
    return tuple(map(as_extent, as_items(shape)))


def as_axis(axis: Any, ndim: int) -> int:
    if not hasattr(axis, "__index__"):
        raise DTypeError(f"an axis must be an integer, not {axis!r}")
    number = operator.index(axis)
    if not -ndim <= number < ndim:
        advice = f"Its axes are 0 to {ndim - 1}." if ndim > 1 else ""
        raise ShapeError(f"axis {number} is out of range for an array of {ndim} dimensions", advice)
    return number % ndim


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """The axes in the order given, from 0. None means all."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(as_axis(axis, ndim) for axis in as_items(axes))
    if len(set(found)) < len(found):
        raise ShapeError(f"an axis is repeated in {axes}")
    return found


def refuse_keywords(name: str, **keywords: Any) -> None:
    """For NumPy's keywords that are taken only at their defaults."""
    for keyword, given in keywords.items():
        if given is not None and given is not np._NoValue:
            raise UnsupportedError(f"`{keyword}=` is not supported in {name}")


def plainly_differ(a: Size, b: Size) -> bool:
    return a != b and is_static(a - b)


def size_advice(a: Size, b: Size) -> str:
    if isinstance(a, int) and isinstance(b, int):
        return ""
    return "\nIf they are the same size, give them the same name."


def simplest(sizes: Sequence[Size]) -> Size:
    """Of sizes that must be equal, the one that says most when compiling."""
    return min(sizes, key=lambda size: (not is_static(size), len(leaves_of(size))))


def conform(x: Value, shape: Shape, trust_symbols: bool = True) -> Value:
    """`x` with exactly this shape. Without `trust_symbols`, `n` against 3 is checked too."""
    shape = tuple(shape)
    if x.shape == shape:
        return x
    differ = [a - b for a, b in zip(x.shape, shape) if plainly_differ(a, b)]
    if x.ndim != len(shape) or any(trust_symbols or isinstance(gap, int) for gap in differ):
        wanted = Tensor(shape, x.dtype)
        raise ShapeError(f"expected {wanted}, but {x.describe()} is {x.type}")
    for axis, (has, wants) in enumerate(zip(x.shape, shape)):
        if has != wants:
            message = f"sizes do not agree on axis {axis}: {{}} against {{}}"
            require(value(has) == wants, message, has, wants)
    return OPS["reshape"](x, shape=shape)


def broadcast_shapes(*shapes: Shape) -> Shape:
    longest = max(shapes, key=len, default=())
    if all(shape == longest or not shape for shape in shapes):
        return tuple(longest)
    result = []
    for axis in range(-len(longest), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(sizes) > 1:
            raise ShapeError(f"cannot broadcast the shapes {' and '.join(map(str, shapes))}")
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


def broadcast_together(*operands: Any, verb: str = "broadcast", skip: int = 0) -> list[Value]:
    """The operands, with shapes that broadcast as they stand, but for their last `skip` axes."""
    values = [value(x) for x in operands]
    for x in values:
        if not isinstance(x.type, Tensor):
            raise DTypeError(f"cannot {verb} {x.describe()}, which is not an array")
    if len({x.shape for x in values} - {()}) < 2:
        return values
    shapes = [list(x.shape) for x in values]
    for axis in range(-1 - skip, -max(map(len, shapes)) - 1, -1):
        having = [i for i, shape in enumerate(shapes) if len(shape) >= -axis and shape[axis] != 1]
        # `x[:, :1]` has the size min(m, 1), which is 1 for every `x` but an empty one.
        units = [
            i for i in having if not is_static(shapes[i][axis]) and at_most(shapes[i][axis], 1)
        ]
        if len(units) < len(having):
            for i in units:
                having.remove(i)
                shapes[i][axis] = 1
        best = min(having, key=lambda i: not is_static(shapes[i][axis]), default=0)
        for i in having:
            if plainly_differ(shapes[best][axis], shapes[i][axis]):
                raise _mismatch(verb, values[best], values[i], axis).at(current().origin.stack)
            shapes[i][axis] = shapes[best][axis]
    return [conform(x, tuple(shape)) for x, shape in zip(values, shapes)]


def _mismatch(verb: str, a: Value, b: Value, axis: int) -> ShapeError:
    which = "The last axes" if axis == -1 else f"The axes {axis}, counted from the end,"
    m, n = a.shape[axis], b.shape[axis]
    advice = f"{which} must agree: {a.describe()} has `{m}` and {b.describe()} has `{n}`."
    hint = size_advice(m, n) or "\nOnly an axis of size 1 broadcasts; `x[:, None]` adds one."
    return ShapeError(f"cannot {verb} {a.type} and {b.type}", advice + hint)
