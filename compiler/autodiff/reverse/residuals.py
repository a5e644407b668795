"""What a backward block needs from its forward block, and how it gets it.

A backward block is first written as if it could read the forward block's variables. Those that
it turns out to read are the residuals: the forward block packs them on a tape, and the backward
block starts by unpacking it. Slices of arrays that are still there are taken again instead.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.structured import field, pack, unpack
from ...ir.substitute import Substitution
from ...ir.types import TAPE, Tensor
from ...rewrite.dead_code import remove_dead
from .adjoints import Adjoints

FREE = (ops.constant, ops.index, ops.transpose, ops.reshape, ops.broadcast_to, ops.iota, field)


def save_on_tape() -> None:
    """The forward pass saves the values that the backward pass will read."""


def pruned(block: Block) -> Block:
    """A derivative without its dead code. Its reads cannot fail where the original's did not."""
    return remove_dead(block, lambda b: not b.results and not b.blocks)


@contextmanager
def inside(sweep: Adjoints, block: Block) -> Iterator[list[Binding]]:
    """Collects the adjoint of a nested block, which leaves the outer adjoints as they were."""
    outer = sweep.adjoints, sweep.taped
    sweep.adjoints = {var: sweep.of(var) for var in sweep.active_among(block.reads)}
    sweep.taped = {*sweep.taped, *block.defined()}
    try:
        with current().block() as bindings:
            yield bindings
    finally:
        sweep.adjoints, sweep.taped = outer


def packing(fields: Sequence[Atom], owner: Binding | None) -> Binding:
    origin = owner.origin if owner else current().origin
    return Binding((Var(TAPE, "tape"),), pack, tuple(fields), {}, (), origin)


def with_parts(
    old: Binding, results: Sequence[Var], operands: Sequence[Atom], blocks: Sequence[Block]
) -> Binding:
    """`old` with more results and operands, and other blocks."""
    more = (*old.results, *results), old.op, (*old.operands, *operands)
    return Binding(*more, old.attrs, tuple(blocks), old.origin, old.id)


def _is_scalar(var: Var) -> bool:
    return isinstance(var.type, Tensor) and not var.type.shape


def _retaken(forward: Sequence[Binding], lost: set[Var], outer: Collection[Var]) -> list[Binding]:
    """The bindings that cost nothing, and whose operands the backward block has anyway."""
    found = []
    for binding in forward:
        on_integers = binding.op.kind == "elementwise" and all(
            _is_scalar(var) and var.type.dtype.kind == "i"
            for var in (*binding.results, *binding.uses)
        )
        # An array of an enclosing loop would have to be saved whole, on each of its iterations.
        at_hand = (v not in lost and (v not in outer or _is_scalar(v)) for v in binding.uses)
        if (binding.op in FREE or on_integers) and all(at_hand):
            found.append(binding)
            lost.difference_update(binding.results)
    return found


def split_residuals(
    forward: Sequence[Binding], params: Sequence[Var], backward: Block, outer: Collection[Var]
) -> tuple[list[Var], list[Binding]]:
    """The variables that the tape must hold, and the forward bindings to run again."""
    lost = {*params, *(var for binding in forward for var in binding.results)}
    again = _retaken(forward, lost, outer)
    needs = remove_dead(
        Block((), tuple(again), tuple(v for v in backward.reads if isinstance(v, Var))),
        lambda _: False,
    )
    return [var for var in needs.reads if var in lost], list(needs.bindings)


def reading_tape(
    backward: Block,
    tape: Var | None,
    fields: Sequence[Var],
    again: Sequence[Binding],
    renaming: Substitution,
    suffix: str = "_saved",
) -> Block:
    """`backward`, on its own copies of the forward variables, which `renaming` learns."""
    params = tuple(map(renaming.define, backward.params))
    origin = current().origin
    first: list[Binding] = []
    renaming.fresh = True
    # What is taken again never reads the tape, but it may give a saved array its size.
    sizes = {leaf for var in fields for leaf in var.size_leaves}
    gives_a_size = any(not sizes.isdisjoint(binding.results) for binding in again)
    early, late = (again, ()) if gives_a_size else ((), again)
    first += map(renaming.binding, early)
    if tape is not None and fields:
        copies = tuple(map(renaming.define, fields))
        first.append(Binding(copies, unpack, (tape,), {}, (), origin))
    first += map(renaming.binding, late)
    renaming.fresh = False
    for var in (*fields, *(var for binding in again for var in binding.results)):
        if var.name and var.type != TAPE:
            renaming.mapping[var].name = var.name + suffix
    rest = [renaming.binding(binding) for binding in backward.bindings]
    return Block(params, (*first, *rest), renaming.atoms(backward.results))
