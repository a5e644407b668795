"""A flat loop keeps the indices of a nest, and counts through them as one.

    for i in range(n):                  for i, j in np.ndindex(n, 3):  # as one loop ij
        for j in range(3):        →         y[i, j] = -x[i, j]
            y[i, j] = -x[i, j]

On the left a vector would hold three elements. On the right all but the last are full. That needs
no division, so long as every access walks straight on from one row into the next.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from ...ir.nodes import Binding, Block, Var, atom_of_size, index_var, leaves_in
from ...ir.polynomials import Size, size_of
from ...ir.sizes import floordiv, mod
from ...ir.substitute import Substitution
from ...kernels.ops import LOAD
from ..access import offset_of, stride_of, walk
from ..loops import LOOP, STORE
from .dependence import with_notes_on
from .names import index_names, name_of
from .nests import around
from .step import Kernel, extent_of, loops_in, path_to


def only_loop_in(loop: Binding) -> Binding | None:
    match loop.blocks[0].bindings:
        case (inner,) if inner.op is LOOP and inner.results == loop.blocks[0].results:
            return inner if inner.attrs["combine"] == loop.attrs["combine"] else None
    return None


def flattened(outer: Binding, inner: Binding) -> Binding | None:
    """One flat loop for `outer` around `inner`, if their accesses allow it."""
    (index, *others), (body,) = outer.blocks[0].params, inner.blocks
    if others or outer.attrs["start"] != 0 or inner.attrs["start"] != 0:
        return None
    if not _walks_on(index, inner):
        return None
    attrs = {**outer.attrs, "shape": outer.attrs["shape"] + inner.attrs["shape"]}
    attrs["index_names"] = index_names(outer) + index_names(inner)
    block = Block((index, *body.params), body.bindings, body.results)
    return dataclasses.replace(outer, attrs=attrs, blocks=(block,))


def _walks_on(index: Var, inner: Binding) -> bool:
    """Whether one more of `index` means, everywhere, the same as running `inner` past its end."""
    (body,), extent = inner.blocks, extent_of(inner)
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


def unravelled(position: Size, shape: Sequence[Size]) -> list[Size]:
    """The indices of the element at that place, in row-major order."""
    indices: list[Size] = []
    for extent in shape[:0:-1]:
        position, index = floordiv(position, extent), mod(position, extent)
        indices.insert(0, index)
    return [position, *indices]


def normalized(kernel: Kernel, names: Iterable[str]) -> Kernel:
    """Each of these loops, and each around them, with one index that counts from 0."""
    paths = [path_to(kernel.find(name), kernel.root) for name in names]
    wanted = [x for x in loops_in(kernel.root) if any(x in path for path in paths)]
    for name in [name_of(x) for x in wanted if len(x.attrs["shape"]) > 1 or x.attrs["start"] != 0]:
        old = kernel.find(name)
        extent = extent_of(old)
        index = index_var(extent, name)
        (block,) = with_notes_on(index, old).blocks
        values = unravelled(old.attrs["start"] + size_of(index), old.attrs["shape"])
        renaming = Substitution(dict(zip(block.params, map(atom_of_size, values))))
        body = renaming.block(Block((), block.bindings, block.results))
        new = around((body.bindings, body.results), index, extent, old, old.results)
        kernel = kernel.at(*kernel.replace(old, [new.with_id(old.id)]))
    return kernel
