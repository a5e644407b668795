"""Getting rid of loops: several that walk on become one, and a very short one becomes none.

    for i in range(n):                  for i, j in np.ndindex(n, 3):  # as one loop
        for j in range(3):        →         y[i, j] = -x[i, j]
            y[i, j] = -x[i, j]

On the left a vector would hold three elements. On the right all but the last are full.
"""

from __future__ import annotations

import dataclasses

from compiler.ir.nodes import Binding, Block, Var, leaves_in
from compiler.ir.sizes import product
from compiler.kernels.ops import LOAD

from ..access import offset_of, stride_of, walk
from ..costs import TUNING, iterations_of
from ..loops import LOOP, STORE, with_bodies, with_body


def merge_axes(binding: Binding) -> Binding:
    """for i: for j: x[i, j]  →  one loop over all of x

    A long loop has one tail and one start, where many short ones have many.
    """
    if not binding.blocks:
        return binding
    binding = with_bodies(binding, [map(merge_axes, b.bindings) for b in binding.blocks])
    block = binding.blocks[0]
    if binding.op is not LOOP or binding.attrs["start"] != 0 or len(block.bindings) != 1:
        return binding
    (inner,), (index,) = block.bindings, block.params
    if inner.op is not LOOP or inner.results != block.results or inner.attrs["start"] != 0:
        return binding
    (body,), shape = inner.blocks, inner.attrs["shape"]
    if inner.attrs["combine"] != binding.attrs["combine"] or not _walks_on(index, inner):
        return binding
    merged = Block((index, *body.params), body.bindings, body.results)
    attrs = {**binding.attrs, "shape": binding.attrs["shape"] + shape}
    return dataclasses.replace(binding, attrs=attrs, blocks=(merged,))


def _walks_on(index: Var, inner: Binding) -> bool:
    """Whether one more of `index` means, everywhere, the same as running `inner` past its end."""
    (body,), extent = inner.blocks, product(inner.attrs["shape"])
    last = body.params[-1]
    indices = {index, *body.params}
    for each in walk(inner):
        values: list = [atom for block in each.blocks for atom in block.results]
        values += [*each.attrs.get("shape", ()), each.attrs.get("start", 0)]
        if each.op in (LOAD, STORE) and not each.attrs["checked"]:
            offset = offset_of(each)
            step = stride_of(offset, last)
            if step is None or stride_of(offset, index) != step * extent:
                return False
            values += [step, *each.operands[: 2 if each.op is STORE else 1]]
        else:
            values += [*each.operands, *each.results]
        if not indices.isdisjoint(leaves_in(tuple(values))):
            return False
    return True


def unroll_short_loops(binding: Binding) -> Binding:
    """for k in range(3): ...  →  the body three times

    Each copy knows its index, so a row of three stays in registers.
    """
    if not binding.blocks:
        return binding
    binding = with_bodies(binding, [map(unroll_short_loops, b.bindings) for b in binding.blocks])
    if binding.op is not LOOP or binding.attrs["interleave"]:
        return binding
    iterations = product(binding.attrs["shape"])
    few = isinstance(iterations, int) and iterations <= TUNING.max_unrolled_iterations
    if few and (
        iterations == 1 or iterations_of(binding) * _length(binding) <= TUNING.max_unrolled_bindings
    ):
        return with_body(binding, binding.blocks[0].bindings, unrolled=True)
    return binding


def _length(binding: Binding) -> int:
    """About how many instructions it is written as."""
    inside = sum(_length(each) for block in binding.blocks for each in block.bindings)
    copies = iterations_of(binding) if binding.attrs.get("unrolled") else 1
    copies *= 1 + 2 * binding.attrs.get("interleave", 0)
    return binding.op.cost + copies * inside
