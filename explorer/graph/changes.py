"""What a pass changed, found from the modules on its two sides. Every mark comes from here.

Only the functions that the entry reaches count: a function that nothing calls is in no picture.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from compiler import ops
from compiler.tooling.ir import CONTROL, Binding, Block, Module, operations
from compiler.tooling.records import Rewrite, Stage


def reached(module: Module) -> dict[str, list[Binding]]:
    """The operations of the entry, and of each function that it leads to."""
    found: dict[str, list[Binding]] = {}
    names = [module.entry]
    for name in names:
        if name not in found:
            found[name] = list(operations(module.functions[name].body))
            names += [b.attrs["callee"] for b in found[name] if b.op is ops.call]
    return found


def by_id(module: Module) -> dict[int, Binding]:
    return {b.id: b for bindings in reached(module).values() for b in bindings}


def copies(rewrite: Rewrite) -> dict[int, int]:
    """The ids of the operations that a rewrite moved into a loop, each with that of its copy."""

    def key(b: Binding) -> Hashable:
        return b.op, id(b.origin), *(getattr(var.type, "ndim", None) for var in b.results)

    made = defaultdict(list)
    for loop in (b for b in rewrite.produced if b.op is ops.for_loop):
        for binding in operations(*loop.blocks):
            made[key(binding)].append(binding.id)
    consumed = operations(Block((), rewrite.consumed, ()))
    return {b.id: made[key(b)].pop(0) for b in consumed if made[key(b)]}


@dataclass(frozen=True)
class Changes:
    before: dict[int, Binding]
    after: dict[int, Binding]
    # An operation that was rewritten in place is in both.
    removed: frozenset[int]
    added: frozenset[int]


def changes_of(stage: Stage) -> Changes:
    before, after = by_id(stage.before), by_id(stage.after)
    both = before.keys() & after.keys()
    rewritten = {id_ for id_ in both if _form(before[id_]) != _form(after[id_])}
    removed, added = (frozenset(side.keys() - both | rewritten) for side in (before, after))
    return Changes(before, after, removed, added)


def _form(binding: Binding) -> tuple[object, ...]:
    """All but its operands, which change whenever a value that it reads is replaced."""
    inside = () if binding.op in CONTROL else [b.id for x in binding.blocks for b in x.walk()]
    return binding.op, len(binding.operands), len(binding.results), inside
