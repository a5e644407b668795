"""Staging: the threads of a block fetch a tile together, and each then reads it many times.

    for k_outer in range(m // 16):              for k_outer in range(m // 16):
        for k in range(16):                         for c in range(256):  # all threads
            t += a[i, 16 * k_outer + k] * ...           a_tile[c % 16, c // 16] = a[...]
                                                    barrier()
                                                    for k in range(16):
                                                        t += a_tile[k, i_inner] * ...
                                                    barrier()

A tile has one element for each value of the indices that vary within the block and the iteration.
So the load may have any indices at all, even the quotients and remainders of a convolution's.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from ... import ops
from ...errors import ScheduleError
from ...ir.nodes import Atom, Binding, Block, Var, atom_of_size, const, size_of_atom, type_of
from ...ir.polynomials import Size, leaves_of, size_of
from ...ir.sizes import floordiv, mod, product
from ...ir.structured import if_
from ...ir.substitute import Substitution
from ...ir.types import INT, Tensor
from ...kernels.ops import LOAD
from ..access import flat_offset, offset_of, stride_of, walk
from ..costs import typical
from ..grids import ALL_THREADS, MAX_SHARED_BYTES, SCRATCH, THREAD_AXES, axis_of, scratch, sync
from ..loops import LOOP, store, with_body, written
from ..loops import loop as plain_loop
from ..schedule.nests import load
from .nests import is_below, when
from .step import Kernel, extent_of, index_of, rewritten, step

# Shared memory has 32 banks, and a column of a tile with rows of 32 would lie in one of them.
PADDING = 4

Guard = tuple[Size, Size]  # index < extent


class Tile(NamedTuple):
    fetch: list[Binding]  # makes it and fills it
    read: Binding  # in place of the load
    zero_unless: list[Guard]


@step
def stage(kernel: Kernel, loop: str, *arrays: str) -> list[Binding]:
    """x[i, k]  →  x_tile[k, i], fetched into shared memory once for each iteration of the loop

    With no names, it stages every array that the loop only reads.
    """
    kernel.require(gpu=True)
    old = kernel.find(loop)
    outside = set(kernel.root.uses) - set(written(kernel.root))
    loads = [x for x in walk(old) if x.op is LOAD and x.operands[0] in outside]
    names = [_array_name(each) for each in loads]
    for name in arrays:
        if name not in names:
            advice = f"Of the arrays that the kernel does not write, it reads {sorted(set(names))}."
            raise ScheduleError(f"`{loop}` does not read {name!r}", advice)
    if _runs_side_by_side(old):
        advice = "Stage at a loop that all the threads of a block go through together."
        raise ScheduleError(f"the iterations of `{loop}` run side by side", advice)
    tiles = {x: _tile(kernel, old, x) for x in loads if not arrays or _array_name(x) in arrays}
    if not tiles:
        raise ScheduleError(f"`{loop}` reads no array from outside the kernel")

    def read_tiles(each: Binding) -> list[Binding] | None:
        return [tiles[each].read] if each in tiles else _unguarded(kernel, each, tiles)

    inside = [new for each in old.blocks[0].bindings for new in rewritten(each, read_tiles)]
    fetches = [each for tile in tiles.values() for each in tile.fetch]
    made = kernel.replace(
        old, [with_body(old, [*fetches, sync(old.origin), *inside, sync(old.origin)])]
    )
    types = [each.result.type for each in walk(made[0]) if each.op is SCRATCH]
    if (size := sum(type_.size * type_.dtype.itemsize for type_ in types)) > MAX_SHARED_BYTES:
        problem = f"the tiles take {size:,} bytes, and a block has {MAX_SHARED_BYTES:,}"
        raise ScheduleError(problem, "Split the loops by smaller factors.")
    return made


def _array_name(access: Binding) -> str:
    return str(getattr(access.operands[0], "name", ""))


def _tile(kernel: Kernel, loop: Binding, access: Binding) -> Tile:
    name, origin, path = _array_name(access), access.origin, kernel.around(access)
    depth = path.index(loop)
    used = [x for x in path if x.op is LOOP and index_of(x) in access.reads]
    inner = [x for x in used if path.index(x) > depth]
    across = [x for x in used if x not in inner and _runs_side_by_side(x)]
    if reason := reason_not_to_stage(kernel, access):
        raise ScheduleError(reason, stack=origin.stack)
    if not all(isinstance(extent_of(x), int) and extent_of(x) != 0 for x in inner):
        raise ScheduleError(
            f"the tile of `{name}` would have no fixed size", "Split the loop first."
        )

    # Consecutive threads fetch consecutive elements, so that their loads coalesce.
    order = sorted(inner + across, key=lambda x: _distance(access, index_of(x)))
    count = product(map(extent_of, order))
    index = kernel.new_index(count, f"{name}_fetch")
    rest: Size = size_of(index)
    values: dict[Var, Atom] = {}
    for each in order:
        values[index_of(each)] = atom_of_size(mod(rest, extent_of(each)))
        rest = floordiv(rest, extent_of(each))
    fetching = Substitution(values, fresh=True)

    # A guard on an index that the load does not use cannot be what keeps it in range.
    others = {index_of(x) for x in path if x.op is LOOP and x not in order}
    others -= {index_of(x) for x in path[: depth + 1] if x.op is LOOP and not _runs_side_by_side(x)}
    guards = [_guard_of(kernel, branch) for branch in path if branch.op is if_]
    guards = [g for g in guards if others.isdisjoint(leaves_of(g[0] - g[1]))]

    shape = [tuple(map(extent_of, loops)) for loops in (inner, across)]
    position = [
        flat_offset(n, tuple(size_of(index_of(x)) for x in loops))
        for n, loops in zip(shape, (inner, across))
    ]
    rows, columns = map(product, shape)
    dtype, padding = access.result.type.dtype, PADDING * bool(inner and across)
    array = Var(Tensor((rows, columns + padding), dtype), f"{name}_tile")
    body = [fetching.binding(access)]
    for index_, extent in reversed(guards):
        test = is_below(fetching.size(index_), fetching.size(extent), origin)
        zero = (const(dtype.type(0)),)
        body = [test, when(test.result, (tuple(body), body[-1].results), zero, origin)]
    body.append(store(array, body[-1].result, map(fetching.size, position), origin))
    fill = plain_loop(Block((index,), tuple(body), ()), count, origin).with_attrs(axis=ALL_THREADS)
    read = dataclasses.replace(load(array, position, origin), results=access.results, id=access.id)
    return Tile([scratch(array, origin, "shared"), fill], read, guards)


def _runs_side_by_side(loop: Binding) -> bool:
    return axis_of(loop) in (*THREAD_AXES, ALL_THREADS) or bool(loop.attrs.get("jammed"))


def _distance(access: Binding, index: Var) -> int:
    """About how far apart in memory the elements are, for consecutive values of the index."""
    stride = stride_of(offset_of(access), index)
    if stride is not None:
        return abs(typical(stride))
    first, second = (Substitution({index: atom_of_size(k)}).size(offset_of(access)) for k in (0, 1))
    return abs(typical(second) - typical(first))


def reason_not_to_stage(kernel: Kernel, access: Binding) -> str:
    """Why other threads could not do this load ahead of time, or "" if they could."""
    path, name = kernel.around(access), _array_name(access)
    known = {*kernel.root.uses, *(index_of(x) for x in path if x.op is LOOP)}
    if access.operands[0] in written(kernel.root):
        return f"the kernel writes `{name}`"
    if access.attrs["checked"] or not known.issuperset(access.uses):
        return f"an index of `{name}` is computed or checked inside the kernel"
    for branch in (each for each in path if each.op is if_):
        test = _test_of(kernel, branch)
        on_indices = test and test.op is ops.less and {*map(type_of, test.operands)} == {INT}
        if not (test and on_indices and known.issuperset(test.uses)):
            return f"`{name}` is read only if a test on the data holds"
        if access not in branch.blocks[0].walk():
            return f"`{name}` is read only if a test fails"
    return ""


def _test_of(kernel: Kernel, branch: Binding) -> Binding | None:
    return next((x for x in walk(kernel.root) if branch.operands[0] in x.results), None)


def _guard_of(kernel: Kernel, branch: Binding) -> Guard:
    test = _test_of(kernel, branch)
    assert test is not None
    index, extent = map(size_of_atom, test.operands)
    return index, extent


def _unguarded(kernel: Kernel, branch: Binding, tiles: dict[Binding, Tile]) -> list[Binding] | None:
    """`a * b if k < m else 0` needs no test, since both tiles hold zeros there."""
    if branch.op is not if_ or len(branch.results) != 1 or branch.blocks[1].bindings:
        return None
    then, otherwise = branch.blocks
    match then.bindings:
        case (a, b, Binding(op=ops.multiply) as both) if a in tiles and b in tiles:
            guard, zero = _guard_of(kernel, branch), const(both.result.type.dtype.type(0))
            if (
                (then.results, otherwise.results) == (both.results, (zero,))
                and set(both.operands) == {a.result, b.result}
                and all(guard in tiles[x].zero_unless for x in (a, b))
            ):
                product_ = dataclasses.replace(both, results=branch.results)
                return [tiles[a].read, tiles[b].read, product_]
    return None
