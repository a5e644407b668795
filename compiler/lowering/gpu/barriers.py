"""Barriers: where one thread may touch an element that another touched in an earlier statement.

    for j in range(64):  # threadIdx.x
        row[j] = ...
    barrier()                            or a thread could read an element that is not there yet
    for k in range(64):
        total += row[k]

A loop that the threads go through together needs one at its end too, if the next iteration
overwrites what a slower thread is still reading.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ...ir.nodes import Atom, Binding, Block
from ...kernels.ops import LOAD
from ..access import walk
from ..grids import ALL_THREADS, SCRATCH, SYNC, THREAD_AXES, axis_of, sync
from ..loops import LOOP, STORE, with_bodies
from ..steps.binding import threads_of
from ..steps.step import extent_of


class Accesses(NamedTuple):
    read: frozenset[Atom] = frozenset()
    written: frozenset[Atom] = frozenset()

    def __or__(self, other: Accesses) -> Accesses:
        return Accesses(self.read | other.read, self.written | other.written)

    def conflict_with(self, other: Accesses) -> bool:
        return bool(self.written & (other.read | other.written) or self.read & other.written)


def add_barriers(kernel: Binding) -> Binding:
    """row[j] = a;  b = row[k]  →  row[j] = a;  barrier();  b = row[k]"""
    hazards = _hazards(kernel)

    def accesses(binding: Binding) -> Accesses:
        if binding.attrs.get("unchecked"):
            return Accesses()
        array = frozenset(binding.operands[:1]) & hazards
        found = {LOAD: Accesses(read=array), STORE: Accesses(written=array)}.get(
            binding.op, Accesses()
        )
        for inner in (each for block in binding.blocks for each in block.bindings):
            found |= accesses(inner)
        return found

    def visit(binding: Binding, free: frozenset[str]) -> Binding:
        free -= {axis_of(binding)}
        if not free or axis_of(binding) == ALL_THREADS:  # each thread is on its own from here
            return binding
        repeats = binding.op is LOOP and not axis_of(binding) and extent_of(binding) != 1
        return with_bodies(binding, [body(block, free, repeats) for block in binding.blocks])

    def body(block: Block, free: frozenset[str], repeats: bool) -> list[Binding]:
        made: list[Binding] = []
        since, first = Accesses(), None  # since the latest barrier, and before the first one
        for binding in block.bindings:
            own = accesses(binding)
            if binding.op is SYNC or since.conflict_with(own):
                made += [sync(binding.origin)] * (binding.op is not SYNC)
                since, first = Accesses(), first or since
            made.append(visit(binding, free))
            since |= own
        if repeats and since.conflict_with(first or since):
            made.append(sync(made[-1].origin))
        return made

    used = frozenset(axis for axis, count in zip(THREAD_AXES, threads_of(kernel)) if count > 1)
    return visit(kernel, used)


def _hazards(kernel: Binding) -> frozenset[Atom]:
    """The arrays in which one element may be touched twice, and by different threads."""
    inside = list(walk(kernel))
    stores = [each for each in inside if each.op is STORE]
    touches = Counter(each.operands[0] for each in inside if each.op in (LOAD, STORE))
    private = {x.result for x in inside if x.op is SCRATCH and x.attrs["private"]}
    return frozenset(
        array
        for each in stores
        if (array := each.operands[0]) not in private
        and (touches[array] > 1 or (each.attrs.get("collides") and not each.attrs.get("atomic")))
    )
