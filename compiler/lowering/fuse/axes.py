"""Taking from a kernel the axes that would keep it apart from its neighbours.

    top = compute((n, 1), ...)        an axis that `keepdims` left: no other kernel loops over it
    force = compute((n, 3), ...)      an axis too short for a vector, with a long sum inside it

Each rule gives smaller kernels, and last a light one that puts the array back together.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from ... import ops
from ...ir.builder import Builder
from ...ir.nodes import Binding, Block, Var, atom_of_size, leaves_in
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ...ir.value import Value
from ...kernels.build import compute, load
from ...kernels.ops import COMPUTE
from .copier import MANY_POINTS, SHORT_AXIS, name_after
from .hazards import may_run_early
from .members import as_written
from .summary import loops_of, summarise

MAX_SPLIT_SIZE = 24  # bindings in a kernel that is to be copied for each component


def drop_unused_axes(kernel: Binding, is_stored: bool) -> list[Binding]:
    """y[i, j] = f(i)   →   s[i] = f(i);  y[i, j] = s[i], which is an index map"""
    block = kernel.blocks[0]
    used = set(leaves_in(block.results)).union(*[binding.reads for binding in block.bindings])
    kept = [axis for axis, index in enumerate(block.params) if index in used]
    dropped = [extent for index, extent in loops_of(kernel) if index not in used]
    if not kept or not dropped or (is_stored and all(n == 1 for n in dropped)):
        return []
    body = Block(tuple(block.params[axis] for axis in kept), block.bindings, block.results)
    small = _part(kernel, kept, body, "small")
    if not all(type(n) is int and n > 0 for n in dropped) and not may_run_early(small):
        return []
    return [small, _whole(kernel, lambda *at: load(Value(small.result), *(at[k] for k in kept)))]


def split_short_axis(kernel: Binding, is_stored: bool) -> list[Binding]:
    """y[i, c] = sum(f(i, k, c)), c < 3   →   three sums, which can share one loop along k"""
    shape, summary, block = kernel.attrs["shape"], summarise(kernel), kernel.blocks[0]
    count = shape[-1]
    if type(count) is not int or not 1 < count <= SHORT_AXIS or summary.products:
        return []
    if summary.inner_iterations < MANY_POINTS or summary.size > MAX_SPLIT_SIZE:
        return []
    if not as_written(kernel).crosses_rows(len(shape)):
        return []
    rest, parts = Block(block.params[:-1], block.bindings, block.results), []
    for c in range(count):
        body = Substitution({block.params[-1]: atom_of_size(c)}, fresh=True).block(rest)
        parts.append(_part(kernel, range(len(shape) - 1), body, str(c)))

    def element(*at: Value) -> Value:
        *others, chosen = (load(Value(part.result), *at[:-1]) for part in parts)
        for c, component in enumerate(others):
            chosen = ops.where(ops.equal(at[-1], c), component, chosen)
        return chosen

    return [*parts, _whole(kernel, element)]


def _part(kernel: Binding, axes: Iterable[int], body: Block, suffix: str) -> Binding:
    shape = tuple(kernel.attrs["shape"][axis] for axis in axes)
    array = Var(Tensor(shape, kernel.result.type.dtype))
    name_after(array, kernel.result, suffix)
    return Binding((array,), COMPUTE, (), {**kernel.attrs, "shape": shape}, (body,), kernel.origin)


def _whole(kernel: Binding, element: Callable[..., Value]) -> Binding:
    with Builder() as builder, builder.at(kernel.origin):
        compute(kernel.attrs["shape"], element)
    (made,) = builder.bindings
    return dataclasses.replace(made, results=kernel.results)
