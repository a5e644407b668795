"""Where a zero derivative might not stay zero. See Note [Unreached values].

Both questions here are answered by rule of thumb, and only to keep needless tests out of the
adjoint: can this slope be infinite or NaN, and does this value have a derivative on every
trip of its loop?
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

from .. import ops
from ..ir.names import variables
from ..ir.nodes import Atom, Binding, Block, Const, Var, size_of_atom
from ..ir.op import OPS
from ..ir.sizes import at_most
from ..ir.structured import barrier, carried_through, for_loop, if_, pack, unpack, while_loop
from ..ir.types import is_differentiable
from ..kernels.ops import LOAD
from .activity import downstream, upstream

# The ops that only move or add derivatives, whatever the values are.
HAND_ON = {
    *(op for op in OPS.values() if op.kind == "linear"),
    *(ops.add, ops.subtract, ops.negative, ops.astype, ops.where),
    *(ops.constant, ops.make_tuple, ops.field, pack, unpack, barrier, if_, LOAD),
}
# The ops whose values and slopes are finite wherever their operands are, short of overflow.
BOUNDED = {
    *HAND_ON,
    *(op for op in OPS.values() if op.kind == "multilinear"),
    *(ops.multiply, ops.absolute, ops.maximum, ops.minimum, ops.sin, ops.cos, ops.tanh),
    *(for_loop, while_loop),
}
_EXPECT_TROUBLE = (ops.isnan, ops.isinf, ops.isfinite)


def _unbounded_results(block: Block) -> list[Var]:
    results = (z for binding in block.walk() if binding.op not in BOUNDED for z in binding.results)
    return [z for z in results if is_differentiable(z.type)]


def has_bounded_slopes(block: Block) -> bool:
    """Whether a zero gradient stays zero on its way back through the block, for finite values."""
    return not _unbounded_results(block)


def doubtful_variables(block: Block, unknown: Iterable[Var] = ()) -> set[Var]:
    """Those whose value or slope may not be finite: `unknown`, a `log`, and all made from them.

    The data is taken to be finite, unless the program itself asks whether something is.
    """
    if any(binding.op in _EXPECT_TROUBLE for binding in block.walk()):
        unknown = [*variables(block), *(var for var in block.reads if isinstance(var, Var))]
    return downstream(block, [*unknown, *_unbounded_results(block), *_given_infinities(block)])


def _given_infinities(block: Block) -> Iterator[Var]:
    """The variables that take in a literal infinity or NaN."""
    for binding in block.walk():
        atoms = (*binding.operands, *(x for inner in binding.blocks for x in inner.results))
        numbers = (x.value for x in atoms if isinstance(x, Const) and is_differentiable(x.type))
        if not all(map(math.isfinite, numbers)):
            yield from binding.results
            yield from (param for inner in binding.blocks for param in inner.params)


def is_risky(binding: Binding, doubtful: set[Var]) -> bool:
    """Whether it might turn a derivative of zero into NaN."""
    return binding.op not in HAND_ON and not doubtful.isdisjoint(binding.results)


def feeding_risks(block: Block, doubtful: set[Var]) -> set[Var]:
    """The variables whose tangents may come to a risky slope in the block."""
    steps = (b for b in block.walk() if b.op not in (for_loop, while_loop))
    return upstream(block, [var for b in steps if is_risky(b, doubtful) for var in b.uses])


def always_runs(loop: Binding) -> bool:
    return loop.op is for_loop and at_most(1, size_of_atom(loop.operands[0]))


def used_on_every_trip(loop: Binding, used_after: Iterable[int]) -> set[int]:
    """Which carried values are sure to be used at the end of each trip, by position."""
    (body,), (params, ends) = loop.blocks, carried_through(loop)
    used = set(used_after)
    while True:
        read = _surely_used(body, [ends[k] for k in used])
        if all(params[k] in read for k in used):
            return used
        used = {k for k in used if params[k] in read}


def _surely_used(block: Block, results: Iterable[Atom]) -> set[Atom]:
    """What goes into these results of the block, whichever way its branches and loops go."""
    used = set(results)
    for binding in reversed(block.bindings):
        wanted = [k for k, var in enumerate(binding.results) if var in used]
        if not wanted:
            continue
        if binding.op is if_:
            a, b = (_surely_used(x, [x.results[k] for k in wanted]) for x in binding.blocks)
            used |= a & b
        elif binding.op in (for_loop, while_loop):
            kept = used_on_every_trip(binding, wanted)
            used.update(binding.operands[1 + k] for k in kept)
            if always_runs(binding):
                ends = carried_through(binding)[1]
                used |= _surely_used(binding.blocks[0], [ends[k] for k in wanted])
        else:
            used.update(binding.uses)
    return used


def moving_on_every_trip(loop: Binding, moves: Callable[[Atom], bool]) -> tuple[set[int], set[int]]:
    """Which carried values are sure to have a tangent as each trip begins, and as it ends.

    `moves` says that of the variables outside the loop.
    """
    (body,), (params, ends) = loop.blocks, carried_through(loop)
    outer = {var for var in body.reads if isinstance(var, Var) and moves(var)}
    first = {k for k, start in enumerate(loop.operands[1:]) if moves(start)}
    while True:
        moving = _surely_moving(body, {*outer, *(params[k] for k in first)})
        last = {k for k, end in enumerate(ends) if end in moving}
        if first <= last:
            return first, last
        first &= last


def _surely_moving(block: Block, moving: set[Atom]) -> set[Atom]:
    """Adds what follows from `moving` in the block, whichever way its branches and loops go."""
    for binding in block.bindings:
        sure: Iterable[int] = range(len(binding.results))
        if binding.op is if_:
            for side in binding.blocks:
                _surely_moving(side, moving)
            sure = [k for k in sure if all(side.results[k] in moving for side in binding.blocks)]
        elif binding.op in (for_loop, while_loop):
            first, last = moving_on_every_trip(binding, moving.__contains__)
            sure = last if always_runs(binding) else first
        elif moving.isdisjoint(binding.uses):
            continue
        moving.update(binding.results[k] for k in sure)
    return moving
