"""Mapping a block over batches: from its plan to its results, with the two awkward batches.

An empty batch runs nothing, so it may raise nothing. And results whose sizes depend on the example
can be stacked only if those turn out equal.
"""

from __future__ import annotations

from collections.abc import Sequence

from .. import ops
from ..errors import UnsupportedError
from ..ir.builder import current
from ..ir.nodes import Atom, Block, atom_of_size, leaves_in, type_of
from ..ir.op import value
from ..ir.polynomials import Size
from ..ir.sizes import at_most, maximum
from ..ir.structured import branch
from ..ir.substitute import splice
from ..ir.types import Tensor
from ..ir.value import Value
from ..ops.batching import Mapped
from ..rewrite.dead_code import remove_dead
from .batcher import Batcher
from .loops import row
from .plan import Plan, Plans, is_ordered
from .products import plans_with_shared_products

UNEQUAL = (
    "`vmap` cannot stack these results: a size is {} for the first example, and {} for another\n"
    "Pad them to one size, or choose with `np.where` in place of a mask or a slice."
)


def map_block(
    block: Block, size: Size, batches: Sequence[Value], function: str = "", stacked: bool = True
) -> list[Mapped]:
    """Emits the block for a batch of each parameter. Unless `stacked`, a result may be shared."""
    plan = plans_with_shared_products(block).main
    if any(plan.varies(type_of(x)) for x in plan.block.results):
        equal = _with_equal_sizes(plan, size, batches)
        plan = Plans(equal, looped=plan.looped).main
    types = [type_of(x) for x in plan.block.results]
    may_raise = any(binding.has_effect for binding in plan.block.bindings)
    if not stacked or not may_raise or at_most(1, size) or has_own_sizes(plan.block):
        return emit_plan(plan, size, batches, function)
    stacks = branch(
        value(size) > 0,
        lambda: [y.repeated() for y in emit_plan(plan, size, batches, function)],
        lambda: [ops.zeros_like(Tensor((size, *t.shape), t.dtype)) for t in types],
    )
    return [Mapped(y, type_, size) for y, type_ in zip(stacks, types)]


def emit_plan(plan: Plan, size: Size, batches: Sequence[Value], function: str = "") -> list[Mapped]:
    batcher = Batcher(plan, size, function)
    batcher.batches.update(zip(plan.block.params, batches, strict=True))
    batcher.run(plan.block)
    return list(map(batcher.mapped, plan.block.results))


def has_own_sizes(block: Block) -> bool:
    """Whether the type of a result mentions a size that the block computes."""
    return not set(block.defined()).isdisjoint(leaves_in([type_of(x) for x in block.results]))


def _with_equal_sizes(plan: Plan, size: Size, batches: Sequence[Value]) -> Block:
    """The block, with results that are checked to have the sizes of the first example's."""
    block, builder = plan.block, current()
    shapes = (type_of(x).shape for x in block.results)
    sizes = list(dict.fromkeys(n for shape in shapes for n in shape if plan.varies(n)))
    probe = remove_dead(Block(block.params, block.bindings, tuple(map(atom_of_size, sizes))))
    for binding in filter(is_ordered, probe.bindings):
        problem = "`vmap` cannot do this in a function whose result has a size that depends on data"
        raise UnsupportedError(problem, "Pad the result to one size.", binding.origin.stack)

    def of_the_first() -> list[Value]:
        return splice(probe, [row(x, value(0), p.type) for x, p in zip(batches, block.params)])

    found = branch(value(size) > 0, of_the_first, lambda: [0] * len(sizes))
    first = {n: maximum(ops.as_size(x), 0) for n, x in zip(sizes, found)}

    def conformed(atom: Atom) -> Atom:
        y = Value(atom)
        if not plan.varies(y.type):
            return atom
        maker = next(b for b in block.bindings if atom in b.results)
        with builder.at(maker.origin):
            for n in (n for n in y.shape if n in first):
                ops.require(value(n) == first[n], UNEQUAL, first[n], n)
            return ops.reshape(y, shape=tuple(first.get(n, n) for n in y.shape)).atom

    with builder.block() as tail:
        results = tuple(map(conformed, block.results))
    return Block(block.params, (*block.bindings, *tail), results)
