"""Forward mode: each value is followed at once by its tangent.

    h = np.tanh(t0)          h_tangent = t0_tangent * (1 - h * h)

There is no second table of rules. An elementwise rule multiplies by a partial derivative, in
either direction. A linear op is its own derivative. Any other rule is a linear function of the
gradient, so reverse mode on the rule itself turns it round.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ... import ops
from ...errors import CompilerError
from ...ir.builder import current
from ...ir.names import is_temporary
from ...ir.nodes import Atom, Binding, Block, Origin, Var, type_of
from ...ir.op import Op
from ...ir.types import TAPE, derivative_types
from ..activity import active_variables
from ..leaves import Derivatives, Masked, by_value, is_zero, no_derivative
from ..masks import Masking
from ..steps import watch
from .rules import by_kind

Handler = Callable[["Forward", Binding], None]  # emits the binding and its tangents


class Forward:
    """The state of a sweep over a block: the tangent of each variable that has one."""

    def __init__(
        self,
        block: Block,
        tangents: Mapping[Var, Derivatives],
        masking: Masking,
        handlers: Mapping[Op, Handler],
    ) -> None:
        self.tangents, self.handlers = dict(tangents), handlers
        self.masking, self.journal = masking, masking.journal
        self.active = active_variables(block, tangents, block.results)
        self.part_of: Binding | None = None  # the kernel, if this sweep is over its body

    def sweep(self, bindings: Sequence[Binding]) -> None:
        """Emits the bindings, each followed by its tangent."""
        builder = current()
        for binding in bindings:
            is_varied = not all(
                is_zero(self.of(var)) for var in binding.uses if var in self.tangents
            )
            if self.active.isdisjoint(binding.results) or not (is_varied or binding.op is ops.if_):
                builder.append(binding)
                continue
            origin = Origin(binding.origin.stack, binding.origin.composite, self.part_of or binding)
            try:
                with builder.at(origin):
                    self.handlers.get(binding.op, by_kind)(self, binding)
            except CompilerError as error:
                raise error.at(binding.origin.stack) from None

    def of(self, atom: Atom) -> Derivatives:
        return self.tangents.get(atom) or no_derivative(type_of(atom))  # type: ignore[arg-type]

    def set(self, var: Var, leaves: Derivatives) -> None:
        self.tangents[var] = [
            t and Masked(t.value, self.masking.of_tangent(var, type_, t.mask))
            for t, type_ in zip(leaves, derivative_types(var.type))
        ]
        if len(leaves) == 1 and leaves[0] is not None and var.name and var.type != TAPE:
            is_named = var.settled or not is_temporary(var.name)
            leaves[0].value.named(f"{var.name}_tangent" if is_named else None)

    def follow(
        self, binding: Binding, rule: Any, emit: Callable[[], Derivatives], name: str = ""
    ) -> None:
        """Emits the binding, and then the tangents of all its results, as one step."""
        current().append(binding)
        inputs = [self.of(var) for var in binding.uses if var in self.tangents]
        leaves, made = watch(emit)
        for var, own in zip(binding.results, by_value(leaves, [v.type for v in binding.results])):
            self.journal.note("rule", rule, binding, var, inputs, own, made, name=name)
            self.set(var, [t and self._kept_zero(binding, var, t) for t in own])
            made = []

    def _kept_zero(self, binding: Binding, var: Var, t: Masked) -> Masked:
        return Masked(self.masking.keep_zero(binding, var, t.mask, t.value), t.mask)
