"""The gradient of a kernel, derived from its body.

    y[i, j] = sum_k a[i, k] * b[k, j]      a_adjoint[i, k] = sum_j y_adjoint[i, j] * b[k, j]

For each read, the elementwise rules say how much one term moves with the value that is read, and
the inverse of the read's index map says which terms to add up.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from .. import ops
from ..ir.builder import current
from ..ir.nodes import Binding, Block, Var, size_of_atom
from ..ir.op import value
from ..ir.polynomials import Size, size_of
from ..ir.sizes import substitute_size
from ..ir.structured import trace
from ..ir.substitute import Substitution, splice
from ..ir.value import Value
from ..kernels.build import emit_compute, load, reduce, select
from ..kernels.inverse import Inverse, invert_read
from ..kernels.ops import COMPUTE
from .forward import tangent_of_block
from .kernel_stages import Flat, flat_form, reads_of
from .leaves import Leaves
from .reverse import HANDLERS, Reverse
from .tapes import pruned


def _term(flat: Flat, source: Var, g: Value, point: Sequence[Size]) -> Value:
    """The gradient that one point of the domain sends to `source`, a scalar of the body."""
    copy = Substitution(dict(zip(flat.body.params, (value(i).atom for i in point))), fresh=True)
    body = copy.block(Block((), flat.body.bindings, flat.body.results))
    with current().block() as emitted:
        seed = ops.cast(load(g, *point[: flat.outer], checked=True), source.type.dtype)
        (share,) = tangent_of_block(body, {copy.mapping.get(source, source): [seed]})
        share = ops.cast(0 if share is None else share, source.type.dtype)
    return splice(pruned(Block((), tuple(emitted), (share.atom,))), ())[0]


def _gather(flat: Flat, source: Var, g: Value, inverse: Inverse, shape: tuple) -> Value:
    """The gradient of an array through one read of it."""

    def term(*others: Value) -> Value:
        free = {var: size_of_atom(k.atom) for var, k in zip(inverse.free, others)}
        point = [substitute_size(inverse.solved.get(i, size_of(i)), free) for i in flat.body.params]
        tests: list[Any] = [value(substitute_size(size, free)) == 0 for size in inverse.zeros]
        for i, n in zip(point, flat.extents):
            tests += [value(i) >= 0, value(i) < n]
        reads = functools.reduce(operator.and_, tests)
        nothing = ops.cast(0, source.type.dtype)
        return select(reads, lambda: _term(flat, source, g, point), lambda: nothing)

    def element(*_: Value) -> list[Value]:
        return [reduce("sum", tuple(inverse.free.values()), term)]

    if not shape:
        return element()[0]
    return emit_compute(shape, [None], trace(inverse.position, element))[0]


def derived_from_the_body(sweep: Reverse, kernel: Binding, incoming: list[Leaves]) -> None:
    """Each element gets the sum of the gradients of the terms that read it."""
    flat, g = flat_form(kernel), incoming[0][0]
    assert flat is not None and g is not None, "prepare_kernels has seen to it"
    for var in kernel.uses:
        if var not in sweep.active:
            continue
        sites: list[tuple[Var, Any]] = [
            (read.result, invert_read(read, flat.body, flat.extents))
            for read in reads_of(flat, var)
        ]
        if not var.type.shape:  # a scalar is read at every point
            sites = [(var, Inverse((), {}, dict(zip(flat.body.params, flat.extents)), []))]
        for source, inverse in sites:
            share = functools.partial(_gather, flat, source, g, inverse, var.type.shape)
            sweep.share(kernel, var, derived_from_the_body, incoming, lambda f=share: [f()])


HANDLERS[COMPUTE] = derived_from_the_body
