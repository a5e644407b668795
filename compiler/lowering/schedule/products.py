"""Finding the matrix products in a kernel, from strides alone.

    compute((m, n), lambda i, j: np.tanh(reduce_sum(k, lambda p: a[p, i] * b[p, j])))

`i` moves only in `a`, so it is the rows; `j` moves only in `b`, so it is the columns. An index that
moves in both is a batch. Transposes and slices are only other strides, and cost no copy. The
library computes the sums into an array, and the rest of the kernel reads them from there.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from compiler import ops
from compiler.ir.names import variables
from compiler.ir.nodes import Atom, Binding, Block, Var, index_var, leaves_in
from compiler.ir.polynomials import Size, leaves_of, show_size, size_of
from compiler.ir.sizes import at_most, product
from compiler.ir.substitute import Substitution
from compiler.ir.types import Tensor
from compiler.kernels.ops import COMPUTE, LOAD

from ..access import flat_offset, is_harmless, offset_of, remembered, split_offset, stride_of, walk
from ..costs import TUNING, typical
from ..loops import PRODUCT, Axis, empty
from .nests import Place, compute_loops, load

Domain = list[tuple[Var, Size]]


class Product(NamedTuple):
    """A sum that the GEMM routine could take."""

    total: Binding
    free: Domain  # the loops around it whose indices it reads
    arrays: tuple[Atom, ...]
    attrs: dict[str, Any]  # of the call


@remembered
def products_in(kernel: Binding) -> dict[Binding, Product | str]:
    """Each sum of products of two loads in a tidy kernel, or why the routine cannot take it."""
    sums = _sums_in(kernel, [])
    return {total: _product(total, loads, around, kernel) for total, loads, around in sums}


def _sums_in(binding: Binding, around: Domain) -> Iterator[tuple[Binding, list[Binding], Domain]]:
    if loads := factors_of(binding):
        yield binding, loads, around
    elif "shape" in binding.attrs:
        (block,) = binding.blocks
        inside = around + list(zip(block.params, binding.attrs["shape"]))
        for each in (each for each in block.bindings if each.blocks):
            yield from _sums_in(each, inside)


def called_for(found: Product) -> list[Binding]:
    """An array, the product that fills it, and a load from it in place of the sum."""
    total, free = found.total, found.free
    array = Var(Tensor(tuple(extent for _, extent in free), total.result.type.dtype))
    plain = Block((), tuple(_plain_loops(total, free, array)), ())
    call = Binding((), PRODUCT, (*found.arrays, array), found.attrs, (plain,), total.origin)
    read = load(array, (size_of(index) for index, _ in free), total.origin)
    return [empty(array, total.origin), call, dataclasses.replace(read, results=total.results)]


def factors_of(binding: Binding) -> list[Binding]:
    """The two loads, if this is a sum of their products."""
    if binding.op is not COMPUTE or binding.attrs["combine"] != ("sum",):
        return []
    (block,) = binding.blocks
    if len(block.bindings) != 3 or block.results != block.bindings[2].results:
        return []
    *loads, multiply = block.bindings
    plain = all(each.op is LOAD and not each.attrs["checked"] for each in loads)
    if not plain or multiply.op is not ops.multiply:
        return []
    same = {each.result.type for each in loads} == {binding.result.type}
    both = set(multiply.operands) == {each.result for each in loads}
    return loads if same and both and binding.result.type.is_float else []


def _product(
    total: Binding, loads: list[Binding], around: Domain, kernel: Binding
) -> Product | str:
    """The product; or why it is none, which for a plain dot product goes without saying."""
    free = [(index, extent) for index, extent in around if index in total.reads]
    summed = list(zip(total.blocks[0].params, total.attrs["shape"]))
    if not free or not summed:
        return ""
    shape = tuple(extent for _, extent in free)
    strides, starts = [], []
    for each in loads:
        rest, steps = offset_of(each), []
        for index, _ in free + summed:
            parts = split_offset(rest, index)
            if parts is None:
                return "an index of an operand is not linear, so it has no strides"
            steps.append(parts[0])
            rest = parts[1]
        strides.append(steps)
        starts.append(rest)
    arrays = tuple(each.operands[0] for each in loads)
    needed = (arrays, shape, total.attrs["shape"], *starts, *map(tuple, strides))
    if not set(variables(kernel.blocks[0])).isdisjoint(leaves_in(needed)):
        return "an operand or a size is computed inside the kernel"
    if not all(at_most(1, n) for i, n in around if i not in total.reads) and not is_harmless(total):
        return "the kernel may have no iterations, and then must not read the operands"

    position = tuple(size_of(index) for index, _ in free)
    place = flat_offset(shape, position)
    axes = [
        Axis(extent, a, b, stride_of(place, index) or 0)
        for (index, extent), a, b in zip(free + summed, *strides)
    ]
    outer, inner = _merged(axes[: len(free)]), _merged(axes[len(free) :])
    if outer[-1].a != 0:  # the GEMM routine wants the columns last, and in its second operand
        outer, inner = ([Axis(n, b, a, c) for n, a, b, c in group] for group in (outer, inner))
        arrays, starts = arrays[::-1], starts[::-1]
    columns = outer.pop()
    if columns.a != 0:
        return ""
    rows = _take_longest(outer, [axis for axis in outer if axis.b == 0])
    depth = _take_longest(inner, inner)
    attrs: dict = {"rows": rows, "columns": columns, "depth": depth, "starts": tuple(starts)}
    return Product(total, free, arrays, attrs | {"batches": tuple(outer), "sums": tuple(inner)})


def reason_for_loops(found: Product, kernel: Binding) -> str:
    """Why plain loops would be quicker than the routine, or "" if they would not."""
    rows, columns, depth, inner = (found.attrs[x] for x in ("rows", "columns", "depth", "sums"))
    m, n, k = (typical(axis.size) for axis in (rows, columns, depth))
    k *= typical(product(axis.size for axis in inner))
    terms = product(axis.size for axis in (depth, *inner))
    if m * n * k < TUNING.min_gemm_work:
        sizes = rows.size, terms, columns.size
        shown, guess = " × ".join(map(show_size, sizes)), _guess(*sizes)
        return f"{shown} is too small to repay a call of the GEMM routine{guess}"
    if k < TUNING.min_gemm_depth and (columns.b == 1 or m < 4):
        return f"sums of {show_size(terms)} terms are quicker in registers{_guess(terms)}"

    reads = [each.operands[0] for each in walk(kernel) if each.op is LOAD]
    if m == 1 and reads.count(found.arrays[1]) > 1 and len(reads) > 2:
        return "the kernel reads the matrix again, while its row is still in the cache"
    return ""


def _guess(*sizes: Size) -> str:
    """The assumption behind a reason, if it rests on sizes that only a call will tell."""
    names = dict.fromkeys(show_size(size_of(leaf)) for size in sizes for leaf in leaves_of(size))
    return f", guessing that {' = '.join(names)} = {TUNING.typical_size}" if names else ""


def _merged(axes: Iterable[Axis]) -> list[Axis]:
    """Joins each axis to the one before, where all three arrays just walk on."""
    merged: list[Axis] = []
    for axis in axes:
        if merged and all(far == near * axis.size for far, near in zip(merged[-1][1:], axis[1:])):
            axis = axis._replace(size=merged.pop().size * axis.size)
        merged.append(axis)
    return merged


def _take_longest(axes: list[Axis], candidates: list[Axis]) -> Axis:
    if not candidates:
        return Axis(1, 0, 0, 0)
    longest = max(reversed(candidates), key=lambda axis: min(typical(axis.size), TUNING.long_axis))
    axes.remove(longest)
    return longest


def _plain_loops(total: Binding, free: Domain, array: Var) -> list[Binding]:
    indices = tuple(index_var(extent, index.name) for index, extent in free)
    renaming = Substitution({old: new for (old, _), new in zip(free, indices)})
    body = dataclasses.replace(renaming.binding(total), results=(Var(total.result.type),))
    attrs = {
        "shape": array.type.shape,
        "combine": (None,),
        "position": tuple(map(size_of, indices)),
    }
    block = Block(indices, (body,), body.results)
    stacked = Binding((array,), COMPUTE, (), attrs, (block,), total.origin)
    return compute_loops(stacked, {array: Place(array)})
