"""Emitting kernels from Python functions of their indices.

compute((n, m), lambda i, j: reduce("sum", (p,), lambda k: load(a, i, k) * load(b, k, j)))
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..ir.builder import current
from ..ir.nodes import Block, index_var, type_of
from ..ir.op import emit, value
from ..ir.structured import branch, trace
from ..ir.types import Shape
from ..ir.value import Value
from .ops import COMPUTE, LOAD, SCATTER, result_type


def trace_over(shape: Shape, body: Callable[..., Iterable[Any]], letters: str = "ijlm") -> Block:
    """The block of a kernel over `shape`."""
    indices = [index_var(n, letters[axis % len(letters)]) for axis, n in enumerate(shape)]
    builder = current()
    outer = builder.in_kernel, builder.in_users_kernel
    builder.in_kernel, builder.in_users_kernel = True, False
    try:
        return trace(indices, body)
    finally:
        builder.in_kernel, builder.in_users_kernel = outer


def emit_compute(shape: Shape, combine: Sequence[str | None], body: Block) -> list[Value]:
    types = [result_type(shape, how, type_of(x)) for how, x in zip(combine, body.results)]
    return emit(COMPUTE, types, (), [body], shape=tuple(shape), combine=tuple(combine))


def compute(shape: Shape, element: Callable[..., Any]) -> Value:
    """The array whose element at `indices` is `element(*indices)`. A scalar needs no kernel."""
    if not shape:
        return value(element())
    return emit_compute(shape, [None], trace_over(shape, lambda *i: [element(*i)]))[0]


def reduce(combine: str, shape: Shape, element: Callable[..., Any]) -> Value:
    """The "sum", "prod", "max" or "min" of `element(*indices)` over all of `shape`."""
    if not shape:
        return value(element())
    return emit_compute(shape, [combine], trace_over(shape, lambda *k: [element(*k)], "kpq"))[0]


def scatter(base: Value, shape: Shape, write: Callable[..., Iterable[Any]], combine: str) -> Value:
    """`base`, after each `write(*indices) → (*position, value)` is "set" or "add"ed, in order."""
    blocks = [trace_over(shape, write)]
    return emit(SCATTER, [base.type], [base], blocks, shape=tuple(shape), combine=combine)[0]


def load(x: Value, *indices: Any, checked: bool = False) -> Value:
    return LOAD(x, *indices, checked=checked) if indices else x


def load_broadcast(x: Value, indices: Sequence[Any]) -> Value:
    """The element of `x` that broadcasting puts at `indices` of a larger array."""
    own = indices[len(indices) - x.ndim :]
    return load(x, *(0 if extent == 1 else i for i, extent in zip(own, x.shape)))


def select(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Value:
    """`then()` or `otherwise()`. Only the side that is taken is read."""
    known = value(test).constant
    if known is not None:
        return value(then() if known else otherwise())
    return branch(test, lambda: [then()], lambda: [otherwise()])[0]
