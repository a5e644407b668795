"""Dropping the check from each load that cannot miss.

    compute(n, lambda i: if_then_else(i > 0, x[i - 1], 0.0))

`i - 1 < n` follows from the range of `i`, and `i - 1 >= 0` from the test. A kernel with no check
left can raise no error, so Fuse is free to move it.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from ... import ops
from ...ir.module import Module
from ...ir.names import is_index
from ...ir.nodes import Atom, Binding, Block, Const, Var, index_var, size_of_atom, type_of
from ...ir.op import Op
from ...ir.polynomials import Opaque, Size
from ...ir.record import record
from ...ir.sizes import at_most, maximum
from ...ir.substitute import Substitution
from ...ir.types import INT
from ...kernels.ops import LOAD

MAX_FACTS = 16


def margin_of(op: Op, operands: Sequence[Atom]) -> Size | None:
    if not op.on_ints.margin or any(type_of(x) != INT for x in operands):
        return None
    return op.on_ints.margin(*map(size_of_atom, operands))


def drop_proven_checks(module: Module) -> Module:
    functions = dict(module.functions)
    for name, function in module.functions.items():
        bindings = list(function.body.walk())
        if any(binding.op is LOAD and binding.attrs["checked"] for binding in bindings):
            definitions: dict[Atom, Binding] = {v: b for b in bindings for v in b.results}
            body = _Prover(name, definitions).block(function.body, ())
            functions[name] = dataclasses.replace(function, body=body)
    return module.replace(functions=functions)


def drop_proven_check(load: Binding, facts: Sequence[Size], ranges: Substitution) -> Binding:
    """x[i], where i is sure to be in range   →   the same read, with no check"""
    array, *indices = load.operands
    known = [ranges.size(fact) for fact in (0, *facts)]
    for index, extent in zip(map(size_of_atom, indices), type_of(array).shape):
        for margin in map(ranges.size, (index, extent - 1 - index)):
            if not any(at_most(fact, margin) for fact in known):
                return load
    return dataclasses.replace(load, attrs={"checked": False})


class _Prover:
    def __init__(self, function: str, definitions: Mapping[Atom, Binding]) -> None:
        self.function, self.definitions = function, definitions
        self.ranges = Substitution()  # for some indices, a stand-in with a tighter bound

    def block(self, block: Block, facts: tuple[Size, ...]) -> Block:
        """`facts` are sizes that the tests around the block show to be at least 0."""
        for index in filter(is_index, block.params):
            self.narrow(index)
        bindings = tuple([self.binding(binding, facts) for binding in block.bindings])
        return block if bindings == block.bindings else Block(block.params, bindings, block.results)

    def narrow(self, index: Var) -> None:
        """An index below `max(n - m + 1, 0)` is below `n - m + 1`, or its loop would not run."""
        assert index.low == 0 and index.high is not None
        extent = self.ranges.size(index.high + 1)
        match getattr(extent, "factor", None):
            case Opaque("max", sizes) if 0 in sizes:
                extent = maximum(*(size for size in sizes if size != 0))
        if extent != index.high + 1:
            self.ranges.mapping[index] = index_var(extent)

    def binding(self, old: Binding, facts: tuple[Size, ...]) -> Binding:
        if old.op is LOAD and old.attrs["checked"]:
            new = drop_proven_check(old, facts, self.ranges)
            if new is not old:
                record(drop_proven_check, self.function, [old], [new])
            return new
        inner = []
        for side, taken in zip(old.blocks, (True, False)):
            learnt = _facts(old.operands[0], taken, self.definitions) if old.op is ops.if_ else ()
            known = (*itertools.islice(learnt, MAX_FACTS), *facts)[:MAX_FACTS]
            inner.append(self.block(side, known))
        return old.with_blocks(tuple(inner))


def _facts(
    test: Atom, holds: bool, definitions: Mapping[Atom, Binding], depth: int = 8
) -> Iterator[Size]:
    """What follows if the test holds, or if it fails."""
    made = definitions.get(test)
    if made is None or depth == 0 or type_of(test).dtype != bool:
        return
    if (margin := margin_of(made.op, made.operands)) is not None:
        yield margin if holds else -margin - 1
        return
    if made.op in (ops.equal, ops.not_equal) and all(type_of(x) == INT for x in made.operands):
        a, b = map(size_of_atom, made.operands)
        if holds == (made.op is ops.equal):
            yield from (a - b, b - a)
        else:  # an index that is not at its end is at least one step from it
            yield from (gap - 1 for gap in (a - b, b - a) if at_most(0, gap))
        return
    both = (ops.logical_and, ops.bitwise_and) if holds else (ops.logical_or, ops.bitwise_or)
    parts: list[tuple[Atom, bool]] = []
    if made.op in both or made.op is ops.astype:
        parts = [(x, holds) for x in made.operands]
    elif made.op in (ops.logical_not, ops.invert):
        parts = [(made.operands[0], not holds)]
    elif made.op is ops.if_:  # Python's `a and b` is `b if a else a`, and `a or b` its mirror
        (first,), position = made.operands, made.results.index(test)
        sides = [side.results[position] for side in made.blocks]
        second, otherwise = sides if holds else sides[::-1]
        if otherwise is first or (isinstance(otherwise, Const) and otherwise.value != holds):
            parts = [(first, holds), (second, holds)]
    for part, outcome in parts:
        yield from _facts(part, outcome, definitions, depth - 1)
