"""What the phases of Fuse share: a walk over branches and loops, and notes for the record."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.record import record
from ...ir.substitute import Substitution
from ...kernels.ops import is_kernel
from ...rewrite.dead_code import needed_for

Rule = Callable[..., Any]


@dataclass
class Notes:
    function: str
    # Why an array was not computed where it is read. Only the last walk knows if it stays.
    stored_because: dict[Var, tuple[Rule, str]] = field(default_factory=dict)


def inside_out(rewrite: Callable[[Block], Block], block: Block) -> Block:
    """Rewrites the blocks of branches and loops, and then the block that holds them."""
    bindings = [
        binding
        if is_kernel(binding) or not binding.blocks
        else binding.with_blocks(tuple([inside_out(rewrite, inner) for inner in binding.blocks]))
        for binding in block.bindings
    ]
    return rewrite(with_bindings(block, bindings))


def with_bindings(
    block: Block, bindings: Iterable[Binding], results: tuple[Atom, ...] | None = None
) -> Block:
    parts = tuple(bindings), block.results if results is None else results
    return block if parts == (block.bindings, block.results) else Block(block.params, *parts)


def replacements(old: Binding, renaming: Substitution) -> list[tuple[Var, Atom]]:
    """The results of `old` for which something else now stands. A new variable takes the name."""
    pairs = [(var, renaming.mapping[var]) for var in old.results if var in renaming.mapping]
    for var, atom in pairs:
        if isinstance(atom, Var) and not atom.settled:
            atom.name = var.name
    return pairs


def remove_unused(block: Block, notes: Notes) -> Block:
    """t = f(x), which nothing reads   →   nothing"""
    kept = needed_for(block.results, block.bindings)
    if len(kept) < len(block.bindings):
        alive = set(kept)
        record(remove_unused, notes.function, [b for b in block.bindings if b not in alive])
    return with_bindings(block, kept)
