"""Each loop of a module has a name of its own, by which a step finds it.

    i, j, k    i1, j1    i2, k1        in the order of the program
    i_outer, j_start, i1j1             what a step makes is named after the loop that it was given

So a step changes no name in another kernel. The name is a note on the loop, since its index is a
variable that the earlier stages still show.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...ir.module import Module
from ...ir.names import RESERVED, identifier, is_index, variables
from ...ir.nodes import Binding, Function, Var
from ...ir.structured import for_loop
from ..loops import LOOP, PRODUCT, with_bodies


def index_names(loop: Binding) -> tuple[str, ...]:
    return loop.attrs.get("index_names") or tuple(x.name or "i" for x in loop.blocks[0].params)


def name_of(loop: Binding) -> str:
    return loop.attrs.get("flat_name") or index_names(loop)[0]


def collapsed_name(names: Sequence[str]) -> str:
    """i, j  →  ij.    i_outer, j_outer  →  i_outer_j_outer"""
    return ("_" if any("_" in name for name in names) else "").join(names)


class LoopNames:
    def __init__(self, module: Module) -> None:
        self.taken = {*RESERVED, *(x for f in module.functions.values() for x in _names_in(f))}
        self.counts = Counter[str]()
        self.of: dict[Var, str] = {}  # An index keeps its name if its loop is written again.

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self.taken:
            self.counts[hint] += 1
            name = f"{hint}{self.counts[hint]}"
        self.taken.add(name)
        return name

    def given(self, binding: Binding, prefix: str = "", around: tuple[str, ...] = ()) -> Binding:
        """The binding with a name for each of its loops, but those of the GEMM routine."""
        if not binding.blocks or binding.op is PRODUCT:
            return binding
        if binding.op is LOOP:
            (index,), hint = binding.blocks[0].params, name_of(binding).rstrip("0123456789")
            hint = next((x for x in (hint, *"ijklpqrs") if x not in around), hint)
            if index not in self.of:
                self.of[index] = self.fresh(identifier(prefix + hint))
            binding, around = binding.with_attrs(index_names=(self.of[index],)), (*around, hint)
        bodies = ([self.given(x, prefix, around) for x in b.bindings] for b in binding.blocks)
        return with_bodies(binding, bodies)


def _names_in(function: Function) -> set[str]:
    """The names that a kernel's loops must leave alone."""
    counters = {x.blocks[0].params[0] for x in function.body.walk() if x.op is for_loop}
    kept = (var for var in variables(function.body) if var in counters or not is_index(var))
    return {str(var.name) for var in kept} | {symbol.name for symbol in function.symbols}
