"""Perfect nests: loops in which nothing follows the next loop, so that they can trade places.

    for i in range(n):
        s = scale[i]                 between two loops: moves along, and stays inside `i`
        for j in range(m):
            y[i, j] = s * x[i, j]    the body

A guard, such as `if i < n:` after a split, may stand between two loops too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from ... import ops
from ...ir.nodes import Atom, Binding, Block, Origin, Var, atom_of_size, const, type_of
from ...ir.polynomials import Size
from ...ir.structured import if_
from ...ir.types import BOOL, Tensor
from ...kernels.evaluate import identity_of
from ..loops import LOOP, is_array
from .step import loops_in

Body = tuple[tuple[Binding, ...], tuple[Atom, ...]]  # bindings, and the terms of the totals


def identities(combine: Sequence[str], terms: Sequence[Atom]) -> tuple[Atom, ...]:
    return tuple(const(identity_of(how, type_of(x).dtype)) for how, x in zip(combine, terms))


def totals_for(terms: Sequence[Atom]) -> tuple[Var, ...]:
    return tuple(Var(Tensor((), type_of(term).dtype)) for term in terms)


def is_below(index: Size, extent: Size, origin: Origin) -> Binding:
    operands = (atom_of_size(index), atom_of_size(extent))
    return Binding((Var(BOOL),), ops.less, operands, {}, (), origin)


def when(test: Atom, body: Body, otherwise: tuple[Atom, ...], origin: Origin) -> Binding:
    """An `if` with one side. If it is not taken, its results are `otherwise`."""
    blocks = (Block((), *body), Block((), (), otherwise))
    results = tuple(Var(type_of(atom)) for atom in otherwise)
    return Binding(results, if_, (test,), {}, blocks, origin)


def guarded(body: Body, index: Size, extent: Size, loop: Binding) -> Body:
    """A loop's body, made to do nothing and add nothing when the index is past the extent."""
    test = is_below(index, extent, loop.origin)
    guard = _guard(test.result, body, loop)
    return (test, guard), guard.results


def _guard(test: Atom, body: Body, loop: Binding) -> Binding:
    bindings, terms = body
    for k, (term, total) in enumerate(zip(terms, totals_for(terms))):
        if type_of(term) != total.type:  # a Python number: both sides must have one type
            attrs = {"dtype": total.type.dtype, "weak": False}
            bindings += (Binding((total,), ops.astype, (term,), attrs, (), loop.origin),)
            terms = (*terms[:k], total, *terms[k + 1 :])
    return when(test, (bindings, terms), identities(loop.attrs["combine"], terms), loop.origin)


def around(
    body: Body, index: Var, extent: Size, like: Binding, results: tuple[Var, ...]
) -> Binding:
    """A loop that runs as another does, and is named by its index."""
    attrs = {name: x for name, x in like.attrs.items() if name not in ("index_names", "flat_name")}
    attrs |= {"shape": (extent,), "start": 0}
    return Binding(results, LOOP, (), attrs, (Block((index,), *body),), like.origin)


@dataclass(frozen=True)
class Nest:
    loops: tuple[Binding, ...]
    between: tuple[tuple[Binding, int], ...]  # each with the number of loops around it

    @property
    def body(self) -> Body:
        (block,) = self.loops[-1].blocks
        return block.bindings, block.results

    def first(self, count: int) -> Nest:
        return Nest(self.loops[:count], tuple(x for x in self.between if x[1] < count))

    def flattened(self) -> Body:
        """What runs for each point of all the loops together."""
        return self._wrap(self.body, [binding for binding, _ in self.between])

    def in_order(self, order: Sequence[Binding]) -> Binding:
        """The nest with its loops in that order."""
        position = {loop: k for k, loop in enumerate(order)}
        body = self.body
        for k, loop in reversed(list(enumerate(order))):
            here = [
                x for x, n in self.between if max(map(position.__getitem__, self.loops[:n])) == k
            ]
            body = self._wrap(body, here)
            results = totals_for(body[1]) if k else self.loops[0].results
            blocks = (Block(loop.blocks[0].params, *body),)
            body = (dataclasses.replace(loop, results=results, blocks=blocks),), results
        return body[0][0]

    def _wrap(self, body: Body, between: Sequence[Binding]) -> Body:
        for binding in reversed(between):
            if binding.op is if_ and loops_in(binding):
                guard = _guard(binding.operands[0], body, self.loops[0])
                body = (guard,), guard.results
            else:
                body = (binding, *body[0]), body[1]
        return body


def perfect_nest(outermost: Binding) -> Nest:
    """The longest perfect nest that starts at this loop."""
    loops, between = [outermost], list[tuple[Binding, int]]()
    combine, (block,) = outermost.attrs["combine"], outermost.blocks
    while block.bindings:
        *before, last = block.bindings
        if last.results != block.results or not all(map(_may_move, before)):
            break
        between += [(binding, len(loops)) for binding in before]
        if last.op is LOOP and last.attrs["combine"] == combine:
            loops.append(last)
        elif last.op is if_ and _is_guard(last, combine):
            between.append((last, len(loops)))
        else:
            break
        block = last.blocks[0]
    return Nest(tuple(loops), tuple(between)).first(len(loops))


def _may_move(binding: Binding) -> bool:
    return not (binding.has_effect or loops_in(binding) or any(map(is_array, binding.results)))


def _is_guard(branch: Binding, combine: Sequence[str]) -> bool:
    otherwise = branch.blocks[1]
    return not otherwise.bindings and otherwise.results == identities(combine, branch.results)
