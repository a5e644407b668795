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
from ...ir.sizes import floordiv, maximum, product
from ...ir.substitute import Substitution
from ..access import walk
from ..grids import SCRATCH
from ..loops import LOOP
from .dependence import collisions, refusal
from .fission import set_apart
from .flattening import flattened, normalized, only_loop_in, unravelled
from .names import collapsed_name, name_of
from .nests import Body, Nest, around, guarded, perfect_nest, totals_for
from .step import Kernel, extent_of, index_of, loops_in, path_to, step, with_id


def substituted(body: Body, values: dict[Binding, Size]) -> Body:
    """The body with other sizes in place of those loops' indices."""
    renaming = Substitution({index_of(loop): atom_of_size(size) for loop, size in values.items()})
    block = renaming.block(Block((), *body))
    return block.bindings, block.results


@step
def split(kernel: Kernel, loop: str, factor: int) -> list[Binding]:
    """for i  →  for i_outer: for i_inner in range(factor)"""
    kernel = normalized(kernel, [loop])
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


@step
def collapse(kernel: Kernel, outer: str, *inner: str) -> list[Binding]:
    """for i: for j  →  for ij, with i = ij // m and j = ij % m"""
    names = (outer, *inner)
    loops = [kernel.find_plain(name) for name in names]
    if not kernel.is_gpu and (flat := _flat(loops)):
        name = kernel.names.fresh(collapsed_name(names))
        return kernel.replace(loops[0], [flat.with_attrs(flat_name=name)])
    kernel = normalized(kernel, names)
    loops = [kernel.find(name) for name in names]
    nest = _nest_through(loops)
    if list(nest.loops) != loops:
        order = ", ".join(map(name_of, nest.loops))
        raise ScheduleError(f"the loops are nested as {order}", "Name them all, in that order.")
    _refuse_after_staging(loops[0])
    extents = [maximum(extent_of(loop), 0) for loop in loops]
    index = kernel.new_index(product(extents), collapsed_name(names))
    body = substituted(nest.flattened(), dict(zip(loops, unravelled(size_of(index), extents))))
    made = around(body, index, product(extents), loops[0], loops[0].results)
    return kernel.replace(loops[0], [made])


def _flat(loops: list[Binding]) -> Binding | None:
    """The loops as one that needs no division, if there is such a one."""
    flat: Binding | None = loops[-1] if len(loops) > 1 else None
    for outer, inner in zip(loops[-2::-1], loops[:0:-1]):
        flat = flattened(outer, flat) if flat and only_loop_in(outer) is inner else None
    return flat


@step
def reorder(kernel: Kernel, outer: str, *inner: str) -> list[Binding]:
    """for i: for j  →  for j: for i

    A sum that goes outside another loop is then kept in memory, and not in a register.
    """
    kernel = normalized(kernel, (outer, *inner))
    names = _out_of_place(kernel, (outer, *inner))
    if not names:
        return [kernel.root]
    top = next(each for each in loops_in(kernel.root) if name_of(each) in names)
    before, part, after = list[Binding](), kernel.at(top), list[Binding]()
    for name in [name_of(x) for x in _path_through(part, names)[1:]]:
        if part.find(name) not in perfect_nest(part.root).loops:
            _refuse_after_staging(top)
            start, main, rest = set_apart(part, name)
            before, part, after = before + start, kernel.at(main), rest + after
    loops = [part.find(name) for name in names]
    nest, wanted = _nest_through(loops), iter(loops)
    order = [next(wanted) if loop in loops else loop for loop in nest.loops]
    for store in {store: None for loop in nest.loops for store in collisions(loop)}:
        old, new = ([x for x in xs if store in collisions(x)] for xs in (nest.loops, order))
        if old != new and not store.attrs["combine"]:
            raise refusal(old[0], store, "The last write must stay the last.")
    return kernel.replace(top, [*before, with_id(nest.in_order(order), top.id), *after])


def _out_of_place(kernel: Kernel, names: Sequence[str]) -> list[str]:
    """The names, without those at either end whose loops stay where they are."""
    if len(set(names)) < max(len(names), 2):
        raise ScheduleError("it needs two or more different loops")
    now = [name for name in map(name_of, _path_through(kernel, names)) if name in names]
    moved = [k for k, name in enumerate(names) if name != now[k]]
    return list(names[moved[0] : moved[-1] + 1]) if moved else []


def _path_through(kernel: Kernel, names: Sequence[str]) -> list[Binding]:
    """The loops from the outermost down to the innermost of these."""
    path = max((path_to(kernel.find(name), kernel.root) for name in names), key=len)
    for name in names:
        if kernel.find(name) not in path:
            problem = f"`{name}` and `{name_of(path[-1])}` run one after the other"
            raise ScheduleError(problem, "Only loops that are in one another can trade places.")
    return [each for each in path if each.op is LOOP]


@step
def unroll(kernel: Kernel, loop: str, jam: bool = False) -> list[Binding]:
    """for k in range(4)  →  the body four times. With `jam`, the copies share the inner loops"""
    kernel = normalized(kernel, [loop]) if jam else kernel
    old = kernel.find_plain(loop, unless="parallel")
    if not isinstance(extent_of(old), int):
        raise ScheduleError(f"`{loop}` has no fixed number of iterations", "Split it first.")
    if jam:
        _refuse_after_staging(old)
    return kernel.replace(old, [old.with_attrs(unrolled=True, jammed=bool(jam))])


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
