"""Going through the bindings of a module, at any level."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.structured import CONTROL
from compiler.kernels.ops import is_kernel
from compiler.lowering.grids import LAUNCH
from compiler.lowering.loops import LOOP, PRODUCT, written

SCHEDULED = (LOOP, PRODUCT, LAUNCH)  # what a kernel is after `Schedule`
ADJOINT_NAME = re.compile(r"_adjoint(_\d+)*$")  # Later passes number the copies and the parts.


def within(bindings: Iterable[Binding]) -> Iterator[Binding]:
    """The bindings, and all that are nested in them."""
    for binding in bindings:
        yield binding
        for block in binding.blocks:
            yield from block.walk()


def bindings_of(module: Module) -> Iterator[Binding]:
    for function in module.functions.values():
        yield from function.body.walk()


def is_backward(binding: Binding) -> bool:
    """Whether it is part of the backward sweep. The seed is, though it is no binding's adjoint."""
    if any(ADJOINT_NAME.search(var.name or "") for var in outputs(binding)):
        return True
    return any(part.origin.adjoint_of is not None for part in within([binding]))


def outputs(binding: Binding) -> tuple[Var, ...]:
    """Its results; and for a kernel after `Schedule`, the arrays that it writes."""
    return (*written(binding), *binding.results) if binding.op in SCHEDULED else binding.results


def kernels_in(block: Block) -> Iterator[Binding]:
    """The outermost ones, before `Schedule` or after it."""
    for binding in block.bindings:
        if is_kernel(binding) or binding.op in SCHEDULED:
            yield binding
        else:
            yield from (kernel for inner in binding.blocks for kernel in kernels_in(inner))


def operations(block: Block) -> Iterator[Binding]:
    """All the bindings but those inside kernels."""
    for binding in block.bindings:
        yield binding
        for inner in binding.blocks if binding.op in CONTROL else ():
            yield from operations(inner)
