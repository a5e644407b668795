"""The names that a reader knows: the user's own, before the compiler made them unique."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping

from ..ir.names import identifier, is_index
from ..ir.nodes import Block, Var
from ..ir.structured import make_tuple

_NUMBERED = re.compile(r"(.+)_\d+")
_SUFFIXED = re.compile(r"(.+)_(adjoint|tangent|saved)(?:_so_far)?(?:_\d+)?")


class UserNames:
    """Called with `speed_1_adjoint`, it gives `speed_adjoint`, unless the user wrote `speed_1`."""

    def __init__(self, block: Block) -> None:
        sources = {id(at.source): at.source for b in block.walk() for at in b.origin.stack}
        text = "\n".join(line for source in sources.values() for line in source.lines)
        self.written = {*re.findall(r"\w+", text), *(str(var.name) for var in block.params)}
        pair = [x for b in block.bindings[-1:] if b.op is make_tuple for x in b.operands]
        self.results = {getattr(x, "name", None) for x in (*block.results, *pair)}

    def __call__(self, name: str) -> str:
        if name in self.written:
            return name
        if name in self.results and re.fullmatch(r"out_\d+", name):
            return "result"  # the user has an `out` too
        if found := _SUFFIXED.fullmatch(name):
            return self(found[1]) + ("" if found[2] == "saved" else f"_{found[2]}")
        found = _NUMBERED.fullmatch(name)
        is_renamed = found and (found[1] in self.written or found[1] == "tape")
        return self(found[1]) if found and is_renamed else name


def index_names(block: Block, taken: Collection[str]) -> dict[Var, str]:
    """A name for each index, which differs from those `taken` and from the indices around it."""
    names: dict[Var, str] = {}

    def visit(block: Block, around: set[str], given: Mapping[Var, str]) -> None:
        for var in filter(is_index, block.defined()):
            hint = identifier(given.get(var) or var.name or "i")
            numbered = (f"{hint}_{k}" for k in itertools.count(1))
            candidates = itertools.chain([hint], "ijklpqrs" * (len(hint) == 1), numbered)
            names[var] = next(x for x in candidates if x not in around and x not in taken)
            around = around | {names[var]}
        for binding in block.bindings:
            for inner in binding.blocks:  # `Schedule` gives each loop a name of its own
                visit(inner, around, dict(zip(inner.params, binding.attrs.get("index_names", ()))))

    visit(block, set(), {})
    return names
