"""The pass `Vmap`: it finds the loops over independent examples, and batches their bodies.

    for i in range(n):
        ys[i] = np.tanh(xs[i] @ w)          →          ys = np.tanh(xs @ w)

Such a loop carries nothing but arrays whose row `i` it writes, and which it never reads.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable

from .. import ops
from ..autodiff.steps import watch
from ..ir.builder import Builder, current
from ..ir.module import Module
from ..ir.names import settle_names
from ..ir.nodes import Binding, Block, Function, leaves_in, size_of_atom, type_of
from ..ir.record import record, refuse
from ..ir.structured import carried_through
from ..ir.substitute import Substitution
from ..ir.value import Value
from ..ops.batching import Mapped
from ..ops.indexing import along
from ..ops.keys import TAKE
from .mapping import map_block

DEPENDENT = "an iteration of this loop may read what an earlier one left"


def take_all_the_rows(reads: Iterable[Binding]) -> list[Value]:
    """x[i], for every i  →  x"""
    return [Value(read.operands[0]) for read in reads]


def drop_the_loop(written: Iterable[Mapped]) -> list[Value]:
    """y[i] = v, for every i  →  y = v"""
    # A `v` that differs between the examples already has a row for each.
    return [v.repeated() for v in written]


def _is_at_row(binding: Binding, loop: Binding) -> bool:
    """Whether it reads or writes the whole row at the loop's index, of an array that long."""
    shape, indices = type_of(binding.operands[0]).shape, loop.blocks[0].params[:1]
    fits = shape[:1] == (size_of_atom(loop.operands[0]),) and binding.operands[-1:] == indices
    return fits and binding.attrs["key"] == along(shape, 0, TAKE)


def _row_writes(loop: Binding) -> list[Binding] | None:
    """The write that fills each carried array, if there is nothing else to the carrying."""
    (body,), (params, ends) = loop.blocks, carried_through(loop)
    writes = {b.result: b for b in body.bindings if b.op is ops.update and _is_at_row(b, loop)}
    readers = Counter([*(var for b in body.bindings for var in b.uses), *leaves_in(ends)])
    found = [writes.get(end) for end in ends]  # type: ignore[arg-type]
    for param, write in zip(params, found):
        if write is None or write.operands[0] is not param or write.operands[1] is param:
            return None
        is_whole = type_of(write.operands[1]).shape == param.type.shape[1:]
        if not is_whole or readers[param] > 1 or readers[write.result] > 1:
            return None
    return [write for write in found if write]


def _batch_loop(loop: Binding, writes: list[Binding], function: str) -> list[Value]:
    (body,), size = loop.blocks, size_of_atom(loop.operands[0])
    reads = (b for b in body.bindings if b.op is ops.index and b.operands[0] in body.reads)
    rows = [b for b in reads if _is_at_row(b, loop)]
    gone = {*rows, *writes}
    rest = tuple(b for b in body.bindings if b not in gone)
    block = Block(tuple(b.result for b in rows), rest, tuple(b.operands[1] for b in writes))
    batches = take_all_the_rows(rows)
    made: list[Binding] = []
    if body.params[0] in block.reads:
        block = dataclasses.replace(block, params=(*block.params, body.params[0]))
        examples, made = watch(lambda: ops.iota(size=size))
        batches.append(examples)
    record(take_all_the_rows, function, rows, made, zip(block.params, [x.atom for x in batches]))
    found, made = watch(lambda: map_block(block, size, batches, function))
    stacks, repeats = watch(lambda: drop_the_loop(found))
    guards = [b for b in made[-1:] if b.op is ops.if_ and b.origin is loop.origin]
    record(drop_the_loop, function, [*writes, loop], [*guards, *repeats])
    return stacks


def _batch_loops(block: Block, renaming: Substitution, function: str) -> Block:
    """The innermost loops go first."""
    builder, params = current(), tuple(map(renaming.define, block.params))
    with builder.block() as bindings:
        for old in block.bindings:
            inner = tuple(_batch_loops(each, renaming, function) for each in old.blocks)
            binding = renaming.binding(old, inner)
            is_for = binding.op is ops.for_loop and not binding.attrs["reverse"]
            writes = _row_writes(binding) if is_for else None
            if not writes:
                builder.append(binding)
                if is_for:
                    refuse(drop_the_loop, function, DEPENDENT, binding)
                continue
            with builder.at(binding.origin):
                for var, stack in zip(old.results, _batch_loop(binding, writes, function)):
                    renaming.mapping[var] = stack.named(var.name).atom
    parts = params, tuple(bindings), renaming.atoms(block.results)
    return block if parts == (block.params, block.bindings, block.results) else Block(*parts)


def batch_loops(module: Module) -> Module:
    with Builder(module.functions) as builder:
        for name, old in module.functions.items():
            if (body := _batch_loops(old.body, Substitution(), name)) is not old.body:
                builder.functions[name] = settle_names(Function(name, body, old.is_kernel))
    if builder.functions == dict(module.functions):
        return module
    builder.functions[module.entry] = builder.functions.pop(module.entry)  # it comes last
    return module.replace(functions=builder.functions)
