"""Kernels as users write them: an array, element by element.

    @kernel
    def matmul(a, b):
        shape = (a.shape[0], b.shape[1])
        return compute(shape, lambda i, j: reduce_sum(a.shape[1], lambda k: a[i, k] * b[k, j]))

Outside a capture these are plain Python loops, so a rule that uses them can be tried as it stands.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ShapeError
from ..ir.builder import Hooks, current
from ..ir.nodes import Binding, Block
from ..ir.op import emit, value
from ..ir.structured import if_, trace
from ..ir.substitute import splice
from ..ir.types import Tensor
from ..ir.value import Value, implements, overridable
from ..kernels.build import emit_compute, trace_over
from ..kernels.integers import LIMIT, bounds_to_test
from .casts import cast, weaken
from .checks import as_items, as_shape, require
from .kernel_bodies import is_kernel_op, needed_by, without_invariants, without_unused
from .kernel_loops import as_loops
from .logic import common_dtype
from .operators import fit_python_int

TOO_LARGE = (
    "a Python int in this kernel could grow past 64 bits\n"
    "Use floats, as in `float(i) ** 3`, or `np.int64(i)` if the number may wrap around."
)


@overridable
def compute(shape: Any, fn: Callable[..., Any]) -> Any:
    """The array of this shape whose element at `i, j, ...` is `fn(i, j, ...)`."""
    shape = tuple(as_items(shape))
    items = [fn(*indices) for indices in np.ndindex(shape)]
    return np.array(items, np.result_type(*items) if items else float).reshape(shape)[()]


@overridable
def reduce_sum(extent: Any, fn: Callable[..., Any]) -> Any:
    """The sum of `fn(k)` for each `k` below `extent`, which may also be a shape."""
    return np.sum(compute(extent, fn))


@overridable
def reduce_max(extent: Any, fn: Callable[..., Any]) -> Any:
    """The largest `fn(k)` for each `k` below `extent`. Of no floats at all, it is -inf."""
    items = np.asarray(compute(extent, fn))
    return items.max() if items.size else np.float64(-np.inf)


@overridable
def if_then_else(test: Any, a: Any, b: Any) -> Any:
    """`a` if `test`, else `b`. In a kernel, only the side that is taken is read and checked."""
    return a if test else b


def _kernel(combine: str | None, shape: Any, fn: Callable[..., Any]) -> Value:
    sizes = as_shape(shape)

    def element(*indices: Value) -> list[Value]:
        current().in_users_kernel = True
        x = value(Hooks.invoke(fn, *indices))
        if not isinstance(x.type, Tensor) or x.shape:
            advice = "Give every axis an index, as in `x[i, j]`."
            raise ShapeError(f"a kernel's element must be a scalar, not {x.type}", advice)
        is_count = combine == "sum" and not x.type.is_float
        return [cast(x, np.uint64 if x.dtype.kind == "u" else np.int64) if is_count else x]

    builder = current()
    body = trace_over(sizes, element, "kpq" if combine else "ijlm")
    body = without_invariants(without_unused(body), sizes)
    if not sizes:
        x = splice(body, ())[0]
        return cast(x, x.dtype)
    bounds = bounds_to_test(body) if all(map(is_kernel_op, body.walk())) else None
    if bounds is not None:
        for bound in bounds:
            require(value(bound) < LIMIT, TOO_LARGE, error="value")
        return emit_compute(sizes, [combine], body)[0]
    with builder.block() as made:
        emit_compute(sizes, [combine], body)
    return as_loops(made[0])[0]


@implements(compute)
def _compute(shape: Any, fn: Callable[..., Any]) -> Value:
    return _kernel(None, shape, fn)


implements(reduce_sum)(lambda extent, fn: _kernel("sum", extent, fn))
implements(reduce_max)(lambda extent, fn: _kernel("max", extent, fn))


@implements(if_then_else)
def _if_then_else(test: Any, a: Any, b: Any) -> Value:
    """Python has already staged both sides, so the work that they need is copied into them."""
    test, sides = value(test), (value(a), value(b))
    if any(x.shape for x in (test, *sides)):
        raise ShapeError("`if_then_else` takes scalars", "Choose between arrays with `np.where`.")
    builder, dtype = current(), common_dtype(*[x.type for x in sides])
    pending = list(builder.bindings) if builder.in_kernel else []
    type_ = Tensor((), dtype, all(x.type.weak for x in sides))
    needs = [needed_by([x.atom], pending) for x in sides]
    # What both sides need stays outside, or a chain of choices would double at each link.
    anyway = {*needed_by([test.atom], pending), *set(needs[0]).intersection(needs[1])}
    owns = [tuple(b for b in need if b not in anyway or not b.results) for need in needs]
    blocks = [_side(x, type_, own) for x, own in zip(sides, owns)]
    test = test if test.dtype == bool else cast(test, bool)
    return emit(if_, [type_], [test], blocks)[0]


def _side(x: Value, type_: Tensor, own: tuple[Binding, ...]) -> Block:
    def side() -> list[Value]:
        (y,) = splice(Block((), own, (x.atom,)), ())
        y = fit_python_int(y, type_.dtype)
        return [weaken(y, type_) if type_.weak else cast(y, type_.dtype)]

    return trace((), side)
