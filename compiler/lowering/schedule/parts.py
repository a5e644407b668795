"""A sum of whole rows, such as the gradient of a bias, in parts that threads can share.

    for i_part in range(16):
        for i in rows_of(i_part):
            partial[i_part] += x[i]
    total = partial.sum(axis=0)

The parts depend on the sizes alone, so the result does not depend on the number of threads.
"""

from __future__ import annotations

import dataclasses

from compiler.ir.nodes import Binding, Block, Var, fresh_id, index_var
from compiler.ir.polynomials import size_of
from compiler.ir.sizes import floordiv, minimum
from compiler.ir.types import Tensor
from compiler.kernels.ops import COMPUTE

from ..loops import empty, is_array, loop
from .nests import Place, Places, compute_loops, load


def rows_of(kernel: Binding) -> list[tuple[Var, str]]:
    """The arrays that all the iterations of a `compute` add to, and how."""
    pairs = zip(kernel.results, kernel.attrs["combine"])
    return [(result, combine) for result, combine in pairs if combine and is_array(result)]


def in_parts(kernel: Binding, parts: int) -> list[Binding]:
    pairs, rows = list(zip(kernel.results, kernel.attrs["combine"])), rows_of(kernel)
    extent, *others = kernel.attrs["shape"]
    origin, part = kernel.origin, index_var(parts, "part")
    places: Places = {result: Place(result) for result in kernel.results if is_array(result)}
    for result, _ in rows:
        partial = Var(Tensor((parts, *result.type.shape), result.type.dtype), "partial")
        places[result] = Place(partial, (size_of(part),))
    arrays = [empty(place.array, origin) for place in places.values()]
    sums = [
        _sum_of_parts(result, combine, places[result].array, kernel) for result, combine in rows
    ]

    step = floordiv(extent + parts - 1, parts)
    start = step * size_of(part)
    share = step if step * parts == extent else minimum(step, extent - start)
    scalars = {result: Var(result.type) for result in kernel.results if not is_array(result)}
    inner = dataclasses.replace(
        kernel,
        results=tuple(scalars.get(result, result) for result in kernel.results),
        attrs={**kernel.attrs, "shape": (share, *others)},
        id=fresh_id(),
    )
    block = Block((part,), tuple(compute_loops(inner, places, [start])), tuple(scalars.values()))
    combine = tuple(how for result, how in pairs if result in scalars)
    outer = loop(block, parts, origin, tuple(scalars), combine)
    return [*arrays, outer.with_id(kernel.id), *sums]


def _sum_of_parts(result: Var, combine: str, partial: Var, kernel: Binding) -> Binding:
    origin, (parts, *shape) = kernel.origin, partial.type.shape
    part, indices = index_var(parts, "total"), tuple(index_var(n, "row") for n in shape)
    item = load(partial, map(size_of, (part, *indices)), origin)
    attrs = {"shape": (parts,), "combine": (combine,)}
    block = Block((part,), (item,), item.results)
    total = Binding((Var(item.result.type),), COMPUTE, (), attrs, (block,), origin)
    block = Block(indices, (total,), total.results)
    return Binding(
        (result,), COMPUTE, (), {"shape": result.type.shape, "combine": (None,)}, (block,), origin
    )
