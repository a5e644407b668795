"""Reverse mode for a whole block: its forward pass and then its backward pass, in one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..errors import GradientError
from ..ir.builder import current
from ..ir.nodes import Atom, Block, Var
from ..ir.structured import trace
from ..ir.substitute import splice
from ..ir.types import Type
from ..ir.value import Value
from . import calls, control, kernel_gradients  # noqa: F401  (they add their handlers)
from .activity import active_variables, first_nonlinear
from .doubt import doubtful_variables
from .kernel_stages import prepare_kernels
from .leaves import Leaves, is_zero, written_out, zero
from .reverse import Reverse
from .steps import Journal, watch
from .tapes import pruned


def seed() -> None:
    """The sweep starts at the result, whose gradient is 1, or the cotangent that was given."""


def never_used() -> None:
    """The result does not depend on it, so its gradient is zero."""


def pull_back(
    block: Block,
    inputs: Sequence[Var],
    seeds: Callable[[], Sequence[Leaves]],
    journal: Journal | None = None,
) -> tuple[Block, list[list[Atom]]]:
    """`block`, followed by its adjoint for one seed per result; and the adjoint of each input.

    A result that has no seed is auxiliary.
    """
    builder, journal = current(), journal or Journal()
    block = prepare_kernels(block, inputs, invertible=True)
    with builder.block() as emitted:
        given, made = watch(seeds)
        outputs = block.results[: len(given)]
        sweep = Reverse(
            active_variables(block, inputs, outputs), doubtful_variables(block), journal
        )
        for result, leaves in zip(outputs, given):
            target = result if isinstance(result, Var) else None
            journal.note("seed", seed, None, target, (), list(leaves), made)
            sweep.give(None, result, leaves)
        forward = sweep.sweep(block.bindings)
        gradients: list[list[Value]] = []
        for var in inputs:
            leaves, made = watch(lambda var=var: written_out(sweep.of(var), var.type))  # type: ignore[misc]
            if made or is_zero(sweep.of(var)):
                journal.note("zero", never_used, None, var, (), leaves, made)
            sweep.adjoints[var] = leaves
            gradients.append(sweep.finish(var))  # type: ignore[arg-type]
    atoms = [[g.atom for g in leaves] for leaves in gradients]
    backward = pruned(Block((), tuple(emitted), tuple(g for leaves in atoms for g in leaves)))
    return Block(block.params, (*forward, *backward.bindings), block.results), atoms


def pull_back_at_zero(
    name: str,
    types: Sequence[Type],
    linear: Callable[..., list[Value]],
    seeds: Callable[[], Sequence[Leaves]],
) -> list[Value]:
    """Emits the transpose of a linear function, applied to the seeds."""
    block = trace(map(Var, types), linear)
    if fault := first_nonlinear(pruned(block), block.params):
        problem = f"forward mode cannot use the rule `{name}`: it is not linear in `out_grad`"
        advice = "Forward mode transposes a rule, so the rule may only scale and add the gradient."
        raise GradientError(problem, advice, fault.origin.stack)
    both, gradients = pull_back(block, block.params, seeds)
    needed = pruned(Block(both.params, both.bindings, tuple(leaves[0] for leaves in gradients)))
    return splice(needed, map(zero, types))
