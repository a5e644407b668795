"""Where a float32 model becomes float64, which doubles its memory and slows all that follows.

    scores = q @ k.T / np.sqrt(d)        `np.sqrt` gives a float64, and NumPy promotes to that

What follows from such a place is float64 too, and is no further cause. A float64 scalar or input
that it meets is one: once the first is mended, that would do the same.
"""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

import numpy as np

from compiler import ops
from compiler.errors import Stack
from compiler.tooling.ir import (
    Atom,
    Binding,
    Block,
    Const,
    Module,
    Tensor,
    bindings_of,
    memoized,
    type_of,
)

from .program import Program


class Widening(NamedTuple):
    binding: Binding
    cause: Atom | None  # the operand that is too wide; None if the conversion is asked for

    @property
    def line(self) -> int:
        return self.binding.origin.stack[-1].line


def _is(atom: Any, dtype: type) -> bool:
    type_ = type_of(atom)
    return isinstance(type_, Tensor) and type_.dtype == dtype and not type_.weak


def _promotes(atom: Atom, binding: Binding) -> bool:
    is_operand = binding.op.kind == "elementwise" and binding.op is not ops.astype
    wide_integers = (np.int32, np.int64, np.uint32, np.uint64) if is_operand else ()
    return any(_is(atom, dtype) for dtype in (np.float64, *wide_integers))


class _Search:
    def __init__(self, module: Module) -> None:
        self.widened: set[Atom] = set()  # the values that could have been float32
        self.inputs: set[Atom] = set()
        self.definitions: dict[Atom, Binding] = {}
        self.by_place: dict[Stack, list[Binding]] = {}
        for binding in bindings_of(module):
            self.by_place.setdefault(binding.origin.stack, []).append(binding)
        self.found: list[Widening] = []

    def block(self, block: Block) -> None:
        for binding in block.bindings:
            self.definitions.update(dict.fromkeys(binding.results, binding))
            if binding.op is ops.field and binding.operands[0] in self.inputs:
                self.inputs.update(binding.results)
            (self.nested if binding.blocks else self.plain)(binding)

    def nested(self, binding: Binding) -> None:
        """The last of a loop's operands, parameters and results are what it carries."""
        for block in binding.blocks:
            starts = () if binding.op is ops.if_ else binding.operands[::-1]
            self.widened.update(p for p, x in zip(block.params[::-1], starts) if x in self.widened)
            self.block(block)
            ends = zip(binding.results[::-1], block.results[::-1])
            self.widened.update(result for result, x in ends if x in self.widened)

    def plain(self, binding: Binding) -> None:
        operands, wide = binding.operands, [x for x in binding.results if _is(x, np.float64)]
        follows = any(x in self.widened for x in operands)
        starts = any(_is(x, np.float32) for x in operands) and any(x.type.shape for x in wide)
        if not follows and not starts:
            return
        self.widened.update(binding.results if not starts else wide)
        if (
            binding.op is ops.call
            or not binding.origin.stack
            or not any(x.type.shape for x in wide)
        ):
            return
        causes = [x for x in operands if x not in self.widened and _promotes(x, binding)]
        if follows:
            causes = [x for x in causes if self.is_surely_wide(x, binding)]
        if causes or not follows:
            self.found.append(Widening(binding, next(iter(causes), None)))

    def is_surely_wide(self, atom: Atom, reader: Binding) -> bool:
        """Whether it is not merely made to match, as by `np.zeros_like` or inside `np.mean`."""
        if isinstance(atom, Const):
            return all(b.op is reader.op for b in self.by_place[reader.origin.stack])
        made = self.definitions.get(atom)
        is_apart = made is not None and made.origin.stack != reader.origin.stack
        return atom in self.inputs or (is_apart and not type_of(atom).shape)


@memoized
def widenings(program: Program) -> dict[int, Widening]:
    """By the id of the binding."""
    search, module = _Search(program.source), program.source
    readers: dict[Atom, set[Stack | None]] = {}
    for function in module.functions.values():
        (search.inputs if function is module.main else search.widened).update(function.params)
        search.block(function.body)
        blocks = [function.body, *(x for b in function.body.walk() for x in b.blocks)]
        for block in blocks:
            places = [(x, b.origin.stack) for b in block.bindings for x in b.operands]
            for atom, place in (*places, *((x, None) for x in block.results)):
                readers.setdefault(atom, set()).add(place)
    # `x += y` and many of NumPy's functions work in float64, and give a float32 again.
    lasting = {
        binding.origin.stack
        for var, binding in search.definitions.items()
        if var in search.widened
        and _is(var, np.float64)
        and (readers.get(var, {None}) - {binding.origin.stack})
    }
    by_place: dict[Stack, Widening] = {}
    for each in search.found:
        place = each.binding.origin.stack
        if place in lasting and (place not in by_place or by_place[place].cause is None):
            by_place[place] = _with_cause(each, search)
    return {each.binding.id: each for each in by_place.values()}


def _with_cause(found: Widening, search: _Search) -> Widening:
    """A product or a join first converts its narrow operand, and only then meets the wide one."""
    place = found.binding.origin.stack
    if found.cause is not None:
        return found
    readers = (b for b in search.by_place.get(place, ()) if found.binding.results[0] in b.operands)
    others = (x for b in readers for x in b.operands if x not in search.widened)
    return found._replace(cause=next((x for x in others if _is(x, np.float64)), None))


def written_as(found: Widening) -> str | None:
    """The user's own words for the cause, if the place is an operator or a store."""
    binding = found.binding
    try:
        node = ast.parse(f"({binding.origin.stack[-1].text})", mode="eval").body
    except SyntaxError:
        return None
    if isinstance(node, ast.Subscript):  # `out[i] = ...`
        return ast.unparse(node.value)
    if not isinstance(node, ast.BinOp) or len(binding.operands) != 2:
        return None
    return ast.unparse(node.left if binding.operands[0] is found.cause else node.right)
