"""Takes the scaffolding away: what the front end emitted in case it was needed, and was not.

    for i in range(n):               `t` is carried out of the loop, since later code might read
        t = x[i]; total += t         it. If none does, the loop carries only `total`.

The user's own unused code stays, for dead code elimination to find in front of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from compiler.ir.builder import current
from compiler.ir.nodes import Binding, Block, leaves_in
from compiler.ir.structured import CONTROL, if_, while_loop


def prune(bindings: Sequence[Binding], results: Iterable[Any], ours: set[int]) -> list[Binding]:
    needs: dict[Any, list[Any]] = {}
    pending = list(leaves_in(tuple(results)))
    _link(bindings, ours, needs, pending)
    live: set[Any] = set()
    while pending:
        var = pending.pop()
        if var not in live:
            live.add(var)
            pending.extend(needs.get(var, ()))
    return _rebuild(bindings, ours, live)


def _columns(binding: Binding) -> list[tuple[Any, ...]]:
    """Each result, with the operand, parameter and block results that exist only for it."""
    if binding.op is if_:
        return list(zip(binding.results, *(block.results for block in binding.blocks)))
    (body,), count = binding.blocks, len(binding.results)
    parts = binding.operands, body.params, body.results
    return list(zip(binding.results, *(part[len(part) - count :] for part in parts)))


def _link(bindings: Iterable[Binding], ours: set[int], needs: dict, roots: list[Any]) -> None:
    for binding in bindings:
        if binding.id in ours and binding.op in CONTROL:
            roots.extend(leaves_in(binding.operands[0]))
            for column in _columns(binding):
                needs[column[0]] = list(leaves_in(column))
                if binding.op is not if_:
                    needs[column[2]] = [column[0]]
            if binding.op is while_loop:
                roots.extend(leaves_in(binding.blocks[0].results[0]))
            for block in binding.blocks:
                _link(block.bindings, ours, needs, roots)
        elif binding.id in ours and not binding.has_effect:
            needs.update(dict.fromkeys(binding.results, list(binding.reads)))
        else:
            roots.extend(binding.reads)


def _rebuild(bindings: Iterable[Binding], ours: set[int], live: set[Any]) -> list[Binding]:
    kept = []
    for binding in bindings:
        if binding.id in ours and binding.op in CONTROL:
            binding = _narrow(binding, ours, live)
            idle = not binding.results and not any(block.bindings for block in binding.blocks)
            if not idle or binding.op is while_loop:
                kept.append(binding)
        elif binding.id not in ours or binding.has_effect or not live.isdisjoint(binding.results):
            kept.append(binding)
    return kept


def _narrow(binding: Binding, ours: set[int], live: set[Any]) -> Binding:
    wanted = [var in live for var in binding.results]

    def pick(items: tuple[Any, ...]) -> tuple[Any, ...]:
        head = len(items) - len(wanted)
        return (*items[:head], *(item for item, keep in zip(items[head:], wanted) if keep))

    is_loop = binding.op is not if_
    blocks = tuple(
        Block(
            pick(block.params) if is_loop else (),
            tuple(_rebuild(block.bindings, ours, live)),
            pick(block.results),
        )
        for block in binding.blocks
    )
    operands = pick(binding.operands) if is_loop else binding.operands
    narrowed = replace(binding, results=pick(binding.results), operands=operands, blocks=blocks)
    current().definitions.update(dict.fromkeys(narrowed.results, narrowed))
    return narrowed
