"""Packing a column that a kernel walks down again and again.

    for i in range(n):                           column = p[:, 0].copy()
        for j in range(n):               →       for i in range(n):
            ... p[i, 0] - p[j, 0]                    for j in range(n):
                                                         ... p[i, 0] - column[j]

A vector of `p[j, 0]` takes several loads and shuffles, and one of `column[j]` takes one load.
"""

from __future__ import annotations

import dataclasses

from ...ir.names import variables
from ...ir.nodes import Binding, Block, Var, index_var, leaves_in
from ...ir.polynomials import Size
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ...kernels.ops import COMPUTE, LOAD
from ..access import is_harmless, offset_of, stride_of
from ..costs import TUNING, iterations_of, typical
from ..loops import with_body
from .products import factors_of


def pack_columns(kernel: Binding) -> list[Binding]:
    """for i: for j: p[j, 0]  →  column = p[:, 0].copy();  for i: for j: column[j]"""
    copies: list[Binding] = []

    def visit(loop: Binding, runs: int) -> Binding:
        if loop.op is not COMPUTE or not loop.attrs["shape"] or factors_of(loop):
            return loop
        (block,), extent, runs = loop.blocks, loop.attrs["shape"][-1], runs * iterations_of(loop)
        index, length, body = block.params[-1], typical(extent), []
        is_reused = TUNING.long_axis <= length <= runs // TUNING.long_axis
        pays = is_reused and runs >= TUNING.min_column_reads
        for each in block.bindings:
            if pays and _reads_a_column(each, index, extent, kernel):
                copies.append(_copy(each, index, extent))
                each = dataclasses.replace(each, operands=(copies[-1].result, index))
            body.append(visit(each, runs))
        return loop if tuple(body) == block.bindings else with_body(loop, body)

    packed = visit(kernel, 1)
    return [*copies, packed]


def _reads_a_column(read: Binding, index: Var, extent: Size, kernel: Binding) -> bool:
    """Whether it loads with a stride along `index`, and nothing else in the kernel moves it."""
    if read.op is not LOAD or stride_of(offset_of(read), index) in (None, 0, 1, -1):
        return False
    inside = set(variables(kernel.blocks[0])) - {index}
    return inside.isdisjoint((*read.reads, *leaves_in(extent))) and is_harmless(read)


def _copy(read: Binding, index: Var, extent: Size) -> Binding:
    own = index_var(extent, "row")
    item = Substitution({index: own}, fresh=True).binding(read)
    column = Var(Tensor((extent,), read.result.type.dtype), "column")
    attrs = {"shape": (extent,), "combine": (None,)}
    return Binding(
        (column,), COMPUTE, (), attrs, (Block((own,), (item,), item.results),), read.origin
    )
