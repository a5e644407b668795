"""Forward mode for a whole block."""

from __future__ import annotations

from ...ir.builder import current
from ...ir.nodes import Atom, Block, Var, type_of
from ..functions import prepared
from ..handlers import FORWARD
from ..leaves import Derivatives, instantiate_zeros
from ..masks import Masks
from ..steps import Journal
from .sweep import Forward


def push_forward(
    block: Block, tangents: dict[Var, Derivatives], journal: Journal | None = None
) -> tuple[Block, list[list[Atom]]]:
    """`block` with tangents among its bindings, and the tangent of each of its results."""
    block, masking = prepared(block, [*tangents], Masks.ALL, journal or Journal(), invertible=False)
    sweep = Forward(block, tangents, masking, FORWARD)
    with current().block() as emitted:
        sweep.sweep(block.bindings)
        ends = [
            [masking.of_result(x, t).atom for t in instantiate_zeros(sweep.of(x), type_of(x))]
            for x in block.results
        ]
    return Block(block.params, tuple(emitted), block.results), ends
