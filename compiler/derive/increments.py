"""Finds each `x[key] += v`, whose adjoint leaves that of `x` as it is.

The IR has it as a read, a sum and a write. The write's adjoint clears `x_adjoint[key]`, and the
read's adds the same numbers back.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from .. import ops
from ..ir.nodes import Binding, Block, type_of


def adding_in_place() -> None:
    """x[i] += v passes the gradient of x back unchanged"""


def increments(block: Block) -> Iterator[Binding]:
    """The read and the write of each."""
    definitions: dict = {var: binding for binding in block.bindings for var in binding.results}
    times = Counter([*block.results, *(x for binding in block.bindings for x in binding.uses)])
    for write in block.bindings:
        for inner in write.blocks:
            yield from increments(inner)
        if write.op is not ops.update:
            continue
        x, item, *indices = write.operands
        total = definitions.get(item)
        if total is None or total.op not in (ops.add, ops.subtract):
            continue
        old, other = total.operands
        read = definitions.get(old)
        if read is None or read.op is not ops.index or read.operands != (x, *indices):
            continue
        is_same_place = read.attrs == write.attrs and not any(type_of(i).shape for i in indices)
        is_private = times[old] == times[item] == 1 and other is not old
        if is_same_place and is_private and old.type == type_of(item):
            yield from (read, write)
