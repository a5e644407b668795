"""Which loops gain from taking several rows together.

    for i in range(n):
        for k in range(m):  total += w[i, k] * x[k]          every row loads the same x[k]

Such a loop waits for loads and not for arithmetic. The back end can do four rows in each of its
trips, provided that the rows differ only in their addresses and in plain numbers.
"""

from __future__ import annotations

from compiler.ir.nodes import Binding, Block, Const, leaves_in, type_of
from compiler.ir.polynomials import leaves_of
from compiler.ir.types import INT
from compiler.kernels.ops import LOAD

from ..access import offset_of, stride_of, walk
from ..loops import EMPTY, LOOP, STORE

MAX_BINDINGS = 12  # a longer body takes too long to compile four times


def rows_share_loads(inner: Binding, rows: Block) -> bool:
    """Whether an inner vector loop can take several rows together, and would load less for it."""
    if not inner.attrs["registers"] or inner.attrs["by_rows"]:
        return False
    if sum(1 for _ in walk(inner)) > MAX_BINDINGS:
        return False
    along, of_the_row, shared = inner.blocks[0].params[-1], set(rows.defined()), False
    indices = {index for each in walk(inner) for block in each.blocks for index in block.params}
    for each in walk(inner):
        if each.op in (LOAD, STORE):
            offset = offset_of(each)
            known = all(leaf in inner.reads or leaf in indices for leaf in leaves_of(offset))
            if not known or each.attrs["checked"] or stride_of(offset, along) not in (0, 1):
                return False
            same = of_the_row.isdisjoint((each.operands[0], *leaves_of(offset)))
            if each.op is STORE and (
                each.attrs["scattered"] or same != bool(each.attrs["combine"])
            ):
                return False
            shared |= same and along in leaves_of(offset)
            values = each.operands[1:2] if each.op is STORE else ()
        elif each.op is LOOP:
            if not of_the_row.isdisjoint(leaves_in((each.attrs["shape"], each.attrs["start"]))):
                return False
            values = each.blocks[0].results
        elif each.blocks or each.op is EMPTY or each.op.cost > 1:
            return False
        else:
            values = each.operands
        if any(type_of(atom) == INT and not isinstance(atom, Const) for atom in values):
            return False
    return shared and any(each.attrs.get("combine") for each in walk(inner))
