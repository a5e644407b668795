"""A kernel that only renames memory needs no loops."""

from __future__ import annotations

from ...ir.nodes import Atom, Binding, atom_of_size, type_of
from ...ir.polynomials import Size, Variable, leaves_of
from ...ir.sizes import at_most
from ...kernels.ops import COMPUTE, LOAD
from ..access import flat_offset, offset_of
from ..loops import VIEW


def view_in_place(binding: Binding, fixed: set[Atom]) -> Binding | None:
    """compute(lambda i: x[start + i])  →  the same memory under another name

    A part of an array is viewed only if nothing writes that array: a view would keep it from being
    updated in place.
    """
    (block,) = binding.blocks
    if binding.op is not COMPUTE or binding.attrs["combine"] != (None,) or len(block.bindings) != 1:
        return None
    (read,), type_ = block.bindings, binding.result.type
    if read.op is not LOAD or read.attrs["checked"] or block.results != read.results:
        return None
    base = read.operands[0]
    start = offset_of(read) - flat_offset(type_.shape, binding.attrs["position"])
    whole = start == 0 and _may_be_all(type_.size, type_of(base).size)
    if any(index in leaves_of(start) for index in block.params) or not (whole or base in fixed):
        return None
    operands = (base, atom_of_size(start))
    return Binding(binding.results, VIEW, operands, {}, (), binding.origin, binding.id)


def _may_be_all(part: Size, whole: Size) -> bool:
    """Sizes that come from data may be equal under two names, as after a reshape that is checked.

    Such arrays lie in buffers of any capacity, so it does no harm if `part` turns out to be less.
    """
    from_data = (any(isinstance(x, Variable) for x in leaves_of(size)) for size in (part, whole))
    return part == whole or (all(from_data) and not at_most(part, whole))
