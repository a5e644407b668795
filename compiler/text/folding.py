"""Which scalars of lowered code are written where they are read, and not on a line of their own.

    t0 = x[i, k]
    t1 = w[k, j]                     total += x[i, k] * w[k, j]
    t2 = t0 * t1
    total += t2

The text must still tell the truth about the code: nothing moves into a loop or past a write, and
no arithmetic is written twice.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any

from ..ir.nodes import Atom, Binding, Block, Var, leaves_in
from ..ir.structured import call, check, if_
from ..ir.types import Tensor
from ..kernels.ops import LOAD
from .expressions import Expr, leaf

LONGEST = 8  # operations and loads in an expression that is put into another


def is_nameless(var: Var) -> bool:
    """Whether it is a temporary, or is named after one."""
    return var.name is None or re.fullmatch(r"t\d+(_\w+)?", var.name) is not None


def is_scalar(var: Var) -> bool:
    return isinstance(var.type, Tensor) and not var.type.shape


def _writes(binding: Binding) -> bool:
    return binding.op is call or (binding.has_effect and binding.op not in (LOAD, check))


class Folding:
    """For a block and those inside it. Arrays that it only takes from outside never change."""

    def __init__(self, block: Block) -> None:
        self.definitions: dict[Any, Binding] = {}  # of the scalars that get no line
        self.choices: set[Binding] = set()  # branches that read `a if test else b`
        self._sizes: dict[Any, int] = {}
        self._changing: set[Any] = set()
        for binding in block.walk():
            self._changing.update(binding.results, *(inner.params for inner in binding.blocks))
            if binding.op.write and not binding.results:
                self._changing.update(binding.operands[:1])
        self._fold(block)

    def expression(self, atom: Atom) -> Expr:
        return self.applied(self.definitions[atom]) if atom in self.definitions else leaf(atom)

    def applied(self, binding: Binding) -> Expr:
        type_ = binding.results[0].type if len(binding.results) == 1 else None
        operands = tuple(map(self.expression, _operands(binding)))
        return Expr(binding.op, operands, binding.attrs, type_)

    def parts(self, atoms: Sequence[Atom]) -> list[Binding]:
        """The bindings that are written as part of these values."""
        found = [self.definitions[atom] for atom in atoms if atom in self.definitions]
        return found + [part for binding in found for part in self.parts(_operands(binding))]

    def _fold(self, block: Block) -> None:
        bindings, end = block.bindings, len(block.bindings)
        readers: dict[Any, list[int]] = defaultdict(list)
        pinned = set(leaves_in([x for x in block.results if not isinstance(x, Var)]))
        for position, binding in enumerate(bindings):
            for inner in binding.blocks:
                self._fold(inner)
                pinned.update(inner.reads)
            if binding.op is if_ and self._is_choice(binding):
                self.choices.add(binding)
            sizes = [x for x in binding.operands if not isinstance(x, Var)]
            pinned.update(leaves_in([sizes, *binding.attrs.values()]))
            pinned.update(x for var in binding.results for x in var.size_leaves)
            for atom in binding.operands:
                readers[atom].append(position)
        for atom in block.results:
            readers[atom].append(end)
        candidates = self._short_enough(bindings, readers, pinned)
        writes = [0, *accumulate(map(_writes, bindings))]  # before each position
        written_at = list(range(end + 1))
        for position, binding in reversed(candidates.items()):
            last = max(written_at[k] for k in readers[binding.result])
            if writes[last] == writes[position] or self._changing.isdisjoint(_loaded(binding)):
                self.definitions[binding.result], written_at[position] = binding, last

    def _is_choice(self, branch: Binding) -> bool:
        inner = (binding for block in branch.blocks for binding in block.bindings)
        has_no_lines = all(b.results and b.results[0] in self.definitions for b in inner)
        return has_no_lines and len(branch.results) == 1 and is_scalar(branch.result)

    def _short_enough(
        self, bindings: Sequence[Binding], readers: dict[Any, list[int]], pinned: Collection[Any]
    ) -> dict[int, Binding]:
        """By position, those that may be written in their readers, if no write is in the way."""
        found = {}
        for position, binding in enumerate(bindings):
            op = binding.op
            is_plain = op is LOAD or (op.infer and not op.write and not binding.has_effect)
            if len(binding.results) != 1 or not (is_plain or binding in self.choices):
                continue
            var, inner = binding.result, sum(self._sizes.get(x, 0) for x in _operands(binding))
            times = len(readers[var])
            is_once = times == 1 or (times > 1 and op is LOAD and not inner)
            is_free = is_scalar(var) and is_nameless(var) and var not in pinned
            if is_free and is_once and inner < LONGEST:
                found[position], self._sizes[var] = binding, inner + 1
        return found


def _operands(binding: Binding) -> tuple[Atom, ...]:
    """A choice has its test and its two values."""
    return (*binding.operands, *(x for block in binding.blocks for x in block.results))


def _loaded(binding: Binding) -> list[Atom]:
    inner = (each for block in binding.blocks for each in block.walk())
    return [each.operands[0] for each in (binding, *inner) if each.op is LOAD]
