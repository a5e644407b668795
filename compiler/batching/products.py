"""A matrix that all the examples share stays shared, although each masks it in its own way.

    np.where(used, a, 0) @ g        →        a @ (used * g), if `a` is finite

A gradient is written the first way, so that a NaN in a column that is not used stays out of it. For
a batch that would be a copy of the matrix for each example, in place of one large product.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .. import ops
from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, type_of
from ..ir.structured import trace
from ..ir.substitute import splice
from ..ir.value import Value
from ..rewrite.dead_code import remove_dead
from .plan import Plan, Plans

NOT_FINITE = "if the shared matrix is not finite, each example masks a copy of its own"


def plans_with_shared_products(block: Block, each_draws: bool = True) -> Plans:
    plans = Plans(block, each_draws)
    block, looped = plans.main.block, {}
    makers: dict[Atom, Binding] = {x: b for b in block.walk() for x in b.results}

    def rewritten(block: Block) -> Block:
        with current().block() as bindings:
            for old in block.bindings:
                is_free = old not in plans.main.looped
                if is_free and (new := _as_a_branch(old, makers, plans.main)):
                    looped.update(dict.fromkeys(new.blocks[1].bindings, NOT_FINITE))
                    current().append(new)
                else:
                    inner = tuple(map(rewritten, old.blocks)) if is_free else old.blocks
                    current().append(old.with_blocks(inner))
        same = tuple(bindings) == block.bindings
        return block if same else Block(block.params, tuple(bindings), block.results)

    new = rewritten(block)
    return plans if new is block else Plans(remove_dead(new), each_draws, looped)


def _as_a_branch(product: Binding, makers: Mapping[Atom, Binding], plan: Plan) -> Binding | None:
    for side in (0, 1) if product.op is ops.matmul else ():
        steps = _masking(product.operands[side], makers)
        if not steps:
            continue
        (test, *choices), is_transposed = map(Value, steps[0].operands), len(steps) > 1
        kept = int(choices[1].constant != 0)
        a, g = choices[kept], Value(product.operands[1 - side])
        summed = 1 - side if not is_transposed else side  # the axis of `a` that the product sums
        shape = (1, 1, *test.shape)[-2:]
        is_zeroed = choices[1 - kept].constant == 0 and a.type == steps[0].result.type
        if not is_zeroed or plan.varies(a.atom) or not plan.varies(test.atom):
            continue
        if shape[1 - summed] == 1 and test.dtype == bool and a.dtype == g.dtype:
            return _branch(product, steps, side, kept)
    return None


def _masking(matrix: Atom, makers: Mapping[Atom, Binding]) -> list[Binding]:
    """The `np.where` that makes this matrix, and then its transpose if there is one."""
    last = makers.get(matrix)
    if last is None or type_of(matrix).ndim != 2 or not type_of(matrix).is_float:
        return []
    first = makers.get(last.operands[0]) if last.op is ops.transpose else last
    is_plain = last.op is not ops.transpose or last.attrs["axes"] == (1, 0)
    return [*dict.fromkeys([first, last])] if first and first.op is ops.where and is_plain else []


def _branch(product: Binding, steps: list[Binding], side: int, kept: int) -> Binding:
    test, a = Value(steps[0].operands[0]), Value(steps[0].operands[1 + kept])
    g = Value(product.operands[1 - side])

    def shared() -> list[Value]:
        column = (1,) * (side == 0 and g.ndim > 1)
        used = (~test if kept else test).reshape((test.size, *column))
        matrix = a.T if steps[1:] else a
        return [used * g @ matrix if side else matrix @ (used * g)]

    with current().at(product.origin):
        is_finite = np.all(np.isfinite(a))
        as_written = Block((), (*steps, product), product.results)
        sides = trace((), shared), trace((), lambda: splice(as_written, ()))
    return Binding(product.results, ops.if_, (is_finite.atom,), {}, sides, product.origin)
