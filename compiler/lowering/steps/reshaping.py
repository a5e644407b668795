"""The steps that change the shape of a nest: split, collapse, reorder and unroll.

for i in range(1000):                       for i_outer in range(4):
    y[i] = x[i]          split("i", 256)        for i_inner in range(256):
                                                    if 256 * i_outer + i_inner < 1000: ...
"""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import ScheduleError
from ...ir.names import variables
from ...ir.nodes import Binding, Block, atom_of_size
from ...ir.polynomials import Size, leaves_of, size_of
from ...ir.sizes import floordiv, maximum, mod, product
from ...ir.substitute import Substitution
from ..access import walk
from ..grids import SCRATCH
from ..loops import EMPTY
from .dependence import collisions, refusal
from .nests import Body, Nest, around, guarded, perfect_nest, totals_for
from .step import Kernel, extent_of, index_of, name_of, step, with_attributes

MAX_UNROLLED = 64  # copies of any one statement


def substituted(body: Body, values: dict[Binding, Size]) -> Body:
    """The body with other sizes in place of those loops' indices."""
    renaming = Substitution({index_of(loop): atom_of_size(size) for loop, size in values.items()})
    block = renaming.block(Block((), *body))
    return block.bindings, block.results


@step
def split(kernel: Kernel, loop: str, factor: int) -> list[Binding]:
    """for i  →  for i_outer: for i_inner in range(factor)"""
    old = kernel.find_plain(loop)
    if type(factor) is not int or not 1 <= factor < 2**31:
        raise ScheduleError("the factor must be a whole number from 1 to 2**31 - 1")
    _refuse_after_staging(old)
    extent, (block,) = extent_of(old), old.blocks
    count = floordiv(extent + factor - 1, factor)
    outer, inner = (
        kernel.new_index(count, f"{loop}_outer"),
        kernel.new_index(factor, f"{loop}_inner"),
    )
    whole = factor * size_of(outer) + size_of(inner)
    body = substituted((block.bindings, block.results), {old: whole})
    if count * factor != extent:
        body = guarded(body, whole, extent, old)
    inside = around(body, inner, factor, old, totals_for(body[1]))
    return kernel.replace(
        old, [around(((inside,), inside.results), outer, count, old, old.results)]
    )


def collapsed_name(names: Sequence[str]) -> str:
    """i, j  →  ij.    i_outer, j_outer  →  i_outer_j_outer"""
    return ("_" if any("_" in name for name in names) else "").join(names)


@step
def collapse(kernel: Kernel, outer: str, *inner: str) -> list[Binding]:
    """for i: for j  →  for ij, with i = ij // m and j = ij % m"""
    names = (outer, *inner)
    loops = [kernel.find_plain(name) for name in names]
    nest = _nest_through(loops)
    if list(nest.loops) != loops:
        order = ", ".join(map(name_of, nest.loops))
        raise ScheduleError(f"the loops are nested as {order}", "Name them all, in that order.")
    _refuse_after_staging(loops[0])
    extents = [maximum(extent_of(loop), 0) for loop in loops]
    index = kernel.new_index(product(extents), collapsed_name(names))
    values: dict[Binding, Size] = {}
    rest: Size = size_of(index)
    for loop, extent in zip(loops[:0:-1], extents[:0:-1]):
        rest, values[loop] = floordiv(rest, extent), mod(rest, extent)
    body = substituted(nest.flattened(), values | {loops[0]: rest})
    made = around(body, index, product(extents), loops[0], loops[0].results)
    return kernel.replace(loops[0], [made])


@step
def reorder(kernel: Kernel, outer: str, *inner: str) -> list[Binding]:
    """for i: for j  →  for j: for i"""
    loops = [kernel.find(name) for name in (outer, *inner)]
    nest, wanted = _nest_through(loops), iter(loops)
    order = [next(wanted) if loop in loops else loop for loop in nest.loops]
    for store in {store: None for loop in nest.loops for store in collisions(loop)}:
        before, after = ([x for x in xs if store in collisions(x)] for xs in (nest.loops, order))
        if before != after and not store.attrs["combine"]:
            raise refusal(before[0], store, "The last write must stay the last.")
    return kernel.replace(nest.loops[0], [nest.in_order(order)])


@step
def unroll(kernel: Kernel, loop: str, jam: bool = False) -> list[Binding]:
    """for k in range(4)  →  the body four times. With `jam`, the copies share the inner loops"""
    old = kernel.find_plain(loop)
    if not isinstance(extent_of(old), int):
        raise ScheduleError(f"`{loop}` has {extent_of(old)} iterations", "Split it first.")
    if jam:
        _refuse_after_staging(old)
        if any(each.op is EMPTY for each in walk(old)):
            raise ScheduleError(f"each iteration of `{loop}` makes an array of its own")
        for store in collisions(old):
            if not store.attrs["combine"]:
                raise refusal(old, store, "The last write must stay the last.")
    (made,) = kernel.replace(old, [with_attributes(old, unrolled=True, jammed=bool(jam))])
    if _copies(made) > MAX_UNROLLED:
        problem = f"it would make {_copies(made)} copies of a statement"
        raise ScheduleError(problem, f"The limit is {MAX_UNROLLED}. Split the loop first.")
    return [made]


def _copies(binding: Binding) -> int:
    inside = max((_copies(x) for block in binding.blocks for x in block.bindings), default=1)
    return inside * (binding.attrs["shape"][0] if binding.attrs.get("unrolled") else 1)


def _nest_through(loops: list[Binding]) -> Nest:
    """The perfect nest from the outermost of these loops to the innermost."""
    if len(set(loops)) < max(len(loops), 2):
        raise ScheduleError("it needs two or more different loops")
    nest = next((n for n in map(perfect_nest, loops) if set(loops) <= set(n.loops)), None)
    if nest is None:
        advice = "Each must be the last statement of the one before, with only arithmetic above it."
        raise ScheduleError("these loops are not perfectly nested", advice)
    nest = nest.first(1 + max(map(nest.loops.index, loops)))
    local = set(variables(nest.loops[0].blocks[0]))
    for loop in nest.loops:
        if not local.isdisjoint(leaves_of(extent_of(loop))):
            raise ScheduleError(f"the length of `{name_of(loop)}` depends on an outer loop")
    return nest


def _refuse_after_staging(loop: Binding) -> None:
    if any(each.op is SCRATCH for each in walk(loop)):
        raise ScheduleError(f"`{name_of(loop)}` has tiles inside it", "Do `stage` last.")
