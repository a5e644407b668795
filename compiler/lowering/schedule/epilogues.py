"""Finishing each tile of a matrix product while it is still in the cache.

    c = a @ b                               y = a @ b, and for each finished tile:
    y = np.tanh(c + bias)           →           y[tile] = np.tanh(y[tile] + bias)

The GEMM routine calls the epilogue on the thread that made the tile. A small product is all in the
cache anyway, and is left alone: a kernel of known size compiles sooner.
"""

from __future__ import annotations

import dataclasses

from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.polynomials import size_of
from compiler.ir.substitute import Substitution
from compiler.ir.types import INT
from compiler.kernels.ops import COMPUTE, LOAD

from ..access import indices_of
from ..loops import empty
from .nests import Place, Places, compute_loops
from .vectors import with_vectors


def finish_each_tile(bindings: list[Binding]) -> list[Binding] | None:
    """c = a @ b;  y = f(c)  →  f on each tile of the product, as soon as it is finished"""
    if len(bindings) != 3 or bindings[2].op is not COMPUTE:
        return None
    array, call, kernel = bindings[0].result, *bindings[1:]
    (block,), shape = kernel.blocks, kernel.attrs["shape"]
    if call.attrs["batches"] or shape != (call.attrs["rows"].size, call.attrs["columns"].size):
        return None
    if kernel.has_effect or any(kernel.attrs["combine"]) or any(b.blocks for b in block.bindings):
        return None
    (read,) = [b for b in block.bindings if b.op is LOAD and b.operands[0] is array]
    if indices_of(read) != tuple(map(size_of, block.params)) or array.type.shape != shape:
        return None
    if any(result.type.shape != shape for result in kernel.results):
        return None

    # The product goes straight into a result, which the epilogue then changes in place.
    target = next((result for result in kernel.results if result.type == array.type), array)
    corner = tuple(Var(INT, name) for name in ("row", "rows", "column", "columns"))
    row, rows, column, columns = map(size_of, corner)
    tile = dataclasses.replace(kernel, attrs={**kernel.attrs, "shape": (rows, columns)}, id=call.id)
    places: Places = {x: Place(x) for x in kernel.results}
    places[array] = Place(target)
    loops = compute_loops(tile, places, (row, column))
    epilogue = Block(corner, tuple(map(with_vectors, loops)), ())
    call = Substitution({array: target}).binding(call)
    arrays = [empty(x, kernel.origin) for x in dict.fromkeys((target, *kernel.results))]
    return [*arrays, dataclasses.replace(call, blocks=(*call.blocks, epilogue), id=kernel.id)]
