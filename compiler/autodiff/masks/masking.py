"""Applying masks: what the two sweeps call around each rule."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Function, Var, type_of
from ...ir.op import Trait
from ...ir.types import TAPE, Tensor
from ...ir.value import Value
from ...kernels.ops import COMPUTE, LOAD
from ..activity import rule_for
from ..steps import Journal, watch
from .formulas import ALL, NONE, Mask, where
from .hazards import Hazards, Masks
from .kinks import Sides
from .patterns import PATTERNS, Link, anywhere, each_matrix, of_contribution, selected, union


def discarded() -> None:
    """The result does not use these entries, so they pass nothing back, not even 0 * inf."""


def unmoved() -> None:
    """These entries are constants, so their tangents stay 0, however steep the op is there."""


def infinite() -> None:
    """These entries are infinite, and the result is flat there, so they pass nothing on."""


class Masking:
    """The masks of one derivative of a block."""

    def __init__(self, hazards: Hazards, sides: Sides, rules: Masks, journal: Journal) -> None:
        self.hazards, self.sides, self.rules, self.journal = hazards, sides, rules, journal
        self.slots: dict[Hashable, Any] = {}  # what each loop and function has been found to need
        self._tests: dict[Hashable, Any] = {}

    def within(
        self, block: Block, inputs: Iterable[Var], like: Sequence[Atom], sides: Sides
    ) -> Masking:
        """For a callee or a kernel's body, whose results stand for `like`."""
        inner = copy.copy(self)
        inner.sides = sides
        inner.hazards = Hazards(block, inputs, self.hazards, like)
        return inner

    def rule_for(self, binding: Binding, position: int) -> Callable[..., Any] | None:
        if binding.op.one_sided and binding.result in self.sides:
            return binding.op.one_sided[self.sides[binding.result]][position]
        return rule_for(binding, position)

    # Whether a mask is worth knowing.

    def wants_back(self, var: Atom, strict: bool = True) -> bool:
        return Masks.DISCARDED in self.rules and self.hazards.adjoint_needs_mask(var, strict)

    def wants_onward(self, var: Atom) -> bool:
        return Masks.DISCARDED in self.rules and var in self.hazards.before_singular

    @property
    def tapes_back(self) -> bool:
        return Masks.DISCARDED in self.rules and self.hazards.tapes_need_masks

    @property
    def tapes_onward(self) -> bool:
        return Masks.DISCARDED in self.rules and self.hazards.tangent_tapes_need_masks

    def signature(self, f: Function) -> Hashable:
        """All that the derivative of a callee depends on, of what is around its calls."""
        known = self.hazards.signature([*f.params, *f.body.results])
        return f.name, self.rules, self.tapes_back, self.tapes_onward, known

    def of_adjoint(self, var: Atom, type_: Any, mask: Mask) -> Mask:
        return mask if mask != ALL and type_ != TAPE and self.wants_back(var, mask.strict) else ALL

    def of_tangent(self, var: Atom, type_: Any, mask: Mask) -> Mask:
        return mask if mask != ALL and type_ != TAPE and self.wants_onward(var) else ALL

    # Where it goes.

    def back(self, binding: Binding, position: int, masks: Sequence[Mask], so_far: Mask) -> Mask:
        """The mask of an operand's contribution, from those of the results."""
        op, hazards = binding.op, self.hazards
        if so_far == ALL or not self.wants_back(binding.operands[position]):
            return ALL
        if op is ops.update and position == 0 and hazards.fills(binding):
            return masks[0]
        found = []
        for result, mask in enumerate(masks):
            link = Link(binding, position, result, so_far, hazards.aranges)
            carry = PATTERNS[op.pattern].back
            strict = mask.strict or hazards.is_chosen(binding, position)
            if op.selects is None:
                found.append(mask if mask == NONE else carry(link, mask))
            elif not self.wants_back(binding.operands[position], strict):
                return ALL
            elif op.pattern == "reduction":
                found.append(carry(link, mask) & selected(binding, position))
            else:
                found.append(carry(link, (mask & selected(binding, position)).as_strict(strict)))
        return union(found)

    def onward(self, binding: Binding, masks: dict[int, Mask], result: int = 0) -> Mask:
        """The mask of a result's tangent, from those of the varied operands, by position."""
        if not (self.wants_onward(binding.results[result]) or self.is_singular(binding)):
            return ALL
        found = NONE
        for position, mask in masks.items():
            link = Link(binding, position, result, found)
            found |= PATTERNS[binding.op.pattern].onward(link, mask & selected(binding, position))
        return found

    # What it does to a contribution.

    def _test(self, mask: Mask) -> tuple[Value, bool]:
        """It is computed once in each block."""
        block = current().bindings
        if (id(block), mask) not in self._tests:
            self._tests[id(block), mask] = *mask.as_test(), block
        return self._tests[id(block), mask][:2]

    def _where(self, mask: Mask, x: Value, otherwise: Any = 0) -> Value:
        test, holds = self._test(mask)
        return np.where(test, x, otherwise) if holds else np.where(test, otherwise, x)

    def _note(self, why: Any, step: tuple, mask: Mask, x: Value, outcome: Value, made: Any) -> None:
        test, holds = self._test(mask)
        self.journal.note("mask", why, step[0], step[1], (x, test), outcome, made, keeps=holds)

    def _apply(self, why: Any, step: tuple, mask: Callable[[], Mask], x: Value) -> Value:
        """`x`, with zeros outside the mask, as one step of `(binding, target)`."""

        def emit() -> tuple[Mask, Value]:
            found = mask()
            return found, x if found == ALL else self._where(found, x)

        (found, outcome), made = watch(emit)
        if found != ALL:
            self._note(why, step, found, x, outcome, made)
        return outcome

    def pass_back(
        self, binding: Binding, position: int, g: Any, masks: Sequence[Mask], apply_rule: Any
    ) -> Value | None:
        """The contribution that `apply_rule(*operands)` gives, of the entries that have one."""
        operands, hazards = list(map(Value, binding.operands)), self.hazards
        step, pattern = (binding, binding.operands[position]), binding.op.pattern
        mask = masks[-1]
        if len(masks) > 1 and not pattern:  # any result may send it anywhere
            mask = union([anywhere(m, z.type.shape) for m, z in zip(masks, binding.results)])
        may_give_nan = mask != ALL and hazards.may_give_nan(binding, position, mask.strict)
        if pattern == "product" and self._meets_infinity(binding, position):
            finite = functools.partial(self._finite, binding, position, g == 0)
            return self._product(infinite, binding, position, lambda: mask & finite(), apply_rule)
        if pattern == "product" and may_give_nan:
            return self._product(discarded, binding, position, lambda: mask, apply_rule)
        link = Link(binding, position, len(binding.results) - 1)
        if may_give_nan and binding.op.has_many_results and pattern == "matrices":
            # Its rule inverts the matrix, and a singular one would be an error.
            unit = np.eye(operands[0].shape[-1], dtype=operands[0].dtype)
            operands[0] = self._where(each_matrix(link, mask), operands[0], unit)
        x = apply_rule(*operands)
        if x is None:
            return None
        if may_give_nan:
            x = self._apply(discarded, step, lambda: of_contribution(link, mask), x)
        if self._scales_by_choice(binding) and binding.result in hazards.before_vertical:
            x = self._apply(discarded, step, lambda: selected(binding, position), x)
        if pattern == "elementwise" and self._meets_infinity(binding, position):
            x = self._apply(infinite, step, lambda: self._finite(binding, position, g == 0), x)
        return x

    def _product(
        self, why: Any, binding: Binding, position: int, mask: Callable[[], Mask], apply_rule: Any
    ) -> Value:
        """A product sums before we could mask it, so the other factor's unused rows are zeroed."""
        operands, other = list(map(Value, binding.operands)), 1 - position
        factor = operands[other]

        def emit() -> Mask:
            used = PATTERNS["product"].back(Link(binding, other), mask())
            if not self.hazards.is_suspect(factor.atom, used.strict):
                return ALL
            operands[other] = factor if used == ALL else self._where(used, factor)
            return used

        used, made = watch(emit)
        x = apply_rule(*operands)
        if used != ALL:
            self._note(why, (binding, binding.operands[position]), used, factor, x, made)
        return x

    def pass_back_opaque(
        self, binding: Binding, target: Var, g: Sequence[Value], masks: Sequence[Mask], x: Value
    ) -> tuple[Value, Mask]:
        """For a registered rule, which may send a gradient anywhere. Gives the mask too."""
        step = binding, target
        if len(g) != 1 or g[0].shape != x.shape or not _is_elementwise(binding):
            mask = union([anywhere(m, each.shape) for m, each in zip(masks, g)])
            return self._apply(discarded, step, lambda: mask, x), mask
        mask = masks[0] if masks[0] == ALL else masks[0] | where(abs(x) > 0)
        x = self._apply(discarded, step, lambda: mask, x)
        if isinstance(binding.result.type, Tensor) and self._meets_infinity(binding, 0):
            x = self._apply(infinite, step, lambda: self._finite(binding, 0, g[0] == 0), x)
        return x, mask

    def pass_on(self, binding: Binding, position: int, t: Value, mask: Mask, x: Value) -> Value:
        """The same in forward mode, for the contribution `x` that an elementwise rule made of `t`.

        An infinite value gets no tangent, since what hides it later would multiply that by 0. One
        that is infinite already stays so: it comes from a pole, which may make up for the 0.
        """
        step, x = (binding, binding.result), self.keep_zero(binding, binding.result, mask, x)
        if self._meets_infinity(binding, position):
            x = self._apply(
                infinite, step, lambda: self._finite(binding, position, np.isfinite(t)), x
            )
        return x

    def pass_on_product(self, binding: Binding, position: int, t: Value, x: Value) -> Value:
        """The same for the term `x` of a matrix product in which `t` stands for one factor."""
        if binding.op.pattern != "product" or not self._meets_infinity(binding, position):
            return x
        from_pole = PATTERNS["product"].onward(
            Link(binding, position), where(np.isfinite(t), False)
        )
        return self._where(self._finite(binding, position, ~from_pole.as_array()), x)

    def keep_zero(self, binding: Binding, var: Var, mask: Mask, x: Value) -> Value:
        if mask == ALL or not self.is_singular(binding):
            return x
        return self._apply(unmoved, (binding, var), lambda: mask, x)

    def is_singular(self, binding: Binding) -> bool:
        traits = self.hazards.flow.traits.get(binding, Trait.FINITE)
        return bool(traits & Trait.SINGULAR) or "rule" in binding.attrs

    def only_chosen(self, binding: Binding, t: Value) -> Value:
        """The tangent that goes into `np.max`, without the losers', which its rule scales by 0."""
        if self._scales_by_choice(binding) and binding.operands[0] in self.hazards.maybe_not_finite:
            return self._where(selected(binding, 0), t)
        return t

    def of_result(self, result: Atom, t: Value) -> Value:
        """A tangent that rule 2 has dropped is unknown, if its value is not hidden after all."""
        hazards = self.hazards
        if Masks.INFINITE not in self.rules or not isinstance(type_of(result), Tensor):
            return t
        if result in hazards.infinite and hazards.levelled:
            before = hazards.flow.upstream([result], hazards.infinite.__contains__)
            if not before.isdisjoint(hazards.levelled):
                return np.where(np.isinf(Value(result)) & np.isfinite(t), np.nan, t)
        return t

    def _scales_by_choice(self, binding: Binding) -> bool:
        chooses = binding.op.selects is not None and binding.op.pattern == "reduction"
        return chooses and Masks.DISCARDED in self.rules

    def _meets_infinity(self, binding: Binding, position: int) -> bool:
        return Masks.INFINITE in self.rules and self.hazards.meets_infinity(binding, position)

    def _finite(self, binding: Binding, position: int, is_harmless: Value) -> Mask:
        hidden = np.isinf(Value(binding.result)) & is_harmless
        if self.hazards.pole_may_cancel(binding, position):
            hidden = hidden & (Value(binding.operands[position]) != 0)
        return where(hidden, False)


def _is_elementwise(call: Binding) -> bool:
    """Whether each entry of the callee's result reads only the same entry of its arguments."""

    def of_block(block: Block, indices: tuple) -> bool:
        for binding in block.bindings:
            if binding.op is COMPUTE and not indices and binding.attrs["combine"] == (None,):
                fits = of_block(binding.blocks[0], binding.blocks[0].params)
            elif binding.op is LOAD:
                fits = binding.operands[1:] == indices
            elif binding.op is ops.if_:
                fits = bool(indices) and all(of_block(side, indices) for side in binding.blocks)
            else:
                fits = binding.op.pattern == "elementwise" or not binding.operands
            if not fits and binding.results:
                return False
        return True

    return of_block(current().functions[call.attrs["callee"]].body, ())
