"""A derivative and its record: the steps of `Gradient` or `Tangent`, sorted by forward block.

The record has each block's steps once, however often the block runs. A walk replays them for
every call and every iteration.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from compiler.autodiff.leaves import as_tree, by_value, from_like
from compiler.autodiff.parts import Part, choose_parts, variables_of
from compiler.gradcheck.compare import tensors
from compiler.ir.cached import memoized
from compiler.ir.interpreter import Path
from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.record import Rewrite, Stage
from compiler.ir.structured import CONTROL, pack
from compiler.ir.types import derivative_types
from compiler.tooling.calls.example import shape_of
from compiler.tooling.ir.walks import bindings_of, operations
from compiler.tooling.text.words import Words

from .names import Names

# Of one run of a block: a forward binding's id and a number, for each level.
Place = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Sweep:
    mode: str  # "reverse" or "forward"
    stage: Stage
    wrt: tuple[str, ...]
    words: Words
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def source(self) -> Module:
        return self.stage.before

    @cached_property
    def parts(self) -> list[Part]:
        return choose_parts(self.wrt, self.source.interface)

    @property
    def directions(self) -> list[str]:
        """The inputs along which forward mode may move."""
        every = (x for part in self.parts for x in tensors(part.type, None, part.text))
        return [name for name, type_, _ in every if type_.is_float]

    def tangents(self, along: int, sizes: Mapping[str, int]) -> list[Any]:
        """One for each part: ones in that direction, and zeros in the others."""
        numbers = itertools.count()

        def tangent(type_: Any) -> Any:
            return np.full(shape_of(type_, sizes), next(numbers) == along, type_.dtype)[()]

        return [as_tree([*map(tangent, derivative_types(x.type))], x.type) for x in self.parts]

    @cached_property
    def inputs(self) -> list[Var]:
        """The variables of the parts, as far as the function reads them."""
        found = variables_of(self.source.main.body)
        return [found[place] for part in self.parts for place in part.inputs if place in found]

    def by_input(self, gradients: Sequence[Any]) -> Iterator[tuple[Var, Any]]:
        found = variables_of(self.source.main.body)
        for part, tree in zip(self.parts, gradients):
            own = [tree] if part.is_whole else from_like(tree, part.type)
            yield from ((found[place], x) for place, x in zip(part.inputs, own) if place in found)

    @property
    def noun(self) -> str:
        return "adjoint" if self.mode == "reverse" else "tangent"

    @memoized
    def names(self, binding: Binding | None = None) -> Names:
        """Those of the statement that holds the binding."""
        found = binding and self.words.statements.get(binding.id)
        statement = found.of(binding) if found and binding else None
        if statement and statement.root is not binding:
            return self.names(statement.root)
        return Names(self.words, self.noun, statement.bindings if statement else ())

    @cached_property
    def blocks(self) -> list[Block]:
        """Every forward block outside kernels."""
        bodies = [function.body for function in self.source.functions.values()]
        control = (b for body in bodies for b in operations(body) if b.op in CONTROL)
        return bodies + [block for binding in control for block in binding.blocks]

    @cached_property
    def _originals(self) -> dict[int, Binding]:
        return {b.id: b for b in bindings_of(self.source)}

    def is_derived(self, binding: Binding) -> bool:
        """Its origin cannot tell: a program that calls `grad` has adjoints of its own."""
        return binding.id not in self._originals

    def forward_of(self, binding: Binding) -> Binding:
        """The binding of the source that one of the derived module is, or is derived from."""
        forward = binding.origin.adjoint_of if self.is_derived(binding) else None
        return self._originals.get((forward or binding).id, binding)

    def place_of(self, path: Path) -> Place:
        return tuple((self.forward_of(b).id, number) for b, number in path)

    def _enclosing(self, block: Block, around: Block | None) -> Iterator[tuple[int, Block | None]]:
        """Each binding's id, and the forward block that it stands in. None is a function's body."""
        for binding in block.bindings:
            yield binding.id, around
            twins = self.forward_of(binding).blocks
            for inner, twin in zip(binding.blocks, twins) if binding.op in CONTROL else ():
                yield from self._enclosing(inner, twin)

    @cached_property
    def _steps(self) -> dict[tuple[str, Block | None], list[Rewrite]]:
        # A step lives where its bindings ended up, if it has any: the adjoint of a loop
        # accumulates both inside its body and after it.
        around = dict(
            x for f in self.source.functions.values() for x in self._enclosing(f.body, None)
        )
        derived = {
            (name, id_): block
            for name, function in self.stage.after.functions.items()
            for id_, block in self._enclosing(function.body, None)
        }
        found = defaultdict(list)
        for rewrite in self.stage.rewrites:
            step, first = rewrite.detail, [(rewrite.function, b.id) for b in rewrite.produced[:1]]
            if step.kind == "save":
                continue
            if first and first[0] in derived:
                found[rewrite.function, derived[first[0]]].append(rewrite)
            elif step.binding is None or step.binding.id in around:
                found[rewrite.function, step.binding and around[step.binding.id]].append(rewrite)
        for own in found.values():  # The record has a product first, and then its factor's mask.
            for k in [k for k, rewrite in enumerate(own) if k and rewrite.detail.masks_a_factor]:
                own[k - 1], own[k] = own[k], own[k - 1]
        return found

    def steps(self, functions: Sequence[str], block: Block | None) -> list[Rewrite]:
        """The steps for one block, as these derived functions hold them."""
        return [rewrite for name in functions for rewrite in self._steps.get((name, block), ())]

    @memoized
    def tracked(self, function: str) -> set[Var]:
        """The forward variables whose derivatives a derived function adds up."""
        steps = [rewrite.detail for rewrite in self.stage.rewrites if rewrite.function == function]
        return {var for step in steps for var in (step.target, *step.owners)}

    @cached_property
    def uses(self) -> Counter[Any]:
        """How often each forward variable is read."""
        reads = (
            (*b.results, *(x for each in b.bindings for x in each.operands)) for b in self.blocks
        )
        return Counter(atom for atoms in reads for atom in atoms)

    @cached_property
    def saved(self) -> set[Var]:
        """The forward variables that go on a tape."""
        tapes = (b for b in bindings_of(self.stage.after) if b.op is pack and self.is_derived(b))
        fields = {x for tape in tapes for x in tape.operands}
        return {var for block in self.blocks for var in block.defined() if var in fields}

    def source_of(self, rewrite: Rewrite) -> str:
        """The rule as it is written. Finding that out takes a millisecond each time."""
        code = getattr(rewrite.code, "__code__", rewrite.code)
        if code not in self.memo:
            self.memo[code] = rewrite.source
        return self.memo[code]


def carried(rewrite: Rewrite) -> dict[Var, list[int | None]]:
    """For the step of a loop or a branch: each forward variable whose derivative it hands on, and
    where that is among its results. A total that nothing reads was dropped, and has no place.
    """
    step, (derived, *_) = rewrite.detail, rewrite.produced
    totals = step.outcome if isinstance(step.outcome, list) else [step.outcome]
    places = [None if var is None else derived.results.index(var) for var in totals]
    return dict(zip(step.owners, by_value(places, [var.type for var in step.owners])))
