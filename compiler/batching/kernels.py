"""A kernel for a batch is the same kernel with one more index.

compute((m,), lambda i: a * x[i])       →      compute((n, m), lambda e, i: a[e] * x[e, i])
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from .. import ops
from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Var
from ..ir.polynomials import Size
from ..ir.substitute import Substitution
from ..ir.value import Value
from ..kernels.build import emit_compute, load, trace_over
from ..kernels.ops import LOAD


class _OfOneExample(Substitution):
    """Copies a kernel's body, whose loads from batched arrays get the example's index in front."""

    def __init__(self, arrays: Mapping[Var, Value], example: Atom) -> None:
        super().__init__(fresh=True)
        self.arrays, self.example = arrays, example

    def binding(self, old: Binding, blocks: tuple[Block, ...] | None = None) -> Binding:
        new = super().binding(old, blocks)
        if old.op is not LOAD or (batch := self.arrays.get(old.operands[0])) is None:  # type: ignore[arg-type]
            return new
        return dataclasses.replace(new, operands=(batch.atom, self.example, *new.operands[1:]))


def one_more_index(kernel: Binding, size: Size, batches: Mapping[Var, Value]) -> list[Value]:
    """A kernel gets one more index, which runs over the examples."""
    (body,), combine = kernel.blocks, kernel.attrs["combine"]
    is_reduction = any(combine)
    shape = (size,) if is_reduction else (size, *kernel.attrs["shape"])

    def element(example: Value, *indices: Value) -> list[Value]:
        copy = _OfOneExample(batches, example.atom)
        for var in (var for var in batches if not var.type.shape):
            x = load(batches[var], example)
            copy.mapping[var] = (ops.weaken(x, var.type) if var.type.weak else x).atom
        copy.mapping.update(zip(body.params, [i.atom for i in indices]))
        for binding in (kernel,) if is_reduction else body.bindings:
            current().append(copy.binding(binding))
        return list(map(Value, copy.atoms(kernel.results if is_reduction else body.results)))

    return emit_compute(shape, [None] * len(combine), trace_over(shape, element, "eijlm"))
