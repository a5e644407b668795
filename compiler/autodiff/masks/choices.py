"""Python's `max` and `min`, which are a comparison and a choice between its own operands.

    max(0, z) + min(0, z)        is        np.where(z > 0, z, 0) + np.where(z < 0, z, 0)

At a tie both take the 0, and the derivative of this `z` would be lost. But either operand gives the
same value there, so such a choice is free to take the side that its company takes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...ir.nodes import Atom, Binding, Block, Const, type_of
from ...ir.value import Value
from .switches import ABOVE

_OTHER_AT_A_TIE = {
    ops.greater: ops.greater_equal,
    ops.greater_equal: ops.greater,
    ops.less: ops.less_equal,
    ops.less_equal: ops.less,
}


def choices_in(block: Block) -> dict[Binding, Binding]:
    """Each `where` of floats that picks one of the two that it compares, with that comparison."""
    definitions: dict[Any, Binding] = {var: b for b in block.walk() for var in b.results}

    def source(x: Atom) -> Any:
        while (made := definitions.get(x)) and _keeps_the_value(made):
            x = made.operands[0]
        return x.value if isinstance(x, Const) else x

    found = {}
    for binding in (b for b in block.walk() if b.op is ops.where and b.result.type.is_float):
        test, *sides = binding.operands
        made = definitions.get(test)
        if made and made.op in ABOVE and set(map(source, sides)) == set(map(source, made.operands)):
            found[binding] = made
    return found


def _keeps_the_value(binding: Binding) -> bool:
    """Whether it is a cast to floats that rounds no more than a comparison would."""
    if binding.op is not ops.astype or not binding.result.type.is_float:
        return False
    before = type_of(binding.operands[0])
    return before.weak or np.can_cast(before.dtype, binding.result.type.dtype)


def with_the_tie_turned(choice: Binding, test: Binding) -> Value:
    return ops.where(_OTHER_AT_A_TIE[test.op](*test.operands), *choice.operands[1:])
