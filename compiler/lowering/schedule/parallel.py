"""Sharing a kernel among threads: each takes some iterations of the outermost loop.

That needs iterations that write different elements. A sum into one scalar is taken in chunks by the
back end. A sum of whole rows, such as the gradient of a bias, gets an array of partial sums here:

    for part in range(16):  # threads
        for i in rows_of(part):
            partial[part] += x[i]
    total = partial.sum(axis=0)

The parts depend on the sizes alone, so the result does not depend on the number of threads.
"""

from __future__ import annotations

import dataclasses

from compiler.ir.nodes import Binding, Block, Var, fresh_id, index_var
from compiler.ir.polynomials import Size, size_of
from compiler.ir.sizes import floordiv, minimum, product
from compiler.ir.types import Tensor
from compiler.kernels.ops import COMPUTE

from ..costs import TUNING, typical, work
from ..loops import empty, is_array, loop
from .legality import can_use_threads
from .nests import Place, Places, compute_loops, load


def _is_small(amount: Size) -> bool:
    return isinstance(amount, int) and amount < 2 * TUNING.chunk_work


def reason_for_one_thread(kernel: Binding) -> str:
    if kernel.attrs["threads"]:
        return ""
    if _is_small(work(kernel)):
        return "it ends before a second thread would have started"
    return "" if can_use_threads(kernel) else "two iterations may write the same element"


def use_threads(kernel: Binding) -> Binding:
    """for i in range(n): ...  →  the iterations in chunks, shared among the cores"""
    if kernel.attrs["threads"] or reason_for_one_thread(kernel):
        return kernel
    return dataclasses.replace(kernel, attrs={**kernel.attrs, "threads": True})


def sum_rows_in_parts(kernel: Binding) -> list[Binding] | None:
    """total += row(i)  →  partial[part] += row(i);  total = partial.sum(axis=0)"""
    if kernel.op is not COMPUTE or not kernel.attrs["shape"]:
        return None
    pairs = list(zip(kernel.results, kernel.attrs["combine"]))
    rows = [(result, combine) for result, combine in pairs if combine and is_array(result)]
    extent, *others = kernel.attrs["shape"]
    if not rows or _is_small(work(kernel)) or not _is_worth_parts(extent, others):
        return None
    parts = min(extent, TUNING.partial_sums) if isinstance(extent, int) else TUNING.partial_sums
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
    shared = dataclasses.replace(outer, attrs={**outer.attrs, "threads": True}, id=kernel.id)
    return [*arrays, shared, *sums]


def _is_worth_parts(extent: Size, others: list[Size]) -> bool:
    """Each part clears a row and has it added up, so it should take a few rows itself."""
    return typical(product([extent, *others])) >= 2 * min(typical(extent), TUNING.partial_sums)


def _sum_of_parts(result: Var, combine: str, partial: Var, kernel: Binding) -> Binding:
    origin, (parts, *shape) = kernel.origin, partial.type.shape
    part, indices = index_var(parts, "part"), tuple(index_var(n, "j") for n in shape)
    item = load(partial, map(size_of, (part, *indices)), origin)
    attrs = {"shape": (parts,), "combine": (combine,)}
    block = Block((part,), (item,), item.results)
    total = Binding((Var(item.result.type),), COMPUTE, (), attrs, (block,), origin)
    block = Block(indices, (total,), total.results)
    return Binding(
        (result,), COMPUTE, (), {"shape": result.type.shape, "combine": (None,)}, (block,), origin
    )
