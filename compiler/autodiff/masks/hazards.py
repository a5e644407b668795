"""Where a zero derivative might not stay zero. Only there is a mask tracked, and applied.

Note [What may be non-finite]. What the program computes is judged by its ops' traits, on the ranges
of their operands. Of its data nothing is known, so we go by what the program does with it: data may
be NaN or infinite where the program chooses to discard it (a *strict* mask), and infinite where it
goes into a softmax or a distribution function. Elsewhere it is taken to be finite, since a NaN
would reach the result anyway.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from enum import Flag, auto
from typing import Any

import numpy as np

from ... import ops
from ...ir.cached import cached
from ...ir.nodes import Atom, Binding, Block, Const, Var, leaves_in, type_of
from ...ir.op import Trait
from ...ir.structured import for_loop, if_, pack, unpack
from ...ir.types import is_differentiable
from .dataflow import Dataflow, leading_up_to

_ORDER = (ops.less, ops.less_equal, ops.greater, ops.greater_equal)
_POLES = Trait.POLE | Trait.LOG_POLE
# The sets of variables that a nested block takes over from the code around it.
_FROM_BEFORE = ("varied", "data", "infinite", "undefined", "maybe_not_finite", "fragile")
_FROM_AFTER = ("levelled", "slowly_levelled", "before_vertical", "before_singular")


class Masks(Flag):
    """Which masks are applied."""

    NONE = 0
    DISCARDED = auto()  # rule 1
    INFINITE = auto()  # rule 2
    ALL = DISCARDED | INFINITE


class Hazards:
    """For a block that is differentiated by `inputs`, and for what it calls.

    If it is a copy of code that `outer` has seen, `like` are the variables of its results there.
    """

    def __init__(
        self,
        block: Block,
        inputs: Iterable[Var],
        outer: Hazards | None = None,
        like: Sequence[Atom] = (),
    ) -> None:
        self.block, self.inputs, self.outer, self.like = block, list(inputs), outer, like
        known, before = (outer.flow.ranges, []) if outer else ({}, leading_up_to(block))
        self.flow: Dataflow = Dataflow(block, known, before)

    def _inherited(self, name: str) -> list[Any]:
        if self.outer is None:
            return []
        known = getattr(self.outer, name)
        if name in _FROM_AFTER:
            return [x for x, old in zip(self.block.results, self.like) if old in known]
        return [var for var in (*self.block.params, *self.block.reads) if var in known]

    def signature(self, variables: Iterable[Atom]) -> tuple:
        """All that is known of these, such as a function's parameters and result."""
        sets = [getattr(self, name) for name in (*_FROM_BEFORE, *_FROM_AFTER)]
        return tuple(var in found for var in variables for found in sets)

    def _with(self, traits: Trait) -> Iterator[Binding]:
        return (binding for binding, own in self.flow.traits.items() if own & traits)

    def _nonlinear_operands(self, traits: Trait) -> Iterator[Atom]:
        for binding in self._with(traits):
            yield from (x for k, x in enumerate(binding.operands) if k not in binding.op.linear_in)

    # What may be non-finite.

    @cached
    def varied(self) -> set[Var]:
        return self.flow.downstream([*self.inputs, *self._inherited("varied")])

    @cached
    def data(self) -> set[Var]:
        """What is made from arguments and outside arrays."""
        given = [x for x in (*self.block.params, *self.block.reads) if isinstance(x, Var)]
        given = [x for x in given if is_differentiable(x.type)]
        if self.outer is not None:
            given = self._inherited("data")
        elif len(given) == 1 and getattr(given[0].type, "shape", None) == ():
            asks = any(b.op in (ops.isnan, ops.isinf, ops.isfinite) for b in self.flow.bindings)
            given = given if asks else []  # the one point at which the derivative is wanted
        arrays = (b for b in self.flow.bindings if b.op is ops.constant)
        return self.flow.downstream(
            [*given, *(b.result for b in arrays if b.attrs["data"].external)]
        )

    def _given(self, test: Any) -> Iterator[Var]:
        """The variables that take in a constant of which `test` holds."""
        for binding in self.flow.traits:
            atoms = (*binding.operands, *(x for block in binding.blocks for x in block.results))
            numbers = [x.value for x in atoms if isinstance(x, Const) and is_differentiable(x.type)]
            if binding.op is ops.constant:
                found = test(binding.attrs["data"].array).any()
            else:
                found = any(not math.isfinite(x) and test(x) for x in numbers)
            if found:
                yield from binding.results
                yield from (param for block in binding.blocks for param in block.params)

    def _scaled_infinities(self) -> Iterator[Var]:
        """Such as `scores / temperature` in a softmax, where a score of -inf means "never"."""
        flow = self.flow

        def is_scaling(var: Var) -> bool:
            binding = flow.definitions.get(var)
            if binding is None or binding.op not in (ops.multiply, ops.divide):
                return False
            shapes = [type_of(x).shape for x in binding.operands]
            return bool(flow.traits[binding] & Trait.POLE) or (not all(shapes) and any(shapes))

        def hands_on(var: Var) -> bool:
            traits = flow.traits.get(flow.definitions.get(var), Trait.FORWARDS)  # type: ignore[arg-type]
            return Trait.FORWARDS in traits or is_scaling(var)

        exponents = (b.operands[0] for b in flow.traits if b.op is ops.exp)
        takers = [*self._nonlinear_operands(Trait.TAKES_INFINITY)]
        takers += filter(flow.shifted_by_maximum, exponents)
        for var in flow.upstream(filter(hands_on, takers), hands_on):
            if is_scaling(var) and all(isinstance(x, Var) for x in flow.definitions[var].operands):
                yield var

    @cached
    def infinite(self) -> set[Var]:
        made = (z for binding in self._with(Trait.OVERFLOWS | _POLES) for z in binding.results)
        start = [*made, *self._given(np.isinf), *self._scaled_infinities()]

        def may_be(var: Var) -> bool:
            return not self.flow.range_of(var).is_bounded

        start = [*filter(may_be, start), *self._inherited("infinite")]
        return self.flow.downstream(start, may_be, past_divisors=False)

    @cached
    def undefined(self) -> set[Var]:
        """What may be NaN, or have a derivative that is not finite although it is itself."""
        start = [*self._given(np.isnan), *self._inherited("undefined")]
        for binding in self._with(Trait.VERTICAL | Trait.LOG_POLE):
            negative = any(self.flow.range_of(x).low < 0 for x in binding.operands)
            if not self.varied.isdisjoint(binding.results) or (negative and binding.op.kind):
                start += binding.results
        start += (binding.result for binding in self.flow.traits if "rule" in binding.attrs)
        return self.flow.downstream(start)

    @cached
    def maybe_not_finite(self) -> set[Var]:
        """What the program itself may make non-finite, in its value or its derivative."""
        flow, hides = self.flow, Trait.LEVELS_OFF | Trait.SATURATES | Trait.FORWARDS

        def is_no_product(var: Var) -> bool:
            return getattr(flow.definitions.get(var), "op", None) is not ops.matmul

        # An infinity that has been hidden is left to rule 2, and not followed into later layers.
        hidden = flow.downstream(
            [*self.infinite, *self._inherited("maybe_not_finite")], is_no_product
        )
        spoiled = (  # as sin(inf) is
            z
            for binding, traits in flow.traits.items()
            if not traits & hides and not self.infinite.isdisjoint(binding.operands)
            for z in binding.results
            if z not in self.infinite
        )
        return self.undefined | hidden | flow.downstream(spoiled)

    # Rule 1.

    def is_suspect(self, atom: Atom, strict: bool) -> bool:
        if isinstance(atom, Const):
            return is_differentiable(atom.type) and not math.isfinite(atom.value)
        return atom in self.maybe_not_finite or (strict and atom in self.data)

    def may_give_nan(self, binding: Binding, position: int, strict: bool) -> bool:
        """Whether the rule for this operand might turn a zero into NaN."""
        traits = self.flow.traits.get(binding, Trait.FINITE)
        if Trait.FORWARDS in traits and binding.op.vjp is not None:
            return False
        if position not in binding.op.linear_in:
            return any(self.is_suspect(z, strict) for z in binding.results)
        others = (x for k, x in enumerate(binding.operands) if k != position)
        return bool(traits & Trait.POLE) or any(self.is_suspect(x, strict) for x in others)

    @cached
    def fragile(self) -> set[Var]:
        """The variables whose adjoints may come to a rule that may give NaN under a strict mask."""
        start = self._inherited("fragile")
        for binding in self.flow.traits:
            if binding.op.vjp or "rule" in binding.attrs:
                varied = (k for k, x in enumerate(binding.operands) if x in self.varied)
                if any(self.may_give_nan(binding, k, strict=True) for k in varied):
                    start += binding.results
        return self.flow.downstream(start)

    def adjoint_needs_mask(self, var: Atom, strict: bool) -> bool:
        return (strict or var in self.maybe_not_finite) and var in self.fragile

    def _before(self, traits: Trait, name: str) -> set[Var]:
        start = [x for x in self._nonlinear_operands(traits) if x in self.varied]
        start += (x for b in self.flow.traits if "rule" in b.attrs for x in b.operands)
        return self.flow.upstream([*start, *self._inherited(name)])

    @cached
    def before_vertical(self) -> set[Var]:
        """The variables whose adjoints may be infinite, although every value is finite."""
        return self._before(Trait.VERTICAL, "before_vertical")

    @cached
    def before_singular(self) -> set[Var]:
        """The variables whose tangents may come to a derivative that is not finite."""
        return self._before(Trait.SINGULAR, "before_singular")

    @cached
    def aranges(self) -> set[Atom]:
        return {binding.result for binding in self.flow.bindings if binding.op is ops.iota}

    def is_chosen(self, binding: Binding, position: int) -> bool:
        """Whether a selection may be there to leave out data, or is only a bend like `maximum`."""
        if binding.op is not ops.where:
            return False
        test = self.flow.definitions.get(binding.operands[0])
        if test is not None and test.op in _ORDER:
            return binding.operands[position] not in test.operands
        return (
            test is None or test.op is not ops.equal or not self.flow.maximum_of(test.operands[0])
        )

    def fills(self, write: Binding) -> bool:
        """Whether it is `y[i] = ...` in a loop over `i`, on a `y` that starts out harmless."""
        array, position = write.operands[0], leaves_in([write.operands[2:], write.attrs["key"]])
        while array in self.flow.loops:
            loop, start = self.flow.loops[array]
            if loop.op is not for_loop or loop.blocks[0].params[0] not in position:
                break
            array = start
        return array not in self.fragile

    @cached
    def tapes_need_masks(self) -> bool:
        """One answer for all tapes, since the code that reads one cannot tell who wrote it."""
        if self.outer is not None:
            return self.outer.tapes_need_masks
        bindings = self.flow.bindings
        strict = any(binding.op in (ops.where, if_) for binding in bindings)
        return any(self.adjoint_needs_mask(b.result, strict) for b in bindings if b.op is pack)

    @cached
    def tangent_tapes_need_masks(self) -> bool:
        if self.outer is not None:
            return self.outer.tangent_tapes_need_masks
        tapes = (b.operands[0] for b in self.flow.bindings if b.op is unpack)
        return not self.before_singular.isdisjoint(tapes)

    # Rule 2.

    def _is_carried_divisor(self, x: Any) -> bool:
        readers = (self.flow.definitions.get(z) for z in self.flow.onward.get(x, ()))
        return x in self.flow.loops and any(b and b.op is ops.divide for b in readers)

    def _levelled(self, traits: Trait, name: str, into: Any) -> set[Var]:
        # A carried divisor, as in Newton's `a / x`, hides no infinity: it hands that on.
        start = [x for x in self._nonlinear_operands(traits) if not self._is_carried_divisor(x)]
        start += self._inherited(name)
        return self.flow.upstream([x for x in start if x in self.infinite and into(x)], into)

    @cached
    def levelled(self) -> set[Var]:
        """What may be infinite, and go into an op that is flat there."""
        flat = Trait.LEVELS_OFF | Trait.SATURATES
        return self._levelled(flat, "levelled", self.infinite.__contains__)

    @cached
    def slowly_levelled(self) -> set[Var]:
        """Those of them where a pole may make up for the flatness, as in `1 / (1 / x)`."""

        def is_slow(var: Var) -> bool:
            binding = self.flow.definitions.get(var)
            if binding is None or var not in self.infinite:
                return var in self.infinite
            if binding.op is ops.power:
                exponent = self.flow.range_of(binding.operands[1])
                return exponent.low <= 1
            is_square = binding.op is ops.multiply and len(set(binding.operands)) == 1
            return not is_square and binding.op not in (ops.exp, ops.exp2, ops.expm1)

        # A root or a logarithm undoes a power or an exponential, as in `exp(-log(1 / x))`.
        tamed = self.levelled.intersection(
            self._nonlinear_operands(Trait.VERTICAL | Trait.LOG_POLE)
        )
        slow = self._levelled(Trait.LEVELS_OFF, "slowly_levelled", is_slow)
        return slow | self.flow.upstream(tamed, self.infinite.__contains__)

    def meets_infinity(self, binding: Binding, position: int) -> bool:
        """Whether the rule for this operand may multiply by an infinity that is hidden later."""
        traits = self.flow.traits.get(binding, Trait.FINITE)
        if self.levelled.isdisjoint(binding.results) or Trait.LOG_POLE in traits:
            return False
        if "rule" in binding.attrs or traits & (Trait.OVERFLOWS | Trait.POLE):
            return True
        if Trait.FORWARDS in traits:
            return False
        factors = [x for k, x in enumerate(binding.operands) if k != position]
        if position not in binding.op.linear_in:
            factors = list(binding.operands)
        scaled = binding.result in self._scaled and any(x in self.data for x in factors)
        return scaled or any(x in self.infinite or _is_infinity(x) for x in factors)

    @cached
    def _scaled(self) -> set[Var]:
        return set(self._scaled_infinities())

    def pole_may_cancel(self, binding: Binding, position: int) -> bool:
        """Whether the derivative may be anything at all where this operand is 0."""
        has_pole = Trait.POLE in self.flow.traits.get(binding, Trait.FINITE)
        is_linear = position in binding.op.linear_in
        return has_pole and not is_linear and binding.result in self.slowly_levelled


def _is_infinity(atom: Atom) -> bool:
    return isinstance(atom, Const) and is_differentiable(atom.type) and math.isinf(atom.value)
