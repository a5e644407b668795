"""Which `pack` an `unpack` may read, so that the two can agree on the fields that are batched.

A tape's type says nothing of its fields. So the tapes that may flow into each other form a
*family*, and within a family the records of the same outline are batched alike.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator

from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Var, type_of
from ..ir.structured import bind_call, call, callees, carried_through, if_, pack, reachable
from ..ir.substitute import Substitution
from ..ir.types import TAPE, Tensor, leaf_types

MOST_INLINED = 20_000  # bindings, for one call. Calls that double at each level stay calls.


def is_taped(atom: Atom) -> bool:
    return TAPE in leaf_types(type_of(atom))


def tapes_of(binding: Binding) -> list[Var]:
    return [var for var in (*binding.uses, *binding.results) if is_taped(var)]


def _flows(binding: Binding) -> Iterator[Iterable[Atom]]:
    """Groups of values, such that a tape in one of them may end up in any other."""
    if binding.op is if_:
        yield from zip(binding.results, *(side.results for side in binding.blocks))
    elif not binding.blocks:
        yield (*binding.operands, *binding.results)
    elif binding.operands:  # a loop
        yield from zip(binding.results, binding.operands[1:], *carried_through(binding))


def families(block: Block) -> dict[Var, list[Var]]:
    """For each variable that holds a tape, its family. Relatives get the very same list."""
    found: dict[Var, list[Var]] = {}
    for binding in block.walk():
        for group in _flows(binding):
            tapes = [x for x in group if isinstance(x, Var) and is_taped(x)]
            joined = {id(family): family for family in (found.setdefault(x, [x]) for x in tapes)}
            largest = max(joined.values(), key=len, default=[])
            for family in joined.values():
                if family is not largest:
                    largest += family
                    found.update(dict.fromkeys(family, largest))
    return found


def fields_of(binding: Binding) -> tuple[Atom, ...]:
    """What a `pack` or an `unpack` has on its tape."""
    return binding.operands if binding.op is pack else binding.results


def outline(binding: Binding) -> Hashable:
    """What a `pack` and its `unpack` have in common, although they name their sizes differently."""
    return tuple(
        tuple((t.dtype, t.ndim) if isinstance(t, Tensor) else t for t in leaf_types(type_of(x)))
        for x in fields_of(binding)
    )


def with_tapes_in_sight(block: Block) -> Block:
    """Inlines the calls that take or give a tape, but for those of a recursion."""
    functions = current().functions

    @functools.cache
    def length(name: str) -> float:
        called = callees(functions[name])
        if name in reachable(functions, called):
            return float("inf")
        return sum(1 for _ in functions[name].body.walk()) + sum(map(length, called))

    def is_inlined(binding: Binding) -> bool:
        is_plain_call = binding.op is call and list(binding.attrs) == ["callee"]
        if not is_plain_call or not tapes_of(binding):
            return False
        return 0 < length(binding.attrs["callee"]) <= MOST_INLINED

    def emit(block: Block, copy: Substitution) -> tuple[Atom, ...]:
        for old in block.bindings:
            if is_inlined(old):
                callee = functions[old.attrs["callee"]]
                inside = Substitution(bind_call(callee, copy.atoms(old.operands)).mapping, True)
                copy.mapping.update(zip(old.results, emit(callee.body, inside)))
            else:
                current().append(copy.binding(old, tuple(nested(b, copy) for b in old.blocks)))
        return copy.atoms(block.results)

    def nested(block: Block, copy: Substitution) -> Block:
        params = tuple(map(copy.define, block.params))
        with current().block() as bindings:
            results = emit(block, copy)
        return Block(params, tuple(bindings), results)

    return nested(block, Substitution()) if any(map(is_inlined, block.walk())) else block
