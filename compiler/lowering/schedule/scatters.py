"""Making a scatter safe to do in place.

    y[1:] += y[:-1]

Written element by element, this would read what it has just written. So it first computes the new
elements into an array of their own. That costs as much as the slice, however long `y` is.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Container

from compiler.ir.nodes import Atom, Binding, Block, Var, index_var, leaves_in, size_of_atom, type_of
from compiler.ir.polynomials import Size, leaves_of, size_of
from compiler.ir.substitute import Substitution
from compiler.ir.types import Tensor
from compiler.kernels.ops import COMPUTE, LOAD

from ..access import stride_of
from .nests import load


def keeps_apart(index: Var, position: tuple[Size, ...], outside: Container) -> bool:
    """Whether two values of `index` never give the same position. `outside` holds what is fixed."""

    def follows(size: Size) -> bool:
        stride = stride_of(size, index)
        alone = all(leaf is index or leaf in outside for leaf in leaves_of(size))
        return alone and isinstance(stride, int) and stride != 0

    return any(map(follows, position))


def reads_only_what_it_writes(scatter: Binding) -> bool:
    """Whether no iteration reads an element of the base that another iteration writes."""
    (block,), base = scatter.blocks, scatter.operands[0]
    if base not in block.reads:
        return True
    position = block.results[:-1]
    readers = [each for each in block.bindings if base in each.reads]
    if not all(each.op is LOAD and each.operands[1:] == position for each in readers):
        return False
    sizes = tuple(map(size_of_atom, position))
    return all(keeps_apart(index, sizes, block.reads) for index in block.params)


def read_before_writing(scatter: Binding) -> list[Binding]:
    """y[p(i)] = f(y, i)  →  new = compute(f);  y[p(i)] = new[i]"""
    (block,), shape, origin = scatter.blocks, scatter.attrs["shape"], scatter.origin
    local = {var for binding in block.bindings for var in binding.results}
    saved = tuple(atom for atom in dict.fromkeys(block.results) if local & set(leaves_in(atom)))
    arrays = tuple(Var(Tensor(shape, type_of(atom).dtype)) for atom in saved)
    attrs = {"shape": shape, "combine": (None,) * len(saved)}
    attrs["position"] = tuple(map(size_of, block.params))
    first = Binding(
        arrays, COMPUTE, (), attrs, (Block(block.params, block.bindings, saved),), origin
    )

    indices = tuple(index_var(extent, index.name) for index, extent in zip(block.params, shape))
    loads = tuple(load(array, map(size_of, indices), origin) for array in arrays)
    loaded: dict[Atom, Atom] = {atom: each.result for atom, each in zip(saved, loads)}
    renaming = Substitution(dict(zip(block.params, indices)))
    results = tuple(loaded.get(atom) or renaming.atom(atom) for atom in block.results)
    return [first, dataclasses.replace(scatter, blocks=(Block(indices, loads, results),))]
