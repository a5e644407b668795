"""The extreme of two items, written as the kink that it is.

np.max([z, 0])        →        np.maximum(z, 0), which can then take a side with `abs(z)`
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ... import ops
from ...ir.nodes import Atom, Binding, type_of
from ...ir.value import Value

PAIRWISE = {ops.max: ops.maximum, ops.min: ops.minimum}


def is_of_a_pair(binding: Binding) -> bool:
    if binding.op not in PAIRWISE or not binding.result.type.is_float:
        return False
    shape = type_of(binding.operands[0]).shape
    return [shape[axis] for axis in binding.attrs["axis"]] == [2]


def as_pairwise(binding: Binding, definitions: Mapping[Any, Binding]) -> Value:
    """It reads what was stacked, if `definitions` show that, and otherwise two slices."""
    (x,), (axis,), type_ = binding.operands, binding.attrs["axis"], binding.result.type

    def unstacked(atom: Atom) -> Atom:
        for op in (ops.astype, ops.reshape):
            if (made := definitions.get(atom)) and made.op is op:
                atom = made.operands[0]
        return atom

    stack = definitions.get(x)
    is_stack = stack and stack.op is ops.concatenate and stack.attrs["axis"] == axis
    items = [Value(unstacked(part)) for part in stack.operands] if stack and is_stack else []
    if [item.shape for item in items] != [type_.shape] * 2:
        places = (slice(1), slice(1, 2)) if binding.attrs["keepdims"] else (0, 1)
        items = [Value(x)[(slice(None),) * axis + (place,)] for place in places]
    return PAIRWISE[binding.op](*(ops.cast(item, type_.dtype) for item in items))
