"""Mapping a block over `range(count)` in bounded memory, as a Jacobian does with its sweep.

    shared = ...                                    what is the same for every index, once
    for chunk in range(chunks):
        out[start : start + rows] = batched(start + np.arange(rows))

The last chunk overlaps the one before it, so that all have one size and one piece of code.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import ops
from ..ir.builder import current
from ..ir.nodes import Binding, Block, Var, size_of_atom, type_of
from ..ir.op import value
from ..ir.polynomials import Size, leaves_of, size_of
from ..ir.sizes import floordiv, maximum, minimum
from ..ir.structured import pack, repeat
from ..ir.types import INT, Tensor, leaf_types
from ..ir.value import Value
from ..ops.externals.calls import ordered_calls
from ..ops.indexing import along
from ..ops.keys import Span
from .mapping import emit_plan
from .plan import Plan, Plans
from .products import NOT_FINITE, plans_with_shared_products
from .tapes import tapes_of

BUDGET = 1 << 21  # elements, in all the batched arrays of one chunk
UNKNOWN = BUDGET // 8  # what is assumed of a size or a tape that only the run will tell


def map_in_chunks(block: Block, count: Size, axis: int) -> list[Value] | None:
    """Emits the block for each index below `count`, and stacks its results first or last.

    It gives None, and emits nothing, if a draw or a print cannot be done before all the chunks.
    """
    whole = plans_with_shared_products(block, each_draws=False).main
    once, block = _split(whole)
    if any(map(_is_the_functions_own, ordered_calls(block, current().functions))):
        return None
    for binding in once:
        current().append(binding)
    plans = Plans(block, each_draws=False, looped=whole.looped)
    plan, rows = plans.main, _rows(plans, count)

    def chunk(indices: Value) -> list[Value]:
        found = emit_plan(plan, indices.shape[0], [indices])
        return [np.moveaxis(y.repeated(), 0, axis) for y in found]

    if rows == count:
        return chunk(ops.iota(size=count))

    def iteration(k: Value, *stacks: Value) -> list[Value]:
        start = minimum(ops.as_size(k) * rows, count - rows)
        span, parts = Span(start, rows, 1), chunk(ops.iota(size=rows) + start)
        return [
            ops.update(stack, part, key=along(stack.shape, axis % stack.ndim, span))
            for stack, part in zip(stacks, parts)
        ]

    types = map(type_of, block.results)
    empty = [ops.zeros((*t.shape, count) if axis else (count, *t.shape), t.dtype) for t in types]
    return repeat(floordiv(count + rows - 1, rows), empty, iteration)


def _split(plan: Plan) -> tuple[list[Binding], Block]:
    """What can run before all the chunks. A tape is read only once, so its writer cannot."""
    bindings = plan.block.bindings
    each = {binding for binding in bindings if not plan.is_shared(binding)}
    while True:
        held = {var for binding in each for var in binding.results}
        families = {id(f): f for binding in each for f in map(plan.families.get, tapes_of(binding))}
        held.update(var for family in families.values() for var in family or ())
        count = len(each)
        for binding in bindings:
            if not (held.isdisjoint(binding.uses) and held.isdisjoint(binding.results)):
                each.add(binding)
                held.update(binding.results)
        if len(each) == count:
            rest = replace(plan.block, bindings=tuple(b for b in bindings if b in each))
            return [binding for binding in bindings if binding not in each], rest


def _rows(plans: Plans, count: Size) -> Size:
    """How many indices go into one chunk."""
    outside = plans.main.block.reads
    sizes = [n for plan in (plans.main, *plans.callees.values()) for n in _sizes(plan, plan.block)]
    known = [n for n in sizes if all(leaf in outside for leaf in leaves_of(n))]
    each = sum(known) + UNKNOWN * (len(known) < len(sizes))
    if isinstance(each, int) and isinstance(count, int):
        chunks = -(-count // max(BUDGET // max(each, 1), 1))
        return -(-count // chunks) if count else 0
    rows = np.minimum(value(count), BUDGET // np.maximum(value(each), 1))
    return maximum(ops.as_size(rows), 1)


def _sizes(plan: Plan, block: Block, iterations: Size = 1) -> Iterator[Size]:
    """Of the arrays that each index needs. A tape keeps those of every iteration."""
    for binding in block.bindings:
        if plan.is_shared(binding):
            continue
        if plan.looped.get(binding) == NOT_FINITE:  # only one example has its copy at a time
            continue
        held = binding.operands if binding.op is pack else binding.results
        types = (t for x in held if plan.varies(x) for t in leaf_types(type_of(x)))
        size = sum(t.size for t in types if isinstance(t, Tensor))
        yield size * iterations if binding.op is pack else size
        inner: Size = iterations
        if binding.op is ops.for_loop:
            inner *= size_of_atom(binding.operands[0])
        elif binding.op is ops.while_loop:
            inner *= size_of(Var(INT))
        for nested in () if binding in plan.looped else binding.blocks:
            yield from _sizes(plan, nested, inner)


def _is_the_functions_own(call: Binding) -> bool:
    """A call that a registered gradient makes is meant to happen for each direction."""
    return not call.origin.adjoint_of or call.attrs["callee"].kind == "marker"
