"""Logs: how a value inside a loop or a branch gets out, and its adjoint with it.

    for i in range(n):                       for i in reversed(range(n)):
        h = np.tanh(h @ w)                       log_adjoint = pack(log_adjoint, h_adjoint)
        log = pack(log, h)                       ...

A log is a tape that the program carries along. Its adjoint is a tape too, and where the program
logs a value, the backward pass logs that value's adjoint. No gradient flows through either.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir.nodes import Binding, Var, atom_of_size
from ...ir.op import OPS, Op, Trait
from ...ir.structured import pack
from ...ir.types import TAPE
from ..leaves import Derivatives, Masked, instantiate_zeros
from .adjoints import Adjoints


def log_the_adjoint(sweep: Adjoints, old: Binding, incoming: list[Derivatives]) -> list[Binding]:
    """The entry stands right after its value's definition, so that adjoint is complete here."""
    log, x = old.operands
    assert isinstance(x, Var)
    (so_far,) = instantiate_zeros(incoming[0], TAPE)
    (adjoint,) = instantiate_zeros(sweep.of(x), x.type)
    sweep.give(old, log, [Masked(pack(so_far, *x.type.shape, adjoint))])
    return [replace(old, op=pack, operands=(log, *map(atom_of_size, x.type.shape), x))]


# log_entry(log, x). It lasts only until the sweep, which leaves `pack(log, *x.shape, x)` for it.
log_entry = Op(
    "log_entry", infer=lambda log, x: TAPE, vjp=(log_the_adjoint, None), traits=Trait.FORWARDS
)
del OPS[log_entry.name]  # No module holds it.
