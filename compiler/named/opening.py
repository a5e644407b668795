"""Putting the bodies of `@function` helpers and checkpoints in place of their calls, with names.

A call stays closed if it recurses, is a kernel, or has a registered gradient: the backward pass
does not go through the names inside that one.
"""

from __future__ import annotations

import functools

from ..frontend.arrays.names import Name
from ..ir.builder import current
from ..ir.nodes import Binding, Block, Var
from ..ir.rewriting import inherit
from ..ir.structured import CONTROL, bind_call, call, callees, reachable
from ..ir.substitute import Substitution

MAX_BINDINGS = 20_000  # calls may double at each level


def with_calls_opened(block: Block, names: dict[Var, list[Name]]) -> Block:
    """The variables of the block stay as they are. `names` learns those of the copies."""
    functions, copied = current().functions, 0

    @functools.cache
    def opens(name: str) -> bool:
        callee = functions[name]
        is_plain = bool(callee.body.bindings) and not callee.is_kernel
        return is_plain and name not in reachable(functions, callees(callee))

    def opened(old: Binding) -> list[Binding]:
        nonlocal copied
        if old.op in CONTROL:
            return [old.with_blocks(tuple(map(whole, old.blocks)))]
        if old.op is not call or "rule" in old.attrs or not opens(old.attrs["callee"]):
            return [old]
        body = (callee := functions[old.attrs["callee"]]).body
        if (copied := copied + len(body.bindings)) > MAX_BINDINGS:
            return [old]
        copy = Substitution(bind_call(callee, old.operands).mapping, fresh=True)
        made = list(map(copy.binding, body.bindings))
        results = copy.atoms(body.results)
        made, atoms = inherit(old.results, list(results), made)
        if tuple(atoms) != old.results:  # It only gives back its argument.
            return [old]
        heirs = dict(zip(results, old.results))
        for var, new in copy.mapping.items():
            if var in names and isinstance(new, Var):
                names[heirs.get(new, new)] += names[var]
        return [binding for inner in made for binding in opened(inner)]

    def whole(block: Block) -> Block:
        bindings = tuple(binding for old in block.bindings for binding in opened(old))
        return block if bindings == block.bindings else Block(block.params, bindings, block.results)

    return whole(block)
