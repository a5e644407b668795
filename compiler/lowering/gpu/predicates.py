"""Predication: a barrier must not stand in a branch that only some threads of a block take.

    if i < n:                                   if i < n:
        row[j] = x[i, j]                            row[j] = x[i, j]
        barrier()                   →           barrier()
        y[i, j] = row[0]                        if i < n:
                                                    y[i, j] = row[0]

So the test moves inwards, onto whatever touches memory. The other threads go through the motions.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

from ... import ops
from ...errors import ScheduleError
from ...ir.nodes import Atom, Binding, Block, Origin, Var, const, leaves_in, type_of
from ...ir.op import Op
from ...ir.polynomials import leaves_of
from ...ir.structured import if_
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ...kernels.ops import LOAD
from ..access import walk
from ..grids import ALL_THREADS, IS_FIRST, SCRATCH, SYNC, THREAD_AXES, axis_of, is_collective
from ..loops import LOOP, STORE, with_bodies, written
from ..steps.names import name_of
from ..steps.nests import when
from ..steps.step import extent_of, index_of


def keep_threads_together(kernel: Binding) -> Binding:
    """if i < n: a; barrier(); b  →  if i < n: a;  barrier();  if i < n: b"""
    fetches = (each for each in walk(kernel) if axis_of(each) == ALL_THREADS)
    (made,) = _Predicator({tile for each in fetches for tile in written(each)}).visit(kernel)
    return made


class _Predicator:
    def __init__(self, tiles: set[Var]) -> None:
        self.tiles = tiles  # which any thread may read anywhere
        self.divergent: set[object] = set()  # what may differ between the threads of a block

    def visit(self, binding: Binding) -> list[Binding]:
        if binding.op is IS_FIRST or (binding.op is SCRATCH and binding.attrs["owners"]):
            self.divergent.update(binding.results)
        if not self.divergent.isdisjoint(binding.reads):
            self.divergent.update(binding.results)
        if not is_collective(binding):
            return [binding]
        if binding.op is if_ and binding.operands[0] in self.divergent:
            return self.visit_all(self.both_sides(binding, None))
        if binding.op is LOOP and not self.divergent.isdisjoint(leaves_of(extent_of(binding))):
            problem = f"threads wait for each other inside `{name_of(binding)}`"
            problem += ", but its length differs between them"
            advice = "Bind the loops around it to blocks, or leave those inside it unbound."
            raise ScheduleError(problem, advice, binding.origin.stack)
        if axis_of(binding) in THREAD_AXES:
            self.divergent.add(index_of(binding))
        return [with_bodies(binding, [self.visit_all(block.bindings) for block in binding.blocks])]

    def visit_all(self, bindings: Iterable[Binding]) -> list[Binding]:
        return [made for binding in bindings for made in self.visit(binding)]

    def both_sides(self, branch: Binding, outer: Atom | None) -> list[Binding]:
        """An `if` without the `if`: one side after the other, and then a choice of results."""
        (test,), origin, made = branch.operands, branch.origin, []
        for block, negated in zip(branch.blocks, (False, True)):
            taken = test
            if block.bindings and negated:
                made.append(_apply(ops.logical_not, [taken], origin))
                taken = made[-1].result
            if block.bindings and outer is not None:
                made.append(_apply(ops.logical_and, [outer, taken], origin))
                taken = made[-1].result
            made += self.predicated(block, taken)
        for result, *sides in zip(branch.results, *(block.results for block in branch.blocks)):
            choice = tuple(Block((), (), (side,)) for side in sides)
            made.append(Binding((result,), if_, (test,), {}, choice, origin))
        return made

    def predicated(self, block: Block, test: Atom) -> list[Binding]:
        made: list[Binding] = []
        for position, run in itertools.groupby(enumerate(block.bindings), self.group):
            last, bindings = zip(*run)
            if position is None:
                later = (*(x.uses for x in block.bindings[last[-1] + 1 :]), block.results)
                made.append(_under(test, bindings, set(leaves_in(later))))
            else:
                made += self.for_every_thread(bindings[0], test)
        return made

    def group(self, numbered: tuple[int, Binding]) -> int | None:
        """None for what must be guarded, so that neighbours of that kind share one `if`."""
        position, binding = numbered
        is_free = binding.op is SCRATCH or is_collective(binding) or self.is_harmless(binding)
        return position if is_free else None

    def is_harmless(self, binding: Binding) -> bool:
        """A GPU's arithmetic never traps, so only memory and time are at stake."""
        return not any(
            each.op is STORE
            or (each.op is LOAD and each.operands[0] not in self.tiles)
            or (each.op is LOOP and not isinstance(extent_of(each), int))
            for each in walk(binding)
        )

    def for_every_thread(self, binding: Binding, test: Atom) -> list[Binding]:
        if binding.op is SYNC or axis_of(binding) == ALL_THREADS or not is_collective(binding):
            return [binding]
        if binding.op is if_:
            return self.both_sides(binding, test)
        return [with_bodies(binding, [self.predicated(binding.blocks[0], test)])]


def _apply(op: Op, operands: Sequence[Atom], origin: Origin) -> Binding:
    assert op.infer is not None
    return Binding((Var(op.infer(*map(type_of, operands))),), op, tuple(operands), {}, (), origin)


def _under(test: Atom, bindings: Sequence[Binding], needed: set[Var]) -> Binding:
    """`if test: bindings`. What is needed later is zero for the threads that skip them."""
    results = tuple(var for binding in bindings for var in binding.results if var in needed)
    renaming = Substitution({var: Var(var.type, var.name, var.low, var.high) for var in results})
    inside = tuple(
        dataclasses.replace(
            renaming.binding(x), results=tuple(renaming.mapping.get(v, v) for v in x.results)
        )
        for x in bindings
    )
    zeros = tuple(_zero(var.type) for var in results)
    branch = when(test, (inside, renaming.atoms(results)), zeros, bindings[0].origin)
    return dataclasses.replace(branch, results=results)


def _zero(type_: Tensor) -> Atom:
    zero = type_.dtype.type(0)
    return const(zero.item() if type_.weak else zero)
