"""Unroll-and-jam: the copies of a loop's body go through its inner loops together.

    for r in range(2):  # jammed                for k in range(16):
        for k in range(16):              →          b = w[k]                 loaded once
            t += x[r, k] * w[k]                     t0 += x[0, k] * b
                                                    t1 += x[1, k] * b

Each total is then a register, and each load feeds several of them. The listing keeps the short
form; this runs just before the code is written.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from compiler.ir.nodes import Atom, Binding, Block, Const, Var, const, index_var, leaves_in
from compiler.ir.op import Op
from compiler.ir.substitute import Substitution
from compiler.ir.types import INT
from compiler.kernels.evaluate import COMBINE, identity_of
from compiler.lowering.access import walk
from compiler.lowering.loops import LOOP, STORE, with_bodies
from compiler.lowering.loops import loop as plain_loop
from compiler.lowering.steps.nests import totals_for
from compiler.lowering.steps.step import index_of, loops_in
from compiler.ops import astype
from compiler.ops.elementwise import UFUNCS


class _Copy(Substitution):
    """New variables, but the old ids, by which the explorer ties code to its source."""

    def binding(self, old: Binding, blocks: tuple[Block, ...] | None = None) -> Binding:
        return dataclasses.replace(super().binding(old, blocks), id=old.id)


def jam(binding: Binding) -> list[Binding]:
    """The binding, with each jammed loop written out."""
    if not binding.blocks:
        return [binding]
    bodies = ([y for x in block.bindings for y in jam(x)] for block in binding.blocks)
    binding = with_bodies(binding, bodies)
    if not binding.attrs.get("jammed"):
        return [binding]
    (body,), index = binding.blocks, index_of(binding)
    copies = [_Copy({index: Const(k, INT)}, fresh=True) for k in range(binding.attrs["shape"][0])]
    made = list(_together(body.bindings, copies, {index})) if copies else []
    for result, how, term in zip(binding.results, binding.attrs["combine"], body.results):
        total: Atom = const(identity_of(how, result.type.dtype))
        for copy in copies:
            total, operands = Var(result.type), (total, copy.atom(term))
            made.append(_scalar(binding, total, UFUNCS[COMBINE[how]], operands))
        made.append(_scalar(binding, result, astype, (total,)))
    return made


def written_out(kernel: Binding) -> Binding:
    """`jam` for a CPU, whose kernel stays one loop: if need be, of one iteration."""
    if not any(each.attrs.get("jammed") for each in loops_in(kernel)):
        return kernel
    if kernel.attrs.get("jammed"):
        inner = dataclasses.replace(kernel, results=totals_for(kernel.results))
        block = Block((index_var(1),), (inner,), inner.results)
        once = plain_loop(block, 1, kernel.origin, kernel.results, kernel.attrs["combine"])
        kernel = once.with_id(kernel.id)
    return jam(kernel)[0]


def _scalar(loop: Binding, result: Var, op: Op, operands: tuple[Atom, ...]) -> Binding:
    return Binding((result,), op, operands, {}, (), loop.origin, loop.id)


def _together(
    bindings: Sequence[Binding], copies: list[_Copy], varying: set
) -> tuple[Binding, ...]:
    made: list[Binding] = []
    for binding in bindings:
        adds = any(each.op is STORE and each.attrs["combine"] for each in walk(binding))
        if varying.isdisjoint(binding.reads) and not adds:
            made.append(binding)
            continue
        bounds = leaves_in((binding.attrs.get("shape"), binding.attrs.get("start")))
        if binding.op is LOOP and varying.isdisjoint(bounds):
            made.append(_shared_loop(binding, copies, varying))
        else:
            made += [copy.binding(binding) for copy in copies]
        varying.update(binding.results)
    return tuple(made)


def _shared_loop(loop: Binding, copies: list[_Copy], varying: set) -> Binding:
    (body,) = loop.blocks
    inside = _together(body.bindings, copies, varying)
    terms = tuple(term for copy in copies for term in copy.atoms(body.results))
    results = tuple(copy.define(result) for copy in copies for result in loop.results)
    shared = loop.with_attrs(combine=loop.attrs["combine"] * len(copies))
    return dataclasses.replace(shared, results=results, blocks=(Block(body.params, inside, terms),))
