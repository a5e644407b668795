"""Store-to-load forwarding: a read of part of an input sees the writes before it, with no copy.

    keys_1 = updated(keys, i, k)
    past = keys_1[:n]                →        past[j] = k if j == i else keys[j]

An input is never written in place, so the write would otherwise copy the whole of a cache.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ... import ops
from ...ir.module import Module
from ...ir.nodes import Binding, Var, type_of
from ...ir.op import value
from ...ir.rewriting import rewrite_bindings
from ...ir.sizes import at_most
from ...ir.value import Value
from ...kernels.build import compute, load, load_broadcast, select
from ...ops.indexing import addressing
from ...ops.keys import TAKE, Span, whole

SMALL = 1024  # elements, which are quicker to copy
MOST_WRITES = 32  # that one read looks through


def forward_writes(module: Module) -> Module:
    before = _writes_before(module)
    if not before:
        return module
    seen: dict[int, Binding] = {}  # the writes, on their operands as they are now

    def visit(binding: Binding) -> tuple[Callable[..., Any], Any] | None:
        if binding.id not in before:
            return None
        if binding.op is ops.update:
            seen[binding.id] = binding
            return leave_the_write_to_its_readers, leave_the_write_to_its_readers(binding)
        writes = [seen[id_] for id_ in before[binding.id]]
        return read_through_writes, read_through_writes(binding, writes)

    return rewrite_bindings(module, visit)


def leave_the_write_to_its_readers(write: Binding) -> Value:
    """updated(x, i, v)   →   x, and a check of i"""
    x, _, *indices = map(Value, write.operands)
    addressing(x, indices, write.attrs["key"])
    return x


def read_through_writes(read: Binding, writes: Sequence[Binding]) -> Value:
    """updated(x, i, v)[j]   →   v if j == i else x[j]"""
    x, *indices = map(Value, read.operands)
    shape, position = addressing(x, indices, read.attrs["key"])
    lookups = list(map(_lookup, writes))

    def element(*at: Value) -> Value:
        place = list(map(value, position(*at)))
        found = ops.cast(load(x, *place), x.dtype)
        for lookup in lookups:
            found = lookup(place, found)
        return found

    return compute(shape, element)


def _lookup(write: Binding) -> Callable[[list[Value], Value], Value]:
    """From a place in the array and what was there, to what is there after the write."""
    (x, v, *indices), key = map(Value, write.operands), write.attrs["key"]
    shape, position = addressing(x, indices, key)
    corner = position(*[value(0)] * len(shape))

    def lookup(place: list[Value], old: Value) -> Value:
        tests, at, axes = [], [], zip(place, corner, x.shape)
        for entry in key:
            i, start, extent = (0, 0, 1) if entry is None else next(axes)
            if entry is TAKE:
                tests.append(i == start)
                continue
            at.append(i - start)
            if entry is not None and entry != whole(extent):
                tests += i >= start, i < value(start) + entry.size
        is_hit = functools.reduce(operator.and_, tests) if tests else True
        return select(is_hit, lambda: ops.cast(load_broadcast(v, at), x.dtype), lambda: old)

    return lookup


def _is_a_box(write: Binding) -> bool:
    steps = (entry.step for entry in write.attrs["key"] if isinstance(entry, Span))
    return all(step == 1 for step in steps) and not any(
        type_of(i).shape for i in write.operands[2:]
    )


def _writes_before(module: Module) -> dict[int, tuple[int, ...]]:
    """For the writes that need not be made, and for their readers: the ids of those up to it."""
    body = module.main.body
    constants = (b.result for b in body.bindings if b.op is ops.constant)
    chains: dict[Any, tuple[Binding, ...]] = dict.fromkeys((*body.params, *constants), ())
    readers: dict[Var, list[Binding]] = defaultdict(list)
    for binding in body.bindings:
        for var in binding.uses:
            readers[var].append(binding)
        if binding.op is ops.update and (chain := chains.get(binding.operands[0])) is not None:
            is_large = not at_most(binding.result.type.size, SMALL)
            if is_large and len(chain) < MOST_WRITES and _is_a_box(binding):
                chains[binding.result] = (*chain, binding)

    def needs_all(var: Var, reader: Binding) -> bool:
        is_part = reader.op is ops.index or (reader.op is ops.update and reader.result in chains)
        return not is_part or var in reader.operands[1:]

    written = [var for var, chain in chains.items() if chain]
    needed = (x for x in written if x in body.results or any(needs_all(x, b) for b in readers[x]))
    copied = {chains[var][0] for var in needed}  # Once there is a copy, the rest happen in place.
    return {
        binding.id: tuple(write.id for write in chains[var])
        for var in written
        if chains[var][0] not in copied
        for binding in (chains[var][-1], *readers[var])
    }
