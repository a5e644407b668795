"""Reverse mode: one sweep from the last binding to the first.

    h = np.tanh(t0)          t0_adjoint = h_adjoint * (1 - h * h)

By the time the sweep comes to a binding, everything that reads its result has been visited, so
the result's adjoint is complete. The op's rule gives each operand's contribution, which is added
to that operand's adjoint. `adjoints.py` does the adding, and `../handlers.py` lists the ops that
take more than a rule.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ... import ops
from ...errors import CompilerError
from ...ir.builder import current
from ...ir.nodes import Binding, Origin, Var
from ...ir.op import Op, value
from ...ir.value import Value
from ..leaves import Derivatives, Masked, instantiate_zeros, is_zero, mask_of
from ..masks import Masking
from ..steps import watch
from .adjoints import Adjoints

# (sweep, binding, its results' adjoints) → the forward bindings that take its place, which save
# what the adjoint reads, or None if it stays as it is.
Handler = Callable[["Reverse", Binding, list[Derivatives]], Sequence[Binding] | None]


class Reverse(Adjoints):
    def __init__(self, active: set[Var], masking: Masking, handlers: Mapping[Op, Handler]) -> None:
        super().__init__(active, masking)
        self.handlers = handlers

    def sweep(self, bindings: Sequence[Binding]) -> tuple[Binding, ...]:
        """Emits the adjoint of `bindings`. Gives them back, saving what the adjoint needs."""
        forward: list[Binding] = []
        for binding in reversed(bindings):
            replacement = None
            if not all(is_zero(self.of(var)) for var in binding.results):
                incoming = [self.finish(var) for var in binding.results]
                origin = Origin(binding.origin.stack, binding.origin.composite, binding)
                try:
                    with current().at(origin):
                        handler = self.handlers.get(binding.op, by_rules)
                        replacement = handler(self, binding, incoming)
                except CompilerError as error:
                    raise error.at(origin.stack) from None
            forward += reversed(replacement or [binding])
        return tuple(reversed(forward))


def by_rules(sweep: Reverse, binding: Binding, incoming: list[Derivatives]) -> None:
    """Each active operand gets what the op's rule makes of the result's adjoint."""
    masking, masks = sweep.masking, [mask_of(next(iter(g), None)) for g in incoming]
    z: Any = list(map(Value, binding.results))
    g: Any = [next(iter(instantiate_zeros(own, y.type)), None) for own, y in zip(incoming, z)]
    g, z = (g, z) if binding.op.has_many_results else (g[0], z[0])
    # A write's adjoint reads a place of `g` and clears it. Reading first lets it clear in place.
    order = list(enumerate(binding.operands))
    for position, operand in reversed(order) if binding.op is ops.update else order:
        if operand not in sweep.active or not (rule := masking.rule_for(binding, position)):
            continue

        def apply_rule(*operands: Value, rule: Any = rule, operand: Any = operand) -> Value | None:
            x, made = watch(lambda: rule(g, z, *operands, **binding.attrs))
            x = None if x is None else value(x)
            step = binding, operand, incoming, x, made
            sweep.journal.note("rule", rule, *step, name=binding.op.name, operands=operands)
            return x

        contribution = masking.pass_back(binding, position, g, masks, apply_rule)
        if contribution is not None:
            mask = masking.back(binding, position, masks, mask_of(sweep.of(operand)[0]))
            sweep.give(binding, operand, [Masked(contribution, mask)])
