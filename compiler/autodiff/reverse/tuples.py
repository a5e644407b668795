"""Reverse mode through tuples and tapes, which only hand adjoints on."""

from __future__ import annotations

from typing import Any

from ...ir.nodes import Binding, Var, type_of
from ...ir.types import derivative_types
from ..leaves import (
    Derivatives,
    Masked,
    by_value,
    field_range,
    is_zero,
    no_derivative,
)
from ..passing import packed, unpacked
from .sweep import Reverse


def _hand_on(
    sweep: Reverse, binding: Binding, rule: Any, incoming: Any, leaves: Derivatives
) -> None:
    for operand, own in zip(binding.operands, by_value(leaves, map(type_of, binding.operands))):
        if not is_zero(own):
            sweep.hand(binding, operand, rule, incoming, own)


def to_each_field(sweep: Reverse, binding: Binding, incoming: list[Derivatives]) -> None:
    """Each item gets the gradient of the place where it went."""
    _hand_on(sweep, binding, to_each_field, incoming, [g for leaves in incoming for g in leaves])


def into_the_field(sweep: Reverse, binding: Binding, incoming: list[Derivatives]) -> None:
    """The gradient goes to the field that was read, and the other fields get none."""
    whole, entries = binding.operands[0], field_range(binding)
    if isinstance(whole, Var) and whole in sweep.active:
        leaves = no_derivative(whole.type)
        leaves[entries] = incoming[0]
        sweep.journal.note("rule", into_the_field, binding, whole, incoming, leaves)
        sweep.give(binding, whole, incoming[0], entries.start)


def unpack_the_adjoints(sweep: Reverse, binding: Binding, incoming: list[Derivatives]) -> None:
    """The adjoint of a tape is a tape of adjoints."""
    types = [t for x in binding.operands for t in derivative_types(type_of(x))]
    ((tape,),) = incoming
    if types and tape is not None:
        fields = unpacked(tape.value, types, sweep.masking.tapes_back)
        _hand_on(sweep, binding, unpack_the_adjoints, incoming, fields)


def pack_the_adjoints(sweep: Reverse, binding: Binding, incoming: list[Derivatives]) -> None:
    """The adjoint of a tape is a tape of adjoints."""
    types = [t for var in binding.results for t in derivative_types(var.type)]
    tape = packed([g for leaves in incoming for g in leaves], types, sweep.masking.tapes_back)
    _hand_on(sweep, binding, pack_the_adjoints, incoming, [Masked(tape)])
