"""Copying what is read again and again into the order that suits the vectors.

    for i in range(n):                           column = p[:, 0].copy()
        for j in range(n):               →       for i in range(n):
            ... p[i, 0] - p[j, 0]                    for j in range(n):
                                                         ... p[i, 0] - column[j]

A vector of `p[j, 0]` takes several loads and shuffles, and one of `column[j]` takes one load.

Likewise a loop that multiplies by a small matrix gets its transpose. Each lane then has a row's sum
to itself, and none has to be added up across the lanes.
"""

from __future__ import annotations

import dataclasses

from ...ir.names import variables
from ...ir.nodes import Atom, Binding, Block, Var, index_var, leaves_in, type_of
from ...ir.polynomials import Size, size_of
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ...kernels.ops import COMPUTE, LOAD
from ..access import is_harmless, offset_of, stride_of, walk
from ..costs import TUNING, iterations_of, typical
from ..loops import with_bodies, with_body
from .nests import load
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


def transpose_before_loop(loop: Binding) -> list[Binding]:
    """for t: sum(w[i, k] * v[k])  →  u = w.T.copy();  for t: sum(u[k, i] * v[k])"""
    copies: dict[Atom, Binding] = {}

    def turned(kernel: Binding, total: Binding) -> Binding:
        for read in factors_of(total):
            matrix, *indices = read.operands
            if matrix in loop.reads and _has_short_rows(read, total, kernel):
                copy = copies.setdefault(matrix, _transpose(read))
                new = dataclasses.replace(read, operands=(copy.result, *indices[::-1]))
                return with_body(total, (new if x is read else x for x in total.blocks[0].bindings))
        return total

    def visit(kernel: Binding) -> Binding:
        if kernel.op is not COMPUTE:
            return kernel
        return with_bodies(kernel, [[turned(kernel, each) for each in kernel.blocks[0].bindings]])

    new = with_bodies(loop, [map(visit, loop.blocks[0].bindings)])
    return [*copies.values(), new]


def _has_short_rows(read: Binding, total: Binding, kernel: Binding) -> bool:
    """Whether it is the kernel's only read of a small matrix, along whose rows the sum runs."""
    (matrix, *indices), own = read.operands, kernel.blocks[0].params[-1:]
    if not own or indices != [*own, *total.blocks[0].params] or len(indices) != 2:
        return False
    rows, length = type_of(matrix).shape
    reads = [each for each in walk(kernel) if each.op is LOAD and each.operands[0] is matrix]
    is_shared = sum(own[0] in each.reads for each in factors_of(total)) == 1
    if not (isinstance(rows, int) and isinstance(length, int) and is_shared and len(reads) == 1):
        return False
    return TUNING.max_shuffled_stride < length <= rows and rows * length < TUNING.min_gemm_work


def _transpose(read: Binding) -> Binding:
    type_ = type_of(read.operands[0])
    shape = type_.shape[::-1]
    indices = tuple(index_var(extent, "row") for extent in shape)
    item = load(read.operands[0], map(size_of, indices[::-1]), read.origin)
    return _array(Var(Tensor(shape, type_.dtype), "transposed"), indices, item)


def _reads_a_column(read: Binding, index: Var, extent: Size, kernel: Binding) -> bool:
    """Whether it loads with a stride along `index`, and nothing else in the kernel moves it."""
    if read.op is not LOAD or stride_of(offset_of(read), index) in (None, 0, 1, -1):
        return False
    inside = set(variables(kernel.blocks[0])) - {index}
    return inside.isdisjoint((*read.reads, *leaves_in(extent))) and is_harmless(read)


def _copy(read: Binding, index: Var, extent: Size) -> Binding:
    own = index_var(extent, "row")
    item = Substitution({index: own}, fresh=True).binding(read)
    return _array(Var(Tensor((extent,), read.result.type.dtype), "column"), (own,), item)


def _array(result: Var, indices: tuple[Var, ...], item: Binding) -> Binding:
    attrs = {"shape": result.type.shape, "combine": (None,)}
    block = Block(indices, (item,), item.results)
    return Binding((result,), COMPUTE, (), attrs, (block,), item.origin)
