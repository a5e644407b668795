"""Moving out of a loop what is the same on every iteration.

    for t in range(n):                       e = exp(w)
        h = h * exp(w)             →         for t in range(n):
                                                 h = h * e

The loop may make no iteration at all, so only work that can neither raise nor misread is moved.
"""

from __future__ import annotations

from ...ir.nodes import Binding, Block
from ...ir.op import constant
from ...ir.record import record
from ...ir.structured import barrier, for_loop, while_loop
from ...kernels.ops import COMPUTE, LOAD
from ..loops import is_array
from .blocks import Notes, with_bindings
from .hazards import may_overwrite, may_run_early


def hoist_invariants(block: Block, notes: Notes) -> Block:
    bindings = []
    for old in block.bindings:
        is_loop = old.op is for_loop or old.op is while_loop
        moved = hoist_invariant(old.blocks[0]) if is_loop else []
        made = [old]
        if moved:
            (body,), gone = old.blocks, set(moved)
            rest = with_bindings(body, [b for b in body.bindings if b not in gone])
            made = [*moved, old.with_blocks((rest,))]
            record(hoist_invariant, notes.function, [old], made)
        bindings += made
    return with_bindings(block, bindings)


def hoist_invariant(body: Block) -> list[Binding]:
    """for t: (e = f(w); ...)   →   e = f(w);  for t: ..."""
    varying: set[object] = set(body.params)
    # Each iteration needs an array of its own to write into, or to hand to the next iteration.
    private = set(filter(is_array, body.results))
    private.update(*map(may_overwrite, body.bindings))
    moved = []
    for binding in body.bindings:
        if binding.op is barrier:
            break
        movable = binding.op in (COMPUTE, LOAD, constant) or binding.op.kind == "elementwise"
        same = movable and varying.isdisjoint(binding.reads) and private.isdisjoint(binding.results)
        if same and may_run_early(binding):
            moved.append(binding)
        else:
            varying.update(binding.results)
    return moved
