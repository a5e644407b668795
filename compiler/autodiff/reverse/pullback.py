"""Reverse mode for a whole block: its forward pass and then its backward pass, in one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...errors import GradientError
from ...ir.builder import current
from ...ir.nodes import Atom, Block, Var
from ...ir.structured import trace
from ...ir.substitute import splice
from ...ir.types import Type
from ...ir.value import Value
from ..activity import active_variables, first_nonlinear
from ..functions import prepared
from ..handlers import REVERSE
from ..leaves import Derivatives, instantiate_zeros, is_zero, unmasked, zero
from ..masks import Masks
from ..steps import Journal, watch
from .residuals import pruned
from .sweep import Reverse


def seed() -> None:
    """The sweep starts at the result, whose gradient is 1, or the cotangent that was given."""


def never_used() -> None:
    """The result does not depend on it, so its gradient is zero."""


def pull_back(
    block: Block,
    inputs: Sequence[Var],
    seeds: Callable[[], Sequence[Derivatives]],
    journal: Journal | None = None,
    rules: Masks = Masks.ALL,
) -> tuple[Block, list[list[Atom]]]:
    """`block`, followed by its adjoint for one seed per result; and the adjoint of each input.

    A result that has no seed is auxiliary.
    """
    builder, journal = current(), journal or Journal()
    block, masking = prepared(block, inputs, rules, journal, invertible=True)
    with builder.block() as emitted:
        given, made = watch(seeds)
        outputs = block.results[: len(given)]
        sweep = Reverse(active_variables(block, inputs, outputs), masking, REVERSE)
        for result, leaves in zip(outputs, given):
            target = result if isinstance(result, Var) else None
            journal.note("seed", seed, None, target, (), list(leaves), made)
            sweep.give(None, result, leaves)
        forward = sweep.sweep(block.bindings)
        gradients: list[Derivatives] = []
        for var in inputs:
            leaves, made = watch(lambda var=var: instantiate_zeros(sweep.of(var), var.type))  # type: ignore[misc]
            if made or is_zero(sweep.of(var)):
                journal.note("zero", never_used, None, var, (), leaves, made)
            sweep.adjoints[var] = unmasked(leaves)
            gradients.append(sweep.finish(var))
    atoms = [[g.atom for g in leaves if g] for leaves in gradients]
    backward = pruned(Block((), tuple(emitted), tuple(g for leaves in atoms for g in leaves)))
    return Block(block.params, (*forward, *backward.bindings), block.results), atoms


def pull_back_at_zero(
    name: str | None,
    types: Sequence[Type],
    linear: Callable[..., list[Value]],
    seeds: Callable[[], Sequence[Derivatives]],
    rules: Masks,
) -> list[Value]:
    """Emits the transpose of a linear function, applied to the seeds. `name` is that of a rule of
    the user's, which may not be linear."""
    block = trace(map(Var, types), linear)
    if name and (fault := first_nonlinear(pruned(block), block.params)):
        problem = f"forward mode cannot use the rule `{name}`: it is not linear in `out_grad`"
        advice = "Forward mode transposes a rule, so the rule may only scale and add the gradient."
        raise GradientError(problem, advice, fault.origin.stack)
    both, gradients = pull_back(block, block.params, seeds, rules=rules)
    needed = pruned(Block(both.params, both.bindings, tuple(leaves[0] for leaves in gradients)))
    return splice(needed, map(zero, types))
