"""Reading an array before it is written, where the program has it the other way round.

    new = scatter(old, ...)            t = old[i]
    t = old[i]                   →     new = scatter(old, ...)

On the left `old` is still needed after the write, so the write must copy it: in a loop, that makes
the time quadratic. Only the write moves, and only down, so nothing gets above a check.
"""

from __future__ import annotations

from collections.abc import Sequence

from compiler.ir.nodes import Binding, Var
from compiler.ir.record import record
from compiler.ir.structured import check
from compiler.kernels.ops import COMPUTE, SCATTER

from ..access import walk
from ..loops import is_array


def write_after_reading(bindings: Sequence[Binding], function: str) -> list[Binding]:
    """y = scatter(x);  t = x[i]  →  t = x[i];  y = scatter(x)"""
    order = list(bindings)
    position = {binding: k for k, binding in enumerate(order)}
    last = {var: binding for binding in order for var in binding.uses}
    for write in reversed(bindings):
        bases = [] if write.op is COMPUTE else _updated(write)
        readers = {last[base] for base in bases if base in last} - {write}
        if not readers:
            continue
        start, stop = position[write], max(position[reader] for reader in readers) + 1
        late, early, made = [write], [], set(write.results)
        for binding in order[start + 1 : stop]:
            if made.isdisjoint(binding.uses):
                early.append(binding)
            else:
                late.append(binding)
                made.update(binding.results)
        if early and readers.isdisjoint(late) and _may_follow(late, early):
            order[start:stop] = early + late
            position.update(zip(early + late, range(start, stop)))
            record(write_after_reading, function, late, late)
    return order


def _updated(binding: Binding) -> list[Var]:
    """The outer arrays that a scatter, or a loop or a branch around one, would write in place."""
    written = {each.operands[0] for each in walk(binding) if each.op is SCATTER}
    if written:  # inside a loop, what it carries goes by another name
        written.update(binding.operands)
    return [x for x in binding.uses if is_array(x) and x in written]


def _may_follow(late: list[Binding], early: list[Binding]) -> bool:
    """A check stays above what it may guard, and of two errors the same one comes first."""
    if any(binding.op is check for binding in late):
        return False
    return not (any(b.has_effect for b in late) and any(b.has_effect for b in early))
